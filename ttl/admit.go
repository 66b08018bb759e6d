package ttl

import (
	"context"
	"errors"
	"time"

	"github.com/cqlguard/cqlguard/internal/admission"
	"github.com/cqlguard/cqlguard/session"
)

const (
	// reservationMaxAge is the age past which another writer's count is taken to be final,
	// and not a reservation that may yet be released.
	reservationMaxAge = time.Second

	// undecidedRetryAfter is the RetryAfter of an attempt that is denied without a
	// settled count, because of contention or a timeout.
	undecidedRetryAfter = time.Second

	maxTries = 10
	// A backoff is slept in steps of pollInterval, so that it ends soon after its callers
	// leave.
	pollInterval = 20 * time.Millisecond
)

// contention is what a request remembers of the races that it has lost.
type contention struct {
	tries     int
	lastWrite micros // the latest by another writer, when it last found the key full
}

// serveBatch serves one batch of a limiter's requests, and returns those to retry.
func (l *Limiter) serveBatch(ctx context.Context, key string, b batch) (again batch) {
	if pause := l.denyCache.backoffLeft(key, l.rows.now()); pause > 0 && len(b.of(opReset, opRefund)) == 0 {
		time.Sleep(min(pause, pollInterval))
		return b
	}
	state, err := l.rows.load(ctx, key)
	if err != nil {
		b.answer(err)
		return nil
	}
	l.timeouts.observe(state)
	if changes := b.of(opReset, opRefund).commit(); len(changes) > 0 {
		if !l.applyChanges(ctx, state, changes) {
			return b.of(opPeek, opAllow, opSync) // state may not be what is stored
		}
	}
	if err := l.saveTimeouts(ctx, state); err != nil {
		b.of(opPeek, opAllow).answer(err)
		return nil
	}

	free := l.limit - state.total()
	if free <= 0 {
		return l.denyFull(state, free < 0, b.of(opPeek, opAllow))
	}
	for _, r := range b.of(opPeek) {
		r.decision = Decision{Allowed: true, Remaining: int(free)}
		r.answer(nil)
	}
	if attempts := b.of(opAllow); len(attempts) > 0 {
		return l.admit(ctx, state, attempts, min(free, int64(len(attempts))))
	}
	return nil
}

// applyChanges applies resets and refunds, and reports whether they were saved.
func (l *Limiter) applyChanges(ctx context.Context, state *keyState, changes batch) bool {
	l.denyCache.forget(state.key)
	for _, r := range changes {
		if r.op == opReset {
			state.reset()
		} else {
			state.subtract(r.refundToken.entry, 1)
		}
	}
	err := l.rows.save(ctx, state)
	changes.answer(err)
	return err == nil
}

// saveTimeouts writes the key's attempts that timed out, and takes out those given back.
func (l *Limiter) saveTimeouts(ctx context.Context, state *keyState) error {
	if l.timeouts.apply(state); len(state.changed) > 0 {
		l.denyCache.forget(state.key)
		if err := l.rows.save(ctx, state); err != nil {
			return err
		}
	}
	l.timeouts.observe(state)
	return nil
}

// denyFull answers the requests for a key that is at its limit. A key that is over its
// limit shows that writers are racing.
func (l *Limiter) denyFull(state *keyState, overLimit bool, b batch) (again batch) {
	allowedAt, lastWrite := time.UnixMicro(state.fallsBelow(l.limit)), state.lastForeignWrite()
	stable := state.at-lastWrite > reservationMaxAge.Microseconds()+state.skew
	if stable {
		l.denyCache.remember(state.key, time.UnixMicro(state.at), allowedAt)
	}
	wait := allowedAt.Sub(l.rows.now())
	var retryLater batch
	for _, r := range b {
		// If racing writers all took each other's reservations for final counts, they
		// would all deny and leave the allowance unused. So during a race a request
		// retries until the other writers' rows stop changing.
		if (overLimit || r.contention.tries > 0) && !stable && r.contention.lastWrite != lastWrite {
			r.contention.lastWrite, retryLater = lastWrite, append(retryLater, r)
		} else {
			r.deny(wait)
		}
	}
	if len(retryLater) == 0 {
		return nil
	}
	return l.backOff(state, retryLater)
}

// admit writes a reservation, reads the key again, and allows the attempts that still fit.
// The write and read quorums overlap, so the last of any racing writers sees the
// reservations of all the others.
func (l *Limiter) admit(ctx context.Context, state *keyState, attempts batch, reserved int64) (again batch) {
	reservation := state.add(reserved)
	err := l.rows.save(ctx, state)
	if errors.Is(err, session.ErrTooManyCalls) && !errors.Is(err, session.ErrOutcomeUnknown) {
		attempts.answer(err) // nothing was sent, so there is nothing to release
		return nil
	}
	if err == nil {
		err = l.rows.refresh(ctx, state)
	}
	if err != nil {
		attempts.answer(err)
		l.release(ctx, state, reservation, reserved)
		return nil
	}

	free := l.limit - (state.total() - reserved)
	if !state.holds(reservation) || l.rows.writerID() != reservation.writer {
		free = 0 // a reset or a failover came in between, so the read proves nothing
	}
	lost := free < reserved
	free -= l.timeouts.unwritten(state.key) // they timed out during this batch
	for ; len(attempts) > 0 && min(reserved, free) > 0; attempts = attempts[1:] {
		if r := attempts[0]; r.commit() {
			reserved, free = reserved-1, free-1
			r.decision = Decision{Allowed: true, Remaining: int(free), refundToken: &refundToken{limiter: l, key: state.key, entry: reservation}}
			r.answer(nil)
		}
	}
	if lost {
		attempts = l.backOff(state, attempts)
	}
	l.release(ctx, state, reservation, reserved)
	return attempts
}

// release returns the unused part of a reservation. If the write fails, that part stays
// counted, which can only deny too much.
//
// The write is never shed, or overload would lock out users whose attempts it had turned
// away. Each such write follows one that the session admitted, which bounds them.
func (l *Limiter) release(ctx context.Context, state *keyState, reservation entry, unused int64) {
	if unused > 0 {
		state.subtract(reservation, unused)
		_ = l.rows.save(admission.Exempt(ctx), state)
	}
	l.timeouts.observe(state)
}

// backOff pauses the key, so that racing writers spread out, and returns the requests that
// have tries left. The rest are denied and get no error, because a caller that fails open
// would let a flood through on an error.
func (l *Limiter) backOff(state *keyState, racers batch) (again batch) {
	l.denyCache.recordContention(state.key, time.UnixMicro(state.at), l.rows.now())
	for _, r := range racers {
		if r.contention.tries++; r.contention.tries == maxTries {
			r.deny(undecidedRetryAfter)
		} else {
			again = append(again, r)
		}
	}
	return again
}

func (r *request) deny(retryAfter time.Duration) {
	r.decision = Decision{RetryAfter: max(retryAfter, time.Microsecond)}
	r.answer(nil)
}
