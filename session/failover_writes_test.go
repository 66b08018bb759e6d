package session_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

var localWrites = fake.Scope{Statement: writeName, DC: "ORD"}

func writeTo(t *testing.T, s *session.Session) func(int) error {
	return func(id int) error { return s.Query(writeName, id, "ada").Exec(t.Context()) }
}

func TestTheSessionLeavesADCThatServesNoWrites(t *testing.T) {
	for name, tc := range map[string]struct {
		effect fake.Effect
		rate   int
		within time.Duration
	}{
		"timeouts":               {fake.TimesOut, 50, 3 * time.Second},
		"timeouts, busy":         {fake.TimesOut, 300, 3 * time.Second},
		"timeouts, one a second": {fake.TimesOut, 1, 7 * time.Second},
		"failures":               {fake.Fails, 50, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				c, cfg := twoDCs(t, 3)
				s := open(t, cfg)
				callAtRate(tc.rate, time.Second, writeTo(t, s))
				c.Inject(localWrites, tc.effect, 0)
				var load sync.WaitGroup
				defer load.Wait()
				load.Go(func() { callAtRate(tc.rate, tc.within, writeTo(t, s)) })
				start := time.Now()
				movesTo(t, s, "DFW", tc.within)
				t.Log("left after", time.Since(start))
				if err := s.Stats().DCs[0].Err; err == nil || !strings.Contains(err.Error(), "no writes") {
					t.Errorf("ORD's error is %v, want one about writes", err)
				}
			})
		})
	}
}

func TestReturnsToADCThatServesNoWritesAreRareAndLoseNoCall(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c, cfg := twoDCs(t, 3)
		cfg.Failover.ReturnAfter = 10 * time.Second
		s := open(t, cfg)
		heal := c.Inject(localWrites, fake.TimesOut, 0)
		callAtRate(20, 4*time.Second, writeTo(t, s))

		// It tries after 10, 20 and 40 s more.
		equal(t, "writes lost to the trials", callAtRate(20, 100*time.Second, writeTo(t, s)), 0)
		equal(t, "switches", s.Stats().Failovers, 1+2*3)
		heal()
		equal(t, "writes lost on the way back", callAtRate(20, 80*time.Second, writeTo(t, s)), 0)
		equal(t, "the active datacenter", s.ActiveDC(), "ORD")
		equal(t, "switches in the end", s.Stats().Failovers, 1+2*3+1)
	})
}

func TestWritesThatFailEverywhereBringTheSessionBackToStay(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c, cfg := threeDCs(t)
		s := open(t, cfg)
		c.Inject(fake.Scope{Statement: writeName}, fake.TimesOut, 0)
		callAtRate(10, 2*time.Minute, writeTo(t, s))
		equal(t, "the active datacenter", s.ActiveDC(), "ORD")
		equal(t, "switches", s.Stats().Failovers, 2)
	})
}

func TestWritesThatFailForAnotherReasonDoNotMoveTheSession(t *testing.T) {
	type call func(context.Context, *session.Session, int) error
	write := func(ctx context.Context, s *session.Session, id int) error {
		return s.Query(writeName, id, "ada").Exec(ctx)
	}
	for name, tc := range map[string]struct {
		scope fake.Scope
		call  call
	}{
		"one partition":          {localWrites, func(ctx context.Context, s *session.Session, _ int) error { return write(ctx, s, 7) }},
		"half of the partitions": {fake.Scope{Statement: writeName, DC: "ORD", Tokens: &fake.TokenRange{Last: 1<<63 - 1}}, write},
		"a table that fails reads too": {fake.Scope{Table: "hits", DC: "ORD"}, func(ctx context.Context, s *session.Session, id int) error {
			return s.Query(increment, 1, id).Exec(ctx)
		}},
		"short deadlines": {localWrites, func(ctx context.Context, s *session.Session, id int) error {
			return s.Query(writeName, id, "ada").Timeout(100 * time.Millisecond).Exec(ctx)
		}},
		"large writes": {localWrites, func(ctx context.Context, s *session.Session, id int) error {
			return s.Query(writeName, id, strings.Repeat("a", 16<<10)).Exec(ctx)
		}},
		"lightweight transactions": {fake.Scope{Statement: insertIfNew}, func(ctx context.Context, s *session.Session, id int) error {
			return s.Query(insertIfNew, id, "ada").Exec(ctx)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				c, cfg := threeDCs(t)
				must(t, c.SetTable(fake.Table{Keyspace: "app", Name: "hits", PartitionKey: []fake.Column{idColumn}}))
				s := open(t, cfg)
				callAtRate(10, time.Second, func(id int) error { return read(t, s, id) })
				c.Inject(tc.scope, fake.TimesOut, 0)
				failed := callAtRate(10, 15*time.Second, func(id int) error {
					equal(t, "a read's error", read(t, s, id), nil)
					return tc.call(t.Context(), s, id)
				})
				atLeast(t, "writes that failed", failed, 50)
				equal(t, "requests to the other datacenters", c.Counts("DFW", "SYD").Requests, 0)
			})
		})
	}
}

func TestWithoutFailoverFailingWritesFailNoRead(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		c.Inject(localWrites, fake.TimesOut, 0)
		var load sync.WaitGroup
		defer load.Wait()
		load.Go(func() { callAtRate(50, 15*time.Second, writeTo(t, s)) })
		equal(t, "reads that failed", callAtRate(50, 15*time.Second, func(id int) error { return read(t, s, id) }), 0)
		must(t, s.Stats().DCs[0].Err)
	})
}
