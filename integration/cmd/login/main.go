// Command login runs examples/login on a real three-node cluster until Ctrl-C, and
// prints the curl lines to try.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/child"
	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/command"
	"github.com/cqlguard/cqlguard/integration/internal/farm"
	"github.com/cqlguard/cqlguard/integration/internal/loginapp"
	"github.com/cqlguard/cqlguard/integration/internal/traffic"
)

const (
	processes    = 3
	startTimeout = 30 * time.Second
)

const invitation = `
Three processes share 127.0.0.1:8080. Paste these into another terminal:

  curl -d name=ada -d password=open-sesame 127.0.0.1:8080/signup
  token=$(curl -s -d name=ada -d password=open-sesame 127.0.0.1:8080/login)
  curl -H "Authorization: Bearer $token" 127.0.0.1:8080/me
  for i in 1 2 3 4 5 6; do curl -d name=ada -d password=wrong-guess 127.0.0.1:8080/login; done
  curl 127.0.0.1:8080/readyz
  curl -s '127.0.0.1:[8081-8083]/metrics' | grep ^login_requests

The sixth guess is locked out, whichever processes took the first five.
The status page is http://127.0.0.1:8081/status. Ctrl-C stops everything.
`

func main() { command.Main("login", run) }

// address is the shared one for 0, and from 1 on each process's own.
func address(n int) string { return fmt.Sprintf("127.0.0.1:%d", 8080+n) }

func run(ctx context.Context, out io.Writer) (err error) {
	for n := range processes + 1 { // now, rather than after the cluster's long start
		l, err := net.Listen("tcp", address(n))
		if err != nil {
			return fmt.Errorf("ports 8080 to %d must be free: %w", 8080+processes, err)
		}
		l.Close()
	}
	dir, err := os.MkdirTemp("", "cqlguard-login-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	fmt.Fprintln(out, "login: building examples/login")
	app, err := loginapp.Build(ctx, dir)
	if err != nil {
		return err
	}

	c, err := cluster.Start(ctx, cluster.Options{Progress: out})
	if err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, c.Close()); err == nil {
			fmt.Fprintln(out, "\nThe cluster is stopped and its data removed.")
		}
	}()
	if err := c.CreateKeyspace(ctx, "demo", map[string]int{"ORD": 3}); err != nil {
		return err
	}
	url := "cassandra://" + strings.Join(c.Hosts(), ",") + "/demo"
	fmt.Fprintf(out, "login: creating the tables and starting, with CASSANDRA_URL=%s\n", url)
	if err := app.CreateTables(ctx, url); err != nil {
		return err
	}

	var running []*child.Process
	defer func() { err = errors.Join(err, stop(running)) }()
	for n := 1; n <= processes; n++ {
		// No balancer is here to wait for.
		p, err := app.Start(url, out, "-listen", address(0), "-admin", address(n), "-group", filepath.Join(dir, "group"), "-drain", "0")
		if err != nil {
			return err
		}
		running = append(running, p)
		if err := awaitReady(ctx, p, address(n)); err != nil {
			return err
		}
	}
	fmt.Fprint(out, invitation)
	<-ctx.Done()
	return nil
}

func awaitReady(ctx context.Context, p *child.Process, admin string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := farm.Get(ctx, "http://"+admin+"/status")
		if err == nil {
			return nil
		}
		if !p.Alive() || traffic.Sleep(ctx, 100*time.Millisecond) != nil {
			return fmt.Errorf("the process at %s did not become ready, and its log is above: %w", admin, err)
		}
	}
}

// stop shuts the processes down gracefully, and reports any that failed.
func stop(running []*child.Process) (err error) {
	for _, p := range running {
		_ = p.Signal(syscall.SIGTERM) // fails only if it has exited, which Wait reports
	}
	for _, p := range running {
		err = errors.Join(err, p.Wait())
	}
	return err
}
