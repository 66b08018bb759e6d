package session_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

// Answers come out of order and some after their call has ended, while streams are used again.
func TestEachBatchHearsItsOwnWarning(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD"))
		warning := func(id int) string {
			if id%3 == 0 {
				return ""
			}
			return fmt.Sprint("batch ", id, strings.Repeat(".", id*20)) // the longest take several reads
		}
		must(t, c.Script(fake.Statement{CQL: writeName, Params: []fake.Column{idColumn, nameColumn}, Handler: func(r *fake.Request) fake.Reply {
			var id int
			must(t, r.Scan(&id))
			reply := fake.Void().After(time.Duration(2+id%7) * time.Millisecond)
			if text := warning(id); text != "" {
				reply = reply.Warn(text)
			}
			return reply
		}}))
		type heardKey struct{}
		cfg := configFor(c)
		cfg.OnWarning = func(ctx context.Context, w session.Warning) { *ctx.Value(heardKey{}).(*string) += w.Message }
		s := open(t, cfg)

		var callers sync.WaitGroup
		for caller := range 20 {
			callers.Go(func() {
				for id := caller * 30; id < (caller+1)*30; id++ {
					q, heard := s.Query(writeName, id, "ada"), ""
					if id%5 != 0 {
						q = s.Batch(session.UnloggedBatch, q)
					}
					if id%4 == 0 {
						q = q.Trace(func(gocql.UUID) {}) // its id comes before the warnings
					}
					ctx, cancel := context.WithCancel(context.WithValue(t.Context(), heardKey{}, &heard))
					if id%11 == 0 {
						time.AfterFunc(time.Millisecond, cancel)
					}
					if err := q.Exec(ctx); id%11 != 0 && (err != nil || heard != warning(id)) {
						t.Errorf("call %d heard %.20q, with the error %v", id, heard, err)
					}
					cancel()
				}
			})
		}
		callers.Wait()
	})
}
