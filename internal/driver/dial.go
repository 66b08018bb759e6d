package driver

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gocql/gocql"
	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/internal/codec"
	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/sentinel"
)

const (
	defaultConnectTimeout = 5 * time.Second

	// maxBusyWait is how much longer than that a dial may take while the node shows
	// signs of life. Cassandra 5.0 sheds a request that has queued for 12 s.
	maxBusyWait = 30 * time.Second

	// askAgainAfter is the least time after which a node is asked again who it is.
	askAgainAfter = 500 * time.Millisecond

	// preparedPerConn leaves room for every statement that a session remembers,
	// before and after a schema change.
	preparedPerConn = 2 * MaxStatements
)

// Options say how to reach and log in to any node.
type Options struct {
	Keyspace       string
	Dial           func(ctx context.Context, network, addr string) (net.Conn, error)
	TLS            *tls.Config
	Names          []string // the contact points' names, which any peer's certificate may hold
	Credentials    func(ctx context.Context) (username, password string, err error)
	Authenticators []string
	Customize      func(*gocql.ClusterConfig)
	Log            *zap.Logger

	// These are for package compat/gocql, and may be nil.
	HostDialer     gocql.HostDialer // replaces Dial and TLS
	StreamObserver gocql.StreamObserver
}

// Dialer opens connections. It is safe for concurrent use.
type Dialer struct {
	options       Options
	template      gocql.ClusterConfig
	newSession    func(gocql.ClusterConfig) (*gocql.Session, error) // gocql's, except in tests
	uploads       detect.Uploads
	badPartitions detect.BadPartitions

	// Pings are frequent, so the reads of system tables are parsed and mapped once.
	systemStatements Statements
	systemLayouts    codec.Cache

	everConnected atomic.Bool            // some node has been connected to, so the port and TLS are right
	peerName      atomic.Pointer[string] // the name that the last peer's certificate held
}

// Target is a node to dial.
type Target struct {
	Addr string // host:port
	Name string // the name that Addr was resolved from, if any

	Info *gocql.HostInfo // for the user's hooks; nil if only the address is known
}

// NewDialer runs the user's hook once, and refuses the settings that it could
// only ignore.
func NewDialer(o Options) (*Dialer, error) {
	t := gocql.NewCluster()
	t.Keyspace, t.ConnectTimeout, t.MaxPreparedStmts = o.Keyspace, defaultConnectTimeout, preparedPerConn
	ignored := customize(t, o.Customize)
	for _, setting := range []struct {
		name, instead string
		set           bool
	}{
		{"SslOpts", "TLS", t.SslOpts != nil},
		{"Dialer", "Dialer", t.Dialer != nil},
		{"HostDialer", "Dialer", t.HostDialer != nil},
		{"HostFilter", "LocalDC or Config.ContactsOnly", t.HostFilter != nil},
		{"Keyspace", "Keyspace", t.Keyspace != o.Keyspace},
	} {
		if setting.set {
			return nil, fmt.Errorf("Config.Driver sets %s, which the session manages: use Config.%s", setting.name, setting.instead)
		}
	}
	if t.ConnectTimeout <= 0 {
		return nil, errors.New("Config.Driver must leave ConnectTimeout positive")
	}
	warnOfIgnored(o.Log, ignored)
	return &Dialer{options: o, template: *t, newSession: gocql.NewSession}, nil
}

// Keyspace is that of statements that name none.
func (d *Dialer) Keyspace() string { return d.template.Keyspace }

// Timeout is how long a node may leave a Dial without an answer.
func (d *Dialer) Timeout() time.Duration { return d.template.ConnectTimeout }

func (d *Dialer) observed() bool {
	return d.template.QueryObserver != nil || d.template.BatchObserver != nil || d.options.StreamObserver != nil
}

// SkipsDiscovery reports whether the user's hook asked for the contact points alone.
func (d *Dialer) SkipsDiscovery() bool { return d.template.DisableInitialHostLookup }

// Translate applies the address translator of the user's hook, if there is one.
func (d *Dialer) Translate(addr netip.AddrPort) string {
	if d.template.AddressTranslator == nil {
		return addr.String()
	}
	ip, port := d.template.AddressTranslator.Translate(addr.Addr().AsSlice(), int(addr.Port()))
	return net.JoinHostPort(ip.String(), strconv.Itoa(port))
}

