package lra

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/cqlguard/cqlguard/lra/internal/callback"
	"github.com/cqlguard/cqlguard/lra/internal/group"
	"github.com/cqlguard/cqlguard/lra/internal/saga"
	"github.com/cqlguard/cqlguard/lra/internal/shard"
	"github.com/cqlguard/cqlguard/lra/internal/store"
	"github.com/cqlguard/cqlguard/session"
)

// Schema returns the statements that [CreateTables] runs, for migration tools.
func Schema() []string { return store.Schema() }

// CreateTables creates the tables for any number of groups in the session's keyspace,
// unless they exist. One that exists with different columns is an error, and is left as it is.
//
// As with any schema change in Cassandra, let one process make it first.
func CreateTables(ctx context.Context, s *session.Session) error {
	if err := store.CreateTables(ctx, s); err != nil {
		return fmt.Errorf("lra: create tables: %w", err)
	}
	return nil
}

// Coordinator is one member of a failover group. It answers for all the group's
// actions, and forwards a request if another member owns the action.
type Coordinator struct {
	settings settings
	deps     deps
	member   *group.Member
	logger   *zap.Logger // sampled
	routes   http.Handler
	requests chan struct{} // holds one value for each in flight
	caller   *callback.Caller

	sent         atomic.Uint64 // requests to peers
	replays      replayGuard
	unreachable  atomic.Pointer[string] // the cause, or empty
	stopWatching context.CancelFunc
	watching     sync.WaitGroup

	closeOnce sync.Once
	closed    chan struct{}
}

// deps holds a coordinator's external dependencies, which tests replace.
type deps struct {
	store interface {
		shard.Log
		group.MemberStore
		Unfinished(context.Context) ([]*saga.ActionTree, error)
	}
	secret                     string // signs what members send each other
	firstCalls, retries, peers http.RoundTripper
	now                        func() time.Time
}

// New joins a group, in the session's keyspace, and creates it if need be. Requests
// may be served at once: they wait until their shard has an owner.
//
// ctx bounds New alone. Close the coordinator before the session.
func New(ctx context.Context, s *session.Session, cfg Config) (*Coordinator, error) {
	settings, err := cfg.withDefaults()
	if err != nil {
		return nil, fmt.Errorf("lra: %w", err)
	}
	stored, err := store.Join(ctx, s, settings.Group, settings.SpanDCs)
	if err != nil {
		return nil, fmt.Errorf("lra: %w", err)
	}
	return start(ctx, settings, deps{
		store: stored, secret: stored.Secret, now: time.Now,
		firstCalls: settings.allowed.Transport(cfg.TLS, settings.CallTimeout),
		retries:    settings.allowed.Transport(cfg.TLS, settings.CallTimeout),
		peers:      peerTransport(cfg.TLS),
	})
}

func start(ctx context.Context, settings settings, d deps) (*Coordinator, error) {
	c := &Coordinator{settings: settings, deps: d, requests: make(chan struct{}, maxRequests), closed: make(chan struct{})}
	c.routes = c.newRoutes()
	// One outage can touch every shard and action at once.
	c.logger = settings.Logger.Named("cqlguard").WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return zapcore.NewSamplerWithOptions(core, 10*time.Second, 4, 0)
	}))
	c.caller = &callback.Caller{
		Allowed: settings.allowed, Credentials: settings.credentials, Strict: settings.StrictAnswers, Timeout: settings.CallTimeout,
		Logger: c.logger, First: d.firstCalls, Again: d.retries,
	}
	c.unreachable.Store(new(string))
	var err error
	c.member, err = group.Join(ctx, group.Config{
		Env:   shard.Env{Log: d.store, Send: c.caller.Send, Now: d.now, Logger: c.logger, MaxActions: settings.MaxActions},
		Store: d.store, URL: settings.memberBase.String(), OnPeerSeen: settings.warnOfOneAddress,
	})
	if err != nil {
		return nil, fmt.Errorf("lra: join group %q: %w", settings.Group, err)
	}
	ctx, c.stopWatching = context.WithCancel(context.WithoutCancel(ctx))
	c.watching.Go(func() { c.watchReach(ctx) })
	return c, nil
}

func (s settings) warnOfOneAddress() {
	switch {
	case s.URL == "":
		s.Logger.Warn("the group has a second member, but ids name this one and will stop working if it dies: " +
			"set URL (-advertise) to the group's load balancer")
	case s.MemberURL == "":
		s.Logger.Warn("the group has a second member, which may not reach this one: set MemberURL to this process's own address")
	}
}

// Close hands this member's actions to its peers, and stops. Requests that are still
// waiting, and all later ones, get 503. The last member of a group warns if actions
// are unfinished. Close takes a few seconds at most, and may be called again.
//
// Close waits for the coordinator's goroutines, so do not call it from a log hook or
// a session observer that one of them is running.
func (c *Coordinator) Close() {
	var unfinished []*saga.ActionTree
	var err error
	c.closeOnce.Do(func() { unfinished, err = c.shutDown() })

	// The logger is the user's code, so it runs outside closeOnce, which is a lock.
	if len(unfinished) > 0 {
		c.warnOfUnfinished(unfinished)
	}
	if err != nil {
		c.settings.Logger.Warn("stopped without word to the group: any actions wait until another member notices", zap.Error(err))
	}
}

// shutDown leaves the group. If this was its last member, it returns the unfinished actions.
func (c *Coordinator) shutDown() (unfinished []*saga.ActionTree, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	c.stopWatching()
	c.watching.Wait()
	last, err := c.member.Leave(ctx)
	close(c.closed)
	if err == nil && last {
		unfinished, err = c.deps.store.Unfinished(ctx)
	}
	for _, transport := range []http.RoundTripper{c.deps.firstCalls, c.deps.retries, c.deps.peers} {
		(&http.Client{Transport: transport}).CloseIdleConnections()
	}
	return unfinished, err
}

func (c *Coordinator) warnOfUnfinished(trees []*saga.ActionTree) {
	failed := 0
	for _, tree := range trees {
		if tree.Root.Status.Failed() {
			failed++
		}
	}
	c.settings.Logger.Warn("the last member has stopped while actions are pending: none will end or time out until a member starts",
		zap.String("group", c.settings.Group), zap.Int("pending", len(trees)-failed), zap.Int("failed", failed))
}
