package main

import (
	"context"
	"errors"
	"net/http"
	"net/netip"

	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/cqlguard/cqlguard/session"
)

// api is the public endpoints.
type api struct {
	store    store
	lockout  lockout
	hasher   hasher
	proxy    netip.Prefix
	inFlight chan struct{}
	requests metric.Int64Counter
	log      *zap.Logger
}

func newAPI(s *session.Session, lockout lockout, proxy netip.Prefix, meter metric.Meter, log *zap.Logger) (*api, error) {
	requests, err := meter.Int64Counter("login.requests", metric.WithDescription("Requests answered, by route and status."))
	// A bad deploy fails every request, so each message is logged once in a period.
	log = log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return zapcore.NewSamplerWithOptions(core, logPeriod, 1, 0)
	}))
	return &api{
		store: store{s}, lockout: lockout, hasher: newHasher(), proxy: proxy,
		inFlight: make(chan struct{}, maxInFlight), requests: requests, log: log,
	}, err
}

func (a *api) routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("POST /signup", a.handler(http.StatusCreated, a.signUp))
	mux.Handle("POST /login", a.handler(http.StatusOK, a.logIn))
	mux.Handle("GET /me", a.handler(http.StatusOK, a.me))
	mux.Handle("POST /logout", a.handler(http.StatusOK, a.logOut))
	return mux
}

func (a *api) signUp(ctx context.Context, r *http.Request) (string, error) {
	name, password, err := credentials(r)
	if err != nil {
		return "", err
	}
	taken, err := take(ctx, a.lockout.byAddress, clientAddress(r, a.proxy))
	if err != nil {
		return "", err
	}
	hash, err := a.hasher.hash(ctx, password)
	if err != nil {
		return "", a.giveUp(r, attempt{address: taken}, err)
	}
	switch created, err := a.store.createAccount(ctx, name, hash); {
	case errors.Is(err, session.ErrOutcomeUnknown):
		return "", refuse(http.StatusServiceUnavailable, "the account may have been created: try to log in, and if that is refused, sign up again")
	case err != nil:
		return "", a.giveUp(r, attempt{address: taken}, err)
	case !created:
		return "", refuse(http.StatusConflict, "that name is taken")
	}
	return "created " + name, nil
}

func (a *api) logIn(ctx context.Context, r *http.Request) (string, error) {
	name, password, err := credentials(r)
	if err != nil {
		return "", err
	}
	attempt, err := a.lockout.admit(ctx, name, clientAddress(r, a.proxy))
	if err != nil {
		return "", a.giveUp(r, attempt, err)
	}
	right, err := a.checkPassword(ctx, name, password)
	if err != nil {
		return "", a.giveUp(r, attempt, err)
	}
	if !right {
		return "", refuse(http.StatusUnauthorized, "wrong name or password")
	}
	a.report(r, a.lockout.forgive(ctx, name, attempt)) // the login stands, even if it stays counted
	return a.store.issueToken(ctx, name)
}

// giveUp returns err, and refunds the attempt unless err is the client's doing: our
// failure should lock nobody out.
func (a *api) giveUp(r *http.Request, taken attempt, err error) error {
	if refused := new(refusal); !errors.As(err, &refused) {
		a.report(r, a.lockout.refund(r.Context(), taken))
	}
	return err
}

func (a *api) checkPassword(ctx context.Context, name, password string) (bool, error) {
	hash, err := a.store.passwordHash(ctx, name)
	if errors.Is(err, session.ErrNotFound) {
		hash = randomHash().String() // so that an unknown name takes as long as a wrong password
	} else if err != nil {
		return false, err
	}
	return a.hasher.matches(ctx, password, hash)
}

func (a *api) me(ctx context.Context, r *http.Request) (string, error) {
	token, err := bearerToken(r)
	if err != nil {
		return "", err
	}
	name, err := a.store.tokenOwner(ctx, token)
	if errors.Is(err, session.ErrNotFound) {
		return "", refuse(http.StatusUnauthorized, "the token is unknown or has expired: log in again")
	}
	return name, err
}

func (a *api) logOut(ctx context.Context, r *http.Request) (string, error) {
	token, err := bearerToken(r)
	if err != nil {
		return "", err
	}
	// Looking first keeps made-up tokens from leaving tombstones.
	if _, err := a.me(ctx, r); err != nil {
		return "", err
	}
	return "logged out", a.store.revokeToken(ctx, token)
}
