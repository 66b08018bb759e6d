package driver

import (
	"errors"
	"fmt"

	"github.com/gocql/gocql"
)

// ErrAuthentication marks a failure to log in.
var ErrAuthentication = errors.New("authentication failed")

// login asks for the credentials anew on each socket, so that they can rotate.
type login struct{ hooks *gocqlHooks }

func (a login) Challenge(class []byte) ([]byte, gocql.Authenticator, error) {
	o := a.hooks.dialer.options
	if o.Credentials == nil {
		return nil, nil, loginError(errors.New("the node requires a login: set Config.Username and Config.Password"))
	}
	username, password, err := o.Credentials(a.hooks.setup)
	if err != nil {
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
