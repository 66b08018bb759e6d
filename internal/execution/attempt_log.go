package execution

import (
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/internal/detect"
)

const (
	// maxInFlight bounds a call's attempts that are unanswered at once.
	maxInFlight = 4
	// maxLogged bounds a call's log, and with it the attempts that it can send,
	// however often it changes datacenter.
	maxLogged = 64
)

// attempt is one entry of the log.
type attempt[H comparable] struct {
	id     int
	host   H
	reason Reason

	connectedAt  time.Time // tells its connection from a later one to the same host
	sentAt       time.Time
	waitingSince time.Time // sentAt, or when bytes were last moving for it
	hedgeAt      time.Time
	endedAt      time.Time // zero while it is in flight

	outcome  detect.Outcome
	decision retryDecision // zero unless it failed while the call went on
}

func (a *attempt[H]) inFlight() bool { return a.endedAt.IsZero() }

// unsent reports whether the attempt ended before it cost the cluster anything.
func (a *attempt[H]) unsent() bool { return !a.outcome.Sent && a.decision == retryFree }

// attemptLog is a call's attempts, oldest first. The rules read what they need
// to know of the call's past from it.
type attemptLog[H comparable] struct {
	entries []attempt[H]
	started int // with those that have been forgotten
	scratch []H
}

func (l *attemptLog[H]) reset() {
	if l.started == 0 {
		return
	}
	clear(l.entries)
	clear(l.scratch[:cap(l.scratch)])
	l.entries, l.started = l.entries[:0], 0
}

func (l *attemptLog[H]) nextID() int { return l.started + 1 }
func (l *attemptLog[H]) full() bool  { return len(l.entries) == maxLogged }

func (l *attemptLog[H]) add() *attempt[H] {
	l.started++
	l.entries = append(l.entries, attempt[H]{id: l.started})
	return &l.entries[len(l.entries)-1]
}

func (l *attemptLog[H]) end(id int, outcome detect.Outcome, now time.Time) *attempt[H] {
	a := l.first(func(a *attempt[H]) bool { return a.id == id })
	a.outcome, a.endedAt = outcome, now
	return a
}

func (l *attemptLog[H]) forget(match func(*attempt[H]) bool) {
	l.entries = slices.DeleteFunc(l.entries, func(a attempt[H]) bool { return match(&a) })
}

// first returns nil if none matches.
func (l *attemptLog[H]) first(match func(*attempt[H]) bool) *attempt[H] {
	for i := range l.entries {
		if match(&l.entries[i]) {
			return &l.entries[i]
		}
	}
	return nil
}

// last returns nil if none matches.
func (l *attemptLog[H]) last(match func(*attempt[H]) bool) *attempt[H] {
	for i := len(l.entries) - 1; i >= 0; i-- {
		if match(&l.entries[i]) {
			return &l.entries[i]
		}
	}
	return nil
}

func (l *attemptLog[H]) has(match func(*attempt[H]) bool) bool { return l.first(match) != nil }

func (l *attemptLog[H]) count(match func(*attempt[H]) bool) (n int) {
	for i := range l.entries {
		if match(&l.entries[i]) {
			n++
		}
	}
	return n
}

// hosts lists those of the matching attempts. The list is valid until the next one.
func (l *attemptLog[H]) hosts(match func(*attempt[H]) bool) []H {
	l.scratch = l.scratch[:0]
	for i := range l.entries {
		if match(&l.entries[i]) {
			l.scratch = append(l.scratch, l.entries[i].host)
		}
	}
	return l.scratch
}
