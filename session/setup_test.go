package session_test

import (
	"errors"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/leakcheck"
	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }

// The statements that every test cluster knows.
const readName, writeName, increment = testutil.ReadName, testutil.WriteName, testutil.Increment

// Short names for what nearly every test uses.
var (
	bubble, dcs, startCluster = testutil.Bubble, testutil.DCs, testutil.Cluster
	configFor, open, must     = testutil.Config, testutil.Open, testutil.Must
)

func always(reply fake.Reply) func(*fake.Request) fake.Reply {
	return func(*fake.Request) fake.Reply { return reply }
}

// withSession runs test in a bubble, with a default session on three nodes.
func withSession(t *testing.T, test func(*testing.T, *fake.Cluster, *session.Session)) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD"))
		test(t, c, open(t, configFor(c)))
	})
}

// captureLogs gives cfg a logger, and returns what it hears.
func captureLogs(cfg *session.Config) *observer.ObservedLogs {
	core, logs := observer.New(zap.InfoLevel)
	cfg.Logger = zap.New(core)
	return logs
}

func read(t testing.TB, s *session.Session, id int) error {
	var name string
	return s.Query(readName, id).Scan(t.Context(), &name)
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	testutil.Equal(t, what, got, want)
}

// is checks that err matches every one of wanted.
func is(t testing.TB, err error, wanted ...error) {
	t.Helper()
	for _, want := range wanted {
		if !errors.Is(err, want) {
			t.Errorf("the error is %v, want one that is %q", err, want)
		}
	}
}
