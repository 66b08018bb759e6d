package session

import (
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/internal/cluster"
	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/driver"
)

const (
	// startupWait is for how long after Open calls wait for the first connection.
	startupWait = time.Second

	minBackOff, maxBackOff = 10 * time.Millisecond, 50 * time.Millisecond
)

// step decides what the call does now: end, wait until wakeAt, or launch the
// attempt that it returns.
func (c *call) step(view *cluster.Snapshot, now time.Time) *driver.Attempt {
	overslept := now.Sub(c.wakeAt)
	c.wakeAt = now.Add(detect.Tick)
	c.wakeBy(c.deadline)

	dc, err := c.route(view)
	switch {
	case c.ctx.Err() != nil, !now.Before(c.deadline):
		c.expire(view, dc)
	case c.session.closing.Load() && c.session.ctx.Err() != nil:
		c.end(ErrClosed)
	case err != nil:
		c.end(ErrInvalidQuery, err)
	case dc == nil:
		if driver.IsMisconfigured(view.Err) || view.Err != nil && c.began.Sub(c.session.opened) >= startupWait {
			c.end(ErrNoHostAvailable, view.Err)
		} else if c.session.closing.Load() {
			c.end(ErrClosed)
		}
	case c.terms.staysHome && dc.NeedsRepair != nil:
		c.end(ErrNoHostAvailable, dc.NeedsRepair)
	case dc.Name != c.dc && !c.arrive(dc):
		// It was turned away, and has ended.
	case view.FailoverImminent && c.movable():
		// Sent now it would most likely be sent in vain, and a write that cannot
		// be repeated would be lost to the switch.
	case len(c.flights) > 0:
		return c.reinforce(dc, now, overslept)
	default:
		return c.advance(dc, now)
	}
	return nil
}

// route returns the call's datacenter, or nil if the session has not connected.
func (c *call) route(view *cluster.Snapshot) (*cluster.DC, error) {
	switch {
	case view.Active == nil:
		return nil, nil
	case c.terms.dc != "":
		if dc := view.DC(c.terms.dc); dc != nil {
			return dc, nil
		}
		return nil, view.UnknownDC(c.terms.dc)
	case c.terms.staysHome:
		return view.DCs[0], nil
	default:
		return view.Active, nil
	}
}

// arrive starts the call afresh in a datacenter, and reports whether it goes on.
// Where no quorum is to be had one call at a time finds out if that is still so,
// and the rest fail without waiting for the server's timeout.
func (c *call) arrive(dc *cluster.DC) bool {
	c.dc, c.patient = dc.Name, dc.Down == nil
	if dc.NoQuorum != nil && c.terms.needsQuorum && !c.launched {
		if c.scout = c.scout || c.session.halfOpenTaken.CompareAndSwap(false, true); !c.scout {
			c.end(ErrNoHostAvailable, dc.NoQuorum)
			return false
		}
	}
	c.tried, c.sent, c.mustPay, c.refund = c.tried[:0], 0, false, false
	c.notBefore, c.deniedAt = time.Time{}, time.Time{}
	return true
}

func (c *call) choose(dc *cluster.DC, avoid []*cluster.Host) (*cluster.Host, detect.Rank) {
	var room [8]*cluster.Host
	replicas := room[:0]
	if keyspace, token, ok := c.request.Route(); ok {
		replicas = dc.AppendReplicas(replicas, keyspace, token)
	}
	return detect.Choose(replicas, dc.Hosts, avoid, c.turn)
}

// advance starts an attempt when none is under way.
func (c *call) advance(dc *cluster.DC, now time.Time) *driver.Attempt {
	s := c.session
	c.reprieve(dc)
	if c.spent() {
		if !c.mayBeReprieved() || slices.ContainsFunc(dc.Hosts, (*cluster.Host).Usable) || s.closing.Load() {
			c.giveUpUnlessSwitching(now)
		}
		return nil
	}
	if now.Before(c.notBefore) {
		c.wakeBy(c.notBefore)
		return nil
	}
	host, rank := c.choose(dc, c.tried)
	switch {
	case rank < detect.Silent:
	case len(c.tried) > 0: // each has had its turn, so pause and go round again
		c.tried, c.notBefore = c.tried[:0], now.Add(detect.Tick)
		return nil
	case rank == detect.Silent && dc.Down == nil && !c.launched && c.idempotent():
		// Every host may merely be slow, and this call loses nothing by asking.
	case !c.patient && dc.Down != nil:
		c.end(ErrNoHostAvailable, dc.Down)
		return nil
	case s.closing.Load():
		c.end(ErrClosed)
		return nil
	default:
		return nil
	}

	if c.mustPay && !s.budget.TryWithdraw() {
		c.giveUpUnlessSwitching(now)
		return nil
	}
	c.refund = c.mustPay && c.failure == detect.Unavailable
	c.mustPay = false
	if c.launched {
		s.retries.Add(1)
	}
	return c.launch(host, now)
}

// spent reports whether the call has no attempt left in this datacenter.
func (c *call) spent() bool { return c.sent >= c.session.cfg.Retry.Attempts }

// forfeit gives up the attempts that are left in this datacenter.
func (c *call) forfeit() { c.sent = c.session.cfg.Retry.Attempts }

// reprieve gives one more attempt to a spent call that no node has answered, once
// there is a new connection: an outage can swallow them all before it is noticed.
func (c *call) reprieve(dc *cluster.DC) {
	renewed := func(h *cluster.Host) bool { return h.Usable() && h.Conn().Opened.After(c.began) }
	if c.spent() && c.mayBeReprieved() && slices.ContainsFunc(dc.Hosts, renewed) {
		c.reprieved, c.sent = true, c.session.cfg.Retry.Attempts-1
	}
}

func (c *call) mayBeReprieved() bool {
	return !c.reprieved && !c.refused && c.session.cfg.Retry.Attempts > 1
}

// movable reports whether a failover would bring the call the quorum that it needs.
func (c *call) movable() bool {
	return len(c.session.cfg.Failover.DCs) > 0 && c.terms.dc == "" && !c.terms.staysHome && c.terms.localQuorum
}

// giveUpUnlessSwitching lets a call that found replicas missing wait for a failover.
func (c *call) giveUpUnlessSwitching(now time.Time) {
	if c.movable() && !c.scout && now.Sub(c.deniedAt) < c.session.cfg.Failover.After+cluster.FailoverGrace {
		c.forfeit()
		return
	}
	c.giveUp()
}
