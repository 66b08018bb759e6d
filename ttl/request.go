package ttl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/cqlguard/cqlguard/internal/sentinel"
	"github.com/cqlguard/cqlguard/session"
)

type op string

const (
	opAdd    op = "add"
	opCount  op = "count"
	opAllow  op = "allow"
	opPeek   op = "peek"
	opRefund op = "refund"
	opReset  op = "reset"
	opSync   op = "sync" // it only makes a batch run, and nobody waits for it
)

// The states of a request. Its caller and its batch race to move it out of waiting.
const (
	waiting   = iota
	committed // it is going to take effect
	abandoned // its caller has left, and it never will
)

// request is one call, waiting for a batch to serve it.
type request struct {
	ctx         context.Context
	op          op
	amount      int64
	refundToken *refundToken
	contention  contention

	state    atomic.Int32
	answered chan struct{}

	count    int64
	decision Decision
	err      error
}

// commit reports whether the caller is still there.
func (r *request) commit() bool { return r.state.CompareAndSwap(waiting, committed) }

// answer ends the request. It is called once at most.
func (r *request) answer(err error) {
	r.err = err
	close(r.answered)
}

func (r *request) await() error {
	select {
	case <-r.answered:
		return r.err
	case <-r.ctx.Done():
	}
	switch {
	case r.state.CompareAndSwap(waiting, abandoned):
		return interrupted(r.ctx)
	case r.op == opAllow:
		<-r.answered // it is committed and answered in one step
		return r.err
	default:
		return fmt.Errorf("%w: %w", session.ErrOutcomeUnknown, interrupted(r.ctx))
	}
}

// interrupted returns what a session's call would, when ctx has ended.
func interrupted(ctx context.Context) error {
	err := sentinel.Interrupted(ctx)
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("%w: %w", session.ErrOperationTimedOut, err)
	}
	return err
}

// batch is the requests for one key that are served together. They all overlap in time, so
// any order among them is valid.
type batch []*request

// of returns the requests with one of the ops whose callers still wait.
func (b batch) of(ops ...op) (some batch) {
	for _, r := range b {
		if slices.Contains(ops, r.op) && r.state.Load() == waiting {
			some = append(some, r)
		}
	}
	return some
}

// commit returns those that are going to take effect.
func (b batch) commit() batch {
	return slices.DeleteFunc(b, func(r *request) bool { return !r.commit() })
}

func (b batch) answer(err error) {
	for _, r := range b {
		r.answer(err)
	}
}
