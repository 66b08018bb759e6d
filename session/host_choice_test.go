package session_test

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

var everyRate = flag.Bool("every-rate", false, "run the tests of host choice at more rates, and beside plain gocql")

// client runs one statement.
type client func(cql string, args ...any) error

func clientOf(s *session.Session) client {
	return func(cql string, args ...any) error { return s.Query(cql, args...).Exec(context.Background()) }
}

// plainClient is gocql with the same timeout, and otherwise its defaults.
func plainClient(t *testing.T, c *fake.Cluster, hosts gocql.HostSelectionPolicy) client {
	cfg := gocql.NewCluster(c.Addrs("ORD")...)
	cfg.Keyspace, cfg.Dialer, cfg.ProtoVersion, cfg.Logger = "app", c, 4, log.New(io.Discard, "", 0)
	cfg.Timeout, cfg.Consistency, cfg.PoolConfig.HostSelectionPolicy = 2*time.Second, gocql.LocalQuorum, hosts
	s, err := cfg.CreateSession()
	must(t, err)
	t.Cleanup(s.Close)
	return func(cql string, args ...any) error { return s.Query(cql, args...).Exec() }
}

// workload makes calls as a Poisson process, each with one of its statements.
type workload struct {
	perSecond  int
	statements []string
	key        func(n int) int // by default each call has its own
}

var everyKind = []string{readName, writeName, increment}

// failureCount is how many of some calls failed.
type failureCount struct{ calls, failed atomic.Int64 }

func (f *failureCount) percent() float64 {
	return 100 * float64(f.failed.Load()) / float64(max(f.calls.Load(), 1))
}

func (f *failureCount) String() string {
	return fmt.Sprintf("%d of %d (%.2f%%)", f.failed.Load(), f.calls.Load(), f.percent())
}

func (w workload) run(do client, length time.Duration) (repeatable, increments *failureCount) {
	repeatable, increments = new(failureCount), new(failureCount)
	var calls sync.WaitGroup
	random := rand.New(rand.NewPCG(uint64(w.perSecond), uint64(length)))
	for n, end := 0, time.Now().Add(length); time.Now().Before(end); n++ {
		cql, id := w.statements[random.IntN(len(w.statements))], n
		if w.key != nil {
			id = w.key(n)
		}
		count, args := repeatable, []any{id}
		switch cql {
		case writeName:
			args = []any{id, "ada"}
		case increment:
			count, args = increments, []any{1, id}
		}
		calls.Go(func() {
			if count.calls.Add(1); do(cql, args...) != nil {
				count.failed.Add(1)
			}
		})
		time.Sleep(time.Duration(random.ExpFloat64() * float64(time.Second) / float64(w.perSecond)))
	}
	calls.Wait()
	return repeatable, increments
}

// threeRacks has nodes that answer in 1 ms.
func threeRacks(t *testing.T, nodes int) *fake.Cluster {
	return startCluster(t, fake.Config{DCs: []fake.DC{{Name: "ORD", Nodes: nodes, Racks: 3, RoundTrip: time.Millisecond}}})
}

// percentByNode is each node's share of the requests that arrive during run.
func percentByNode(c *fake.Cluster, run func()) []float64 {
	nodes := c.Nodes()
	shares, total := make([]float64, len(nodes)), -c.Counts().Requests
	for i, n := range nodes {
		shares[i] = -float64(n.Counts().Requests)
	}
	run()
	total += c.Counts().Requests
	for i, n := range nodes {
		shares[i] = 100 * (shares[i] + float64(n.Counts().Requests)) / float64(total)
	}
	return shares
}

// partialFailure gives its reply to a share of the statements on the first nodes.
type partialFailure struct {
	nodes      int
	share      float64
	statements []string
	reply      fake.Reply
}

func (f partialFailure) start(nodes []*fake.Node) (end func()) {
	var mu sync.Mutex
	var undo []func()
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range nodes[:f.nodes] {
		undo = append(undo, n.Intercept(func(r *fake.Request) (fake.Reply, bool) {
			mu.Lock()
			defer mu.Unlock()
			return f.reply, (f.statements == nil || slices.Contains(f.statements, r.CQL)) && random.Float64() < f.share
		}))
	}
	return func() {
		for _, u := range undo {
			u()
		}
	}
}

var partialFailures = map[string]partialFailure{
	"two are overloaded":        {2, 1, nil, fake.Overloaded()},
	"one fails writes":          {1, 1, []string{writeName, increment}, fake.Overloaded()},
	"one sheds some increments": {1, 0.2, []string{increment}, fake.Overloaded()},
	"two answer only pings":     {2, 1, nil, fake.NoReply()},
}

