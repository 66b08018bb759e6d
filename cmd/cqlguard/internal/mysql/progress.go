package mysql

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/cli"
	"github.com/cqlguard/cqlguard/migrate/move"
)

// progress writes whole lines, each with its time, because a sync runs for days and is read in a log as often as on a terminal.
type progress struct {
	mu  sync.Mutex
	out io.Writer
}

func newProgress(out io.Writer) *progress { return &progress{out: out} }

func (p *progress) print(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprintf(p.out, "%s %s\n", time.Now().Format(time.TimeOnly), cli.Safe(text))
}

// watch prints the status at each change of phase, and between those often during the copy and seldom after it.
func (p *progress) watch(ctx context.Context, m *move.Move) {
	const poll, copyPeriod, followPeriod, notableLag = 500 * time.Millisecond, 2 * time.Second, time.Minute, 5 * time.Second
	var phase move.Phase
	var printedAt time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(poll):
		}
		s, err := m.Status(ctx)
		if err != nil || s.Phase != move.PhaseCopying && s.Phase != move.PhaseFollowing { // sync itself says what is wrong
			continue
		}
		period := followPeriod
		if (s.Phase == move.PhaseCopying || s.Lag > notableLag) && s.Reason == "" {
			period = copyPeriod
		}
		if s.Phase != phase || time.Since(printedAt) >= period {
			phase, printedAt = s.Phase, time.Now()
			p.print(summary(s))
		}
	}
}

func summary(s *move.Status) string {
	var copied, rows int64
	var current string
	for _, t := range s.Tables {
		if copied, rows = copied+t.Copied, rows+t.Rows; !t.Done && current == "" {
			current = t.Name
		}
	}
	lag := s.Lag.Round(10 * time.Millisecond)
	if current == "" {
		return fmt.Sprintf("following the log: %d rows copied, %d changes applied, lag %v", copied, s.Changes, lag)
	}
	return fmt.Sprintf("copying %s: %d of about %d rows (%d%%), %.0f rows/s, %s, lag %v", current, copied, rows, min(100*copied/max(rows, 1), 99), s.RowsPerSecond, timeLeft(s), lag)
}

func timeLeft(s *move.Status) string {
	if s.Remaining == 0 {
		return "time left unknown"
	}
	return fmt.Sprintf("about %v left", max(s.Remaining.Round(time.Second), time.Second))
}
