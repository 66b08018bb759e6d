package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/sentinel"
)

// heartbeatInterval is how often a node is asked for a sign of life during a login.
const heartbeatInterval = 200 * time.Millisecond

// ErrAuthentication marks a failure to log in.
var ErrAuthentication = sentinel.New("authentication failed")

// login asks for the credentials anew on each connection, so that they can rotate.
type login struct{ hooks *gocqlHooks }

func (a login) Challenge(class []byte) ([]byte, gocql.Authenticator, error) {
	o := a.hooks.dialer.options
	if o.Credentials == nil {
		return nil, nil, loginError(errors.New("the node requires a login: set Config.Username and Config.Password"))
	}
	username, password, err := o.Credentials(a.hooks.setup)
	if err != nil {
		if errors.Is(err, context.Canceled) { // say why, lest it read as the caller's doing
			err = cmp.Or(context.Cause(a.hooks.setup), err)
		}
		// Not Misconfigured: a store of secrets has outages of its own.
		return nil, nil, fmt.Errorf("%w: Config.Credentials: %w", ErrAuthentication, err)
	}
	plain := gocql.PasswordAuthenticator{Username: username, Password: password, AllowedAuthenticators: o.Authenticators}
	response, _, err := plain.Challenge(class)
	if err != nil {
		return nil, nil, loginError(fmt.Errorf("%w: if it takes a plain password, list it in Config.Authenticators", err))
	}
	return response, noMoreChallenges{a}, nil
}

func (login) Success([]byte) error { return nil }

func loginError(cause error) error {
	return Misconfigured(fmt.Errorf("%w: %w", ErrAuthentication, cause))
}

// superviseLogins puts beginLogin before whichever authenticator cfg has.
func (h *gocqlHooks) superviseLogins(cfg *gocql.ClusterConfig) {
	if cfg.Authenticator != nil {
		cfg.Authenticator = supervisedLogin{cfg.Authenticator, h}
	}
	if provide := cfg.AuthProvider; provide != nil {
		cfg.AuthProvider = func(*gocql.HostInfo) (gocql.Authenticator, error) {
			if h.diallingControl() {
				return login{h}, nil // which is never challenged
			}
			theirs, err := provide(h.shown.Load())
			if theirs == nil || err != nil {
				return nil, err
			}
			return supervisedLogin{theirs, h}, nil
		}
	}
}

type supervisedLogin struct {
	gocql.Authenticator
	hooks *gocqlHooks
}

func (a supervisedLogin) Challenge(class []byte) ([]byte, gocql.Authenticator, error) {
	response, next, err := a.Authenticator.Challenge(class)
	if err == nil {
		err = a.hooks.beginLogin()
	}
	return response, next, err
}

// beginLogin asks the supervisor's leave to log in, and starts a heartbeat.
//
// A node checks few passwords a second, so a login can queue for long, and its
// socket then looks just like one that the network has lost. The first must be
// waited for, and the second replaced. The protocol allows no other request on that
// socket meanwhile, so the heartbeat has one of its own, which never logs in. It is
// opened before the login is sent, so that a fault which loses one loses both.
func (h *gocqlHooks) beginLogin() error {
	conn, raw, err := h.dialer.dialSocket(h.setup, h.target)
	if err == nil { // otherwise the node may limit its sockets, and the login can do without
		h.startHeartbeat(conn, raw)
	}
	if err := h.setup.Err(); err != nil {
		return err
	}
	return h.supervisor.AdmitLogin(h.setup)
}

// startHeartbeat reports progress for as long as the node answers on conn, until stopHeartbeat.
func (h *gocqlHooks) startHeartbeat(conn, raw net.Conn) {
	stop, stopped := make(chan struct{}), make(chan struct{})
	h.mu.Lock()
	tooLate := h.broken.Load()
	if !tooLate {
		h.endHeartbeat = func() {
			close(stop)
			_ = raw.Close()
			<-stopped
		}
	}
	h.mu.Unlock()
	if tooLate {
		_ = raw.Close()
		return
	}
	go func() {
		defer close(stopped)
		for askOptions(conn) == nil {
			h.progressed()
			select {
			case <-time.After(heartbeatInterval):
			case <-stop:
				return
			}
		}
	}()
}

func (h *gocqlHooks) stopHeartbeat() {
	h.mu.Lock()
	end := h.endHeartbeat
	h.endHeartbeat = nil
	h.mu.Unlock()
	if end != nil {
		end()
	}
}
