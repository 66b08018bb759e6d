package session_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

// memberLoops are the readers that fetch ahead and run a caller's code between rows.
var memberLoops = map[string]func(context.Context, session.Query, func(member) bool) error{
	"Each": func(ctx context.Context, q session.Query, body func(member) bool) error {
		for m, err := range session.Each[member](ctx, q) {
			if err != nil || !body(m) {
				return err
			}
		}
		return nil
	},
	"Rows": func(ctx context.Context, q session.Query, body func(member) bool) error {
		rows, err := q.Rows(ctx)
		if err != nil {
			return err
		}
		for m := (member{}); rows.Next(); {
			if rows.Scan(&m.ID, &m.Name) != nil || !body(m) {
				break
			}
		}
		return rows.Close()
	},
}

type memberLoop = func(q session.Query, body func(member) bool) error

func withEachLoop(t *testing.T, test func(*testing.T, *fake.Cluster, *session.Session, memberLoop)) {
	for name, loop := range memberLoops {
		t.Run(name, func(t *testing.T) {
			withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
				test(t, c, s, func(q session.Query, body func(member) bool) error { return loop(t.Context(), q, body) })
			})
		})
	}
}

// fromRequest answers with reply from the nth request on.
func fromRequest(c *fake.Cluster, nth int, reply fake.Reply) func(*fake.Request) (fake.Reply, bool) {
	return func(*fake.Request) (fake.Reply, bool) { return reply, c.Counts().Requests >= nth }
}

// goroutineName is such as "goroutine 7".
func goroutineName() string {
	stack := make([]byte, 64)
	name, _, _ := strings.Cut(string(stack[:runtime.Stack(stack, false)]), " [")
	return name
}

func prefetchesRunning() int {
	stacks := make([]byte, 1<<20)
	return strings.Count(string(stacks[:runtime.Stack(stacks, true)]), "created by github.com/cqlguard/cqlguard/session.(*cursor).startPrefetch")
}

func TestOnePageIsFetchedAhead(t *testing.T) {
	withEachLoop(t, func(t *testing.T, c *fake.Cluster, s *session.Session, loop memberLoop) {
		scriptMembers(t, c, 599, nil)
		n := 0
		must(t, loop(s.Query(listMembers, "a").PageSize(150), func(m member) bool {
			synctest.Wait()
			want := min(m.ID/150+2, 4)
			if m.ID < 100 {
				want = 1
			}
			equal(t, fmt.Sprint("pages fetched at row ", m.ID), c.Counts().Requests, want)
			equal(t, "the row", m.ID, n)
			n++
			return true
		}))
		equal(t, "rows", n, 599)
	})
}

func TestReadersOfOnePageFetchNoOther(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		scriptMembers(t, c, 599, nil)
		q := s.Query(listMembers, "a").PageSize(150)
		_, _, err := session.Page[member](t.Context(), q, "")
		must(t, err)
		_, err = session.One[member](t.Context(), q)
		must(t, err)
		must(t, q.Scan(t.Context(), nil, nil))
		equal(t, "calls", s.Stats().Calls, 3)
	})
}

func TestASlowLoopHoldsNoPermitAndTimesNothingOut(t *testing.T) {
	withEachLoop(t, func(t *testing.T, c *fake.Cluster, s *session.Session, loop memberLoop) {
		scriptMembers(t, c, 4, nil)
		defer s.Observe(func(_ context.Context, call session.Call) { atMost(t, "a page's time", call.Took, time.Millisecond) })()
		must(t, loop(s.Query(listMembers, "a").PageSize(1).Timeout(time.Second), func(member) bool {
			time.Sleep(3 * time.Second)
			equal(t, "calls in flight", s.Stats().InFlight, 0)
			return true
		}))
		equal(t, "requests, of which the last finds no row", c.Counts().Requests, 5)
	})
}

func TestTheErrorOfAPageFetchedAheadFollowsTheRowsBefore(t *testing.T) {
	withEachLoop(t, func(t *testing.T, c *fake.Cluster, s *session.Session, loop memberLoop) {
		scriptMembers(t, c, 100, fromRequest(c, 3, fake.Invalid("dropped")))
		n := 0
		is(t, loop(s.Query(listMembers, "a").PageSize(10), func(member) bool {
			synctest.Wait()
			n++
			equal(t, "failures before the page is reached", s.Stats().Failures, 0)
			return true
		}), session.ErrInvalidQuery)
		equal(t, "rows", n, 20)
		equal(t, "requests", c.Counts().Requests, 3)
		equal(t, "failures", s.Stats().Failures, 1)
	})
}

