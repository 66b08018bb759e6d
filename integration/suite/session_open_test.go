package suite

import (
	"context"
	"crypto/tls"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/proxy"
	"github.com/cqlguard/cqlguard/session"
)

// stubResolver knows one name, whose addresses can change.
type stubResolver struct{ addrs atomic.Pointer[[]string] }

func resolveTo(addrs []string) *stubResolver {
	r := new(stubResolver)
	r.addrs.Store(&addrs)
	return r
}

func (r *stubResolver) LookupHost(_ context.Context, name string) ([]string, error) {
	if name != clusterName {
		return nil, &net.DNSError{Name: name, Err: "no such host", IsNotFound: true}
	}
	return *r.addrs.Load(), nil
}

// wantPromptOpen checks that a session opens within 1 s, and works.
func wantPromptOpen(t *testing.T, cfg session.Config) {
	t.Helper()
	began := time.Now()
	s := openOnly(t, cfg)
	took := time.Since(began)
	t.Logf("Open took %v", took)
	if took > time.Second {
		t.Errorf("Open took %v, want at most 1 s", took)
	}
	for round := range 10 {
		must(t, writeThenRead(s)(t.Context(), 0, round))
	}
}

func TestOpenDoesNotWaitForSilentNodes(t *testing.T) {
	r := use(t, oneDC)
	r.Nodes()[0].Proxy().BlackHole()
	for name, hosts := range map[string][]string{
		"silent contact point":       r.Hosts(),
		"silent peer":                r.Hosts()[1:2],
		"unresolvable contact point": {"gone.test", r.Hosts()[1]},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := r.config(t)
			cfg.Hosts, cfg.Resolver = hosts, resolveTo(nil)
			wantPromptOpen(t, cfg)
		})
	}
}

func TestOpenBeforeTheCluster(t *testing.T) {
	r := use(t, oneDC)
	cfg := r.config(t)
	r.each((*proxy.Proxy).BlackHole)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := session.Open(ctx, cfg)
	wantError(t, err, context.DeadlineExceeded)

	r.heal(t)
	r.each((*proxy.Proxy).Cut)
	wantError(t, openError(t, cfg), session.ErrNoHostAvailable, "Config.Lazy")
	cfg.Lazy = true
	s := openOnly(t, cfg)
	wantError(t, s.Query(getKV, "k").Timeout(300*time.Millisecond).Exec(t.Context()), session.ErrNoHostAvailable)
	r.heal(t)
	wantPromptRecovery(t, s)
}

func TestOpenFromURL(t *testing.T) {
	r := use(t, oneDC)
	cfg, err := session.ParseURL("cassandra://" + r.Hosts()[0] + "," + r.Nodes()[1].Addr() + "/" + keyspace)
	must(t, err)
	s := open(t, cfg)
	wantEqual(t, s.ActiveDC(), localDC)
	wantEqual(t, len(s.Stats().Hosts), len(r.Nodes()))
	must(t, writeThenRead(s)(t.Context(), 0, 1))
}

func TestTLSToAPlainPort(t *testing.T) {
	cfg := use(t, oneDC).config(t)
	cfg.TLS = new(tls.Config)
	wantError(t, openError(t, cfg), nil, "TLS")
}

func TestForwardedPorts(t *testing.T) {
	r := use(t, oneDC)
	r.each((*proxy.Proxy).Cut) // nothing listens where the nodes say they are
	forwards := map[string]*proxy.Proxy{}
	for _, n := range r.Nodes() {
		p, err := proxy.Start("127.0.0.1:0", n.DirectAddr())
		must(t, err)
		t.Cleanup(p.Close)
		forwards[n.Addr()] = p
	}
	config := func(t *testing.T) session.Config {
		cfg := r.config(t)
		cfg.Hosts = []string{forwards[r.Nodes()[0].Addr()].Addr()}
		return cfg
	}
	survivesADrop := func(t *testing.T, cfg session.Config, hosts int) {
		s := open(t, cfg)
		for round := range 2 {
			eventually(t, "calls succeed", func() bool { return writeThenRead(s)(t.Context(), 0, round) == nil })
			awaitAllUp(t, s)
			wantEqual(t, len(s.Stats().Hosts), hosts)
			for _, p := range forwards {
				p.ResetConnections()
			}
		}
	}

	t.Run("translated", func(t *testing.T) {
		cfg := config(t)
		cfg.Translate = func(advertised string) string {
			if p := forwards[advertised]; p != nil {
				return p.Addr()
			}
			t.Errorf("no node advertises %s", advertised)
			return advertised
		}
		survivesADrop(t, cfg, len(forwards))
	})
	t.Run("contact points only", func(t *testing.T) {
		cfg := config(t)
		cfg.ContactsOnly = true
		survivesADrop(t, cfg, 1)
	})
	t.Run("neither", func(t *testing.T) {
		wantError(t, openError(t, config(t)), nil, r.Hosts()[0], "Config.Translate", "Config.ContactsOnly")
	})
}
