package session_test

import (
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/cqlguard/cqlguard/session"
)

// hookLogs gives cfg a logger that calls hook after each line, gocql's included.
func hookLogs(cfg *session.Config, hook func(zapcore.Entry)) *observer.ObservedLogs {
	core, logs := observer.New(zap.DebugLevel)
	cfg.Logger = zap.New(core, zap.AddCaller(), zap.Hooks(func(entry zapcore.Entry) error {
		hook(entry)
		return nil
	}))
	return logs
}

func TestALogHookMayCallStats(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c, cfg := threeDCs(t)
		var opened atomic.Pointer[session.Session]
		var failovers atomic.Uint64
		hookLogs(&cfg, func(entry zapcore.Entry) {
			if s := opened.Load(); s != nil {
				if stats := s.Stats(); entry.Message == "switched datacenter" {
					failovers.Store(stats.Failovers)
				}
			}
		})
		s := open(t, cfg)
		opened.Store(s)

		outages["refused"].strike(c.Nodes("ORD"))
		movesTo(t, s, "SYD", time.Second)
		synctest.Wait()
		equal(t, "failovers that the hook saw", failovers.Load(), 1)
	})
}

func TestABlockedLogSinkDelaysNothingButTheLog(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c, cfg := threeDCs(t)
		unblock := make(chan struct{})
		logs := hookLogs(&cfg, func(zapcore.Entry) { <-unblock })
		s := open(t, cfg)
		time.Sleep(time.Second)
		equal(t, "lines that reached the sink", logs.Len(), 1)

		end := outages["refused"].strike(c.Nodes("ORD"))
		movesTo(t, s, "SYD", time.Second)
		must(t, read(t, s, 1))
		end()
		movesTo(t, s, "ORD", 10*time.Second)
		must(t, read(t, s, 1))

		time.Sleep(time.Second)
		unblocked := time.Now()
		close(unblock)
		s.Close()
		moves := logs.FilterMessage("switched datacenter").All()
		equal(t, "failovers in the log", len(moves), 2)
		for _, line := range moves {
			equal(t, "the line has the time of its event", line.Time.Before(unblocked), true)
			equal(t, "its logger", line.LoggerName, "cqlguard")
			equal(t, "its caller", filepath.Base(line.Caller.File), "supervise.go")
		}
		inOrder := slices.IsSortedFunc(logs.All(), func(a, b observer.LoggedEntry) int { return a.Time.Compare(b.Time) })
		equal(t, "the lines are in order", inOrder, true)
	})
}

func TestCloseGivesUpOnABlockedLogSink(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD"))
		cfg := configFor(c)
		unblock := make(chan struct{})
		logs := hookLogs(&cfg, func(zapcore.Entry) { <-unblock })
		s := open(t, cfg)
		outages["refused"].strike(c.Nodes())
		time.Sleep(2 * time.Second)

		start := time.Now()
		s.Close()
		equal(t, "the wait", time.Since(start), time.Second)
		close(unblock)
		staysClosed(t, c)
		equal(t, "lines that reached the sink", logs.Len(), 1)
	})
}

func TestALogHookMayCallClose(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD"))
		cfg := configFor(c)
		var opened atomic.Pointer[session.Session]
		closed := make(chan struct{})
		hookLogs(&cfg, func(entry zapcore.Entry) {
			if entry.Message == "datacenter is unreachable" {
				opened.Load().Close()
				close(closed)
			}
		})
		s := open(t, cfg)
		opened.Store(s)

		outages["refused"].strike(c.Nodes())
		select {
		case <-closed:
		case <-time.After(3 * time.Second):
			t.Fatal("Close has not returned to the hook")
		}
		is(t, read(t, s, 1), session.ErrClosed)
		staysClosed(t, c)
	})
}

func TestWhatOpenLogsIsWrittenBeforeItReturns(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD"))
		cfg := configFor(c)
		var written atomic.Bool
		hookLogs(&cfg, func(entry zapcore.Entry) {
			if entry.Message == "cannot connect to host" {
				time.Sleep(10 * time.Millisecond)
				written.Store(true)
			}
		})
		outages["refused"].strike(c.Nodes()[:1])
		open(t, cfg)
		equal(t, "the line is written", written.Load(), true)
	})
}
