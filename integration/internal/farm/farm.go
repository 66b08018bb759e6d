// Package farm runs two web servers of four processes each behind a real HAProxy,
// which balances them three times over: once for each kind of health check.
//
// The processes are copies of the running program, which must begin by calling
// [ServeIfWorker].
package farm

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/cqlguard/cqlguard/integration/internal/child"
	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/proxy"
)

const servers, processes = 2, 4

//go:embed haproxy.cfg
var haproxyConfig []byte

// Farm is the running processes. The first process of web1 is the victim: it
// reaches the database through proxies of its own, so that it can be cut off alone.
type Farm struct {
	dir      string
	children []*child.Process // the victim first
	detours  []*proxy.Proxy
}

// Start returns once every balancer has both servers up. It makes a table in the keyspace.
func Start(ctx context.Context, c *cluster.Cluster, keyspace string) (*Farm, error) {
	dir, err := os.MkdirTemp("", "cqlguard-farm-")
	if err != nil {
		return nil, err
	}
	f := &Farm{dir: dir}
	if err := f.start(ctx, c, keyspace); err != nil {
		f.Close()
		return nil, fmt.Errorf("farm: %w", err)
	}
	return f, nil
}

func (f *Farm) start(ctx context.Context, c *cluster.Cluster, keyspace string) error {
	if err := c.Exec(ctx, "CREATE TABLE IF NOT EXISTS "+keyspace+".pages (path text PRIMARY KEY, body text)"); err != nil {
		return err
	}
	detours := make(map[string]string)
	for _, n := range c.Nodes() {
		detour, err := proxy.Start("127.0.9.200:0", n.Addr())
		if err != nil {
			return err
		}
		f.detours, detours[n.Addr()] = append(f.detours, detour), detour.Addr()
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	for i := range servers * processes {
		ip := fmt.Sprintf("127.0.9.%d", 1+i/processes)
		w := worker{Hosts: c.Hosts(), Keyspace: keyspace, IP: ip, Own: ownAddr(i), Group: filepath.Join(f.dir, ip)}
		if i == 0 {
			w.Detours = detours
		}
		settings, err := json.Marshal(w)
		if err != nil {
			return err
		}
		if err := f.spawn(exec.Command(self), workerVariable+"="+string(settings)); err != nil {
			return err
		}
	}

	config := filepath.Join(f.dir, "haproxy.cfg")
	if err := os.WriteFile(config, haproxyConfig, 0o600); err != nil {
		return err
	}
	if err := f.spawn(exec.Command(haproxy(), "-db", "-q", "-f", config), "FARM_DIR="+f.dir); err != nil {
		return err
	}
	return f.awaitStart(ctx)
}

// haproxy also looks where distributions put it, which only root has on its PATH.
func haproxy() string {
	if path, err := exec.LookPath("haproxy"); err == nil {
		return path
	}
	return "/usr/sbin/haproxy"
}

func (f *Farm) spawn(cmd *exec.Cmd, variable string) error {
	cmd.Env, cmd.Stderr = append(os.Environ(), variable), os.Stderr
	p, err := child.Spawn(cmd)
	if err == nil {
		f.children = append(f.children, p)
	}
	return err
}

// Victim is the process that CutOff cuts off.
func (f *Farm) Victim() *child.Process { return f.children[0] }

// Web1 is the processes of the victim's server.
func (f *Farm) Web1() []*child.Process { return f.children[:processes] }

// CutOff black-holes the victim's way to the database.
func (f *Farm) CutOff() {
	for _, detour := range f.detours {
		detour.BlackHole()
	}
}

// Heal undoes CutOff.
func (f *Farm) Heal() error {
	for _, detour := range f.detours {
		if err := detour.Heal(); err != nil {
			return err
		}
	}
	return nil
}

// Close kills every process.
func (f *Farm) Close() {
	for _, p := range f.children {
		p.Kill()
	}
	for _, detour := range f.detours {
		detour.Close()
	}
	os.RemoveAll(f.dir)
}
