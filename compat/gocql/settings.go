package gocql

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"reflect"
	"slices"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/address"
	"github.com/cqlguard/cqlguard/session"
)

const (
	// maxCalls is what gocql's defaults allow on four nodes: 32,768 on each of two connections.
	maxCalls = 1 << 18
	// noConnectTimeout stands for zero. It is about when a kernel gives up on a dial.
	noConnectTimeout = 2 * time.Minute
)

// sessionConfig translates cfg. replaced has each setting that is set to no effect, with the reason.
func (cfg *ClusterConfig) sessionConfig() (c session.Config, replaced []string, err error) {
	hosts, badHosts, hostsErr := usableHosts(cfg.Hosts)
	at, policyParts, policyErr := readPolicy(cfg.PoolConfig.HostSelectionPolicy)
	tlsConfig, tlsErr := cfg.tlsConfig()
	if err = errors.Join(hostsErr, policyErr, tlsErr, cfg.check()); err != nil {
		return c, nil, err
	}
	if cfg.DisableInitialHostLookup && at != (place{}) {
		at, policyParts = place{}, append(policyParts, "the policy's datacenter and rack (DisableInitialHostLookup hides where nodes are)")
	}

	c = session.Config{
		Hosts: hosts, Port: cfg.Port, Keyspace: cfg.Keyspace, LocalDC: at.dc, LocalRack: at.rack, ContactsOnly: cfg.DisableInitialHostLookup,
		TLS: tlsConfig, Dialer: cfg.dialer(), Resolver: cfg.resolver, Driver: cfg.configureDriver, Logger: zapLogger(cfg.logger()),
		Timeout: cfg.guardedTimeout(), Consistency: guardedLevel(cfg.Consistency), GocqlValues: true, MaxCalls: maxCalls,
		Lazy: true, // NewSession waits, and so gets the cause without session's advice
	}
	if c.SerialConsistency = session.Serial; cfg.SerialConsistency == LocalSerial {
		c.SerialConsistency = session.LocalSerial
	}
	if c.Resolver == nil {
		c.Resolver = net.DefaultResolver // gocql gives a dialer addresses, and never names
	}
	return c, slices.Concat(badHosts, policyParts, cfg.replaced()), nil
}

func (cfg *ClusterConfig) check() error {
	if cfg.Authenticator != nil && cfg.AuthProvider != nil {
		return errors.New("both Authenticator and AuthProvider are set: keep one")
	}
	// Before version 3 collections had other bytes, which a program's own Marshaler may write.
	if v := cfg.ProtoVersion; v != 0 && (v < 3 || v > 5) {
		return fmt.Errorf("ProtoVersion is %d, but the session speaks version 4, which encodes some values differently: use 4 or 0", v)
	}
	return nil
}

// usableHosts passes over what cannot be a host, as gocql passes over what it cannot resolve.
// An entry is never quoted, for it may be a password in the wrong place.
func usableHosts(entries []string) (hosts, skipped []string, err error) {
	for i, entry := range entries {
		if _, bad := address.ParseContacts(entries[i : i+1]); bad != nil {
			skipped, err = append(skipped, fmt.Sprintf("Hosts[%d] (it is not a name or an address)", i)), cmp.Or(err, bad)
		} else {
			hosts = append(hosts, entry)
		}
	}
	if len(hosts) == 0 {
		return nil, nil, fmt.Errorf("ClusterConfig.Hosts has no name or address: %w", err)
	}
	return hosts, skipped, nil
}

// replaced names the fields that differ from gocql's defaults to no effect.
func (cfg *ClusterConfig) replaced() (names []string) {
	usual := NewCluster()
	for _, setting := range []struct {
		changed   bool
		name, why string
	}{
		{cfg.ProtoVersion != 0 && cfg.ProtoVersion != 4, "ProtoVersion", "the session speaks version 4"},
		{cfg.NumConns != usual.NumConns, "NumConns", "each node has one connection"},
		{cfg.WriteTimeout != 0, "WriteTimeout", "a call never waits for a socket"},
		{cfg.WriteCoalesceWaitTime != usual.WriteCoalesceWaitTime, "WriteCoalesceWaitTime", "writes are joined without a wait"},
		{!reflect.DeepEqual(cfg.ConvictionPolicy, usual.ConvictionPolicy), "ConvictionPolicy", "the session judges each node"},
		{!reflect.DeepEqual(cfg.ReconnectionPolicy, usual.ReconnectionPolicy), "ReconnectionPolicy", "the session never stops redialling"},
		{cfg.ReconnectInterval != usual.ReconnectInterval, "ReconnectInterval", "a lost node is dialled every few seconds at least"},
		{cfg.MaxRoutingKeyInfo != usual.MaxRoutingKeyInfo, "MaxRoutingKeyInfo", "routing is kept with each statement"},
		{cfg.IgnorePeerAddr, "IgnorePeerAddr", "nor has it any in gocql"},
		{cfg.Events != usual.Events, "Events", "the session polls"},
		{cfg.DefaultIdempotence, "DefaultIdempotence", "what is safe to repeat is inferred from each statement"},
		{cfg.SocketKeepalive > 0 && (cfg.Dialer != nil || cfg.HostDialer != nil), "SocketKeepalive", "it is for the default dialer"},
		{cfg.HostDialer != nil && cfg.Dialer != nil, "Dialer", "there is a HostDialer"},
		{cfg.HostDialer != nil && cfg.SslOpts != nil, "SslOpts", "TLS is left to the HostDialer"},
		{cfg.DisableInitialHostLookup && cfg.AddressTranslator != nil, "AddressTranslator", "only Hosts are dialled"},
		{TimeoutLimit != 0, "TimeoutLimit", "the session renews a silent connection"},
	} {
		if setting.changed {
			names = append(names, setting.name+" ("+setting.why+")")
		}
	}
	return names
}

func (cfg *ClusterConfig) dialer() session.Dialer {
	if cfg.Dialer != nil {
		return cfg.Dialer
	}
	return &net.Dialer{KeepAlive: max(cfg.SocketKeepalive, 0)}
}

// configureDriver sets only what the session leaves to gocql.
func (cfg *ClusterConfig) configureDriver(d *gocql.ClusterConfig) {
	d.CQLVersion, d.Compressor, d.AddressTranslator = cmp.Or(cfg.CQLVersion, d.CQLVersion), cfg.Compressor, cfg.AddressTranslator
	d.Authenticator, d.AuthProvider = cfg.Authenticator, cfg.AuthProvider
	d.ConnectObserver, d.FrameHeaderObserver = cfg.ConnectObserver, cfg.FrameHeaderObserver
	d.ConnectTimeout = min(cmp.Or(max(cfg.ConnectTimeout, 0), noConnectTimeout), noTimeout)
	d.MaxPreparedStmts = max(d.MaxPreparedStmts, cfg.MaxPreparedStmts)
}

// guardedTimeout is for Guarded's calls and for Close, which both need a bound.
func (cfg *ClusterConfig) guardedTimeout() time.Duration {
	if cfg.Timeout <= 0 {
		return NewCluster().Timeout
	}
	return min(max(cfg.Timeout, time.Millisecond), noTimeout)
}

// guardedLevel is zero, and so the session's default, for a level that does not suit both reads and writes.
func guardedLevel(c Consistency) (level session.Consistency) {
	if c == Any || level.UnmarshalText([]byte(c.String())) != nil || level == session.Serial || level == session.LocalSerial {
		return 0
	}
	return level
}
