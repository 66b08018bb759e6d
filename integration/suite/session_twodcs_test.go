package suite

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/proxy"
	"github.com/cqlguard/cqlguard/session"
)

func TestTLS(t *testing.T) {
	r := use(t, twoSecureDCs)
	t.Run("by name, for peers and after an outage", func(t *testing.T) {
		cfg := r.calmConfig(t)
		cfg.Hosts, cfg.Resolver, cfg.TLS.ServerName = []string{clusterName}, resolveTo(r.Hosts()[:1]), ""
		s := open(t, cfg)
		wantEqual(t, len(s.Stats().Hosts), len(r.Nodes(localDC)))
		must(t, writeThenRead(s)(t.Context(), 0, 1))

		r.each((*proxy.Proxy).Cut)
		wantError(t, s.Query(getKV, "k").Timeout(500*time.Millisecond).Exec(t.Context()), session.ErrNoHostAvailable)
		r.heal(t)
		awaitAllUp(t, s)
		must(t, writeThenRead(s)(t.Context(), 0, 2))
	})
	t.Run("from a URL", func(t *testing.T) {
		files := r.Certificates()
		address := url.URL{
			Scheme: "cassandra", User: url.UserPassword(cluster.User, cluster.Password), Host: r.Hosts()[0], Path: keyspace,
			RawQuery: url.Values{
				"dc": {localDC}, "servername": {clusterName},
				"ca": {files.CAFile}, "cert": {files.ClientCertFile}, "key": {files.ClientKeyFile},
			}.Encode(),
		}
		cfg, err := session.ParseURL(address.String())
		must(t, err)
		must(t, writeThenRead(open(t, cfg))(t.Context(), 0, 3))
	})

	for _, c := range []struct {
		name  string
		spoil func(*tls.Config)
		says  string
	}{
		{"unknown CA", func(c *tls.Config) { c.RootCAs = x509.NewCertPool() }, "RootCAs"},
		{"address for a name", func(c *tls.Config) { c.ServerName = "" }, "ServerName"},
		{"wrong name", func(c *tls.Config) { c.ServerName = "other.test" }, clusterName},
		{"expired", func(c *tls.Config) { c.Time = func() time.Time { return time.Now().AddDate(2, 0, 0) } }, "expired"},
		{"no client certificate", func(c *tls.Config) { c.Certificates = nil }, "client certificate"},
	} {
		t.Run(c.name, func(t *testing.T) {
			cfg := r.config(t)
			c.spoil(cfg.TLS)
			wantError(t, openError(t, cfg), nil, "TLS", c.says)
		})
	}
	t.Run("plain client", func(t *testing.T) {
		cfg := r.config(t)
		cfg.TLS = nil
		wantError(t, openError(t, cfg), nil, "Config.TLS")
	})
}

func TestLogin(t *testing.T) {
	r := use(t, twoSecureDCs)
	core, logs := observer.New(zap.DebugLevel)
	config := func(t *testing.T) session.Config {
		cfg := r.config(t)
		cfg.Logger = zap.New(core)
		return cfg
	}
	const secret = "hunter2" // in every password below
	var shown []any

	t.Run("none", func(t *testing.T) {
		cfg := config(t)
		cfg.Username, cfg.Password = "", ""
		wantError(t, openError(t, cfg), session.ErrAuthentication, "Config.Username")
	})
	t.Run("wrong", func(t *testing.T) {
		cfg := config(t)
		cfg.Password = secret
		before := r.total(accepted)
		err := openError(t, cfg)
		wantError(t, err, session.ErrAuthentication, "Config.Password")
		if sockets := r.total(accepted) - before; sockets > 2*len(cfg.Hosts) {
			t.Errorf("a wrong password was tried on %d sockets", sockets)
		}
		shown = append(shown, err, cfg)
	})
	t.Run("rotated", func(t *testing.T) {
		role := r.name("rotating")
		var password atomic.Value
		password.Store(secret + "-old")
		must(t, r.Exec(t.Context(), fmt.Sprintf(`CREATE ROLE %s WITH PASSWORD = '%s' AND LOGIN = true`, role, password.Load())))
		cfg := config(t)
		cfg.Username, cfg.Password = "", ""
		cfg.Credentials = func(context.Context) (string, string, error) { return role, password.Load().(string), nil }
		s := open(t, cfg)
		load := startLoad(t, writeThenRead(s))

		time.Sleep(5 * time.Second) // Cassandra refuses to change a password sooner
		must(t, r.Exec(t.Context(), fmt.Sprintf(`ALTER ROLE %s WITH PASSWORD = '%s-new'`, role, secret)))
		// One node drops its connections, and in time refuses the old password.
		// The other's connections carry the load meanwhile.
		dropped := r.Nodes(localDC)[0]
		eventually(t, "the old password is refused", func() bool {
			if hostState(s, dropped) == "up" {
				dropped.Proxy().ResetConnections()
			}
			return strings.Contains(fmt.Sprint(s.Stats().Hosts), session.ErrAuthentication.Error())
		})
		load.advance(t, 20)
		shown = append(shown, s.Stats())

		password.Store(secret + "-new")
		awaitAllUp(t, s)
		load.wantNoFailure(t)
	})

	for _, entry := range logs.All() {
		shown = append(shown, entry.Message, entry.ContextMap())
	}
	if text := fmt.Sprintf("%+v", shown); strings.Contains(text, secret) {
		t.Errorf("a password shows in %s", text)
	}
}

