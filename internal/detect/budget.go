package detect

import (
	"sync/atomic"
	"time"
)

const (
	token = 1000 // the budget counts thousandths of a request

	// budgetBurst lets a quiet session ride out a hiccup at once.
	budgetBurst = 20 * token

	// budgetTrickle, two requests a second, lets a single caller retry even when
	// it earns too little.
	budgetTrickle = 2 * token * int64(Tick) / int64(time.Second)
)

// Budget is the one allowance that a session's retries and hedges draw on. It
// is safe for concurrent use, and a full budget is only read.
type Budget struct {
	perCall int64
	balance atomic.Int64
}

// NewBudget returns a full budget that grows by share of a request per call.
func NewBudget(share float64) *Budget {
	b := &Budget{perCall: int64(share * token)}
	b.balance.Store(budgetBurst)
	return b
}

// Deposit credits one call.
func (b *Budget) Deposit() { b.credit(b.perCall) }

// Tick credits the passing of time.
func (b *Budget) Tick() { b.credit(budgetTrickle) }

// Refund returns a request that turned out to add no load.
func (b *Budget) Refund() { b.credit(token) }

// TryWithdraw takes one request, and reports whether there was one to take.
func (b *Budget) TryWithdraw() bool {
	for {
		balance := b.balance.Load()
		if balance < token {
			return false
		}
		if b.balance.CompareAndSwap(balance, balance-token) {
			return true
		}
	}
}

func (b *Budget) credit(n int64) {
	for {
		balance := b.balance.Load()
		if balance == budgetBurst || b.balance.CompareAndSwap(balance, min(balance+n, budgetBurst)) {
			return
		}
	}
}
