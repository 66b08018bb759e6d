package main

import (
	"context"
	"log"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// secondWriteTimeout is the most that an unhealthy Cassandra adds to a write
	// before the strict phase.
	secondWriteTimeout = 250 * time.Millisecond
	maxShadowReads     = 64
	catchUpInterval    = time.Second
)

// A store is the service's view of the table, whichever the phase. Any number
// of processes may each have one.
type store struct {
	*migration
	finished atomic.Bool // done has been seen

	shadowReads errgroup.Group
	verdicts    tally
	skipped     atomic.Int64 // shadow reads that failed, or found no room
	deferred    atomic.Int64 // second writes left to catchUp
}

func newStore(m *migration) *store {
	s := &store{migration: m}
	s.shadowReads.SetLimit(maxShadowReads)
	return s
}

// phase asks MySQL every time. That costs a lookup by key, and buys the
// certainty that no process acts on a phase which ended before its request began.
func (s *store) phase(ctx context.Context) (phase, error) {
	if s.finished.Load() {
		return done, nil
	}
	st, err := s.mysql.state(ctx)
	if st.phase == done {
		s.finished.Store(true)
	}
	return st.phase, err
}

// get returns nil if there is no such user.
func (s *store) get(ctx context.Context, id int64) (*user, error) {
	p, err := s.phase(ctx)
	if err != nil {
		return nil, err
	}
	if p >= cutover {
		return s.cassandra.get(ctx, id)
	}
	row, err := s.mysql.snapshot(ctx, id)
	if err == nil && p >= shadow {
		s.shadowRead(ctx, row)
	}
	return row.user, err
}

// shadowRead never delays or fails the request that it follows.
func (s *store) shadowRead(ctx context.Context, row snapshot) {
	started := s.shadowReads.TryGo(func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
		defer cancel()
		if v, err := s.compare(ctx, row); err == nil {
			s.verdicts[v].Add(1)
		} else {
			s.skipped.Add(1)
		}
		return nil
	})
	if !started {
		s.skipped.Add(1)
	}
}

// A writer is either database.
type writer interface {
	put(ctx context.Context, u *user) error
	delete(ctx context.Context, id int64) error
}

// write makes a change to one user. After an error the change may have been
// made. Before done, if MySQL has it, Cassandra will.
func (s *store) write(ctx context.Context, id int64, change func(writer) error) error {
	p, err := s.phase(ctx)
	if err != nil {
		return err
	}
	if p == done {
		return change(s.cassandra)
	}
	if err := change(s.mysql); err != nil {
		return err
	}

	// The trigger has marked the row pending, so a crash from here on loses
	// nothing. The phase that counts is the one after the commit: a cut-over may
	// have caught up and moved the reads while this write waited for a lock.
	if p, err = s.phase(ctx); err != nil {
		return err
	}
	switch {
	case p >= strict:
		return s.copyIfPending(ctx, id)
	case p >= dual:
		ctx, cancel := context.WithTimeout(ctx, secondWriteTimeout)
		defer cancel()
		if s.copyIfPending(ctx, id) != nil {
			s.deferred.Add(1)
		}
	}
	return nil
}

// keepUp copies what requests could not, and what other programs wrote, until
// ctx ends.
func (s *store) keepUp(ctx context.Context) {
	failing := false
	for {
		p, err := s.phase(ctx)
		if err == nil && p >= dual && p < done {
			err = s.catchUp(ctx)
		}
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && !failing:
			log.Printf("cannot catch up: %v", err)
		case err == nil && failing:
			log.Print("caught up")
		}
		failing = err != nil
		select {
		case <-ctx.Done():
			return
		case <-time.After(catchUpInterval):
		}
	}
}
