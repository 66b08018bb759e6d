package execution

import (
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/cqlguard/cqlguard/internal/cluster"
	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/driver"
)

const minBackoff, maxBackoff = 10 * time.Millisecond, 50 * time.Millisecond

// liveEnv is the Env of a real call.
type liveEnv struct {
	executor *Executor
	call     *Call

	turn     uint64               // the call's place in the round robin
	class    *detect.RequestClass // of requests like the call's
	snapshot *cluster.Snapshot
	dc       *cluster.DC // nil if the call has none
	halfOpen bool        // it holds the permit
}

// refresh reads the cluster anew, for the next step.
func (e *liveEnv) refresh() {
	e.snapshot = e.executor.Cluster.Snapshot()
	switch e.dc = e.snapshot.Active; {
	case e.dc == nil:
	case e.call.DC != "":
		e.dc = e.snapshot.DC(e.call.DC)
	case e.call.PinnedToLocalDC && !e.call.Request.AsGocql: // gocql takes conditions elsewhere too
		e.dc = e.snapshot.DCs[0]
	}
}

func (e *liveEnv) Route() Route {
	switch dc := e.dc; {
	case e.snapshot.Active == nil:
		return Route{Connecting: true, ConnectErr: e.snapshot.Err, BadConfig: driver.IsMisconfigured(e.snapshot.Err)}
	case dc == nil:
		return Route{UnknownDC: e.snapshot.UnknownDC(e.call.DC)}
	default:
		return Route{
			DC: dc.Name, Down: dc.Down, NoQuorum: dc.NoQuorum, NeedsRepair: dc.NeedsRepair,
			StalledSince: dc.StalledSince, FailoverImminent: e.snapshot.FailoverImminent,
		}
	}
}

func (e *liveEnv) Choose(avoid []*cluster.Host) (*cluster.Host, detect.Rank) {
	var room [8]*cluster.Host
	replicas := room[:0]
	if keyspace, token, ok := e.call.Request.Route(); ok {
		replicas = e.dc.AppendReplicas(replicas, keyspace, token)
	}
	return e.dc.Choose(replicas, avoid, e.call.Request.Kind(), e.turn)
}

func (e *liveEnv) Rank(h *cluster.Host) detect.Rank    { return h.RankFor(e.call.Request.Kind(), e.turn) }
func (*liveEnv) ConnectedAt(h *cluster.Host) time.Time { return h.Conn().Opened }

func (e *liveEnv) NewestConnection() (newest time.Time, anyUsable bool) {
	for _, h := range e.dc.Hosts {
		if h.Usable() && h.Conn().Opened.After(newest) {
			newest = h.Conn().Opened
		}
	}
	return newest, !newest.IsZero()
}

func (*liveEnv) Transferring(h *cluster.Host, sentAt, now time.Time) bool {
	return h.Conn().Transferring(sentAt, now)
}

func (e *liveEnv) KeepingUp(h *cluster.Host, since, now time.Time) bool {
	return h.Conn().KeepingUp(since, now, e.snapshot.LinkBusy(now))
}

func (e *liveEnv) Idempotent() bool          { return e.call.Request.Idempotent() }
func (e *liveEnv) HedgeDelay() time.Duration { return e.class.HedgeDelay(e.call.MinHedgeDelay) }
func (*liveEnv) Backoff() time.Duration      { return minBackoff + rand.N(maxBackoff-minBackoff) }
func (e *liveEnv) Closing() bool             { return e.executor.Closing.Load() }
func (e *liveEnv) TakeRetryToken() bool      { return e.executor.Budget.TryWithdraw() }
func (e *liveEnv) ReturnRetryToken()         { e.executor.Budget.Refund() }

// Saturated looks for goroutines that are queueing for a core.
func (*liveEnv) Saturated() bool {
	began := time.Now()
	runtime.Gosched()
	return time.Since(began) > time.Millisecond
}

func (e *liveEnv) Overloaded(now time.Time) bool {
	return e.executor.Gate.Limited() || e.executor.Gate.Lateness(now) > e.HedgeDelay()
}

func (e *liveEnv) TakeHalfOpenPermit() bool {
	e.halfOpen = e.halfOpen || e.executor.halfOpenTaken.CompareAndSwap(false, true)
	return e.halfOpen
}

func (e *liveEnv) TakeHedgePermit(late, target *cluster.Host, now time.Time) bool {
	late.Conn().NoteLateRead(now)
	runtime.Gosched() // reads that began together are late together, and each must see the others
	return e.class.TakeHedgePermit(now, target.Conn().HasLateRead(now))
}

func (*liveEnv) HugeReplySince(h *cluster.Host, since time.Time) bool {
	return h.Conn().HugeReplySince(since)
}

// release lets go of what the call held.
func (e *liveEnv) release() {
	if e.halfOpen {
		e.executor.halfOpenTaken.Store(false)
	}
	e.class, e.snapshot, e.dc, e.halfOpen = nil, nil, nil, false
}
