// Package source is the MySQL side of a move: its connection, its schema and settings, and its rows as text.
package source

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-sql-driver/mysql"
)

// ErrBadDSN means that the DSN cannot be used. Its text does not quote the DSN, which holds a password.
var ErrBadDSN = errors.New("the MySQL DSN must name a database, and look like user:password@tcp(host:3306)/shop")

// DB is the database that is being moved.
type DB struct {
	*sql.DB
	Config  *mysql.Config
	Name    string
	MariaDB bool

	characters sync.Map // of singleByteCharacters, by character set
}

// Open connects with settings of its own, so that what it reads does not depend on the application's.
func Open(ctx context.Context, dsn string) (*DB, error) {
	cfg, err := parseDSN(strings.TrimSpace(dsn))
	if err != nil || cfg.DBName == "" || !slices.Contains([]string{"tcp", "tcp4", "tcp6", "unix"}, cfg.Net) {
		return nil, ErrBadDSN
	}
	cfg.Params = map[string]string{
		"time_zone": "'+00:00'", "sql_mode": "'ALLOW_INVALID_DATES'", "autocommit": "1",
		"sql_select_limit": "18446744073709551615", "net_write_timeout": "600",
		// While a statement waits for a table's lock, the application's statements wait behind it.
		"lock_wait_timeout": "1", "innodb_lock_wait_timeout": "1",
	}
	cfg.ParseTime, cfg.InterpolateParams, cfg.MultiStatements, cfg.ClientFoundRows = false, true, false, true
	cfg.Timeout, cfg.ReadTimeout, cfg.WriteTimeout, cfg.Logger = 10*time.Second, time.Minute, time.Minute, &mysql.NopLogger{}
	if err := cfg.Apply(mysql.Charset("utf8mb4", "utf8mb4_general_ci")); err != nil {
		return nil, err
	}
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return nil, ErrBadDSN
	}
	db := &DB{DB: sql.OpenDB(connector), Config: cfg}
	db.SetMaxIdleConns(4)
	var version string
	if err := db.QueryRowContext(ctx, "SELECT DATABASE(), VERSION()").Scan(&db.Name, &version); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot connect to MySQL: %w", err), db.Close())
	}
	db.MariaDB = strings.Contains(version, "MariaDB")
	return db, nil
}

func parseDSN(dsn string) (cfg *mysql.Config, err error) {
	defer func() {
		if recover() != nil { // as the driver does at its former parameter "strict"
			err = ErrBadDSN
		}
	}()
	return mysql.ParseDSN(dsn)
}

// Each calls see with each row of a query's result, which see may keep.
func (db *DB) Each(ctx context.Context, query string, see func(Row) error, args ...any) error {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	for dest := make([]any, len(columns)); err == nil && rows.Next(); {
		row := make(Row, len(columns))
		for i := range row {
			dest[i] = &row[i]
		}
		if err = rows.Scan(dest...); err == nil {
			err = see(row)
		}
	}
	if err != nil {
		return err
	}
	return rows.Err()
}

// All returns a small result whole.
func (db *DB) All(ctx context.Context, query string, args ...any) (rows []Row, err error) {
	err = db.Each(ctx, query, func(r Row) error { rows = append(rows, r); return nil }, args...)
	return rows, err
}

// Quote makes a name fit for SQL.
func Quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// Code returns the number of the server's error in err, or 0.
func Code(err error) uint16 {
	if fromServer, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return fromServer.Number
	}
	return 0
}
