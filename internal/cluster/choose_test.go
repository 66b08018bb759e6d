package cluster

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/driver"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/ring"
	"github.com/cqlguard/cqlguard/policy"

	"go.uber.org/zap"
)

// BenchmarkChoose is all that a call does to pick its host, from the bytes of a key.
func BenchmarkChoose(b *testing.B) {
	for _, size := range []int{3, 300} {
		b.Run(fmt.Sprintf("nodes=%d", size), func(b *testing.B) {
			dc := connectedDC(b, size)
			var key [8]byte
			for turn := uint64(0); b.Loop(); turn++ {
				binary.BigEndian.PutUint64(key[:], turn)
				var room [8]*Host
				if _, rank := dc.Choose(dc.AppendReplicas(room[:0], "app", ring.Token(key[:])), nil, detect.Read, turn); rank != detect.Ready {
					b.Fatal("no host is ready")
				}
			}
		})
	}
}

// connectedDC has 256 tokens and a connection of its own for each host.
func connectedDC(b *testing.B, size int) *DC {
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	cluster, err := fake.New(fake.Config{})
	must(err)
	b.Cleanup(cluster.Close)
	dialer, err := driver.NewDialer(driver.Options{Dial: cluster.DialContext, Log: zap.NewNop()})
	must(err)

	dc, nodes, random := new(DC), make([]ring.Node, size), rand.New(rand.NewPCG(1, 2))
	for i := range nodes {
		nodes[i].DC = "ORD"
		for range 256 {
			nodes[i].Tokens = append(nodes[i].Tokens, int64(random.Uint64()))
		}
		conn, err := dialer.Dial(b.Context(), driver.Target{Addr: cluster.Addrs()[0]}, &loginGate{redialer: new(redialer)})
		must(err)
		b.Cleanup(conn.Close)
		h := &Host{detector: detect.NewHostDetector(policy.Breaker{})}
		h.conn.Store(conn)
		dc.Hosts = append(dc.Hosts, h)
	}
	replication := ring.ParseReplication(fake.NetworkTopology(map[string]int{"ORD": 3}))
	dc.byNode, dc.rings = dc.Hosts, map[string]*ring.Ring{"app": ring.New(nodes, replication, "ORD")}
	return dc
}
