package target

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cqlguard/cqlguard/migrate/internal/plan"
	"github.com/cqlguard/cqlguard/migrate/internal/source"
	"github.com/cqlguard/cqlguard/session"
)

// forum has users and topics, posts that belong to one of each, and likes of posts. A row is its id and its parents' ids.
type forum struct {
	users, topics, posts, likes *plan.Table

	rows    map[*plan.Table]map[string]source.Row // as in MySQL
	entries map[Parent][]entry                    // as in Cassandra
	clock   int64
	deletes []Change       // that the log shows
	gone    map[Parent]int // how often each row was deleted, by either means
}

func newForum() *forum {
	f := &forum{rows: make(map[*plan.Table]map[string]source.Row), entries: make(map[Parent][]entry), gone: make(map[Parent]int)}
	cascades := 0
	table := func(parents ...*plan.Table) *plan.Table {
		columns := []*source.Column{{}, {Position: 1}, {Position: 2}}
		t := &plan.Table{Table: &source.Table{Columns: columns, Indexes: []source.Index{{Unique: true, Columns: columns[:1]}}}}
		for i, parent := range parents {
			c := &plan.Cascade{ID: cascades, Parent: parent, Child: t, ParentColumns: parent.Columns[:1], ChildColumns: columns[i+1 : i+2]}
			t.Parents, parent.Children, cascades = append(t.Parents, c), append(parent.Children, c), cascades+1
		}
		f.rows[t] = make(map[string]source.Row)
		return t
	}
	f.users, f.topics = table(), table()
	f.posts = table(f.users, f.topics)
	f.likes = table(f.posts)
	table(f.likes) // so that the delete of a like is seen, as that of a parent
	return f
}

func (f *forum) store(t *plan.Table, row source.Row, keys string) {
	for _, c := range t.Parents {
		parent, _ := ParentOf(c, row)
		f.entries[parent] = append(f.entries[parent], entry{Identity(t, row), keys, f.clock})
	}
}

func (f *forum) insert(t *plan.Table, ids ...int) {
	row := make(source.Row, len(t.Columns))
	for i, id := range ids {
		row[i] = source.Value{String: fmt.Sprint(id), Valid: true}
	}
	for i, c := range t.Parents {
		if f.rows[c.Parent][row[i+1].String] == nil {
			return
		}
	}
	if f.clock++; f.rows[t][row[0].String] == nil {
		f.rows[t][row[0].String] = row
		f.store(t, row, keysOf(t, row))
	}
}

func (f *forum) delete(t *plan.Table, id int) {
	if row := f.rows[t][fmt.Sprint(id)]; row != nil {
		f.clock++
		f.store(t, row, "")
		f.deletes = append(f.deletes, Change{Table: t, Before: row, At: f.clock})
		f.remove(t, row)
	}
}

func (f *forum) remove(t *plan.Table, row source.Row) {
	delete(f.rows[t], row[0].String)
	for _, c := range t.Children {
		parent, _ := parentKey(c, row, c.ParentColumns)
		f.gone[parent]++
		for _, child := range f.rows[c.Child] {
			if child.Of(c.ChildColumns)[0] == row[0] {
				f.remove(c.Child, child)
			}
		}
	}
}

// cascade returns the rows that the logged deletes were found to take with them, and those themselves.
func (f *forum) cascade(t *testing.T) (gone map[Parent]int) {
	gone = make(map[Parent]int)
	r := &cascadeRun{Keyspace: &Keyspace{Session: new(session.Session)}}
	r.follow = func(_ *plan.Cascade, parent Parent) bool { gone[parent]++; return true }
	r.read = func(_ context.Context, parent Parent) iter.Seq2[entry, error] {
		return func(yield func(entry, error) bool) {
			listed(slices.SortedFunc(slices.Values(f.entries[parent]), func(a, b entry) int {
				return cmp.Or(cmp.Compare(a.Child, b.Child), cmp.Compare(b.At, a.At))
			}))(yield)
		}
	}
	r.exec = func(context.Context, iter.Seq[session.Query]) error {
		for l, at := range r.deletedAt {
			f.entries[l.Parent] = append(f.entries[l.Parent], entry{Child: l.child, At: at})
		}
		return nil
	}
	if err := r.run(t.Context(), f.deletes); err != nil {
		t.Fatal(err)
	}
	return gone
}

func TestCascadesTakeTheRowsThatMySQLTakes(t *testing.T) {
	// With few parents, each has more entries than are read ahead, and a batch has more writes than are saved up.
	for _, size := range []struct{ parents, posts, changes, deleteOneIn int }{{20, 60, 400, 5}, {2, 800, 4000, 700}} {
		f, random := newForum(), rand.New(rand.NewPCG(1, 2))
		parent, post := func() int { return random.IntN(size.parents) }, func() int { return random.IntN(size.posts) }
		for batch := range 8 {
			f.deletes, f.gone = nil, make(map[Parent]int)
			for range size.changes {
				f.insert(f.users, parent())
				f.insert(f.topics, parent())
				f.insert(f.posts, post(), parent(), parent())
				f.insert(f.likes, post(), post())
				if random.IntN(size.deleteOneIn) == 0 {
					f.delete([]*plan.Table{f.users, f.topics}[random.IntN(2)], parent())
					f.delete(f.posts, post())
				}
			}
			for _, run := range []string{"the first run", "a replay"} {
				if gone := f.cascade(t); !maps.Equal(gone, f.gone) {
					t.Fatalf("%+v: %s of batch %d took %d rows, which are not MySQL's %d", size, run, batch, len(gone), len(f.gone))
				}
			}
		}
	}
}
