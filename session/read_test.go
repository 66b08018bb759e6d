package session_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"weak"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

const listMembers = "SELECT id, name FROM members WHERE team = ?"

type member struct {
	ID   int
	Name string
}

// scriptMembers makes listMembers give n rows, and returns them. fault, if it is
// not nil, may answer in place of a page.
func scriptMembers(t *testing.T, c *fake.Cluster, n int, fault func(*fake.Request) (fake.Reply, bool)) []member {
	rows, members := make([]fake.Row, n), make([]member, n)
	for i := range n {
		rows[i], members[i] = fake.Row{i, strconv.Itoa(i)}, member{i, strconv.Itoa(i)}
	}
	paged := fake.Paged(rows)
	must(t, c.Script(fake.Statement{
		CQL: listMembers, Keyspace: "app", Table: "members", Params: []fake.Column{fake.Col("team", fake.Text)},
		Columns: []fake.Column{idColumn, nameColumn},
		Handler: func(r *fake.Request) fake.Reply {
			if fault != nil {
				if reply, ok := fault(r); ok {
					return reply
				}
			}
			return paged(r)
		},
	}))
	return members
}

// memberReaders are the ways to read a whole result. Each returns what it got before any error.
var memberReaders = map[string]func(context.Context, session.Query) ([]member, error){
	"All": session.All[member],
	"Each": func(ctx context.Context, q session.Query) (got []member, err error) {
		for m, failure := range session.Each[member](ctx, q) {
			if err = errors.Join(err, failure); failure == nil {
				got = append(got, m)
			}
		}
		return got, err
	},
	"Rows": func(ctx context.Context, q session.Query) (got []member, err error) {
		rows, err := q.Rows(ctx)
		if err != nil {
			return nil, err
		}
		for m := (member{}); rows.Next(); got = append(got, m) {
			err = errors.Join(err, rows.Scan(&m.ID, &m.Name))
		}
		return got, errors.Join(err, rows.Err())
	},
	"Page": func(ctx context.Context, q session.Query) (got []member, err error) {
		for token := ""; ; {
			var page []member
			page, token, err = session.Page[member](ctx, q, token)
			if got = append(got, page...); token == "" {
				return got, err
			}
		}
	},
}

func TestReadingOneRow(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		ctx, q := t.Context(), s.Query(listMembers, "a")
		scriptMembers(t, c, 2, nil)
		var name string
		must(t, q.Scan(ctx, nil, &name))
		equal(t, "Scan", name, "0")
		pointer, err := session.One[*member](ctx, q)
		must(t, err)
		equal(t, "One", *pointer, member{0, "0"})
		byName, err := session.One[map[string]any](ctx, q)
		must(t, err)
		equal(t, "One as a map", fmt.Sprint(byName), "map[id:0 name:0]")

		errorSays(t, q.Scan(ctx, &name), "app.members", "2 columns")
		errorSays(t, q.Scan(ctx, nil, name), "name", "pointer")
		errorSays(t, q.Scan(ctx, new(bool), nil), "id int", "bool")
		_, err = session.One[struct{ ID int }](ctx, q)
		errorSays(t, err, `cql:"name"`)
		for _, err := range []error{err, q.Scan(ctx, &name)} {
			is(t, err, session.ErrInvalidQuery)
		}

		scriptMembers(t, c, 0, nil)
		is(t, q.Scan(ctx, nil, nil), session.ErrNotFound)
		_, err = session.One[member](ctx, q)
		is(t, err, session.ErrNotFound)
		none, err := session.All[member](ctx, q)
		equal(t, "no rows is an empty slice", err == nil && none != nil && len(none) == 0, true)
	})
}

func TestAWriteHasNoRows(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		write := s.Query(writeName, 1, "ada")
		for _, q := range []session.Query{write, s.Batch(session.LoggedBatch, write)} {
			errorSays(t, q.Scan(t.Context()), "invalid query", "Exec")
			_, _, err := session.Page[member](t.Context(), q, "")
			errorSays(t, err, "invalid query", "Exec")
			rows, err := session.All[member](t.Context(), q) // for which no rows is a success
			must(t, err)
			equal(t, "rows", len(rows), 0)
		}
		equal(t, "requests", c.Counts().Requests, 2)
	})
}

