package simulator

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/internal/fake"
)

const (
	// Processes that start together do so within startSpread, so that their timers are not in step.
	startSpread = 500 * ms
	maxWarmUp   = 30 * time.Second
)

var (
	errRefused = errors.New("the balancer has no ready process")
	errLate    = errors.New("the answer came after the deadline")
)

// process is one client process.
type process interface {
	ready() bool
	do(ctx context.Context, q query) error
	addAlarms(*alarms)
	close()
}

// environment is what a process is given to start with.
type environment struct {
	world    *world
	contacts []string
	rack     string // empty if the process prefers none
	network  *fake.Client
	log      *zap.Logger
}

// starter starts a process, and gives up if ctx ends first.
type starter func(ctx context.Context, env environment) (process, error)

// record is what came of one run.
type record struct {
	results []result // by call
	applied []int    // by call, how often a node ran it, if it is a write
	arrived []bool   // by call, whether a node received it, whatever it then did
	outages []span   // as the faults alone show them
	alarms  alarms
	traffic fake.Traffic // since calls began
	seconds []sample
	journal *journal
}

type result struct {
	err     error
	took    time.Duration
	process int
}

type span struct{ from, to time.Duration }

// alarms are totals over all processes.
type alarms struct {
	ejections, rebuilds, failovers, unready, shed int
	unreadyReason                                 string
	hedges, retries                               int // no alarms, but they explain traffic
}

// sample is the state at the end of a second.
type sample struct {
	inRotation int
	logins     int
	traffic    fake.Traffic
}

// run is one world with one kind of process.
type run struct {
	record
	world    *world
	app      *application
	cluster  *fake.Cluster
	clients  []*fake.Client
	balancer balancer
	tasks    sync.WaitGroup

	mu       sync.Mutex
	startErr error
}

// runWorld must be called in a synctest bubble.
func runWorld(w *world, start starter, verbose bool) (*record, error) {
	r := &run{world: w, app: newApplication(w), balancer: balancer{started: make([]process, w.processes)}}
	r.results, r.journal = make([]result, len(w.calls)), &journal{enabled: verbose}
	if err := r.build(); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	r.warmUp(ctx, start)
	r.journal.setZero()
	for p := range w.processes {
		if at := w.startOf(p); at >= 0 {
			r.startProcess(ctx, start, p, at)
		}
	}
	injector := newInjector(w, r.cluster, r.clients, r.journal)
	injector.start(ctx)
	r.tasks.Go(func() {
		for sleep(ctx, w.checkInterval) {
			r.balancer.check()
		}
	})
	r.makeCalls()

	r.alarms = r.balancer.alarms()
	r.journal.add("the run is over")
	stop()
	injector.tasks.Wait()
	r.shutDown()
	r.applied, r.outages = r.app.applied, injector.outages
	r.arrived = make([]bool, len(w.calls))
	for _, request := range r.cluster.Requests() {
		r.arrived[callOf(request)] = true
	}
	return &r.record, r.startErr
}

func (r *run) build() (err error) {
	w := r.world
	cfg := fake.Config{DCs: []fake.DC{w.local}, VNodes: w.vnodes, Seed: w.seed, Capacity: w.capacity, Quorums: &fake.Quorums{Gossip: w.gossip}, Record: math.MaxInt}
	if w.standby.Nodes > 0 {
		cfg.DCs = append(cfg.DCs, w.standby)
	}
	if w.hasPasswords() {
		cfg.Passwords = map[string]string{user: password}
	}
	if r.cluster, err = fake.New(cfg); err != nil {
		return err
	}
	link := fake.NewLink(w.link)
	for range w.processes {
		r.clients = append(r.clients, r.cluster.NewClient(link))
		if !w.sharedLink {
			link = fake.NewLink(w.link)
		}
	}
	return r.app.install(r.cluster)
}

// warmUp starts the processes that were running before the world begins. They stand
// for a fleet that came up over a long time, so their logins are free.
func (r *run) warmUp(ctx context.Context, start starter) {
	r.journal.setZero()
	early := 0
	for p := range r.world.processes {
		if r.world.startOf(p) < 0 {
			r.startProcess(ctx, start, p, 0)
			early++
		}
	}
	for r.balancer.check() < early && r.journal.now() < maxWarmUp {
		time.Sleep(100 * ms)
	}
	time.Sleep(startSpread + 6*r.world.standby.RoundTrip) // a process can be ready before it has every connection
	for _, n := range r.cluster.Nodes() {
		n.SetLogins(r.world.logins)
	}
}

func (r *run) startProcess(ctx context.Context, start starter, index int, at time.Duration) {
	r.tasks.Go(func() {
		if !sleep(ctx, at+startSpread*time.Duration(index)/time.Duration(r.world.processes)) {
			return
		}
		var contacts []string
		for _, n := range r.cluster.Nodes(localDC)[:3] {
			contacts = append(contacts, n.IP())
		}
		p, err := start(ctx, environment{r.world, contacts, r.world.rackOf(index), r.clients[index], r.journal.logger(index)})
		if err == nil {
			r.balancer.add(index, p)
		} else if ctx.Err() == nil {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.startErr = fmt.Errorf("process %d: %w", index, err)
		}
	})
}

// makeCalls returns when the last call has ended.
func (r *run) makeCalls() {
	var calls sync.WaitGroup
	before := r.sample()
	calls.Go(func() {
		for range r.world.length / time.Second {
			time.Sleep(time.Second)
			r.seconds = append(r.seconds, r.sample().since(before))
		}
	})
	for id, c := range r.world.calls {
		time.Sleep(c.at - r.journal.now())
		p, index := r.balancer.pick(c.route)
		if p == nil {
			r.results[id].err = errRefused
			continue
		}
		calls.Go(func() { r.results[id] = r.makeCall(p, index, id) })
	}
	calls.Wait()
	r.traffic = r.sample().since(before).traffic
}

func (r *run) makeCall(p process, index, id int) result {
	ctx, cancel := context.WithTimeout(context.Background(), deadline)
	defer cancel()
	began := time.Now()
	err := p.do(ctx, r.app.query(id))
	took := time.Since(began)
	if err == nil && took > deadline {
		err = errLate
	}
	return result{err, took, index}
}

func (r *run) sample() sample {
	s := sample{inRotation: r.balancer.inRotation(), logins: r.cluster.Counts().Logins}
	for _, client := range r.clients {
		s.add(client.Traffic(), +1)
	}
	return s
}

func (s *sample) add(t fake.Traffic, sign int) {
	s.traffic.Dials += sign * t.Dials
	s.traffic.Requests += sign * t.Requests
	s.traffic.Sent += sign * t.Sent
	s.traffic.Received += sign * t.Received
}

func (s sample) since(earlier sample) sample {
	s.logins -= earlier.logins
	s.add(earlier.traffic, -1)
	return s
}

// shutDown gives the writes that a fault held back time to be applied.
func (r *run) shutDown() {
	for range 2 { // the second time is for those that were still starting
		for _, p := range r.balancer.removeAll() {
			r.tasks.Go(p.close)
		}
		r.tasks.Wait()
	}
	time.Sleep(time.Minute)
	r.cluster.Close()
}
