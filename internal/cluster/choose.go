package cluster

import (
	"slices"

	"github.com/cqlguard/cqlguard/internal/detect"
)

// toleratedOrphans is by how many a host's abandoned requests may outnumber those that
// are waited for. Hedges leave a few for a moment, but lost replies add up.
const toleratedOrphans = 4

// Choose picks the host for an attempt, as [detect.Choose] does, but weighs what hosts have
// made of calls of its kind. A ready replica in the session's rack comes before the others.
// replicas is empty if the partition is not known, and any host of the rack then does.
func (dc *DC) Choose(replicas, tried []*Host, kind detect.Kind, turn uint64) (*Host, detect.Rank) {
	if len(dc.rack) > 0 {
		near := replicas
		if len(near) == 0 {
			near = dc.rack
		}
		h, rank := detect.ChooseBy(nil, near, tried, turn, func(h *Host) detect.Rank {
			if !h.preferred(turn) {
				return detect.Unreachable
			}
			return h.RankFor(kind, turn)
		})
		if rank == detect.Ready {
			return h, rank
		}
	}
	return detect.ChooseBy(replicas, dc.Hosts, tried, turn, func(h *Host) detect.Rank { return h.RankFor(kind, turn) })
}

func (h *Host) preferred(turn uint64) bool {
	conn := h.Conn()
	return h.detector.Preferred(turn) && conn.Alive() && conn.Orphans() <= conn.Running()+toleratedOrphans
}

// inRack returns those of hosts that are in the session's rack.
func inRack(hosts []*Host) []*Host {
	return slices.DeleteFunc(slices.Clone(hosts), func(h *Host) bool { return !h.detector.InRack() })
}
