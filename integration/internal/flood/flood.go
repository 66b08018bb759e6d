// Package flood simulates a customer who sends failed logins as fast as it can.
package flood

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/ttl"
)

// The schema that comes naturally from MySQL: a row for each attempt.
const (
	NaiveTable  = "failed_logins"
	CreateNaive = "CREATE TABLE " + NaiveTable + " (account text, attempt int, address text, PRIMARY KEY (account, attempt))"
	InsertNaive = "INSERT INTO " + NaiveTable + " (account, attempt) VALUES (?, ?) USING TTL ?"
	CountNaive  = "SELECT count(*) FROM " + NaiveTable + " WHERE account = ?"
)

// Spread makes call number 0 to n-1 from so many goroutines, and stops at the first error.
func Spread(ctx context.Context, goroutines, n int, call func(ctx context.Context, i int) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var next atomic.Int64
	var callers sync.WaitGroup
	for range goroutines {
		callers.Go(func() {
			for i := int(next.Add(1)) - 1; i < n && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				if err := call(ctx, i); err != nil {
					fail(err)
				}
			}
		})
	}
	callers.Wait()
	return context.Cause(ctx)
}

// Naive records attempts in the naive table, each for one second, and returns once
// all have expired. It sends them in batches only to save time.
func Naive(ctx context.Context, s *session.Session, account string, attempts int) error {
	const perBatch = 250
	err := Spread(ctx, 2, attempts/perBatch, func(ctx context.Context, batch int) error {
		rows := make([]session.Query, perBatch)
		for i := range rows {
			rows[i] = s.Query(InsertNaive, account, batch*perBatch+i, 1)
		}
		return s.Batch(session.UnloggedBatch, rows...).Timeout(time.Minute).Exec(ctx)
	})
	time.Sleep(2 * time.Second)
	return err
}

// Limited sends attempts through l from 50 goroutines, spread over at least so long.
func Limited(ctx context.Context, l *ttl.Limiter, account string, attempts int, length time.Duration) (allowed int, err error) {
	var admitted atomic.Int64
	began := time.Now()
	err = Spread(ctx, 50, attempts, func(ctx context.Context, i int) error {
		time.Sleep(time.Until(began.Add(length / time.Duration(attempts) * time.Duration(i))))
		d, err := l.Allow(ctx, account)
		if d.Allowed {
			admitted.Add(1)
		}
		return err
	})
	return int(admitted.Load()), err
}
