package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/cli"
	"github.com/cqlguard/cqlguard/internal/driver"
)

const (
	usualFactor = 3
	thenRepair  = " Then run nodetool repair --full on each node."
)

func (r *Report) judgeKeyspace(ctx context.Context, s *survey) {
	c, name := s.cluster, s.cfg.Keyspace
	replication, exists := c.keyspaces[name]
	if !exists {
		r.judgeMissingKeyspace(c, name)
		return
	}
	r.Keyspace = &Keyspace{Name: name, Replication: replication.String()}
	_, simple := replication.SimpleFactor()
	if simple && len(c.members) > 1 {
		severity := Note
		if len(c.dcs) > 1 {
			severity = Warning
		}
		r.add(severity, "replication", name, "It uses SimpleStrategy, which places replicas with no regard for datacenters or racks.",
			"Use ALTER KEYSPACE to change it to NetworkTopologyStrategy."+thenRepair)
	}

	var trying sync.WaitGroup
	placements, trials := make([]placement, len(c.dcs)), make([]trial, len(c.dcs))
	for i, dc := range c.dcs {
		if placements[i] = c.place(replication, dc); c.use(dc) != useNone {
			trying.Go(func() { trials[i] = tryQuorum(ctx, s.coordinators(dc), name, placements[i], s.seemsUp) })
		}
	}
	trying.Wait()

	for i, p := range placements {
		dc := Datacenter{Name: p.dc, Use: c.use(p.dc), Replicas: p.factor, Racks: p.racks(), Quorum: quorumUnchecked}
		if simple && p.ring != nil {
			dc.Replicas = p.quorum() + p.leastSpare(everyone)
		}
		if dc.Use != useNone {
			subject := name + " in " + p.dc
			if _, byTopology := replication.Factor(p.dc); r.judgeReplicas(subject, &dc, p, byTopology) {
				r.judgeQuorum(subject, &dc, p, trials[i], s.seemsUp)
			}
		}
		r.Keyspace.DCs = append(r.Keyspace.DCs, dc)
	}
}

func (r *Report) judgeMissingKeyspace(c *cluster, name string) {
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(c.keyspaces)), func(k string) bool { return k == "system" || strings.HasPrefix(k, "system_") })
	known := "The cluster has only its own keyspaces."
	if len(others) > 0 {
		known = fmt.Sprintf("The cluster has: %s.", strings.Join(others[:min(len(others), 20)], ", "))
	}
	if name == "" {
		r.add(Note, "keyspace", "the URL", "It names no keyspace, so replicas, quorum and tombstones were not checked. "+known,
			"Add the keyspace, as in cassandra://host/keyspace.")
		return
	}
	r.add(Fault, "keyspace", name, "It does not exist. "+known,
		"Correct the name, whose case matters, or give cqlguard exec this statement: "+cli.CreateKeyspace(name, min(usualFactor, len(c.members))))
}

// seemsUp is false for a node that was dialled and cannot be used.
func (s *survey) seemsUp(m member) bool {
	e := s.exams[m.addr]
	return e == nil || s.serves(e)
}

// serves is false too for a node of another cluster, which may have taken a member's address.
func (s *survey) serves(e *exam) bool { return e.err == nil && e.conn.Local.Cluster == s.cluster.name }

func everyone(member) bool { return true }

// coordinators returns the connections to the nodes of dc that serve.
func (s *survey) coordinators(dc string) (conns []*driver.Conn) {
	for _, addr := range slices.Sorted(maps.Keys(s.exams)) {
		if e := s.exams[addr]; s.serves(e) && e.conn.Local.DC == dc {
			conns = append(conns, e.conn)
		}
	}
	return conns
}

// consequence says what a missing quorum in dc means.
func consequence(dc *Datacenter) string {
	if dc.Use == useFailover {
		return " This datacenter could not serve after a failover."
	}
	return " Reads and writes at LOCAL_QUORUM fail."
}

