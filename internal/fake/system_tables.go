package fake

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/gocql/gocql"
)

const (
	releaseVersion = "5.0.0"
	cqlVersion     = "3.4.7"
	gossipPort     = 7000
)

// HostRow is what system.local or a peers table says of a node. A field
// that is set to its zero value is served as null.
type HostRow struct {
	Peer          string // the node-to-node IP address
	Address       string // the IP address advertised to clients
	Port          int
	DC, Rack      string
	HostID        string
	SchemaVersion string
	Tokens        []string
	Omit          bool // leave the row out
}

func (n *Node) hostRow(edit func(*HostRow)) HostRow {
	c := n.cluster
	c.mu.RLock()
	row := HostRow{
		Peer: n.ip.String(), Address: n.ip.String(), Port: c.cfg.Port, DC: n.dc, Rack: n.rack,
		HostID: n.hostID.String(), SchemaVersion: c.schemaVersion.String(), Tokens: n.Tokens(),
	}
	c.mu.RUnlock()
	if edit != nil {
		edit(&row)
	}
	return row
}

// hostVersion is all that can change in a node's unedited row.
type hostVersion struct {
	ip             netip.Addr
	hostID, schema gocql.UUID
}

type cachedRecords struct {
	version hostVersion
	records []record
}

// records returns the node's row, unless edit omits it. Every ping reads it, so it is cached.
func (n *Node) records(edit func(*HostRow)) []record {
	c := n.cluster
	if edit != nil {
		return c.hostRecords(n.hostRow(edit))
	}
	c.mu.RLock()
	version := hostVersion{n.ip, n.hostID, c.schemaVersion}
	c.mu.RUnlock()
	cached := n.cachedRecords.Load()
	if cached == nil || cached.version != version {
		cached = &cachedRecords{version, c.hostRecords(n.hostRow(nil))}
		n.cachedRecords.Store(cached)
	}
	return cached.records
}

// hostRecords returns a record that serves system.local and both peers tables.
func (c *Cluster) hostRecords(h HostRow) []record {
	if h.Omit {
		return nil
	}
	rec := record{
		"key": "local", "cluster_name": c.cfg.Name, "partitioner": c.cfg.Partitioner,
		"release_version": releaseVersion, "cql_version": cqlVersion,
		"peer": h.Peer, "broadcast_address": h.Peer, "listen_address": h.Peer, "peer_port": gossipPort,
		"rpc_address": h.Address, "native_address": h.Address, "rpc_port": h.Port, "native_port": h.Port,
		"data_center": h.DC, "rack": h.Rack, "host_id": h.HostID, "schema_version": h.SchemaVersion,
	}
	maps.DeleteFunc(rec, func(_ string, value any) bool { return value == "" || value == 0 })
	if len(h.Tokens) > 0 {
		rec["tokens"] = h.Tokens
	}
	return []record{rec}
}

type systemTable struct {
	columns []Column
	records func(asked *Node) []record
}

func (c *Cluster) systemTable(q *selection) (systemTable, bool) {
	host := func(own ...Column) []Column {
		return append(own, Col("data_center", Text), Col("host_id", UUID), Col("rack", Text),
			Col("release_version", Text), Col("schema_version", UUID), Col("tokens", Set(Text)))
	}
	switch q.keyspace + "." + q.table {
	case "system.local":
		return systemTable{host(Col("key", Text), Col("broadcast_address", Inet), Col("cluster_name", Text),
			Col("cql_version", Text), Col("listen_address", Inet), Col("partitioner", Text),
			Col("rpc_address", Inet), Col("rpc_port", Int)), c.localRecords}, true
	case "system.peers":
		return systemTable{host(Col("peer", Inet), Col("preferred_ip", Inet), Col("rpc_address", Inet)), c.peerRecords}, true
	case "system.peers_v2":
		return systemTable{host(Col("peer", Inet), Col("peer_port", Int), Col("native_address", Inet),
			Col("native_port", Int), Col("preferred_ip", Inet)), c.peerRecords}, !c.cfg.NoPeersV2
	case "system_schema.keyspaces":
		return systemTable{[]Column{Col("keyspace_name", Text), Col("durable_writes", Boolean),
			Col("replication", Map(Text, Text))}, c.keyspaceRecords}, true
	case "system_schema.tables":
		return systemTable{[]Column{Col("keyspace_name", Text), Col("table_name", Text)}, c.tableRecords}, true
	case "system_schema.columns":
		return systemTable{[]Column{Col("keyspace_name", Text), Col("table_name", Text), Col("column_name", Text),
			Col("clustering_order", Text), Col("kind", Text), Col("position", Int), Col("type", Text)}, c.columnRecords}, true
	}
	// The other schema tables are empty, so they can have any column asked for.
	empty := systemTable{[]Column{Col("keyspace_name", Text)}, func(*Node) []record { return nil }}
	for _, name := range q.columns {
		empty.columns = append(empty.columns, Col(name, Text))
	}
	for _, f := range q.filters {
		empty.columns = append(empty.columns, Col(f.column, Text))
	}
	return empty, q.keyspace == "system_schema"
}

func (c *Cluster) localRecords(asked *Node) []record {
	return asked.records(asked.faults.Load().editLocal)
}

func (c *Cluster) peerRecords(asked *Node) (records []record) {
	for _, n := range c.Nodes() {
		if n != asked {
			records = append(records, n.records(n.faults.Load().editPeer)...)
		}
	}
	return records
}

func (c *Cluster) keyspaceRecords(*Node) (records []record) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, name := range slices.Sorted(maps.Keys(c.keyspaces)) {
		records = append(records, record{"keyspace_name": name, "durable_writes": true, "replication": c.keyspaces[name].replication})
	}
	return records
}

func (c *Cluster) tables() (tables []Table) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, name := range slices.Sorted(maps.Keys(c.keyspaces)) {
		ks := c.keyspaces[name]
		for _, table := range slices.Sorted(maps.Keys(ks.tables)) {
			tables = append(tables, ks.tables[table])
		}
	}
	return tables
}

func (c *Cluster) tableRecords(*Node) (records []record) {
	for _, t := range c.tables() {
		records = append(records, record{"keyspace_name": t.Keyspace, "table_name": t.Name})
	}
	return records
}

func (c *Cluster) columnRecords(*Node) (records []record) {
	for _, t := range c.tables() {
		byName := map[string]record{}
		add := func(column Column, kind, order string, position int) {
			byName[column.Name] = record{
				"keyspace_name": t.Keyspace, "table_name": t.Name, "column_name": column.Name,
				"clustering_order": order, "kind": kind, "position": position, "type": cmp.Or(column.Declared, typeName(column.Type)),
			}
		}
		for i, column := range t.PartitionKey {
			add(column, "partition_key", "none", i)
		}
		for i, column := range t.Clustering {
			add(column, "clustering", "asc", i)
		}
		for _, column := range t.Regular {
			kind := "regular"
			if column.Static {
				kind = "static"
			}
			add(column, kind, "none", -1)
		}
		// Cassandra lists columns by name, not in the order of the key.
		for _, name := range slices.Sorted(maps.Keys(byName)) {
			records = append(records, byName[name])
		}
	}
	return records
}
