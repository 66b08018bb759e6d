package driver

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/fake"
)

// otherBuild stands for a build of gocql that shows its hooks another context than it was given.
type otherBuild struct {
	gocql.HostSelectionPolicy
	streams gocql.StreamObserver
	change  func(context.Context) context.Context
}

func (b otherBuild) install(cfg *gocql.ClusterConfig) {
	b.HostSelectionPolicy, b.streams = cfg.PoolConfig.HostSelectionPolicy, cfg.StreamObserver
	cfg.PoolConfig.HostSelectionPolicy, cfg.StreamObserver = b, b
}

func (b otherBuild) StreamContext(ctx context.Context) gocql.StreamObserverContext {
	return b.streams.StreamContext(b.change(ctx))
}

func (b otherBuild) Pick(q gocql.ExecutableQuery) gocql.NextHost {
	return b.HostSelectionPolicy.Pick(queryWithContext{q, b.change(q.Context())})
}

type queryWithContext struct {
	gocql.ExecutableQuery
	ctx context.Context
}

func (q queryWithContext) Context() context.Context { return q.ctx }

// withEveryBuild runs test for each kind of request, and each thing that gocql could do to its context.
func withEveryBuild(t *testing.T, test func(*fixture, *Conn, *Request)) {
	for build, change := range map[string]func(context.Context) context.Context{
		"context kept":     func(ctx context.Context) context.Context { return ctx },
		"context wrapped":  context.WithoutCancel,
		"context replaced": func(context.Context) context.Context { return context.Background() },
	} {
		for kind, request := range requests {
			t.Run(build+"/"+kind, func(t *testing.T) {
				withCluster(t, func(f *fixture) {
					f.alter = otherBuild{change: change}.install
					test(f, f.connect(), request(f))
				})
			})
		}
	}
}

func TestALostRequestCountsAsSent(t *testing.T) {
	withEveryBuild(t, func(f *fixture, conn *Conn, r *Request) {
		f.answer(fake.HangUp())
		equal(f, "outcome", conn.Do(f.Context(), r).Outcome, detect.Outcome{Failure: detect.ConnectionLost, Sent: true})
	})
}

func TestAnUnansweredRequestCountsAsSent(t *testing.T) {
	withEveryBuild(t, func(f *fixture, conn *Conn, r *Request) {
		f.answer(fake.NoReply())
		ctx, cancel := context.WithTimeout(f.Context(), time.Millisecond)
		defer cancel()
		equal(f, "outcome", conn.Do(ctx, r).Outcome, detect.Outcome{Failure: detect.Canceled, Sent: true})
		equal(f, "orphans", conn.Orphans(), 1)
	})
}

func TestARequestThatGocqlTurnsAwayIsUnsent(t *testing.T) {
	withEveryBuild(t, func(f *fixture, conn *Conn, r *Request) {
		unsent := detect.Outcome{Failure: detect.Unconnected}
		f.node.ResetConnections()
		synctest.Wait()
		equal(f, "with no socket", conn.Do(f.Context(), r).Outcome, unsent)
		conn.session.Close()
		equal(f, "with a closed session", conn.Do(f.Context(), r).Outcome, unsent)
	})
}

func TestAnAttemptAbortedBeforeItsCommitIsUnsent(t *testing.T) {
	withEveryBuild(t, func(f *fixture, conn *Conn, r *Request) {
		a := NewAttempt()
		r.Verify = func() error {
			a.Abort()
			return nil
		}
		a.Start(f.Context(), conn, r, time.Now(), 0)
		equal(f, "outcome", a.Run().Outcome, detect.Outcome{Failure: detect.Canceled})
		equal(f, "requests", f.node.Counts().Requests, 0)
	})
}

func TestAnAttemptIsFoundThroughAWrappedContext(t *testing.T) {
	withCluster(t, func(f *fixture) {
		f.alter = otherBuild{change: context.WithoutCancel}.install
		conn, a := f.connect(), NewAttempt()
		a.Start(f.Context(), conn, f.request(writeName, "ada"), time.Now(), time.Second)
		must(f, a.Run().Err)
		equal(f, "the statement was seen to go out", conn.TakeStats(time.Now()).Asked, true)
	})
}