func TestDatacenterMistakes(t *testing.T) {
	r := use(t, twoSecureDCs)
	for name, dc := range map[string]string{"misspelt": "ODR", "wrong case": "ord", "empty": ""} {
		t.Run(name, func(t *testing.T) {
			cfg := r.config(t)
			cfg.LocalDC = dc
			wantError(t, openError(t, cfg), nil, "Config.LocalDC", dc, localDC, remoteDC)
		})
	}
	t.Run("no replicas", func(t *testing.T) {
		cfg := r.config(t)
		cfg.Keyspace = r.name("remote")
		must(t, r.CreateKeyspace(t.Context(), cfg.Keyspace, map[string]int{localDC: 0, remoteDC: 1}))
		wantError(t, openError(t, cfg), nil, cfg.Keyspace, "no replicas", remoteDC+": 1")
	})
}

func TestOpenWithAnUnreachableRemoteDC(t *testing.T) {
	r := use(t, twoSecureDCs)
	remote := r.Nodes(remoteDC)[0].Proxy()
	remote.BlackHole()
	before := remote.Stats().Accepted
	wantPromptOpen(t, r.config(t))
	wantEqual(t, remote.Stats().Accepted, before)
}

func TestCallsNeverLeaveTheLocalDC(t *testing.T) {
	r := use(t, twoSecureDCs)
	cfg := r.config(t)
	cfg.Hosts = r.Hosts(remoteDC) // good for finding the others, and for nothing else
	s := open(t, cfg)
	must(t, writeThenRead(s)(t.Context(), 0, 1))
	for _, n := range r.Nodes(localDC) {
		n.Proxy().Cut()
	}
	wantError(t, s.Query(putKV, "k", 1).Consistency(session.LocalOne).Exec(t.Context()), session.ErrNoHostAvailable)
	wantEqual(t, s.ActiveDC(), localDC)
}

func TestLocalReplicasAreTakenAwayAndGivenBack(t *testing.T) {
	r := use(t, twoSecureDCs)
	cfg := r.config(t)
	cfg.Keyspace = r.name("moving")
	must(t, r.CreateKeyspace(t.Context(), cfg.Keyspace, map[string]int{localDC: 2}))
	must(t, r.Exec(t.Context(), `CREATE TABLE `+cfg.Keyspace+`.kv (k text PRIMARY KEY, v int)`))
	s := open(t, cfg)
	load := startLoad(t, writeThenRead(s))
	replicate := func(local int) {
		must(t, r.Exec(t.Context(), fmt.Sprintf(`ALTER KEYSPACE %s WITH replication = {'class': 'NetworkTopologyStrategy', '%s': %d, '%s': 1}`,
			cfg.Keyspace, localDC, local, remoteDC)))
	}
	load.advance(t, 20)

	replicate(0)
	eventually(t, "the session reports the loss", func() bool { return s.Stats().DCs[0].Err != nil })
	wantError(t, s.Query(putKV, "k", 1).Exec(t.Context()), session.ErrNoHostAvailable)

	replicate(2)
	load.advance(t, 20)
	eventually(t, "the session reports the return", func() bool { return s.Stats().DCs[0].Err == nil })
}
