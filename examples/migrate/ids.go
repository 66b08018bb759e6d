package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/cqlguard/cqlguard/session"
)

// idsPerBlock shares the cost of one lightweight transaction among so many inserts.
const idsPerBlock = 100

// ids stands in for AUTO_INCREMENT. Each process reserves a block of ids in the table of
// ids.cql, and gives them out from memory.
type ids struct {
	session *session.Session
	unused  chan block // a lock that a caller can stop waiting for
}

type block struct{ next, end int64 }

func newIDs(s *session.Session) *ids {
	g := &ids{s, make(chan block, 1)}
	g.unused <- block{}
	return g
}

func (g *ids) next(ctx context.Context) (int64, error) {
	var b block
	select {
	case b = <-g.unused:
		defer func() { g.unused <- b }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if b.next == b.end {
		reserved, err := g.reserve(ctx)
		if err != nil {
			return 0, fmt.Errorf("reserve ids: %w", err)
		}
		b = reserved
	}
	b.next++
	return b.next - 1, nil
}

// reserve uses a block only if it knows that it won it. One that it won without knowing becomes a gap.
func (g *ids) reserve(ctx context.Context) (block, error) {
	for {
		first, err := session.One[int64](ctx, g.session.Query("SELECT next_id FROM ids WHERE name = 'shop'"))
		if errors.Is(err, session.ErrNotFound) {
			return block{}, errors.New("the table ids has no row: run ids.cql")
		} else if err != nil {
			return block{}, err
		}
		advance := g.session.Query("UPDATE ids SET next_id = ? WHERE name = 'shop' IF next_id = ?", first+idsPerBlock, first)
		if won, _, err := settle[map[string]any](ctx, advance); err != nil || won {
			return block{first, first + idsPerBlock}, err
		}
	}
}
