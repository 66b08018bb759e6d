// Package coordinator runs the lra-coordinator command as real processes on
// loopback addresses. They cannot outlive this program.
package coordinator

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/cqlguard/cqlguard/integration/internal/child"
)

const source = "github.com/cqlguard/cqlguard/lra/cmd/lra-coordinator"

// Program is the command, built once to be started many times.
type Program struct{ dir string }

// Build compiles the command with these flags of go build, such as -race. The
// working directory must be inside the repository.
func Build(ctx context.Context, flags ...string) (*Program, error) {
	dir, err := os.MkdirTemp("", "cqlguard-coordinator-")
	if err != nil {
		return nil, err
	}
	p := &Program{dir: dir}
	args := slices.Concat([]string{"build", "-o", p.Path()}, flags, []string{source})
	if output, err := exec.CommandContext(ctx, "go", args...).CombinedOutput(); err != nil {
		p.Close()
		return nil, fmt.Errorf("build lra-coordinator: %w\n%s", err, output)
	}
	return p, nil
}

// Path returns the executable, for runs that do not serve.
func (p *Program) Path() string { return filepath.Join(p.dir, "lra-coordinator") }

// Close removes the executable. Members that are running stay so.
func (p *Program) Close() { os.RemoveAll(p.dir) }

// Options describes one member. Only Cassandra is required.
type Options struct {
	// Cassandra is the URL of a keyspace that exists: see cluster.Cluster.KeyspaceURL.
	Cassandra string
	// Group names the failover group. Default: "test".
	Group string
	// Listen is the member's "ip:port". Default: a [child.FreeAddr].
	Listen string
	// Advertise is the URL that ids begin with. Default: the member's own.
	Advertise string
	// Flags are passed after the others, and so override them.
	Flags []string
}

// Start returns once a new member is ready. It creates the tables if they are
// missing, and may call back loopback addresses only. ctx bounds the start.
func (p *Program) Start(ctx context.Context, o Options) (*Member, error) {
	if o.Listen == "" {
		var err error
		if o.Listen, err = child.FreeAddr(); err != nil {
			return nil, err
		}
	}
	args := append([]string{
		"-cassandra", o.Cassandra, "-create-tables",
		"-group", cmp.Or(o.Group, "test"),
		"-listen", o.Listen,
		"-advertise", cmp.Or(o.Advertise, "http://"+o.Listen),
		"-allow-callbacks", "127.0.0.0/8",
	}, o.Flags...)
	return Launch(ctx, exec.Command(p.Path(), args...), o.Listen, "/readyz")
}
