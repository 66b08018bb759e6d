package ttl

import (
	"slices"
	"strings"
	"sync"
)

const (
	// maxTimeouts bounds the keys and the attempts that a timeoutLog holds, together.
	maxTimeouts = 1 << 16
	// sweepEvery spaces out the searches for room in a log that is full.
	sweepEvery micros = 1_000_000
)

// timeoutLog counts the attempts that timed out, which a caller that fails open has
// let in. Each counts here until a batch has written it to its key's row. The log does no
// I/O and reads no clock.
type timeoutLog struct {
	window micros

	mu      sync.Mutex // guards the rest, and every timedOutAttempt
	byKey   map[string]*keyTimeouts
	size    int
	sweptAt micros
}

type keyTimeouts struct {
	attempts []*timedOutAttempt // those that the row does not yet show as it should
	stored   int64              // the key's total in Cassandra, less those attempts
	seen     micros             // when stored was read, or the first attempt began
}

type timedOutAttempt struct {
	began     micros
	stage     writeStage
	givenBack bool
	entry     entry // where it was written
	count     int64 // of that bucket, up to and including this attempt
}

type writeStage uint8

const (
	unwritten writeStage = iota
	inDoubt              // a write has been tried, and the next look at the row settles it
	written
	dropped // it no longer counts anywhere
)

// add counts an attempt. It returns nil if the key is at its limit as far as is
// known, or if there is no room to count it.
func (l *timeoutLog) add(key string, began micros, limit int64) *timedOutAttempt {
	l.mu.Lock()
	defer l.mu.Unlock()
	k := l.keyLocked(key, began)
	if k == nil {
		return nil
	}
	if k.stored+int64(len(k.attempts)) >= limit {
		if l.expireLocked(k, began); k.stored+k.unwritten() >= limit {
			return nil
		}
	}
	a := &timedOutAttempt{began: began}
	k.attempts, l.size = append(k.attempts, a), l.size+1
	return a
}

// keyLocked returns the key's entry, or nil if there is no room for another attempt.
func (l *timeoutLog) keyLocked(key string, now micros) *keyTimeouts {
	full := func() bool { return l.size+2 > maxTimeouts }
	if wait := now - l.sweptAt; full() && (wait >= sweepEvery || wait <= -l.window) {
		l.sweptAt = now
		for key, k := range l.byKey {
			if l.expireLocked(k, now); len(k.attempts) == 0 {
				delete(l.byKey, key)
				l.size--
			}
		}
	}
	if full() {
		return nil
	}
	if l.byKey == nil {
		l.byKey = make(map[string]*keyTimeouts)
	}
	if l.byKey[key] == nil {
		l.byKey[strings.Clone(key)], l.size = &keyTimeouts{seen: now}, l.size+1
	}
	return l.byKey[key]
}

func (l *timeoutLog) expireLocked(k *keyTimeouts, now micros) {
	if now-k.seen > l.window {
		k.stored = 0
	}
	l.removeLocked(k, func(a *timedOutAttempt) bool { return now-a.began > l.window })
}

func (l *timeoutLog) removeLocked(k *keyTimeouts, remove func(*timedOutAttempt) bool) {
	l.size -= len(k.attempts)
	k.attempts = slices.DeleteFunc(k.attempts, func(a *timedOutAttempt) bool {
		if !remove(a) {
			return false
		}
		if a.stage != written || a.givenBack {
			a.stage = dropped
		}
		return true
	})
	l.size += len(k.attempts)
}

func (k *keyTimeouts) unwritten() (n int64) {
	for _, a := range k.attempts {
		if !a.givenBack {
			n++
		}
	}
	return n
}

// unwritten is how many of the key's attempts count only here.
func (l *timeoutLog) unwritten(key string) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if k := l.byKey[key]; k != nil {
		return k.unwritten()
	}
	return 0
}

// giveBack stops counting a, and reports whether a batch must take it out of the row.
// Call it once for each attempt.
func (l *timeoutLog) giveBack(key string, a *timedOutAttempt) (inRow bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch a.givenBack = true; a.stage {
	case unwritten:
		l.removeLocked(l.byKey[key], func(other *timedOutAttempt) bool { return other == a })
	case inDoubt:
		return true
	case written:
		if k := l.keyLocked(key, a.began); k != nil {
			k.attempts, l.size = append(k.attempts, a), l.size+1
			k.stored = max(k.stored-1, 0)
			return true
		}
	case dropped:
	}
	return false
}

// forget is for a key that is being reset.
func (l *timeoutLog) forget(key string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if k := l.byKey[key]; k != nil {
		l.removeLocked(k, func(*timedOutAttempt) bool { return true })
		delete(l.byKey, key)
		l.size--
	}
}

// observe takes a state that is as Cassandra has it. Only this writer changes its
// row, so a bucket's count shows whether a write of unknown outcome was applied.
func (l *timeoutLog) observe(state *keyState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	k := l.byKey[state.key]
	if k == nil {
		return
	}
	k.stored, k.seen = state.total(), state.at
	for _, a := range k.attempts {
		switch {
		case a.stage != inDoubt:
		case state.countAt(a.entry) >= a.count:
			a.stage = written
		default:
			a.stage = unwritten
		}
		if a.stage == written && a.givenBack {
			k.stored = max(k.stored-1, 0)
		}
	}
	l.removeLocked(k, func(a *timedOutAttempt) bool {
		return a.stage == written && !a.givenBack || a.stage == unwritten && a.givenBack
	})
}

// apply edits a state that has been observed, so that its row will show the key's
// attempts. One that was given back is taken out once. If that write is lost it
// stays counted, which can only deny too much.
func (l *timeoutLog) apply(state *keyState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	k := l.byKey[state.key]
	if k == nil {
		return
	}
	l.removeLocked(k, func(a *timedOutAttempt) bool {
		if a.stage == written {
			state.subtract(a.entry, 1)
		}
		return a.givenBack || a.began < state.generation || state.at-a.began > l.window
	})
	for _, a := range k.attempts {
		a.entry = state.addAt(min(a.began, state.at), 1)
		a.stage, a.count = inDoubt, state.countAt(a.entry)
	}
}