// Supervisor follows a Dial. Its methods are called on any goroutine.
type Supervisor interface {
	// Progressed is called each time that the node answers.
	Progressed()
	// AdmitLogin is called just before a login is sent. An error ends the dial instead.
	AdmitLogin(ctx context.Context) error
}

// Dial connects to one node, with at most one login, and asks who it is. It gives up
// on a node that is silent for Timeout, but waits longer for one that is only busy.
func (d *Dialer) Dial(ctx context.Context, target Target, supervisor Supervisor) (*Conn, error) {
	limit := d.Timeout() + maxBusyWait
	bounded, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the node answers, but has not let the session in within %v", limit))
	defer cancel()
	setup, giveUp := context.WithCancelCause(bounded)
	defer giveUp(nil)
	silence := time.AfterFunc(d.Timeout(), func() { giveUp(fmt.Errorf("no answer within %v", d.Timeout())) })
	defer silence.Stop()

	h := &gocqlHooks{dialer: d, target: target.described(), setup: setup, supervisor: supervisor, silence: silence, done: make(chan struct{})}
	c := &Conn{Addr: target.Addr, Name: target.Name, hooks: h}
	h.shown.Store(h.target.Info)
	h.batches.compressor = d.template.Compressor
	h.alone, h.afterRead, h.transfers.uploads = c.alone, c.closeOnHugeOrphan, &d.uploads

	disarm := h.abortSetupWithContext()
	session, err := d.newSession(d.configure(c))
	if err == nil {
		c.session = session
		err = c.identify(setup)
	}
	defer h.stopHeartbeat() // after a failure, that is once h is closed and can start none
	if disarm() && err == nil {
		if target.Info == nil || target.Info.HostID() == "" {
			h.shown.Store(c.Local.HostInfo(target))
		}
		c.Opened = time.Now()
		h.open.Store(true)
		d.everConnected.Store(true)
		return c, nil
	}

	err = cmp.Or(h.failure(), err)
	if setup.Err() != nil && !IsMisconfigured(err) && !errors.Is(err, ErrAuthentication) {
		err = cmp.Or(ctx.Err(), context.Cause(setup))
	}
	if session != nil {
		session.Close()
	}
	h.close()
	h.flushers.Wait()
	return nil, fmt.Errorf("%s: %w", target.Addr, err)
}

// Answers reports whether a node answers at target before ctx ends. It does not log in.
func (d *Dialer) Answers(ctx context.Context, target Target) bool {
	conn, raw, err := d.dialSocket(ctx, target.described())
	if err != nil {
		return false
	}
	defer raw.Close()
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	return askOptions(conn) == nil
}

// identify asks the node who it is. While there is no answer it asks again, ever more
// rarely, because a request that was lost should not cost a new connection and login.
func (c *Conn) identify(ctx context.Context) error {
	type answer struct {
		node Node
		err  error
		took time.Duration
	}
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	first := make(chan answer, 1)
	for began := time.Now(); ; {
		asking.Go(func() {
			asked := time.Now()
			node, err := c.ReadLocal(ctx)
			select {
			case first <- answer{node, err, time.Since(asked)}:
			default:
			}
		})
		select {
		case a := <-first:
			c.Local, c.FirstAnswer = a.node, a.took
			return a.err
		case <-time.After(max(askAgainAfter, time.Since(began)/4)):
		}
	}
}

// ErrBadConfig matches an error that trying again will not cure.
var ErrBadConfig = sentinel.New("bad configuration")

// ErrKeyspace marks a connection that failed only at USE.
var ErrKeyspace = errors.New("cannot be used")

// misconfigured matches ErrBadConfig without adding to its error's text.
type misconfigured struct{ error }

func (m misconfigured) Unwrap() []error { return []error{m.error, ErrBadConfig} }

// Misconfigured marks err as one that someone must act on, as opposed to a
// fault of the network.
func Misconfigured(err error) error { return misconfigured{err} }

// IsMisconfigured reports whether err holds such an error.
func IsMisconfigured(err error) bool { return errors.Is(err, ErrBadConfig) }
