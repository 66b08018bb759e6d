package migrate

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
	"github.com/cqlguard/cqlguard/session"
)

func wantComparisons(t *testing.T, sw *Switch, want Comparisons) {
	t.Helper()
	if got := sw.Comparisons(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

type profile struct {
	Joined  time.Time
	Tags    []string
	Scores  map[string]float64
	Address struct{ City string }
	secret  string
}

func TestShadowComparesAnswers(t *testing.T) {
	type outcome = result[profile]
	noon := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	matched := Comparisons{Matched: 1}
	mismatched := func(what string) Comparisons {
		return Comparisons{Mismatched: 1, LastMismatch: "migrate.profile: " + what}
	}
	for _, c := range []struct {
		name             string
		mysql, cassandra outcome
		want             Comparisons
	}{
		{"time zones", outcome{value: profile{Joined: noon}}, outcome{value: profile{Joined: noon.In(time.FixedZone("", 3600))}}, matched},
		{"empty and nil", outcome{value: profile{Tags: []string{}}}, outcome{}, matched},
		{"NaN", outcome{value: profile{Scores: map[string]float64{"a": math.NaN()}}}, outcome{value: profile{Scores: map[string]float64{"a": math.NaN()}}}, matched},
		{"no row in either", outcome{err: sql.ErrNoRows}, outcome{err: session.ErrNotFound}, matched},
		{"no row in Cassandra", outcome{}, outcome{err: session.ErrNotFound}, mismatched("one database has no such row")},
		{"no row in MySQL", outcome{err: sql.ErrNoRows}, outcome{}, mismatched("one database has no such row")},
		{"a nested field", outcome{value: profile{Address: struct{ City string }{"Oslo"}}}, outcome{}, mismatched("field Address.City")},
		{"an unexported field", outcome{value: profile{secret: "hunter2"}}, outcome{}, mismatched("field secret")},
		{"a map, whose keys are data", outcome{value: profile{Scores: map[string]float64{"ada": 1}}}, outcome{value: profile{Scores: map[string]float64{"ada": 2}}}, mismatched("field Scores")},
		{"MySQL fails", outcome{err: errDown}, outcome{}, Comparisons{Skipped: 1}},
		{"Cassandra fails", outcome{}, outcome{err: errDown}, Comparisons{Skipped: 1}},
	} {
		t.Run(c.name, func(t *testing.T) {
			inWorld(t, control.Shadow, func(t *testing.T, _ *world, sw *Switch) {
				got := resultOf(Read(t.Context(), sw, answer(c.mysql.value, c.mysql.err), answer(c.cassandra.value, c.cassandra.err)))
				if !errors.Is(got.err, c.mysql.err) || difference(got, c.mysql) != "" {
					t.Errorf("got %+v, want MySQL's %+v", got, c.mysql)
				}
				wantComparisons(t, sw, c.want)
			})
		})
	}
}

type money struct{ cents int }

func (m *money) Equal(other *money) bool { return m.cents == other.cents }

func TestAnswersThatCannotBeComparedDoNotFailTheRead(t *testing.T) {
	inWorld(t, control.Shadow, func(t *testing.T, _ *world, sw *Switch) {
		if got, err := Read(t.Context(), sw, answer(&money{5}, nil), answer[*money](nil, nil)); err != nil || got.cents != 5 {
			t.Errorf("got %v, %v", got, err)
		}
		wantComparisons(t, sw, Comparisons{Mismatched: 1, LastMismatch: "*migrate.money: comparing the answers panicked, as an Equal method may on nil"})
	})
}

func TestLateCopyIsNoMismatch(t *testing.T) {
	for _, c := range []struct {
		name   string
		change func(*world)
		want   Comparisons
	}{
		{"it arrives", func(*world) {}, Comparisons{Matched: 1}},
		{"sync is away", func(w *world) { w.syncAway = true }, Comparisons{Undecided: 1}},
		{"the row changes again", func(w *world) { w.after(time.Microsecond, func() { w.mysql++ }) }, Comparisons{Undecided: 1}},
	} {
		t.Run(c.name, func(t *testing.T) {
			inWorld(t, control.Shadow, func(t *testing.T, w *world, sw *Switch) {
				w.locked(func() { w.mysql = 1; c.change(w) })
				began := time.Now()
				if got := w.read(t, sw); got != 1 {
					t.Errorf("read %d, want 1", got)
				}
				wantElapsed(t, began, poll, shadowTimeout)
				wantComparisons(t, sw, c.want)
			})
		})
	}
}

func TestOneReadAtATimeWaitsForASecondLook(t *testing.T) {
	inWorld(t, control.Shadow, func(t *testing.T, _ *world, sw *Switch) {
		var callers sync.WaitGroup
		for range 5 {
			callers.Go(func() { _, _ = Read(t.Context(), sw, answer(1, nil), answer(2, nil)) })
		}
		callers.Wait()
		wantComparisons(t, sw, Comparisons{Mismatched: 1, Undecided: 4, LastMismatch: "int"})
	})
}

func TestHungCassandraCostsTheShadowLittle(t *testing.T) {
	inWorld(t, control.Shadow, func(t *testing.T, _ *world, sw *Switch) {
		for _, c := range []struct{ pause, limit, took time.Duration }{
			{0, time.Minute, shadowTimeout},
			{shadowRest - 1, time.Minute, 0},
			{1, 100 * time.Millisecond, 50 * time.Millisecond},
		} {
			time.Sleep(c.pause)
			began := time.Now()
			if got, err := Read(timeout(t, c.limit), sw, answer("mysql", nil), hang); got != "mysql" || err != nil {
				t.Errorf("got %q, %v", got, err)
			}
			wantElapsed(t, began, c.took, c.took)
		}
		wantComparisons(t, sw, Comparisons{Skipped: 3})
	})
}

func TestCancelledCallerDoesNotStopTheComparing(t *testing.T) {
	inWorld(t, control.Shadow, func(t *testing.T, w *world, sw *Switch) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, cancel)
		_, _ = Read(ctx, sw, answer("mysql", nil), hang)
		w.read(t, sw)
		wantComparisons(t, sw, Comparisons{Matched: 1, Skipped: 1})
	})
}

func TestSecondLookKeepsToItsTimeLimit(t *testing.T) {
	inWorld(t, control.Shadow, func(t *testing.T, w *world, sw *Switch) {
		var looks int
		began := time.Now()
		_, err := Read(t.Context(), sw, answer("mysql", nil), func(ctx context.Context) (string, error) {
			if looks++; looks == 1 {
				return "late", nil
			}
			return hang(ctx)
		})
		must(t, err)
		wantElapsed(t, began, shadowTimeout, shadowTimeout)
		w.read(t, sw) // sync had used some of that time, so it says nothing against Cassandra
		wantComparisons(t, sw, Comparisons{Undecided: 1, Matched: 1})
	})
}
