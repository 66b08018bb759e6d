package suite

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/proxy"
	"github.com/cqlguard/cqlguard/policy"
	"github.com/cqlguard/cqlguard/session"
)

// alarmAfter replaces the 500 ms after which a host is ejected or a datacenter
// left, because a node on a busy machine really does stall for that long. What
// must raise no alarm is made to last longer still.
const alarmAfter = 2 * time.Second

// alarmConfig has hedging and failover on, and a deadline that no healthy call misses.
func (r *rig) alarmConfig(t *testing.T) session.Config {
	cfg := r.config(t)
	cfg.Timeout, cfg.Breaker.After = waitTimeout, alarmAfter
	cfg.Failover = policy.Failover{DCs: []string{remoteDC}, After: alarmAfter}
	return cfg
}

func wantNoAlarm(t *testing.T, s *session.Session) {
	t.Helper()
	if stats := s.Stats(); stats.Ejections+stats.Rebuilds+stats.Failovers > 0 {
		t.Errorf("got %d ejections, %d rebuilds and %d failovers, want none", stats.Ejections, stats.Rebuilds, stats.Failovers)
	}
}

// atOnce makes count calls side by side, and returns their errors.
func atOnce(count int, call func(i int) error) error {
	errs := make([]error, count)
	var calls sync.WaitGroup
	for i := range errs {
		calls.Go(func() { errs[i] = call(i) })
	}
	calls.Wait()
	return errors.Join(errs...)
}

// Only the speed of the link is staged. The nodes really store and serve the values, over TLS.
func TestLargeValuesOnASlowLinkRaiseNoAlarm(t *testing.T) {
	const kib, mib, rows = 1 << 10, 1 << 20, 16
	r, ctx := use(t, twoSecureDCs), t.Context()
	table := r.table(t, `k int PRIMARY KEY, v blob`)
	put, get := `INSERT INTO `+table+` (k, v) VALUES (?, ?)`, `SELECT v FROM `+table+` WHERE k IN ?`
	value := make([]byte, mib)
	rand.Read(value)
	writer := open(t, r.calmConfig(t))
	for k := range rows {
		must(t, writer.Query(put, k, value).Exec(ctx))
	}
	writer.Close()

	read := func(s *session.Session, keys ...int) error {
		got, err := session.All[[]byte](ctx, s.Query(get, keys))
		if err == nil && !bytes.Equal(bytes.Join(got, nil), bytes.Repeat(value, len(keys))) {
			return fmt.Errorf("the %d values read for the keys %v are not those written", len(got), keys)
		}
		return err
	}
	for _, c := range []struct {
		name        string
		size, speed int // so that each takes longer than alarmAfter
		transfer    func(*session.Session) error
	}{
		{"a read of 10 MiB", 10 * mib, 4 * mib, func(s *session.Session) error {
			return read(s, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9)
		}},
		{"16 reads of 1 MiB", rows * mib, 6 * mib, func(s *session.Session) error {
			return atOnce(rows, func(k int) error { return read(s, k) })
		}},
		{"an insert of 1 MiB", mib, 400 * kib, func(s *session.Session) error {
			return s.Query(put, rows, value).Exec(ctx)
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			r.heal(t)
			s := open(t, r.alarmConfig(t))
			small := startLoad(t, writeThenRead(s))
			small.advance(t, 10)

			// A read may be sent again before its reply begins: when its kind is not yet
			// known to be huge, or when the node stalls. Neither happens every time, so
			// one transfer of three must go once. None may fail or raise an alarm.
			once := false
			for try := 0; try < 3 && !once; try++ {
				link := proxy.NewBandwidth(c.speed)
				r.each(func(p *proxy.Proxy) { p.Throttle(link) })
				must(t, c.transfer(s))
				awaitIdle(t, link)
				copies := float64(link.Carried()) / float64(c.size)
				t.Logf("the link carried %.2f times the values", copies)
				once = 1 <= copies && copies < 1.2
			}
			if !once {
				t.Error("want one copy, and the small calls")
			}
			small.advance(t, 4)
			small.wantNoFailure(t)
			wantNoAlarm(t, s)
		})
	}
}

// awaitIdle waits until only small calls cross the link, so that a copy which is
// still on its way gets counted.
func awaitIdle(t *testing.T, link *proxy.Bandwidth) {
	t.Helper()
	eventually(t, "the link is idle", func() bool {
		before := link.Carried()
		time.Sleep(200 * time.Millisecond)
		return link.Carried()-before < 16<<10
	})
}

// A node cannot be made slow for one table, short of work that would slow the
// whole machine. So the nodes answer, and the local proxies hold back that table's
// replies or turn them into timeouts, which is all that a client sees of such a fault.
func TestABadTableThatNobodyReadsHarmsNoOther(t *testing.T) {
	r, ctx := use(t, twoSecureDCs), t.Context()
	shop := r.name("shop")
	must(t, r.CreateKeyspace(ctx, shop, map[string]int{localDC: 2, remoteDC: 1}))
	must(t, r.Exec(ctx,
		`CREATE TABLE `+shop+`.archive (id text PRIMARY KEY)`,
		`CREATE TABLE `+shop+`.users (id int PRIMARY KEY, name text)`))

	for _, c := range []struct {
		name  string
		fault func(*proxy.Proxy, func(proxy.Request) bool, time.Duration)
		delay time.Duration
	}{
		{"slow", (*proxy.Proxy).DelayReplies, alarmAfter + time.Second},
		{"timing out", (*proxy.Proxy).TimeOut, time.Second},
	} {
		t.Run(c.name, func(t *testing.T) {
			r.heal(t)
			moving := r.alarmConfig(t)
			secure := moving.TLS
			r.each(func(p *proxy.Proxy) { p.OriginateTLS(secure) })
			moving.Keyspace, moving.TLS = shop, nil
			staying := moving
			staying.Failover.DCs = nil
			sessions := []*session.Session{open(t, moving), open(t, staying)}
			for _, s := range sessions {
				eventually(t, "the probe has read the first table", func() bool {
					local := s.Stats().DCs[0]
					return local.ProbeTable == shop+".archive" && !local.ProvenAt.IsZero()
				})
			}

			// A request names its table only by a prepared id. But only archive has a text key.
			var struck atomic.Int64
			readsArchive := func(request proxy.Request) bool {
				if !bytes.Contains(request.Body, []byte("cqlguard-probe-")) {
					return false
				}
				struck.Add(1)
				return true
			}
			for _, n := range r.Nodes(localDC) {
				c.fault(n.Proxy(), readsArchive, c.delay)
			}
			eventually(t, "a probe meets the fault", func() bool { return struck.Load() > 0 })

			newcomer := openOnly(t, staying)
			time.Sleep(2 * alarmAfter) // with no calls, only the probe speaks for the datacenter
			for _, s := range sessions {
				if err := atOnce(10, func(id int) error { return visitUser(ctx, s, id) }); err != nil {
					t.Errorf("calls to another table failed:\n%v", err)
				}
				wantNoAlarm(t, s)
			}
			monitor(t, newcomer) // turns ready, although it has made no call
		})
	}
}

func visitUser(ctx context.Context, s *session.Session, id int) error {
	if id%2 == 0 {
		return s.Query(`INSERT INTO users (id, name) VALUES (?, ?)`, id, "name").Exec(ctx)
	}
	return s.Query(`SELECT name FROM users WHERE id = ?`, id).Exec(ctx)
}
