package fake

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// pipeCapacity is the number of unread bytes at which a writer blocks.
const pipeCapacity = 64 << 10

// pipeEnd is one end of an in-memory TCP connection. Unlike net.Pipe it
// buffers. It blocks only on sync.Cond, which lets synctest's clock advance.
type pipeEnd struct {
	in, out       *stream
	local, remote *net.TCPAddr
}

// stream is one direction of a pipe.
type stream struct {
	mu             *sync.Mutex
	changed        sync.Cond
	unread         bytes.Buffer
	reader, writer streamSide
	wasReset       bool
	capacity       int

	// These are for a stream that crosses a link.
	lane      *lane
	written   *atomic.Int64
	inTransit int  // how many of the last bytes of unread have yet to arrive
	hasTurn   bool // the lane will come back to this stream
	stalled   bool // nothing arrives, not even the news of a close
}

func newStream() *stream { return &stream{mu: new(sync.Mutex), capacity: pipeCapacity} }

func (l *lane) newStream(capacity int, written *atomic.Int64) *stream {
	return &stream{mu: &l.mu, capacity: capacity, lane: l, written: written}
}

func (s *stream) writeLocked(b []byte) {
	s.unread.Write(b)
	if s.lane == nil {
		s.changed.Broadcast()
		return
	}
	s.written.Add(int64(len(b)))
	s.inTransit += len(b)
	s.lane.offerLocked(s)
}

func (s *stream) dropInTransitLocked() {
	s.unread.Truncate(s.unread.Len() - s.inTransit)
	if s.inTransit > 0 {
		s.written.Add(int64(-s.inTransit)) // they never crossed the link
	}
	s.inTransit = 0
}

type streamSide struct {
	closed   bool
	deadline time.Time
}

func (s *streamSide) expired() bool { return !s.deadline.IsZero() && !time.Now().Before(s.deadline) }

func newPipe(up, down *stream, clientAddr, serverAddr *net.TCPAddr) (client, server *pipeEnd) {
	up.changed.L, down.changed.L = up.mu, down.mu
	return &pipeEnd{in: down, out: up, local: clientAddr, remote: serverAddr},
		&pipeEnd{in: up, out: down, local: serverAddr, remote: clientAddr}
}

func (s *stream) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.changed.Broadcast()
}

func (s *stream) waitLocked(deadline time.Time) {
	if !deadline.IsZero() {
		defer time.AfterFunc(time.Until(deadline), func() { s.update(func() {}) }).Stop()
	}
	s.changed.Wait()
}

func (p *pipeEnd) Read(b []byte) (int, error) {
	s := p.in
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		switch {
		case s.reader.closed:
			return 0, p.opError("read", net.ErrClosed)
		case s.reader.expired():
			return 0, p.opError("read", os.ErrDeadlineExceeded)
		case s.unread.Len() > s.inTransit || len(b) == 0:
			s.changed.Broadcast()
			return s.unread.Read(b[:min(len(b), s.unread.Len()-s.inTransit)])
		case s.stalled || s.inTransit > 0:
		case s.wasReset:
			return 0, p.opError("read", os.NewSyscallError("read", syscall.ECONNRESET))
		case s.writer.closed:
			return 0, io.EOF
		}
		s.waitLocked(s.reader.deadline)
	}
}

func (p *pipeEnd) Write(b []byte) (written int, err error) {
	s := p.out
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		switch {
		case s.writer.closed:
			return written, p.opError("write", net.ErrClosed)
		case s.writer.expired():
			return written, p.opError("write", os.ErrDeadlineExceeded)
		case s.reader.closed && !s.stalled:
			return written, p.opError("write", os.NewSyscallError("write", syscall.EPIPE))
		}
		if n := min(len(b)-written, s.capacity-s.unread.Len()); n > 0 {
			s.writeLocked(b[written : written+n])
			written += n
		}
		if written == len(b) {
			return written, nil
		}
		s.waitLocked(s.writer.deadline)
	}
}

func (p *pipeEnd) Close() error {
	p.in.update(func() {
		p.in.reader.closed = true
		p.in.dropInTransitLocked()
	})
	p.out.update(func() { p.out.writer.closed = true })
	return nil
}

// reset closes the pipe so that the other end sees ECONNRESET in place of EOF.
func (p *pipeEnd) reset() {
	p.out.update(func() {
		p.out.wasReset = true
		p.out.dropInTransitLocked()
	})
	p.Close()
}

// stall stops or resumes both directions of a pipe that crosses a link.
func (p *pipeEnd) stall(stalled bool) {
	for _, s := range []*stream{p.in, p.out} {
		s.update(func() {
			s.stalled = stalled
			s.lane.offerLocked(s)
		})
	}
}

func (p *pipeEnd) LocalAddr() net.Addr  { return p.local }
func (p *pipeEnd) RemoteAddr() net.Addr { return p.remote }

func (p *pipeEnd) SetDeadline(t time.Time) error {
	p.in.update(func() { p.in.reader.deadline = t })
	return p.SetWriteDeadline(t)
}

func (p *pipeEnd) SetReadDeadline(t time.Time) error {
	p.in.update(func() { p.in.reader.deadline = t })
	return nil
}

func (p *pipeEnd) SetWriteDeadline(t time.Time) error {
	p.out.update(func() { p.out.writer.deadline = t })
	return nil
}

func (p *pipeEnd) opError(op string, err error) error {
	return &net.OpError{Op: op, Net: "tcp", Source: p.local, Addr: p.remote, Err: err}
}
