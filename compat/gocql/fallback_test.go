package gocql_test

import (
	"errors"
	"sync"
	"testing"
	"time"

	upstream "github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/compat/gocql"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
)

func fallbackRun(t *testing.T, name string, test func(*configRig)) {
	configRun(t, name, testutil.DCs("ORD", "DFW"), func(r *configRig) {
		r.cfg.PoolConfig.HostSelectionPolicy = gocql.TokenAwareHostPolicy(gocql.DCAwareRoundRobinPolicy("ORD"))
		r.cfg.Consistency = gocql.LocalQuorum
		test(r)
	})
}

func TestOtherDatacentersCoordinate(t *testing.T) {
	fallbackRun(t, "for every kind of call, as in gocql", func(r *configRig) {
		theirs, err := r.connectUpstream(upstream.DCAwareRoundRobinPolicy("ORD"))
		testutil.Must(r, err)
		s := r.open()
		time.Sleep(time.Second)
		r.wantDC(s, "ORD")
		r.stopLocalDC()
		time.Sleep(time.Millisecond)
		began := time.Now()
		testutil.Must(r, s.Query(testutil.Increment, 1, 1).Exec())
		for _, level := range []gocql.Consistency{gocql.One, gocql.LocalOne, gocql.Quorum, gocql.LocalQuorum, gocql.Consistency(gocql.LocalSerial)} {
			testutil.Must(r, s.Query(testutil.ReadName, 1).Consistency(level).Exec())
		}
		_, err = s.Query(configClaim, 1).SerialConsistency(gocql.LocalSerial).ScanCAS()
		testutil.Must(r, err)
		if took := time.Since(began); took > 50*time.Millisecond {
			r.Errorf("the calls were held for %v", took)
		}
		_, err = theirs.Query(configClaim, 1).SerialConsistency(upstream.LocalSerial).ScanCAS()
		testutil.Must(r, err)

		time.Sleep(3 * time.Second)
		testutil.Must(r, s.Guarded().Stats().Err)
		_, err = s.Guarded().Query(configClaim, 1).SerialConsistency(session.LocalSerial).CAS(r.Context())
		testutil.Equal(r, "a guarded LOCAL_SERIAL call stays home", errors.Is(err, session.ErrNoHostAvailable), true)
		r.wantText(r.log.all(), "cqlguard: switched datacenter from=ORD to=DFW\n")

		testutil.Must(r, r.cluster.Nodes("ORD")[1].Start())
		time.Sleep(500 * time.Millisecond)
		r.wantDC(s, "ORD")
	})
	fallbackRun(t, "with no call failing when the local one goes dark", func(r *configRig) {
		s := r.open()
		time.Sleep(time.Second)
		for _, n := range r.cluster.Nodes("ORD") {
			n.BlackHole()
		}
		var calls sync.WaitGroup
		for i := range 70 {
			calls.Go(func() {
				q := s.Query(testutil.ReadName, i)
				if i > 10 && i%2 == 0 { // by now the silence is known, so it is held unsent
					q = s.Query(testutil.Increment, 1, i)
				}
				if err := q.Exec(); err != nil {
					r.Errorf("call %d: %v", i, err)
				}
			})
			time.Sleep(100 * time.Millisecond)
		}
		calls.Wait()
		r.wantDC(s, "DFW")
		r.cluster.Nodes("ORD")[0].Heal()
		time.Sleep(time.Second)
		r.wantDC(s, "ORD")
	})
	fallbackRun(t, "from the start", func(r *configRig) {
		r.cfg.Hosts, r.cfg.Timeout = r.cluster.Addrs(), 200*time.Millisecond
		for _, n := range r.cluster.Nodes("ORD") {
			n.BlackHole()
		}
		r.wantDC(r.open(), "DFW")
	})
	fallbackRun(t, "also one that joined later", func(r *configRig) {
		for _, n := range r.cluster.Nodes("DFW") {
			n.Remove()
		}
		s := r.open()
		_, err := r.cluster.AddNode("DFW")
		testutil.Must(r, err)
		time.Sleep(10 * time.Second)
		r.stopLocalDC()
		r.wantDC(s, "DFW")
	})
}

func TestTheLocalDatacenterIsNotLeft(t *testing.T) {
	for name, fault := range map[string]func(*fake.Node){
		"for want of a quorum": func(n *fake.Node) {
			n.Intercept(func(*fake.Request) (fake.Reply, bool) { return fake.Unavailable(2, 1), true })
		},
		"when it sheds calls": func(n *fake.Node) {
			n.Intercept(func(*fake.Request) (fake.Reply, bool) { return fake.Overloaded(), true })
		},
		"for a backlog": func(n *fake.Node) {
			n.SetCapacity(fake.Capacity{Threads: 1, Each: time.Millisecond})
			n.FillBacklog(4 * time.Second)
		},
		"for a pause": func(n *fake.Node) { time.AfterFunc(3*time.Second, n.Pause()) },
	} {
		fallbackRun(t, name, func(r *configRig) {
			s := r.open()
			time.Sleep(time.Second)
			for _, n := range r.cluster.Nodes("ORD") {
				fault(n)
			}
			for id := range 100 {
				_ = s.Query(testutil.ReadName, id).Exec()
				time.Sleep(100 * time.Millisecond)
			}
			testutil.Equal(r, "remote requests", r.cluster.Counts("DFW").Requests, 0)
		})
	}
	fallbackRun(t, "when a filter forbids it", func(r *configRig) {
		r.cfg.HostFilter = gocql.DataCentreHostFilter("ORD")
		s := r.open()
		r.stopLocalDC()
		time.Sleep(2 * time.Second)
		testutil.Equal(r, "the error", s.Query(testutil.ReadName, 1).Exec(), gocql.ErrNoConnections)
		testutil.Equal(r, "remote connections", r.cluster.Counts("DFW").Accepted, 0)
	})
	fallbackRun(t, "because a remote contact point answered first", func(r *configRig) {
		r.cfg.Hosts = r.cluster.Addrs("DFW")
		for _, n := range r.cluster.Nodes("ORD") {
			n.Latency(100 * time.Millisecond)
		}
		r.wantDC(r.open(), "ORD")
	})
}

func TestADeadRemoteDatacenterCostsNothing(t *testing.T) {
	fallbackRun(t, "black hole", func(r *configRig) {
		for _, n := range r.cluster.Nodes("DFW") {
			n.BlackHole()
		}
		began := time.Now()
		s := r.open()
		if took := time.Since(began); took > 100*time.Millisecond {
			r.Errorf("CreateSession took %v", took)
		}
		time.Sleep(20 * time.Second)
		testutil.Must(r, s.Guarded().Stats().Err)
		r.wantDC(s, "ORD")
	})
}