func TestPagingThroughFaults(t *testing.T) {
	const total, size, faultAt = 200, 20, 4
	for name, tc := range map[string]struct {
		fault func(r *fake.Request, nth int) (fake.Reply, bool)
		want  error
	}{
		"coordinator dies": {fault: func(r *fake.Request, nth int) (fake.Reply, bool) {
			if nth == faultAt {
				r.Node.Stop()
			}
			return fake.NoReply(), nth == faultAt
		}},
		"reply is lost": {fault: func(_ *fake.Request, nth int) (fake.Reply, bool) { return fake.NoReply(), nth == faultAt }},
		"empty pages": {fault: func(r *fake.Request, nth int) (fake.Reply, bool) {
			return fake.Rows().More(r.PageState), nth > 1 && nth%3 != 0
		}},
		"page fails for good": {
			func(_ *fake.Request, nth int) (fake.Reply, bool) {
				return fake.ReadTimeout(1, 2, false), nth >= faultAt
			},
			session.ErrOperationTimedOut,
		},
	} {
		for reader, readAll := range memberReaders {
			t.Run(name+"/"+reader, func(t *testing.T) {
				withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
					want := scriptMembers(t, c, total, func(r *fake.Request) (fake.Reply, bool) { return tc.fault(r, c.Counts().Requests) })
					got, err := readAll(t.Context(), s.Query(listMembers, "a").PageSize(size))
					if tc.want != nil {
						if want = want[:(faultAt-1)*size]; reader == "All" {
							want = nil
						}
					}
					if !errors.Is(err, tc.want) || errors.Is(err, session.ErrNotFound) || !slices.Equal(got, want) {
						t.Errorf("got %d rows and %v, want the first %d and %v", len(got), err, len(want), tc.want)
					}
				})
			})
		}
	}
}

func TestFirstRowLiesBeyondEmptyPages(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		empty := fake.Rows().More([]byte("more"))
		answerNext(c, empty, empty)
		must(t, read(t, s, 1))
		answerNext(c, empty, fake.Rows())
		is(t, read(t, s, 1), session.ErrNotFound)
		answerNext(c, empty, fake.Invalid("dropped"))
		is(t, read(t, s, 1), session.ErrInvalidQuery)
	})
}

func TestRowsKeepTheirValuesAndStopAtTheEndOfAPage(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		scriptMembers(t, c, 100, nil)
		team := []byte("a")
		q := s.Query(listMembers, team).PageSize(10)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		rows, err := q.Rows(ctx)
		must(t, err)
		team[0] = 'b'
		equal(t, "columns", fmt.Sprint(rows.Columns()), "[id name]")
		errorSays(t, rows.Scan(nil, nil), "Next")
		n := 0
		for rows.Next() {
			synctest.Wait()
			equal(t, "calls in flight between pages", s.Stats().InFlight, 0)
			if n++; n == 15 {
				cancel()
			}
		}
		equal(t, "rows read", n, 20)
		equal(t, "value on the second page", string(latestSent(t, c, 1)[0].Values[0].Bytes), "a")
		is(t, rows.Err(), context.Canceled)
		is(t, rows.Close(), context.Canceled)
		errorSays(t, rows.Scan(nil, nil), "Next")
		equal(t, "Next after the end", rows.Next(), false)
	})
}

// pageWitness points into the reply that it was read from, without keeping it alive.
type pageWitness struct{ weak.Pointer[byte] }

func (w *pageWitness) UnmarshalCQL(_ gocql.TypeInfo, data []byte) error {
	w.Pointer = weak.Make(&data[0])
	return nil
}

func TestAPageThatHasBeenReadIsLetGo(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		scriptMembers(t, c, 6, nil)
		var seen []pageWitness
		for row, err := range session.Each[struct{ ID, Name pageWitness }](t.Context(), s.Query(listMembers, "a").PageSize(2)) {
			must(t, err)
			seen = append(seen, row.Name)
			runtime.GC()
			for i, w := range seen {
				equal(t, fmt.Sprintf("at row %d, row %d is held", len(seen)-1, i), w.Value() != nil, i/2 == (len(seen)-1)/2)
			}
		}
		equal(t, "rows", len(seen), 6)
	})
}

func TestAllStopsAtMaxRows(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD"))
		cfg := configFor(c)
		cfg.MaxRows = 10
		s := open(t, cfg)
		q := s.Query(listMembers, "a").PageSize(5)
		scriptMembers(t, c, 1000, nil)
		rows, err := session.All[member](t.Context(), q)
		is(t, err, session.ErrTooManyRows)
		errorSays(t, err, "All holds is 10", "Config.MaxRows", "app.members")
		equal(t, "rows beside the error", len(rows), 0)
		equal(t, "pages fetched", s.Stats().Calls, 3)

		scriptMembers(t, c, 10, nil)
		rows, err = session.All[member](t.Context(), q)
		must(t, err)
		equal(t, "rows at the limit", len(rows), 10)
	})
}
