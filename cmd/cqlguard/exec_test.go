package main

import (
	"context"
	"encoding/json"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
)

const readNames = "SELECT name FROM users"

func (w *world) serveNames(handler func(*fake.Request) fake.Reply) {
	w.script(fake.Statement{CQL: readNames, Columns: []fake.Column{fake.Col("name", fake.Text)}, Handler: handler})
}

func TestTheServerCannotControlTheTerminal(t *testing.T) {
	const hostile, shown = "\x1b[2J\r\u009b\u202e\x7f", `\x1b[2J\r\u009b\u202e\x7f`
	inWorld(t, testutil.DCs("ORD"), func(w *world) {
		w.script(
			fake.Statement{CQL: readNames, Columns: []fake.Column{fake.Col(hostile, fake.Text)}, Handler: answer(fake.Rows(fake.Row{hostile}).Warn(hostile))},
			fake.Statement{CQL: "TRUNCATE users", Refuse: fake.Invalid(hostile)},
		)
		table, complaint := w.run(1, "exec", readNames+"; TRUNCATE users")
		document, _ := w.run(1, "exec", "--json", readNames+"; TRUNCATE users")
		if all := table + complaint + document; strings.ContainsAny(all, "\x1b\r\u009b\u202e\x7f") || strings.Count(all, shown) < 4 {
			w.t.Errorf("got %q", all)
		}
		var parsed struct {
			Results []struct{ Rows []map[string]string }
		}
		testutil.Must(w.t, json.Unmarshal([]byte(document), &parsed))
		testutil.Equal(w.t, "the cell in JSON", parsed.Results[0].Rows[0][hostile], hostile)
	})
}

// firstWrite notes how many pages had been served when the first row was printed.
type firstWrite struct {
	served *atomic.Int64
	at     int64
	rows   int
}

func (f *firstWrite) Write(p []byte) (int, error) {
	if f.rows += strings.Count(string(p), "ada"); f.rows > 0 && f.at == 0 {
		f.at = f.served.Load()
	}
	return len(p), nil
}

func TestRowsArePrintedAsTheyCome(t *testing.T) {
	inWorld(t, testutil.DCs("ORD"), func(w *world) {
		rows := make([]fake.Row, 8500)
		for i := range rows {
			rows[i] = fake.Row{"ada"}
		}
		for _, format := range []string{"--json", "--json=false"} {
			out := &firstWrite{served: new(atomic.Int64)}
			w.serveNames(func(r *fake.Request) fake.Reply {
				out.served.Add(1)
				return fake.Paged(rows)(r)
			})
			w.stdout = out
			w.run(0, "exec", format, readNames)
			if out.rows != len(rows) || out.at > 3 {
				w.t.Errorf("%s printed %d rows, the first after %d pages", format, out.rows, out.at)
			}
		}
	})
}

func TestALaterPageFails(t *testing.T) {
	inWorld(t, testutil.DCs("ORD"), func(w *world) {
		w.serveNames(func(r *fake.Request) fake.Reply {
			if r.PageState == nil {
				return fake.Rows(fake.Row{"ada"}).More([]byte{1})
			}
			return fake.Invalid("gone")
		})
		out, _ := w.run(1, "exec", readNames)
		w.want(out, "ada", "(1 row, cut short)")
		out, _ = w.run(1, "exec", "--json", readNames)
		if w.want(out, `{"name":"ada"}`, "gone"); !json.Valid([]byte(out)) {
			w.t.Errorf("not JSON: %s", out)
		}
	})
}

