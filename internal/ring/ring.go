// Package ring finds the replicas of a partition key, as Cassandra places them.
package ring

import (
	"cmp"
	"math/bits"
	"slices"
)

// A Node is a member of the cluster. One without tokens holds no data.
type Node struct {
	DC, Rack string
	Tokens   []int64
}

// A Ring maps tokens to their replicas in one DC. It is immutable, and safe to share.
// A nil Ring knows no replicas.
type Ring struct {
	ends     []int64 // range i is (ends[i-1], ends[i]], and range 0 wraps round
	replicas []int32 // width entries for each range, padded with noNode
	width    int
	// buckets[b] is the first range that ends in bucket b or later. There are more buckets than
	// ranges, so a lookup searches about one range however large the cluster is.
	buckets []uint32
	shift   int
}

const noNode = -1

// New builds the ring of replicas in dc. It returns nil when it cannot tell them: the strategy is
// unknown, or there are no tokens. Of nodes that claim the same token, the first has it.
func New(nodes []Node, r Replication, dc string) *Ring {
	if r.factors == nil {
		return nil
	}
	// SimpleStrategy sees neither DCs nor racks. The other treats each DC as a ring of its own.
	factor, byTopology := r.Factor(dc)
	if !byTopology {
		factor = r.factors[factorOption]
	}
	ends, owners := sortTokens(nodes, func(n Node) bool { return !byTopology || n.DC == dc })
	if len(ends) == 0 {
		return nil
	}
	p := newPlacer(nodes, owners, factor, byTopology)
	ring := &Ring{ends: ends, width: p.want, replicas: slices.Repeat([]int32{noNode}, len(ends)*p.want)}
	for i, replicas := range p.ranges(owners) {
		row := ring.replicas[i*ring.width:]
		for _, node := range replicas {
			if nodes[node].DC == dc {
				row[0], row = node, row[1:]
			}
		}
	}
	ring.index()
	return ring
}

// sortTokens returns the distinct tokens of the included nodes, in order, and the owner of each.
func sortTokens(nodes []Node, include func(Node) bool) (tokens []int64, owners []int32) {
	type claim struct {
		token int64
		node  int32
	}
	var claims []claim
	for i, node := range nodes {
		if include(node) {
			for _, token := range node.Tokens {
				claims = append(claims, claim{token, int32(i)})
			}
		}
	}
	slices.SortFunc(claims, func(a, b claim) int {
		return cmp.Or(cmp.Compare(a.token, b.token), cmp.Compare(a.node, b.node))
	})
	claims = slices.CompactFunc(claims, func(a, b claim) bool { return a.token == b.token })
	tokens, owners = make([]int64, len(claims)), make([]int32, len(claims))
	for i, c := range claims {
		tokens[i], owners[i] = c.token, c.node
	}
	return tokens, owners
}

func (r *Ring) index() {
	size := bits.Len(uint(len(r.ends)))
	r.shift = 64 - size
	r.buckets = make([]uint32, 1<<size+1)
	for _, end := range r.ends {
		r.buckets[r.bucket(end)+1]++
	}
	for b := 1; b < len(r.buckets); b++ {
		r.buckets[b] += r.buckets[b-1]
	}
}

// bucket returns the token's top bits, with the sign flipped so that buckets keep the tokens' order.
func (r *Ring) bucket(token int64) uint64 { return (uint64(token) ^ 1<<63) >> r.shift }

// Replicas returns the token's replicas in ring order, as indexes into the nodes given to [New].
// The slice is shared and must not be changed.
func (r *Ring) Replicas(token int64) []int32 {
	if r == nil {
		return nil
	}
	return r.row(r.rangeOf(token))
}

// RangeEnd returns the last token of the range that holds token, and whether that is known.
func (r *Ring) RangeEnd(token int64) (end int64, ok bool) {
	if r == nil {
		return 0, false
	}
	return r.ends[r.rangeOf(token)], true
}

func (r *Ring) rangeOf(token int64) int {
	b := r.bucket(token)
	first := int(r.buckets[b])
	i, _ := slices.BinarySearch(r.ends[first:r.buckets[b+1]], token)
	if i += first; i == len(r.ends) {
		i = 0
	}
	return i
}

func (r *Ring) row(i int) []int32 {
	start, end := i*r.width, (i+1)*r.width
	for end > start && r.replicas[end-1] == noNode {
		end--
	}
	return r.replicas[start:end:end]
}
