// Package loginapp builds examples/login, and runs it as its users would.
package loginapp

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/cqlguard/cqlguard/integration/internal/child"
	"github.com/cqlguard/cqlguard/integration/internal/repo"
)

// App is the example's binary.
type App struct {
	Source string // the example's directory
	binary string
}

// Build compiles the example into dir. It must be called from within the integration module.
func Build(ctx context.Context, dir string) (App, error) {
	binary := filepath.Join(dir, "login")
	source, err := repo.Build(ctx, "examples/login", binary)
	return App{Source: source, binary: binary}, err
}

// CreateTables runs the example's own step for that.
func (a App) CreateTables(ctx context.Context, url string) error {
	if out, err := withURL(exec.CommandContext(ctx, a.binary, "-create-tables"), url).CombinedOutput(); err != nil {
		return fmt.Errorf("login -create-tables: %w\n%s", err, out)
	}
	return nil
}

// Start runs one process, and does not wait for it to be ready.
func (a App) Start(url string, log io.Writer, flags ...string) (*child.Process, error) {
	cmd := withURL(exec.Command(a.binary, flags...), url)
	cmd.Stderr = log
	return child.Spawn(cmd)
}

func withURL(cmd *exec.Cmd, url string) *exec.Cmd {
	cmd.Env = append(os.Environ(), "CASSANDRA_URL="+url)
	return cmd
}
