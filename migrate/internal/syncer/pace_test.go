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
	for _, c := range []struct{ perSecond, least, most int }{
		{1_000, 80, 120},
		{1_000_000, maxChunkWrites, maxChunkWrites},
		{3_000, 250, 350},
		{10, minChunkWrites, minChunkWrites},
	} {
		var writes int
		for range 50 {
			writes, _ = p.next(t.Context())
			p.finished(time.Duration(chunksAtOnce*writes) * time.Second / time.Duration(c.perSecond))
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
