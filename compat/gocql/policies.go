package gocql

import (
	"fmt"
	"sync/atomic"

	"github.com/hailocab/go-hostpool"
)

// HostSelectionPolicy says where this process is. The session chooses hosts itself, and takes
// only the datacenter and the rack from a policy. It refuses one that this package did not make.
type HostSelectionPolicy interface {
	HostStateNotifier
	SetPartitioner
	KeyspaceChanged(KeyspaceUpdateEvent)
	Init(*Session)
	IsLocal(host *HostInfo) bool
	Pick(ExecutableQuery) NextHost
}

// ExecutableQuery is a [*Query] or a [*Batch].
type ExecutableQuery interface {
	RetryableQuery
	GetRoutingKey() ([]byte, error)
	Keyspace() string
	Table() string
	IsIdempotent() bool
}

// place is a policy that names where this process is. Either name may be empty.
type place struct{ dc, rack string }

func (*place) AddHost(*HostInfo)                   {}
func (*place) RemoveHost(*HostInfo)                {}
func (*place) HostUp(*HostInfo)                    {}
func (*place) HostDown(*HostInfo)                  {}
func (*place) SetPartitioner(string)               {}
func (*place) KeyspaceChanged(KeyspaceUpdateEvent) {}
func (*place) Init(*Session)                       {}

// Pick offers no host, since the session does not ask a policy for one.
func (*place) Pick(ExecutableQuery) NextHost { return func() SelectedHost { return nil } }

func (p *place) IsLocal(host *HostInfo) bool {
	return (p.dc == "" || p.dc == host.DataCenter()) && (p.rack == "" || p.rack == host.Rack())
}

// RoundRobinHostPolicy names no datacenter. The session takes that of the first contact
// point which answers and holds replicas.
func RoundRobinHostPolicy() HostSelectionPolicy { return new(place) }

// DCAwareRoundRobinPolicy sends calls to localDC, and to others only while it has no usable node.
func DCAwareRoundRobinPolicy(localDC string) HostSelectionPolicy { return &place{dc: localDC} }

// RackAwareRoundRobinPolicy is [DCAwareRoundRobinPolicy], and prefers a healthy replica in localRack.
func RackAwareRoundRobinPolicy(localDC string, localRack string) HostSelectionPolicy {
	return &place{dc: localDC, rack: localRack}
}

type tokenAwareHostPolicy struct {
	HostSelectionPolicy
	remoteReplicasFirst bool
}

// TokenAwareHostPolicy stands for fallback. The session sends calls to replicas under every policy.
func TokenAwareHostPolicy(fallback HostSelectionPolicy, opts ...func(*tokenAwareHostPolicy)) HostSelectionPolicy {
	p := &tokenAwareHostPolicy{HostSelectionPolicy: fallback}
	for _, apply := range opts {
		apply(p)
	}
	return p
}

// ShuffleReplicas asks for what the session always does: it spreads calls over the replicas.
func ShuffleReplicas() func(*tokenAwareHostPolicy) { return func(*tokenAwareHostPolicy) {} }

// NonLocalReplicasFallback is replaced: any usable local node comes before a remote replica.
func NonLocalReplicasFallback() func(policy *tokenAwareHostPolicy) {
	return func(p *tokenAwareHostPolicy) { p.remoteReplicasFirst = true }
}

type hostPoolHostPolicy struct{ place }

// HostPoolHostPolicy is replaced, and the pool is not consulted. The session does the same job:
// it steers calls away from slow and failing nodes.
func HostPoolHostPolicy(hostpool.HostPool) HostSelectionPolicy { return new(hostPoolHostPolicy) }

type singleHostReadyPolicy struct {
	HostSelectionPolicy
	ready atomic.Bool
}

// SingleHostReadyPolicy stands for p. Under every policy, [NewSession] waits only briefly for
// more nodes once one is connected.
func SingleHostReadyPolicy(p HostSelectionPolicy) *singleHostReadyPolicy { //nolint:revive // gocql's signature
	return &singleHostReadyPolicy{HostSelectionPolicy: p}
}

// HostUp is called when a session has connected.
func (p *singleHostReadyPolicy) HostUp(host *HostInfo) {
	p.HostSelectionPolicy.HostUp(host)
	p.ready.Store(true)
}

// Ready reports whether a session with this policy has connected to a node.
func (p *singleHostReadyPolicy) Ready() bool {
	inner, asks := p.HostSelectionPolicy.(ReadyPolicy)
	return p.ready.Load() && (!asks || inner.Ready())
}

// readPolicy returns the place that a policy names, and the parts of it that are replaced.
func readPolicy(policy HostSelectionPolicy) (at place, replaced []string, err error) {
	switch p := policy.(type) {
	case nil:
		return place{}, nil, nil
	case *place:
		return *p, nil, nil
	case *hostPoolHostPolicy:
		return place{}, []string{"HostPoolHostPolicy (slow and failing nodes are avoided without it)"}, nil
	case *singleHostReadyPolicy:
		return readPolicy(p.HostSelectionPolicy)
	case *tokenAwareHostPolicy:
		if at, replaced, err = readPolicy(p.HostSelectionPolicy); p.remoteReplicasFirst {
			replaced = append(replaced, "NonLocalReplicasFallback (any usable local node comes before a remote replica)")
		}
		return at, replaced, err
	default:
		return place{}, nil, fmt.Errorf("PoolConfig.HostSelectionPolicy is a %T, but the session chooses hosts itself and would never call it: "+
			"name the datacenter with DCAwareRoundRobinPolicy, and rule nodes out with HostFilter", policy)
	}
}
