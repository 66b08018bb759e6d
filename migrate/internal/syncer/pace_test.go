package syncer

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestChunksFitTheClustersRate(t *testing.T) {
	p := newPace()
	for _, c := range []struct {
		perSecond   int
		latency     time.Duration
		least, most int
	}{
		{1_000, 0, 80, 120},
		{1_000_000, 0, maxChunkWrites, maxChunkWrites},
		{3_000, 0, 250, 350},
		{10, 0, minChunkWrites, 2 * minChunkWrites},
		{3_000, 0, 250, 350},
		{1_000_000, time.Second, maxChunkWrites, maxChunkWrites},
	} {
		var writes int
		for range 50 {
			writes, _ = p.next(t.Context())
			p.finished(c.latency + time.Duration(chunksAtOnce*writes)*time.Second/time.Duration(c.perSecond))
		}
		if writes < c.least || writes > c.most {
			t.Errorf("at %d writes a second a chunk has %d, want %d to %d", c.perSecond, writes, c.least, c.most)
		}
	}
}

func TestTheCopyWaitsForItsChunks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		p := newPace()
		for i := range chunksAtOnce + 1 {
			if _, err := p.next(ctx); errors.Is(err, context.DeadlineExceeded) != (i == chunksAtOnce) {
				t.Errorf("chunk %d: %v", i+1, err)
			}
		}
	})
}
