package suite

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/child"
	"github.com/cqlguard/cqlguard/integration/internal/mariadb"
	"github.com/cqlguard/cqlguard/session"
)

// A site is a MySQL server, a cluster, and the command that moves databases from one to the other.
type site struct {
	*rig
	mysql   *mariadb.Server
	command commandLine
}

func newSite(t *testing.T, mysqlFlags ...string) *site {
	t.Helper()
	s := &site{command: buildCommand(t), rig: use(t, oneDC)}
	var err error
	s.mysql, err = mariadb.Start(t.Context(), mysqlFlags...)
	must(t, err)
	t.Cleanup(func() { must(t, s.mysql.Close()) })
	return s
}

// A moving is one database on its way to a keyspace of the same name.
type moving struct {
	*site
	t        *testing.T
	database string
	dsn, url string // what the command is given
	planFile string
	db       *sql.DB // as root
	session  *session.Session
}

// newMove makes a database from some SQL, and an empty keyspace.
func (s *site) newMove(t *testing.T, schema string) *moving {
	t.Helper()
	name := s.name("move")
	must(t, s.mysql.Exec(t.Context(), "CREATE DATABASE "+name+" CHARACTER SET utf8mb4"))
	must(t, s.CreateKeyspace(t.Context(), name, map[string]int{localDC: 3}))
	m := &moving{
		site: s, t: t, database: name, dsn: s.mysql.DSN(name), planFile: filepath.Join(t.TempDir(), "plan.yaml"),
		url: s.KeyspaceURL(name),
	}
	var err error
	m.db, err = mariadb.Open(m.dsn)
	must(t, err)
	t.Cleanup(func() { _ = m.db.Close() })
	m.sql(schema)
	cfg := s.calmConfig(t)
	cfg.Keyspace, cfg.Logger = name, nil
	m.session = open(t, cfg)
	return m
}

// sql runs statements in MySQL, on one connection.
func (m *moving) sql(statements string) {
	m.t.Helper()
	_, err := m.db.ExecContext(m.t.Context(), statements)
	must(m.t, err)
}

// count returns the one number that a query gives in MySQL.
func (m *moving) count(query string) (n int) {
	m.t.Helper()
	must(m.t, m.db.QueryRowContext(m.t.Context(), query).Scan(&n))
	return n
}

// cmd is cqlguard mysql with some arguments.
func (m *moving) cmd(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, string(m.command), append([]string{"mysql"}, args...)...)
	cmd.Env = append(os.Environ(), "MYSQL_DSN="+m.dsn, "CASSANDRA_URL="+m.url)
	return cmd
}

// output runs a subcommand, and checks its exit code.
func (m *moving) output(code int, args ...string) (stdout, stderr string) {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(m.t.Context(), 3*time.Minute)
	defer cancel()
	var out, errOut bytes.Buffer
	cmd := m.cmd(ctx, args...)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != code {
		m.t.Fatalf("cqlguard mysql %s ended with %v, want exit code %d:\n%s%s", args[0], err, code, &out, &errOut)
	}
	return out.String(), errOut.String()
}

// run is output for a subcommand that takes the plan. It returns all that was printed.
func (m *moving) run(code int, args ...string) string {
	m.t.Helper()
	stdout, stderr := m.output(code, append(args, m.planFile)...)
	return stdout + stderr
}

// plan saves the proposed plan, with each first text of a pair replaced by the second, and returns its findings.
func (m *moving) plan(edits ...string) (findings string) {
	m.t.Helper()
	text, findings := m.output(0, "plan")
	for i := 0; i < len(edits); i += 2 {
		if !strings.Contains(text, edits[i]) {
			m.t.Fatalf("the plan lacks %q:\n%s", edits[i], text)
		}
		text = strings.Replace(text, edits[i], edits[i+1], 1)
	}
	must(m.t, os.WriteFile(m.planFile, []byte(text), 0o600))
	return findings
}

type moveStatus struct {
	Phase, Reads, Reason string
	Syncing              bool
	LagSeconds           float64 `json:"lag_seconds"`
	Changes              int64
	Tables               []struct{ Copied int64 }
}

func (s moveStatus) copied() (rows int64) {
	for _, t := range s.Tables {
		rows += t.Copied
	}
	return rows
}

func (m *moving) status() (s moveStatus) {
	m.t.Helper()
	out, _ := m.cmd(m.t.Context(), "status", "--json", m.planFile).Output() // it exits 1 once the sync has stopped
	must(m.t, json.Unmarshal(out, &s))
	return s
}

// A background is a subcommand that runs beside the test, and is killed at its end.
type background struct {
	*child.Process
	cmd *exec.Cmd

	mu      sync.Mutex
	printed bytes.Buffer
}

func (b *background) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.printed.Write(p)
}

// String is what it has printed so far.
func (b *background) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.printed.String()
}

func (m *moving) start(args ...string) *background {
	m.t.Helper()
	b := &background{cmd: m.cmd(context.Background(), append(args, m.planFile)...)}
	b.cmd.Stdout, b.cmd.Stderr = b, b
	var err error
	b.Process, err = child.Spawn(b.cmd)
	must(m.t, err)
	m.t.Cleanup(b.Kill)
	return b
}

// wantExit waits for b to end by itself, and checks its code and that it printed each phrase.
func (b *background) wantExit(t *testing.T, code int, phrases ...string) {
	t.Helper()
	select {
	case <-b.Exited():
	case <-time.After(waitTimeout):
		t.Fatalf("it is still running:\n%s", b)
	}
	if got := b.cmd.ProcessState.ExitCode(); got != code {
		t.Fatalf("it exited %d, want %d:\n%s", got, code, b)
	}
	wantPhrases(t, b.String(), phrases...)
}

// await waits for something that b brings about, and fails at once if b ends without that.
func (m *moving) await(b *background, what string, holds func() bool) {
	m.t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
		alive := b.Alive()
		if holds() {
			return
		}
		if !alive || time.Now().After(deadline) {
			m.t.Fatalf("waited in vain until %s:\n%s", what, b)
		}
	}
}

// awaitCopy waits until sync has copied every table.
func (m *moving) awaitCopy(sync *background) {
	m.t.Helper()
	m.await(sync, "the copy has finished", func() bool { return m.status().Phase == "following" })
}

// sync starts one, and waits for its copy.
func (m *moving) sync() *background {
	m.t.Helper()
	sync := m.start("sync")
	m.awaitCopy(sync)
	return sync
}
