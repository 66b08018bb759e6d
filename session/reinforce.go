package session

import (
	"runtime"
	"time"

	"github.com/cqlguard/cqlguard/internal/cluster"
	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/driver"
)

// reinforce may start an attempt beside those under way, the last of which is
// late or has been stranded.
func (c *call) reinforce(dc *cluster.DC, now time.Time, overslept time.Duration) *driver.Attempt {
	s, last := c.session, &c.flights[len(c.flights)-1]
	if grace := s.cfg.Hedge.MinDelay; overslept > grace && last.lateAt.Before(now) {
		// It is this process that was slow. The answer may be waiting to be read.
		last.lateAt = now.Add(grace)
	}
	late := !now.Before(last.lateAt)
	stranded := last.dc != c.dc || !last.host.Usable() || late && last.conn != last.host.Conn()
	if !late {
		c.wakeBy(last.lateAt)
	}
	if !late && !stranded {
		return nil
	}

	// A blip too short to condemn a connection can still swallow a request.
	lost := late && c.terms.hedges && !now.Before(last.lostAt)
	mayHedge := c.terms.hedges && (!c.hedged || lost)
	host, rank := c.choose(dc, c.tried)
	if rank >= detect.Silent && stranded {
		host, rank = c.choose(dc, c.hostsAwaited())
	} else if rank >= detect.Silent && lost {
		host, rank = c.choose(dc, nil)
	}
	if stranded && rank < detect.Silent && c.idempotent() {
		c.reprieve(dc)
	}
	switch {
	case rank >= detect.Silent:
	case !c.idempotent():
		// One that is still being prepared can be taken back with nothing sent.
		if stranded || last.host.Rank(c.turn) > max(rank, detect.SlowStart) {
			last.attempt.CancelIfUnsent()
		}
	case c.spent():
	case len(c.flights) == maxFlights:
		c.flights[0].attempt.Abort()
	case stranded:
		s.retries.Add(1)
		return c.launch(host, now)
	case !lost && (!host.Conn().KeepingUp(last.sentAt, now) || mayHedge && saturated()):
		// All are as slow, or this process is saturated: a hedge would only queue.
		c.wakeBy(now.Add(s.cfg.Hedge.MinDelay))
	case mayHedge && s.budget.TryWithdraw():
		c.hedged = true
		s.hedges.Add(1)
		attempt := c.launch(host, now)
		c.flights[len(c.flights)-1].hedge = true
		return attempt
	}
	return nil
}

// saturated reports whether goroutines are queueing for a core, in which case the
// answer may be here already and waiting its turn.
func saturated() bool {
	began := time.Now()
	runtime.Gosched()
	return time.Since(began) > time.Millisecond
}

// hostsAwaited lists those that have the request on their present connection.
func (c *call) hostsAwaited() (hosts []*cluster.Host) {
	for _, f := range c.flights {
		if f.conn == f.host.Conn() {
			hosts = append(hosts, f.host)
		}
	}
	return hosts
}
