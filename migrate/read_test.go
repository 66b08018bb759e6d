package migrate

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
	"github.com/cqlguard/cqlguard/session"
)

func TestWhoServesReads(t *testing.T) {
	for _, c := range []struct {
		name   string
		reads  control.Reads
		change func(*control.State)
		want   string
	}{
		{"before the move", control.MySQL, func(s *control.State) { *s = control.State{Reads: control.MySQL} }, "mysql"},
		{"mysql", control.MySQL, func(*control.State) {}, "mysql"},
		{"shadow", control.Shadow, func(*control.State) {}, "mysql"},
		{"cassandra", control.Cassandra, func(*control.State) {}, "cassandra"},
		{"cassandra, just begun", control.Cassandra, func(s *control.State) { s.ReadsChangedAt = mysqlNow().Add(-time.Second) }, "mysql"},
		{"cassandra, a second behind", control.Cassandra, func(s *control.State) { s.AppliedThrough = mysqlNow().Add(-time.Second) }, "mysql"},
		{"cassandra, after a step of MySQL's clock", control.Cassandra, func(s *control.State) { s.AppliedThrough = mysqlNow().Add(time.Minute) }, "mysql"},
		{"a later version's phase", "other", func(*control.State) {}, "mysql"},
		{"cut over from shadow", control.Shadow, func(s *control.State) { s.CutOver = true }, "cassandra"},
	} {
		t.Run(c.name, func(t *testing.T) {
			inWorld(t, c.reads, func(t *testing.T, w *world, sw *Switch) {
				w.locked(func() { c.change(&w.state) })
				if got := source(t, sw); got != c.want {
					t.Errorf("%s served it, want %s", got, c.want)
				}
			})
		})
	}
}

func TestCassandraAgesWithinALease(t *testing.T) {
	inWorld(t, control.Cassandra, func(t *testing.T, w *world, sw *Switch) {
		w.locked(func() { w.syncAway, w.state.AppliedThrough = true, mysqlNow().Add(-950*time.Millisecond) })
		first := source(t, sw)
		time.Sleep(60 * time.Millisecond)
		if second := source(t, sw); first != "cassandra" || second != "mysql" || w.stateReads != 1 {
			t.Errorf("%s and then %s served, after %d reads of the phase", first, second, w.stateReads)
		}
	})
}

func TestMySQLStandsInForCassandraUntilTheCutover(t *testing.T) {
	missing := fmt.Errorf("find user: %w", session.ErrNotFound)
	for _, c := range []struct {
		name        string
		cutOver     bool
		cassandra   func(context.Context) (string, error)
		limit, took time.Duration
		want        string
		wantErr     error
	}{
		{"fails", false, answer("", errDown), time.Minute, 0, "mysql", nil},
		{"hangs", false, hang, time.Minute, 2 * time.Second, "mysql", nil},
		{"hangs near the deadline", false, hang, time.Second, time.Second / 2, "mysql", nil},
		{"has no such row", false, answer("", missing), time.Minute, 0, "", missing},
		{"fails after the cut-over", true, answer("", errDown), time.Minute, 0, "", errDown},
	} {
		t.Run(c.name, func(t *testing.T) {
			inWorld(t, control.Cassandra, func(t *testing.T, w *world, sw *Switch) {
				w.locked(func() { w.state.CutOver = c.cutOver })
				began := time.Now()
				if got, err := Read(timeout(t, c.limit), sw, answer("mysql", nil), c.cassandra); got != c.want || !errors.Is(err, c.wantErr) {
					t.Errorf("got %q, %v, want %q, %v", got, err, c.want, c.wantErr)
				}
				wantElapsed(t, began, c.took, c.took)
			})
		})
	}
}

func TestCancelledReadDoesNotGoOnToMySQL(t *testing.T) {
	inWorld(t, control.Cassandra, func(t *testing.T, _ *world, sw *Switch) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, cancel)
		if _, err := Read(ctx, sw, answer("", sql.ErrNoRows), hang); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
}

// The phase, the lag and the presence of sync all change at random moments.
func TestEveryProcessReadsAWriteThatHasReturned(t *testing.T) {
	for seed := range uint64(20) {
		inWorld(t, control.Cassandra, func(t *testing.T, w *world, writer *Switch) {
			go func() {
				random := rand.New(rand.NewPCG(seed, 1))
				for control.Pause(t.Context(), time.Duration(random.Int64N(int64(2*time.Second)))) == nil {
					phases := []control.Reads{control.MySQL, control.Shadow, control.Cassandra, control.Cassandra}
					w.setReads(phases[random.IntN(len(phases))])
					w.locked(func() {
						w.lag, w.syncAway = time.Duration(10<<random.IntN(8))*time.Millisecond, random.IntN(5) == 0
					})
				}
			}()
			random, reader := rand.New(rand.NewPCG(seed, 2)), w.process()
			for n := 1; n <= 300; n++ {
				w.read(t, reader) // so that its lease and the writer's begin at different times
				time.Sleep(time.Duration(random.Int64N(int64(control.Lease))))
				must(t, writer.Write(t.Context(), w.increment(&w.mysql), w.increment(&w.cassandra)))
				if got := w.read(t, reader); got != n {
					t.Fatalf("seed %d: read %d after writing %d", seed, got, n)
				}
			}
		})
	}
}

