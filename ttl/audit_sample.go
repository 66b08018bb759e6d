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
	sampleRows, sampleColumns = 100, 8
	// sampleAlias tells the audit's own reads from the application's.
	sampleAlias = " AS cqlguard_audit"
)

// sample is what a table's first rows show.
type sample struct {
	expires       bool // some have a TTL
	hasTombstones bool // reading them drew a tombstone warning, or failed
}

// sample reads the TTLs of the table's first rows, and none of their values.
func (t table) sample(ctx context.Context, columns []tablecheck.Column) (found sample, err error) {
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
			found.expires = found.expires || slices.Max(ttls[:]) > 0
		}
		found.hasTombstones = slices.ContainsFunc(rows.Warnings(), func(w session.Warning) bool { return strings.Contains(w.Message, "tombstone") })
		err = errors.Join(err, rows.Close())
	}
	if errors.Is(err, session.ErrTombstones) {
		found.hasTombstones, err = true, nil
	}
	return found, err
}

// hasOneTTL is false for counters, and for collections and user-defined types that
// are not frozen.
func hasOneTTL(cqlType string) bool {
	const simple = "ascii bigint blob boolean date decimal double duration float inet int smallint text time timestamp timeuuid tinyint uuid varint"
	return strings.HasPrefix(cqlType, "frozen<") || isOneOf(cqlType, simple)
}
