package suite

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cqlguard/cqlguard/integration/internal/soak"
	"github.com/cqlguard/cqlguard/internal/ring"
	"github.com/cqlguard/cqlguard/session"
)

// A partition is a key in the forms that CQL, nodetool and the ring each take.
type partition struct {
	table, where string
	values       []any
	text         string
	bytes        []byte
}

// partitions returns a key of each table. Half of a number's bytes are negative
// to Java, which is where Cassandra's hash departs from the standard one.
func partitions(random *rand.Rand) []partition {
	id := random.Int64()
	word := strings.Repeat("x", random.IntN(40)) + strconv.Itoa(random.IntN(1000))
	number := binary.BigEndian.AppendUint64(nil, uint64(id))
	return []partition{
		{"simple", "id = ?", []any{id}, fmt.Sprint(id), number},
		// The markers are not in the key's order.
		{"composite", "id = ? AND word = ?", []any{id, word}, fmt.Sprintf("%s:%d", word, id),
			ring.AppendComponent(ring.AppendComponent(nil, []byte(word)), number)},
	}
}

// readRing builds the ring of two replicas from each node's own tokens, and
// returns it with the addresses that nodetool knows the nodes by.
func readRing(t *testing.T, r *rig) (*ring.Ring, []string) {
	var nodes []ring.Node
	var addrs []string
	for _, n := range r.Nodes() {
		direct, err := n.Session(t.Context())
		must(t, err)
		var node ring.Node
		var tokens []string
		var addr string
		err = direct.Query(`SELECT data_center, rack, tokens, broadcast_address FROM system.local`).Scan(&node.DC, &node.Rack, &tokens, &addr)
		direct.Close()
		must(t, err)
		for _, text := range tokens {
			token, err := strconv.ParseInt(text, 10, 64)
			must(t, err)
			node.Tokens = append(node.Tokens, token)
		}
		nodes, addrs = append(nodes, node), append(addrs, addr)
	}
	replication := ring.ParseReplication(map[string]string{"class": "org.apache.cassandra.locator.NetworkTopologyStrategy", localDC: "2"})
	return ring.New(nodes, replication, localDC), addrs
}

func TestRing(t *testing.T) {
	r := use(t, oneDC)
	ctx, cfg := t.Context(), r.calmConfig(t)
	cfg.Keyspace = r.name("pairs")
	must(t, r.CreateKeyspace(ctx, cfg.Keyspace, map[string]int{localDC: 2}))
	must(t, r.Exec(ctx,
		`CREATE TABLE `+cfg.Keyspace+`.simple (id bigint PRIMARY KEY, v int)`,
		`CREATE TABLE `+cfg.Keyspace+`.composite (word text, id bigint, v int, PRIMARY KEY ((word, id)))`))
	s := open(t, cfg)
	tokens, addrs := readRing(t, r)
	random := rand.New(rand.NewPCG(1, 2))
	write := func(p partition) error {
		return s.Query(`UPDATE `+p.table+` SET v = 1 WHERE `+p.where, p.values...).Exec(ctx)
	}

	t.Run("replicas match nodetool", func(t *testing.T) {
		for range soak.Pick(2, 25) {
			for _, p := range partitions(random) {
				output, err := r.Nodes()[0].Nodetool(ctx, "getendpoints", cfg.Keyspace, p.table, p.text)
				must(t, err)
				var got []string
				for _, i := range tokens.Replicas(ring.Token(p.bytes)) {
					got = append(got, addrs[i])
				}
				wantEqual(t, got, strings.Fields(output))
			}
		}
	})
	t.Run("tokens match CQL", func(t *testing.T) {
		columns := map[string]string{"simple": "id", "composite": "word, id"}
		for range soak.Pick(100, 5000) {
			for _, p := range partitions(random) {
				must(t, write(p))
				wantOne(t, s.Query(`SELECT token(`+columns[p.table]+`) FROM `+p.table+` WHERE `+p.where, p.values...), ring.Token(p.bytes))
			}
		}
	})

	// strays makes calls of one key each, and counts those that reach a node
	// without a replica. It counts batches, since probes are never sent as one.
	strays := func(t *testing.T, rounds int) (count int) {
		for range rounds {
			for _, p := range partitions(random) {
				replicas := tokens.Replicas(ring.Token(p.bytes))
				var other int32
				for slices.Contains(replicas, other) {
					other++
				}
				node := r.Nodes()[other].Proxy()
				before := node.Stats().Batches
				must(t, s.Batch(session.UnloggedBatch, s.Query(`UPDATE `+p.table+` SET v = 1 WHERE `+p.where, p.values...)).Exec(ctx))
				count += node.Stats().Batches - before
			}
		}
		return count
	}
	t.Run("calls go to replicas", func(t *testing.T) {
		// A replica that stalls is rightly passed over. Blind routing strays 67 times.
		if n := strays(t, 100); n > 10 {
			t.Errorf("%d of 200 calls went to a node with no replica", n)
		}
	})
	t.Run("routing follows a change of replication", func(t *testing.T) {
		// It only writes, because new replicas lack the old data until a repair.
		load := startLoad(t, func(ctx context.Context, worker, round int) error {
			return s.Query(`UPDATE simple SET v = ? WHERE id = ?`, worker, round).Exec(ctx)
		})
		must(t, r.Exec(ctx, `ALTER KEYSPACE `+cfg.Keyspace+` WITH replication = {'class': 'NetworkTopologyStrategy', '`+localDC+`': 3}`))
		eventually(t, "the third replica gets its share", func() bool { return strays(t, 20) >= 8 })
		load.wantNoFailure(t)
	})
}
