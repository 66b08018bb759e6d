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

const (
	// minGCGrace is the least gc_grace_seconds at which hints still cover a restart.
	minGCGrace = 3600

	sampleRows, sampleColumns = 100, 8
	// sampleAlias tells the audit's own reads from the application's.
	sampleAlias = " AS cqlguard_audit"

	fixTombstones = "Put a time period in the partition key, so that no read returns to a partition whose rows have expired or " +
		"been deleted. To count events, use ttl.Counter or ttl.Limiter."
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
// period defeats hints.
//
// A TTL that writes set for themselves does not show in the schema, so it reads the
// TTLs of up to 100 rows in each table that could be at risk. It changes
// nothing. If some table cannot be read, the other findings come with the error.
func Audit(ctx context.Context, s *session.Session) ([]Finding, error) {
	if s == nil {
		return nil, fmt.Errorf("ttl: audit: %w", errNoSession)
	}
	findings := auditStatements(s.Stats().Tombstones)
	if s.Keyspace() == "" {
		return findings, errors.New("ttl: audit: the session has no keyspace to look in: set Config.Keyspace")
	}
	const query = "SELECT table_name, compaction, default_time_to_live, gc_grace_seconds FROM system_schema.tables WHERE keyspace_name = ?"
	tables, err := session.All[tableOptions](ctx, s.Query(query, s.Keyspace()).Consistency(session.LocalOne))
	errs := []error{err}
	for _, options := range tables {
		found, err := options.audit(ctx, table{s, s.Keyspace(), options.TableName})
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

func auditStatements(statements []session.TombstoneStats) (findings []Finding) {
	for _, s := range statements {
		if !strings.Contains(s.Statement, sampleAlias) {
			problem := fmt.Sprintf("It reads too many tombstones: %d calls failed and %d drew a warning.", s.Failures, s.Warnings)
			findings = append(findings, Finding{s.Table, s.Statement, problem, fixTombstones})
		}
	}
	return findings
}

// tableOptions is a row of system_schema.tables.
type tableOptions struct {
	TableName                         string
	Compaction                        map[string]string
	DefaultTimeToLive, GCGraceSeconds int
}

func (o tableOptions) audit(ctx context.Context, t table) (findings []Finding, err error) {
	report := func(problem, cure string) {
		findings = append(findings, Finding{Table: t.String(), Problem: problem, Cure: cure})
	}
	if o.GCGraceSeconds < minGCGrace {
		report(fmt.Sprintf("Its gc_grace_seconds is %d, and hints die at that age, so a replica that was down never gets the writes it missed.", o.GCGraceSeconds),
			fmt.Sprintf("Run ALTER TABLE %s WITH gc_grace_seconds = 10800, or more if it has deletes.", t.quoted()))
	}

	if o.dropsExpiredFiles() {
		return findings, nil // and a sample would cross old partitions, which the application does not
	}
	columns, err := t.definition().Read(ctx, t.session)
	if !slices.ContainsFunc(columns, func(c tablecheck.Column) bool { return c.Kind == "clustering" }) {
		return findings, err // a partition is one row
	}
	expires, hasTombstones, err := t.sample(ctx, columns)
	if hasTombstones {
		report("Its first rows lie under so many tombstones that reading them drew a warning or failed.", fixTombstones)
	}
	if expires || o.DefaultTimeToLive > 0 {
		class := o.Compaction["class"]
		report(fmt.Sprintf("It puts a TTL on many rows of a partition under %s, so a busy partition fills with tombstones until its reads fail.",
			class[strings.LastIndex(class, ".")+1:]), fixTombstones+" Then use TimeWindowCompactionStrategy.")
	}
	return findings, err
}

// dropsExpiredFiles reports whether compaction is set up for data that expires.
func (o tableOptions) dropsExpiredFiles() bool {
	_, tuned := o.Compaction["expired_sstable_check_frequency_seconds"] // as for time series under unified compaction
	return tuned || strings.HasSuffix(o.Compaction["class"], "TimeWindowCompactionStrategy")
}

// sample reports whether some of the table's first rows have a TTL, and whether
// they lie under tombstones. It fetches none of their values.
func (t table) sample(ctx context.Context, columns []tablecheck.Column) (expires, hasTombstones bool, err error) {
	selectors := []string{"now()" + sampleAlias}
	for _, c := range columns {
		if c.Kind == "regular" && hasOneTTL(c.Type) && len(selectors) <= sampleColumns {
			selectors = append(selectors, "TTL("+cql.Quote(c.ColumnName)+")")
		}
	}
	query := fmt.Sprintf("SELECT %s FROM %s LIMIT %d", strings.Join(selectors, ", "), t.quoted(), sampleRows)
	rows, err := t.session.Query(query).Consistency(session.LocalOne).Rows(ctx)
	if err == nil {
		var ttls [sampleColumns]int
		dest := []any{nil}
		for i := range selectors[1:] {
			dest = append(dest, &ttls[i])
		}
		for err == nil && rows.Next() {
			err = rows.Scan(dest...)
			expires = expires || slices.Max(ttls[:]) > 0
		}
		hasTombstones = slices.ContainsFunc(rows.Warnings(), func(w session.Warning) bool { return strings.Contains(w.Message, "tombstone") })
		err = errors.Join(err, rows.Close())
	}
	if errors.Is(err, session.ErrTombstones) {
		return expires, true, nil
	}
	return expires, hasTombstones, err
}

// hasOneTTL is false for counters, and for collections and user-defined types that
// are not frozen.
func hasOneTTL(cqlType string) bool {
	const simple = "ascii bigint blob boolean date decimal double duration float inet int smallint text time timestamp timeuuid tinyint uuid varint"
	return strings.HasPrefix(cqlType, "frozen<") || slices.Contains(strings.Fields(simple), cqlType)
}
