package session_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

const alterUsers = "ALTER TABLE users ADD age int"

// scriptAlter makes alterUsers change the cluster's schema version.
func scriptAlter(t *testing.T, c *fake.Cluster) {
	must(t, c.Script(fake.Statement{CQL: alterUsers, Handler: func(*fake.Request) fake.Reply {
		c.SetKeyspace("altered", fake.Simple(1))
		return fake.SchemaChanged(fake.Updated, "app", "users")
	}}))
}

func TestSchemaChangeWaitsForAgreement(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		scriptAlter(t, c)
		time.Sleep(time.Second)
		laggard := c.Nodes()[2]
		lag := func() {
			stale := func(r *fake.HostRow) { r.SchemaVersion = "00000000-0000-4000-8000-000000000001" }
			laggard.EditLocalRow(stale)
			laggard.EditPeerRow(stale)
		}
		alter := s.Query(alterUsers)
		timed := func(least, most time.Duration) error {
			t.Helper()
			began := time.Now()
			err := alter.Exec(t.Context())
			if took := time.Since(began); took < least || took > most {
				t.Errorf("took %v, want %v to %v", took, least, most)
			}
			return err
		}
		must(t, timed(0, time.Second))

		lag()
		time.AfterFunc(3*time.Second, laggard.Heal)
		must(t, timed(3*time.Second, 4*time.Second)) // longer than Config.Timeout

		lag()
		alter = alter.Timeout(time.Second)
		err := timed(time.Second, time.Second)
		is(t, err, session.ErrOperationTimedOut, session.ErrOutcomeUnknown)
		errorSays(t, err, "the change was made")

		laggard.Stop()
		time.Sleep(time.Second)
		must(t, timed(0, time.Second))
		equal(t, "requests", c.Counts().Requests, 4)

		answerNext(c, fake.AlreadyExists("app", "users"))
		err = timed(0, 0)
		is(t, err, session.ErrInvalidQuery)
		equal(t, "outcome unknown", errors.Is(err, session.ErrOutcomeUnknown), false)
	})
}

func TestResultsFollowTheSchema(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		const everything = "SELECT * FROM users"
		script := func(reply fake.Reply, columns ...fake.Column) {
			must(t, c.Script(fake.Statement{CQL: everything, Columns: columns, Handler: always(reply)}))
		}
		script(fake.Rows(fake.Row{1, "ada"}).More([]byte("more")), idColumn, nameColumn)
		var got []member
		for m, err := range session.Each[member](t.Context(), s.Query(everything)) {
			must(t, err)
			synctest.Wait() // for the page ahead
			switch got = append(got, m); len(got) {
			case 5: // by now every node has prepared the old shape
				script(fake.Rows(fake.Row{2, "Leeds", "bob"}).More([]byte("more")), idColumn, fake.Col("city", fake.Text), nameColumn)
			case 6:
				script(fake.Rows(fake.Row{3, "York"}), idColumn, fake.Col("city", fake.Text))
			}
		}
		equal(t, "rows", fmt.Sprint(got[5:]), "[{1 ada} {2 bob} {3 }]")
	})
}

func TestANodeThatLaggedDoesNotKeepTheOldType(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		const move = "UPDATE users SET home = ? WHERE id = 1"
		script := func(fields ...fake.Column) {
			must(t, c.Script(fake.Statement{CQL: move, Params: []fake.Column{fake.Col("home", fake.UDT("app", "address", fields...))}}))
		}
		city, laggard := fake.Col("city", fake.Text), c.Nodes()[2]
		script(city)
		scriptAlter(t, c)
		laggard.EditLocalRow(func(r *fake.HostRow) { r.SchemaVersion = "00000000-0000-1000-8000-000000000001" })
		time.Sleep(20 * time.Second)

		altered := make(chan error)
		go func() { altered <- s.Query(alterUsers).Exec(t.Context()) }()
		time.Sleep(200 * time.Millisecond)
		for range 9 {
			must(t, s.Query(move, map[string]any{"city": "York"}).Exec(t.Context()))
		}
		script(city, fake.Col("street", fake.Text))
		laggard.Heal()
		must(t, <-altered)
		for range 9 {
			must(t, s.Query(move, struct{ City, Street string }{"York", "Shambles"}).Exec(t.Context()))
		}
	})
}

func TestNewFieldOfATypeIsWritten(t *testing.T) {
	for _, ours := range []bool{true, false} {
		withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
			const move = "UPDATE users SET home = ? WHERE id = 1"
			script := func(fields ...fake.Column) {
				must(t, c.Script(fake.Statement{CQL: move, Params: []fake.Column{fake.Col("home", fake.UDT("app", "address", fields...))}}))
			}
			city, street := fake.Col("city", fake.Text), fake.Col("street", fake.Text)
			script(city)
			time.Sleep(time.Second)
			for range 6 {
				must(t, s.Query(move, map[string]any{"city": "York"}).Exec(t.Context()))
			}
			script(city, street)
			if scriptAlter(t, c); ours {
				must(t, s.Query(alterUsers).Exec(t.Context()))
			} else {
				c.SetKeyspace("altered", fake.Simple(1)) // as by another client
			}
			for range 6 {
				must(t, s.Query(move, struct{ City, Street string }{"York", "Shambles"}).Exec(t.Context()))
				textSays(t, string(latestSent(t, c, 1)[0].Values[0].Bytes), "Shambles")
			}
		})
	}
}

