package health

import (
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
)

// lockChecker stands for user code. It fails the test if it runs under the monitor's lock.
type lockChecker struct {
	t       *testing.T
	monitor atomic.Pointer[Monitor]
	runs    atomic.Int64
}

func (c *lockChecker) check() {
	m := c.monitor.Load()
	if m == nil {
		return
	}
	c.runs.Add(1)
	if !m.mu.TryLock() {
		c.t.Error("user code ran under the monitor's lock")
		return
	}
	m.mu.Unlock()
}

// Error makes it an error such as a user's dialer can return.
func (c *lockChecker) Error() string {
	c.check()
	return "the dial failed"
}

func TestTheLoggerAndOnChangeRunWithoutTheLock(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		checker := &lockChecker{t: t}
		core, _ := observer.New(zap.InfoLevel)
		s := testutil.Open(t, testutil.Config(testutil.Cluster(t, testutil.DCs("ORD"))))
		m, err := New(s, Config{
			OnChange: func(Verdict) { checker.check() },
			Logger:   zap.New(core, zap.Hooks(func(zapcore.Entry) error { checker.check(); return nil })),
		})
		testutil.Must(t, err)
		defer m.Close()
		time.Sleep(time.Second + tick/2)

		checker.monitor.Store(m)
		m.Drain()
		time.Sleep(time.Second)
		testutil.Equal(t, "runs of user code", checker.runs.Load(), 2)
	})
}

func TestErrorsAreFormattedWithoutTheLock(t *testing.T) {
	checker := &lockChecker{t: t}
	m := &Monitor{recorder: newRecorder(), stats: session.Stats{DCs: []session.DCStats{{Name: "ORD"}}}}
	m.evaluator = newEvaluator(&m.cfg)
	m.snapshot.Store(new(snapshot))
	checker.monitor.Store(m)

	m.step(session.Stats{Err: checker, DCs: []session.DCStats{{Name: "ORD", Err: checker}}})
	r := m.report()
	testutil.Equal(t, "the cause", r.Cause, "the dial failed")
	testutil.Equal(t, "the event", r.Events[0].Text, "the dial failed")
	testutil.Equal(t, "runs of user code", checker.runs.Load(), 2)
}
