package store

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
)

// describe answers the store's statements, with the nulls that a new group has.
func describe(cql, _ string) *fake.Statement {
	if !strings.Contains(cql, " lra_") || !strings.Contains(cql, "?") || strings.Contains(cql, "token(") {
		return nil
	}
	columns := func(names []string) (columns []fake.Column) {
		types := map[string]gocql.TypeInfo{"text": fake.Text, "int": fake.Int, "bigint": fake.BigInt, "boolean": fake.Boolean, "frozen<list<bigint>>": fake.List(fake.BigInt)}
		for _, name := range names {
			for _, c := range slices.Concat(tables()[0].columns, tables()[1].columns, tables()[2].columns) {
				if c.ColumnName == name {
					columns = append(columns, fake.Col(name, types[c.Type]))
					break
				}
			}
		}
		return columns
	}
	var markers, selected []string
	for _, found := range regexp.MustCompile(`(\w+) = \?|\(([\w, ]+)\) VALUES`).FindAllStringSubmatch(cql, -1) {
		markers = append(markers, strings.Split(found[1]+found[2], ", ")...)
	}
	reply := fake.Void()
	if list, ok := strings.CutPrefix(cql, "SELECT "); ok {
		list, _, _ = strings.Cut(list, " FROM")
		selected = strings.Split(list, ", ")
		reply = fake.Rows(map[string][]fake.Row{
			"format": {{1, nil, "secret"}},
			"epoch":  {{nil, nil}},
			"slot":   {{nil, nil, nil}, {0, 1, "record"}, {1, 1, ""}},
			"id":     {{"a", nil, nil, nil, nil}, {"b", "", 1, true, []int64{}}, {"c", "url", -1, false, []int64{0, 7}}},
		}[selected[0]]...)
	} else if strings.Contains(cql, " IF ") {
		reply = fake.Rows(fake.Row{true}).WithColumns(fake.Col("[applied]", fake.Boolean))
	}
	return &fake.Statement{CQL: cql, Params: columns(markers), Columns: columns(selected), Handler: func(*fake.Request) fake.Reply { return reply }}
}

func TestGocqlValuesChangeNothingStoredOrRead(t *testing.T) {
	var seen [2]string
	for i, gocqlValues := range []bool{false, true} {
		testutil.Bubble(t, func(t *testing.T) {
			shape := testutil.DCs("ORD")
			shape.Describe = describe
			c := testutil.Cluster(t, shape)
			cfg := testutil.Config(c)
			cfg.GocqlValues = gocqlValues
			ctx := t.Context()

			g, err := create(ctx, testutil.Open(t, cfg), "shop", groupSettings{Format: format, Secret: "secret"})
			testutil.Must(t, err)
			lease, slots, err := g.Take(ctx, 3)
			testutil.Must(t, err)
			testutil.Equal(t, "slots", len(slots), 2)
			testutil.Must(t, g.Write(ctx, 3, lease, slots))
			members, err := g.Members(ctx)
			testutil.Must(t, err)
			testutil.Equal(t, "members", len(members), 3)
			for _, m := range members {
				testutil.Must(t, g.Publish(ctx, m))
			}
			testutil.Must(t, g.Withdraw(ctx, "a"))

			seen[i] = fmt.Sprintf("%#v %#v %#v %#v\n", g.groupSettings, lease, slots, members)
			for _, r := range c.Requests() {
				seen[i] += fmt.Sprintf("%s %#v\n", r.CQL, r.Values)
			}
		})
	}
	testutil.Equal(t, "with GocqlValues, the traffic", seen[1], seen[0])
}
