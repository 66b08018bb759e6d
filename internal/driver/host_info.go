package driver

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/gocql/gocql"
)

// Details are the parts of a node's row that only the user's hooks read.
type Details struct {
	Partitioner, Version, DSEVersion, Workload string
	Peer, Broadcast, Listen, Preferred         string   // addresses
	Tokens                                     []string // of any partitioner
}

// SameAs reports whether two rows show a node unchanged. It passes over the columns that
// depend on whether the node described itself or a peer did.
func (n Node) SameAs(other Node) bool {
	return n.ID == other.ID && n.IP == other.IP && n.DC == other.DC && n.Rack == other.Rack &&
		n.Details.Version == other.Details.Version && slices.Equal(n.Details.Tokens, other.Details.Tokens)
}

// HostInfo describes n, which is dialled at target, as gocql's discovery would.
func (n Node) HostInfo(target Target) *gocql.HostInfo {
	name, digits, _ := net.SplitHostPort(target.Addr)
	port, _ := strconv.Atoi(digits)
	ip, _ := netip.ParseAddr(name)
	if !ip.IsValid() || ip.IsUnspecified() {
		ip = n.IP
	}
	if !ip.IsValid() { // ConnectAddress panics without one
		ip = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	if target.Name != "" {
		name = target.Name
	}

	host, d := new(gocql.HostInfo), n.Details
	version := host.Version()
	_ = version.Set(d.Version) // one that cannot be read stays zero
	for field, value := range map[string]any{
		"hostname": name, "connectAddress": net.IP(ip.AsSlice()), "port": port, "rpcAddress": net.IP(n.IP.AsSlice()),
		"peer": net.ParseIP(d.Peer), "broadcastAddress": net.ParseIP(d.Broadcast),
		"listenAddress": net.ParseIP(d.Listen), "preferredIP": net.ParseIP(d.Preferred),
		"dataCenter": n.DC, "rack": n.Rack, "hostId": n.ID, "clusterName": n.Cluster, "partitioner": d.Partitioner,
		"version": version, "dseVersion": d.DSEVersion, "workload": d.Workload, "tokens": d.Tokens, "state": gocql.NodeUp,
	} {
		setHostField(host, field, value)
	}
	return host
}

// described returns t with an Info.
func (t Target) described() Target {
	if t.Info == nil {
		t.Info = Node{}.HostInfo(t)
	}
	return t
}

// attachObservers has the user's observers of frames and streams shown the node as we know it.
func (h *gocqlHooks) attachObservers(cfg *gocql.ClusterConfig, streams gocql.StreamObserver) {
	if theirs := cfg.FrameHeaderObserver; theirs != nil {
		cfg.FrameHeaderObserver = frameObserver{theirs, h}
	}
	if streams != nil {
		cfg.StreamObserver = streamObservers{cfg.StreamObserver, streams, h}
	}
}

type frameObserver struct {
	theirs gocql.FrameHeaderObserver
	hooks  *gocqlHooks
}

func (o frameObserver) ObserveFrameHeader(ctx context.Context, frame gocql.ObservedFrameHeader) {
	frame.Host = o.hooks.shown.Load()
	o.theirs.ObserveFrameHeader(ctx, frame)
}

// streamObservers is needed because gocql takes only one, and ours counts the requests.
type streamObservers struct {
	ours, theirs gocql.StreamObserver
	hooks        *gocqlHooks
}

func (o streamObservers) StreamContext(ctx context.Context) gocql.StreamObserverContext {
	ours, theirs := o.ours.StreamContext(ctx), o.theirs.StreamContext(ctx)
	if theirs == nil {
		return ours
	}
	return observedStream{ours, theirs, gocql.ObservedStream{Host: o.hooks.shown.Load()}}
}

type observedStream struct {
	ours, theirs gocql.StreamObserverContext
	shown        gocql.ObservedStream
}

func (s observedStream) StreamStarted(o gocql.ObservedStream) {
	s.ours.StreamStarted(o)
	s.theirs.StreamStarted(s.shown)
}

func (s observedStream) StreamFinished(o gocql.ObservedStream) {
	s.ours.StreamFinished(o)
	s.theirs.StreamFinished(s.shown)
}

func (s observedStream) StreamAbandoned(o gocql.ObservedStream) {
	s.ours.StreamAbandoned(o)
	s.theirs.StreamAbandoned(s.shown)
}
