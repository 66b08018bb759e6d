package migrate

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
)

func TestWriteWaitsOutAHold(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		name        string
		at300ms     func(*world)
		limit, took time.Duration
		went        string
		want        error
	}{
		{"that becomes final", func(w *world) { w.state.CutOver = true }, time.Minute, 300 * ms, "cassandra", nil},
		{"that is released", func(w *world) { w.state.HeldUntil = 0 }, time.Minute, 300 * ms, "mysql", nil},
		{"whose cutover was killed", func(*world) {}, time.Minute, 3000 * ms, "mysql", nil},
		{"until its context ends", func(*world) {}, time.Second, 1000 * ms, "", context.DeadlineExceeded},
		{"until MySQL is lost", func(w *world) { w.stateErr = errDown }, time.Minute, 300 * ms, "", errDown},
	} {
		t.Run(c.name, func(t *testing.T) {
			inWorld(t, control.MySQL, func(t *testing.T, w *world, sw *Switch) {
				w.locked(func() { w.state.HeldUntil = mysqlNow().Add(3 * time.Second) })
				w.after(300*ms, func() { c.at300ms(w) })
				began, write := time.Now(), writes{}
				err := write.run(timeout(t, c.limit), sw)
				if !errors.Is(err, c.want) || strings.Join(write.went, " ") != c.went {
					t.Errorf("it went to %v and gave %v, want %q and %v", write.went, err, c.went, c.want)
				}
				wantElapsed(t, began, c.took, c.took+poll)
			})
		})
	}
}

func TestWriteIsRepeatedOnlyIfTheCutoverUndidIt(t *testing.T) {
	final := func(s *control.State) { s.CutOver = true }
	cutting := func(s *control.State) { s.CuttingUntil = mysqlNow().Add(time.Second) }
	calm := func(*control.State) {}
	duplicate := func(value string) error {
		return fmt.Errorf("Error 1062 (23000): Duplicate entry '%s' for key 'email'", value)
	}
	missing := func(table string) error {
		return fmt.Errorf("Error 1146 (42S02): Table 'shop.%s' doesn't exist", table)
	}
	rowChanged := func(table string) error {
		return fmt.Errorf("Error 1020 (HY000): Record has changed since last read in table '%s'; try restarting transaction", table)
	}
	for _, c := range []struct {
		name   string
		err    error
		change func(*control.State) // after the process last read the state
		went   string
	}{
		{"fenced for good", errFenced, final, "mysql cassandra"},
		{"fenced, and wrapped as text", errors.New("add user: " + errFenced.Error()), final, "mysql cassandra"},
		{"fenced, from an older driver", errors.New("Error 1644: " + control.FenceMessage), final, "mysql cassandra"},
		{"fenced for a moment", errFenced, calm, "mysql mysql"},
		{"deadlock with the cut-over", errDeadlock, cutting, "mysql mysql"},
		{"deadlock just before it was final", errDeadlock, final, "mysql cassandra"},
		{"deadlock of the application's own", errDeadlock, calm, "mysql"},
		{"fenced, in a transaction with an older snapshot", rowChanged("cqlguard_fence"), final, "mysql cassandra"},
		{"a conflict of the application's own", rowChanged("orders"), cutting, "mysql"},
		{"prepared while a trigger was added", missing("cqlguard_fence"), cutting, "mysql mysql"},
		{"the fence's table is really gone", missing("cqlguard_fence"), calm, "mysql"},
		{"a table of the application's own is gone", missing("orders"), cutting, "mysql"},
		{"outcome unknown", errDown, final, "mysql"},
		{"the application's own trigger", errors.New("Error 1644 (45000): out of stock"), cutting, "mysql"},
		{"a value that reads like the fence", duplicate(errFenced.Error()), calm, "mysql"},
		{"a value that reads like a deadlock", duplicate(errDeadlock.Error()), cutting, "mysql"},
	} {
		t.Run(c.name, func(t *testing.T) {
			inWorld(t, control.MySQL, func(t *testing.T, w *world, sw *Switch) {
				source(t, sw)
				time.Sleep(time.Millisecond)
				w.locked(func() { c.change(&w.state) })
				var want error
				if c.went == "mysql" {
					want = c.err
				}
				write := writes{errs: []error{c.err}}
				if err := write.run(t.Context(), sw); !errors.Is(err, want) || strings.Join(write.went, " ") != c.went {
					t.Errorf("it went to %v and gave %v, want %q and %v", write.went, err, c.went, want)
				}
			})
		})
	}
}

func TestHowLongAWriteWaitsToBeCopied(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		name               string
		reads              control.Reads
		change             func(*world)
		limit, least, most time.Duration
	}{
		{"mysql", control.MySQL, func(*world) {}, time.Minute, 0, 0},
		{"shadow", control.Shadow, func(*world) {}, time.Minute, 0, 0},
		{"cassandra", control.Cassandra, func(*world) {}, time.Minute, 20 * ms, 50 * ms},
		{"MySQL's clock has stepped back", control.Cassandra, func(w *world) {
			w.state.BeatAt, w.state.AppliedThrough = mysqlNow().Add(time.Minute), mysqlNow().Add(time.Minute-ms)
		}, time.Minute, 20 * ms, 50 * ms},
		{"sync is slow", control.Cassandra, func(w *world) { w.lag = 5 * time.Second }, time.Minute, 1000 * ms, 1000 * ms},
		{"sync has long been away", control.Cassandra, func(w *world) {
			w.syncAway, w.state.BeatAt, w.state.AppliedThrough = true, mysqlNow().Add(-time.Minute), mysqlNow().Add(-time.Minute)
		}, time.Minute, 0, 0},
		{"MySQL is lost after the commit", control.Cassandra, func(w *world) { w.after(ms, func() { w.stateErr = errDown }) }, time.Minute, 1000 * ms, 1000 * ms},
		{"its context ends", control.Cassandra, func(w *world) { w.syncAway = true }, 100 * ms, 100 * ms, 100 * ms},
	} {
		t.Run(c.name, func(t *testing.T) {
			inWorld(t, c.reads, func(t *testing.T, w *world, sw *Switch) {
				w.locked(func() { c.change(w) })
				began, write := time.Now(), writes{}
				if err := write.run(timeout(t, c.limit), sw); err != nil || len(write.went) != 1 {
					t.Errorf("it went to %v and gave %v", write.went, err)
				}
				wantElapsed(t, began, c.least, c.most)
			})
		})
	}
}
