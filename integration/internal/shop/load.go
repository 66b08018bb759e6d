package shop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/traffic"
)

const (
	shoppers = 4
	// maxOrders keeps a customer's orders within the one list that the shop gives.
	maxOrders = 3
)

// Counts is what the shoppers have met.
type Counts struct {
	Writes, FailedWrites int
	// Each write is read back through the other process. A stale read did not show it.
	FailedReads, StaleReads int
	SlowestWrite            time.Duration
	// FirstError is that of the first failed or stale call.
	FirstError error
}

// load is some shoppers, each of which has accounts of its own.
type load struct {
	clients  [2]Client
	accounts [shoppers][]*account
	// stop returns when the calls that are under way have ended, so that their outcome is known.
	stop func()

	mu     sync.Mutex
	counts Counts
}

func startLoad(ctx context.Context, clients [2]Client, seeded []*account, rate int) *load {
	running, cancel := context.WithCancel(ctx)
	var group sync.WaitGroup
	l := &load{clients: clients, stop: func() { cancel(); group.Wait() }}
	for i, a := range seeded[1:] {
		l.accounts[i%shoppers] = append(l.accounts[i%shoppers], a)
	}
	for shopper := range shoppers {
		group.Go(func() {
			random := rand.New(rand.NewPCG(uint64(shopper), 0))
			for round := 0; running.Err() == nil; round++ {
				next := time.Now().Add(shoppers * time.Second / time.Duration(rate))
				l.visit(ctx, shopper, round, random)
				_ = traffic.SleepUntil(running, next) // the loop sees its end
			}
		})
	}
	return l
}

// visit makes one write through one process, and reads it back through the other.
func (l *load) visit(ctx context.Context, shopper, round int, random *rand.Rand) {
	writer, reader := l.clients[round%2], l.clients[1-round%2]
	own := &l.accounts[shopper]
	// Half of the visits are to the newest accounts, so that those have orders and get deleted too.
	among := []int{len(*own), min(len(*own), 5)}[random.IntN(2)]
	a := (*own)[len(*own)-1-random.IntN(among)]

	began := time.Now()
	var err error
	switch choice := random.IntN(10); {
	case a.deleted || a.unknown || choice < 3 || choice < 9 && len(a.orders) == maxOrders:
		email := fmt.Sprintf("shopper%d.%d@example.com", shopper, round)
		if a.deleted && !a.reused {
			email, a.reused = a.Email, true
		}
		a = &account{Customer: Customer{Email: email, Name: fmt.Sprint("Shopper ", round)}}
		*own = append(*own, a)
		var added Customer
		added, err = writer.SignUp(ctx, a.Email, a.Name)
		a.ID = added.ID
	case choice < 9:
		o := Order{Address: fmt.Sprint(round, " High St"), Items: []Item{{"jam", round}, {"bread", 1}}}
		var placed Order
		placed, err = writer.PlaceOrder(ctx, a.ID, o)
		o.ID = placed.ID
		a.orders = append(a.orders, o)
	default:
		err = writer.Delete(ctx, a.ID)
		a.deleted, a.orders = true, nil
	}
	took := time.Since(began)
	var readErr error
	if a.touched, a.unknown = true, err != nil; err == nil {
		readErr = a.check(ctx, reader)
	}
	l.record(took, err, readErr)
}

func (l *load) record(took time.Duration, writeErr, readErr error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := &l.counts
	c.Writes++
	c.SlowestWrite, c.FirstError = max(c.SlowestWrite, took), cmp.Or(c.FirstError, writeErr, readErr)
	switch {
	case writeErr != nil:
		c.FailedWrites++
	case errors.Is(readErr, errDiffers):
		c.StaleReads++
	case readErr != nil:
		c.FailedReads++
	}
}

func (l *load) snapshot() Counts {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.counts
}

// advance returns after so many more writes.
func (l *load) advance(ctx context.Context, writes int) error {
	for goal := l.snapshot().Writes + writes; l.snapshot().Writes < goal; {
		if err := traffic.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}
