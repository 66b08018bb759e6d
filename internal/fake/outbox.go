package fake

import (
	"bytes"
	"slices"
	"sync"
	"time"
)

// outboxCapacity is the number of unsent bytes at which a node stops reading.
const outboxCapacity = 16 << 20

// outbox gathers one connection's outgoing frames, so that all that are due
// leave in one write. One timer serves every delayed frame.
type outbox struct {
	closed chan struct{}
	filled chan struct{} // wakes take
	taken  chan struct{} // wakes waitForRoom
	timer  *time.Timer   // belongs to take

	mu      sync.Mutex
	due     []byte
	delayed []delayedFrame // by time, ties in order of arrival
	size    int            // bytes in due and delayed
}

type delayedFrame struct {
	at    time.Time
	frame []byte // nil means hang up
}

func newOutbox() *outbox {
	return &outbox{closed: make(chan struct{}), filled: make(chan struct{}, 1), taken: make(chan struct{}, 1)}
}

func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// put copies a frame in. It never blocks.
func (o *outbox) put(frame []byte, delay time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.size += len(frame)
	if delay > 0 {
		o.delayLocked(bytes.Clone(frame), delay)
		return
	}
	o.due = append(o.due, frame...)
	signal(o.filled)
}

// hangUp ends the connection after the frames that are due by then.
func (o *outbox) hangUp(delay time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.delayLocked(nil, delay)
}

func (o *outbox) delayLocked(frame []byte, delay time.Duration) {
	at, i := time.Now().Add(delay), len(o.delayed)
	for i > 0 && o.delayed[i-1].at.After(at) {
		i--
	}
	o.delayed = slices.Insert(o.delayed, i, delayedFrame{at, frame})
	if i == 0 {
		signal(o.filled)
	}
}

// take waits for frames to fall due, and reports whether they are the last.
// It takes over spare, the result of the previous call.
func (o *outbox) take(spare []byte) (frames []byte, last bool) {
	for {
		var next <-chan time.Time
		o.mu.Lock()
		for len(o.delayed) > 0 && !last {
			first := o.delayed[0]
			if wait := time.Until(first.at); wait > 0 {
				next = o.after(wait)
				break
			}
			if last = first.frame == nil; len(o.due) == 0 && len(first.frame) > cap(o.due) {
				o.due = first.frame // saves a copy of a large reply
			} else {
				o.due = append(o.due, first.frame...)
			}
			o.delayed[0] = delayedFrame{}
			o.delayed = o.delayed[1:]
		}
		if len(o.due) > 0 || last {
			frames, o.due = o.due, spare[:0]
			o.size -= len(frames)
			o.mu.Unlock()
			signal(o.taken)
			return frames, last
		}
		o.mu.Unlock()
		select {
		case <-o.filled:
		case <-next:
		case <-o.closed:
			return nil, true
		}
	}
}

func (o *outbox) after(wait time.Duration) <-chan time.Time {
	if o.timer == nil {
		o.timer = time.NewTimer(wait)
	} else {
		o.timer.Reset(wait)
	}
	return o.timer.C
}

func (o *outbox) full() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.size >= outboxCapacity
}

// waitForRoom reports false if the outbox closed first.
func (o *outbox) waitForRoom() bool {
	for o.full() && !o.isClosed() {
		select {
		case <-o.taken:
		case <-o.closed:
		}
	}
	return !o.isClosed()
}

func (o *outbox) isClosed() bool {
	select {
	case <-o.closed:
		return true
	default:
		return false
	}
}

func (o *outbox) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.isClosed() {
		close(o.closed)
	}
}
