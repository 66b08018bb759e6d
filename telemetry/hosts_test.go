package telemetry_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
)

func TestHostsAreReportedUntilTheyLeave(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		c, k := testutil.Cluster(t, testutil.DCs("ORD")), newSDK()
		s := testutil.Open(t, testutil.Config(c))
		k.instrument(t, s)
		write := s.Query(testutil.WriteName, 1, "ada")
		answerOnce(c, fake.Error(gocql.ErrCodeOverloaded, "busy"))
		must(t, write.Exec(t.Context()))
		answerOnce(c, fake.Void().After(time.Second))
		must(t, write.Exec(t.Context()))
		attempts := make(map[string]int64)
		for name, value := range k.collect(t) {
			if labels, ok := strings.CutPrefix(name, "cqlguard.host.attempts"); ok {
				attempts[labels[strings.LastIndex(labels, "=")+1:]] += value
			}
		}
		testutil.Equal(t, "attempts", fmt.Sprint(attempts), "map[error:1 no_answer:1 served:2]")

		node := c.Nodes()[0]
		state := "cqlguard.host.state cqlguard.dc=ORD cqlguard.host=" + node.Addr() + " cqlguard.state="
		node.Stop()
		time.Sleep(5 * time.Second)
		k.expect(t, map[string]int64{state + "up": 0, state + "down": 1})

		node.Remove()
		time.Sleep(2 * time.Minute)
		testutil.Equal(t, "still reported", strings.Contains(fmt.Sprint(k.collect(t)), node.Addr()), false)
	})
}
