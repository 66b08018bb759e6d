package ttl

import (
	"math/rand/v2"
	"strings"
	"sync"
	"time"
)

const (
	lockMemory = 500 * time.Millisecond
	raceMemory = time.Second // from the end of its pause
	maxPause   = time.Second
	maxLocks   = 4096
)

// locks remembers for a moment which keys are full, so that a flood on one costs a
// few reads a second, and which are being raced for, so that new callers do not
// restart the race. The zero value is ready.
type locks struct {
	mu    sync.RWMutex
	byKey map[string]lock
}

// lock is either a key that was seen full, or one whose race was lost.
type lock struct {
	seen, opens time.Time

	losses  int
	resumes time.Time
}

func (l *locks) get(key string) lock {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.byKey[key]
}

func (l *locks) put(key string, known lock) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byKey == nil || len(l.byKey) == maxLocks {
		l.byKey = make(map[string]lock) // losing them costs one read for each
	}
	l.byKey[strings.Clone(key)] = known
}

func (l *locks) forget(key string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.byKey, key)
}

func (l *locks) remember(key string, seen, opens time.Time) {
	l.put(key, lock{seen: seen, opens: opens})
}

// remaining is how long key stays locked. It is not positive if that is unknown.
func (l *locks) remaining(key string, now time.Time) time.Duration {
	if known := l.get(key); now.Sub(known.seen).Abs() < lockMemory {
		return known.opens.Sub(now)
	}
	return 0
}

// contest notes a round that ended in a race. The pause is a random multiple of that
// round's length, from a range that doubles with each loss.
func (l *locks) contest(key string, began, now time.Time) {
	losses := 1
	if l.contested(key, now) {
		losses += l.get(key).losses
	}
	took := min(max(now.Sub(began), time.Millisecond), maxPause/2)
	l.put(key, lock{losses: losses, resumes: now.Add(took + rand.N(min(took<<min(losses, 8), maxPause-took)))})
}

func (l *locks) contested(key string, now time.Time) bool {
	return now.Sub(l.get(key).resumes).Abs() <= max(maxPause, raceMemory)
}

// pause is how long key's next round must wait.
func (l *locks) pause(key string, now time.Time) time.Duration {
	if !l.contested(key, now) {
		return 0
	}
	return l.get(key).resumes.Sub(now)
}
