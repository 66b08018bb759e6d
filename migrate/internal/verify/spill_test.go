package verify

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cqlguard/cqlguard/migrate/internal/source"
)

func TestSpillsGiveTheKeysThatDiffer(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	value := func(text string) source.Row { return source.Row{{String: text, Valid: true}} }
	long := strings.Repeat("k", 10_000) // more than a buffer
	sides := []map[string]source.Row{
		{"left": value("a"), "changed": value("a"), "null": {{}}, long: value("a"), "": value("a")},
		{"right": value("a"), "changed": value("b"), "null": value(""), long: value("b"), "": value("a")},
	}
	var spills []*spill
	for _, rows := range sides {
		s, err := newSpill(partsFor(0))
		if err != nil {
			t.Fatal(err)
		}
		defer s.close()
		for i := range 5000 {
			rows[fmt.Sprint(i)] = value(fmt.Sprint(i))
		}
		for key, row := range rows { // in another order for each side
			if err := s.add(key, row); err != nil {
				t.Fatal(err)
			}
		}
		spills = append(spills, s)
	}
	var got []string
	err := differing(spills[0], spills[1], func(key string) error { got = append(got, key); return nil })
	if slices.Sort(got); err != nil || !slices.Equal(got, []string{"changed", long, "left", "null", "right"}) {
		t.Errorf("got %.20q: %v", got, err)
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("a kill would leave %d files of keys", len(left))
	}
}
