package session_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

const renameByName = `UPDATE users SET name = :fullName, alias = :"fullname" WHERE id = :user_id`

type shouted string

func (s *shouted) MarshalCQL(gocql.TypeInfo) ([]byte, error) {
	return []byte(strings.ToUpper(string(*s))), nil
}

func TestNamedBindsByName(t *testing.T) {
	type Details struct{ FullName string }
	type account struct {
		UserID int
		*Details
		Spare bool
	}
	type tagged struct {
		Key  int     `cql:"user_id"`
		Text shouted `db:"fullName"`
	}
	for _, asGocql := range []bool{false, true} {
		bubble(t, func(t *testing.T) {
			c := startCluster(t, dcs("ORD"))
			var got string
			name := fake.Col("fullname", fake.Text)
			must(t, c.Script(fake.Statement{
				CQL: renameByName, Params: []fake.Column{name, name, fake.Col("user_id", fake.Int)},
				Handler: func(r *fake.Request) fake.Reply {
					got += fmt.Sprintf("%s %s %v %v;", r.Values[0].Bytes, r.Values[1].Bytes, r.Values[0].Null, r.Values[2].Bytes[3])
					return fake.Void()
				},
			}))
			cfg := configFor(c)
			cfg.GocqlValues = asGocql
			s := open(t, cfg)
			for _, test := range []struct {
				source any
				want   string
			}{
				{account{UserID: 1, Details: &Details{"ada"}}, "ada ada false 1;"},
				{&account{UserID: 2}, "  true 2;"},
				{tagged{3, "ada"}, "ADA ADA false 3;"},
				{map[string]any{"fullname": "ada", "USER_ID": 4, "spare": true}, "ada ada false 4;"},
			} {
				got = ""
				q := s.Query(renameByName, session.Named(test.source))
				must(t, q.Exec(t.Context()))
				must(t, s.Batch(session.LoggedBatch, q, s.Query(renameByName, "x", "y", 9)).Exec(t.Context()))
				equal(t, "values", got, test.want+test.want+"x y false 9;")
			}

			changing := &tagged{5, "old"}
			q := s.Query(renameByName, session.Named(changing))
			got, changing.Text = "", "new"
			must(t, q.Exec(t.Context()))
			equal(t, "values behind a pointer", got, "NEW NEW false 5;")
		})
	}
}

func TestNamedMistakes(t *testing.T) {
	withSession(t, func(t *testing.T, _ *fake.Cluster, s *session.Session) {
		const remove = "DELETE FROM users WHERE id = :userID"
		for want, q := range map[string]session.Query{
			":userID matches no field": s.Query(remove, session.Named(User{})),
			":userID matches no key":   s.Query(remove, session.Named(map[string]int(nil))),
			"several keys":             s.Query(remove, session.Named(map[string]int{"UserID": 1, "USERID": 2})),
			"is nil":                   s.Query(remove, session.Named((*User)(nil))),
			"is a []int":               s.Query(remove, session.Named([]int{1})),
			"only value":               s.Query(remove, 1, session.Named(User{})),
			"has a ? marker":           s.Query("UPDATE users SET name = ? WHERE id = :id", session.Named(User{})),
		} {
			for _, q := range []session.Query{q, s.Batch(session.LoggedBatch, q)} {
				err := q.Exec(t.Context())
				is(t, err, session.ErrInvalidQuery)
				says(t, err, want)
			}
		}
	})
}
