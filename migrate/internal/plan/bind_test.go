package plan

import (
	"fmt"
	"slices"
	"testing"

	"github.com/cqlguard/cqlguard/migrate/internal/source"
)

func describe(t *Table) (targets []string) {
	for _, target := range t.Targets {
		text := fmt.Sprint(target.Name, " main=", target.Main, " ", target.Partition, target.Descending)
		for _, c := range target.Columns {
			text += " " + c.Name + ":" + c.Type
		}
		targets = append(targets, text)
	}
	return targets
}

func TestBindMakesTheTables(t *testing.T) {
	p := mustBind(t, shopPlan, append(shopSchema(), &source.Table{Name: "audit"}))
	want := []string{
		"customers main=true 1 [] id:bigint mail:text joined:timestamp",
		"by_mail main=false 1 [] mail:text id:bigint",
		"orders main=true 1 [true] customer:bigint id:bigint total:decimal",
	}
	if got := append(describe(p.Tables[0]), describe(p.Tables[1])...); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if !slices.Equal(p.LeftOut, []string{"audit"}) || p.Tables[0].Column("note").Used {
		t.Errorf("it leaves out %q, want audit and the column note", p.LeftOut)
	}
	if parents := p.Tables[1].Parents; len(parents) != 1 || parents[0].Parent != p.Tables[0] {
		t.Errorf("orders has the cascades %v, want one from customers", parents)
	}
}

func TestEveryColumnIsInATableThatMustTakeEveryRow(t *testing.T) {
	for name, c := range map[string]struct{ edits, mains []string }{
		"a query table as large":  {[]string{"columns: [id]", "columns: all"}, []string{"customers"}},
		"columns split among two": {[]string{"partition_key: [id]", "partition_key: [id]\n        columns: [joined]"}, []string{"customers", "by_mail"}},
	} {
		var mains []string
		for _, target := range mustBind(t, edited(t, c.edits...), shopSchema()).Tables[0].Targets {
			if target.Main {
				mains = append(mains, target.Name)
			}
		}
		if !slices.Equal(mains, c.mains) {
			t.Errorf("%s: got %q, want %q", name, mains, c.mains)
		}
	}
}

func TestSchemaThatThePlanCannotFollow(t *testing.T) {
	for want, change := range map[string]func(customers, orders *source.Table){
		"line 17: table orders has no primary key":                  func(_, o *source.Table) { o.Indexes = nil },
		"line 17: table orders is system-versioned":                 func(_, o *source.Table) { o.Versioned = true },
		"line 5: table customers has the column note of type json":  func(c, _ *source.Table) { c.Column("note").Kind = source.Unknown },
		"line 21: column total is virtual":                          func(_, o *source.Table) { o.Column("total").Virtual = true },
		"whose key has no column that may be NULL":                  func(_, o *source.Table) { o.Column("customer").Nullable = true },
		"foreign key owner of table orders is ON DELETE SET NULL":   func(_, o *source.Table) { o.ForeignKeys[0].OnDelete = "SET NULL" },
		"foreign key owner of table orders is ON UPDATE CASCADE":    func(_, o *source.Table) { o.ForeignKeys[0].OnUpdate = "CASCADE" },
		"lets table crm.customers change its rows, and that is not": func(_, o *source.Table) { o.ForeignKeys[0].Parent = "crm.customers" },
	} {
		tables := shopSchema()
		change(tables[0], tables[1])
		_, err := bind(shopPlan, tables)
		wantMistake(t, err, want)
	}
}

func TestParentKeyThatNeverChangesIsWatched(t *testing.T) {
	tables := shopSchema()
	tables[1].ForeignKeys[0].OnUpdate = "CASCADE"
	p := mustBind(t, edited(t, "  orders:\n", "  orders:\n    parent_key_never_changes: owner\n"), tables)
	if got := source.Names(p.Table("customers").Fixed); got != "id" {
		t.Errorf("it watches %q, want id", got)
	}
}

func TestDigestsChangeWithWhatIsWrittenOrRead(t *testing.T) {
	plan, schema := mustBind(t, shopPlan, shopSchema()).Digests()
	for _, c := range []struct {
		old, new string
		changes  bool
	}{
		{"id desc", "id", true}, {"by_mail", "by_email", true}, {"note: drop", "note: text", true}, {"id: bigint", "id: varint", true},
		{"accept: microseconds", "accept: [microseconds, zero-dates]", false},
	} {
		if got, _ := mustBind(t, edited(t, c.old, c.new), shopSchema()).Digests(); (got != plan) != c.changes {
			t.Errorf("with %q the digest changed: %t", c.new, !c.changes)
		}
	}
	tables := shopSchema()
	tables[0].Column("email").Charset = "latin1"
	if _, got := mustBind(t, shopPlan, tables).Digests(); got == schema {
		t.Error("another character set is the same schema")
	}
}
