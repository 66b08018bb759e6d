package session

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/internal/admission"
	"github.com/cqlguard/cqlguard/internal/cluster"
	"github.com/cqlguard/cqlguard/internal/codec"
	"github.com/cqlguard/cqlguard/internal/driver"
	"github.com/cqlguard/cqlguard/internal/execution"
)

// abortGrace bounds the wait for calls that have been told to stop. Only one
// that is stuck in the caller's own marshalling code can outlast it.
const abortGrace = execution.MaxWatchdogDelay + 50*time.Millisecond

// Session is a connection to a cluster that looks after itself. It is safe for
// concurrent use.
type Session struct {
	cfg           Config
	log           *zap.Logger
	cluster       *cluster.Manager
	executor      execution.Executor
	gate          *admission.Gate
	pacer         *admission.Pacer
	probeKeyspace string // the keyspace whose quorum is probed

	statements driver.Statements
	layouts    codec.Cache
	cursors    sync.Pool
	observers  observers
	tombstones tombstoneLog
	failing    failureLog

	abort context.CancelFunc // ends executor.Closed
	idle  chan struct{}      // signalled when the last call leaves a closing session

	inFlight      atomic.Int64 // waiting calls included
	loggedShedAt  atomic.Int64 // in Unix milliseconds
	lastTimestamp atomic.Int64
	loggedDrift   atomic.Int64 // in microseconds; zero once the clock has caught up

	failures, warnings atomic.Uint64
}

// Format prints where s connects, and keeps fmt away from its secrets.
func (s *Session) Format(f fmt.State, verb rune) { s.cfg.Format(f, verb) }

// ActiveDC is the datacenter that calls go to. It is [Config.LocalDC] until the
// session has connected or failed over.
func (s *Session) ActiveDC() string {
	if dc := s.cluster.Snapshot().Active; dc != nil {
		return dc.Name
	}
	return s.cfg.LocalDC
}

// Keyspace is [Config.Keyspace].
func (s *Session) Keyspace() string { return s.cfg.Keyspace }

// Repaired tells the session that a datacenter which was away for longer than
// the hint window has been repaired, and may be used again.
func (s *Session) Repaired(dc string) error {
	if err := s.cluster.Repaired(dc); err != nil {
		return fmt.Errorf("session: %w", err)
	}
	return nil
}

// Close refuses new calls and further pages, gives those in flight up to
// [Config.Timeout] to finish, and then fails them with [ErrClosed]. It never waits
// for the network beyond that. It may be called again, from any goroutine.
func (s *Session) Close() {
	// Not a sync.Once: waiting on its mutex would stop the clock of a caller's
	// testing/synctest bubble, and with it the Close that is being waited for.
	if s.executor.Closing.Swap(true) {
		<-s.cluster.Closed()
		return
	}
	s.pacer.Close() // the background calls that wait have not been sent, and are not worth the wait
	s.awaitIdle(s.cfg.Timeout)
	s.gate.Close()
	s.abort()
	s.awaitIdle(abortGrace)
	s.cluster.Close()
}

func (s *Session) awaitIdle(limit time.Duration) {
	for timeout := time.After(limit); s.inFlight.Load() > 0; {
		select {
		case <-s.idle:
		case <-timeout:
			return
		}
	}
}

// acquire counts a call that Close must wait for. It must then be released.
func (s *Session) acquire() error {
	if s.inFlight.Add(1); s.executor.Closing.Load() {
		s.release()
		return ErrClosed
	}
	return nil
}

func (s *Session) release() {
	if s.inFlight.Add(-1) == 0 && s.executor.Closing.Load() {
		select {
		case s.idle <- struct{}{}:
		default:
		}
	}
}
