package driver

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/codec"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/detect"
)

// A session remembers at most MaxStatements, with maxStatementBytes of text.
const (
	MaxStatements     = 1000
	maxStatementBytes = 4 << 20
)

// Statement is a parsed statement and what has been learnt by running it.
type Statement struct {
	*cql.Statement
	Warned atomic.Bool // the server has warned of it

	classes  detect.RequestClasses
	metadata atomic.Pointer[preparedMetadata]
	revised  atomic.Pointer[revision]
	judged   atomic.Pointer[verdict]
	used     flag
}

// preparedMetadata is what a node said of a statement when it prepared it.
type preparedMetadata struct {
	params      []gocql.ColumnInfo
	key         []int // the params that make the partition key, if all of it is bound
	idempotent  bool  // if none of unlessLists is a list that is not frozen
	unlessLists []cql.Column
}

// Parse reads a statement that is not worth caching.
func Parse(text string) (*Statement, error) {
	parsed, err := cql.Parse(text)
	if err != nil {
		return nil, err
	}
	return &Statement{Statement: parsed}, nil
}

// Unparsed is a text that Parse refuses, for the server to judge. It counts as a write
// that cannot be repeated.
func Unparsed(text string) *Statement {
	return &Statement{Statement: &cql.Statement{Text: text, Kind: cql.Other, Verb: "OTHER"}}
}

// updateMetadata returns the metadata that matches info, and remembers it.
func (s *Statement) updateMetadata(info *gocql.QueryInfo) *preparedMetadata {
	if known := s.metadata.Load(); known != nil && known.matches(info) {
		return known
	}
	params := make([]cql.Param, len(info.Args))
	for i, arg := range info.Args {
		params[i] = cql.Param{Name: arg.Name, Class: classOf(arg.TypeInfo)}
	}
	metadata := &preparedMetadata{params: info.Args, key: info.PKeyColumns}
	metadata.idempotent, metadata.unlessLists = s.Idempotent(params)
	s.metadata.Store(metadata)
	return metadata
}

// matches compares names too, for only its name tells a map's int key from a list's index.
func (m *preparedMetadata) matches(info *gocql.QueryInfo) bool {
	return codec.SameTypes(m.params, info.Args) &&
		slices.EqualFunc(m.params, info.Args, func(a, b gocql.ColumnInfo) bool { return a.Name == b.Name })
}

// idempotent reports whether s, as prepared, is known to be safe to send twice. Either
// argument may be nil. It locks the catalog only after a change to that.
func (s *Statement) idempotent(metadata *preparedMetadata, catalog *Catalog) bool {
	switch {
	case metadata == nil || !metadata.idempotent:
		return false
	case len(metadata.unlessLists) == 0:
		return true
	case catalog == nil:
		return false
	}
	generation := catalog.generation.Load()
	v := s.judged.Load()
	if v == nil || v.generation != generation || v.metadata != metadata {
		v = &verdict{generation, metadata, catalog.rulesOutLists(metadata.unlessLists)}
		s.judged.Store(v)
	}
	return v.idempotent
}

// verdict is the catalog's last word on a statement, and what that rested on.
type verdict struct {
	generation uint64
	metadata   *preparedMetadata
	idempotent bool
}

// classOf counts a user-defined type as plain, for each of its fields is stored whole.
func classOf(t gocql.TypeInfo) cql.Class {
	switch t.Type() {
	case gocql.TypeCounter:
		return cql.Counter
	case gocql.TypeList:
		return cql.List
	case gocql.TypeSet:
		return cql.Set
	case gocql.TypeMap:
		return cql.Map
	case gocql.TypeInt:
		return cql.Int
	default:
		return cql.Plain
	}
}

// Statements is a bounded cache of statements by text. The zero value is ready,
// and a hit takes no lock.
type Statements struct {
	byText sync.Map // string to *Statement

	mu    sync.Mutex
	clock []string // the cached texts, next to be considered for eviction first
	bytes int
}

// Get returns the statement for text.
func (c *Statements) Get(text string) (*Statement, error) {
	if hit, ok := c.byText.Load(text); ok {
		s := hit.(*Statement)
		s.used.set(true)
		return s, nil
	}
	s, err := Parse(text)
	if err != nil || !s.Prepared() { // the others are rare, and some hold passwords
		return s, err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if raced, ok := c.byText.LoadOrStore(text, s); ok {
		return raced.(*Statement), nil
	}
	c.clock, c.bytes = append(c.clock, text), c.bytes+len(text)
	c.evictLocked()
	return s, nil
}

// evictLocked gives a statement that was used again a second chance, so that a flood
// of one-off texts does not push out those in regular use.
func (c *Statements) evictLocked() {
	for chances := len(c.clock); len(c.clock) > MaxStatements || c.bytes > maxStatementBytes; chances-- {
		text := c.clock[0]
		c.clock[0], c.clock = "", c.clock[1:]
		if s, _ := c.byText.Load(text); s.(*Statement).used.Swap(false) && chances > 0 {
			c.clock = append(c.clock, text)
			continue
		}
		c.byText.Delete(text)
		c.bytes -= len(text)
	}
}
