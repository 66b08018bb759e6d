package driver

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cqlguard/cqlguard/internal/fake"
)

func TestKeyspaceMetadataHasFunctions(t *testing.T) {
	withCluster(t, func(f *fixture) {
		f.cluster.SetKeyspace("app", fake.Simple(1))
		conn, err := f.dialer().Dial(f.Context(), Target{Addr: f.node.Addr()}, unsupervised)
		must(f, err)
		defer conn.Close()
		var asked atomic.Bool
		f.node.InterceptAll(func(r *fake.Request) (fake.Reply, bool) {
			if strings.Contains(r.CQL, "system_schema.functions") {
				asked.Store(true)
			}
			return fake.Reply{}, false
		})
		_, err = conn.ReadKeyspaceMetadata(f.Context(), "app")
		must(f, err)
		if !asked.Load() {
			f.Error("the keyspace's functions were not read")
		}
	})
}
