package suite

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/policy"
	"github.com/cqlguard/cqlguard/session"
)

func TestFailoverAndReturn(t *testing.T) {
	const (
		returnAfter = 3 * time.Second
		// deadline allows for a busy machine, and is far short of gossip's 20 s.
		deadline = 4 * time.Second
	)
	for name, fault := range map[string]func(*rig) error{
		"local DC silent": func(r *rig) error {
			for _, n := range r.Nodes(localDC) {
				n.Proxy().BlackHole()
			}
			return nil
		},
		"local DC without a quorum": func(r *rig) error { return r.Nodes(localDC)[1].Pause() },
	} {
		t.Run(name, func(t *testing.T) {
			r := use(t, twoSecureDCs)
			ctx, cfg := t.Context(), r.config(t)
			cfg.Timeout, cfg.Failover = deadline, policy.Failover{DCs: []string{remoteDC}, ReturnAfter: returnAfter}
			s := open(t, cfg)
			cfg.Failover.MoveConditions = true
			daring := open(t, cfg)
			awaitActive := func(s *session.Session, dc string) time.Duration {
				return eventually(t, dc+" is active", func() bool { return s.ActiveDC() == dc })
			}
			claim := func(s *session.Session, key string) session.Query { return s.Query(putKV+` IF NOT EXISTS`, key, 1) }
			// A new JVM's first statements are slow, and are no part of a failover.
			for _, dc := range []string{localDC, remoteDC} {
				must(t, claim(daring, r.name("warm")).InDC(dc).Timeout(waitTimeout).Exec(ctx))
			}
			// The load does not compare what it reads: a switch gives that up.
			load := startLoad(t, func(ctx context.Context, _, round int) error {
				return errors.Join(s.Query(putKV, "failover", round).Exec(ctx), s.Query(getKV, "failover").Exec(ctx))
			})
			load.advance(t, 40)
			awaitActive(s, localDC)

			must(t, fault(r))
			took := awaitActive(s, remoteDC)
			t.Logf("failed over after %v", took)
			if took > deadline {
				t.Errorf("the switch took %v", took)
			}
			load.advance(t, 40)
			abroad := r.name("abroad")
			must(t, s.Query(putKV, abroad, 7).Exec(ctx))

			contested := r.name("contested")
			wantError(t, claim(s, contested).Timeout(time.Second).Exec(ctx), session.ErrNoHostAvailable)
			// Had that one moved, this one would find the row taken.
			awaitActive(daring, remoteDC)
			must(t, claim(daring, contested).Exec(ctx))
			wantEqual(t, s.ActiveDC(), remoteDC)

			healed := time.Now()
			must(t, r.Restore(ctx))
			awaitActive(s, localDC)
			took = time.Since(healed)
			t.Logf("returned after %v", took)
			if took < returnAfter {
				t.Errorf("the session returned after %v, short of the ReturnAfter period of %v", took, returnAfter)
			}
			load.advance(t, 40)
			load.wantNoFailure(t)
			must(t, claim(s, r.name("home")).Timeout(waitTimeout).Exec(ctx))
			eventually(t, "the write made abroad has come home", func() bool {
				got, err := session.One[int](ctx, s.Query(getKV, abroad).InDC(localDC))
				return err == nil && got == 7
			})
		})
	}
}
