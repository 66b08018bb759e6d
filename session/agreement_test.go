package session_test

import (
	"context"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

func keepOldSchema(node *fake.Node) {
	stale := func(r *fake.HostRow) { r.SchemaVersion = "00000000-0000-4000-8000-000000000001" }
	node.EditLocalRow(stale)
	node.EditPeerRow(stale)
}

func TestAwaitSchemaAgreementWaitsForALaggard(t *testing.T) {
	for name, end := range map[string]func(*fake.Node){"catches up": (*fake.Node).Heal, "dies": (*fake.Node).Stop} {
		t.Run(name, func(t *testing.T) {
			for i := range 3 { // one of them is the node that the others are compared with
				withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
					time.Sleep(time.Second)
					laggard, began := c.Nodes()[i], time.Now()
					keepOldSchema(laggard)
					time.AfterFunc(3*time.Second, func() { end(laggard) })
					must(t, s.AwaitSchemaAgreement(t.Context()))
					equal(t, "the wait", time.Since(began).Truncate(time.Second), 3*time.Second)
				})
			}
		})
	}
}

func TestAwaitSchemaAgreementEnds(t *testing.T) {
	await := func(ctx context.Context, s *session.Session) error { return s.AwaitSchemaAgreement(ctx) }
	testWaitEnds(t, 30*time.Second, "the same schema (127.0.1.2", func(_ *testing.T, c *fake.Cluster) { keepOldSchema(c.Nodes()[1]) }, await)
	testWaitEnds(t, 30*time.Second, "no host available", func(_ *testing.T, c *fake.Cluster) {
		for _, node := range c.Nodes() {
			node.Stop()
		}
	}, await)
}

func TestAwaitSchemaAgreementOnALazySession(t *testing.T) {
	bubble(t, func(t *testing.T) {
		cfg := configFor(startCluster(t, dcs("ORD")))
		cfg.Lazy = true
		must(t, open(t, cfg).AwaitSchemaAgreement(t.Context()))
		cfg.LocalDC = "SYD"
		is(t, open(t, cfg).AwaitSchemaAgreement(t.Context()), session.ErrBadConfig)
	})
}