func TestAnErrorGivesItsLineAndAnUnknownOutcome(t *testing.T) {
	const increment = "UPDATE hits SET n = n + 1 WHERE id = 1"
	inWorld(t, testutil.DCs("ORD"), func(w *world) {
		w.serveNames(answer(fake.Rows()))
		w.script(fake.Statement{CQL: increment, Handler: answer(fake.HangUp())})
		saved, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(readNames + ";\r\n-- a; b\r\n" + increment + ";\r\n" + readNames)
		testutil.Must(w.t, err)
		w.stdin = strings.NewReader(saved)
		out, complaint := w.run(1, "exec", "--json", "-f", "-")
		w.want(complaint, "standard input: line 3: ", "may or may not have been applied", "1 statement ran before it")
		w.want(out, `"line":3,"outcome_unknown":true`)
		testutil.Equal(w.t, "results", strings.Count(out, `"columns"`), 1)

		_, complaint = w.run(1, "exec", "\nUSE missing;\n"+readNames)
		w.want(complaint, `exec: line 2: USE: invalid query: keyspace "missing" does not exist`)
		w.script(fake.Statement{CQL: "SELEC name", Refuse: fake.Syntax("no viable alternative")})
		_, complaint = w.run(1, "exec", "SELEC name")
		w.want(complaint, "exec: invalid query", "no viable alternative", "first word")
		_, complaint = w.run(2, "exec", readNames+";\nSELECT 'open")
		w.want(complaint, "nothing was run: line 2")
	})
}

func TestTheKeyspaceOfTheURLCanBeCreated(t *testing.T) {
	const create = "CREATE KEYSPACE shop WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': 3}"
	inWorld(t, testutil.DCs("ORD"), func(w *world) {
		w.url = "cassandra://127.0.1.1/shop"
		_, complaint := w.run(1, "exec", "DROP TABLE IF EXISTS t")
		w.want(complaint, create)
		w.script(fake.Statement{CQL: create}, fake.Statement{CQL: `TRUNCATE "shop".t`})
		out, _ := w.run(0, "exec", create+"; TRUNCATE t")
		w.want(out, "Ran 2 statements.")
	})
}

func TestAPasswordInAStatementIsNeverPrinted(t *testing.T) {
	inWorld(t, testutil.DCs("ORD"), func(w *world) {
		for statement, reply := range map[string]fake.Reply{
			"CREATE ROLE r WITH PASSWORD = '" + secret + "'":   fake.Invalid("weak: " + secret),
			"ALTER USER u WITH PASSWORD $$" + secret + "$$":    fake.Unauthorized("weak: " + secret),
			"CREATE ROLE r WITH PASWORD = '" + secret + "'":    fake.Syntax("near " + secret),
			"CREATE ROLE r WITH PASSWORD = \"" + secret + "\"": fake.Syntax("near " + secret),
		} {
			w.script(fake.Statement{CQL: statement, Refuse: reply})
			out, _ := w.run(1, "exec", "--json", statement)
			w.want(out, "invalid query")
		}
	})
}

func TestSettingsThatConflictAreWrongUse(t *testing.T) {
	inWorld(t, testutil.DCs("ORD", "DFW"), func(w *world) {
		for _, setting := range []string{"rack=rack1", "failover=DFW"} {
			w.url = appURL + "&discover=false&" + setting
			w.run(2, "exec", readNames)
			_, complaint := w.run(2, "audit")
			w.want(complaint, "discover=false hides")
		}
	})
}

func TestCtrlC(t *testing.T) {
	inWorld(t, testutil.DCs("ORD"), func(w *world) {
		w.serveNames(answer(fake.NoReply()))
		w.Nodes()[2].BlackHole()
		idle, keyboard := io.Pipe()
		defer keyboard.Close()
		w.stdin = idle
		for _, args := range [][]string{{"doctor"}, {"exec", readNames}, {"exec", "-f", "-"}} {
			ctx, cancel := context.WithCancel(w.t.Context())
			w.ctx = ctx
			time.AfterFunc(time.Second, cancel)
			began := time.Now()
			out, complaint := w.run(1, args...)
			if w.want(complaint, "interrupted"); out != "" || time.Since(began) > 2*time.Second {
				w.t.Errorf("%q took %v, and printed %q", args, time.Since(began), out)
			}
		}
	})
}
