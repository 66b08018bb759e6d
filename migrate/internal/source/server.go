package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
)

// Findings are what a look at the server or the schema found. Each says what to do.
type Findings struct {
	Problems []string // these keep a move from starting
	Warnings []string
}

// Problemf adds a problem.
func (f *Findings) Problemf(format string, args ...any) {
	f.Problems = append(f.Problems, fmt.Sprintf(format, args...))
}

// Warnf adds a warning.
func (f *Findings) Warnf(format string, args ...any) {
	f.Warnings = append(f.Warnings, fmt.Sprintf(format, args...))
}

func (db *DB) settings(ctx context.Context) (map[string]string, error) {
	values := make(map[string]string)
	return values, db.Each(ctx, "SHOW GLOBAL VARIABLES", func(r Row) error { values[r[0].String] = r[1].String; return nil })
}

// Check looks for settings and grants that will not do. It changes nothing.
func (db *DB) Check(ctx context.Context) (f Findings, err error) {
	settings, err := db.settings(ctx)
	if err != nil {
		return f, err
	}
	const reconnect = ", and have every client reconnect"
	for _, s := range []struct{ name, want, cure string }{
		{"log_bin", "ON", "start the server with log_bin and a server_id"},
		{"binlog_format", "ROW", "run SET GLOBAL binlog_format = 'ROW'" + reconnect},
		{"binlog_row_image", "FULL", "run SET GLOBAL binlog_row_image = 'FULL'" + reconnect},
		{"binlog_row_value_options", "", "run SET GLOBAL binlog_row_value_options = ''" + reconnect},
		{"binlog_order_commits", "ON", "run SET GLOBAL binlog_order_commits = ON"},
		{"read_only", "OFF", "connect to the primary, which takes the writes"},
	} {
		if value, has := settings[s.name]; has && value != s.want {
			f.Problemf("MySQL's %s is %s, and must be %q: %s", s.name, value, s.want, s.cure)
		}
	}
	const day = 24 * 60 * 60
	if kept := number(settings["binlog_expire_logs_seconds"]); kept > 0 && kept < day {
		f.Warnf("MySQL keeps its binary log for %d s, and a sync that is away for longer must start again: raise binlog_expire_logs_seconds", kept)
	}
	if settings["log_bin"] == "ON" && settings["sync_binlog"] != "1" {
		f.Warnf("MySQL's sync_binlog is not 1, so a power cut can cost the log its end, and the move must then start again: run SET GLOBAL sync_binlog = 1")
	}
	if settings["binlog_transaction_compression"] == "ON" {
		f.Warnf("MySQL compresses its binary log, so sync needs the memory for the largest transaction: run SET GLOBAL binlog_transaction_compression = OFF")
	}
	if settings["log_bin"] == "ON" {
		_, err = db.LogEnd(ctx)
		if _, stop := errors.AsType[control.StopError](err); stop {
			f.Problemf("%v", err)
		} else if err != nil {
			return f, err
		}
	}
	return f, db.checkGrants(ctx, settings, &f)
}

// LogEnd returns the end of the binary log.
func (db *DB) LogEnd(ctx context.Context) (control.Position, error) {
	const syntaxError, denied = 1064, 1227
	rows, err := db.All(ctx, "SHOW MASTER STATUS")
	if Code(err) == syntaxError { // MySQL 8.4 knows only the new name
		rows, err = db.All(ctx, "SHOW BINARY LOG STATUS")
	}
	switch {
	case Code(err) == denied:
		return control.Position{}, control.Stopf("the account cannot see where the binary log ends: run GRANT REPLICATION CLIENT ON *.* TO it")
	case err != nil:
		return control.Position{}, err
	case len(rows) == 0:
		return control.Position{}, control.Stopf("MySQL has no binary log: start the server with log_bin and a server_id")
	}
	r := rows[0]
	lists := func(v Value) bool { return slices.Contains(strings.Split(v.String, ","), db.Name) }
	if r[2].String != "" && !lists(r[2]) || lists(r[3]) {
		return control.Position{}, control.Stopf("MySQL leaves database %s out of its binary log: correct binlog_do_db or binlog_ignore_db", db.Name)
	}
	offset, err := strconv.ParseUint(r[1].String, 10, 32)
	return control.Position{File: r[0].String, Offset: uint32(offset)}, err
}

// Server tells this server from its replicas, in whose logs a position means something else.
func (db *DB) Server(ctx context.Context) (string, error) {
	settings, err := db.settings(ctx)
	return strings.TrimSpace(settings["server_id"] + " " + settings["server_uuid"]), err
}

// Status returns one of the server's status variables. Those about a connection are of any in the pool.
func (db *DB) Status(ctx context.Context, name string) (value string, err error) {
	err = db.QueryRowContext(ctx, "SHOW STATUS LIKE ?", name).Scan(new(string), &value)
	return value, err
}
