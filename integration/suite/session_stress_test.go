package suite

import (
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/chaos"
	"github.com/cqlguard/cqlguard/integration/internal/soak"
)

// chaosSettings returns a new seed and the usual length, unless the environment
// sets them.
func chaosSettings(t *testing.T) (seed uint64, length time.Duration) {
	seed, length = uint64(rand.Uint32()), soak.Pick(30*time.Second, 20*time.Minute)
	var err error
	if text := os.Getenv("CQLGUARD_CHAOS_SEED"); text != "" {
		if seed, err = strconv.ParseUint(text, 10, 64); err != nil {
			t.Fatalf("CQLGUARD_CHAOS_SEED is %q: want a whole number, as logged by the run to replay", text)
		}
	}
	if text := os.Getenv("CQLGUARD_CHAOS_LENGTH"); text != "" {
		if length, err = time.ParseDuration(text); err != nil || length < 30*time.Second {
			t.Fatalf("CQLGUARD_CHAOS_LENGTH is %q: want 30s or more, to leave time for every fault", text)
		}
	}
	return seed, length
}

func TestChaos(t *testing.T) {
	seed, length := chaosSettings(t)
	t.Logf("to replay: CQLGUARD_CHAOS_SEED=%d CQLGUARD_CHAOS_LENGTH=%v", seed, length)
	r := use(t, oneDC)
	ctx, cfg, calm := t.Context(), r.config(t), r.calmConfig(t)
	cfg.Keyspace = r.name("chaos")
	calm.Keyspace = cfg.Keyspace
	must(t, r.CreateKeyspace(ctx, cfg.Keyspace, map[string]int{localDC: 3}))
	workloads, setup := chaos.Workloads(), open(t, calm)
	for _, w := range workloads {
		must(t, w.Setup(ctx, setup))
	}
	setup.Close()

	s, plan := open(t, cfg), chaos.NewPlan(seed, length, len(r.Nodes()))
	plan.Logf = t.Logf
	tallies, err := chaos.Run(ctx, s, r.Nodes(), plan, workloads)
	must(t, err)
	must(t, r.Restore(ctx))
	eventually(t, "the session serves again", func() bool { return s.Query(`SELECT v FROM `+keyspace+`.kv WHERE k = ?`, "k").Exec(ctx) == nil })
	stats := s.Stats()
	t.Logf("%d calls, %d retries, %d hedges, %d ejections, %d rebuilds; heap %d KiB",
		stats.Calls, stats.Retries, stats.Hedges, stats.Ejections, stats.Rebuilds, liveHeap()>>10)
	wantEqual(t, stats.InFlight, 0)

	reader, unknown := open(t, calm), 0
	for i, w := range workloads {
		t.Logf("%s: %v", w, tallies[i])
		unknown += tallies[i].Unknown()
		if err := tallies[i].Check(length); err != nil {
			t.Errorf("%s, during the faults: %v", w, err)
		}
		if err := w.Verify(ctx, reader); err != nil {
			t.Errorf("%s, afterwards: %v", w, err)
		}
	}
	if unknown == 0 {
		t.Error("no outcome was unknown: either the faults missed every write, or the session hides its doubts")
	}
}