// judgeReplicas looks at what is wrong while every node is up, and reports whether a quorum is possible.
func (r *Report) judgeReplicas(subject string, dc *Datacenter, p placement, byTopology bool) bool {
	alter := fmt.Sprintf("Use ALTER KEYSPACE to give it NetworkTopologyStrategy with %s in %s.%s", cli.Count(min(usualFactor, p.nodes), "replica"), p.dc, thenRepair)
	switch spare := p.leastSpare(everyone); {
	case byTopology && p.factor == 0:
		dc.Quorum = quorumMissing
		r.add(Fault, "replication", subject, "It has no replicas there, so a session with this URL does not open.", alter+" Or take the datacenter out of the URL.")
	case p.ring == nil:
		r.add(Note, "replication", subject, "Its strategy or the cluster's partitioner is not a usual one, so the replicas were not counted.",
			"Use nodetool status with the keyspace's name to see them.")
	case spare < 0:
		dc.Quorum = quorumMissing
		r.add(Fault, "quorum", subject, fmt.Sprintf("A quorum is %d of its %s, but some keys have only %d there, even with every node up.%s",
			p.quorum(), cli.Count(p.factor, "replica"), p.quorum()+spare, consequence(dc)), alter)
	case len(p.members) == 1:
		r.add(Note, "replication", subject, "The cluster is one node, so it stops when that node does.", "Nothing, for development. In production, use 3 nodes and 3 replicas.")
	case p.factor > p.nodes:
		r.add(Warning, "replication", subject, fmt.Sprintf("It asks for %d replicas of %s, so a quorum is harder to reach than it need be.", p.factor, cli.Count(p.nodes, "node")),
			"Add nodes, or lower the number. "+alter)
	case spare == 0:
		if p.nodes < usualFactor {
			alter = fmt.Sprintf("Grow %s to %d nodes, and use ALTER KEYSPACE to give it %d replicas there.%s", p.dc, usualFactor, usualFactor, thenRepair)
		}
		r.add(Warning, "replication", subject, fmt.Sprintf("With %s, a quorum needs all that there are, so one restart makes calls fail.", cli.Count(p.factor, "replica")), alter)
	case len(dc.Racks) > 1:
		for _, rack := range dc.Racks {
			if p.leastSpare(func(m member) bool { return m.Rack != rack.Name }) < 0 {
				r.add(Warning, "racks", p.dc+"/"+rack.Name, "This rack holds so many replicas of some keys that they lose their quorum if it fails.",
					"Spread the nodes evenly over at least 3 racks, with NetworkTopologyStrategy. A node changes rack only by being replaced.")
			}
		}
	}
	return dc.Quorum != quorumMissing
}

// judgeQuorum says whether a quorum holds now. Real reads outweigh what could be dialled.
func (r *Report) judgeQuorum(subject string, dc *Datacenter, p placement, t trial, up func(member) bool) {
	const cure = "Run nodetool status, and start the nodes that are DN. If all are running, check the network between them, and look for overload."
	for _, addr := range t.cutOff {
		r.add(Warning, "quorum", addr, "Reads that need a quorum fail through this node and work through another, so it seems cut off from its peers.",
			"Run nodetool status and nodetool statusgossip on it, and check its network to the other nodes.")
	}
	unproven := false // some keys seem short of replicas, and no read shows otherwise
	for key, set := range p.sets {
		unproven = unproven || p.spare(set, up) < 0 && !t.served[key]
	}
	switch {
	case t.denied != nil:
		dc.Quorum = quorumMissing
		r.add(Fault, "quorum", subject, sentence("A read that needs a quorum failed: "+cause(t.denied))+consequence(dc), cure)
		return
	case errors.Is(t.skipped, errNoCoordinator):
		dc.Quorum = quorumMissing
		r.add(Fault, "quorum", subject, sentence(t.skipped.Error())+consequence(dc), "Cure the faults of its nodes first.")
		return
	case unproven:
		dc.Quorum = quorumUnknown
		r.add(Fault, "quorum", subject, "Too few replicas of some keys can be reached from here, and no read could show that they still serve their peers.", cure)
		return
	case t.skipped != nil:
		r.add(Note, "quorum", subject, sentence("The quorum was judged only by the nodes that answer, because no read could be tried: "+cause(t.skipped)),
			"Run doctor again when the role can read a table of the keyspace.")
	}
	if dc.Quorum = quorumHolds; p.ring == nil {
		if t.skipped != nil {
			dc.Quorum = quorumUnknown
		}
		return
	}
	dc.CanLose = new(max(0, p.leastSpare(up)))
	if *dc.CanLose == 0 && p.leastSpare(everyone) > 0 {
		r.add(Warning, "quorum", subject, "The quorum holds, but if the nodes that cannot be used from here are down, one more failure ends it.",
			"Restart no other node until those are back.")
	}
}
