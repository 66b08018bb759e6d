package doctor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gocql/gocql"
	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/internal/address"
	"github.com/cqlguard/cqlguard/internal/driver"
	"github.com/cqlguard/cqlguard/session"
)

// samples is how often a node is timed. The quickest counts, since the others met a queue.
const samples = 3

// exam is what was seen at one address.
type exam struct {
	err      error        // why the node cannot serve
	conn     *driver.Conn // nil unless the login passed
	listErr  error        // why it did not describe the cluster
	clockErr error

	accepted    atomic.Bool // a TCP connection
	loggingIn   atomic.Bool
	certificate atomic.Pointer[x509.Certificate] // the first of its chain to expire

	schema          string
	roundTrip       time.Duration
	skew, skewDoubt time.Duration
}

// Progressed implements driver.Supervisor.
func (*exam) Progressed() {}

// AdmitLogin implements driver.Supervisor.
func (e *exam) AdmitLogin(context.Context) error {
	e.loggingIn.Store(true)
	return nil
}

// connect dials as a session does, but uses no keyspace, so that a missing one hides nothing else.
func (e *exam) connect(ctx context.Context, cfg session.Config, contacts []address.Contact, target driver.Target) error {
	sockets := cfg.Dialer
	if sockets == nil {
		sockets = new(net.Dialer)
	}
	options := driver.Options{
		TLS: cfg.TLS.Clone(), Log: zap.NewNop(),
		Customize: func(c *gocql.ClusterConfig) { c.ConnectTimeout = answerTimeout },
		Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := sockets.DialContext(ctx, network, addr)
			e.accepted.CompareAndSwap(false, err == nil)
			return conn, err
		},
	}
	for _, contact := range contacts {
		if _, err := netip.ParseAddr(contact.Host); err != nil {
			options.Names = append(options.Names, contact.Host)
		}
	}
	if cfg.Username != "" {
		options.Credentials = func(context.Context) (string, string, error) { return cfg.Username, cfg.Password, nil }
	}
	if options.TLS != nil {
		options.TLS.VerifyConnection = func(state tls.ConnectionState) error {
			if len(state.VerifiedChains) > 0 {
				e.certificate.Store(firstToExpire(state.VerifiedChains[0]))
			}
			return nil
		}
	}
	dialer, err := driver.NewDialer(options)
	if err != nil {
		return err
	}
	e.conn, err = dialer.Dial(ctx, target, e)
	if refused, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		e.certificate.Store(firstToExpire(refused.UnverifiedCertificates))
	}
	return err
}

func firstToExpire(chain []*x509.Certificate) *x509.Certificate {
	if len(chain) == 0 {
		return nil
	}
	return slices.MinFunc(chain, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
}

// measure times the node and reads its clock. One answer is enough from a node that is slow.
func (e *exam) measure(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	for i := range samples {
		began := time.Now()
		schema, err := e.conn.Ping(ctx)
		if err != nil && i == 0 {
			return err
		}
		if took := time.Since(began); err == nil && (i == 0 || took < e.roundTrip) {
			e.schema, e.roundTrip = schema, took
		}

		began = time.Now()
		clock, err := e.conn.ReadClock(ctx)
		if i == 0 {
			e.clockErr = err
		}
		// The node read its clock at some moment of the round trip.
		if doubt := time.Since(began) / 2; err == nil && (i == 0 || e.clockErr != nil || doubt < e.skewDoubt) {
			e.skew, e.skewDoubt, e.clockErr = clock.Sub(began.Add(doubt)), doubt, nil
		}
	}
	return nil
}
