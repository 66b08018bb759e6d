package driver

import (
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxBacklog is how many queued bytes make new attempts wait for room.
	maxBacklog = 4 << 20
	// maxQueue bounds the queue when many that have waited go ahead at once.
	maxQueue = 16 * maxBacklog
	// writeChunk is how much of the queue is written between two signs of progress.
	writeChunk = 256 << 10
	// keptBuffer is the largest write buffer that is kept for reuse.
	keptBuffer = 256 << 10
	// maxDirect fits the smallest buffer that a kernel gives a TCP socket.
	maxDirect = 2 << 10
)

// socket is a connection whose Write never blocks. gocql ignores the context
// during a write, so a peer that stopped reading would hold the caller. Frames
// that queue up while one write is under way leave together in the next, which
// saves system calls and TLS records without a timer to delay a single caller.
type socket struct {
	net.Conn          // above TLS, if any
	raw      net.Conn // below it: closing this never waits to send an alert
	onRead   func(p []byte, err error)
	onClose  func()
	alone    func() bool // every earlier request has been answered; nil unless raw is TCP

	transfers *transfers
	backlog   *backlog
	batches   *batchTap

	wake chan struct{} // has room for one signal

	mu       sync.Mutex // guards the fields below, and is never held during a call to Conn or raw
	queue    []byte
	flushing bool
	closed   bool
}

// backlog holds attempts back while a socket's queue is full. They have not committed
// by then, so one that is cancelled meanwhile is known not to have been sent.
type backlog struct {
	room atomic.Pointer[chan struct{}] // nil unless the queue is full; closed when it no longer is
}

func (b *backlog) fill() {
	room := make(chan struct{})
	b.room.CompareAndSwap(nil, &room)
}

func (b *backlog) drain() {
	if b.room.Load() == nil {
		return
	}
	if room := b.room.Swap(nil); room != nil {
		close(*room)
	}
}

func (b *backlog) awaitRoom(aborted, broken <-chan struct{}) {
	for room := b.room.Load(); room != nil; room = b.room.Load() {
		select {
		case <-*room:
		case <-aborted:
			return
		case <-broken:
			return
		}
	}
}

// Write is called by one goroutine at a time.
func (s *socket) Write(frame []byte) (int, error) {
	if !isBatch(frame) {
		return s.write(frame)
	}
	s.batches.sending(frame)
	n, err := s.write(frame)
	if err != nil {
		s.batches.take(streamOf(frame)) // no reply will come, and gocql frees the stream
	}
	return n, err
}

func (s *socket) write(frame []byte) (int, error) {
	if !s.fitsAtOnce(frame) {
		return s.enqueue(frame)
	}
	if _, err := s.Conn.Write(frame); err != nil {
		s.Close() // and the request is lost with the connection, as a queued one would be
	}
	return len(frame), nil
}

// fitsAtOnce reports whether a single caller can write directly, without flush. A
// peer that has answered everything has read everything, so the kernel has room.
func (s *socket) fitsAtOnce(frame []byte) bool {
	if s.alone == nil || len(frame) > maxDirect || !s.alone() {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.flushing && !s.closed
}

func (s *socket) enqueue(frame []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return 0, net.ErrClosed
	case len(s.queue) >= maxQueue:
		return 0, errBacklog
	case len(s.queue) == 0:
		s.signal()
	}
	s.queue, s.flushing = append(s.queue, frame...), true
	if len(s.queue) >= maxBacklog {
		s.backlog.fill()
	}
	return len(frame), nil
}

func (s *socket) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// flush runs until the socket is closed.
func (s *socket) flush() {
	var batch []byte
	for range s.wake {
		runtime.Gosched() // lets the callers that are ready join this batch
		s.mu.Lock()
		batch, s.queue = s.queue, batch[:0]
		s.backlog.drain()
		closed := s.closed
		s.mu.Unlock()
		if closed {
			return
		}
		for rest := batch; len(rest) > 0; {
			chunk := rest[:min(len(rest), writeChunk)]
			rest = rest[len(chunk):]
			if _, err := s.Conn.Write(chunk); err != nil {
				s.Close()
				return
			}
			if len(chunk) == writeChunk {
				s.transfers.uploadAdvanced()
			}
		}
		s.mu.Lock()
		s.flushing = len(s.queue) > 0
		s.mu.Unlock()
		if cap(batch) > keptBuffer {
			batch = nil
		}
	}
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	s.transfers.read(p[:n])
	s.batches.read(p[:n])
	s.onRead(p[:n], err)
	return n, err
}

// Close always returns nil: an error here can deadlock gocql's pool.
func (s *socket) Close() error {
	s.mu.Lock()
	wasClosed := s.closed
	s.closed = true
	s.signal()
	s.mu.Unlock()
	if !wasClosed {
		s.onClose()
		_ = s.raw.Close()
	}
	return nil
}

// Deadlines belong to attempts, and a dead connection is found by its silence.
func (s *socket) SetReadDeadline(time.Time) error  { return nil }
func (s *socket) SetWriteDeadline(time.Time) error { return nil }
