package session_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/nativetype"
	"github.com/cqlguard/cqlguard/session"
)

func TestUnpagedFetchesOneReply(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD"))
		cfg := configFor(c)
		cfg.MaxRows = 2
		s, ctx := open(t, cfg), t.Context()
		const sorted = "SELECT name FROM posts WHERE id IN (1, 2) ORDER BY at"
		must(t, c.Script(fake.Statement{CQL: sorted, Columns: []fake.Column{nameColumn}, Handler: func(r *fake.Request) fake.Reply {
			if r.PageSize != 0 {
				return fake.Invalid("Cannot page queries with both ORDER BY and a IN restriction on the partition key")
			}
			return fake.Rows(fake.Row{"a"}, fake.Row{"b"}, fake.Row{"c"})
		}}))
		err := s.Query(sorted).PageSize(0).Exec(ctx)
		is(t, err, session.ErrInvalidQuery)
		errorSays(t, err, "PageSize(session.Unpaged)")

		q, names := s.Query(sorted).PageSize(session.Unpaged), ""
		for name, err := range session.Each[string](ctx, q) {
			must(t, err)
			names += name
		}
		equal(t, "names", names, "abc")
		_, err = session.All[string](ctx, q)
		is(t, err, session.ErrTooManyRows)
		_, _, err = session.Page[string](ctx, q, "")
		errorSays(t, err, "invalid query", "use All")
		equal(t, "requests", c.Counts().Requests, 3)

		must(t, s.Query(writeName, 1, "ada").PageSize(session.Unpaged).Timestamp(time.UnixMicro(7)).Exec(ctx))
		equal(t, "a write's timestamp", latestSent(t, c, 1)[0].Timestamp, 7)
	})
}

func TestConfigSetsTheSerialLevel(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD"))
		cfg := configFor(c)
		cfg.SerialConsistency = session.Serial
		s := open(t, cfg)
		must(t, c.Script(fake.Statement{CQL: insertIfNew, Params: []fake.Column{idColumn, nameColumn}, Handler: always(conditionReply(true))}))
		sent := func(q session.Query) gocql.SerialConsistency {
			must(t, q.Exec(t.Context()))
			return latestSent(t, c, 1)[0].Serial
		}
		claim := s.Query(insertIfNew, 1, "ada")
		equal(t, "a condition", sent(claim), gocql.Serial)
		equal(t, "a batch", sent(s.Batch(session.LoggedBatch, claim)), gocql.Serial)
		equal(t, "the query's own", sent(claim.SerialConsistency(session.LocalSerial)), gocql.LocalSerial)
		equal(t, "a plain write", sent(s.Query(writeName, 1, "ada")), 0)
	})
}

func TestColumnTypesAreSpeltAsInCQL(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		const class = "org.apache.cassandra.db.marshal."
		answerNext(c, fake.Rows().WithColumns(
			nameColumn, fake.Col("m", fake.Map(fake.Text, fake.List(fake.Int))), fake.Col("t", fake.Tuple(fake.UUID, fake.Date)),
			fake.Col("u", fake.UDT("app", "address", nameColumn)),
			fake.Col("v", fake.List(nativetype.New(4, gocql.TypeCustom, class+"VectorType("+class+"LongType , 2)"))),
		))
		rows, err := s.Query(readName, 1).Rows(t.Context())
		must(t, err)
		equal(t, "types", strings.Join(rows.ColumnTypes(), "; "), "text; map<text, list<int>>; tuple<uuid, date>; address; list<vector<bigint, 2>>")
		must(t, rows.Close())
		equal(t, "types once closed", len(rows.ColumnTypes()), 0)
	})
}

func TestDriverSettingsWithNoEffectDrawOneWarning(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD"))
		warnings := func(hook func(*gocql.ClusterConfig)) (lines []string) {
			cfg := configFor(c)
			cfg.Driver = hook
			logs := captureLogs(&cfg)
			open(t, cfg)
			for _, line := range logs.FilterMessageSnippet("no effect").All() {
				lines = append(lines, fmt.Sprint(line.ContextMap()))
			}
			return lines
		}
		equal(t, "for a setting that works", len(warnings(func(d *gocql.ClusterConfig) { d.ConnectTimeout = time.Second })), 0)
		lines := warnings(func(d *gocql.ClusterConfig) {
			d.PoolConfig.HostSelectionPolicy = gocql.RackAwareRoundRobinPolicy("ORD", "a")
			d.Consistency, d.SerialConsistency, d.PageSize, d.NumConns = gocql.Quorum, gocql.Serial, 0, 4
			d.RetryPolicy, d.Timeout, d.DefaultIdempotence = &gocql.SimpleRetryPolicy{}, time.Second, true
			d.ReconnectionPolicy = &gocql.ConstantReconnectionPolicy{MaxRetries: 9}
		})
		equal(t, "warnings", len(lines), 1)
		textSays(t, fmt.Sprint(lines), "Config.LocalRack", "use Config.Consistency", "use Config.SerialConsistency", "use Query.PageSize",
			"NumConns: remove", "use Config.Retry", "use Config.Timeout", "use Query.Idempotent", "ReconnectionPolicy: remove")
	})
}
