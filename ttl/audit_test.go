package ttl

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/cqlguard/cqlguard/internal/tablecheck"
	"github.com/cqlguard/cqlguard/internal/testutil"
)

// keyed reads a primary key such as "sensor int, day date | at timestamp".
func keyed(key string) (columns []tablecheck.Column) {
	partition, clustering, _ := strings.Cut(key, "|")
	for kind, list := range map[string]string{"partition_key": partition, "clustering": clustering} {
		for i, column := range strings.Split(list, ",") {
			if fields := strings.Fields(column); len(fields) == 2 {
				columns = append(columns, tablecheck.Column{ColumnName: fields[0], Kind: kind, Position: i, Type: fields[1]})
			}
		}
	}
	return columns
}

func TestWhatTheAuditAdvises(t *testing.T) {
	const (
		day                                      = 86400
		period, windows, grace, levels, liveRows = "Put a time period", "Use TimeWindow", "gc_grace_seconds = 10800", "'Leveled", "skip old periods"
	)
	purging := map[string]string{"class": "LeveledCompactionStrategy", "unchecked_tombstone_compaction": "true"}
	timeWindows := map[string]string{"class": "org.apache.cassandra.db.compaction.TimeWindowCompactionStrategy"}
	for name, c := range map[string]struct {
		table, key string // the key is that of our counters if empty
		compaction map[string]string
		ttl, grace int // a grace of -1 is 0
		sample     sample
		want       []string // a phrase of each cure
	}{
		"events that expire":                {key: "account text | at timeuuid", ttl: day, want: []string{period}},
		"events whose writes set the TTL":   {key: "account text | n int", sample: sample{expires: true}, want: []string{period}},
		"events that stay":                  {key: "account text | at timeuuid"},
		"events with tombstone compaction":  {key: "account text | at timeuuid", ttl: day, compaction: purging, want: []string{period}},
		"events in time windows":            {key: "account text | at timeuuid", ttl: day, compaction: timeWindows},
		"one row a partition":               {key: "token text", ttl: day},
		"a queue":                           {key: "queue text | n bigint", sample: sample{hasTombstones: true}, want: []string{period}},
		"a queue in periods":                {key: "queue text, hour int | n bigint", sample: sample{hasTombstones: true}, want: []string{liveRows}},
		"a partition a day":                 {key: "day date | at timestamp", ttl: day},
		"old days under the sample":         {key: "day date | at timestamp", ttl: day, sample: sample{hasTombstones: true}},
		"a series for each sensor":          {key: "sensor int, day date | at timestamp", ttl: day, want: []string{windows}},
		"a series with its own compaction":  {key: "sensor int, day date | at timestamp", ttl: day, compaction: purging},
		"names that are refreshed":          {key: "shop text | product_kind text, brand_name text", ttl: day},
		"names under tombstones":            {key: "shop text | brand_name text", ttl: day, sample: sample{hasTombstones: true}, want: []string{period}},
		"a lock for each node":              {key: "job uuid | node text", ttl: 300, grace: 300},
		"a heartbeat for each host":         {key: "ring int | node_type int, host_id uuid", sample: sample{expires: true}},
		"a grace that was traded":           {key: "id int", grace: 60, compaction: map[string]string{"tombstone_threshold": "0.5"}},
		"a grace that was traded away":      {key: "id int", grace: -1, compaction: map[string]string{"tombstone_threshold": "0.5"}, want: []string{grace}},
		"defaults that are spelled out":     {key: "id int", grace: 60, compaction: map[string]string{"tombstone_threshold": "0.2"}, want: []string{grace}},
		"text that is purged":               {key: "field text | suggestion text", ttl: day, compaction: purging},
		"text that is new each time":        {key: "account text | token text", ttl: day, want: []string{period}},
		"names that an attacker chooses":    {key: "address inet | user_name text", ttl: day, want: []string{period}},
		"names with events below them":      {key: "shop text | brand_name text, at timestamp", ttl: day, want: []string{period}},
		"a key that the program encodes":    {key: "series blob | offset blob", ttl: day},
		"a digest":                          {key: "digest blob | n int", ttl: day, want: []string{period}},
		"a short grace":                     {key: "id int", grace: 3599, want: []string{grace}},
		"a short grace for long-lived rows": {key: "id int", ttl: 3601, grace: 600, want: []string{grace}},
		"hints that outlive the rows":       {key: "id int", ttl: 20, grace: 20},
		"rows that are gone in an hour":     {key: "id int", ttl: 3600, grace: 60},
		"no hints for short-lived rows":     {key: "id int", ttl: 60, grace: -1, want: []string{grace}},
		"our counters":                      {compaction: purging, sample: sample{true, true}},
		"our counters in time windows":      {compaction: timeWindows, want: []string{levels}},
		"time windows that were chosen":     {compaction: timeWindows, ttl: day},
		"our counters without hints":        {compaction: purging, grace: -1, want: []string{grace}},
		"our saga members":                  {table: "lra_members", key: "group_name text | id text", grace: 60, sample: sample{true, true}},
		"our saga members without hints":    {table: "lra_members", key: "group_name text | id text", grace: -1, want: []string{grace}},
		"our children of a move":            {table: "cqlguard_children_1f", key: "cascade int, parent blob | child blob", sample: sample{hasTombstones: true}},
		"another's table of that name":      {table: "lra_members", key: "club text | id text", grace: 60, ttl: day, want: []string{grace, period}},
	} {
		audited := auditedTable{
			table{keyspace: "app", name: cmp.Or(c.table, "t")},
			tableOptions{Compaction: c.compaction, DefaultTimeToLive: c.ttl, GCGraceSeconds: max(cmp.Or(c.grace, 10*day), 0)},
			keyed(c.key),
		}
		if c.key == "" {
			audited.columns = wantedColumns()
		}
		found := audited.findings(c.sample)
		if !slices.EqualFunc(found, c.want, func(f Finding, phrase string) bool { return strings.Contains(f.Cure, phrase) }) {
			t.Errorf("%s: the findings are %q, want the cures %q", name, found, c.want)
		}
	}
}

func TestNoPeriodIsAdvisedWhereThereIsOne(t *testing.T) {
	for want, columns := range map[string][]string{
		readLiveRows: {
			"day date", "d date", "began timestamp", "bucket int", "month text", "event_day int", "eventDay int", "timebucket bigint",
			"time_bucket text", "week_start bigint", "bucket_id int", "yyyymmdd int", "partition bigint", "partition_nr bigint",
		},
		addPeriod: {
			"shard int", "id timeuuid", "candidate text", "holiday text", "time_zone text", "bucket_name text", "bucket_id uuid",
			"day_of_week int", "tenant_partition int", "_ int", "id int",
		},
	} {
		for _, column := range columns {
			audited := auditedTable{columns: keyed("owner text, " + column + " | day date")}
			testutil.Equal(t, column, audited.tombstoneCure(), want)
		}
	}
	testutil.Equal(t, "ours", auditedTable{columns: wantedColumns()}.tombstoneCure(), checkCompaction)
	testutil.Equal(t, "an unknown table", auditedTable{}.tombstoneCure(), addPeriod)
}
