package gocql_test

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	upstream "github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/compat/gocql"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
)

// difference is a program, and what it sees under each import.
type difference[S any] struct {
	program      func(*world, S)
	theirs, ours string
}

func TestTheGuideListsEveryDifference(t *testing.T) {
	guide, err := os.ReadFile("../../docs/from-gocql.md")
	testutil.Must(t, err)
	theirs := differences[*upstream.Session, *upstream.Query, *upstream.Batch, *upstream.Iter]()
	for name, d := range differences[*gocql.Session, *gocql.Query, *gocql.Batch, *gocql.Iter]() {
		t.Run(name, func(t *testing.T) {
			testutil.Equal(t, "under gocql", transcript(t, (*world).openUpstream, theirs[name].program), d.theirs)
			testutil.Equal(t, "under this package", transcript(t, openCompat, d.program), d.ours)
			if !strings.Contains(string(guide), "\n| "+name+" |") {
				t.Error("the guide's table has no row for it")
			}
		})
	}
}

// differences is keyed by the first cell of each row of the guide's table.
func differences[S anySession[Q, B, I], Q anyQuery[Q, I], B anyBatch[B], I anyIter]() map[string]difference[S] {
	const writeTimeout = "*gocql.RequestErrWriteTimeout(Operation timed out - received only 1 responses.)"
	timedOut := fake.WriteTimeout(1, 2, "SIMPLE")
	return map[string]difference[S]{
		"A node is silent": {func(w *world, s S) {
			w.Nodes()[0].Silence()
			failed := 0
			for id := range 6 {
				if s.Query(readName, id).Exec() != nil {
					failed++
				}
			}
			w.see(failed, "failed")
		}, "2 failed", "0 failed"},
		"A write that is safe to repeat fails": {func(w *world, s S) {
			w.answer(timedOut)
			w.see(s.Query(writeName, 1, "ada").Exec())
			w.seeSent()
		}, writeTimeout + "\n1 sent", "<nil>\n2 sent"},
		"A counter times out under a retry policy": {func(w *world, s S) {
			w.answer(timedOut)
			w.see(s.Query(increment, 1, 1).RetryPolicy(&gocql.SimpleRetryPolicy{NumRetries: 1}).Exec())
			w.seeSent()
		}, "<nil>\n2 sent", writeTimeout + "\n1 sent"},
		"A write times out, and its retry finds replicas missing": {func(w *world, s S) {
			missing := fake.Unavailable(2, 1)
			w.answer(timedOut, missing, missing, missing)
			_, unavailable := s.Query(writeName, 1, "ada").RetryPolicy(&gocql.SimpleRetryPolicy{NumRetries: 1}).Exec().(*gocql.RequestErrUnavailable) //nolint:errorlint // As programs do.
			w.see("unavailable:", unavailable)
		}, "unavailable: true", "unavailable: false"},
		"A conditional write with `Idempotent(true)` times out, and its retry is answered": {func(w *world, s S) {
			w.answer(timedOut)
			w.see(s.Query(claimName, takenID, "bob").Idempotent(true).RetryPolicy(&gocql.SimpleRetryPolicy{NumRetries: 1}).ScanCAS(nil, nil))
		}, "false <nil>", "false " + writeTimeout},
		"Every node has just stopped": {func(w *world, s S) {
			for _, n := range w.Nodes() {
				n.Stop()
				time.AfterFunc(200*time.Millisecond, func() { _ = n.Start() })
			}
			time.Sleep(time.Millisecond)
			w.see(s.Query(readName, 1).Exec())
		}, "ErrNoConnections", "<nil>"},
		"The session is closed under a call": {func(w *world, s S) {
			w.answer(fake.Void().After(time.Second))
			time.AfterFunc(time.Millisecond, s.Close)
			w.see("served:", s.Query(increment, 1, 1).Exec() == nil)
		}, "served: false", "served: true"},
		"A statement begins with a comment": {func(w *world, s S) {
			w.see("served:", s.Query("/* names */ "+readName, 1).Exec() == nil)
		}, "served: false", "served: true"},
		"`USE` follows white space": {func(w *world, s S) { w.see(s.Query(" USE app").Exec()) }, "<nil>", "ErrUseStmt"},
		"`MapScanCAS` reads a result with no condition": {func(w *world, s S) {
			defer func() { w.see("panicked:", recover() != nil) }()
			_, err := s.Query(readName, 1).MapScanCAS(map[string]any{})
			w.see("failed:", err != nil)
		}, "panicked: true", "failed: true\npanicked: false"},
		"An entry of a batch has markers and no values": {func(w *world, s S) {
			b := s.NewBatch(gocql.LoggedBatch)
			b.Query(writeName)
			err := s.ExecuteBatch(b)
			w.see("failed:", err != nil, "at the server:", errors.As(err, new(gocql.RequestError)))
		}, "failed: true at the server: true", "failed: true at the server: false"},
		"A `Marshaler` panics": {func(w *world, s S) {
			defer func() { w.see("panicked:", recover() != nil) }()
			w.see("failed:", s.Query(readName, panickingValue{}).Exec() != nil)
		}, "panicked: true", "failed: true\npanicked: false"},
	}
}

type panickingValue struct{}

func (panickingValue) MarshalCQL(gocql.TypeInfo) ([]byte, error) { panic("bug") }
