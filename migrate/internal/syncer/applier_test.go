package syncer

import (
	"errors"
	"slices"
	"testing"

	"github.com/cqlguard/cqlguard/migrate/internal/binlog"
	"github.com/cqlguard/cqlguard/migrate/internal/control"
	"github.com/cqlguard/cqlguard/migrate/internal/plan"
)

// applierAt follows no table yet, and so needs no Cassandra.
func applierAt(c control.Checkpoint, tables ...*plan.Table) *applier {
	return newApplier(Config{}, &plan.Plan{Tables: tables}, nil, newKeeper(control.Lock{}, c, nil), nil, nil, 7)
}

func TestAReplayGivesTheSameTimestamps(t *testing.T) {
	parents, children := family()
	rows := func(t *plan.Table, n int) binlog.Event {
		return binlog.Event{Table: t, Rows: slices.Repeat([]binlog.Row{{After: rowOf(1, 0)}}, n)}
	}
	commit := func(offset uint32, marks ...binlog.Mark) binlog.Event {
		return binlog.Event{Commit: &control.Position{Offset: offset}, Marks: marks}
	}
	log := []struct {
		event binlog.Event
		clock int64
	}{
		{rows(parents, 2), 102}, {rows(children, 1), 103}, {commit(1), 103},
		{commit(2, binlog.Mark{Name: control.BeatMark, Token: 5}), 104},
		{commit(3, binlog.Mark{Name: control.ChunkMark, Token: 6 * marksPerRun}), 105}, // of another run
		{commit(4, binlog.Mark{Name: control.RepairMark, Floor: 500}), 500}, {rows(parents, 1), 501}, {commit(5), 501},
		{commit(6, binlog.Mark{Name: control.RepairMark, Floor: 300}), 502}, // by a machine whose clock is behind
	}
	for crash := range log {
		a := applierAt(control.Checkpoint{Clock: 100}, parents, children)
		apply := func(from, to int) (committed int) {
			for i := from; i < to; i++ {
				if err := a.handle(t.Context(), &log[i].event); err != nil || a.clock != log[i].clock || a.window != nil {
					t.Fatalf("with a crash before event %d, event %d leaves the clock at %d, want %d: %v", crash, i, a.clock, log[i].clock, err)
				}
				if log[i].event.Commit != nil {
					committed = i + 1
				}
			}
			return committed
		}
		from := apply(0, crash)
		a = applierAt(a.committed, parents, children)
		apply(from, len(log))
	}
}

func TestAChangeOfAKeyThatNeverChangesStops(t *testing.T) {
	parents, children := family()
	parents.Fixed = parents.Columns[:1]
	a := applierAt(control.Checkpoint{}, parents, children)
	update := func(id, parent int) error {
		return a.handle(t.Context(), &binlog.Event{Table: parents, Rows: []binlog.Row{{Before: rowOf(1, 0), After: rowOf(id, parent)}}})
	}
	if err := update(1, 5); err != nil {
		t.Errorf("another column: %v", err)
	}
	if err := update(2, 0); !permanent(err) {
		t.Errorf("the key: %v", err)
	}
}

func TestAChunkWhoseWindowOverflowedIsReadAgain(t *testing.T) {
	parents, children := family()
	a, chunks := applierAt(control.Checkpoint{}, parents, children), make(chan *chunk, 1)
	chunks <- &chunk{last: true}
	a.chunks, a.window = chunks, newWindow(parents)
	a.window.overflow = true
	if err := a.closeWindow(t.Context()); !errors.Is(err, errWindowOverflow) || permanent(err) || a.committed.Table != 0 {
		t.Errorf("the copy is at table %d: %v", a.committed.Table, err)
	}
}
