package plan

import (
	"errors"
	"strings"
	"testing"

	"github.com/cqlguard/cqlguard/migrate/internal/source"
)

const shopPlan = `# A comment, with an é.
format: 1
database: shop
tables:
  customers:
    columns:
      id: bigint
      Email: {type: text, name: mail}
      joined: {type: timestamp, accept: microseconds}
      note: drop
    into:
      customers:
        partition_key: [id]
      by_mail:
        partition_key: [mail]
        columns: [id]
  orders:
    columns:
      id: bigint
      customer: bigint
      total: decimal
    into:
      orders:
        partition_key: [customer]
        clustering: [id desc]
`

// shopSchema is new each time, because a plan takes its tables over.
func shopSchema() []*source.Table {
	table := func(name string, columns ...*source.Column) *source.Table {
		for i, c := range columns {
			c.Position = i
		}
		return &source.Table{Name: name, Columns: columns, Indexes: []source.Index{{Name: "PRIMARY", Unique: true, Columns: columns[:1]}}}
	}
	bigint := func(name string) *source.Column {
		return &source.Column{Name: name, Type: "bigint", FullType: "bigint", Kind: source.Integer, Bits: 64}
	}
	customers := table("customers", bigint("id"),
		&source.Column{Name: "Email", Type: "varchar", FullType: "varchar(100)", Kind: source.Text, Charset: "utf8mb4"},
		&source.Column{Name: "joined", Type: "datetime", FullType: "datetime(6)", Kind: source.DateTime, Digits: 6, Nullable: true},
		&source.Column{Name: "note", Type: "json", FullType: "json", Kind: source.JSON, Nullable: true})
	customers.Indexes = append(customers.Indexes, source.Index{Name: "email", Unique: true, Columns: customers.Columns[1:2]})
	orders := table("orders", bigint("id"), bigint("customer"), &source.Column{Name: "total", Type: "decimal", FullType: "decimal(10,2)", Kind: source.Decimal})
	orders.ForeignKeys = []source.ForeignKey{
		{Name: "owner", Columns: orders.Columns[1:2], Parent: "customers", ParentColumns: []string{"id"}, OnDelete: "CASCADE", OnUpdate: "RESTRICT"},
	}
	return []*source.Table{customers, orders}
}

func bind(text string, tables []*source.Table) (*Plan, error) {
	f, err := Parse([]byte(text))
	if err != nil {
		return nil, err
	}
	return f.Bind(tables)
}

func mustBind(t *testing.T, text string, tables []*source.Table) *Plan {
	t.Helper()
	p, err := bind(text, tables)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// edited is shopPlan with the first text of each pair replaced, once, by the second.
func edited(t *testing.T, pairs ...string) string {
	t.Helper()
	text := shopPlan
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(text, pairs[i]) {
			t.Fatalf("the plan lacks %q", pairs[i])
		}
		text = strings.Replace(text, pairs[i], pairs[i+1], 1)
	}
	return text
}

func wantMistake(t *testing.T, err error, want string) {
	t.Helper()
	if !errors.Is(err, ErrBadPlan) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}
