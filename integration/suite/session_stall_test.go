package suite

import (
	"context"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/session"
)

// Unlike a node behind a black hole, a paused one is silent as a replica too,
// and its peers go on asking it until gossip notices.
func TestPausedNode(t *testing.T) {
	r := use(t, oneDC)
	s, victim := open(t, r.config(t)), r.Nodes()[1]
	load := startLoad(t, writeThenRead(s))
	// A coordinator waits 2.5 s for a replica until it has learnt the table's
	// latency, which it reviews every 5 s.
	load.advance(t, 250)
	dialsToOthers := func() int { return r.total(accepted) - victim.Proxy().Stats().Accepted }
	before := dialsToOthers()

	must(t, victim.Pause())
	took := eventually(t, "the node is out", func() bool {
		state := hostState(s, victim)
		return state == "ejected" || state == "down"
	})
	t.Logf("out of rotation after %v", took)
	if took > defaultTimeout+lateness {
		t.Errorf("the node stayed in rotation for %v", took)
	}
	load.advance(t, 100)

	const wait = 200 * time.Millisecond
	ctx, cancel := context.WithTimeout(t.Context(), wait)
	defer cancel()
	began := time.Now()
	wantError(t, s.Query(getKV, "k").Consistency(session.AllReplicas).Timeout(waitTimeout).Exec(ctx), context.DeadlineExceeded)
	if took := time.Since(began); took > wait+lateness {
		t.Errorf("a call that needs the node took %v, and its context ended after %v", took, wait)
	}

	must(t, victim.Resume())
	r.awaitShare(t, load, victim)
	load.wantNoFailure(t)
	wantEqual(t, dialsToOthers(), before)
	wantEqual(t, s.Stats().Rebuilds, 0)
}
