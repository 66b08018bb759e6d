package suite

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/health"
	"github.com/cqlguard/cqlguard/integration/internal/farm"
	"github.com/cqlguard/cqlguard/integration/internal/proxy"
	"github.com/cqlguard/cqlguard/integration/internal/soak"
	"github.com/cqlguard/cqlguard/session"
)

// takesAtMost waits until holds, and checks that it took no longer than is promised.
func takesAtMost(t *testing.T, limit time.Duration, what string, holds func() bool) {
	t.Helper()
	took := eventually(t, what, holds)
	if t.Logf("%s after %v", what, took.Round(10*time.Millisecond)); took > limit {
		t.Errorf("that is over %v", limit)
	}
}

func monitor(t *testing.T, s *session.Session) *health.Monitor {
	t.Helper()
	m, err := health.New(s, health.Config{})
	must(t, err)
	t.Cleanup(m.Close)
	eventually(t, "it is ready", func() bool { return m.Verdict().Ready() })
	return m
}

// busyAndIdle monitors s under a load, and another session that makes no call.
func busyAndIdle(t *testing.T, r *rig, s *session.Session) (busy, idle *health.Monitor) {
	t.Helper()
	busy, idle = monitor(t, s), monitor(t, open(t, r.config(t)))
	startLoad(t, writeThenRead(s)).advance(t, 20)
	return busy, idle
}

func TestReadinessFollowsTheNetwork(t *testing.T) {
	r := use(t, oneDC)
	busy, idle := busyAndIdle(t, r, open(t, r.config(t)))
	r.each((*proxy.Proxy).BlackHole)
	takesAtMost(t, 5*time.Second, "unready without a network", func() bool { return !busy.Verdict().Ready() && !idle.Verdict().Ready() })
}

func TestReadinessFollowsTheQuorum(t *testing.T) {
	r := use(t, oneDC)
	s := open(t, r.config(t))
	busy, idle := busyAndIdle(t, r, s)
	ready := func() bool { return busy.Verdict().Ready() && idle.Verdict().Ready() }
	unready := func() bool { return !busy.Verdict().Ready() && !idle.Verdict().Ready() }

	must(t, r.Nodes()[1].Pause())
	for began := time.Now(); time.Since(began) < 6*time.Second; time.Sleep(10 * time.Millisecond) {
		if !ready() {
			t.Fatalf("with one node of three paused, busy is %v and idle is %v", busy.Verdict(), idle.Verdict())
		}
	}

	must(t, r.Nodes()[2].Pause())
	takesAtMost(t, 5*time.Second, "unready without a quorum", unready)
	wantError(t, idle.Check(t.Context()), nil, "quorum")
	must(t, s.Query(`SELECT release_version FROM system.local`).Consistency(session.LocalOne).Exec(t.Context())) // a naive check still passes
	must(t, r.Nodes()[1].Resume())
	must(t, r.Nodes()[2].Resume())
	takesAtMost(t, 15*time.Second, "ready again", ready)
}

func TestHAProxyTakesOutAServerWithOneSickProcess(t *testing.T) {
	const checkTime = 2*time.Second + time.Second // two checks, and the wait for the first
	r, ctx := use(t, oneDC), t.Context()
	f, err := farm.Start(ctx, r.Cluster, keyspace)
	must(t, err)
	t.Cleanup(f.Close)

	outcomes, back, err := f.RunOutage(ctx, soak.Pick(15*time.Second, 30*time.Second))
	must(t, err)
	for i, o := range outcomes {
		t.Logf("checked by %s: %d of %d requests failed, the last %v after the cut", o.Check, o.Failed, o.Requests, o.LastFailure)
		if o.Failed == 0 || i > 0 && o.LastFailure > 5*time.Second+checkTime {
			t.Errorf("want failures, which for ours stop within 5 s and HAProxy's own %v", checkTime)
		}
	}
	if t.Logf("back in rotation %v after the heal", back); back > 15*time.Second+checkTime {
		t.Error("that is too long")
	}

	sibling := func() bool { return farm.Get(ctx, farm.OwnURL(1)+"/status") == nil }
	must(t, f.Victim().Signal(syscall.SIGSTOP))
	takesAtMost(t, 5*time.Second, "unready beside a frozen sibling", func() bool { return !sibling() })
	must(t, farm.Get(ctx, farm.OwnURL(1)+"/livez"))
	f.Victim().Kill()
	takesAtMost(t, 5*time.Second, "ready once it is killed", sibling)

	agentSays := func(want string) func() bool {
		return func() bool {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			state, _ := f.Web1State(ctx, farm.Balancers()[2])
			return state == want
		}
	}
	eventually(t, "HAProxy has it up", agentSays("UP"))
	for _, p := range f.Web1()[1:] {
		must(t, p.Signal(syscall.SIGTERM))
	}
	takesAtMost(t, checkTime, "HAProxy drains it", agentSays("DRAIN"))
}
