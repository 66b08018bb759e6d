package driver

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/cql"
)

// maxKeyspaces bounds the keyspaces whose tables are tracked. The tables of any
// others count as unlisted.
const maxKeyspaces = 256

// Catalog tracks the tables of the keyspaces that statements use, so that a statement
// is prepared again only when something that it uses has changed. It does no I/O:
// its owner reads the definitions. It is safe for concurrent use.
type Catalog struct {
	keyspace   string          // of statements that name none
	wantsRead  chan<- struct{} // signalled when a keyspace is first used
	generation atomic.Uint64   // grows whenever a statement's revision may have

	mu        sync.Mutex
	version   string // of the schema since its last change; empty before the first
	keyspaces map[string]*keyspaceState
	untracked keyspaceState
}

type keyspaceState struct {
	version   string // of the schema when the tables were read
	revisions uint64 // the highest so far
	tables    map[string]*tableState
	// unlisted stands for whatever system_schema has not described. Any schema
	// change may have changed that.
	unlisted tableState
}

type tableState struct {
	Definition
	revision uint64
	// behind lists the hosts that were not known to have the change when the revision
	// began. They may have prepared its statements with the old types.
	behind []string
}

// usedTable is a table that a statement depends on.
type usedTable struct {
	keyspace *keyspaceState
	*tableState
}

// NewCatalog returns an empty catalog. wantsRead needs room for one signal.
func NewCatalog(keyspace string, wantsRead chan<- struct{}) *Catalog {
	return &Catalog{keyspace: keyspace, wantsRead: wantsRead, keyspaces: make(map[string]*keyspaceState)}
}

// SchemaChanged tells of a change to anything, which the hosts in behind may not have yet.
func (c *Catalog) SchemaChanged(version string, behind []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.version = version
	c.reviseLocked(usedTable{&c.untracked, &c.untracked.unlisted}, behind)
	for _, k := range c.keyspaces {
		c.reviseLocked(usedTable{k, &k.unlisted}, behind)
	}
}

func (c *Catalog) reviseLocked(t usedTable, behind []string) {
	t.keyspace.revisions++
	t.revision, t.behind = t.keyspace.revisions, behind
	c.generation.Add(1)
}

// Unread returns the keyspaces that have not been read at this version of the schema.
func (c *Catalog) Unread(version string) (keyspaces []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, k := range c.keyspaces {
		if k.tables == nil || k.version != version {
			keyspaces = append(keyspaces, name)
		}
	}
	slices.Sort(keyspaces)
	return keyspaces
}

// Update takes the tables of a keyspace that Unread returned.
func (c *Catalog) Update(keyspace, version string, tables map[string]Definition, behind []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	k := c.keyspaces[keyspace]
	old := k.tables
	k.version, k.tables = version, make(map[string]*tableState, len(tables))
	for name, definition := range tables {
		t := old[name]
		if t == nil { // until now it was unlisted
			t = &tableState{definition, k.unlisted.revision, k.unlisted.behind}
		} else if t.digest != definition.digest {
			t.Definition = definition
			c.reviseLocked(usedTable{k, t}, behind)
		}
		k.tables[name] = t
	}
	c.generation.Add(1)
}

// MayHaveLagged reports whether a host may have prepared r before it had the last
// change to r's tables.
func (c *Catalog) MayHaveLagged(r *Request) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.usedByRequestLocked(r), func(t usedTable) bool { return len(t.behind) > 0 })
}

// CaughtUp begins a new revision of each of r's tables that a host was behind on,
// unless all such hosts still are.
func (c *Catalog) CaughtUp(r *Request, stillBehind []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	caughtUp := func(host string) bool { return !slices.Contains(stillBehind, host) }
	for _, t := range c.usedByRequestLocked(r) {
		if slices.ContainsFunc(t.behind, caughtUp) {
			c.reviseLocked(t, slices.DeleteFunc(slices.Clone(t.behind), caughtUp))
		}
	}
}

// rulesOutLists reports whether every column is known not to be a list that is not frozen.
// Definitions that were read before the last change to the schema prove nothing. Hosts that
// lag do not matter: a column becomes a list only in a new table, so they write to a dropped one.
func (c *Catalog) rulesOutLists(columns []cql.Column) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !slices.ContainsFunc(columns, func(column cql.Column) bool {
		keyspace := cmp.Or(column.Keyspace, c.keyspace)
		if keyspace == "" {
			return true
		}
		k := c.trackLocked(keyspace)
		t := k.tables[column.Table]
		return t == nil || c.version != "" && k.version != c.version || !slices.Contains(t.notLists, column.Name)
	})
}

// revision grows with each change to what s uses. metadata is nil if s has not been prepared.
func (c *Catalog) revision(s *Statement, metadata *preparedMetadata) (sum uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range c.appendUsedLocked(nil, s, metadata) {
		sum += t.revision
	}
	return sum
}

func (c *Catalog) usedByRequestLocked(r *Request) (used []usedTable) {
	for i := range r.entries {
		s := r.entries[i].statement
		used = c.appendUsedLocked(used, s, s.metadata.Load())
	}
	return used
}

// appendUsedLocked adds the table that s names, and those of its markers, which
// differ only in a BEGIN BATCH.
func (c *Catalog) appendUsedLocked(used []usedTable, s *Statement, metadata *preparedMetadata) []usedTable {
	use := func(marker gocql.ColumnInfo) {
		keyspace := cmp.Or(marker.Keyspace, s.Keyspace, c.keyspace)
		if keyspace == "" || keyspace == "system" || keyspace == "system_schema" {
			return
		}
		k := c.trackLocked(keyspace)
		t := k.tables[cmp.Or(marker.Table, s.Table)]
		if t == nil || !t.describesMarker(s, marker) {
			t = &k.unlisted
		}
		if !slices.Contains(used, usedTable{k, t}) {
			used = append(used, usedTable{k, t})
		}
	}
	use(gocql.ColumnInfo{})
	if metadata != nil {
		for _, param := range metadata.params {
			use(param)
		}
	}
	return used
}

func (c *Catalog) trackLocked(keyspace string) *keyspaceState {
	if k := c.keyspaces[keyspace]; k != nil {
		return k
	}
	if len(c.keyspaces) == maxKeyspaces {
		return &c.untracked
	}
	c.keyspaces[keyspace] = new(keyspaceState)
	select {
	case c.wantsRead <- struct{}{}:
	default:
	}
	return c.keyspaces[keyspace]
}
