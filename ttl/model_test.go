package ttl

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// scenario is some processes with skewed clocks, and the truth of what they counted.
type scenario struct {
	*rapid.T
	cluster *memCluster
	window  time.Duration
	linger  time.Duration // the most by which a count may outstay the window
	stores  []*rowStore
	events  []*event
}

type event struct {
	at     time.Time
	amount int64
}

func checkScenarios(t *testing.T, play func(*scenario)) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // as in testutil.Bubble
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			windows := []time.Duration{minWindow, time.Second + 7, 15 * time.Minute, maxWindow}
			s := &scenario{T: t, cluster: newMemCluster(rapid.Uint64().Draw(t, "seed")), window: rapid.SampledFrom(windows).Draw(t, "window")}
			g := newBucketLayout(s.window)
			s.linger = time.Duration(g.width+2*g.skew+1) * time.Microsecond
			for range rapid.IntRange(1, 4).Draw(t, "processes") {
				ahead := time.Duration(g.skew*rapid.Int64Range(0, 2).Draw(t, "skew")/2) * time.Microsecond
				s.stores = append(s.stores, s.cluster.rowStore(s.window, ahead))
			}
			defer time.Sleep(time.Minute) // for batches that outlast their callers
			play(s)
			if s.cluster.expiredRowsMet > 0 {
				t.Fatalf("reads met %d expired rows", s.cluster.expiredRowsMet)
			}
		})
	})
}

func (s *scenario) must(err error) {
	if err != nil {
		s.Fatal(err)
	}
}

func (s *scenario) someone() int { return rapid.IntRange(0, len(s.stores)-1).Draw(s.T, "process") }

// wait favours the moments at which something begins or ends.
func (s *scenario) wait(t *rapid.T) {
	g, now := newBucketLayout(s.window), time.Now().UnixMicro()
	period := g.width * bucketsPerPeriod
	edges := []micros{0, g.width - now%g.width, period - now%period, g.window / 3, g.window}
	if len(s.events) > 0 {
		edges = append(edges, rapid.SampledFrom(s.events).Draw(t, "event").at.UnixMicro()+g.window-now)
	}
	offset := rapid.SampledFrom([]micros{0, -1, 1, -g.skew, -g.skew / 2, g.skew, g.width}).Draw(t, "offset")
	time.Sleep(time.Duration(rapid.SampledFrom(edges).Draw(t, "edge")+offset) * time.Microsecond)
}

// truth returns what must still count, and what may.
func (s *scenario) truth() (must, may int64) {
	for _, e := range s.events {
		if age := time.Since(e.at); age <= s.window {
			must, may = must+e.amount, may+e.amount
		} else if age <= s.window+s.linger {
			may += e.amount
		}
	}
	return must, may
}

func (s *scenario) happened(amount int64) *event {
	s.events = append(s.events, &event{time.Now(), amount})
	return s.events[len(s.events)-1]
}

func (s *scenario) forget() {
	for _, e := range s.events {
		e.amount = 0
	}
}

func TestCounterFollowsTheModel(t *testing.T) {
	checkScenarios(t, func(s *scenario) {
		ctx := context.Background()
		counter := func() *Counter { return newCounter(s.stores[s.someone()]) }
		check := func(got int64, err error) {
			s.must(err)
			if must, may := s.truth(); got < must || got > may {
				s.Fatalf("the total is %d, want %d to %d", got, must, may)
			}
		}
		s.Repeat(map[string]func(*rapid.T){
			"wait": s.wait, "wait more": s.wait,
			"add": func(t *rapid.T) {
				check(counter().Add(ctx, "k", s.happened(rapid.Int64Range(1, maxAmount).Draw(t, "amount")).amount))
			},
			"reset": func(*rapid.T) {
				s.must(counter().Reset(ctx, "k"))
				s.forget()
			},
			"restart": func(*rapid.T) {
				k := &s.stores[s.someone()]
				*k = &rowStore{layout: (*k).layout, backend: (*k).backend, now: (*k).now}
			},
			"": func(*rapid.T) {
				for _, k := range s.stores {
					check(newCounter(k).Count(ctx, "k"))
				}
			},
		})
	})
}

