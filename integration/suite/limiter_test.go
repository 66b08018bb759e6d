package suite

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/flood"
	"github.com/cqlguard/cqlguard/integration/internal/proxy"
	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/ttl"
)

const throttle = "throttle"

// openThrottle returns a session whose keyspace has the table.
func openThrottle(t testing.TB, cfg session.Config) *session.Session {
	t.Helper()
	s := open(t, cfg)
	must(t, ttl.CreateTable(t.Context(), s, throttle))
	return s
}

func limiter(t testing.TB, s *session.Session, name string, limit int, window time.Duration) *ttl.Limiter {
	t.Helper()
	l, err := ttl.NewLimiter(s, ttl.LimiterConfig{Table: throttle, Name: name, Limit: limit, Window: window})
	must(t, err)
	return l
}

func counter(t testing.TB, s *session.Session, name string) *ttl.Counter {
	t.Helper()
	c, err := ttl.NewCounter(s, ttl.CounterConfig{Table: throttle, Name: name, Window: time.Hour})
	must(t, err)
	return c
}

func wantCount(t testing.TB, c *ttl.Counter, key string, want int64) {
	t.Helper()
	got, err := c.Count(t.Context(), key)
	if must(t, err); got != want {
		t.Errorf("the count is %d, want %d", got, want)
	}
}

func allow(t testing.TB, l *ttl.Limiter, key string) ttl.Decision {
	t.Helper()
	d, err := l.Allow(t.Context(), key)
	must(t, err)
	return d
}

func TestLimiterUnderABurstFromTwoProcesses(t *testing.T) {
	r, ctx := use(t, oneDC), t.Context()
	name := r.name("login")
	var processes []*ttl.Limiter
	for range 2 {
		processes = append(processes, limiter(t, openThrottle(t, r.calmConfig(t)), name, 5, time.Hour))
	}
	burst := func(key string, attempts int) int {
		var allowed atomic.Int64
		must(t, flood.Spread(ctx, attempts, attempts, func(ctx context.Context, i int) error {
			d, err := processes[i%2].Allow(ctx, key)
			if d.Allowed {
				allowed.Add(1)
			}
			return err
		}))
		return int(allowed.Load())
	}
	for round := range 5 {
		wantEqual(t, burst(fmt.Sprint("within", round), 5), 5)
		key := fmt.Sprint("beyond", round)
		first := burst(key, 50)
		if t.Logf("%d of 50 were allowed", first); first < 3 || first > 5 {
			t.Error("want most of the limit of 5")
		}
		for range 10 {
			first += burst(key, 1)
		}
		wantEqual(t, first, 5)

		must(t, processes[0].Reset(ctx, key))
		d := allow(t, processes[0], key)
		wantEqual(t, d.Remaining, 4)
		must(t, processes[0].Refund(ctx, d))
		wantEqual(t, allow(t, processes[0], key).Remaining, 4)
	}

	short := limiter(t, open(t, r.calmConfig(t)), name, 1, 2*time.Second)
	for allow(t, short, "k").Allowed {
		continue
	}
	time.Sleep(allow(t, short, "k").RetryAfter)
	wantEqual(t, allow(t, short, "k").Allowed, true)

	hurried := limiter(t, open(t, r.config(t)), name, 5, time.Hour)
	r.each((*proxy.Proxy).Cut)
	d, err := hurried.Allow(ctx, "cut off")
	wantError(t, err, session.ErrNoHostAvailable)
	wantEqual(t, d.Allowed, false)
}

func TestCounterThroughLostRepliesAndRestarts(t *testing.T) {
	r, ctx := use(t, oneDC), t.Context()
	name, acknowledged, unknown := r.name("hits"), int64(0), int64(0)
	reader := counter(t, openThrottle(t, r.calmConfig(t)), name)
	for range 3 {
		s := open(t, r.config(t))
		c := counter(t, s, name)
		r.each(func(p *proxy.Proxy) { p.DropReplies(proxy.EveryNth(7, proxy.Execute)) })
		for range 15 {
			if _, err := c.Add(ctx, "k", 1); err == nil {
				acknowledged++
			} else {
				unknown++
			}
		}
		r.heal(t)
		s.Close()
	}
	total, err := reader.Count(ctx, "k")
	must(t, err)
	dropped := r.total(func(s proxy.Stats) int { return s.DroppedReplies })
	if t.Logf("%d counted, %d acknowledged, %d not", total, acknowledged, unknown); total < acknowledged || total > acknowledged+unknown || acknowledged < 30 || dropped == 0 {
		t.Errorf("that is wrong, or proves nothing with %d replies dropped", dropped)
	}
}

func TestThrottleTable(t *testing.T) {
	r, ctx := use(t, oneDC), t.Context()
	s := openThrottle(t, r.calmConfig(t))

	t.Run("any bytes make a key, and nothing mixes", func(t *testing.T) {
		name := r.name("keys")
		keys := []string{"a", "A", "a\x00", "\xff\xfe", "'; DROP TABLE throttle; --", strings.Repeat("k", 1024)}
		for i, key := range keys {
			_, err := counter(t, s, name).Add(ctx, key, int64(i+1))
			must(t, err)
		}
		must(t, limiter(t, s, name, 1, time.Hour).Reset(ctx, "a"))
		must(t, counter(t, s, name+"2").Reset(ctx, "a"))
		for i, key := range keys {
			wantCount(t, counter(t, s, name), key, int64(i+1))
		}
		wantEqual(t, allow(t, limiter(t, s, name, 1, 366*24*time.Hour), "a").Allowed, true)
	})
	t.Run("every cell has a TTL", func(t *testing.T) {
		cells, err := session.All[struct{ A, B, C int }](ctx, s.Query(`SELECT TTL(format) AS a, TTL(generation) AS b, TTL(counts) AS c FROM throttle`))
		must(t, err)
		for _, ttls := range cells {
			wantEqual(t, min(ttls.A, ttls.B, ttls.C) > 0, true)
		}
		wantEqual(t, len(cells) > 0, true)
	})
	t.Run("the schema as text, under a reserved word", func(t *testing.T) {
		schema, err := ttl.Schema(keyspace + ".Limit")
		must(t, err)
		must(t, r.Exec(ctx, schema))
		must(t, ttl.CreateTable(ctx, s, "Limit"))
		c, err := ttl.NewCounter(s, ttl.CounterConfig{Table: "Limit", Window: time.Hour})
		must(t, err)
		_, err = c.Add(ctx, "k", 1)
		must(t, err)

		var period, writer int64
		must(t, s.Query(`SELECT period, writer FROM "Limit"`).Scan(ctx, &period, &writer))
		must(t, s.Query(`UPDATE "Limit" SET format = 2 WHERE scope = 'counter/3600000000/' AND key = 0x6b AND period = ? AND writer = ?`, period, writer).Exec(ctx))
		_, err = c.Add(ctx, "k", 1)
		wantError(t, err, nil, "format 2", "upgrade")
		wantOne(t, s.Query(`SELECT format FROM "Limit"`), 2)
		must(t, r.Exec(ctx, `DROP TABLE `+keyspace+`."Limit"`)) // its name is fixed, and -count shares the cluster
	})
	t.Run("another shape", func(t *testing.T) {
		wantError(t, ttl.CreateTable(ctx, s, "kv"), nil, "app.kv has the wrong shape")
	})
}
