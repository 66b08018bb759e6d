package session_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

// countedContext counts a call's wake-ups, at each of which it asks whether it was cancelled.
type countedContext struct {
	context.Context
	looks atomic.Int64
}

func (c *countedContext) Err() error {
	c.looks.Add(1)
	return c.Context.Err()
}

func withUnhedgedSession(t *testing.T, test func(*testing.T, *fake.Cluster, *session.Session)) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD"))
		cfg := configFor(c)
		cfg.Hedge.Off, cfg.Timeout = true, 20*time.Second
		s := open(t, cfg)
		time.Sleep(time.Second)
		slowEverywhere(t, c, s, time.Millisecond)
		test(t, c, s)
	})
}

func TestAWaitingCallSleepsWhileEveryHostIsWell(t *testing.T) {
	withUnhedgedSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		answerNext(c, fake.Rows(fake.Row{"ada"}).After(1500*time.Millisecond))
		ctx := &countedContext{Context: t.Context()}
		must(t, s.Query(readName, 1).Exec(ctx))
		atMost(t, "wake-ups in 60 ticks", float64(ctx.looks.Load()), 15)
	})
}

func TestASleepingCallLeavesAHostThatFallsSilent(t *testing.T) {
	withUnhedgedSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		const silentAfter = 3500 * time.Millisecond // soon after it has looked, at twice its age
		var asked atomic.Bool
		for _, n := range c.Nodes() {
			n.Intercept(func(r *fake.Request) (fake.Reply, bool) {
				first := r.Kind == fake.Scripted && !asked.Swap(true)
				if first {
					time.AfterFunc(silentAfter, func() { n.Silence() })
				}
				return fake.NoReply(), first
			})
		}
		began := time.Now()
		must(t, read(t, s, 1))
		atMost(t, "the wait after the node fell silent", time.Since(began)-silentAfter, time.Second)
	})
}

// A host's rank changes with no new snapshot, so only the supervisor can wake the call to see it.
func TestAWaitingCallLooksAtEveryTickWhileAHostIsUnwell(t *testing.T) {
	withUnhedgedSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		c.Nodes()[0].Silence()
		time.Sleep(5 * time.Second)
		answerNext(c, fake.Rows(fake.Row{"ada"}).After(1500*time.Millisecond))
		ctx := &countedContext{Context: t.Context()}
		must(t, s.Query(readName, 1).Exec(ctx))
		if looks := ctx.looks.Load(); looks < 45 {
			t.Errorf("the call woke %d times in 60 ticks, want at least 45", looks)
		}
	})
}
