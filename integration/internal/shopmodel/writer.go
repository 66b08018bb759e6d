package shopmodel

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/cqlguard/cqlguard/migrate"
	"github.com/cqlguard/cqlguard/session"
)

// Receipts makes the table in which each transaction leaves its number. It must stay out of the plan.
const Receipts = "CREATE TABLE receipts (writer INT PRIMARY KEY, serial INT NOT NULL)"

// Writer changes rows that no other writer touches, so its record of them is exact. It is not safe for concurrent use.
type Writer struct {
	db     *sql.DB
	number int
	seed   uint64
	serial int // of its latest transaction
	shop   shop
	doubt  error // why the record can no longer be trusted
}

// NewWriter fills its part of the shop. db must take several statements at once.
func NewWriter(ctx context.Context, db *sql.DB, number int, seed uint64) (*Writer, error) {
	w := &Writer{db: db, number: number, seed: seed, shop: shop{map[int]customer{}, map[int]order{}, map[itemKey]item{}}}
	t := w.begin()
	for range customerIDs * 3 / 2 {
		t.addCustomer()
	}
	for range orderIDs * 3 / 2 {
		t.addOrder()
	}
	for id, c := range w.boundary().customers {
		t.sql("INSERT INTO customers VALUES (%d, '%s', '%s', NULL)", id, c.email, c.name)
		t.sql("INSERT INTO orders VALUES (%d, %[1]d, 0); INSERT INTO items VALUES (%[1]d, 0, 'none', 0)", id)
	}
	t.sql("INSERT INTO receipts VALUES (%d, 0)", number)
	w.shop = t.shop
	return w, w.inMySQL(ctx, t, true)
}

// boundary is rows that lie between this writer's and the next one's in every unique index. They
// never change, so the gaps that two writers lock are apart, and writers do not deadlock each other.
func (w *Writer) boundary() shop {
	id := (w.number+1)*idsPerWriter - 1
	return shop{
		map[int]customer{id: {email: fmt.Sprintf("w%d.999@example.com", w.number), name: "boundary"}},
		map[int]order{id: {customer: id}}, map[itemKey]item{{order: id}: {sku: "none"}},
	}
}

func (w *Writer) begin() *transaction {
	w.serial++
	return &transaction{shop: w.shop.clone(), writer: w.number, random: rand.New(rand.NewPCG(w.seed, uint64(w.number)<<32|uint64(w.serial)))}
}

// next returns a transaction, and whether to commit it.
func (w *Writer) next() (t *transaction, commit bool) {
	t = w.begin()
	for range 1 + t.random.IntN(3) {
		t.change()
	}
	if commit = t.random.IntN(10) > 0; !commit {
		t.shop = w.shop
	}
	return t, commit
}

// WriteDirectly runs a transaction in MySQL, as a program does that knows nothing of the move.
func (w *Writer) WriteDirectly(ctx context.Context) error {
	t, commit := w.next()
	return w.record(ctx, t, w.inMySQL(ctx, t, commit))
}

// WriteThrough runs a transaction as the application does.
func (w *Writer) WriteThrough(ctx context.Context, sw *migrate.Switch, s *session.Session) error {
	t, commit := w.next()
	return w.record(ctx, t, sw.Write(ctx,
		func(ctx context.Context) error { return w.inMySQL(ctx, t, commit) },
		func(ctx context.Context) error {
			err := writeDifference(ctx, s, w.shop, t.shop)
			if err != nil {
				w.doubt = err
			}
			return err
		}))
}

// WriteSlowly is WriteDirectly for one transaction, which calls beforeCommit while it holds its locks.
func (w *Writer) WriteSlowly(ctx context.Context, beforeCommit func()) error {
	t := w.begin()
	for len(t.statements) < 20 {
		t.change()
	}
	tx, err := w.open(ctx, t)
	if err == nil {
		defer func() { _ = tx.Rollback() }()
		beforeCommit()
		err = tx.Commit()
	}
	return w.record(ctx, t, err)
}

func (w *Writer) open(ctx context.Context, t *transaction) (*sql.Tx, error) {
	tx, err := w.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return nil, err
	}
	receipt := fmt.Sprintf("; UPDATE receipts SET serial = %d WHERE writer = %d", w.serial, w.number)
	if _, err := tx.ExecContext(ctx, strings.Join(t.statements, "; ")+receipt); err != nil {
		_ = tx.Rollback()
		return nil, err
	}
	return tx, nil
}

func (w *Writer) inMySQL(ctx context.Context, t *transaction, commit bool) error {
	tx, err := w.open(ctx, t)
	switch {
	case err != nil:
		return err
	case commit:
		return tx.Commit()
	default:
		return tx.Rollback()
	}
}

// record takes an acknowledged transaction at its word. One that failed may have been committed all the
// same, and its receipt settles that. The locking read waits for a commit that is still under way.
func (w *Writer) record(ctx context.Context, t *transaction, outcome error) error {
	serial := w.serial
	for outcome != nil {
		err := w.db.QueryRowContext(ctx, "SELECT serial FROM receipts WHERE writer = ? FOR UPDATE", w.number).Scan(&serial)
		if err == nil {
			break
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			w.doubt = errors.Join(outcome, err)
			return w.doubt
		}
	}
	if serial == w.serial {
		w.shop = t.shop
	}
	return outcome
}