func TestWriteIsReadByAProcessThatHasNotHeardOfGoingBack(t *testing.T) {
	inWorld(t, control.Cassandra, func(t *testing.T, w *world, reader *Switch) {
		w.read(t, reader)
		w.setReads(control.MySQL)
		must(t, w.process().Write(t.Context(), w.increment(&w.mysql), w.increment(&w.cassandra)))
		if got := w.read(t, reader); got != 1 {
			t.Errorf("read %d after writing 1", got)
		}
	})
}

func TestNoReadOfMySQLAfterTheCutoverIsFinal(t *testing.T) {
	inWorld(t, control.MySQL, func(t *testing.T, w *world, sw *Switch) {
		w.locked(func() { w.state.HeldUntil = mysqlNow().Add(time.Second) })
		held := source(t, sw)
		time.Sleep(time.Millisecond)
		w.locked(func() { w.state.CutOver = true })
		if final := source(t, sw); held != "mysql" || final != "cassandra" {
			t.Errorf("%s served during the hold, and %s just after it", held, final)
		}
	})
}

func TestFewReadsWaitForACassandraThatOnlySyncCanReach(t *testing.T) {
	inWorld(t, control.Cassandra, func(t *testing.T, _ *world, sw *Switch) {
		_, err := Read(t.Context(), sw, answer("", nil), answer("", errDown))
		must(t, err)
		if got := source(t, sw); got != "cassandra" {
			t.Errorf("after one quick failure a read went to %s", got)
		}
		start := time.Now()
		for range 10 {
			_, err := Read(t.Context(), sw, answer("mysql", nil), hang)
			must(t, err)
		}
		wantElapsed(t, start, longestPatience, longestPatience)
		time.Sleep(time.Second)
		if first, second := source(t, sw), source(t, sw); first != "cassandra" || second != "cassandra" {
			t.Errorf("once it answered again, reads went to %s and %s", first, second)
		}
	})
}

func TestNoLeaseOutlastsAFlipThatCommitsLate(t *testing.T) {
	inWorld(t, control.MySQL, func(t *testing.T, w *world, sw *Switch) {
		w.locked(func() { w.state.HeldUntil, w.state.CuttingUntil = mysqlNow(), mysqlNow().Add(time.Minute) })
		source(t, sw)
		w.locked(func() { w.state.CutOver = true })
		time.Sleep(time.Millisecond)
		if got := source(t, sw); got != "cassandra" {
			t.Errorf("after the cut-over a read went to %s", got)
		}
	})
}

func TestFewReadsWithShortDeadlinesWaitForAHungCassandra(t *testing.T) {
	inWorld(t, control.Cassandra, func(t *testing.T, _ *world, sw *Switch) {
		start := time.Now()
		for range 10 {
			_, err := Read(timeout(t, 100*time.Millisecond), sw, answer("mysql", nil), hang)
			must(t, err)
		}
		wantElapsed(t, start, 50*time.Millisecond, 50*time.Millisecond)
		time.Sleep(time.Second)
		if got, _ := Read(timeout(t, 100*time.Millisecond), sw, answer("mysql", nil), answer("cassandra", nil)); got != "cassandra" {
			t.Errorf("once it answered again, a read went to %s", got)
		}
	})
}

func TestCancelledReadDoesNotEndTheHang(t *testing.T) {
	inWorld(t, control.Cassandra, func(t *testing.T, _ *world, sw *Switch) {
		_, _ = Read(t.Context(), sw, answer("mysql", nil), hang)
		time.Sleep(time.Second)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, cancel)
		_, _ = Read(ctx, sw, answer("mysql", nil), hang)
		start := time.Now()
		_, err := Read(t.Context(), sw, answer("mysql", nil), hang)
		must(t, err)
		wantElapsed(t, start, 0, 0)
	})
}

func TestHurriedCallerDecidesNothingForPatientOnes(t *testing.T) {
	inWorld(t, control.Cassandra, func(t *testing.T, _ *world, sw *Switch) {
		hurry := func() { _, _ = Read(timeout(t, 2*time.Millisecond), sw, answer("mysql", nil), hang) }
		hurry()
		if got, _ := Read(timeout(t, 100*time.Millisecond), sw, answer("mysql", nil), answer("cassandra", nil)); got != "cassandra" {
			t.Errorf("after a hurried read had given up, another went to %s", got)
		}

		_, _ = Read(t.Context(), sw, answer("mysql", nil), hang)
		time.Sleep(time.Second)
		hurry()
		if got := source(t, sw); got != "cassandra" {
			t.Errorf("a hurried read took the turn to try again, and the next went to %s", got)
		}
	})
}
