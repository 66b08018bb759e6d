// Package mariadb runs a real MariaDB server with a binary log, on a loopback port.
//
// If CQLGUARD_MYSQLD names the mysqld of Oracle's MySQL, it runs that instead.
package mariadb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/cqlguard/cqlguard/integration/internal/child"
)

const startTimeout = time.Minute

// Server is a running server, on which root has no password.
type Server struct {
	// Oracle says that it is not MariaDB.
	Oracle bool

	dir, program string
	port         int
	flags        []string
	root         *sql.DB
	process      *child.Process
}

// Start returns a new server. The flags come after its own, and so replace them.
func Start(ctx context.Context, flags ...string) (s *Server, err error) {
	s = &Server{program: os.Getenv("CQLGUARD_MYSQLD"), flags: flags}
	if s.Oracle = s.program != ""; !s.Oracle {
		if s.program, err = exec.LookPath("mariadbd"); err != nil { // Debian puts it outside an ordinary user's PATH
			s.program = "/usr/sbin/mariadbd"
		}
	}
	if s.dir, err = os.MkdirTemp("", "cqlguard-mysql-"); err != nil {
		return nil, err
	}
	if s.port, err = freePort(); err == nil {
		s.root, err = Open(s.DSN(""))
	}
	if err == nil {
		err = s.initialize(ctx)
	}
	if err == nil {
		err = s.Restart(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start MariaDB, which `scripts/install mariadb` installs: %w", err), s.Close())
	}
	return s, nil
}

// baseFlags begin with the one that keeps out the settings of any server that the machine has.
func (s *Server) baseFlags() []string {
	flags := []string{"--no-defaults", "--datadir=" + filepath.Join(s.dir, "data"), "--tmpdir=" + s.dir, "--innodb-buffer-pool-size=64M"}
	if os.Geteuid() == 0 {
		flags = append(flags, "--user=root") // or it refuses to run
	}
	if s.Oracle {
		return append(flags, "--mysqlx=OFF", "--performance-schema=OFF")
	}
	return append(flags, "--innodb-log-file-size=32M")
}

// initialize makes the system tables. MariaDB's own script needs its client's package, so its SQL is run here.
func (s *Server) initialize(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, s.program, append(s.baseFlags(), "--initialize-insecure")...)
	if !s.Oracle {
		script, err := systemTables()
		if err = errors.Join(err, os.Mkdir(filepath.Join(s.dir, "data"), 0o700)); err != nil {
			return err
		}
		cmd = exec.CommandContext(ctx, s.program, append(s.baseFlags(), "--bootstrap")...)
		cmd.Stdin = script
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return nil
}

// Restart starts the server again, with its data and on its port. It kills it first if need be.
func (s *Server) Restart(ctx context.Context) (err error) {
	s.Kill()
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	logFile := filepath.Join(s.dir, "error.log")
	s.process, err = child.Spawn(exec.Command(s.program, slices.Concat(s.baseFlags(), []string{
		"--secure-file-priv=" + s.dir, "--log-error=" + logFile,
		"--socket=mysql.sock", // in the data's directory, whose whole path may be too long for a socket
		"--bind-address=127.0.0.1", fmt.Sprint("--port=", s.port),
		"--log-bin=binlog", "--binlog-format=ROW", "--server-id=1",
		// A kill loses nothing that the kernel has been given, so commits need not wait for the disk.
		"--innodb-flush-log-at-trx-commit=2", "--sync-binlog=0",
	}, s.flags)...))
	if err != nil {
		return err
	}
	for err := s.root.PingContext(ctx); err != nil; err = s.root.PingContext(ctx) {
		if !s.process.Alive() || ctx.Err() != nil {
			log, _ := os.ReadFile(logFile)
			return fmt.Errorf("%w\n%s", err, log)
		}
		time.Sleep(50 * time.Millisecond)
	}
	return nil
}

// DSN logs in as root, for go-sql-driver/mysql.
func (s *Server) DSN(database string) string { return s.DSNFor("root", database) }

// DSNFor is DSN for another login, such as "user:password".
func (s *Server) DSNFor(login, database string) string {
	return fmt.Sprintf("%s@tcp(127.0.0.1:%d)/%s", login, s.port, database)
}

// Exec runs statements as root, in no database.
func (s *Server) Exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := s.root.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}

// Kill ends the server with SIGKILL. It may be called again.
func (s *Server) Kill() {
	if s.process != nil {
		s.process.Kill()
	}
}

// Close ends the server, and removes its data.
func (s *Server) Close() error {
	if s.Kill(); s.root != nil {
		_ = s.root.Close()
	}
	return os.RemoveAll(s.dir)
}

// Open returns a pool that takes several statements at once, and does not log the connections that a fault breaks.
func Open(dsn string) (*sql.DB, error) {
	cfg, err := mysql.ParseDSN(dsn)
	if err != nil {
		return nil, err
	}
	cfg.MultiStatements, cfg.Logger = true, &mysql.NopLogger{}
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

func freePort() (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil
}
