package session_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"sync"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

// loginCluster is three nodes that ask for a password, and check only so many a second.
type loginCluster struct {
	*fake.Cluster
	cfg session.Config
}

func startLoginCluster(t *testing.T, perSecond int, secure bool) loginCluster {
	threads := max(1, perSecond/10)
	layout := dcs("ORD")
	layout.Passwords = map[string]string{"app": classified}
	layout.Logins = fake.Capacity{Threads: threads, Each: time.Duration(threads) * time.Second / time.Duration(perSecond)}
	var client *tls.Config
	if secure {
		cert := selfSigned(t, time.Hour, "db.test")
		layout.TLS = &tls.Config{Certificates: []tls.Certificate{cert}, CurvePreferences: []tls.CurveID{tls.X25519}}
		client = &tls.Config{RootCAs: trusting(cert), ServerName: "db.test", CurvePreferences: layout.TLS.CurvePreferences}
	}
	c := startCluster(t, layout)
	cfg := configFor(c)
	cfg.Username, cfg.Password, cfg.TLS = "app", classified, client
	return loginCluster{c, cfg}
}

// A process is one client of a cluster. It gives its way to read, once it has opened.
type process func(*testing.T, loginCluster) (read func(context.Context) error, err error)

func guardedProcess(t *testing.T, c loginCluster) (func(context.Context) error, error) {
	s, err := session.Open(t.Context(), c.cfg)
	if err != nil {
		return nil, err
	}
	t.Cleanup(s.Close)
	return func(ctx context.Context) error { return s.Query(readName, 1).Exec(ctx) }, nil
}

// plainProcess is gocql at its best: it looks for nodes that are back every second, not every minute.
func plainProcess(t *testing.T, c loginCluster) (func(context.Context) error, error) {
	cfg := gocql.NewCluster(c.cfg.Hosts...)
	cfg.Keyspace, cfg.Dialer, cfg.ProtoVersion, cfg.Logger = "app", c, 4, log.New(io.Discard, "", 0)
	cfg.Authenticator = gocql.PasswordAuthenticator{Username: c.cfg.Username, Password: c.cfg.Password}
	cfg.ReconnectInterval = time.Second
	if c.cfg.TLS != nil {
		cfg.SslOpts = &gocql.SslOptions{Config: c.cfg.TLS, EnableHostVerification: true}
	}
	s, err := cfg.CreateSession()
	if err != nil {
		return nil, err
	}
	t.Cleanup(s.Close)
	return func(ctx context.Context) error { return s.Query(readName, 1).WithContext(ctx).Exec() }, nil
}

// A herd is many processes that lose their connections together, or start together.
type herd struct {
	processes, loginsPerSecond int
	secure                     bool
	fault                      func(*fake.Cluster) // has ended when it returns; nil for a first start
}

// herdPatience is how long a herd is watched.
const herdPatience = 15 * time.Second

// recover returns how long the last process took to serve after the fault, and the
// logins that the nodes checked from the fault until all was calm.
func (h herd) recover(t *testing.T, start process) (took time.Duration, logins int) {
	bubble(t, func(t *testing.T) {
		c := startLoginCluster(t, h.loginsPerSecond, h.secure)
		reads := make([]func(context.Context) error, h.processes)
		if h.fault != nil {
			var opening sync.WaitGroup
			for i := range reads {
				opening.Go(func() {
					var err error
					if reads[i], err = start(t, c); err != nil {
						t.Error(err)
					}
				})
				time.Sleep(5 * time.Second / time.Duration(2*h.loginsPerSecond)) // gocql's 7 logins on 3 nodes
			}
			opening.Wait()
			time.Sleep(time.Second)
			logins = -c.Counts().Logins
			h.fault(c.Cluster)
		}
		began := time.Now()
		var all sync.WaitGroup
		for _, read := range reads {
			all.Go(func() {
				for ; time.Since(began) < herdPatience; time.Sleep(100 * time.Millisecond) {
					if read == nil {
						read, _ = start(t, c)
					}
					if read != nil && servesAtOnce(t, read) {
						return
					}
				}
			})
		}
		all.Wait()
		took = time.Since(began)
		time.Sleep(2 * time.Second)
		logins += c.Counts().Logins
	})
	return took, logins
}

func servesAtOnce(t *testing.T, read func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	return read(ctx) == nil
}

func resetAll(c *fake.Cluster) {
	for _, n := range c.Nodes() {
		n.ResetConnections()
	}
}

func threeSecondsOf(name string) func(*fake.Cluster) {
	return func(c *fake.Cluster) {
		defer outages[name].strike(c.Nodes())()
		time.Sleep(3 * time.Second)
	}
}

