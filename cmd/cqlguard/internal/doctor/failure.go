package doctor

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/cli"
	"github.com/cqlguard/cqlguard/internal/driver"
	"github.com/cqlguard/cqlguard/session"
)

// The values of Node.State.
const (
	stateUp          = "up"
	stateUnreachable = "unreachable"
	stateTLS         = "tls failed"
	stateLogin       = "login failed"
	stateForeign     = "other cluster"
	stateNotDialled  = "not dialled"
)

var (
	errUnresolved = errors.New("its name cannot be resolved")
	errNoAddress  = errors.New("it has no address")
)

// failure says why a node cannot serve. It leaves out the address, so that nodes which fail
// alike share one finding.
type failure struct{ state, check, problem, cure string }

// failure explains e.err. listed says that the node's peers list it.
func (e *exam) failure(cfg session.Config, listed bool) failure {
	if errors.Is(e.err, errUnresolved) {
		return failure{stateUnreachable, "dns", sentence(e.err.Error()), "Correct the name in the URL, or this machine's DNS."}
	}
	if errors.Is(e.err, driver.ErrAuthentication) {
		if cfg.Username == "" {
			return failure{stateLogin, "login", "It requires a login, and the URL has none.", "Write the URL as cassandra://user:password@host."}
		}
		refusal, _, _ := strings.Cut(cause(e.err), ": check ") // the library's cure
		return failure{stateLogin, "login", sentence("It refused the login: " + refusal),
			"Correct the user or the password in the URL, where % is written %25. If both are right, the nodes that hold system_auth may be down."}
	}
	if problem, cure := tlsFailure(e.err); problem != "" {
		return failure{stateTLS, "tls", problem, cure}
	}
	if e.conn == nil && e.loggingIn.Load() {
		return failure{stateLogin, "login", sentence("It answers, but did not finish checking the password: " + cause(e.err)),
			"Look for a crowd of clients that are logging in, and check that the nodes that hold system_auth are up."}
	}

	problem := "No TCP connection can be made to it: " + cause(e.err)
	if e.accepted.Load() {
		problem = "It accepts a TCP connection, but then does not serve: " + cause(e.err)
	}
	cure := "Check the host and the port in the URL, that Cassandra is running there, and that no firewall is in the way."
	if listed {
		problem += ". The cluster lists it at this address"
		cure = "Run nodetool status on another node. If this one is DN, start it. If it is UN, the fault lies between here and its client port: " +
			"check firewalls, nodetool statusbinary and its broadcast_rpc_address. Behind NAT or a forwarded port, add discover=false to the URL."
	}
	if e.accepted.Load() && e.conn == nil && !listed {
		if cfg.TLS == nil {
			cure += " If the node requires TLS, add tls=true or ca=FILE to the URL."
		} else {
			cure += " If the node does not use TLS, take TLS out of the URL. If it requires a client certificate, add cert=FILE&key=FILE."
		}
	}
	return failure{stateUnreachable, "reach", sentence(problem), cure}
}

func tlsFailure(err error) (problem, cure string) {
	if wrong, ok := errors.AsType[x509.HostnameError](err); ok {
		names := append([]string{}, wrong.Certificate.DNSNames...)
		for _, ip := range wrong.Certificate.IPAddresses {
			names = append(names, ip.String())
		}
		return fmt.Sprintf("Its certificate is not for the name that was dialled, but for %q.", names), "Set servername in the URL to a name in the certificate."
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return fmt.Sprintf("Its certificate has expired or is not valid yet: it runs from %s to %s.", minute(invalid.Cert.NotBefore), minute(invalid.Cert.NotAfter)),
			"Renew the certificate and run nodetool reloadssl. If those dates include today, correct this machine's clock."
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return sentence("It refused the TLS handshake: " + op.Err.Error()),
			"If it requires a client certificate, give one that it trusts with cert=FILE&key=FILE in the URL. Otherwise compare its TLS versions and ciphers with Go's."
	}
	if errors.As(err, new(x509.UnknownAuthorityError)) {
		return "Its certificate is signed by an authority that is not trusted here.", "Set ca in the URL to the PEM file of the cluster's authority."
	}
	if refused, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return sentence("Its certificate was refused: " + refused.Err.Error()), "Correct the node's certificate, and run nodetool reloadssl."
	}
	if errors.As(err, new(tls.RecordHeaderError)) {
		return "The URL asks for TLS, but this port does not speak it.", "Take tls, ca, cert, key and servername out of the URL, or use the node's TLS port."
	}
	return "", ""
}

// cause is the text of a dial's error without its addresses.
func cause(err error) string {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	if errors.Is(err, io.EOF) {
		return "it closed the connection"
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return "no answer in time"
	}
	text := cli.Explain(err)
	if addr, rest, found := strings.Cut(text, ": "); found && strings.Contains(addr, ":") {
		return strings.TrimPrefix(rest, driver.ErrAuthentication.Error()+": ")
	}
	return text
}

func sentence(text string) string {
	return strings.ToUpper(text[:1]) + strings.TrimSuffix(text[1:], ".") + "."
}
