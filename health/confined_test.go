package health_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/health"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
)

// ringOf returns a cluster whose coordinators need a quorum of each key's replicas.
func ringOf(t *testing.T, nodes int) *fake.Cluster {
	return testutil.Cluster(t, fake.Config{DCs: []fake.DC{{Name: "ORD", Nodes: nodes}}, Quorums: &fake.Quorums{}})
}

func stopNodes(count int) func(*fake.Cluster) {
	return func(c *fake.Cluster) {
		for _, n := range c.Nodes()[1 : 1+count] {
			n.Stop()
		}
	}
}

// serve makes calls while p is ready, as behind a balancer. hotShare of them go to key 0.
func (p *process) serve(rate int, hotShare float64) {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(1, uint64(rate)))
	p.repeat(rate, func(ctx context.Context, _ int) {
		mu.Lock()
		key, write := random.IntN(1<<20), random.IntN(2) == 0
		if random.Float64() < hotShare {
			key = 0
		}
		mu.Unlock()
		q := p.session.Query(testutil.ReadName, key)
		if write {
			q = p.session.Query(testutil.WriteName, key, "ada")
		}
		if p.Verdict().Ready() {
			_ = q.Exec(ctx)
		}
	})
}

func TestAFaultInPartOfTheDataOnlyDegrades(t *testing.T) {
	inject := func(tokens *fake.TokenRange, effect fake.Effect, delay time.Duration) func(*fake.Cluster) {
		return func(c *fake.Cluster) {
			for _, statement := range []string{testutil.ReadName, testutil.WriteName} {
				c.Inject(fake.Scope{Statement: statement, Tokens: tokens}, effect, delay)
			}
		}
	}
	hot, most := fake.Partition(make([]byte, 4)), &fake.TokenRange{First: math.MinInt64, Last: math.MaxInt64 / 5}
	for name, test := range map[string]struct {
		nodes    int
		hotShare float64
		fault    func(*fake.Cluster)
	}{
		"half of the calls hang on one partition": {3, 0.5, inject(hot, fake.TimesOut, 5*time.Second)},
		"most calls fail on one partition":        {3, 0.9, inject(hot, fake.Fails, 0)},
		"most of the ring hangs":                  {3, 0, inject(most, fake.Slow, 5*time.Second)},
		"most of the ring is overloaded":          {12, 0, inject(most, fake.Sheds, 0)},
		"two nodes of thirty are down":            {30, 0, stopNodes(2)},
		"seven nodes of twelve are down":          {12, 0, stopNodes(7)},
	} {
		for rate, span := range map[int]time.Duration{1: time.Minute, 30: 15 * time.Second} {
			t.Run(fmt.Sprintf("%s at %d a second", name, rate), func(t *testing.T) {
				testutil.Bubble(t, func(t *testing.T) {
					c := ringOf(t, test.nodes)
					p := watch(t, c, testutil.Config(c), health.Config{})
					p.serve(rate, test.hotShare)
					time.Sleep(10 * time.Second)
					test.fault(c)
					throughout(t, span, "ready", p.ready)
					if changes := p.changes(); !slices.Contains(changes, health.Degraded) {
						t.Errorf("the verdict went through %v, and was never degraded", changes)
					}
				})
			})
		}
	}
}

func TestPartOfTheRingIsEnoughToStartAndToRise(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		c := ringOf(t, 30)
		stopNodes(2)(c)
		time.Sleep(time.Minute)
		p := watch(t, c, testutil.Config(c), health.Config{})
		within(t, 3*time.Second, "ready", p.ready)
		throughout(t, 20*time.Second, "ready", p.ready)
		testutil.Equal(t, "the state", p.Verdict().State, health.Degraded)

		p.cut()
		within(t, 5*time.Second, "unready", p.unready)
		for _, n := range c.Nodes() {
			n.Heal()
		}
		within(t, 15*time.Second, "ready", p.ready)
		throughout(t, 20*time.Second, "ready", p.ready)
	})
}

func TestAThrottledProbeKeepsNoProcessFromStarting(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		p := startDisconnected(t, health.Config{})
		p.heal()
		p.answer(fake.Overloaded(), isProbe)
		within(t, 10*time.Second, "ready", p.ready)
	})
}

func TestCallsThatAreShedOnlyDegrade(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		c := testutil.Cluster(t, testutil.DCs("ORD"))
		cfg := testutil.Config(c)
		cfg.MaxCalls = 1
		p := watch(t, c, cfg, health.Config{})
		c.Inject(fake.Scope{Table: "users"}, fake.Slow, 25*time.Millisecond)
		time.Sleep(time.Second)
		p.load(100)
		throughout(t, 10*time.Second, "ready", p.ready)
		testutil.Equal(t, "the verdict", p.Verdict().String(), "degraded: some database calls fail")
	})
}
