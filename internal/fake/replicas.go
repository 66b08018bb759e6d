package fake

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/ring"
)

// Quorums makes a request need its replicas. A replica is down while it is stopped,
// paused, silent or a black hole, and is as late as its [Node.Latency] and its backlog.
//
// A request with too few replicas times out until gossip has noticed them, and a write
// is applied all the same. After that it is refused as Unavailable, and does not run.
// Only the coordinator's DC is considered, so QUORUM is taken for LOCAL_QUORUM.
type Quorums struct {
	// Gossip is how long a node is down before its peers notice, unless it is
	// announced as [Down] sooner. The default is 10 s.
	Gossip time.Duration
	// ReadTimeout and WriteTimeout have Cassandra's defaults of 5 s and 2 s.
	ReadTimeout, WriteTimeout time.Duration
}

func (q *Quorums) gossip() time.Duration { return cmp.Or(q.Gossip, 10*time.Second) }

func (q *Quorums) timeout(r *Request) time.Duration {
	var set Quorums
	if q != nil {
		set = *q
	}
	if r.isRead() {
		return cmp.Or(set.ReadTimeout, 5*time.Second)
	}
	return cmp.Or(set.WriteTimeout, 2*time.Second)
}

// Token returns the token of a serialized partition key.
func Token(partitionKey []byte) int64 { return ring.Token(partitionKey) }

// token reports false if the request names no single partition.
func (r *Request) token() (int64, bool) {
	s := r.statement
	switch {
	case s.tokenLiteral != "":
		token, err := strconv.ParseInt(s.tokenLiteral, 10, 64)
		return token, err == nil
	case s.bindsToken && len(r.Values[0].Bytes) == 8:
		return int64(binary.BigEndian.Uint64(r.Values[0].Bytes)), true
	case len(s.PartitionKey) == 0:
		return 0, false
	case len(s.PartitionKey) == 1:
		return Token(r.Values[s.PartitionKey[0]].Bytes), true
	}
	var key []byte
	for _, i := range s.PartitionKey {
		key = ring.AppendComponent(key, r.Values[i].Bytes)
	}
	return Token(key), true
}

// placement is where one keyspace keeps its data in one DC.
type placement struct {
	ring  *ring.Ring
	nodes []*Node
}

type placementKey struct{ keyspace, dc string }

func (c *Cluster) placement(keyspace, dc string) placement {
	key := placementKey{keyspace, dc}
	c.mu.RLock()
	p, known := c.placements[key]
	c.mu.RUnlock()
	if known {
		return p
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	ks := c.keyspaces[keyspace]
	if ks == nil {
		return p
	}
	var members []ring.Node
	for _, n := range c.nodes {
		if n.removed {
			continue
		}
		member := ring.Node{DC: n.dc, Rack: n.rack}
		for _, text := range n.tokens {
			if token, err := strconv.ParseInt(text, 10, 64); err == nil {
				member.Tokens = append(member.Tokens, token)
			}
		}
		members, p.nodes = append(members, member), append(p.nodes, n)
	}
	p.ring = ring.New(members, ring.ParseReplication(ks.replication), dc)
	c.placements[key] = p
	return p
}

// Replicas returns the nodes of a DC that hold a token of a keyspace, in ring order.
func (c *Cluster) Replicas(keyspace, dc string, token int64) (replicas []*Node) {
	p := c.placement(keyspace, dc)
	for _, i := range p.ring.Replicas(token) {
		replicas = append(replicas, p.nodes[i])
	}
	return replicas
}

// required returns how many of a DC's replicas must answer.
func required(level gocql.Consistency, replicas int) int {
	switch level {
	case gocql.Any:
		return 0
	case gocql.One, gocql.LocalOne:
		return 1
	case gocql.Two:
		return 2
	case gocql.Three:
		return 3
	case gocql.All:
		return replicas
	}
	return replicas/2 + 1
}

// askReplicas returns what the state of its replicas does to a request that n coordinates.
func (n *Node) askReplicas(r *Request) outcome {
	quorums := n.cluster.cfg.Quorums
	if quorums == nil {
		return outcome{}
	}
	token, ok := r.token()
	if !ok {
		token = math.MinInt64 // where a scan of the whole table begins
	}
	p := n.cluster.placement(r.statement.Keyspace, n.dc)
	replicas := p.ring.Replicas(token)
	need := required(r.Consistency, len(replicas))
	if len(replicas) == 0 || need == 0 {
		return outcome{}
	}
	timeout, thoughtAlive := quorums.timeout(r), 0
	answers := make([]time.Duration, 0, 8)
	for _, i := range replicas {
		replica := p.nodes[i]
		f := replica.faults.Load()
		if !f.isDown() || !f.announcedDown && time.Since(f.downSince) < quorums.gossip() {
			thoughtAlive++
		}
		if replica == n {
			answers = append(answers, 0)
		} else if lag := f.latency + replica.Backlog(); !f.isDown() && lag < timeout {
			answers = append(answers, lag)
		}
	}
	switch {
	case thoughtAlive < need:
		return outcome{failure: ref(Unavailable(need, thoughtAlive)), refused: true}
	case len(answers) < need:
		return outcome{failure: ref(r.timedOut(len(answers), need)), delay: timeout}
	}
	slices.Sort(answers)
	return outcome{delay: answers[need-1]}
}
