package gocql

import (
	"time"

	"github.com/cqlguard/cqlguard/session"
)

const defaultPort = 9042

// ClusterConfig says how to reach a cluster. Start from [NewCluster], whose defaults are gocql's.
//
// A setting whose job the session does in its own way is named in one line of the log. One
// whose loss would change a result makes [NewSession] fail.
type ClusterConfig struct {
	// Hosts are the contact points: names or addresses, each with or without a port.
	// One that cannot be reached or resolved is passed over.
	Hosts []string
	// CQLVersion is announced to each node.
	CQLVersion string
	// ProtoVersion may be 0, 3, 4 or 5. The session speaks version 4 whichever it is.
	ProtoVersion int
	// Timeout bounds one call, or one page, over all its attempts. Zero sets no bound.
	Timeout time.Duration
	// ConnectTimeout is how long a node may stay silent while it is connected to. Zero means 2 minutes.
	ConnectTimeout time.Duration
	// WriteTimeout is replaced: a call never waits for a socket to take its bytes.
	WriteTimeout time.Duration
	// Port is for contact points that have none, and for nodes that report none.
	Port int
	// Keyspace is where statements that name none run. Its case matters.
	Keyspace string
	// NumConns is replaced: each node has one connection, which takes every call.
	NumConns int
	// Consistency is the level of queries and batches that set none.
	Consistency Consistency
	// Compressor compresses frames, if the node offers it.
	Compressor Compressor
	// Authenticator logs in. Set it or AuthProvider, but not both.
	Authenticator Authenticator
	// AuthProvider is asked for an authenticator for each new connection.
	AuthProvider func(h *HostInfo) (Authenticator, error)
	// RetryPolicy is asked once the session's own attempts have failed, if a repeat is safe.
	RetryPolicy RetryPolicy
	// ConvictionPolicy is replaced by the session's judgement of each host.
	ConvictionPolicy ConvictionPolicy
	// ReconnectionPolicy is replaced: the session never stops redialling.
	ReconnectionPolicy ReconnectionPolicy
	// SocketKeepalive is the period of TCP keep-alives, unless there is a Dialer or a HostDialer.
	SocketKeepalive time.Duration
	// MaxPreparedStmts can raise the number of statements that a connection keeps prepared.
	MaxPreparedStmts int
	// MaxRoutingKeyInfo is replaced: routing is remembered with each statement.
	MaxRoutingKeyInfo int
	// PageSize is for queries that set none. Zero turns paging off.
	PageSize int
	// SerialConsistency is for conditional writes that set none. Zero means [Serial].
	SerialConsistency SerialConsistency
	// SslOpts turns TLS on, unless there is a HostDialer.
	SslOpts *SslOptions
	// DefaultTimestamp has writes stamped by this process's clock and not by the coordinator's.
	DefaultTimestamp bool
	// PoolConfig names the local datacenter and rack.
	PoolConfig PoolConfig
	// ReconnectInterval is replaced: a lost node is dialled at least every few seconds.
	ReconnectInterval time.Duration
	// MaxWaitSchemaAgreement bounds the wait for every node to learn of a schema change.
	MaxWaitSchemaAgreement time.Duration
	// HostFilter says which nodes may be used. It is asked again whenever the topology is read.
	HostFilter HostFilter
	// AddressTranslator turns the address that a node advertises into the one to dial.
	AddressTranslator AddressTranslator
	// IgnorePeerAddr has no effect, here or in gocql.
	IgnorePeerAddr bool
	// DisableInitialHostLookup uses Hosts and no other node.
	DisableInitialHostLookup bool
	// Events is replaced: the session registers for no event, and polls.
	Events struct {
		DisableNodeStatusEvents bool
		DisableTopologyEvents   bool
		DisableSchemaEvents     bool
	}
	// DisableSkipMetadata is always in effect: rows are decoded by the columns that came with them.
	DisableSkipMetadata bool
	// QueryObserver is told of each attempt of a query that has no observer of its own.
	QueryObserver QueryObserver
	// BatchObserver is the same for batches.
	BatchObserver BatchObserver
	// ConnectObserver is told of each connection that is made or tried.
	ConnectObserver ConnectObserver
	// FrameHeaderObserver is told of each frame that a node sends.
	FrameHeaderObserver FrameHeaderObserver
	// StreamObserver is told when each request starts and ends.
	StreamObserver StreamObserver
	// DefaultIdempotence is what IsIdempotent reports. What is safe to repeat is inferred
	// from each statement, unless the query itself says.
	DefaultIdempotence bool
	// WriteCoalesceWaitTime is replaced: requests share a write without waiting for one another.
	WriteCoalesceWaitTime time.Duration
	// Dialer opens every socket, unless there is a HostDialer.
	Dialer Dialer
	// HostDialer opens every socket, and sets up any TLS on it.
	HostDialer HostDialer
	// Logger hears of replaced settings and of faults. The default is the package's [Logger].
	Logger StdLogger

	resolver session.Resolver // nil, except in tests
}

// PoolConfig holds the policy that names the local datacenter and rack.
type PoolConfig struct {
	// HostSelectionPolicy must come from this package's constructors. It may be nil.
	HostSelectionPolicy HostSelectionPolicy
}

// TimeoutLimit is replaced: the session itself finds and renews a connection that does not answer.
//
// Deprecated: as in gocql.
var TimeoutLimit int64

// NewCluster returns gocql's defaults.
func NewCluster(hosts ...string) *ClusterConfig {
	const timeout, cached = 11 * time.Second, 1000
	return &ClusterConfig{
		Hosts: hosts, Port: defaultPort, CQLVersion: "3.0.0", NumConns: 2,
		Timeout: timeout, ConnectTimeout: timeout, MaxWaitSchemaAgreement: time.Minute, WriteCoalesceWaitTime: 200 * time.Microsecond,
		Consistency: Quorum, PageSize: 5000, DefaultTimestamp: true, MaxPreparedStmts: cached, MaxRoutingKeyInfo: cached,
		ConvictionPolicy: new(SimpleConvictionPolicy), ReconnectInterval: time.Minute,
		ReconnectionPolicy: &ConstantReconnectionPolicy{MaxRetries: 3, Interval: time.Second},
	}
}

// CreateSession is [NewSession].
func (cfg *ClusterConfig) CreateSession() (*Session, error) { return NewSession(*cfg) }
