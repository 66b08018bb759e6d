package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/codec"
	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/ring"
)

// Node is one row of system.local or of a peers table. Any field may be empty.
type Node struct {
	ring.Node
	ID      string
	IP      netip.Addr // as advertised to clients
	Port    int
	Schema  string
	Cluster string // known only for the local node
	Murmur3 bool   // likewise
	Details Details
}

// nodeRow has the columns of all three tables, which also vary by version.
type nodeRow struct {
	HostID, SchemaVersion    gocql.UUID
	DataCenter, Rack         string
	ClusterName, Partitioner string
	RPCAddress               string
	NativeAddress            string
	RPCPort, NativePort      int
	Peer                     string
	Tokens                   []string

	ReleaseVersion, DSEVersion, Workload         string
	BroadcastAddress, ListenAddress, PreferredIP string
}

func (r nodeRow) node() Node {
	n := Node{
		Node:    ring.Node{DC: r.DataCenter, Rack: r.Rack},
		ID:      uuidText(r.HostID),
		Port:    cmp.Or(r.NativePort, r.RPCPort),
		Schema:  uuidText(r.SchemaVersion),
		Cluster: r.ClusterName,
		Murmur3: strings.HasSuffix(r.Partitioner, "Murmur3Partitioner"),
		Details: Details{
			Partitioner: r.Partitioner, Version: r.ReleaseVersion, DSEVersion: r.DSEVersion, Workload: r.Workload,
			Peer: r.Peer, Broadcast: r.BroadcastAddress, Listen: r.ListenAddress, Preferred: r.PreferredIP, Tokens: r.Tokens,
		},
	}
	ip, _ := netip.ParseAddr(cmp.Or(r.NativeAddress, r.RPCAddress))
	if ip.IsUnspecified() { // it listens on every interface, so on its gossip address too
		ip, _ = netip.ParseAddr(r.Peer)
	}
	if !ip.IsUnspecified() {
		n.IP = ip.Unmap()
	}
	for _, text := range r.Tokens {
		token, _ := strconv.ParseInt(text, 10, 64) // only Murmur3's are used, and those parse
		n.Tokens = append(n.Tokens, token)
	}
	return n
}

func uuidText(id gocql.UUID) string {
	if id == (gocql.UUID{}) {
		return ""
	}
	return id.String()
}

// readSystem reads a whole system table. ONE is a level that hosted services accept too.
func readSystem[T any](ctx context.Context, c *Conn, text string, args ...any) ([]T, error) {
	dialer := c.hooks.dialer
	statement, err := dialer.systemStatements.Get(text)
	if err != nil {
		return nil, err
	}
	request := Request{Header: Header{Consistency: One}}
	request.Add(statement, args, false)
	result := c.Do(ctx, &request)
	if result.Failure != detect.None {
		return nil, fmt.Errorf("read %s.%s: %w", statement.Keyspace, statement.Table, result.Err)
	}
	var (
		page   = codec.Page{Cache: &dialer.systemLayouts}
		rows   = make([]T, result.Rows.NumRows())
		mapper = codec.NewMapper[T](&dialer.systemLayouts, true)
	)
	page.Reset(result.Rows)
	for i := 0; page.Next(); i++ {
		if err := mapper.Map(&page, &rows[i]); err != nil {
			return nil, fmt.Errorf("read %s.%s: %w", statement.Keyspace, statement.Table, err)
		}
	}
	return rows, page.Err()
}

func (c *Conn) readNode(ctx context.Context, text string) (Node, error) {
	rows, err := readSystem[nodeRow](ctx, c, text)
	if len(rows) == 0 {
		return Node{}, cmp.Or(err, errors.New("system.local is empty"))
	}
	return rows[0].node(), err
}

// ReadLocal returns what the node says of itself.
func (c *Conn) ReadLocal(ctx context.Context) (Node, error) {
	return c.readNode(ctx, "SELECT * FROM system.local WHERE key='local'")
}

// Ping asks the node for its schema version, which involves no other node.
func (c *Conn) Ping(ctx context.Context) (schema string, err error) {
	n, err := c.readNode(ctx, "SELECT schema_version FROM system.local WHERE key='local'")
	return n.Schema, err
}

// ReadPeers returns what the node says of the others.
func (c *Conn) ReadPeers(ctx context.Context) ([]Node, error) {
	rows, err := readSystem[nodeRow](ctx, c, "SELECT * FROM system.peers_v2")
	// It came with Cassandra 4.0, and other servers lack it. A node that is only
	// busy must not be asked for the older table, which has no ports.
	if code := serverCode(err); code == gocql.ErrCodeServer || code >= 0 && serverFailure(code, err).NonRetryable() {
		rows, err = readSystem[nodeRow](ctx, c, "SELECT * FROM system.peers")
	}
	peers := make([]Node, len(rows))
	for i, row := range rows {
		peers[i] = row.node()
	}
	return peers, err
}

// ReadKeyspaces returns the replication of each keyspace.
func (c *Conn) ReadKeyspaces(ctx context.Context) (map[string]ring.Replication, error) {
	type row struct {
		KeyspaceName string
		Replication  map[string]string
	}
	rows, err := readSystem[row](ctx, c, "SELECT * FROM system_schema.keyspaces")
	keyspaces := make(map[string]ring.Replication, len(rows))
	for _, r := range rows {
		keyspaces[r.KeyspaceName] = ring.ParseReplication(r.Replication)
	}
	return keyspaces, err
}

// ReadClock returns the time on the node, to the millisecond.
func (c *Conn) ReadClock(ctx context.Context) (time.Time, error) {
	rows, err := readSystem[struct{ Clock time.Time }](ctx, c, "SELECT toTimestamp(now()) AS clock FROM system.local")
	if len(rows) == 0 {
		return time.Time{}, cmp.Or(err, errors.New("system.local is empty"))
	}
	return rows[0].Clock, err
}
