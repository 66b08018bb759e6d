// Package binlog reads MySQL's binary log, and gives what a move needs of it.
package binlog

import (
	"context"
	"encoding/binary"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
	"github.com/cqlguard/cqlguard/migrate/internal/plan"
	"github.com/cqlguard/cqlguard/migrate/internal/source"
)

// Event is rows of a planned table, or a statement that may have changed the schema, or a commit.
type Event struct {
	Table *plan.Table
	Rows  []Row
	// Cascades is false for a delete with foreign_key_checks off, and for one whose cascades are in the log.
	Cascades bool

	SchemaChange bool

	Commit *control.Position
	Marks  []Mark // that the transaction wrote
}

// Row is a row before and after. An insert has no Before, and a delete no After.
type Row struct{ Before, After source.Row }

// Mark is an update of control.MarksTable.
type Mark struct {
	Name         string
	Token, Floor int64
}

type reader struct {
	db   *source.DB
	plan *plan.Plan
	emit func(Event) error

	file     string
	hasRows  bool // the present transaction has changed a planned table
	marks    []Mark
	position uint32 // of the end of the outermost event
}

// Read gives emit each event after a position, until ctx ends, emit fails, or the connection does.
func Read(ctx context.Context, db *source.DB, p *plan.Plan, from control.Position, emit func(Event) error) error {
	r := &reader{db: db, plan: p, emit: emit, file: from.File}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cfg, err := r.config(ctx)
	if err != nil {
		return err
	}
	syncer := replication.NewBinlogSyncer(cfg)
	defer func() { cancel(); syncer.Close() }()
	stream, err := syncer.StartSync(mysql.Position{Name: from.File, Pos: from.Offset})
	for err == nil {
		var e *replication.BinlogEvent
		if e, err = stream.GetEvent(ctx); err == nil {
			r.position = e.Header.LogPos
			err = r.handle(ctx, e)
		}
	}
	return explain(err, r.file)
}

func (r *reader) config(ctx context.Context) (replication.BinlogSyncerConfig, error) {
	dsn := r.db.Config
	var dialled atomic.Bool
	cfg := replication.BinlogSyncerConfig{
		// MySQL ends the connection of any other reader with the same id, and servers have small ones.
		ServerID: 1<<31 | rand.Uint32(), Flavor: mysql.MySQLFlavor,
		Host: dsn.Addr, User: dsn.User, Password: dsn.Passwd, Localhost: "cqlguard",
		HeartbeatPeriod: time.Second, ReadTimeout: 20 * time.Second, DisableRetrySync: true,
		TimestampStringLocation: time.UTC, RenderJSONAsMySQLText: true, VerifyChecksum: true, DiscardGTIDSet: true,
		EventCacheCount: 16, PayloadDecoderConcurrency: 1, RowsEventDecodeFunc: r.decode, Logger: slog.New(slog.DiscardHandler),
		Dialer: func(dialCtx context.Context, _, _ string) (net.Conn, error) {
			// On Close, go-mysql dials again to KILL its connection by number. After
			// a restart of MySQL that number is somebody else's.
			if dialled.Swap(true) {
				return nil, net.ErrClosed
			}
			conn, err := new(net.Dialer).DialContext(dialCtx, dsn.Net, dsn.Addr)
			if err == nil {
				context.AfterFunc(ctx, func() { _ = conn.Close() })
			}
			return conn, err
		},
	}
	if r.db.MariaDB {
		cfg.Flavor = mysql.MariaDBFlavor
	}
	cipher, err := r.db.Status(ctx, "Ssl_cipher")
	if !dsn.AllowFallbackToPlaintext || cipher != "" {
		cfg.TLSConfig = dsn.TLS
	}
	return cfg, err
}

// decode skips the rows of other tables, which may be many, or of types that cannot be read.
func (r *reader) decode(e *replication.RowsEvent, data []byte) error {
	at, err := e.DecodeHeader(data)
	if err != nil || r.tableOf(e) == nil && !r.isMarks(e) {
		return err
	}
	if e.DecodeData(at, data) != nil { // whose text may quote the row
		return control.Stopf("a change to table %s in the log cannot be read, as when its columns have changed: %s", e.Table.Table, control.StartAgain)
	}
	return nil
}

