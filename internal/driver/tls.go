package driver

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
)

// dialSocket returns a connection, with TLS if it is configured, and the plain
// one beneath it.
//
// Peers are discovered as IP addresses, while certificates often hold only
// names. So a peer may prove either its address or a contact point's name.
// Which it holds shows only in a failed handshake, and is remembered.
func (d *Dialer) dialSocket(ctx context.Context, target Target) (conn, raw net.Conn, err error) {
	if d.options.HostDialer != nil {
		return d.dialThroughUser(ctx, target)
	}
	if d.options.TLS == nil {
		raw, err = d.options.Dial(ctx, "tcp", target.Addr)
		return raw, raw, err
	}
	if name := cmp.Or(d.options.TLS.ServerName, target.Name); name != "" {
		return d.dialTLS(ctx, target.Addr, name)
	}

	host, _, _ := net.SplitHostPort(target.Addr)
	name := host
	if last := d.peerName.Load(); last != nil {
		name = *last
	}
	conn, raw, err = d.dialTLS(ctx, target.Addr, name)
	var mismatch x509.HostnameError
	if !errors.As(err, &mismatch) {
		return conn, raw, err
	}
	names := append([]string{host}, d.options.Names...)
	i := slices.IndexFunc(names, func(name string) bool { return mismatch.Certificate.VerifyHostname(name) == nil })
	switch {
	case i < 0:
		return nil, nil, err
	case i == 0:
		d.peerName.Store(nil)
	default:
		d.peerName.Store(&names[i])
	}
	return d.dialTLS(ctx, target.Addr, names[i])
}

func (d *Dialer) dialThroughUser(ctx context.Context, target Target) (conn, raw net.Conn, err error) {
	dialed, err := d.options.HostDialer.DialHost(ctx, target.Info)
	if err != nil {
		return nil, nil, err
	}
	if dialed == nil || dialed.Conn == nil {
		return nil, nil, Misconfigured(errors.New("the HostDialer returned neither a connection nor an error"))
	}
	if secure, ok := dialed.Conn.(*tls.Conn); ok {
		return secure, secure.NetConn(), nil
	}
	return dialed.Conn, dialed.Conn, nil
}

func (d *Dialer) dialTLS(ctx context.Context, addr, name string) (conn, raw net.Conn, err error) {
	if raw, err = d.options.Dial(ctx, "tcp", addr); err != nil {
		return nil, nil, err
	}
	cfg := d.options.TLS.Clone()
	cfg.ServerName = name
	secure := tls.Client(raw, cfg)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = raw.Close()
		return nil, nil, explainHandshake(err)
	}
	return secure, raw, nil
}

func explainHandshake(err error) error {
	switch {
	case errors.As(err, new(x509.HostnameError)):
		return Misconfigured(fmt.Errorf("TLS: %w: set Config.TLS.ServerName to a name in the certificate", err))
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return Misconfigured(fmt.Errorf("TLS: %w: put the cluster's CA in Config.TLS.RootCAs", err))
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return Misconfigured(fmt.Errorf("TLS: %w: renew or correct the node's certificate", err))
	case errors.As(err, new(tls.RecordHeaderError)):
		return Misconfigured(fmt.Errorf("TLS: %w: the port does not use TLS, so unset Config.TLS or use another port", err))
	case isAlert(err) && strings.Contains(err.Error(), "protocol version"): // the type of an alert is not exported
		return Misconfigured(fmt.Errorf("TLS: %w: match Config.TLS.MinVersion and MaxVersion to the node's protocols", err))
	case isAlert(err):
		return Misconfigured(fmt.Errorf("TLS: %w: the node may require a client certificate that it trusts in Config.TLS.Certificates, or other cipher suites", err))
	default:
		return fmt.Errorf("TLS handshake: %w", err)
	}
}

// isAlert reports whether the peer ended the connection with a TLS alert.
func isAlert(err error) bool {
	var op *net.OpError
	return errors.As(err, &op) && op.Op == "remote error"
}

// protocolMismatchError describes a node that took the connection and then sent
// no CQL reply. err is nil if it sent something else.
func (d *Dialer) protocolMismatchError(err error) error {
	err = cmp.Or(err, errNotV4)
	switch {
	case d.everConnected.Load() && !isAlert(err):
		return fmt.Errorf("connected, but got no CQL reply: %w", err)
	case d.options.TLS == nil:
		return fmt.Errorf("connected, but got no CQL reply (%w): check the port, and set Config.TLS if the node requires TLS", err)
	case isAlert(err): // TLS 1.3 refuses a client only after the handshake
		return explainHandshake(err)
	default:
		return fmt.Errorf("connected with TLS, but got no CQL reply (%w): check the port, and whether the node requires a client certificate", err)
	}
}
