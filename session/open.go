package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/cqlguard/cqlguard/internal/address"
	"github.com/cqlguard/cqlguard/internal/admission"
	"github.com/cqlguard/cqlguard/internal/bridge"
	"github.com/cqlguard/cqlguard/internal/cluster"
	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/driver"
)

// Each message is logged at most logBurst times in a logPeriod.
const (
	logBurst  = 10
	logPeriod = 10 * time.Second
)

// Open connects to the cluster. It returns once a node can serve calls, and does
// not wait for silent ones. If every contact point fails once, so does Open: set
// [Config.Lazy] to start before the cluster does.
//
// ctx bounds Open alone. The session lasts until [Session.Close].
func Open(ctx context.Context, cfg Config) (*Session, error) {
	link := bridge.From(ctx)
	s, err := start(cfg, link)
	if err != nil {
		return nil, fmt.Errorf("session: open: %w", driver.Misconfigured(err))
	}
	if link != nil {
		link.Cluster, link.Fetch = s.cluster, s.fetchAsGocql
	}
	if cfg.Lazy {
		return s, nil
	}
	if err = s.cluster.AwaitReady(ctx); err == nil {
		return s, nil
	}
	s.Close()
	if driver.IsMisconfigured(err) || errors.Is(err, context.Canceled) {
		return nil, fmt.Errorf("session: open: %w", err)
	}
	return nil, fmt.Errorf("session: open: %w: %w (check that Cassandra runs at Config.Hosts, or set Config.Lazy to wait for the cluster)", ErrNoHostAvailable, err)
}

// start begins to connect. link is nil unless the session is for package compat/gocql.
func start(cfg Config, link *bridge.Link) (*Session, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	plan, err := cfg.clusterConfig(link)
	if err != nil {
		return nil, err
	}
	s := &Session{cfg: cfg, log: cfg.rateLimited(cfg.logger()), probeKeyspace: plan.Keyspace, idle: make(chan struct{}, 1)}
	s.executor.Budget, s.executor.Opened = plan.Budget, time.Now()
	s.executor.Closed, s.abort = context.WithCancel(context.Background())
	s.gate = admission.NewGate(admission.Config{MaxCalls: cfg.MaxCalls, Timeout: cfg.Timeout, Off: cfg.Admission.Off})
	s.layouts.GocqlValues = cfg.GocqlValues
	s.pacer = admission.NewPacer(cfg.MaxCalls)
	s.cursors.New = func() any { return newCursor(s) }
	plan.Lateness, s.executor.Gate = s.gate.Lateness, s.gate
	s.cluster = cluster.Start(plan)
	s.executor.Cluster = s.cluster
	return s, nil
}

func (c *Config) clusterConfig(link *bridge.Link) (cluster.Config, error) {
	contacts, err := address.ParseContacts(c.Hosts)
	if err != nil {
		return cluster.Config{}, fmt.Errorf("Config.Hosts: %w", err)
	}
	var names []string
	peerPort := c.Port
	for _, contact := range contacts {
		peerPort = cmp.Or(peerPort, contact.Port)
		if _, err := netip.ParseAddr(contact.Host); err != nil {
			names = append(names, contact.Host)
		}
	}

	// Background work logs through a queue. A call logs on its caller's goroutine.
	queue := cluster.NewLogQueue(c.logger())
	log, sockets := c.rateLimited(queue.Logger()), c.Dialer
	if sockets == nil {
		sockets = new(net.Dialer)
	}
	hooks := cmp.Or(link, new(bridge.Link))
	dialer, err := driver.NewDialer(driver.Options{
		Keyspace: c.Keyspace, Dial: sockets.DialContext, TLS: c.TLS, Names: names,
		Credentials: c.credentials(), Authenticators: c.Authenticators, Customize: c.Driver, Log: log,
		HostDialer: hooks.HostDialer, StreamObserver: hooks.StreamObserver,
	})
	if err != nil {
		return cluster.Config{}, err
	}
	contactsOnly := c.ContactsOnly || dialer.SkipsDiscovery()
	if contactsOnly && len(c.Failover.DCs) > 0 {
		return cluster.Config{}, errors.New("Config.Failover needs the nodes that Config.ContactsOnly hides: use Config.Translate to reach them")
	}
	if contactsOnly && c.LocalRack != "" {
		return cluster.Config{}, errors.New("Config.LocalRack needs the nodes that Config.ContactsOnly hides: leave it empty, or use Config.Translate to reach them")
	}
	keyspace, table := c.probe()
	return cluster.Config{
		Dialer: dialer, Contacts: contacts, ContactPort: cmp.Or(c.Port, defaultPort), PeerPort: cmp.Or(peerPort, defaultPort),
		Lookup: c.lookup(sockets), Translate: c.Translate, ContactsOnly: contactsOnly, AsGocql: link != nil, Filter: hooks.HostFilter,
		LocalDC: c.LocalDC, LocalRack: c.LocalRack, Keyspace: keyspace, ProbeTable: table, Timeout: c.Timeout,
		Settings: c.settings(), Budget: detect.NewBudget(c.Retry.Budget), Log: log, LogQueue: queue,
	}, nil
}

func (c *Config) logger() *zap.Logger {
	if c.Logger == nil {
		return zap.NewNop()
	}
	return c.Logger.Named("cqlguard")
}

func (c *Config) rateLimited(log *zap.Logger) *zap.Logger {
	if c.Logger == nil {
		return log // a sampler takes half a MiB
	}
	return log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return zapcore.NewSamplerWithOptions(core, logPeriod, logBurst, 0)
	}))
}

func (c *Config) credentials() func(context.Context) (string, string, error) {
	if c.Username == "" {
		return c.Credentials
	}
	username, password := c.Username, c.Password
	return func(context.Context) (string, string, error) { return username, password, nil }
}

func (c *Config) lookup(sockets Dialer) func(context.Context, string) ([]string, error) {
	if c.Resolver != nil {
		return c.Resolver.LookupHost
	}
	if direct, ok := sockets.(*net.Dialer); ok {
		return cmp.Or(direct.Resolver, net.DefaultResolver).LookupHost
	}
	// The names may mean something only at the far end of a tunnel.
	return func(_ context.Context, name string) ([]string, error) { return []string{name}, nil }
}
