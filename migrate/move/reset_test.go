package move

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
	"github.com/cqlguard/cqlguard/migrate/internal/source"
	"github.com/cqlguard/cqlguard/migrate/internal/target"
	"github.com/cqlguard/cqlguard/session/sessiontest"
)

func TestResetLeavesNoTableBehindInSilence(t *testing.T) {
	const children = "CREATE TABLE shop.cqlguard_children_2a (id int PRIMARY KEY);"
	for _, c := range []struct {
		name, tables string
		change       func(*fakeMySQL)
		complaint    string
		drops, reset bool
	}{
		{"all is well", children, func(*fakeMySQL) {}, "", true, true},
		{"not started", "", func(db *fakeMySQL) { db.checkpoint = "" }, "", false, true},
		{"another keyspace", "", func(db *fakeMySQL) {
			db.checkpoint = strings.Replace(db.checkpoint, "keyspace shop", "keyspace other", 1)
		}, "correct the URL", false, false},
		{"MySQL fails a read", children, func(db *fakeMySQL) { db.loadErr = errors.New("connection lost") }, "connection lost", false, false},
		{"a later version's move", children, func(db *fakeMySQL) { db.checkpoint = `{"Format": 99}` }, "use that version", false, false},
		{"a damaged checkpoint", children, func(db *fakeMySQL) { db.checkpoint = "{" }, "cqlguard_children_2a", false, true},
		{"a damaged checkpoint and no table", "", func(db *fakeMySQL) { db.checkpoint = "{" }, "", false, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			cluster := sessiontest.New(t, "CREATE TABLE shop.notes (id int PRIMARY KEY);"+c.tables)
			cluster.On("DROP TABLE IF EXISTS cqlguard_children_2a")
			keyspace, err := target.Identify(t.Context(), cluster.Session())
			if err != nil {
				t.Fatal(err)
			}
			checkpoint, _ := json.Marshal(control.Checkpoint{Format: control.Format, Identity: control.Identity{ID: 0x2a, Keyspace: keyspace}})
			db := &fakeMySQL{checkpoint: string(checkpoint)}
			c.change(db)
			m := &Move{db: &source.DB{DB: sql.OpenDB(db)}}
			defer m.Close()

			err = m.Reset(t.Context(), cluster.Session())
			if (err == nil) != (c.complaint == "") || err != nil && !strings.Contains(err.Error(), c.complaint) {
				t.Errorf("got %v, want %q", err, c.complaint)
			}
			if drops := len(cluster.Calls()) > 0; drops != c.drops || db.reset != c.reset {
				t.Errorf("dropped in Cassandra: %v, in MySQL: %v; want %v and %v", drops, db.reset, c.drops, c.reset)
			}
		})
	}
}

// fakeMySQL grants every lock, and has no rows but the checkpoint.
type fakeMySQL struct {
	driver.Conn
	checkpoint string
	loadErr    error
	reset      bool
}

func (db *fakeMySQL) Connect(context.Context) (driver.Conn, error) { return db, nil }
func (*fakeMySQL) Driver() driver.Driver                           { return nil }
func (*fakeMySQL) Close() error                                    { return nil }

func (db *fakeMySQL) ExecContext(_ context.Context, query string, _ []driver.NamedValue) (driver.Result, error) {
	db.reset = db.reset || strings.HasPrefix(query, "DROP TABLE")
	return driver.ResultNoRows, nil
}

func (db *fakeMySQL) QueryContext(_ context.Context, query string, _ []driver.NamedValue) (driver.Rows, error) {
	switch {
	case strings.Contains(query, "GET_LOCK"):
		return &column{true}, nil
	case strings.Contains(query, "FROM cqlguard_sync") && db.checkpoint != "":
		return &column{db.checkpoint}, db.loadErr
	default:
		return &column{}, nil
	}
}

type column []driver.Value

func (*column) Columns() []string { return []string{"value"} }
func (*column) Close() error      { return nil }

func (c *column) Next(into []driver.Value) error {
	if len(*c) == 0 {
		return io.EOF
	}
	into[0], *c = (*c)[0], (*c)[1:]
	return nil
}
