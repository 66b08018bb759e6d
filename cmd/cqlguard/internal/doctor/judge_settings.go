package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/session"
)

// judgeSettings holds the URL against the cluster.
func (r *Report) judgeSettings(s *survey) {
	c, cfg := s.cluster, s.cfg
	const subject = "the URL"
	choose := fmt.Sprintf("Use one of the cluster's datacenters, in the same case: %s.", strings.Join(c.dcs, ", "))
	switch {
	case c.localDC != "":
	case cfg.LocalDC == "":
		r.add(Fault, "settings", subject, "It has no dc, and the cluster has several datacenters.", "Add ?dc= with the nearest. "+choose)
	default:
		r.add(Fault, "settings", subject, fmt.Sprintf("Its dc is %q, which the cluster does not have.", cfg.LocalDC), choose)
	}
	for _, dc := range c.failover {
		if !slices.Contains(c.dcs, dc) {
			r.add(Fault, "settings", subject, fmt.Sprintf("Its failover names %q, which the cluster does not have.", dc), choose)
		} else if dc == c.localDC {
			r.add(Fault, "settings", subject, fmt.Sprintf("Its failover names %q, which is the local datacenter.", dc), "List only other datacenters.")
		}
	}
	for _, n := range r.Nodes {
		if cfg.ContactsOnly && c.localDC != "" && n.State == stateUp && n.DC != c.localDC {
			r.add(Fault, "settings", n.Address, fmt.Sprintf("It is in %s, and with discover=false a session refuses any host outside %s.", n.DC, c.localDC),
				"Keep only the hosts of one datacenter in the URL, and name that one in dc.")
		}
	}
	var racks []string
	for _, m := range c.members {
		if m.DC == c.localDC && !slices.Contains(racks, m.Rack) {
			racks = append(racks, m.Rack)
		}
	}
	if cfg.LocalRack != "" && c.localDC != "" && !slices.Contains(racks, cfg.LocalRack) {
		r.add(Fault, "settings", subject, fmt.Sprintf("Its rack is %q, which datacenter %s does not have.", cfg.LocalRack, c.localDC),
			fmt.Sprintf("Leave rack out, or use one of these, in the same case: %s.", strings.Join(racks, ", ")))
	}
	if level := cfg.Consistency; level != 0 && level != session.LocalQuorum {
		r.add(Note, "settings", subject, fmt.Sprintf("Its consistency is %v, but the quorum that is checked here is LOCAL_QUORUM.", level),
			"Allow for that: a level that needs more replicas survives fewer failures.")
	}

	needsLogin := false
	for _, e := range s.exams {
		needsLogin = needsLogin || e.loggingIn.Load()
	}
	if factor, simple := c.keyspaces["system_auth"].SimpleFactor(); needsLogin && simple && factor == 1 && len(c.members) > 1 {
		r.add(Warning, "replication", "system_auth", "Each role is stored on one node, so nobody can log in under it while that node is down.",
			"Use ALTER KEYSPACE to give system_auth NetworkTopologyStrategy with up to 3 replicas in each datacenter. Then run nodetool repair --full system_auth on each node.")
	}
}
