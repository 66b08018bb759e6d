package migrate

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
)

func TestApplicationLinksNoneOfTheTool(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	must(t, err)
	packages := strings.Fields(string(out))
	if !slices.Contains(packages, "database/sql") {
		t.Fatalf("these are not the package's dependencies: %v", packages)
	}
	for _, name := range packages {
		if strings.Contains(name, "mysql") || strings.Contains(name, "yaml") || strings.Contains(name, "pingcap") {
			t.Errorf("package migrate links %s", name)
		}
	}
}

func TestMissingArgumentsAreErrors(t *testing.T) {
	if _, err := OpenSwitch(t.Context(), nil); err == nil {
		t.Error("OpenSwitch took a nil database")
	}
	sw, read := new(world).process(), answer(1, nil)
	write := func(context.Context) error { return nil }
	errorOf := func(_ int, err error) error { return err }
	for name, err := range map[string]error{
		"Read, nil switch":    errorOf(Read(t.Context(), nil, read, read)),
		"Read, zero switch":   errorOf(Read(t.Context(), new(Switch), read, read)),
		"Read, no MySQL":      errorOf(Read(t.Context(), sw, nil, read)),
		"Read, no Cassandra":  errorOf(Read(t.Context(), sw, read, nil)),
		"Write, nil switch":   (*Switch)(nil).Write(t.Context(), write, write),
		"Write, zero switch":  new(Switch).Write(t.Context(), write, write),
		"Write, no MySQL":     sw.Write(t.Context(), nil, write),
		"Write, no Cassandra": sw.Write(t.Context(), write, nil),
	} {
		if !errors.Is(err, errIncomplete) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestCallersShareOneReadOfThePhasePerLease(t *testing.T) {
	inWorld(t, control.MySQL, func(t *testing.T, w *world, sw *Switch) {
		w.locked(func() { w.stateDelay = time.Millisecond })
		var callers sync.WaitGroup
		end := time.Now().Add(time.Second)
		for range 20 {
			callers.Go(func() {
				for ; time.Now().Before(end); time.Sleep(3 * time.Millisecond) {
					if err := new(writes).run(t.Context(), sw); err != nil {
						t.Error(err)
					}
				}
			})
		}
		callers.Wait()
		if w.stateReads < 9 || w.stateReads > 11 {
			t.Errorf("the phase was read %d times in a second, want about 10", w.stateReads)
		}
	})
}

func TestCallsFailWhileThePhaseIsUnknown(t *testing.T) {
	inWorld(t, control.Cassandra, func(t *testing.T, w *world, sw *Switch) {
		source(t, sw)
		w.locked(func() { w.stateErr = errDown })
		time.Sleep(control.Lease + 1)
		if name, err := Read(t.Context(), sw, answer("mysql", nil), answer("cassandra", nil)); !errors.Is(err, errDown) || name != "" {
			t.Errorf("Read gave %q, %v", name, err)
		}
		var write writes
		if err := write.run(t.Context(), sw); !errors.Is(err, errDown) || write.went != nil {
			t.Errorf("Write went to %v, and gave %v", write.went, err)
		}
		w.locked(func() { w.stateErr = nil })
		if got := source(t, sw); got != "cassandra" {
			t.Errorf("with MySQL back, %s served the read", got)
		}
	})
}

func TestMySQLIsNotNeededAfterTheCutover(t *testing.T) {
	inWorld(t, control.MySQL, func(t *testing.T, w *world, sw *Switch) {
		w.locked(func() { w.state.CutOver = true })
		source(t, sw)
		w.locked(func() { w.stateErr = errDown })
		time.Sleep(time.Minute)
		var write writes
		must(t, write.run(t.Context(), sw))
		if read := source(t, sw); read != "cassandra" || !slices.Equal(write.went, []string{"cassandra"}) || w.stateReads != 1 {
			t.Errorf("read from %s and wrote to %v, after %d reads of the phase", read, write.went, w.stateReads)
		}
	})
}

func TestEachCallerWaitsForThePhaseWithinItsOwnContext(t *testing.T) {
	inWorld(t, control.MySQL, func(t *testing.T, w *world, sw *Switch) {
		w.locked(func() { w.stateDelay = time.Second })
		began := time.Now()
		var callers sync.WaitGroup
		// The first asks MySQL. The second gives up behind it, and the third outlasts its turn and asks for itself.
		for _, c := range []struct {
			limit, took time.Duration
			want        error
		}{
			{500 * time.Millisecond, 500 * time.Millisecond, context.DeadlineExceeded},
			{100 * time.Millisecond, 100 * time.Millisecond, context.DeadlineExceeded},
			{time.Minute, longestTurn + time.Second, nil},
		} {
			ctx := timeout(t, c.limit)
			callers.Go(func() {
				if _, err := Read(ctx, sw, answer(1, nil), answer(1, nil)); !errors.Is(err, c.want) {
					t.Errorf("within %v: got %v, want %v", c.limit, err, c.want)
				}
				wantElapsed(t, began, c.took, c.took)
			})
			synctest.Wait()
		}
		callers.Wait()
	})
}

func TestOneDeadConnectionDoesNotHangEveryCall(t *testing.T) {
	inWorld(t, control.MySQL, func(t *testing.T, w *world, sw *Switch) {
		w.locked(func() { w.stateDelay = time.Hour })
		go func() { _, _ = sw.state(t.Context()) }()
		time.Sleep(time.Millisecond)
		w.locked(func() { w.stateDelay = 0 })
		start := time.Now()
		source(t, sw)
		wantElapsed(t, start, 0, longestTurn)
	})
}
