package suite

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/proxy"
	"github.com/cqlguard/cqlguard/session"
)

func TestScanMeetsFailure(t *testing.T) {
	const rows, pageSize, faultAt = 10_000, 100, 4000
	r := use(t, oneDC)
	table := r.table(t, seriesColumns)
	fill(t, open(t, r.calmConfig(t)), table, marked, rows, "v")
	query := `SELECT c FROM ` + table + ` WHERE p = ?`
	scan := func(s *session.Session, fault func()) (got []int, err error) {
		for c, err := range session.Each[int](t.Context(), s.Query(query, marked).PageSize(pageSize)) {
			if err != nil {
				return got, err
			}
			if got = append(got, c); len(got) == faultAt {
				fault()
			}
		}
		return got, nil
	}

	t.Run("a page fails for good", func(t *testing.T) {
		got, err := scan(open(t, r.config(t)), func() { r.each((*proxy.Proxy).Cut) })
		r.heal(t)
		if !isOutage(err) || !slices.Equal(got, upTo(faultAt)) {
			t.Errorf("got %d rows and %v, want %d and an outage", len(got), err, faultAt)
		}
	})
	t.Run("the coordinator is killed", func(t *testing.T) {
		s := open(t, r.calmConfig(t))
		var kill sync.Once
		killed := false
		got, err := scan(s, func() {
			// Whichever node is asked for the next page dies before it can answer.
			for _, n := range r.Nodes() {
				n.Proxy().DropReplies(func(request proxy.Request) bool {
					if binds(request, marked) {
						kill.Do(func() { killed = true; n.Kill() })
					}
					return false
				})
			}
		})
		kill.Do(func() {})
		if !killed || err != nil || !slices.Equal(got, upTo(rows)) {
			t.Errorf("got %d rows and %v, want %d in order; killed: %v", len(got), err, rows, killed)
		}
	})
}

func TestNodesReturnOnNewAddresses(t *testing.T) {
	r := use(t, oneDC)
	cfg, dialer, resolver := r.config(t), new(recordingDialer), resolveTo(r.Hosts())
	cfg.Hosts, cfg.Dialer, cfg.Resolver = []string{clusterName}, dialer, resolver
	s := open(t, cfg)
	must(t, s.Query(putKV, "before the move", 1).Consistency(session.AllReplicas).Exec(t.Context()))

	var stopping sync.WaitGroup
	for _, n := range r.Nodes() {
		stopping.Go(func() {
			if err := n.Stop(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	stopping.Wait()
	var old []string
	for i, n := range r.Nodes() {
		old = append(old, n.Addr())
		must(t, n.Move(fmt.Sprintf("127.0.99.%d", i+1)))
		n.Proxy().Cut() // so that they all return at a known moment
	}
	must(t, r.StartNodes(t.Context(), r.Nodes()...))
	// A new JVM's first write is slow, and is no part of the session's recovery.
	for _, n := range r.Nodes() {
		direct, err := n.Session(t.Context())
		must(t, err)
		err = direct.Query(`INSERT INTO `+keyspace+`.kv (k, v) VALUES (?, ?)`, "warm", 1).Exec()
		direct.Close()
		must(t, err)
	}
	moved := r.Hosts()
	resolver.addrs.Store(&moved)
	r.heal(t)
	wantPromptRecovery(t, s)
	wantOne(t, s.Query(getKV, "before the move"), 1)

	eventually(t, "the session has the new hosts and no other", func() bool {
		return len(s.Stats().Hosts) == len(moved) &&
			!slices.ContainsFunc(r.Nodes(), func(n *cluster.Node) bool { return hostState(s, n) != "up" })
	})
	dialer.take()
	r.each((*proxy.Proxy).ResetConnections)
	time.Sleep(time.Second)
	awaitAllUp(t, s)
	if dialled := dialer.take(); len(dialled) == 0 || slices.ContainsFunc(dialled, func(a string) bool { return slices.Contains(old, a) }) {
		t.Errorf("after a drop the session dialled %v, want only %v", dialled, moved)
	}
}

// This test adds a node, so it is the last of its shape.
func TestRollingRestartThenANewNode(t *testing.T) {
	r := use(t, oneDC)
	cfg := r.config(t)
	cfg.Hosts = cfg.Hosts[:1]
	s := open(t, cfg)
	load := startLoad(t, writeThenRead(s))
	load.advance(t, 50)
	for _, n := range r.Nodes() {
		must(t, n.Restart(t.Context()))
		r.awaitShare(t, load, n)
	}
	load.wantNoFailure(t)

	// Coordinators learn at different moments that the node has joined. Until all have, their
	// quorums need not overlap, so what a read returns is not compared.
	load = startLoad(t, func(ctx context.Context, worker, round int) error {
		key := fmt.Sprintf("joining-%d-%d", worker, round%64)
		return errors.Join(s.Query(putKV, key, round).Exec(ctx), s.Query(getKV, key).Exec(ctx))
	})
	added, err := r.AddNode(t.Context(), localDC)
	must(t, err)
	r.awaitShare(t, load, added)
	load.wantNoFailure(t)
}
