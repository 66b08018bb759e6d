package session_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/gocql/gocql"
	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

func TestSilentHostsAreNotComparedWithSilentPeers(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		time.Sleep(5 * time.Second)
		for _, n := range c.Nodes() { // the first is ejected while its peers still answer
			n.Silence()
			for began := time.Now(); time.Since(began) < 2*time.Second; time.Sleep(10 * time.Millisecond) {
				_ = read(t, s, int(time.Since(began).Milliseconds()))
			}
		}
		for _, h := range s.Stats().Hosts {
			if h.State == session.HostUp || h.Reason == "" || strings.Contains(h.Reason, "peers") || h.RoundTrip != 0 {
				t.Errorf("with every node silent: %+v", h)
			}
		}
	})
}

func TestTheLogGivesADatacentersRole(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD", "DFW"))
		cfg := configFor(c)
		cfg.Failover.DCs = []string{"DFW"}
		logs := captureLogs(&cfg)
		open(t, cfg)
		time.Sleep(time.Second)
		for _, n := range c.Nodes() {
			n.Stop()
		}
		time.Sleep(10 * time.Second)
		for dc, role := range map[string]string{"ORD": "local", "DFW": "failover"} {
			lines := logs.FilterMessage("datacenter is unreachable").FilterField(zap.String("dc", dc))
			equal(t, "lines with the role of "+dc, lines.FilterField(zap.String("role", role)).Len(), 1)
		}
	})
}

type quotingObserver struct{}

func (quotingObserver) ObserveQuery(_ context.Context, q gocql.ObservedQuery) {
	if q.Err != nil {
		panic("cannot count " + q.Statement + ": " + q.Err.Error())
	}
}

type tableIndex int

func (i tableIndex) MarshalCQL(gocql.TypeInfo) ([]byte, error) { return [][]byte{nil}[i], nil }

func TestAPanicIsNamedWithoutAnyValue(t *testing.T) {
	bubble(t, func(t *testing.T) {
		const createRole = "CREATE ROLE ops WITH PASSWORD = '" + classified + "'"
		c := startCluster(t, dcs("ORD"))
		refusal := always(fake.Invalid("bad name " + classified))
		must(t, c.Script(
			fake.Statement{CQL: writeName, Params: []fake.Column{idColumn, nameColumn}, Handler: refusal},
			fake.Statement{CQL: createRole, Handler: refusal},
		))
		cfg := configFor(c)
		cfg.Driver = func(c *gocql.ClusterConfig) { c.QueryObserver = quotingObserver{} }
		s := open(t, cfg)
		for want, q := range map[string]session.Query{
			"quotingObserver.ObserveQuery panicked: cannot count " + writeName + ": bad name ?": s.Query(writeName, 1, classified),
			"quotingObserver.ObserveQuery panicked: the string that it gave is left out":        s.Query(createRole),
			"panickyValue.MarshalCQL panicked: the string that it gave may hold data":           s.Query(writeName, 1, panickyValue{}),
			"tableIndex.MarshalCQL panicked: runtime error: index out of range [?]":             s.Query(writeName, 1, tableIndex(4711)),
		} {
			err := q.Exec(t.Context())
			errorSays(t, err, want)
			if text := err.Error(); strings.Contains(text, classified) || strings.Contains(text, "4711") {
				t.Errorf("the error holds a value: %v", err)
			}
		}
	})
}
