package fake

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
)

const strategyPackage = "org.apache.cassandra.locator."

// Replication is a keyspace's replication, as system_schema.keyspaces shows it.
type Replication = map[string]string

// NetworkTopology returns NetworkTopologyStrategy with a factor per DC.
func NetworkTopology(factors map[string]int) Replication {
	r := Replication{"class": strategyPackage + "NetworkTopologyStrategy"}
	for dc, factor := range factors {
		r[dc] = strconv.Itoa(factor)
	}
	return r
}

// Simple returns SimpleStrategy with the given factor.
func Simple(factor int) Replication {
	return Replication{"class": strategyPackage + "SimpleStrategy", "replication_factor": strconv.Itoa(factor)}
}

// Table declares a table, which then shows in system_schema and answers probes.
type Table struct {
	Keyspace, Name                    string
	PartitionKey, Clustering, Regular []Column
}

func (t Table) columns() []Column { return slices.Concat(t.PartitionKey, t.Clustering, t.Regular) }

type keyspace struct {
	replication Replication
	tables      map[string]Table
}

func systemKeyspaces() map[string]*keyspace {
	local := Replication{"class": strategyPackage + "LocalStrategy"}
	return map[string]*keyspace{
		"system":        {replication: local, tables: map[string]Table{}},
		"system_schema": {replication: local, tables: map[string]Table{}},
	}
}

func isSystemKeyspace(name string) bool { return name == "system" || name == "system_schema" }

// SetKeyspace creates a keyspace or changes its replication. Like every
// change to the schema, it changes schema_version and pushes an event.
func (c *Cluster) SetKeyspace(name string, replication Replication) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change := Updated
	if c.keyspaces[name] == nil {
		c.keyspaces[name], change = &keyspace{tables: map[string]Table{}}, Created
	}
	c.keyspaces[name].replication = maps.Clone(replication)
	c.schemaChangedLocked(change, name, "")
}

// DropKeyspace drops a keyspace and its tables, if it exists.
func (c *Cluster) DropKeyspace(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.keyspaces[name] != nil {
		delete(c.keyspaces, name)
		c.schemaChangedLocked(Dropped, name, "")
	}
}

// SetTable creates or replaces a table in an existing keyspace.
func (c *Cluster) SetTable(t Table) error {
	if t.Name == "" || len(t.PartitionKey) == 0 {
		return fmt.Errorf("fake: table %q needs a Name and a PartitionKey", t.Name)
	}
	if err := validateColumns(t.columns()); err != nil {
		return fmt.Errorf("fake: table %q: %w", t.Name, err)
	}
	t.PartitionKey, t.Clustering, t.Regular = slices.Clone(t.PartitionKey), slices.Clone(t.Clustering), slices.Clone(t.Regular)
	c.mu.Lock()
	defer c.mu.Unlock()
	ks := c.keyspaces[t.Keyspace]
	if ks == nil {
		return fmt.Errorf("fake: table %q: keyspace %q does not exist; call SetKeyspace first", t.Name, t.Keyspace)
	}
	change := Created
	if _, exists := ks.tables[t.Name]; exists {
		change = Updated
	}
	ks.tables[t.Name] = t
	c.schemaChangedLocked(change, t.Keyspace, t.Name)
	return nil
}

// DropTable drops a table, if it exists.
func (c *Cluster) DropTable(keyspace, name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if ks := c.keyspaces[keyspace]; ks != nil && ks.tables[name].Name != "" {
		delete(ks.tables, name)
		c.schemaChangedLocked(Dropped, keyspace, name)
	}
}

func (c *Cluster) schemaChangedLocked(change Change, keyspace, table string) {
	c.schemaVersion = c.newUUIDLocked()
	clear(c.placements)
	pushLocked(c.nodes, schemaEvents, appendSchemaChange(nil, change, keyspace, table))
}
