package ttl

import (
	"slices"
	"strings"
	"unicode"

	"github.com/cqlguard/cqlguard/internal/tablecheck"
)

// A schema does not say what its keys mean, so the audit goes by their types and by the
// last word of their names.
const (
	periodWords = "bucket period window minute hour day date week month quarter year yearmonth time timestamp ts"
	// periodSuffixes may follow a period word, as in "week_start".
	periodSuffixes = "id key no nr num number start"
	// nameWords are for things of which there are few, whatever the traffic.
	nameWords = "name kind type category role node host service region"
)

// sagaMemberTTL is the TTL, in seconds, of each heartbeat that package lra writes.
const sagaMemberTTL = 30

func (t auditedTable) ofKind(kind string) []tablecheck.Column {
	return slices.DeleteFunc(slices.Clone(t.columns), func(c tablecheck.Column) bool { return c.Kind != kind })
}

func (t auditedTable) partitionKey() []tablecheck.Column { return t.ofKind("partition_key") }

func (t auditedTable) clustering() []tablecheck.Column { return t.ofKind("clustering") }

// partitionedByPeriod reports whether the partition key has a time period, and whether
// that is all it has.
func (t auditedTable) partitionedByPeriod() (has, only bool) {
	has = slices.ContainsFunc(t.partitionKey(), isPeriod)
	return has, has && every(t.partitionKey(), isPeriod)
}

func isPeriod(c tablecheck.Column) bool {
	if c.Type == "date" || c.Type == "timestamp" {
		return true
	}
	name := words(c.ColumnName)
	if len(name) > 1 && isOneOf(name[len(name)-1], periodSuffixes) {
		name = name[:len(name)-1]
	}
	switch last := name[len(name)-1]; {
	case c.Type == "uuid", slices.Contains(name, "of"): // "day_of_week" comes round again
		return false
	case last == "partition":
		return c.Type == "bigint" // wide enough for a time; a narrower one numbers shards
	default:
		return isOneOf(last, periodWords) || strings.HasSuffix(last, "bucket") || strings.HasPrefix(last, "yyyy")
	}
}

// rowsAreNames reports whether a partition is a set of names, which are written again and
// again. An overwrite leaves no tombstone, so traffic does not add to them. Text of any
// name is taken for that where the table's author has set compaction to purge the rest.
func (t auditedTable) rowsAreNames() bool {
	return every(t.clustering(), func(c tablecheck.Column) bool {
		name := words(c.ColumnName)
		// An attacker chooses user names, and can send any number.
		few := isOneOf(name[len(name)-1], nameWords) && !isOneOf(name[0], "user account login")
		return few || slices.Equal(name, []string{"host", "id"}) || isOneOf(c.Type, "text ascii") && t.purgesTombstones()
	})
}

// keyIsOpaque reports whether the application encodes the whole primary key itself, so
// that it may well hold a period.
func (t auditedTable) keyIsOpaque() bool {
	key := slices.Concat(t.partitionKey(), t.clustering())
	return len(key) > 0 && every(key, func(c tablecheck.Column) bool { return c.Type == "blob" })
}

// isOurs reports whether cqlguard made the table, so that its key is not the user's to change.
func (t auditedTable) isOurs() bool {
	return t.holdsCounters() || t.holdsSagas() || strings.HasPrefix(t.name, "cqlguard_children_")
}

func (t auditedTable) holdsCounters() bool {
	return every(wantedColumns(), func(c tablecheck.Column) bool { return slices.Contains(t.columns, c) })
}

func (t auditedTable) holdsSagas() bool {
	return strings.HasPrefix(t.name, "lra_") && slices.Contains(t.columns, tablecheck.PartitionKey(0, "group_name", "text"))
}

func (t auditedTable) holdsSagaMembers() bool { return t.holdsSagas() && t.name == "lra_members" }

// words splits "event_day" or "eventDay" into at least one word, in lower case.
func words(name string) []string {
	var snake strings.Builder
	var previous rune
	for _, r := range name {
		if unicode.IsUpper(r) && unicode.IsLower(previous) {
			snake.WriteByte('_')
		}
		snake.WriteRune(unicode.ToLower(r))
		previous = r
	}
	return strings.Split(strings.Trim(snake.String(), "_"), "_")
}

func isOneOf(word, list string) bool { return slices.Contains(strings.Fields(list), word) }

func every(columns []tablecheck.Column, holds func(tablecheck.Column) bool) bool {
	return !slices.ContainsFunc(columns, func(c tablecheck.Column) bool { return !holds(c) })
}
