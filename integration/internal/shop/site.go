// Package shop moves examples/migrate from MySQL to Cassandra under load, with the
// commands that its users would run.
package shop

import (
	"bufio"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/child"
	"github.com/cqlguard/cqlguard/integration/internal/repo"
)

// Programs are the example and the command.
type Programs struct{ source, dir string }

// Build compiles them into dir, which also gets the plan. It must be called from within the integration module.
func Build(ctx context.Context, dir string) (Programs, error) {
	if _, err := repo.Build(ctx, repo.Command, filepath.Join(dir, "cqlguard")); err != nil {
		return Programs{}, err
	}
	source, err := repo.Build(ctx, "examples/migrate", filepath.Join(dir, "shop"))
	return Programs{source, dir}, err
}

// Config says where the shop runs.
type Config struct {
	Programs Programs
	// DB is an empty database that takes several statements at once, and DSN names it.
	DB  *sql.DB
	DSN string
	// URL names an empty keyspace.
	URL string
	// Customers is how many the shop has at the start, each with one order.
	Customers int
	// Rate is the most writes a second that the shoppers make together.
	Rate int
	// Out is shown the commands and what they print.
	Out io.Writer
}

// Site is two processes of the shop, and the shoppers that use them.
type Site struct {
	// Clients has one for each process.
	Clients [2]Client

	cfg       Config
	out       *lockedWriter
	http      *http.Client
	processes []*child.Process
	sync      *child.Process
	load      *load
}

// Open fills MySQL, and starts the processes and the load.
func Open(ctx context.Context, cfg Config) (*Site, error) {
	// The client drops an idle connection first, because a POST that meets the server's close is not sent again.
	transport := &http.Transport{MaxIdleConnsPerHost: 16, IdleConnTimeout: 5 * time.Second}
	s := &Site{cfg: cfg, out: &lockedWriter{to: cfg.Out}, http: &http.Client{Transport: transport}}
	schema, err := os.ReadFile(filepath.Join(cfg.Programs.source, "schema.sql"))
	if err != nil {
		return nil, err
	}
	if _, err := cfg.DB.ExecContext(ctx, string(schema)); err != nil {
		return nil, fmt.Errorf("load schema.sql: %w", err)
	}
	accounts, err := seed(ctx, cfg.DB, cfg.Customers)
	if err != nil {
		return nil, err
	}
	for i := range s.Clients {
		if s.Clients[i], err = s.serve(ctx); err != nil {
			s.Close()
			return nil, err
		}
	}
	s.load = startLoad(ctx, s.Clients, accounts, cfg.Rate)
	return s, nil
}

// serve starts a process, which prints its address once it listens.
func (s *Site) serve(ctx context.Context) (Client, error) {
	printed, stdout, err := os.Pipe()
	if err != nil {
		return Client{}, err
	}
	defer printed.Close()
	cmd := s.command(context.WithoutCancel(ctx), "shop", "-listen", "127.0.0.1:0")
	cmd.Stdout = stdout
	p, err := child.Spawn(cmd)
	if err = errors.Join(err, stdout.Close()); err != nil {
		return Client{}, err
	}
	s.processes = append(s.processes, p)
	defer context.AfterFunc(ctx, p.Kill)()
	address, err := bufio.NewReader(printed).ReadString('\n')
	if err != nil {
		return Client{}, fmt.Errorf("the shop did not start, and its log is above: %w", err)
	}
	return Client{strings.TrimSpace(address), s.http}, nil
}

func (s *Site) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(s.cfg.Programs.dir, program), args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.cfg.Programs.dir, s.out, s.out
	cmd.Env = append(os.Environ(), "MYSQL_DSN="+s.cfg.DSN, "CASSANDRA_URL="+s.cfg.URL)
	return cmd
}

// Close ends the load and every process.
func (s *Site) Close() {
	if s.load != nil {
		s.load.stop()
	}
	for _, p := range s.processes {
		p.Kill()
	}
	s.http.CloseIdleConnections()
}

// lockedWriter lets several processes share a writer.
type lockedWriter struct {
	mu sync.Mutex
	to io.Writer
}

func (w *lockedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.to.Write(p)
}
