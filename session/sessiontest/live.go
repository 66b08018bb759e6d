package sessiontest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/session"
)

const (
	urlVariable = "CASSANDRA_URL"
	// liveStepLimit is generous, because parallel tests wait for each other's schema changes.
	liveStepLimit = 2 * time.Minute
)

// Live returns a session in a new keyspace of the real cluster at CASSANDRA_URL, which
// [session.ParseURL] reads. It applies schema as [session.Session.ExecScript] does, and
// drops the keyspace when the test ends. Without the variable it skips the test. Parallel
// tests and processes may share the cluster.
//
// The keyspace has one replica in each datacenter, and that of the URL is not used. If the
// schema names a keyspace, the new one takes its place, and statements that create, alter
// or drop it are left out. A schema that names two, or that has statements about roles or
// permissions, fails the test before anything is run.
//
// The session's own statements are sent as they are, so they should name no keyspace, or
// that of [session.Session.Keyspace].
func Live(t testing.TB, schema string) *session.Session {
	t.Helper()
	url := strings.TrimSpace(os.Getenv(urlVariable))
	if url == "" {
		t.Skipf("sessiontest: this test needs Cassandra: set %s, as in cassandra://127.0.0.1:9042", urlVariable)
	}
	cfg, err := session.ParseURL(url)
	if err != nil {
		t.Fatalf("sessiontest: %s: %v", urlVariable, err)
	}
	s, err := openLive(t, cfg, schema)
	if err != nil {
		t.Fatalf("sessiontest: %v", err)
	}
	return s
}

func openLive(t testing.TB, cfg session.Config, schema string) (*session.Session, error) {
	// The time lets a person tell what a killed test left behind from what is in use.
	keyspace := "sessiontest_" + time.Now().UTC().Format("20060102_150405_") + strings.ToLower(rand.Text()[:16])
	script, err := confine(schema, keyspace)
	if err != nil {
		return nil, fmt.Errorf("the schema: %w", err)
	}
	cfg.Keyspace, cfg.Lazy = "", false
	if err := createKeyspace(t, cfg, keyspace); err != nil {
		return nil, err
	}

	ctx, cancel := context.WithTimeout(t.Context(), liveStepLimit)
	defer cancel()
	cfg.Keyspace = keyspace
	s, err := session.Open(ctx, cfg)
	if err != nil {
		return nil, fmt.Errorf("connect to the new keyspace: %w", err)
	}
	t.Cleanup(s.Close)
	if err := s.ExecScript(t.Context(), script); err != nil {
		return nil, fmt.Errorf("the schema: %w", err)
	}
	return s, nil
}

// createKeyspace keeps a session of its own for the drop, since the test may close the other.
func createKeyspace(t testing.TB, cfg session.Config, keyspace string) error {
	// Not the test's context, which ends before the cleanups run.
	step := func() (context.Context, context.CancelFunc) {
		return context.WithTimeout(context.Background(), liveStepLimit)
	}
	ctx, cancel := step()
	defer cancel()
	admin, err := session.Open(ctx, cfg)
	if err != nil {
		return fmt.Errorf("connect to %s: %w", urlVariable, err)
	}
	t.Cleanup(admin.Close)

	// Cassandra gives the factor to every datacenter, and any datacenter can hold one replica.
	const replication = " WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': 1}"
	err = admin.Query("CREATE KEYSPACE IF NOT EXISTS " + keyspace + replication).Idempotent(true).Timeout(liveStepLimit).Exec(ctx)
	if !errors.Is(err, session.ErrInvalidQuery) { // after any other failure it may exist
		t.Cleanup(func() {
			ctx, cancel := step()
			defer cancel()
			if err := admin.Query("DROP KEYSPACE IF EXISTS " + keyspace).Idempotent(true).Timeout(liveStepLimit).Exec(ctx); err != nil {
				t.Errorf("sessiontest: keyspace %s may be left behind, so drop it by hand: %v", keyspace, err)
			}
		})
	}
	if err != nil {
		return fmt.Errorf("create a keyspace, which the role in %s must be allowed to do: %w", urlVariable, err)
	}
	return nil
}
