package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/cqlguard/cqlguard/integration/internal/child"
	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/coordinator"
	"github.com/cqlguard/cqlguard/integration/internal/maven"
)

const dc = "ORD"

type narayana struct {
	*coordinator.Member
	dir string
}

func startNarayana(ctx context.Context) (*narayana, error) {
	addr, err := child.FreeAddr()
	if err != nil {
		return nil, err
	}
	ip, port, _ := net.SplitHostPort(addr) // a listener's address always splits
	cmd, err := maven.Java(ctx, "narayana/Serve.java", ip, port)
	if err != nil {
		return nil, err
	}
	// Its store goes on the same disk as Cassandra's. The usual temporary folder
	// may be in memory, where a sync is free.
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	if cmd.Dir, err = os.MkdirTemp(cache, "cqlguard-narayana-"); err != nil {
		return nil, err
	}
	member, err := coordinator.Launch(ctx, cmd, addr, "/lra-coordinator")
	if err != nil {
		os.RemoveAll(cmd.Dir)
		return nil, err
	}
	return &narayana{member, cmd.Dir}, nil
}

// store returns the settings that Serve.java found in force.
func (n *narayana) store() string {
	_, rest, _ := strings.Cut(n.Log(), "store: ")
	line, _, _ := strings.Cut(rest, "\n")
	return line
}

func (n *narayana) close() {
	n.Kill()
	os.RemoveAll(n.dir)
}

type cassandra struct{ *cluster.Cluster }

// startCassandra starts nodes that, like Narayana, sync a write before they acknowledge it.
func startCassandra(ctx context.Context, nodes int, paxos string) (cassandra, error) {
	c, err := cluster.Start(ctx, cluster.Options{
		DCs:     []cluster.DC{{Name: dc, Nodes: nodes}},
		HeapMiB: 1024,
		YAML:    map[string]string{"commitlog_sync": "batch", "commitlog_sync_period": "0ms", "paxos_variant": paxos},
	})
	return cassandra{c}, err
}

// newKeyspace makes one with a replica on every node, and returns a member's options for it.
func (c cassandra) newKeyspace(ctx context.Context, name string) (coordinator.Options, error) {
	err := c.CreateKeyspace(ctx, name, map[string]int{dc: len(c.Nodes())})
	return coordinator.Options{Cassandra: c.KeyspaceURL(name)}, err
}

// store returns the settings that the first node has in force.
func (c cassandra) store(ctx context.Context) (string, error) {
	session, err := c.Nodes()[0].Session(ctx)
	if err != nil {
		return "", err
	}
	defer session.Close()
	description := "Cassandra " + c.Version()
	for _, name := range []string{"commitlog_sync", "paxos_variant"} {
		var value string
		if err := session.Query(`SELECT value FROM system_views.settings WHERE name = ?`, name).WithContext(ctx).Scan(&value); err != nil {
			return "", fmt.Errorf("read the setting %s: %w", name, err)
		}
		description += ", " + name + "=" + value
	}
	return description, nil
}

// mostTombstones returns the most that a recent read of the keyspace met on the first node.
func (c cassandra) mostTombstones(ctx context.Context, keyspace string) (float64, error) {
	session, err := c.Nodes()[0].Session(ctx)
	if err != nil {
		return 0, err
	}
	defer session.Close()
	var reads int64
	var most float64
	err = session.Query(`SELECT sum(count), max(max) FROM system_views.tombstones_per_read WHERE keyspace_name = ? ALLOW FILTERING`, keyspace).
		WithContext(ctx).Scan(&reads, &most)
	switch {
	case err != nil:
		return 0, fmt.Errorf("count tombstones: %w", err)
	case reads == 0:
		return 0, fmt.Errorf("count tombstones: the node knows of no read of %s", keyspace)
	}
	return most, nil
}
