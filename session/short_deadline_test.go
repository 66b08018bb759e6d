package session_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

// answerReadsAfter delays each read by least, and by a random time with the mean jitter. No queue forms.
func answerReadsAfter(c *fake.Cluster, least, jitter time.Duration) {
	for _, n := range c.Nodes() {
		n.Intercept(func(r *fake.Request) (fake.Reply, bool) {
			return fake.Rows(fake.Row{"ada"}).After(least + time.Duration(rand.ExpFloat64()*float64(jitter))), r.CQL == readName
		})
	}
}

func TestCallersWithLittleTimeSetNoLimitForTheOthers(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		must(t, read(t, s, 0))
		c.Inject(fake.Scope{}, fake.Slow, 100*time.Millisecond)
		time.Sleep(5 * sec)
		l := newLoad()
		l.offer(0, 30, 0, 600*time.Millisecond, readerWithin(t, s, 50*time.Millisecond))
		atMost(t, "the calls that missed", 8, len(l.wait().failed()))
		noFailures(t, readsAtOnce(t, s, 1000))
		equal(t, "the limit", s.Stats().CallLimit, 8192)
	})
}

func TestShortDeadlinesOnAHealthyClusterAreNoOverload(t *testing.T) {
	const ms = time.Millisecond
	for _, w := range []struct {
		least, jitter, deadline time.Duration
		patientPerSecond        float64
	}{
		{0, ms / 2, ms / 2, 1},
		{0, ms, 2 * ms, 1},
		{30 * ms, 5 * ms, 10 * ms, 100},
		{30 * ms, 10 * ms, 40 * ms, 1},
		{200 * ms, 50 * ms, 10 * ms, 100},
	} {
		t.Run(fmt.Sprintf("%v for answers of over %v", w.deadline, w.least+ms), func(t *testing.T) {
			inOneOfThreeRuns(t, func(t *testing.T, checks testing.TB) {
				c := clusterServing(t, 600_000)
				s := open(t, configFor(c))
				read, l := guardedReader(t, s), newLoad()
				answerReadsAfter(c, w.least, w.jitter)
				l.offer(0, w.patientPerSecond, 0, 9*sec, read)
				l.offer(1, 300, 4*sec, 9*sec, readerWithin(t, s, w.deadline))
				calls := l.wait()
				atMost(t, "the hurried calls that failed", 300, len(calls.of(1).failed()))
				equal(t, "the other calls that failed", len(calls.of(0).failed()), 0)
				equal(checks, "the calls that were shed", len(calls.shed()), 0)
			})
		})
	}
}

func TestDeadlinesThatCannotBeMetDoNotSlowBackgroundWork(t *testing.T) {
	served := func(deadline time.Duration) (perSecond float64) {
		bubble(t, func(t *testing.T) {
			c := clusterServing(t, 600_000)
			s := open(t, configFor(c))
			read, l := guardedReader(t, s), newLoad()
			answerReadsAfter(c, 30*time.Millisecond, 0)
			l.offer(0, 100, 0, 4*sec, read)
			l.offer(1, 300, sec, 4*sec, readerWithin(t, s, deadline))
			for id := range 16 {
				l.group.Go(func() {
					for time.Since(l.start) < 4*sec {
						l.run(2, id, func(id int) error { return s.Query(readName, id).Background().Exec(t.Context()) })
					}
				})
			}
			perSecond = l.wait().of(2).goodput(2*sec, 4*sec)
		})
		return perSecond
	}
	usual, hurried := served(sec), served(10*time.Millisecond)
	t.Log(usual, "background calls a second, and", hurried, "beside hurried callers")
	atMost(t, "the share of background calls lost", 1-hurried/usual, 0.4)
}

func TestCallsWithAShortDeadlineAreStillServedInOverload(t *testing.T) {
	inOneOfThreeRuns(t, func(t *testing.T, checks testing.TB) {
		const capacity = 1500
		c := clusterServing(t, capacity)
		s := open(t, configFor(c))
		must(t, read(t, s, 0))
		read, l := readerWithin(t, s, 50*time.Millisecond), newLoad()
		l.offer(0, capacity/4, 0, sec, read)
		l.offer(0, 2*capacity, sec, 3*sec, read)
		atMost(checks, "the share of capacity lost", 1-l.wait().goodput(sec, 3*sec)/capacity, 0.2)
	})
}