func TestStoppingEarlyAbandonsThePageAhead(t *testing.T) {
	withEachLoop(t, func(t *testing.T, c *fake.Cluster, s *session.Session, loop memberLoop) {
		scriptMembers(t, c, 100, func(*fake.Request) (fake.Reply, bool) {
			return fake.Rows().After(3 * time.Millisecond), c.Counts().Requests%3 == 0
		})
		time.Sleep(time.Second)
		observed, dials := 0, fmt.Sprint(c.Dials())
		defer s.Observe(func(_ context.Context, call session.Call) {
			observed++
			equal(t, "an observed error", call.Err, nil)
		})()
		const loops = 60
		for range loops {
			began := time.Now()
			must(t, loop(s.Query(listMembers, "a").PageSize(10), func(m member) bool {
				synctest.Wait()
				return m.ID < 15
			}))
			equal(t, "the wait", time.Since(began), 0)
			equal(t, "calls in flight", s.Stats().InFlight, 0)
			time.Sleep(50 * time.Millisecond)
		}
		stats := s.Stats()
		equal(t, "requests", c.Counts().Requests, 3*loops)
		equal(t, "calls observed", observed, 2*loops)
		equal(t, "failures, retries and ejections", stats.Failures+stats.Retries+stats.Ejections, 0)
		equal(t, "dials", fmt.Sprint(c.Dials()), dials)
		equal(t, "goroutines", prefetchesRunning(), 0)
	})
}

func TestRowsThatAreNeverClosedLeaveNoGoroutine(t *testing.T) {
	for _, closing := range []bool{false, true} {
		withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
			scriptMembers(t, c, 10, fromRequest(c, 3, fake.NoReply()))
			rows, err := s.Query(listMembers, "a").PageSize(1).Timeout(time.Minute).Rows(context.WithoutCancel(t.Context()))
			must(t, err)
			for range 2 {
				equal(t, "a row", rows.Next(), true)
			}
			equal(t, "goroutines at first", prefetchesRunning(), 1)
			if closing {
				s.Close()
			} else {
				time.Sleep(time.Minute)
			}
			synctest.Wait()
			equal(t, "goroutines", prefetchesRunning(), 0)
		})
	}
}

func TestCloseStopsALoopWhoseNextPageHasCome(t *testing.T) {
	withEachLoop(t, func(t *testing.T, c *fake.Cluster, s *session.Session, loop memberLoop) {
		scriptMembers(t, c, 100, nil)
		n := 0
		is(t, loop(s.Query(listMembers, "a").PageSize(10), func(member) bool {
			if n++; n == 15 {
				s.Close()
			}
			return true
		}), session.ErrClosed)
		equal(t, "rows", n, 20)
	})
}

type marshalFunc func() []byte

func (f marshalFunc) MarshalCQL(gocql.TypeInfo) ([]byte, error) { return f(), nil }

func TestCallbacksStayOnTheCallersGoroutine(t *testing.T) {
	for _, loop := range memberLoops {
		bubble(t, func(t *testing.T) {
			caller, calls := goroutineName(), map[string]int{}
			note := func(what string) {
				calls[what]++
				equal(t, "the goroutine of "+what, goroutineName(), caller)
			}
			c := startCluster(t, dcs("ORD"))
			var pages atomic.Int64
			script := func(team fake.Column) {
				must(t, c.Script(fake.Statement{CQL: listMembers, Params: []fake.Column{team}, Columns: []fake.Column{idColumn, nameColumn},
					Handler: func(*fake.Request) fake.Reply {
						n := pages.Add(1)
						reply := fake.Rows(fake.Row{int(n), "ada"}).Warn("slow")
						if n < 9 {
							return reply.More([]byte("more"))
						}
						return reply
					}}))
			}
			script(fake.Col("team", fake.Text))
			cfg := configFor(c)
			cfg.OnWarning = func(context.Context, session.Warning) { note("OnWarning") }
			s := open(t, cfg)
			time.Sleep(time.Second) // until every node is connected
			defer s.Observe(func(context.Context, session.Call) { note("observer") })()
			team := marshalFunc(func() []byte { note("Marshaler"); return []byte("a") })
			q := s.Query(listMembers, team).Trace(func(gocql.UUID) { note("Trace") })

			must(t, loop(t.Context(), q, func(m member) bool {
				if m.ID == 3 {
					script(fake.Col("team", fake.Blob))
					for _, n := range c.Nodes() {
						n.ForgetPrepared()
					}
				}
				synctest.Wait()
				return true
			}))
			equal(t, "marshalled again", calls["Marshaler"] > 1, true)
			equal(t, "callbacks", [3]int{calls["OnWarning"], calls["observer"], calls["Trace"]}, [3]int{9, 9, 9})
			equal(t, "failures", s.Stats().Failures, 0)
		})
	}
}

func TestAPageAheadLeavesRoomForTheLoopsOwnCalls(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD"))
		scriptMembers(t, c, 5, nil)
		for _, n := range c.Nodes() {
			n.Latency(time.Millisecond)
		}
		cfg := configFor(c)
		cfg.MaxCalls = 1
		s := open(t, cfg)
		for _, err := range session.Each[member](t.Context(), s.Query(listMembers, "a").PageSize(1)) {
			must(t, err)
			synctest.Wait()
			must(t, read(t, s, 1))
		}
	})
}
