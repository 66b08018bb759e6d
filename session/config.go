package session

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/gocql/gocql"
	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/internal/address"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/policy"
)

const (
	defaultPort     = 9042
	defaultTimeout  = 2 * time.Second
	defaultMaxCalls = 8192
	defaultMaxRows  = 100_000
)

// Config says how to reach a cluster. Only Hosts is required, and every zero
// value is a safe default. Printing a Config never shows its secrets.
type Config struct {
	// Hosts are the contact points: names or addresses, each with or without a
	// port. Names are resolved afresh whenever the session is rebuilt.
	Hosts []string
	// Port is for contact points that have none, and for nodes that report
	// none. The default is 9042, or for those nodes the first port in Hosts.
	Port int
	// LocalDC is the datacenter that calls go to. It may be empty only when
	// the cluster has just one.
	LocalDC string
	// LocalRack is the rack of LocalDC that this process is in, which in a cloud is
	// its availability zone. Calls go to the replica there while it is healthy.
	// Its case matters. The default prefers no rack.
	LocalRack string
	// Keyspace is where statements that name none run. Its case matters.
	Keyspace string

	// Username and Password log in to the cluster.
	Username, Password string
	// Credentials replaces them when the password can change. It is called for
	// each new connection, from any goroutine, and must honour ctx.
	Credentials func(ctx context.Context) (username, password string, err error)
	// Authenticators lists the server classes that may be sent the password.
	// The default is gocql's list of well-known ones.
	Authenticators []string
	// TLS turns encryption on. Unless it has a ServerName, a contact point's
	// certificate must hold what Hosts calls it, and any other node's must hold
	// either its address or the name of a contact point.
	TLS *tls.Config

	// Timeout bounds one call, or one page, over all its attempts. The context
	// may shorten it. The default is 2 s, and schema changes get at least 30 s.
	Timeout time.Duration
	// Consistency is for queries that set none. The default is [LocalQuorum].
	Consistency Consistency
	// SerialConsistency is where a condition is decided, for queries that do not
	// say: [LocalSerial], the default, or [Serial].
	SerialConsistency Consistency
	// GocqlValues writes and reads every value exactly as gocql 1.7 does. Set it
	// for data that gocql wrote: the two encode some keys differently.
	GocqlValues bool
	// Lazy makes Open return at once, and connect in the background for as long
	// as that takes. What Open would have returned is then the calls' error.
	Lazy bool

	// Retry, Hedge, Breaker and Admission have defaults that are meant for production.
	Retry     policy.Retry
	Hedge     policy.Hedge
	Breaker   policy.Breaker
	Admission policy.Admission
	// Failover is off unless it names datacenters.
	Failover policy.Failover
	// ProbeTable is where the quorum probe reads its made-up keys: "table" in
	// Keyspace, or "keyspace.table". The default is the first table of Keyspace
	// that can be read. With no table, real calls decide.
	ProbeTable string

	// MaxCalls bounds the calls that are in flight or wait for their turn. Past it
	// they fail at once with [ErrTooManyCalls]. The default is 8,192.
	MaxCalls int
	// MaxRows bounds what [All] returns. The default is 100,000.
	MaxRows int
	// PageKey signs the tokens of [Page], and must be the same in every process
	// that serves them. Without it a token is still tied to its query and checked
	// for damage, but a client that knows the query could forge one.
	PageKey []byte

	// Logger hears of changes of state, never of single calls. Nil is silent.
	Logger *zap.Logger
	// OnWarning is given each warning from the server, on the goroutine and with
	// the context of the call that drew it.
	OnWarning func(ctx context.Context, w Warning)

	// Dialer opens every socket. Unless it is a *net.Dialer or Resolver is set,
	// it is handed the contact points' names unresolved.
	Dialer Dialer
	// Resolver looks up the contact points. The default is Dialer's.
	Resolver Resolver
	// Translate turns the "ip:port" that a node advertises into the "host:port"
	// to dial, for clusters behind NAT or forwarded ports.
	Translate func(advertised string) string
	// ContactsOnly uses Hosts and no other node, for a cluster behind one
	// endpoint. It rules out Failover, LocalRack and routing by token.
	ContactsOnly bool
	// Driver adjusts gocql, once: for compression, another authenticator or
	// ConnectTimeout (5 s). Routing, retries and deadlines stay the session's,
	// and Logger is warned of any setting that has no effect.
	Driver func(*gocql.ClusterConfig)
}

