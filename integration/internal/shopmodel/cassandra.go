package shopmodel

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/session"
)

// table is a table in Cassandra, whose first columns are its key.
type table struct {
	name, columns string
	keyLength     int
}

func (t table) names() []string { return strings.Split(t.columns, ", ") }

// tables are those of the proposed plan, once the lookup by email has been given the customer's name and note.
func tables() []table {
	return []table{
		{"customers", "id, email, name, note", 1}, {"customers_by_email", "email, id, name, note", 1},
		{"orders", "id, customer_id, total", 1}, {"orders_by_customer_id", "customer_id, id", 2},
		{"items", "order_id, line, sku, quantity", 2}, {"items_by_sku", "sku, order_id, line", 3},
	}
}

type row struct {
	table
	values []any
}

// rows has each row under the name of its table and its key.
type rows map[string]row

func (r rows) add(t table, values ...any) {
	r[fmt.Sprintln(t.name, values[:t.keyLength])] = row{t, values}
}

func (r row) String() string { return fmt.Sprint(r.values) }

func orNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}

func (s shop) addTo(r rows) rows {
	t := tables()
	for id, c := range s.customers {
		if r.add(t[0], id, orNull(c.email), c.name, orNull(c.note)); c.email != "" {
			r.add(t[1], c.email, id, c.name, orNull(c.note))
		}
	}
	for id, o := range s.orders {
		r.add(t[2], id, o.customer, o.total)
		r.add(t[3], o.customer, id)
	}
	for key, i := range s.items {
		r.add(t[4], key.order, key.line, i.sku, i.quantity)
		r.add(t[5], i.sku, key.order, key.line)
	}
	return r
}

// writeDifference is the application's write after the cut-over.
func writeDifference(ctx context.Context, s *session.Session, from, to shop) error {
	before, after := from.addTo(rows{}), to.addTo(rows{})
	var writes []session.Query
	for key, r := range before {
		if _, stays := after[key]; !stays {
			where := strings.Join(r.names()[:r.keyLength], " = ? AND ")
			writes = append(writes, s.Query("DELETE FROM "+r.name+" WHERE "+where+" = ?", r.values[:r.keyLength]...))
		}
	}
	for key, r := range after {
		if !slices.Equal(before[key].values, r.values) {
			writes = append(writes, s.Query("INSERT INTO "+r.name+" ("+r.columns+") VALUES (?"+strings.Repeat(", ?", len(r.values)-1)+")", r.values...))
		}
	}
	return s.Batch(session.UnloggedBatch, writes...).Exec(ctx)
}

// Compare reads every table in Cassandra whole. It returns how many rows the writers' records call
// for, and each row that Cassandra has otherwise. The writers must have stopped.
func Compare(ctx context.Context, s *session.Session, writers []*Writer) (wanted int, differences []string, err error) {
	want, got := rows{}, rows{}
	for _, w := range writers {
		if w.doubt != nil {
			return 0, nil, fmt.Errorf("writer %d does not know the outcome of a write: %w", w.number, w.doubt)
		}
		w.shop.addTo(want)
		w.boundary().addTo(want)
	}
	for _, t := range tables() {
		for found, err := range session.Each[map[string]any](ctx, s.Query("SELECT "+t.columns+" FROM "+t.name).PageSize(200)) {
			if err != nil {
				return 0, nil, fmt.Errorf("read table %s: %w", t.name, err)
			}
			var values []any
			for _, name := range t.names() {
				values = append(values, found[name])
			}
			got.add(t, values...)
		}
	}
	for key, r := range want {
		if got[key].String() != r.String() {
			differences = append(differences, fmt.Sprintf("%s has %v, want %v", r.name, got[key], r))
		}
		delete(got, key)
	}
	for _, r := range got {
		differences = append(differences, fmt.Sprintf("%s has %v, want no such row", r.name, r))
	}
	slices.Sort(differences)
	return len(want), differences, nil
}
