package main

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/child"
	"github.com/cqlguard/cqlguard/integration/internal/mariadb"
	"github.com/cqlguard/cqlguard/integration/internal/traffic"
	"github.com/cqlguard/cqlguard/migrate/move"
	"github.com/cqlguard/cqlguard/session"
)

// database is one table in MySQL, with a plan and a keyspace to move it to. The table has no
// second index, so that a row is one write.
type database struct {
	*bench
	dsn, url, planFile string
	db                 *sql.DB
	move               *move.Move
	session            *session.Session

	sync    *child.Process
	syncPID int
	syncLog bytes.Buffer
}

const noteLength = 100

// with runs measure on a new database of so many rows.
func (b *bench) with(ctx context.Context, rows int, measure func(*database) error) (err error) {
	b.databases++
	name := fmt.Sprint("bench_", b.databases)
	d := &database{
		bench: b, dsn: b.mysql.DSN(name), planFile: filepath.Join(b.dir, name+".yaml"),
		url: b.cassandra.KeyspaceURL(name),
	}
	if err := b.mysql.Exec(ctx, "CREATE DATABASE "+name+" CHARACTER SET utf8mb4",
		"CREATE TABLE "+name+".events (id BIGINT PRIMARY KEY, version BIGINT NOT NULL, note VARCHAR(200) NOT NULL)",
		fmt.Sprintf("INSERT INTO %[1]s.events SELECT seq, 0, LPAD(seq, %d, 'x') FROM %[1]s.seq_1_to_%[3]d", name, noteLength, rows),
	); err != nil {
		return err
	}
	proposal, err := move.Propose(ctx, d.dsn)
	if err != nil {
		return err
	}
	if err := os.WriteFile(d.planFile, []byte(proposal.Plan), 0o600); err != nil {
		return err
	}
	if d.move, err = move.Open(ctx, d.dsn, []byte(proposal.Plan)); err != nil {
		return err
	}
	defer d.move.Close()
	if d.db, err = mariadb.Open(d.dsn); err != nil {
		return err
	}
	defer d.db.Close()
	d.db.SetMaxIdleConns(writers)
	if err := b.cassandra.CreateKeyspace(ctx, name, map[string]int{dc: 3}); err != nil {
		return err
	}
	cfg, err := session.ParseURL(d.url)
	if err != nil {
		return err
	}
	if d.session, err = session.Open(ctx, cfg); err != nil {
		return err
	}
	defer d.session.Close()
	defer d.stopSync()
	return measure(d)
}

func (d *database) command(ctx context.Context, name string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, d.program(), "mysql", name, d.planFile)
	cmd.Env = append(os.Environ(), "MYSQL_DSN="+d.dsn, "CASSANDRA_URL="+d.url)
	return cmd
}

func (d *database) startSync(ctx context.Context) (err error) {
	cmd := d.command(ctx, "sync")
	cmd.Stderr = &d.syncLog
	if d.sync, err = child.Spawn(cmd); err == nil {
		d.syncPID = cmd.Process.Pid
	}
	return err
}

func (d *database) stopSync() {
	if d.sync != nil {
		d.sync.Kill()
	}
}

// await returns when the move's status is as wanted.
func (d *database) await(ctx context.Context, wanted func(*move.Status) bool) error {
	for d.sync.Alive() {
		if status, err := d.move.Status(ctx); err != nil || wanted(status) {
			return err
		}
		if err := traffic.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
	return fmt.Errorf("sync has ended:\n%s", &d.syncLog)
}

func begun(s *move.Status) bool  { return len(s.Tables) > 0 }
func copied(s *move.Status) bool { return s.Phase == move.PhaseFollowing }

// peakMiB is the most memory that a running process has had resident.
func peakMiB(pid int) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	return kib / 1024, err
}
