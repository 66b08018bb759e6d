package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/child"
	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/farm"
	"github.com/cqlguard/cqlguard/integration/internal/loginapp"
	"github.com/cqlguard/cqlguard/integration/internal/traffic"
)

// fleet runs one process of the example for each Prometheus job. So several faults
// can run at once, and an alert still shows which of them it fired for.
type fleet struct {
	app                 loginapp.App
	dir                 string
	urls, public, admin map[string]string // by job
	running             map[string]*child.Process
}

func newFleet(app loginapp.App, c *cluster.Cluster, dir string) (*fleet, error) {
	f := &fleet{
		app: app, dir: dir, public: make(map[string]string), admin: make(map[string]string), running: make(map[string]*child.Process),
		urls: map[string]string{
			"local":    c.KeyspaceURL("demo"),
			"failover": c.KeyspaceURL("demo") + "&failover=DFW",
			"idle":     c.KeyspaceURL("demo"),
			"column":   c.KeyspaceURL("stale"),
			"limiter":  c.KeyspaceURL("stale"),
			"graves":   c.KeyspaceURL("graves"),
		},
	}
	addrs, err := child.FreeAddrs(2 * len(f.urls))
	if err != nil {
		return nil, err
	}
	for job := range f.urls {
		f.public[job], f.admin[job], addrs = addrs[0], addrs[1], addrs[2:]
	}
	return f, nil
}

// start returns once the jobs are ready.
func (f *fleet) start(ctx context.Context, jobs ...string) error {
	for _, job := range jobs {
		log, err := os.OpenFile(filepath.Join(f.dir, job+".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
		if err != nil {
			return err
		}
		process, err := f.app.Start(f.urls[job], log, "-listen", f.public[job], "-admin", f.admin[job], "-drain", "3s")
		log.Close() // the process has its own copy
		if err != nil {
			return err
		}
		f.running[job] = process
	}
	for _, job := range jobs {
		if err := awaitOK(ctx, "http://"+f.public[job]+"/readyz"); err != nil {
			return fmt.Errorf("job %s: %w", job, err)
		}
	}
	return nil
}

// drain stops a job as a deploy does.
func (f *fleet) drain(job string) error {
	if err := f.running[job].Signal(syscall.SIGTERM); err != nil {
		return err
	}
	return f.running[job].Wait()
}

func (f *fleet) kill(jobs ...string) {
	for _, job := range jobs {
		f.running[job].Kill()
	}
}

func (f *fleet) close() {
	for job := range f.running {
		f.kill(job)
	}
}

func awaitOK(ctx context.Context, url string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		err := farm.Get(ctx, url)
		if err == nil || traffic.Sleep(ctx, 100*time.Millisecond) != nil {
			return err
		}
	}
}
