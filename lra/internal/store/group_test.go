package store

import (
	"testing"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
)

// Members that decided at different levels would not exclude each other.
func TestAGroupKeepsItsSerialLevelWhateverTheSessions(t *testing.T) {
	for _, tc := range []struct {
		dc       string
		sessions session.Consistency
		want     gocql.SerialConsistency
	}{{"ORD", session.Serial, gocql.LocalSerial}, {"", session.LocalSerial, gocql.Serial}} {
		testutil.Bubble(t, func(t *testing.T) {
			c := testutil.Cluster(t, testutil.DCs("ORD"))
			const claim = "DELETE FROM users WHERE id = 1 IF EXISTS"
			testutil.Must(t, c.Script(fake.Statement{CQL: claim, Handler: func(*fake.Request) fake.Reply {
				return fake.Rows(fake.Row{true}).WithColumns(fake.Col("[applied]", fake.Boolean))
			}}))
			cfg := testutil.Config(c)
			cfg.SerialConsistency = tc.sessions
			g := &Group{session: testutil.Open(t, cfg), groupSettings: groupSettings{DC: tc.dc}}
			_, err := g.execCAS(t.Context(), g.session.Query(claim))
			testutil.Must(t, err)
			testutil.Equal(t, "the serial level", c.Requests()[0].Serial, tc.want)
		})
	}
}
