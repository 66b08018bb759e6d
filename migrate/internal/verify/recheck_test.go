package verify

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cqlguard/cqlguard/migrate/internal/plan"
	"github.com/cqlguard/cqlguard/migrate/internal/source"
)

func TestLookHoldsAgainstCassandraOnlyWhatStayedTheSame(t *testing.T) {
	p := &pair{target: &plan.Target{Partition: 1, Columns: []*plan.Column{{Name: "id"}, {Name: "a"}, {Name: "b"}}}}
	// A look is the row in MySQL, in Cassandra, and in MySQL again. Each is a letter for a and one for b, or "-" for none.
	row := func(text string) source.Row {
		if text == "-" {
			return nil
		}
		return source.Row{{String: "1", Valid: true}, {String: text[:1], Valid: true}, {String: text[1:], Valid: true}}
	}
	for _, c := range []struct {
		looks []string
		want  string
	}{
		{[]string{"xy xy xy"}, "cleared"},
		{[]string{"- - -"}, "cleared"},
		{[]string{"xy zy wy"}, "cleared"},
		{[]string{"xy - xy", "xy - xy"}, "missing [] 2"},
		{[]string{"- xy -", "- xy -"}, "extra [] 2"},
		{[]string{"xy xz xy", "xy xz xy"}, "different [b] 2"},
		{[]string{"ay bz cy", "cy dz ey"}, "different [b] 2"},
		{[]string{"xy xz xy", "xz xy xz"}, "different [b] 1"},
		{[]string{"xy - xy", "xy - -", "xy - xy"}, "missing [] 1"},
	} {
		s, got := suspect{key: row("xy")[:1]}, ""
		for _, look := range c.looks {
			rows := strings.Fields(look)
			if got = "cleared"; p.look(&s, row(rows[0]), row(rows[1]), row(rows[2])) {
				got = fmt.Sprint(s.found.Kind, " ", s.found.Columns, " ", s.looks)
			}
		}
		if got != c.want {
			t.Errorf("%q: got %s, want %s", c.looks, got, c.want)
		}
	}
}
