package detect

import "time"

// maxHoldDoublings bounds the time for which a datacenter that failed writes is avoided.
const maxHoldDoublings = 5

// writeOutage is the record of a datacenter that the session left because writes failed
// there. No probe can show that they work again, so each return is a trial with the
// application's own writes, and each trial that fails doubles the wait for the next.
type writeOutage struct {
	since     time.Time // when the session first left; zero once a write has been served there
	holdUntil time.Time
	doublings int
}

// AvoidsForWrites reports whether the session keeps away from dc because writes failed there.
func (f *Failover) AvoidsForWrites(now time.Time, dc int) bool {
	return dc != f.active && now.Before(f.writes[dc].holdUntil)
}

// mayLeaveForWrites is false while it is known that leaving does not help.
func (f *Failover) mayLeaveForWrites(now time.Time) bool {
	return !now.Before(f.writesFailEverywhereUntil)
}

func (f *Failover) longestHold() time.Duration {
	return min(f.settings.ReturnAfter, 24*time.Hour) << maxHoldDoublings
}

// stepWrites moves the session if the active datacenter serves reads but no writes.
func (f *Failover) stepWrites(now time.Time, statuses []DCStatus) {
	if statuses[f.active].WritesRecovered {
		f.writes[f.active].since, f.writesFailEverywhereUntil = time.Time{}, time.Time{}
	}
	if !statuses[f.active].WritesFail || !f.mayLeaveForWrites(now) {
		return
	}
	for dc := range f.writes {
		if f.AvoidsForWrites(now, dc) && !f.writes[dc].since.IsZero() {
			f.blameStatements(now)
			return
		}
	}
	for dc, status := range statuses {
		if dc != f.active && f.canServe(dc, status) {
			f.leaveForWrites(now, dc)
			return
		}
	}
}

// blameStatements follows writes that fail in a second datacenter. The fault has come
// along with them, so the session may as well be where it prefers to be.
func (f *Failover) blameStatements(now time.Time) {
	f.writesFailEverywhereUntil = now.Add(f.longestHold())
	for dc := range f.writes {
		f.writes[dc].since, f.writes[dc].holdUntil = time.Time{}, now
	}
}

func (f *Failover) leaveForWrites(now time.Time, to int) {
	o := &f.writes[f.active]
	if o.since.IsZero() {
		o.since = now
	}
	if now.Sub(o.holdUntil) > f.longestHold() {
		o.doublings = 0
	}
	o.holdUntil = now.Add(f.longestHold() >> (maxHoldDoublings - o.doublings))
	o.doublings = min(o.doublings+1, maxHoldDoublings)
	// Replicas that take no writes from us take none from the other datacenters either.
	f.dcs[f.active].needsRepair = now.Sub(o.since) > f.settings.HintWindow
	f.active = to
}
