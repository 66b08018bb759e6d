package chaos

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/session"
)

// callsPerRegister bounds each history, and so the search for its order.
const callsPerRegister = 30

// lwts has its workers contend for one register after another, with
// compare-and-swap and serial reads. A register starts absent, which reads as 0.
type lwts struct {
	began time.Time
	seen  [workers]struct{ key, value int } // the last that each worker knows

	mu        sync.Mutex
	sent      int
	histories [][]operation // by register
}

func newLWTs() *lwts { return &lwts{began: time.Now()} }

func (*lwts) String() string { return "LWTs" }

func (*lwts) Setup(ctx context.Context, s *session.Session) error {
	return s.Query(`CREATE TABLE registers (k int PRIMARY KEY, v int)`).Exec(ctx)
}

func (c *lwts) Call(ctx context.Context, s *session.Session, w Worker) error {
	c.mu.Lock()
	key := c.sent / callsPerRegister
	c.sent++
	unique := c.sent
	if key == len(c.histories) {
		c.histories = append(c.histories, nil)
	}
	c.mu.Unlock()

	seen := &c.seen[w.ID]
	if seen.key != key {
		seen.key, seen.value = key, 0
	}
	var op operation
	if w.Random.IntN(4) > 0 {
		op = operation{from: seen.value, to: unique}
	}
	op, err := c.perform(ctx, s, key, op)
	if err == nil {
		seen.value = op.leaves()
	}
	return err
}

// perform runs op on a register, and adds it to the history with its result.
func (c *lwts) perform(ctx context.Context, s *session.Session, key int, op operation) (_ operation, err error) {
	op.called = time.Since(c.began)
	if op.isRead() {
		op.found, err = valueOrZero(ctx, s.Query(`SELECT v FROM registers WHERE k = ?`, key).Consistency(session.LocalSerial))
	} else {
		swap := s.Query(`UPDATE registers SET v = ? WHERE k = ? IF v = ?`, op.to, key, op.from)
		if op.from == 0 {
			swap = s.Query(`INSERT INTO registers (k, v) VALUES (?, ?) IF NOT EXISTS`, key, op.to)
		}
		var current struct{ K, V int }
		op.applied, current, err = session.CASRow[struct{ K, V int }](ctx, swap)
		op.found = current.V
	}
	op.returned, op.outcome = time.Since(c.began), outcomeOf(err)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.histories[key] = append(c.histories[key], op)
	return op, err
}

func (c *lwts) Verify(ctx context.Context, s *session.Session) error {
	var wrong violations
	swaps := 0
	for key := range c.histories {
		// A last read shows whether the last swap lasted.
		if _, err := c.perform(ctx, s, key, operation{}); err != nil {
			return err
		}
		if err := checkRegister(c.histories[key]); err != nil {
			wrong.add(fmt.Errorf("register %d: %w", key, err))
		}
		for _, op := range c.histories[key] {
			if op.applied {
				swaps++
			}
		}
	}
	if swaps < len(c.histories) {
		wrong.add(fmt.Errorf("too few swaps were applied to prove anything: %d on %d registers", swaps, len(c.histories)))
	}
	return wrong.err()
}