func TestBadValuesAreNotPreparedAgain(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		flood := func() fake.Counts {
			for range 30 {
				is(t, s.Query(readName, "one").Exec(t.Context()), session.ErrInvalidQuery)
			}
			synctest.Wait() // so that no background read is counted late
			return c.Counts()
		}
		time.Sleep(time.Second)
		before, after := flood(), flood()
		equal(t, "prepares", after.Prepares, before.Prepares)
		equal(t, "pings", after.System-before.System, 0)

		time.Sleep(1500 * time.Millisecond)
		before, after = c.Counts(), flood()
		equal(t, "pings in a later second", after.System-before.System, 2)
	})
}

func TestASchemaChangeWhoseCoordinatorFallsSilentIsUnknown(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		scriptAlter(t, c)
		for _, n := range c.Nodes() {
			n.Latency(time.Millisecond)
			n.Intercept(func(r *fake.Request) (fake.Reply, bool) {
				if r.Kind == fake.Scripted {
					time.AfterFunc(1500*time.Microsecond, func() { n.Silence() })
				}
				return fake.Reply{}, false
			})
		}
		began := time.Now()
		is(t, s.Query(alterUsers).Exec(t.Context()), session.ErrOutcomeUnknown)
		equal(t, "it gave up long before its deadline", time.Since(began) < 2*time.Second, true)
	})
}

func TestAgreementTakesOneRoundTripHoweverManyHosts(t *testing.T) {
	bubble(t, func(t *testing.T) {
		const roundTrip = 150 * time.Millisecond
		c := startCluster(t, fake.Config{VNodes: 1, DCs: []fake.DC{{Name: "ORD", Nodes: 3}, {Name: "DFW", Nodes: 210}}})
		for _, n := range c.Nodes("DFW") {
			n.Latency(roundTrip)
		}
		scriptAlter(t, c)
		cfg := configFor(c)
		cfg.Failover.DCs = []string{"DFW"}
		s := open(t, cfg)
		time.Sleep(5 * time.Second)

		began := time.Now()
		must(t, s.Query(alterUsers).Exec(t.Context()))
		if took := time.Since(began); took < roundTrip || took > 2*roundTrip {
			t.Errorf("took %v, want one round trip to prepare the ping at most, and one to send it", took)
		}

		began = time.Now()
		must(t, s.Query(alterUsers).Exec(t.Context()))
		equal(t, "the time with every host in agreement", time.Since(began), roundTrip)

		laggard := c.Nodes("DFW")[209]
		time.AfterFunc(time.Second, laggard.EditLocalRow(func(r *fake.HostRow) { r.SchemaVersion = "00000000-0000-4000-8000-000000000001" }))
		began, before := time.Now(), c.Counts("DFW").System
		must(t, s.Query(alterUsers).Exec(t.Context()))
		if took := time.Since(began); took < time.Second || took > time.Second+2*roundTrip {
			t.Errorf("took %v with a host that lags for 1s", took)
		}
		atMost(t, "pings, with the routine ones, as only that host is asked again", c.Counts("DFW").System-before, 3*210)
	})
}

func TestSchemaAndRoleStatementsMayFailHalfway(t *testing.T) {
	failures := map[string]fake.Reply{
		"unavailable":   fake.Unavailable(2, 1),
		"no auth table": fake.Error(gocql.ErrCodeUnauthorized, "Unable to perform authorization of permissions"),
		"overloaded":    fake.Error(gocql.ErrCodeOverloaded, "too many hints"),
		"server error":  fake.ServerError("the grant failed"),
	}
	for _, text := range []string{
		"CREATE TABLE t (k int PRIMARY KEY)", "DROP KEYSPACE IF EXISTS old", "CREATE ROLE ops", "ALTER ROLE ops WITH LOGIN = true",
		"DROP USER ops", "GRANT SELECT ON users TO ops", "REVOKE ops FROM dev", "TRUNCATE users",
	} {
		for name, failure := range failures {
			t.Run(text+"/"+name, func(t *testing.T) {
				withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
					must(t, c.Script(fake.Statement{CQL: text, Handler: always(failure)}))
					is(t, s.Query(text).Exec(t.Context()), session.ErrOutcomeUnknown)
					equal(t, "requests", c.Counts().Requests, 1)
				})
			})
		}
	}
}
