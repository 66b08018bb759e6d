package detect

import (
	"math"
	"slices"
)

// Key is one of the probe's synthetic keys.
type Key struct {
	N        uint8
	Replicas []*HostDetector
}

// How much a replica's state adds to the risk that its keys have no quorum.
const (
	quorumErrorRisk = 1 // it lately failed a call, and a coordinator is usually a replica
	suspectRisk     = 2
	downRisk        = 4
)

// probeKeys chooses which key to probe.
type probeKeys []probeKey

type probeKey struct {
	Key
	risk         int
	quorumAtRisk bool // its healthy replicas are too few for a quorum
	replicasDown bool // so are those that answer at all
	askedRisk    int  // the lowest risk since it was asked for
	sinceAsked   int
	lost         bool // by its last probe
	succeeded    bool // its last probe did, since the pending key was first asked for
}

func newProbeKeys(keys []Key) probeKeys {
	r := make(probeKeys, len(keys))
	for i, key := range keys {
		r[i].Key = key
	}
	return r
}

func (r probeKeys) tick() {
	for i := range r {
		k, unhealthy, down := &r[i], 0, 0
		k.risk = 0
		for _, h := range k.Replicas {
			risk := h.risk()
			k.risk, unhealthy = k.risk+risk, unhealthy+count(risk >= suspectRisk)
			down += count(risk >= downRisk)
		}
		k.quorumAtRisk = unhealthy > 0 && 2*unhealthy >= len(k.Replicas)
		k.replicasDown = down > 0 && 2*down >= len(k.Replicas)
		k.askedRisk = min(k.askedRisk, k.risk)
		k.sinceAsked = min(k.sinceAsked+1, math.MaxInt32-1)
	}
}

// suspect reports whether k should be probed without delay.
func (k probeKey) suspect() bool { return k.lost || k.quorumAtRisk && k.risk > k.askedRisk }

func (r probeKeys) suspect() bool { return slices.ContainsFunc(r, probeKey.suspect) }

// The scores that ask can go by.
func anyKey(probeKey) int        { return 0 }
func riskiest(k probeKey) int    { return k.risk }
func safest(k probeKey) int      { return count(k.succeeded)*math.MaxInt16 - k.risk }
func mostSuspect(k probeKey) int { return count(k.suspect()) * (1 + k.risk) }

// ask takes the key with the highest score, and of equals the one that has waited longest.
func (r probeKeys) ask(score func(probeKey) int) uint8 {
	best := &r[0]
	for i, k := range r {
		if ahead := score(k) - score(*best); ahead > 0 || ahead == 0 && k.sinceAsked > best.sinceAsked {
			best = &r[i]
		}
	}
	best.sinceAsked, best.askedRisk, best.lost, best.succeeded = 0, best.risk, false, false
	return best.N
}

func (r probeKeys) record(n uint8, lost, succeeded bool) {
	if i := slices.IndexFunc(r, func(k probeKey) bool { return k.N == n }); i >= 0 {
		r[i].lost, r[i].succeeded = lost, succeeded
	}
}

func (r probeKeys) forgetSuccesses() {
	for i := range r {
		r[i].succeeded = false
	}
}

// failing reports whether more than silence speaks against a key: a coordinator's
// word, or the state of its replicas.
func (r probeKeys) failing(n uint8) bool {
	return slices.ContainsFunc(r, func(k probeKey) bool { return k.N == n && (k.lost || k.quorumAtRisk) })
}

func (r probeKeys) replicasDown() bool {
	return slices.ContainsFunc(r, func(k probeKey) bool { return k.replicasDown })
}

func (r probeKeys) allReplicasDown() bool {
	return !slices.ContainsFunc(r, func(k probeKey) bool { return !k.replicasDown })
}

func (r probeKeys) atRisk() bool {
	return slices.ContainsFunc(r, func(k probeKey) bool { return k.quorumAtRisk })
}
