package gocql_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/compat/gocql"
	"github.com/cqlguard/cqlguard/internal/fake"
)

func TestAwaitSchemaAgreement(t *testing.T) {
	threeNodes := fake.Config{DCs: []fake.DC{{Name: "ORD", Nodes: 3}}}
	// await has one node keep an old schema, and calls then 3 s into the wait.
	await := func(r *configRig, laggard int, then func(*gocql.Session, *fake.Node)) error {
		s, node := r.open(), r.cluster.Nodes()[laggard]
		time.Sleep(time.Second)
		stale := func(row *fake.HostRow) { row.SchemaVersion = "00000000-0000-4000-8000-000000000001" }
		node.EditLocalRow(stale)
		node.EditPeerRow(stale)
		time.AfterFunc(3*time.Second, func() { then(s, node) })
		return s.AwaitSchemaAgreement(r.Context())
	}
	for laggard := range 3 { // one of them is the node that the others are compared with
		configRun(t, "the laggard dies", threeNodes, func(r *configRig) {
			if err := await(r, laggard, func(_ *gocql.Session, n *fake.Node) { n.Stop() }); err != nil {
				r.Errorf("the survivors agree, but got %v", err)
			}
		})
	}
	configRun(t, "the session is closed", threeNodes, func(r *configRig) {
		if err := await(r, 1, func(s *gocql.Session, _ *fake.Node) { s.Close() }); !errors.Is(err, gocql.ErrSessionClosed) {
			r.Errorf("got %v, want ErrSessionClosed", err)
		}
	})
	configRun(t, "the laggard stays behind", threeNodes, func(r *configRig) {
		if err := await(r, 1, func(*gocql.Session, *fake.Node) {}); err == nil || errors.Is(err, context.DeadlineExceeded) {
			r.Errorf("got %v, want an error that is not the context's", err)
		}
	})
}