func TestLimiterFollowsTheModel(t *testing.T) {
	checkScenarios(t, func(s *scenario) {
		ctx, limit := context.Background(), rapid.Int64Range(1, 4).Draw(s.T, "limit")
		var limiters []*Limiter
		for _, k := range s.stores {
			limiters = append(limiters, newLimiter(k, int(limit)))
		}
		type grant struct {
			Decision
			*event
		}
		var grants []grant
		var eased time.Time // when a reset or a refund was last made
		ask := func(decide func(context.Context, string) (Decision, error), takes int64) Decision {
			d, err := decide(ctx, "k")
			s.must(err)
			must, may := s.truth()
			switch left := int64(d.Remaining) + takes; {
			case d.Allowed && (must >= limit || left > limit-must || left < limit-may || d.RetryAfter != 0):
				s.Fatalf("%+v with %d to %d of %d used", d, must, may, limit)
			case !d.Allowed && may < limit && time.Since(eased) >= denyTTL:
				s.Fatalf("denied with at most %d of %d used", may, limit)
			}
			return d
		}
		allow := func(*rapid.T) {
			if d := ask(limiters[s.someone()].Allow, 1); d.Allowed {
				grants = append(grants, grant{d, s.happened(1)})
			}
		}
		s.Repeat(map[string]func(*rapid.T){
			"wait": s.wait, "allow": allow, "allow more": allow, "allow still more": allow,
			"reset": func(*rapid.T) {
				s.must(limiters[s.someone()].Reset(ctx, "k"))
				s.forget()
				eased = time.Now()
			},
			"refund": func(t *rapid.T) {
				if len(grants) > 0 {
					g := rapid.SampledFrom(grants).Draw(t, "grant")
					s.must(g.refundToken.limiter.Refund(ctx, g.Decision))
					if eased = time.Now(); eased.Sub(g.at) <= s.window {
						g.amount = 0
					}
				}
			},
			"sit out the lock": func(*rapid.T) {
				l := limiters[s.someone()]
				time.Sleep(denyTTL) // or it may answer from before another process's call
				if d := ask(l.Peek, 0); !d.Allowed {
					allowedAt := time.Now().Add(d.RetryAfter)
					time.Sleep(d.RetryAfter - time.Microsecond)
					early := ask(l.Peek, 0)
					tooSoon := early.Allowed && time.Now().Before(allowedAt)
					time.Sleep(time.Until(allowedAt))
					if due := ask(l.Peek, 0); tooSoon || !due.Allowed {
						s.Fatalf("RetryAfter was %v: just before it %+v, and then %+v", d.RetryAfter, early, due)
					}
				}
			},
		})
	})
}

func TestRacersNeverPassTheLimitInAnyWindow(t *testing.T) {
	checkScenarios(t, func(s *scenario) {
		limit := rapid.IntRange(1, 8).Draw(s.T, "limit")
		s.cluster.latency = min(s.window/20, 20*time.Millisecond)
		failEvery := rapid.SampledFrom([]int{10, 1 << 30}).Draw(s.T, "fail every")
		s.cluster.fault = func(_, _ bool) error {
			if s.cluster.random.IntN(failEvery) == 0 {
				return errDown
			}
			return nil
		}
		var limiters []*Limiter
		for _, k := range s.stores {
			limiters = append(limiters, newLimiter(k, limit))
		}
		var mu sync.Mutex
		var allowed [][2]time.Time
		for range 6 {
			s.wait(s.T)
			together(rapid.IntRange(1, 16).Draw(s.T, "burst"), func(i int) {
				began := time.Now()
				if d, _ := limiters[i%len(limiters)].Allow(context.Background(), "k"); d.Allowed {
					mu.Lock()
					defer mu.Unlock()
					allowed = append(allowed, [2]time.Time{began, time.Now()})
				}
			})
		}
		for _, first := range allowed {
			inside := slices.DeleteFunc(slices.Clone(allowed), func(call [2]time.Time) bool {
				return call[0].Before(first[0]) || call[1].Sub(first[0]) > s.window
			})
			if len(inside) > limit {
				s.Fatalf("%d were allowed in one window, and the limit is %d", len(inside), limit)
			}
		}
	})
}
