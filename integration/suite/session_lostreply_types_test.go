package suite

import (
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/session"
)

func TestTheTablesTypesDecideOnASecondCopy(t *testing.T) {
	r := use(t, oneDC)
	udt := r.name("u")
	must(t, r.Exec(t.Context(), `CREATE TYPE `+keyspace+`.`+udt+` (l frozen<list<int>>)`))
	columns := `k int PRIMARY KEY, m map<int, int>, l list<int>, f frozen<list<int>>, u ` + udt
	type write struct {
		text, column, want string
		values             []any
		retried            bool
	}
	writes := []write{
		{`UPDATE % SET m[1] = 9`, "m", `{"1": 9, "2": 2}`, nil, true},
		{`UPDATE % SET m[:i] = :v`, "m", `{"1": 9, "2": 2}`, []any{1, 9}, true},
		{`DELETE m[1] FROM %`, "m", `{"2": 2}`, nil, true},
		{`UPDATE % SET f = ?`, "f", `[7]`, []any{[]int{7}}, true},
		{`UPDATE % SET u = ?`, "u", `{"l": [7]}`, []any{map[string]any{"l": []int{7}}}, true},
		{`UPDATE % SET u.l = [7]`, "u", `{"l": [7]}`, nil, true},
		{`DELETE l[1] FROM %`, "l", `[1, 3]`, nil, false},
		{`UPDATE % SET l[:i] = 9`, "l", `[1, 9, 3]`, []any{1}, false},
	}
	if !strings.HasPrefix(r.Version(), "4.") {
		columns += `, v vector<float, 2>`
		writes = append(writes, write{`UPDATE % SET v = [1.5, 2.5]`, "v", `[1.5, 2.5]`, nil, true})
	}
	table := r.table(t, columns)
	s, ctx := open(t, r.config(t)), t.Context()
	for i, w := range writes {
		t.Run(w.text, func(t *testing.T) {
			awaitAllUp(t, s)
			key := marked + 100 + i
			must(t, s.Query(`INSERT INTO `+table+` (k, m, l) VALUES (?, {1: 1, 2: 2}, [1, 2, 3])`, key).Timeout(waitTimeout).Exec(ctx))
			sent := r.loseFirstReply(key, func() {})
			q := s.Query(strings.Replace(w.text, "%", table, 1)+` WHERE k = ?`, append(w.values, key)...)
			if w.retried {
				must(t, q.Timeout(10*time.Second).Exec(ctx))
			} else {
				wantError(t, q.Timeout(time.Second).Exec(ctx), session.ErrOutcomeUnknown)
			}
			wantEqual(t, sent.Load() > 1, w.retried)
			wantOne(t, s.Query(`SELECT toJson(`+w.column+`) FROM `+table+` WHERE k = ?`, key).Timeout(waitTimeout), w.want)
		})
	}
}
