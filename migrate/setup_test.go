package migrate

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/cqlguard/cqlguard/internal/leakcheck"
	"github.com/cqlguard/cqlguard/migrate/internal/control"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }

func serverError(number uint16, state, message string) error {
	return &mysql.MySQLError{Number: number, SQLState: [5]byte([]byte(state)), Message: message}
}

var (
	errFenced   = serverError(1644, "45000", control.FenceMessage+", because its data is moving or has moved to Cassandra")
	errDeadlock = serverError(1213, "40001", "Deadlock found when trying to get lock; try restarting transaction")
	errDown     = errors.New("connection refused")
)

// world is one number in both databases, the move's state in MySQL, and a sync between them.
type world struct {
	mu               sync.Mutex
	state            control.State
	stateErr         error
	stateDelay       time.Duration
	stateReads       int
	mysql, cassandra int
	lag              time.Duration // of each beat
	syncAway         bool
}

func mysqlNow() control.Time { return control.Time(time.Now().UnixMicro()) }

// inWorld runs test on synctest's clock, in a phase that began long ago.
func inWorld(t *testing.T, reads control.Reads, test func(*testing.T, *world, *Switch)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		now := mysqlNow()
		w := &world{lag: 20 * time.Millisecond}
		w.state = control.State{Started: true, Reads: reads, ReadsChangedAt: now.Add(-time.Hour), BeatAt: now, AppliedThrough: now}
		go w.sync(t.Context())
		test(t, w, w.process())
	})
}

// process returns the switch of one more process.
func (w *world) process() *Switch { return newSwitch(w.readState) }

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) after(d time.Duration, do func()) { time.AfterFunc(d, func() { w.locked(do) }) }

func (w *world) readState(ctx context.Context) (state control.State, err error) {
	var delay time.Duration
	w.locked(func() {
		state, err, delay = w.state, w.stateErr, w.stateDelay
		state.Now = mysqlNow()
		w.stateReads++
	})
	if delay > 0 && control.Pause(ctx, delay) != nil {
		return state, ctx.Err()
	}
	return state, err
}

// sync beats as the real one does: it writes the next once Cassandra has all that came before the last.
func (w *world) sync(ctx context.Context) {
	for logged, lag := 0, time.Millisecond; control.Pause(ctx, lag) == nil; {
		w.locked(func() {
			if lag = w.lag; !w.syncAway && !w.state.CutOver {
				w.cassandra, logged = logged, w.mysql
				w.state.AppliedThrough, w.state.BeatAt = w.state.BeatAt, mysqlNow()
			}
		})
	}
}

func (w *world) setReads(reads control.Reads) {
	w.locked(func() { w.state.Reads, w.state.ReadsChangedAt = reads, mysqlNow() })
}

func (w *world) get(from *int) func(context.Context) (int, error) {
	return func(context.Context) (n int, _ error) { w.locked(func() { n = *from }); return n, nil }
}

func (w *world) increment(in *int) func(context.Context) error {
	return func(context.Context) error { w.locked(func() { *in++ }); return nil }
}

func (w *world) read(t *testing.T, sw *Switch) int {
	t.Helper()
	n, err := Read(t.Context(), sw, w.get(&w.mysql), w.get(&w.cassandra))
	must(t, err)
	return n
}

func answer[T any](value T, err error) func(context.Context) (T, error) {
	return func(context.Context) (T, error) { return value, err }
}

func hang(ctx context.Context) (string, error) {
	<-ctx.Done()
	return "", ctx.Err()
}

// source returns the name of the database that served a read.
func source(t *testing.T, sw *Switch) string {
	t.Helper()
	name, err := Read(t.Context(), sw, answer("mysql", nil), answer("cassandra", nil))
	must(t, err)
	return name
}

// writes records where a write went. MySQL gives each of its errors in turn, and then succeeds.
type writes struct {
	errs []error
	went []string
}

func (w *writes) run(ctx context.Context, sw *Switch) error {
	return sw.Write(ctx, func(context.Context) (err error) {
		if w.went = append(w.went, "mysql"); len(w.errs) > 0 {
			err, w.errs = w.errs[0], w.errs[1:]
		}
		return err
	}, func(context.Context) error {
		w.went = append(w.went, "cassandra")
		return nil
	})
}

func timeout(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantElapsed(t *testing.T, since time.Time, least, most time.Duration) {
	t.Helper()
	if took := time.Since(since); took < least || took > most {
		t.Errorf("it took %v, want %v to %v", took, least, most)
	}
}