func TestManyProcessesLogInAsFastAsWithGocql(t *testing.T) {
	// The race detector makes a process costly. Fewer of them on slower nodes queue for as long.
	scale := 1
	if underRaceDetector() {
		scale = 5
	}
	restart, blackHole := threeSecondsOf("refused"), threeSecondsOf("black hole that kills connections")
	for name, h := range map[string]herd{
		"reset":                    {100, 40, false, resetAll},
		"reset, with TLS":          {100, 40, true, resetAll},
		"reset, slow logins":       {100, 10, false, resetAll},
		"restart":                  {100, 40, false, restart},
		"black hole":               {100, 40, false, blackHole},
		"first start":              {100, 40, false, nil},
		"first start, slow logins": {100, 10, false, nil},
	} {
		t.Run(name, func(t *testing.T) {
			h.processes, h.loginsPerSecond = h.processes/scale, h.loginsPerSecond/scale
			took, logins := h.recover(t, guardedProcess)
			plainTook, plainLogins := h.recover(t, plainProcess)
			t.Logf("all serve after %v and %d logins; with gocql, after %v and %d", took, logins, plainTook, plainLogins)
			queue := time.Duration(h.processes) * time.Second / time.Duration(h.loginsPerSecond)
			if h.fault != nil {
				queue = queue * 3 / 4 // one login is enough to serve, and those are spread over three nodes
			}
			if limit := min(plainTook+2*time.Second, queue+500*time.Millisecond); took > limit {
				t.Errorf("all serve after %v, want at most %v", took, limit)
			}
			equal(t, "logins", logins, 3*h.processes)
		})
	}
}

func TestAnOutageDuringALoginIsOverWithinASecond(t *testing.T) {
	for name, fault := range outages {
		for _, length := range []time.Duration{300 * time.Millisecond, 2 * time.Second, 8 * time.Second} {
			t.Run(fmt.Sprint(name, "/", length), func(t *testing.T) {
				bubble(t, func(t *testing.T) {
					c := startLoginCluster(t, 40, false)
					s := open(t, c.cfg)
					time.Sleep(time.Second)
					resetAll(c.Cluster)
					time.Sleep(50 * time.Millisecond)
					equal(t, "a login has been sent", c.Counts().Logins > 3, true)
					end := fault.strike(c.Nodes())
					time.Sleep(length)
					end()
					servesWithinASecond(t, s)
				})
			})
		}
	}
}

func TestAPausedNodeCostsNoLogin(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startLoginCluster(t, 40, false)
		s := open(t, c.cfg)
		steadyLoad(t, s, 2, 20*time.Millisecond)
		for _, paused := range [][]*fake.Node{c.Nodes()[:1], c.Nodes()} {
			time.Sleep(time.Second)
			resume := outages["pause"].strike(paused)
			time.Sleep(3 * time.Second)
			resume()
		}
		time.Sleep(time.Second)
		equal(t, "logins", c.Counts().Logins, 3)
	})
}

func TestABusyNodeCostsFewLogins(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startLoginCluster(t, 40, false)
		s := open(t, c.cfg)
		steadyLoad(t, s, 1, time.Second)
		busy := c.Nodes()[0]
		busy.InterceptAll(func(*fake.Request) (fake.Reply, bool) { return fake.Overloaded().After(900 * time.Millisecond), true })
		time.Sleep(30 * time.Second)
		if logins := busy.Counts().Logins - 1; logins > 3 {
			t.Errorf("%d logins in 30 s", logins)
		}
	})
}

func TestAContactPointUnderAnotherNameWaitsForTheHosts(t *testing.T) {
	bubble(t, func(t *testing.T) {
		const balancer = "127.0.9.9:9042"
		c := startLoginCluster(t, 2, false)
		must(t, c.Alias(balancer, c.Nodes()[0]))
		c.cfg.Hosts = []string{balancer}
		s := open(t, c.cfg)
		time.Sleep(5 * time.Second)
		before := c.Counts().Logins
		resetAll(c.Cluster)
		time.Sleep(5 * time.Second)
		must(t, read(t, s, 1))
		equal(t, "logins", c.Counts().Logins-before, 3)
	})
}

func TestALoginThatIsNeverAnsweredEnds(t *testing.T) {
	bubble(t, func(t *testing.T) {
		layout := dcs("ORD")
		layout.Passwords, layout.Logins = map[string]string{"app": classified}, fake.Capacity{Threads: 1, Each: time.Hour}
		c, began := startCluster(t, layout), time.Now()
		cfg := configFor(c)
		cfg.Username, cfg.Password = "app", classified
		err := openError(t, cfg)
		is(t, err, session.ErrNoHostAvailable)
		errorSays(t, err, "has not let the session in within 35s")
		equal(t, "time taken", time.Since(began).Truncate(time.Second), 35*time.Second)
		equal(t, "logins", c.Counts().Logins, 3)
		equal(t, "sockets left open", c.OpenSockets(), 0)
	})
}
