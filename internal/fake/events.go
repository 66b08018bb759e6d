package fake

import (
	"net/netip"
	"slices"
)

// Event is news of a node that the others push to registered clients.
type Event string

// The events that [Node.Announce] can push.
const (
	Up          Event = "UP"
	Down        Event = "DOWN"
	NewNode     Event = "NEW_NODE"
	RemovedNode Event = "REMOVED_NODE"
	MovedNode   Event = "MOVED_NODE"
)

// Change is what happened to a keyspace or a table.
type Change string

// The changes to a schema.
const (
	Created Change = "CREATED"
	Updated Change = "UPDATED"
	Dropped Change = "DROPPED"
)

type eventType uint32

const (
	statusEvents eventType = 1 << iota
	topologyEvents
	schemaEvents
)

func (t eventType) String() string {
	switch t {
	case statusEvents:
		return "STATUS_CHANGE"
	case topologyEvents:
		return "TOPOLOGY_CHANGE"
	default:
		return "SCHEMA_CHANGE"
	}
}

func eventTypeNamed(name string) eventType {
	for t := statusEvents; t <= schemaEvents; t <<= 1 {
		if t.String() == name {
			return t
		}
	}
	return 0
}

// Announce makes every other node push an event about this one's advertised
// address, whether or not it is true.
func (n *Node) Announce(event Event) {
	if event == Down {
		n.change(func(f *faults) { f.announcedDown = true })
	}
	row := n.hostRow(n.faults.Load().editPeer)
	ip, err := netip.ParseAddr(row.Address)
	if err != nil {
		ip = n.address()
	}
	body := append(appendString(nil, string(event)), byte(ip.BitLen()/8))
	body = appendInt(append(body, ip.AsSlice()...), row.Port)
	typ := topologyEvents
	if event == Up || event == Down {
		typ = statusEvents
	}
	c := n.cluster
	c.mu.RLock()
	defer c.mu.RUnlock()
	pushLocked(slices.DeleteFunc(slices.Clone(c.nodes), func(other *Node) bool { return other == n }), typ, body)
}

func pushLocked(from []*Node, typ eventType, body []byte) {
	frame := endFrame(append(appendString(beginFrame(nil, 0, eventStream, opEvent), typ.String()), body...))
	for _, n := range from {
		f := n.faults.Load()
		for c := range n.conns {
			if eventType(c.events.Load())&typ != 0 && !c.dropsFrames(f) && !c.outbox.full() {
				c.outbox.put(frame, n.lag())
			}
		}
	}
}

func appendSchemaChange(b []byte, change Change, keyspace, table string) []byte {
	if table == "" {
		return appendStrings(b, string(change), "KEYSPACE", keyspace)
	}
	return appendStrings(b, string(change), "TABLE", keyspace, table)
}
