package session_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

func TestObserversSeeEachCallAndNoValue(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		type key struct{}
		var seen []string
		stop := s.Observe(func(ctx context.Context, call session.Call) {
			line := fmt.Sprintln(ctx.Value(key{}), call.Operation, call.Keyspace, call.Table, call.Consistency, call.DC, call.Err != nil)
			for _, a := range call.Attempts {
				line += fmt.Sprintf("hedge %t, failed %t; ", a.Hedge, a.Err != nil)
				if a.Began.Before(call.Began) || a.Took > call.Took || strings.Contains(fmt.Sprint(a.Err, call.Statement), "hunter2") {
					t.Errorf("%+v in %+v", a, call)
				}
			}
			seen = append(seen, line)
		})
		s.Observe(nil)()
		ctx := context.WithValue(t.Context(), key{}, "mine")
		write := s.Query(writeName, 1, "hunter2")
		firstReply := func(reply fake.Reply) {
			var used atomic.Bool
			for _, n := range c.Nodes() {
				n.Intercept(func(r *fake.Request) (fake.Reply, bool) { return reply, r.Kind == fake.Scripted && !used.Swap(true) })
			}
		}

		must(t, s.Batch(session.LoggedBatch, write).Consistency(session.Quorum).Exec(ctx))
		firstReply(fake.ServerError("cannot store hunter2"))
		must(t, write.Exec(ctx))
		firstReply(fake.Void().After(time.Second))
		must(t, write.Exec(ctx))
		s.Close()
		is(t, write.Exec(ctx), session.ErrClosed)
		is(t, s.Stats().Err, session.ErrClosed)
		stop()
		is(t, write.Exec(ctx), session.ErrClosed)

		equal(t, "what was seen", strings.Join(seen, "\n"), `mine BATCH app users QUORUM ORD false
hedge false, failed false; 
mine INSERT app users LOCAL_QUORUM ORD false
hedge false, failed true; hedge false, failed false; 
mine INSERT app users LOCAL_QUORUM ORD false
hedge true, failed false; hedge false, failed true; 
mine INSERT app users LOCAL_QUORUM  true
`)
	})
}

func TestObserversCanTellPartitionsAndTokenRangesApart(t *testing.T) {
	var firstOfEach []uint64
	for range 2 {
		withSession(t, func(t *testing.T, _ *fake.Cluster, s *session.Session) {
			var last session.Call
			s.Observe(func(_ context.Context, call session.Call) { last = call })
			const keys, tokens = 300, 3 * 16
			partitions, ranges := make(map[uint64]bool), make(map[uint64]bool)
			for key := range keys {
				must(t, s.Query(readName, key).Exec(t.Context()))
				read := last
				must(t, s.Query(writeName, key, "ada").Exec(t.Context()))
				equal(t, "the write's partition", last.Partition, read.Partition)
				equal(t, "the write's token range", last.TokenRange, read.TokenRange)
				partitions[read.Partition], ranges[read.TokenRange] = true, true
				if key == 0 {
					firstOfEach = append(firstOfEach, read.Partition)
				}
			}
			if len(partitions) != keys || len(ranges) < tokens/2 || len(ranges) > tokens || partitions[0] || ranges[0] {
				t.Errorf("%d keys gave %d partitions and %d token ranges", keys, len(partitions), len(ranges))
			}
			must(t, s.Query("SELECT release_version FROM system.local").Exec(t.Context()))
			equal(t, "what is known of a scan", last.Partition|last.TokenRange, 0)
		})
	}
	equal(t, "two sessions name a partition alike", firstOfEach[0] == firstOfEach[1], false)
}

func TestObserversSeeNoMistypedPassword(t *testing.T) {
	withSession(t, func(t *testing.T, _ *fake.Cluster, s *session.Session) {
		var seen []string
		s.Observe(func(_ context.Context, call session.Call) { seen = append(seen, call.Statement) })
		// In double quotes it is a name, and no literal.
		is(t, s.Query(`ALTER ROLE app WITH PASSWORD = "hunter2"`).Exec(t.Context()), session.ErrInvalidQuery)
		equal(t, "the statements seen", strings.Join(seen, "; "), "ALTER")
	})
}