func (r *reader) tableOf(e *replication.RowsEvent) *plan.Table {
	if t := r.plan.Table(string(e.Table.Table)); t != nil && t.Name == string(e.Table.Table) && string(e.Table.Schema) == r.db.Name {
		return t
	}
	return nil
}

func (r *reader) isMarks(e *replication.RowsEvent) bool {
	return string(e.Table.Schema) == r.db.Name && string(e.Table.Table) == control.MarksTable
}

func (r *reader) handle(ctx context.Context, e *replication.BinlogEvent) error {
	switch event := e.Event.(type) {
	case *replication.RotateEvent:
		if r.hasRows { // MariaDB leaves such an end in the log, and rolls the transaction back
			return control.Stopf("log %s ends within a transaction, as after a crash of MySQL, and Cassandra may have rows of it that do not stand: %s",
				r.file, control.StartAgain)
		}
		r.file = string(event.NextLogName)
	case *replication.TransactionPayloadEvent:
		for _, inner := range event.Events {
			if err := r.handle(ctx, inner); err != nil {
				return err
			}
		}
	case *replication.RowsEvent:
		return r.rows(ctx, event)
	case *replication.XIDEvent:
		return r.commit()
	case *replication.QueryEvent:
		return r.query(event)
	case *replication.ExecuteLoadQueryEvent:
		return control.Stopf("a LOAD DATA was logged as a statement, without its rows: have every client use binlog_format ROW, then %s", control.StartAgain)
	}
	if e.Header.EventType == replication.INCIDENT_EVENT {
		return control.Stopf("MySQL has marked its binary log as missing some changes: see its error log for why, then %s", control.StartAgain)
	}
	return nil
}

func (r *reader) commit() error {
	e := Event{Commit: &control.Position{File: r.file, Offset: r.position}, Marks: r.marks}
	r.marks, r.hasRows = nil, false
	return r.emit(e)
}

func (r *reader) query(e *replication.QueryEvent) error {
	s := statement{text: string(e.Query), strict: strictMode(e.StatusVars), afterRows: r.hasRows}
	if s.text == "COMMIT" { // of tables that have no transactions
		return r.commit()
	}
	verdict := s.judge(func(in, table string) *source.Table {
		if in == "" {
			in = string(e.Schema)
		}
		if t := r.plan.Table(table); t != nil && strings.EqualFold(in, r.db.Name) {
			return t.Table
		}
		return nil
	})
	switch {
	case verdict.fault != "":
		return control.Stopf("%s: %s", verdict.fault, control.StartAgain)
	case verdict.schemaChange:
		return r.emit(Event{SchemaChange: true})
	default:
		return nil
	}
}

// strictMode reads the sql_mode of a statement, which both servers write after four bytes of flags.
func strictMode(statusVars []byte) bool {
	const flagsCode, modeCode, strictTransTables, strictAllTables = 0, 1, 1 << 21, 1 << 22
	if len(statusVars) >= 5 && statusVars[0] == flagsCode {
		statusVars = statusVars[5:]
	}
	return len(statusVars) >= 9 && statusVars[0] == modeCode && binary.LittleEndian.Uint64(statusVars[1:])&(strictTransTables|strictAllTables) != 0
}

func explain(err error, file string) error {
	fromServer, ok := errors.AsType[*mysql.MyError](err)
	switch {
	case !ok:
		return err
	case fromServer.Code == mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG:
		return control.Stopf("MySQL no longer has the binary log from %s on, as when it has been purged (%s): keep the log for longer, then %s",
			file, fromServer.Message, control.StartAgain)
	case fromServer.Code == mysql.ER_ACCESS_DENIED_ERROR, fromServer.Code == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR:
		return control.Stopf("the account cannot read the binary log: run GRANT REPLICATION SLAVE ON *.* TO it")
	default:
		return err
	}
}
