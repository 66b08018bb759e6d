package ttl

import (
	"fmt"
	"strings"

	"github.com/cqlguard/cqlguard/internal/tablecheck"
)

const (
	// minGCGrace is the least gc_grace_seconds at which hints still cover an outage of a node.
	minGCGrace = 3600
	// minChosenGCGrace covers a quick restart, and is for tables with a reason to go lower.
	minChosenGCGrace = 60

	addPeriod = "Put a time period in the partition key, so that no read returns to a partition whose rows have expired or " +
		"been deleted. To count events, use ttl.Counter or ttl.Limiter."
	readLiveRows    = "Keep reads off the rows that have expired or been deleted: skip old periods, and start past those rows in the others."
	checkCompaction = "The table is cqlguard's own. If only cqlguard reads it, check with nodetool compactionstats that compaction keeps up."
)

// tableOptions is a row of system_schema.tables.
type tableOptions struct {
	TableName                         string
	Compaction                        map[string]string
	DefaultTimeToLive, GCGraceSeconds int
}

func (o tableOptions) strategy() string {
	class := o.Compaction["class"]
	return class[strings.LastIndex(class, ".")+1:]
}

func (o tableOptions) hasTimeWindows() bool { return o.strategy() == "TimeWindowCompactionStrategy" }

// dropsExpiredFiles reports whether compaction is set up for time series that expire.
func (o tableOptions) dropsExpiredFiles() bool {
	_, tuned := o.Compaction["expired_sstable_check_frequency_seconds"] // as under unified compaction
	return tuned || o.hasTimeWindows()
}

// purgesTombstones reports whether compaction rewrites a file for its tombstones alone.
func (o tableOptions) purgesTombstones() bool {
	return strings.EqualFold(o.Compaction["unchecked_tombstone_compaction"], "true")
}

// auditedTable is a table's schema. Its rules do no I/O.
type auditedTable struct {
	table
	tableOptions
	columns []tablecheck.Column
}

// mayGatherTombstones reports whether the table has many rows in a partition, and was not
// designed for their expiry.
func (t auditedTable) mayGatherTombstones() bool {
	return len(t.clustering()) > 0 && !t.dropsExpiredFiles() && !t.isOurs()
}

// needsSample is false where a sample would only cross expired periods, which is costly,
// and which the application does not do.
func (t auditedTable) needsSample() bool {
	hasPeriod, _ := t.partitionedByPeriod()
	return t.mayGatherTombstones() && (!hasPeriod || t.DefaultTimeToLive == 0)
}

func (t auditedTable) findings(found sample) (findings []Finding) {
	report := func(problem, cure string) {
		findings = append(findings, Finding{Table: t.String(), Problem: problem, Cure: cure})
	}
	if t.graceDefeatsHints() {
		report(fmt.Sprintf("Its gc_grace_seconds is %d, and hints die at that age, so a replica that was down never gets the writes it missed.", t.GCGraceSeconds),
			fmt.Sprintf("Run ALTER TABLE %s WITH gc_grace_seconds = 10800, or more if it has deletes.", t.quoted()))
	}
	// No write of ours uses a default TTL, so one shows that time windows were chosen.
	if t.holdsCounters() && t.hasTimeWindows() && t.DefaultTimeToLive == 0 {
		report("It keeps counters and limiters under TimeWindowCompactionStrategy, so a read merges a file for each time window in "+
			"which its key was written, and a long Window gets slow.",
			fmt.Sprintf("Run ALTER TABLE %s WITH compaction = %s; it keeps the counts, and processes can stay up.",
				t.quoted(), strings.NewReplacer("{ ", "{", " }", "}").Replace(strings.Join(strings.Fields(compaction), " "))))
	}
	if !t.mayGatherTombstones() {
		return findings
	}

	expires := found.expires || t.DefaultTimeToLive > 0
	hasPeriod, onlyPeriod := t.partitionedByPeriod()
	// The expired periods that a sample crosses are not ones that the application reads.
	if found.hasTombstones && (!hasPeriod || !expires) {
		report("Its first rows lie under so many tombstones that reading them drew a warning or failed.", t.tombstoneCure())
	}
	switch {
	case !expires, t.rowsAreNames(), t.keyIsOpaque():
	case !hasPeriod:
		report(fmt.Sprintf("It puts a TTL on many rows of a partition under %s, so a busy partition fills with tombstones until its reads fail.", t.strategy()),
			addPeriod+" Then use TimeWindowCompactionStrategy.")
	case !onlyPeriod && !t.purgesTombstones(): // with one partition a period, a table is too small for its disk to matter
		report(fmt.Sprintf("It puts a TTL on many rows of a partition under %s, which keeps expired periods on disk until it happens to rewrite their files.", t.strategy()),
			"Use TimeWindowCompactionStrategy, with a window of about a thirtieth of the TTL. If rows are overwritten or their TTLs differ, "+
				"turn on unchecked_tombstone_compaction instead.")
	}
	return findings
}

func (t auditedTable) graceDefeatsHints() bool {
	lifetime := t.DefaultTimeToLive
	if t.holdsSagaMembers() {
		lifetime = sagaMemberTTL
	}
	threshold, set := t.Compaction["tombstone_threshold"]
	switch {
	case lifetime > 0 && lifetime <= minGCGrace: // what a replica misses is soon gone from all of them
		return t.GCGraceSeconds < min(lifetime, minChosenGCGrace)
	case set && threshold != "0.2": // not the default, so its author has weighed hints against tombstones
		return t.GCGraceSeconds < minChosenGCGrace
	default:
		return t.GCGraceSeconds < minGCGrace
	}
}

// tombstoneCure is what to do about reads of the table that meet tombstones.
func (t auditedTable) tombstoneCure() string {
	switch hasPeriod, _ := t.partitionedByPeriod(); {
	case t.isOurs():
		return checkCompaction
	case hasPeriod, t.keyIsOpaque():
		return readLiveRows
	default:
		return addPeriod
	}
}