func TestTargetPartialFailure(t *testing.T) {
	loads := map[string]workload{
		"50 mixed":           {perSecond: 50, statements: everyKind},
		"50 increments":      {perSecond: 50, statements: []string{increment}},
		"200 mixed, one key": {perSecond: 200, statements: everyKind, key: func(int) int { return 7 }},
	}
	if *everyRate {
		for _, rate := range []int{300, 2000} {
			loads[fmt.Sprint(rate, " mixed")] = workload{perSecond: rate, statements: everyKind}
			loads[fmt.Sprint(rate, " increments")] = workload{perSecond: rate, statements: []string{increment}}
		}
	}
	for name, fault := range partialFailures {
		for loadName, load := range loads {
			length := 10 * time.Second
			if load.perSecond < 100 {
				length *= 3 // or two failures would be 1%
			}
			measure := func(t *testing.T, c *fake.Cluster, do client) (repeatable, increments *failureCount) {
				load.run(do, 2*time.Second)
				fault.start(c.Nodes())
				repeatable, increments = load.run(do, length)
				t.Logf("failed: repeatable %v, increments %v", repeatable, increments)
				return repeatable, increments
			}
			t.Run(name+"/"+loadName, func(t *testing.T) {
				bubble(t, func(t *testing.T) {
					c := threeRacks(t, 3)
					repeatable, increments := measure(t, c, clientOf(open(t, configFor(c))))
					atMost(t, "repeatable calls that failed, in percent", repeatable.percent(), 0.2)
					atMost(t, "increments that failed, in percent", increments.percent(), 1)
				})
			})
			if *everyRate && loadName == "300 mixed" {
				t.Run(name+"/"+loadName+"/gocql", func(t *testing.T) {
					bubble(t, func(t *testing.T) {
						c := threeRacks(t, 3)
						measure(t, c, plainClient(t, c, gocql.TokenAwareHostPolicy(gocql.DCAwareRoundRobinPolicy("ORD"))))
					})
				})
			}
		}
	}
}

func TestANodeThatHealsGetsItsShareBack(t *testing.T) {
	for name, fault := range partialFailures {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				c := threeRacks(t, 3)
				do, load := clientOf(open(t, configFor(c))), workload{perSecond: 30, statements: everyKind}
				load.run(do, time.Second)
				end := fault.start(c.Nodes())
				load.run(do, 5*time.Second)
				end()
				load.run(do, 35*time.Second)
				for _, cql := range everyKind {
					shares := percentByNode(c, func() { workload{perSecond: 100, statements: []string{cql}}.run(do, time.Second) })
					atLeast(t, "the least share of "+cql, slices.Min(shares), 25)
				}
			})
		})
	}
}

func TestANodeThatFailsWritesKeepsItsReads(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := threeRacks(t, 3)
		do := clientOf(open(t, configFor(c)))
		partialFailures["one fails writes"].start(c.Nodes())
		var reads atomic.Int64
		c.Nodes()[0].InterceptAll(func(r *fake.Request) (fake.Reply, bool) {
			if r.CQL == readName {
				reads.Add(1)
			}
			return fake.Reply{}, false
		})
		repeatable, _ := workload{perSecond: 200, statements: []string{readName, writeName}}.run(do, 5*time.Second)
		atLeast(t, "its share of the reads", float64(reads.Load())/float64(repeatable.calls.Load()/2), 0.25)
	})
}

func TestErrorsThatAreNoNodesFaultLeaveTheSharesEven(t *testing.T) {
	const claim = "INSERT INTO users (id, name) VALUES (?, ?) IF NOT EXISTS"
	everywhere := func(share float64, reply fake.Reply) func(*fake.Cluster) {
		return func(c *fake.Cluster) { partialFailure{len(c.Nodes()), share, nil, reply}.start(c.Nodes()) }
	}
	oneNode := func(cql string, reply fake.Reply) func(*fake.Cluster) {
		return func(c *fake.Cluster) { partialFailure{1, 1, []string{cql}, reply}.start(c.Nodes()) }
	}
	for name, test := range map[string]struct {
		nodes int
		fault func(*fake.Cluster)
	}{
		"rare timeouts":      {3, everywhere(0.002, fake.WriteTimeout(1, 2, "SIMPLE"))},
		"frequent timeouts":  {3, everywhere(0.05, fake.WriteTimeout(1, 2, "SIMPLE"))},
		"all shed half":      {3, everywhere(0.5, fake.Overloaded())},
		"invalid statements": {3, oneNode(readName, fake.Invalid("no such column"))},
		"contention":         {3, oneNode(claim, fake.WriteTimeout(1, 2, "CAS"))},
		"a bad partition": {6, func(c *fake.Cluster) {
			c.Inject(fake.Scope{Tokens: fake.Partition(binary.BigEndian.AppendUint32(nil, 0))}, fake.TimesOut, time.Millisecond)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				c := threeRacks(t, test.nodes)
				must(t, c.Script(fake.Statement{CQL: claim, Params: []fake.Column{idColumn, fake.Col("name", fake.Text)}}))
				s := open(t, configFor(c))
				var calls atomic.Int64
				do := func(cql string, args ...any) error {
					if cql == writeName && calls.Add(1)%2 == 0 {
						cql = claim
					}
					return clientOf(s)(cql, args...)
				}
				load := workload{perSecond: 500, statements: everyKind, key: func(n int) int { return n * min(n%20, 1) }}
				load.run(do, time.Second)
				test.fault(c)
				for range 2 {
					shares := percentByNode(c, func() { load.run(do, 2*time.Second) })
					atMost(t, "the largest share against an even one", slices.Max(shares)*float64(test.nodes)/100, 2)
				}
			})
		})
	}
}