// Dialer is the part of *net.Dialer that a session uses.
type Dialer interface {
	DialContext(ctx context.Context, network, addr string) (net.Conn, error)
}

// Resolver is the part of *net.Resolver that a session uses.
type Resolver interface {
	LookupHost(ctx context.Context, name string) (addrs []string, err error)
}

// String describes where c connects, without its secrets.
func (c Config) String() string {
	hosts := slices.Clone(c.Hosts)
	for i := range hosts {
		if _, err := address.ParseContacts(hosts[i : i+1]); err != nil {
			hosts[i] = "(not a host)" // it may be a URL with a password
		}
	}
	return fmt.Sprintf("session.Config{Hosts: %q, Port: %d, LocalDC: %q, Keyspace: %q, Username: %q, TLS: %t, Failover: %q}",
		hosts, c.Port, c.LocalDC, c.Keyspace, c.Username, c.TLS != nil, c.Failover.DCs)
}

// Format prints String under every verb, so that none can reach the password.
func (c Config) Format(f fmt.State, _ rune) { fmt.Fprint(f, c.String()) }

// withDefaults checks c and returns a private copy with the defaults filled in.
func (c Config) withDefaults() (Config, error) {
	var errs []error
	refuse := func(wrong bool, format string, args ...any) {
		if wrong {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	refuse(c.Port < 0 || c.Port > math.MaxUint16, "Config.Port is %d: use 1 to 65535, or 0 for %d", c.Port, defaultPort)
	refuse(c.Timeout != 0 && c.Timeout < time.Millisecond, "Config.Timeout is %v: use 1ms or more, or 0 for the default of %v", c.Timeout, defaultTimeout)
	refuse(c.MaxCalls < 0, "Config.MaxCalls is %d: make it positive, or 0 for the default of %d", c.MaxCalls, defaultMaxCalls)
	refuse(c.MaxRows < 0, "Config.MaxRows is %d: make it positive, or 0 for the default of %d", c.MaxRows, defaultMaxRows)
	refuse(!c.Consistency.known() || c.Consistency.serial() || c.Consistency == AnyNode,
		"Config.Consistency is %v: use a level that suits both reads and writes, such as LocalQuorum", c.Consistency)
	refuse(c.SerialConsistency != 0 && !c.SerialConsistency.serial(), "Config.SerialConsistency is %v: use LocalSerial or Serial", c.SerialConsistency)
	refuse(c.Credentials != nil && c.Username+c.Password != "", "Config.Credentials is set as well as Username or Password: keep one way to log in")
	refuse(c.Username == "" && c.Password != "" && c.Credentials == nil, "Config.Password is set without Config.Username: set both")
	refuse(c.Keyspace != "" && !cql.IsName(c.Keyspace), "Config.Keyspace is %q: use the bare name, of letters, digits and underscores", c.Keyspace)
	if keyspace, table := c.probe(); c.ProbeTable != "" {
		refuse(!cql.IsName(keyspace) || !cql.IsName(table), `Config.ProbeTable is %q: use "keyspace.table", or a table of Config.Keyspace`, c.ProbeTable)
	}

	settings, err := c.settings().WithDefaults()
	c.Retry, c.Hedge, c.Breaker, c.Failover = settings.Retry, settings.Hedge, settings.Breaker, settings.Failover
	c.Timeout = cmp.Or(c.Timeout, defaultTimeout)
	c.Consistency = cmp.Or(c.Consistency, LocalQuorum)
	c.SerialConsistency = cmp.Or(c.SerialConsistency, LocalSerial)
	c.MaxCalls = cmp.Or(c.MaxCalls, defaultMaxCalls)
	c.MaxRows = cmp.Or(c.MaxRows, defaultMaxRows)
	c.Hosts = slices.Clone(c.Hosts)
	c.Authenticators, c.PageKey, c.TLS = slices.Clone(c.Authenticators), bytes.Clone(c.PageKey), c.TLS.Clone()
	return c, errors.Join(append(errs, err)...)
}

func (c *Config) settings() detect.Settings {
	return detect.Settings{Retry: c.Retry, Hedge: c.Hedge, Breaker: c.Breaker, Failover: c.Failover}
}

// probe splits ProbeTable. The keyspace is also the one whose quorum is watched.
func (c *Config) probe() (keyspace, table string) {
	if keyspace, table, qualified := strings.Cut(c.ProbeTable, "."); qualified {
		return keyspace, table
	}
	return c.Keyspace, c.ProbeTable
}
