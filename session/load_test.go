package session_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

// clusterServing returns three nodes that together serve so many statements a second.
func clusterServing(t *testing.T, perSecond int) *fake.Cluster {
	return startCluster(t, fake.Config{
		DCs:      []fake.DC{{Name: "ORD", Nodes: 3, RoundTrip: time.Millisecond}},
		Capacity: capacityOf(perSecond), Quorums: &fake.Quorums{},
	})
}

func capacityOf(perSecond int) fake.Capacity {
	const threads, nodes = 2, 3
	return fake.Capacity{Threads: threads, Each: time.Second * threads * nodes / time.Duration(perSecond)}
}

// reader makes one point read.
type reader func(id int) error

func guardedReader(t *testing.T, s *session.Session) reader {
	must(t, read(t, s, 0))
	return func(id int) error { return read(t, s, id) }
}

func readerWithin(t *testing.T, s *session.Session, timeout time.Duration) reader {
	return func(id int) error { return s.Query(readName, id).Timeout(timeout).Exec(t.Context()) }
}

func gocqlReader(t *testing.T, c *fake.Cluster) reader {
	cfg := gocql.NewCluster(c.Nodes()[0].IP())
	cfg.Port, cfg.Dialer, cfg.Keyspace, cfg.Consistency, cfg.Logger = c.Port(), c, "app", gocql.LocalQuorum, log.New(io.Discard, "", 0)
	cfg.NumConns, cfg.WriteCoalesceWaitTime, cfg.Timeout = 1, 0, time.Minute
	s, err := cfg.CreateSession()
	must(t, err)
	t.Cleanup(s.Close)
	return func(id int) error {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		return s.Query(readName, id).WithContext(ctx).Exec()
	}
}

// offeredCall is one call of a load, with its times from the load's start.
type offeredCall struct {
	process      int
	began, ended time.Duration
	err          error
}

type offeredCalls []offeredCall

// load makes calls at random times, whatever became of earlier ones.
type load struct {
	start time.Time
	group sync.WaitGroup
	mu    sync.Mutex
	calls offeredCalls
}

func newLoad() *load { return &load{start: time.Now()} }

// call makes one call now, beside the others.
func (l *load) call(process, id int, read reader) {
	l.group.Go(func() { l.run(process, id, read) })
}

// run makes one call, and waits for it.
func (l *load) run(process, id int, read reader) {
	began := time.Since(l.start)
	err := read(id)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls = append(l.calls, offeredCall{process, began, time.Since(l.start), err})
}

// offer makes calls at a mean rate between two times, and returns at once.
func (l *load) offer(process int, perSecond float64, from, to time.Duration, read reader) {
	l.group.Go(func() {
		dice := rand.New(rand.NewPCG(uint64(process), uint64(from)))
		for at := from; ; {
			if at += time.Duration(dice.ExpFloat64() / perSecond * float64(time.Second)); at >= to {
				return
			}
			time.Sleep(time.Until(l.start.Add(at)))
			l.call(process, dice.IntN(1<<20), read)
		}
	})
}

func (l *load) wait() offeredCalls {
	l.group.Wait()
	return l.calls
}

func (calls offeredCalls) where(keep func(offeredCall) bool) offeredCalls {
	return slices.DeleteFunc(slices.Clone(calls), func(c offeredCall) bool { return !keep(c) })
}

func (calls offeredCalls) of(process int) offeredCalls {
	return calls.where(func(c offeredCall) bool { return c.process == process })
}

func (calls offeredCalls) begun(from, to time.Duration) offeredCalls {
	return calls.where(func(c offeredCall) bool { return from <= c.began && c.began < to })
}

func (calls offeredCalls) failed() offeredCalls {
	return calls.where(func(c offeredCall) bool { return c.err != nil })
}

func (calls offeredCalls) shed() offeredCalls {
	return calls.where(func(c offeredCall) bool { return errors.Is(c.err, session.ErrTooManyCalls) })
}

// goodput is how many calls a second ended well between two times.
func (calls offeredCalls) goodput(from, to time.Duration) float64 {
	served := calls.where(func(c offeredCall) bool { return c.err == nil && from <= c.ended && c.ended < to })
	return float64(len(served)) / (to - from).Seconds()
}

// latency is a quantile of the calls that were served.
func (calls offeredCalls) latency(quantile float64) time.Duration {
	var took []time.Duration
	for _, c := range calls {
		if c.err == nil {
			took = append(took, c.ended-c.began)
		}
	}
	if len(took) == 0 {
		return 0
	}
	slices.Sort(took)
	return took[int(quantile*float64(len(took)-1))]
}

func (calls offeredCalls) String() string {
	text := fmt.Sprintf("%d calls, %d failed, %d of them shed; p50 %v, p99 %v", len(calls), len(calls.failed()), len(calls.shed()),
		calls.latency(0.5).Round(time.Millisecond), calls.latency(0.99).Round(time.Millisecond))
	if failed := calls.failed(); len(failed) > 0 {
		text += fmt.Sprintf("; the first failure began at %v: %v", failed[0].began, failed[0].err)
	}
	return text
}
