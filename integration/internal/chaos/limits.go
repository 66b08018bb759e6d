package chaos

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/ttl"
)

const (
	limitsTable    = "throttle"
	limitsWindow   = 24 * time.Hour // outlasts any run
	limit          = 3
	attemptsPerKey = 6
)

// limits has each worker act as a process, with a ttl.Limiter and a ttl.Counter of
// its own. They race for one key after another.
type limits struct {
	mu        sync.Mutex
	processes map[int]process // by worker
	sent      int
	keys      []limited
}

type process struct {
	limiter *ttl.Limiter
	counter *ttl.Counter
}

// limited is what the callers of one key were told.
type limited struct {
	allowed int
	adds    outcomes
}

func newProcess(s *session.Session) (process, error) {
	limiter, limiterErr := ttl.NewLimiter(s, ttl.LimiterConfig{Table: limitsTable, Limit: limit, Window: limitsWindow})
	counter, counterErr := ttl.NewCounter(s, ttl.CounterConfig{Table: limitsTable, Window: limitsWindow})
	return process{limiter, counter}, errors.Join(limiterErr, counterErr)
}

func (*limits) String() string { return "limits" }

func (l *limits) Setup(ctx context.Context, s *session.Session) error {
	l.processes = make(map[int]process)
	return ttl.CreateTable(ctx, s, limitsTable)
}

func (l *limits) next(s *session.Session, w Worker) (p process, key int, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p, known := l.processes[w.ID]
	if !known {
		p, err = newProcess(s)
		l.processes[w.ID] = p
	}
	key = l.sent / attemptsPerKey
	if l.sent++; key == len(l.keys) {
		l.keys = append(l.keys, limited{})
	}
	return p, key, err
}

func (l *limits) Call(ctx context.Context, s *session.Session, w Worker) error {
	p, key, err := l.next(s, w)
	if err != nil {
		return err
	}
	d, allowErr := p.limiter.Allow(ctx, strconv.Itoa(key))
	_, addErr := p.counter.Add(ctx, strconv.Itoa(key), 1)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.keys[key].adds[outcomeOf(addErr)]++
	if d.Allowed {
		l.keys[key].allowed++
	}
	return errors.Join(allowErr, addErr)
}

func (l *limits) Verify(ctx context.Context, s *session.Session) error {
	reader, err := newProcess(s)
	if err != nil {
		return err
	}
	var wrong violations
	adds, totals, filled := make([]outcomes, len(l.keys)), make(map[int]int), 0
	for key, told := range l.keys {
		d, peekErr := reader.limiter.Peek(ctx, strconv.Itoa(key))
		total, countErr := reader.counter.Count(ctx, strconv.Itoa(key))
		if err := errors.Join(peekErr, countErr); err != nil {
			return err
		}
		adds[key], totals[key] = told.adds, int(total)
		if used := limit - d.Remaining; told.allowed > used {
			wrong.add(fmt.Errorf("key %d allowed %d attempts, and has used %d of %d", key, told.allowed, used, limit))
		}
		if told.allowed == limit {
			filled++
		}
	}
	if filled < len(l.keys)/3 {
		wrong.add(fmt.Errorf("only %d of %d keys were allowed their whole limit", filled, len(l.keys)))
	}
	return errors.Join(wrong.err(), checkCounters(adds, totals))
}
