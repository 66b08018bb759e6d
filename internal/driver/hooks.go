package driver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gocql/gocql"
	"go.uber.org/zap"
)

// responseV4 is the first byte of every reply in version 4 of the protocol.
const responseV4 = 0x84

var errNoRedial = errors.New("a session's sockets are dialled once")

// gocqlHooks is everything that gocql asks of its surroundings while it talks to one
// node: it dials the session's two sockets, control and then data, and keeps the
// typed cause of a failure, which gocql flattens to text.
type gocqlHooks struct {
	dialer     *Dialer
	target     Target
	setup      context.Context // bounds the dials, and the call for credentials
	onProgress func()
	alone      func() bool

	host        atomic.Pointer[gocql.HostInfo]
	responded   atomic.Bool // the node has spoken the protocol
	open        atomic.Bool // set-up is over
	broken      atomic.Bool
	controlLost atomic.Bool
	done        chan struct{}
	flushers    sync.WaitGroup

	// mu guards the fields below. The user's dialer, connections, credentials,
	// observers and logger are all called without it.
	mu      sync.Mutex
	dials   int
	sockets []*socket
	cause   error
}

// DialHost implements gocql.HostDialer.
func (l *gocqlHooks) DialHost(session context.Context, _ *gocql.HostInfo) (*gocql.DialedHost, error) {
	if session.Err() != nil {
		// gocql's Close misses a control heartbeat whose goroutine has yet to
		// run, and that then redials every second for ever. This is the one
		// place where it can be stopped. Only gocql's own goroutines dial for
		// a closed session, and nothing waits for them.
		runtime.Goexit()
	}
	l.mu.Lock()
	l.dials++
	nth := l.dials
	l.mu.Unlock()
	// A control socket that came back in the data socket's place would start
	// gocql's discovery.
	if nth > 2 || l.broken.Load() || l.controlLost.Load() {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: errNoRedial}
	}

	conn, raw, err := l.dialer.dialSocket(l.setup, l.target)
	if err != nil {
		l.fail(err)
		return nil, err
	}
	s := &socket{Conn: conn, raw: raw, onRead: l.read, onClose: l.close, wake: make(chan struct{}, 1)}
	if nth == 1 {
		s.onClose = func() { l.controlLost.Store(true) }
	} else if _, buffered := raw.(*net.TCPConn); buffered {
		s.alone = l.alone
	}

	if !l.adopt(s) {
		_ = raw.Close()
		return nil, net.ErrClosed
	}
	return &gocql.DialedHost{Conn: s, DisableCoalesce: true}, nil
}

// adopt starts s and makes it one of the sockets to close, unless it is too late for that.
func (l *gocqlHooks) adopt(s *socket) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.broken.Load() {
		return false
	}
	l.sockets = append(l.sockets, s)
	l.flushers.Go(s.flush)
	return true
}

func (l *gocqlHooks) read(p []byte, err error) {
	switch {
	case l.open.Load():
	case len(p) > 0 && (l.responded.Load() || p[0] == responseV4):
		l.responded.Store(true)
		l.onProgress()
	case l.responded.Load():
	case len(p) > 0 || err != nil:
		l.fail(l.dialer.protocolMismatchError(err))
	}
}

func (l *gocqlHooks) close() {
	l.mu.Lock()
	wasBroken := l.broken.Swap(true)
	sockets := l.sockets
	l.mu.Unlock()
	if wasBroken {
		return
	}
	close(l.done)
	for _, s := range sockets {
		s.Close()
	}
}

// fail keeps the first cause, since the later ones follow from it.
func (l *gocqlHooks) fail(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cause == nil {
		l.cause = err
	}
}

func (l *gocqlHooks) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.cause
}

// ObserveConnect implements gocql.ConnectObserver.
func (l *gocqlHooks) ObserveConnect(o gocql.ObservedConnect) {
	if errors.Is(o.Err, errNoRedial) {
		return
	}
	if serverCode(o.Err) == gocql.ErrCodeCredentials && !authUnavailable(o.Err) {
		l.fail(Misconfigured(fmt.Errorf("%w: %w: check Config.Username and Config.Password", ErrAuthentication, o.Err)))
	} else if o.Err != nil {
		l.fail(o.Err)
	}
	if theirs := l.dialer.template.ConnectObserver; theirs != nil {
		theirs.ObserveConnect(o)
	}
}

// AddFailure implements gocql.ConvictionPolicy, the only place where gocql
// shows why USE failed.
func (l *gocqlHooks) AddFailure(err error, _ *gocql.HostInfo) bool {
	if code := serverCode(err); code == gocql.ErrCodeInvalid || code == gocql.ErrCodeUnauthorized && !authUnavailable(err) {
		err = Misconfigured(fmt.Errorf("keyspace %q cannot be used: %w: create it, or correct Config.Keyspace (its case matters)",
			l.dialer.template.Keyspace, err))
	}
	l.fail(err)
	return false
}

// Reset implements gocql.ConvictionPolicy.
func (*gocqlHooks) Reset(*gocql.HostInfo) {}

// Print implements gocql.StdLogger.
func (l *gocqlHooks) Print(v ...any) { l.log(fmt.Sprint(v...)) }

// Println implements gocql.StdLogger.
func (l *gocqlHooks) Println(v ...any) { l.log(fmt.Sprintln(v...)) }

// Printf implements gocql.StdLogger.
func (l *gocqlHooks) Printf(format string, v ...any) { l.log(fmt.Sprintf(format, v...)) }

// log demotes the lines that only repeat what is reported elsewhere: a failed
// set-up, a lost socket, and the wait for schema agreement that gocql is told to skip.
func (l *gocqlHooks) log(line string) {
	level := zap.WarnLevel
	if !l.open.Load() || l.broken.Load() || l.controlLost.Load() || strings.Contains(line, "schema versions not consistent") {
		level = zap.DebugLevel
	}
	l.dialer.options.Log.Log(level, "gocql", zap.String("host", l.target.Addr), zap.String("line", strings.TrimSpace(line)))
}

// The rest implements gocql.HostSelectionPolicy for a session of one host.

// AddHost learns that host.
func (l *gocqlHooks) AddHost(host *gocql.HostInfo) { l.host.CompareAndSwap(nil, host) }

// Pick offers it once.
func (l *gocqlHooks) Pick(q gocql.ExecutableQuery) gocql.NextHost {
	if a := attemptOf(q.Context()); a != nil {
		return a.nextHost // which spares an allocation
	}
	var host gocql.SelectedHost = l
	return func() (next gocql.SelectedHost) {
		next, host = host, nil
		return next
	}
}

// Info implements gocql.SelectedHost.
func (l *gocqlHooks) Info() *gocql.HostInfo { return l.host.Load() }

func (*gocqlHooks) Mark(error)                                {}
func (*gocqlHooks) RemoveHost(*gocql.HostInfo)                {}
func (*gocqlHooks) HostUp(*gocql.HostInfo)                    {}
func (*gocqlHooks) HostDown(*gocql.HostInfo)                  {}
func (*gocqlHooks) SetPartitioner(string)                     {}
func (*gocqlHooks) KeyspaceChanged(gocql.KeyspaceUpdateEvent) {}
func (*gocqlHooks) Init(*gocql.Session)                       {}
func (*gocqlHooks) IsLocal(*gocql.HostInfo) bool              { return true }
