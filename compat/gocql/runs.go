package gocql

import (
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/internal/bridge"
)

// runs is what has come of a query or batch so far. That of a zero Query or Batch is nil, and keeps nothing.
type runs struct {
	mu     sync.Mutex
	total  attemptSum
	byHost map[string]attemptSum // kept only for an observer
	last   lastRun
}

type attemptSum struct {
	attempts int
	latency  time.Duration
}

type lastRun struct {
	keyspace, table string
}

// attemptReport is what an observer is told of an attempt's place among the others.
type attemptReport struct {
	earlier int        // attempts, on any host
	onHost  attemptSum // this one included
}

func (r *runs) add(attempts int, latency time.Duration, host *HostInfo, byHost bool) (report attemptReport) {
	if r == nil {
		return report
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	report.earlier = r.total.attempts
	r.total = attemptSum{r.total.attempts + attempts, r.total.latency + latency}
	if byHost {
		if r.byHost == nil {
			r.byHost = make(map[string]attemptSum, 1)
		}
		addr := host.ConnectAddressAndPort()
		report.onHost = attemptSum{r.byHost[addr].attempts + attempts, r.byHost[addr].latency + latency}
		r.byHost[addr] = report.onHost
	}
	return report
}

func (r *runs) end(reply *bridge.Reply) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last = lastRun{reply.Keyspace, reply.Table}
}

func (r *runs) read() (attemptSum, lastRun) {
	if r == nil {
		return attemptSum{}, lastRun{}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.total, r.last
}

func (r *runs) attempts() int {
	total, _ := r.read()
	return total.attempts
}

func (r *runs) meanLatency() int64 {
	total, _ := r.read()
	if total.attempts <= 0 {
		return 0
	}
	return int64(total.latency) / int64(total.attempts)
}

func (r *runs) lastRun() lastRun {
	_, last := r.read()
	return last
}

// setMetrics fills in an observer's Metrics, whose type gocql does not export.
func setMetrics[T ~struct {
	Attempts     int
	TotalLatency int64
}](metrics **T, sum attemptSum) {
	*metrics = &T{Attempts: sum.attempts, TotalLatency: int64(sum.latency)}
}
