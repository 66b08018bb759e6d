package ttl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/tablecheck"
	"github.com/cqlguard/cqlguard/session"
)

// compaction is levelled, because a row is overwritten for as long as its window, which
// may be a year, beside rows that live for seconds. Time windows would leave a version of
// it in every window's file, for each read to merge. The options rewrite a file that is
// largely expired, even when no new writes push it into a compaction.
const compaction = `{
        'class': 'LeveledCompactionStrategy',
        'tombstone_compaction_interval': '10800',
        'unchecked_tombstone_compaction': 'true'
    }`

// The grace matches the default hint window: any less and a replica that was down
// would miss writes. Many reads are of keys with no rows, so the Bloom filter is kept
// tighter than levelled compaction's default.
const schema = `CREATE TABLE IF NOT EXISTS %s (
    scope text,
    key blob,
    period bigint,
    writer bigint,
    format int,
    generation bigint,
    since bigint,
    counts blob,
    PRIMARY KEY ((scope, key, period), writer)
) WITH gc_grace_seconds = 10800
    AND bloom_filter_fp_chance = 0.01
    AND compaction = ` + compaction + `;`

func wantedColumns() []tablecheck.Column {
	return []tablecheck.Column{
		tablecheck.PartitionKey(0, "scope", "text"), tablecheck.PartitionKey(1, "key", "blob"), tablecheck.PartitionKey(2, "period", "bigint"),
		tablecheck.Clustering("writer", "bigint"),
		tablecheck.Regular("format", "int"), tablecheck.Regular("generation", "bigint"), tablecheck.Regular("since", "bigint"),
		tablecheck.Regular("counts", "blob"),
	}
}

// Schema returns the statement that [CreateTable] runs, for migration tools. The
// name is "table" or "keyspace.table", and its case matters.
func Schema(name string) (string, error) {
	t, err := parseTable(name)
	if err != nil {
		return "", fmt.Errorf("ttl: %w", err)
	}
	return t.definition().Create, nil
}

// CreateTable creates a table for any number of counters and limiters, unless it
// exists. One that exists with different columns is an error, and is left as it is.
//
// As with any schema change in Cassandra, let one process make it first.
func CreateTable(ctx context.Context, s *session.Session, name string) error {
	t, err := newTable(s, name)
	if err == nil {
		err = t.definition().Ensure(ctx, s)
	}
	if err != nil {
		return fmt.Errorf("ttl: create table: %w", err)
	}
	return nil
}

type table struct {
	session        *session.Session
	keyspace, name string
}

func parseTable(name string) (table, error) {
	const maxLength = 48
	invalid := func(s string) bool { return !cql.IsName(s) || len(s) > maxLength }
	parts := strings.SplitN(name, ".", 2)
	if slices.ContainsFunc(parts, invalid) {
		return table{}, fmt.Errorf(`the Table is %.100q: use "table" or "keyspace.table", each of 1 to %d letters, digits and underscores`, name, maxLength)
	}
	if len(parts) == 1 {
		return table{name: name}, nil
	}
	return table{keyspace: parts[0], name: parts[1]}, nil
}

var errNoSession = errors.New("the session is nil: pass the one from session.Open")

func newTable(s *session.Session, name string) (table, error) {
	t, err := parseTable(name)
	switch t.session = s; {
	case err != nil:
	case s == nil:
		err = errNoSession
	case t.keyspace != "":
	case s.Keyspace() == "":
		err = fmt.Errorf(`the Table is %q and the session has no keyspace: use "keyspace.%s"`, name, name)
	default:
		t.keyspace = s.Keyspace()
	}
	return t, err
}

func (t table) String() string { return t.keyspace + "." + t.name }

func (t table) quoted() string {
	if t.keyspace == "" {
		return cql.Quote(t.name)
	}
	return cql.Quote(t.keyspace) + "." + cql.Quote(t.name)
}

func (t table) definition() tablecheck.Table {
	return tablecheck.Table{
		Keyspace: t.keyspace, Name: t.name, Create: fmt.Sprintf(schema, t.quoted()), Columns: wantedColumns(),
		IfMissing: "make it with ttl.CreateTable", IfDifferent: "choose another name, or see ttl.Schema",
	}
}
