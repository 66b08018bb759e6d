package doctor

import (
	"fmt"
	"maps"
	"slices"

	"github.com/cqlguard/cqlguard/internal/ring"
)

// placement is where a keyspace keeps its replicas in one datacenter.
type placement struct {
	members []member // of the whole cluster
	dc      string
	nodes   int // in dc
	factor  int
	ring    *ring.Ring         // nil if the strategy or the partitioner is not known
	sets    map[string][]int32 // each distinct set of replicas, as indexes into members
}

func (c *cluster) place(replication ring.Replication, dc string) placement {
	p := placement{members: c.members, dc: dc, sets: make(map[string][]int32)}
	var byTopology bool
	if p.factor, byTopology = replication.Factor(dc); !byTopology {
		p.factor, _ = replication.SimpleFactor()
	}
	nodes := make([]ring.Node, len(c.members))
	for i, m := range c.members {
		if nodes[i] = m.Node.Node; m.DC == dc {
			p.nodes++
		}
	}
	if c.murmur3 && p.factor > 0 {
		p.ring = ring.New(nodes, replication, dc)
	}
	if p.ring == nil {
		return p
	}
	for _, n := range nodes {
		for _, token := range n.Tokens { // each ends a range
			set := p.ring.Replicas(token)
			p.sets[setKey(set)] = set
		}
	}
	return p
}

func setKey(set []int32) string { return fmt.Sprint(slices.Sorted(slices.Values(set))) }

func (p placement) quorum() int { return p.factor/2 + 1 }

// spare is how many replicas of set count beyond a quorum. It is negative if they are too few.
func (p placement) spare(set []int32, counts func(member) bool) int {
	n := -p.quorum()
	for _, i := range set {
		if counts(p.members[i]) {
			n++
		}
	}
	return n
}

// leastSpare is spare for the keys that are worst off.
func (p placement) leastSpare(counts func(member) bool) int {
	least := p.factor
	for _, set := range p.sets {
		least = min(least, p.spare(set, counts))
	}
	return least
}

func (p placement) racks() []Rack {
	byName := make(map[string]Rack)
	for _, m := range p.members {
		if m.DC == p.dc {
			byName[m.Rack] = Rack{Name: m.Rack, Nodes: byName[m.Rack].Nodes + 1}
		}
	}
	racks := make([]Rack, 0, len(byName))
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		rack, most := byName[name], 0
		for _, set := range p.sets {
			most = max(most, p.quorum()+p.spare(set, func(m member) bool { return m.Rack == name }))
		}
		if p.ring != nil {
			rack.Replicas = &most
		}
		racks = append(racks, rack)
	}
	return racks
}
