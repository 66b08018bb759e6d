package sessiontest_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"reflect"
	"testing"

	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/session/sessiontest"
)

const schema = `CREATE TABLE users (id int PRIMARY KEY, name text, mail text)`

// signUp is the handler under test.
func signUp(s *session.Session) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		err := s.Query("INSERT INTO users (id, name) VALUES (?, ?) IF NOT EXISTS", 7, r.FormValue("name")).Exec(r.Context())
		switch {
		case err == nil:
			w.WriteHeader(http.StatusCreated)
		case errors.Is(err, session.ErrNotApplied):
			w.WriteHeader(http.StatusConflict)
		case errors.Is(err, session.ErrOutcomeUnknown):
			w.WriteHeader(http.StatusGatewayTimeout)
		default:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}
}

func TestSignUp(t *testing.T) {
	db := sessiontest.New(t, schema)
	expect := func(status int) {
		t.Helper()
		w := httptest.NewRecorder()
		signUp(db.Session())(w, httptest.NewRequest(http.MethodPost, "/?name=ada", nil))
		if w.Code != status {
			t.Errorf("status %d, want %d", w.Code, status)
		}
	}

	db.On("INSERT users")
	expect(http.StatusCreated)
	if got := db.Calls()[0].Values; !reflect.DeepEqual(got, []any{7, "ada"}) {
		t.Errorf("stored %v", got)
	}

	db.On("INSERT users", sessiontest.NotApplied(sessiontest.Row{"id": 7, "name": "bob"}))
	expect(http.StatusConflict)

	db.On("INSERT users", sessiontest.Fail(session.ErrOutcomeUnknown))
	expect(http.StatusGatewayTimeout)

	end := db.Outage()
	expect(http.StatusServiceUnavailable)
	end()
}

func TestRepliesMayDependOnTheCall(t *testing.T) {
	db := sessiontest.New(t, schema)
	db.Handle("SELECT name FROM users WHERE id = ?", func(call sessiontest.Call) sessiontest.Reply {
		if call.Values[0] == 7 {
			return sessiontest.Rows(sessiontest.Row{"name": "ada"})
		}
		return sessiontest.Rows()
	})

	name, err := session.One[string](t.Context(), db.Session().Query(readName, 7))
	same(t, []any{name, err}, []any{"ada", nil})
	is(t, db.Session().Query(readName, 8).Scan(t.Context(), &name), session.ErrNotFound)
}

func TestNamesAreStored(t *testing.T) {
	s := sessiontest.Live(t, schema)
	if err := s.Query("INSERT INTO users (id, name) VALUES (?, ?)", 7, "ada").Exec(t.Context()); err != nil {
		t.Fatal(err)
	}
	name, err := session.One[string](t.Context(), s.Query("SELECT name FROM users WHERE id = ?", 7))
	if name != "ada" || err != nil {
		t.Errorf("read %q, %v", name, err)
	}
}
