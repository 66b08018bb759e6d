package suite

import (
	"context"
	"fmt"
	"io"
	"log"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/proxy"
)

// The cluster hashes passwords cheaply, so that tests start fast. This hash has
// Cassandra's default cost of 10, and a node checks it at that cost.
const (
	costlyPassword = "costly-password"
	costlyHash     = "$2a$10$CqlguardTestClusterSa.hBE9XNLazTo75RZ8cgcUU7rOE/gkoBK"
)

// switchedLogin logs in cheaply until it is given the costly role.
type switchedLogin struct{ costlyRole atomic.Pointer[string] }

func (l *switchedLogin) Challenge(class []byte) ([]byte, gocql.Authenticator, error) {
	login := gocql.PasswordAuthenticator{Username: cluster.User, Password: cluster.Password}
	if role := l.costlyRole.Load(); role != nil {
		login.Username, login.Password = *role, costlyPassword
	}
	return login.Challenge(class)
}

func (*switchedLogin) Success([]byte) error { return nil }

// A reader is one process's way to run a read.
type reader func(context.Context) error

func TestManyProcessesLogInTogether(t *testing.T) {
	const processes = 30
	r := use(t, twoSecureDCs)
	role := r.name("costly")
	must(t, r.Exec(t.Context(), fmt.Sprintf(`CREATE ROLE %s WITH HASHED PASSWORD = '%s' AND LOGIN = true`, role, costlyHash)))

	// reconnect resets every socket. It returns how many processes serve again, and when the last did.
	reconnect := func(t *testing.T, start func(*testing.T, gocql.Authenticator) reader) (serving int, took time.Duration) {
		var login switchedLogin
		readers := make([]reader, processes)
		for i := range readers {
			readers[i] = start(t, &login)
		}
		login.costlyRole.Store(&role)
		began, before := time.Now(), r.total(accepted)
		r.each((*proxy.Proxy).ResetConnections)
		serving = awaitServing(t, readers)
		took = time.Since(began)
		t.Logf("%d of %d serve after %v and %d dials", serving, processes, took.Round(10*time.Millisecond), r.total(accepted)-before)
		return serving, took
	}

	var took, plainTook time.Duration
	t.Run("cqlguard", func(t *testing.T) {
		var serving int
		if serving, took = reconnect(t, r.guardedReader); serving < processes {
			t.Errorf("%d processes do not serve", processes-serving)
		}
	})
	t.Run("gocql", func(t *testing.T) { _, plainTook = reconnect(t, r.plainReader) })
	// The machine's load can change between the two runs, so the close comparison is left to the fake.
	if most := 2*plainTook + 5*time.Second; took > most {
		t.Errorf("all serve after %v, and with gocql after %v: want at most %v", took, plainTook, most)
	}
}

func (r *rig) guardedReader(t *testing.T, login gocql.Authenticator) reader {
	cfg := r.config(t)
	cfg.Username, cfg.Password, cfg.Logger = "", "", nil
	cfg.Driver = func(c *gocql.ClusterConfig) { c.Authenticator = login }
	s := open(t, cfg)
	return func(ctx context.Context) error { return s.Query(getKV, "k").Exec(ctx) }
}

func (r *rig) plainReader(t *testing.T, login gocql.Authenticator) reader {
	cfg := gocql.NewCluster(r.Hosts(localDC)...)
	cfg.Keyspace, cfg.Consistency, cfg.ProtoVersion, cfg.Authenticator = keyspace, gocql.LocalQuorum, 4, login
	cfg.HostFilter, cfg.ReconnectInterval, cfg.Logger = gocql.DataCentreHostFilter(localDC), time.Second, log.New(io.Discard, "", 0)
	cfg.SslOpts = &gocql.SslOptions{Config: r.config(t).TLS, EnableHostVerification: true}
	s, err := cfg.CreateSession()
	must(t, err)
	t.Cleanup(s.Close)
	return func(ctx context.Context) error { return s.Query(getKV, "k").WithContext(ctx).Exec() }
}

// awaitServing returns once each reader has succeeded, or after waitTimeout, with how many have.
func awaitServing(t *testing.T, readers []reader) int {
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	var all sync.WaitGroup
	var serving atomic.Int64
	for _, read := range readers {
		all.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
				if read(ctx) == nil {
					serving.Add(1)
					return
				}
			}
		})
	}
	all.Wait()
	return int(serving.Load())
}
