package ttl

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/leakcheck"
	"github.com/cqlguard/cqlguard/session"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // the command line is parsed later, and wins
		panic(err)
	}
	leakcheck.Main(m)
}

var (
	errDown    = errors.New("the store is down")
	errRefused = errors.New("the store applied nothing")
)

// memCluster is a cluster in memory, for tests of what writers decide. It runs on the
// bubble's clock, and its datacenters do not replicate until they are told to.
type memCluster struct {
	mu     sync.Mutex
	random *rand.Rand
	dcs    map[string]map[cell]stored
	active string
	stamp  micros

	latency time.Duration // the most, each way
	// fault may fail a read or a write, before or after it is applied.
	fault func(write, applied bool) error

	reads, writes, expiredRowsMet int
}

type cell struct {
	key            string
	period, writer int64
}

type stored struct {
	row
	stamp   micros
	expires time.Time
}

func newMemCluster(seed uint64) *memCluster {
	return &memCluster{random: rand.New(rand.NewPCG(seed, 0)), dcs: map[string]map[cell]stored{"ORD": {}, "DFW": {}}, active: "ORD"}
}

// rowStore returns that of a process whose clock is ahead by the given time.
func (w *memCluster) rowStore(window, ahead time.Duration) *rowStore {
	return &rowStore{layout: newBucketLayout(window), backend: client{w, ahead}, now: func() time.Time { return time.Now().Add(ahead) }}
}

// client stamps writes with its own clock, as a session does.
type client struct {
	*memCluster
	ahead time.Duration
}

func (w *memCluster) limiter(limit int, window time.Duration) *Limiter {
	return newLimiter(w.rowStore(window, 0), limit)
}

func (w *memCluster) counter() *Counter { return newCounter(w.rowStore(time.Hour, 0)) }

// with runs f as the only user of the cluster.
func (w *memCluster) with(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

// trips returns the reads and writes since it was last called.
func (w *memCluster) trips() (trips [2]int) {
	w.with(func() { trips, w.reads, w.writes = [2]int{w.reads, w.writes}, 0, 0 })
	return trips
}

func (w *memCluster) exchange(write bool, apply func()) (err error) {
	for _, applied := range []bool{false, true} {
		var delay time.Duration
		w.with(func() { delay = w.latency/2 + time.Duration(w.random.Int64N(int64(w.latency/2)+1)) })
		time.Sleep(delay)
		w.with(func() {
			if w.fault != nil {
				err = w.fault(write, applied)
			}
			if err == nil && !applied {
				apply()
			}
		})
		if write && errors.Is(err, errDown) {
			return errors.Join(session.ErrOutcomeUnknown, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (w *memCluster) read(_ context.Context, key string, periods []int64) (rows []row, err error) {
	err = w.exchange(false, func() {
		w.reads++
		for at, s := range w.dcs[w.active] {
			switch {
			case at.key != key || !slices.Contains(periods, at.period):
			case time.Now().Before(s.expires):
				rows = append(rows, s.row)
			default:
				w.expiredRowsMet++
			}
		}
	})
	return rows, err
}

func (c client) write(_ context.Context, key string, r *row, ttl int) error {
	w, s := c.memCluster, stored{row: *r}
	s.written = time.Now().Add(c.ahead).UnixMicro()
	return w.exchange(true, func() {
		w.writes++
		w.stamp++
		s.stamp, s.expires = w.stamp, time.Now().Truncate(time.Second).Add(time.Duration(ttl)*time.Second)
		w.dcs[w.active][cell{key, r.period, r.writer}] = s
	})
}

func (w *memCluster) activeDC() (dc string) {
	w.with(func() { dc = w.active })
	return dc
}

func (w *memCluster) replicate() {
	w.with(func() {
		for _, from := range w.dcs {
			for _, to := range w.dcs {
				for at, s := range from {
					if s.stamp > to[at].stamp {
						to[at] = s
					}
				}
			}
		}
	})
}

// together runs n calls at once, and waits for them.
func together(n int, call func(i int)) {
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() { call(i) })
	}
	calls.Wait()
}
