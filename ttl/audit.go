package ttl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/session"
)

// Finding is a way in which a table can cause an outage.
type Finding struct {
	Table     string // as "keyspace.table"
	Statement string // with ? for every literal; empty if the table itself is at fault
	Problem   string
	Cure      string
}

// String gives the finding on one line.
func (f Finding) String() string {
	return strings.TrimSpace(f.Table+" "+f.Statement) + ": " + f.Problem + " " + f.Cure
}

// Audit looks for tombstone outages to come. It reports the statements for which
// s has seen tombstone warnings or failures, and, in the session's keyspace, tables
// that expire many rows of a partition under unsuitable compaction or whose grace
// period defeats hints. For a table of counters and limiters whose compaction makes
// long windows slow, it gives the statement that alters it.
//
// A TTL that writes set for themselves does not show in the schema, so it reads the
// TTLs of up to 100 rows in each table that could be at risk. It changes
// nothing. If some table cannot be read, the other findings come with the error.
func Audit(ctx context.Context, s *session.Session) ([]Finding, error) {
	if s == nil {
		return nil, fmt.Errorf("ttl: audit: %w", errNoSession)
	}
	findings, statementsErr := auditStatements(ctx, s)
	if s.Keyspace() == "" {
		return findings, errors.New("ttl: audit: the session has no keyspace to look in: set Config.Keyspace")
	}
	const query = "SELECT table_name, compaction, default_time_to_live, gc_grace_seconds FROM system_schema.tables WHERE keyspace_name = ?"
	tables, err := session.All[tableOptions](ctx, s.Query(query, s.Keyspace()).Consistency(session.LocalOne))
	errs := []error{statementsErr, err}
	for _, options := range tables {
		found, err := auditTable(ctx, table{s, s.Keyspace(), options.TableName}, options)
		findings, errs = append(findings, found...), append(errs, err)
		if ctx.Err() != nil {
			break
		}
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return strings.Compare(a.Table, b.Table) })
	if err := errors.Join(errs...); err != nil {
		return findings, fmt.Errorf("ttl: audit: %w", err)
	}
	return findings, nil
}

func auditStatements(ctx context.Context, s *session.Session) (findings []Finding, err error) {
	for _, seen := range s.Stats().Tombstones {
		if strings.Contains(seen.Statement, sampleAlias) {
			continue
		}
		t := auditedTable{table: table{session: s}}
		t.keyspace, t.name, _ = strings.Cut(seen.Table, ".")
		if t.name != "" && err == nil { // after one failure, the rest get the general cure without a wait
			t.columns, err = t.definition().Read(ctx, s)
		}
		problem := fmt.Sprintf("It reads too many tombstones: %d calls failed and %d drew a warning.", seen.Failures, seen.Warnings)
		findings = append(findings, Finding{seen.Table, seen.Statement, problem, t.tombstoneCure()})
	}
	return findings, err
}

func auditTable(ctx context.Context, name table, options tableOptions) (_ []Finding, err error) {
	t := auditedTable{table: name, tableOptions: options}
	var found sample
	if t.columns, err = t.definition().Read(ctx, t.session); t.needsSample() {
		found, err = t.sample(ctx, t.columns)
	}
	return t.findings(found), err
}
