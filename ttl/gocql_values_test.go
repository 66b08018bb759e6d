package ttl

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
)

func TestGocqlValuesChangeNothingStoredOrRead(t *testing.T) {
	var seen [2]string
	for i, gocqlValues := range []bool{false, true} {
		testutil.Bubble(t, func(t *testing.T) {
			counts := make([]byte, bucketsPerPeriod)
			counts[1] = 9
			c, _ := onTheWire(t, fake.Row{-1, 1, 1, 2, 3, counts, 4}, fake.Row{5, 6, 1, nil, nil, counts, nil})
			cfg := testutil.Config(c)
			cfg.GocqlValues = gocqlValues
			s := testutil.Open(t, cfg)
			store := newCassandraStore(table{s, "app", "throttle"}, "")

			var log strings.Builder
			for _, key := range []string{"", "\x00\xff"} {
				rows, err := store.read(t.Context(), key, []int64{-1, 5})
				testutil.Must(t, err)
				testutil.Equal(t, "rows", len(rows), 2)
				for _, r := range append(rows, row{}) {
					testutil.Must(t, store.write(t.Context(), key, &r, 60))
				}
				fmt.Fprintln(&log, rows)
			}
			findings, err := Audit(t.Context(), s)
			fmt.Fprintln(&log, findings, err)
			for _, r := range c.Requests() {
				fmt.Fprintf(&log, "%s %#v\n", r.CQL, r.Values)
			}
			seen[i] = log.String()
		})
	}
	testutil.Equal(t, "with GocqlValues, the traffic", seen[1], seen[0])
}
