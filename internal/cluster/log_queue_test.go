package cluster

import (
	"testing"
	"testing/synctest"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func TestAFullLogQueueKeepsTheOldestLinesAndCountsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const extra = 7
		core, logs := observer.New(zap.InfoLevel)
		q := NewLogQueue(zap.New(core))
		for i := range maxQueuedLines + extra {
			q.Logger().With(zap.Int("n", i)).Info("line")
		}
		go q.run()
		q.close()

		lines := logs.All()
		if len(lines) != maxQueuedLines+1 {
			t.Fatalf("%d lines were written, want %d and a warning", len(lines), maxQueuedLines)
		}
		for i, line := range lines[:maxQueuedLines] {
			if n := line.ContextMap()["n"]; n != int64(i) {
				t.Fatalf("line %v was written in place %d", n, i)
			}
		}
		if dropped := lines[maxQueuedLines].ContextMap()["lines"]; dropped != uint64(extra) {
			t.Errorf("the warning counts %v dropped lines, want %d", dropped, extra)
		}
	})
}
