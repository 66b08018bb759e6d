package driver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gocql/gocql"
	"go.uber.org/zap"
)

// gocqlHooks implements the interfaces that gocql calls while it talks to one
// node. It gives gocql its two connections, control and then data, and keeps the
// typed cause of a failure, which gocql flattens to text.
type gocqlHooks struct {
	dialer     *Dialer
	target     Target
	setup      context.Context // bounds the dials, and the call for credentials
	supervisor Supervisor
	silence    *time.Timer // ends the set-up, unless the node keeps answering
	alone      func() bool
	afterRead  func()

	policy    oneHost
	shown     atomic.Pointer[gocql.HostInfo] // what the user's hooks get, for gocql's own has only an address
	responded atomic.Bool                    // the node has sent a CQL reply
	open      atomic.Bool                    // set-up is over
	broken    atomic.Bool
	done      chan struct{}
	flushers  sync.WaitGroup
	transfers transfers
	backlog   backlog
	batches   batchTap

	// mu guards the fields below. The user's dialer, connections, credentials,
	// observers and logger are all called without it.
	mu           sync.Mutex
	dials        int
	socket       *socket // the one that carries requests
	control      net.Conn
	endHeartbeat func()
	cause        error
}

// DialHost implements gocql.HostDialer.
func (h *gocqlHooks) DialHost(session context.Context, _ *gocql.HostInfo) (*gocql.DialedHost, error) {
	exitIfClosed(session)
	nth, err := h.admitDial()
	if err != nil {
		return nil, err
	}

	if nth == 1 {
		// The node is reached now, so that a failure costs no pause in gocql's pool.
		if err := h.reachNode(); err != nil {
			h.fail(err)
			return nil, err
		}
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.broken.Load():
		return nil, net.ErrClosed
	case nth == 1:
		theirs, ours := net.Pipe()
		h.control = ours
		h.flushers.Go(func() { serveControl(ours) })
		return &gocql.DialedHost{Conn: localControl{theirs}, DisableCoalesce: true}, nil
	default:
		return &gocql.DialedHost{Conn: h.socket, DisableCoalesce: true}, nil
	}
}

// reachNode opens the socket, and waits for the node's first answer on it.
func (h *gocqlHooks) reachNode() error {
	conn, raw, err := h.dialer.dialSocket(h.setup, h.target)
	if err != nil {
		return err
	}
	s := &socket{Conn: conn, raw: raw, onRead: h.read, onClose: h.close, transfers: &h.transfers, backlog: &h.backlog, batches: &h.batches, wake: make(chan struct{}, 1)}
	if _, buffered := raw.(*net.TCPConn); buffered {
		s.alone = h.alone
	}
	if !h.adopt(s) {
		_ = raw.Close()
		return net.ErrClosed
	}
	if h.dialer.options.TLS != nil { // unlike a TCP handshake, this one took the node's own work
		h.progressed()
	}
	return askOptions(s)
}

// adopt starts s and makes it the socket to close, unless it is too late for that.
func (h *gocqlHooks) adopt(s *socket) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.broken.Load() {
		return false
	}
	h.socket = s
	h.flushers.Go(s.flush)
	return true
}

func (h *gocqlHooks) progressed() {
	h.silence.Reset(h.dialer.Timeout())
	h.supervisor.Progressed()
}

func (h *gocqlHooks) read(p []byte, err error) {
	switch {
	case h.open.Load():
		h.afterRead()
	case len(p) > 0 && (h.responded.Load() || p[0] == responseV4):
		h.responded.Store(true)
		h.progressed()
	case h.responded.Load():
	case len(p) > 0 || err != nil:
		h.fail(h.dialer.protocolMismatchError(err))
	}
}

func (h *gocqlHooks) close() {
	h.mu.Lock()
	wasBroken := h.broken.Swap(true)
	socket, control := h.socket, h.control
	h.mu.Unlock()
	if wasBroken {
		return
	}
	close(h.done)
	if socket != nil {
		socket.Close()
	}
	if control != nil {
		_ = control.Close()
	}
}

// fail keeps the first cause, since the later ones follow from it.
func (h *gocqlHooks) fail(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.cause == nil {
		h.cause = err
	}
}

func (h *gocqlHooks) failure() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.cause
}

// ObserveConnect implements gocql.ConnectObserver.
func (h *gocqlHooks) ObserveConnect(o gocql.ObservedConnect) {
	if errors.Is(o.Err, errNoRedial) || h.diallingControl() && o.Err == nil {
		return
	}
	if serverCode(o.Err) == gocql.ErrCodeCredentials && !authUnavailable(o.Err) {
		h.fail(Misconfigured(fmt.Errorf("%w: %w: check Config.Username and Config.Password", ErrAuthentication, o.Err)))
	} else if o.Err != nil {
		h.fail(o.Err)
	}
	if theirs := h.dialer.template.ConnectObserver; theirs != nil {
		o.Host = h.shown.Load()
		theirs.ObserveConnect(o)
	}
}

func (h *gocqlHooks) diallingControl() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.dials == 1
}

// AddFailure implements gocql.ConvictionPolicy, the only place where gocql
// shows why USE failed.
func (h *gocqlHooks) AddFailure(err error, _ *gocql.HostInfo) bool {
	if code := serverCode(err); code == gocql.ErrCodeInvalid || code == gocql.ErrCodeUnauthorized && !authUnavailable(err) {
		err = Misconfigured(fmt.Errorf("keyspace %q %w: %w: create it, or correct Config.Keyspace (its case matters)",
			h.dialer.template.Keyspace, ErrKeyspace, err))
	}
	h.fail(err)
	return false
}

// Reset implements gocql.ConvictionPolicy.
func (*gocqlHooks) Reset(*gocql.HostInfo) {}

// Print implements gocql.StdLogger.
func (h *gocqlHooks) Print(v ...any) { h.log(fmt.Sprint(v...)) }

// Println implements gocql.StdLogger.
func (h *gocqlHooks) Println(v ...any) { h.log(fmt.Sprintln(v...)) }

// Printf implements gocql.StdLogger.
func (h *gocqlHooks) Printf(format string, v ...any) { h.log(fmt.Sprintf(format, v...)) }

// log demotes the lines that only repeat what is reported elsewhere: a failed
// set-up, a lost socket, and the wait for schema agreement that gocql is told to skip.
func (h *gocqlHooks) log(line string) {
	level := zap.WarnLevel
	if !h.open.Load() || h.broken.Load() || strings.Contains(line, "schema versions not consistent") {
		level = zap.DebugLevel
	}
	h.dialer.options.Log.Log(level, "gocql", zap.String("host", h.target.Addr), zap.String("line", strings.TrimSpace(line)))
}
