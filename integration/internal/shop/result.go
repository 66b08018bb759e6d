package shop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// Result is what came of the shoppers' writes.
type Result struct {
	Counts
	// Checked counts the customers that were written to, and Lost those that lack an acknowledged write.
	Checked, Lost int
	// The rows that the shop should have, if no write failed.
	Customers, Orders, Items int
}

// Finish stops the load, and reads again every customer that it wrote to.
func (s *Site) Finish(ctx context.Context) (Result, error) {
	s.load.stop()
	var r Result
	var written []*account
	first := &account{orders: []Order{firstOrder(1)}}
	for _, a := range append(slices.Concat(s.load.accounts[:]...), first) {
		if a.touched && !a.unknown {
			written = append(written, a)
		}
		if !a.deleted {
			r.Customers, r.Orders = r.Customers+1, r.Orders+len(a.orders)
		}
		for _, o := range a.orders {
			r.Items += len(o.Items)
		}
	}
	faults := make([]error, len(written))
	var group sync.WaitGroup
	for reader := range shoppers {
		group.Go(func() {
			for i := reader; i < len(written); i += shoppers {
				faults[i] = written[i].check(ctx, s.Clients[reader%2])
			}
		})
	}
	group.Wait()
	r.Counts, r.Checked = s.load.snapshot(), len(written)
	for _, err := range faults {
		if errors.Is(err, errDiffers) {
			r.Lost, r.FirstError = r.Lost+1, cmp.Or(r.FirstError, err)
		} else if err != nil {
			return r, fmt.Errorf("read the customers again: %w", err)
		}
	}
	return r, nil
}

func (r Result) String() string {
	return fmt.Sprintf(`Writes:         %d, of which the slowest took %v
Failed writes:  %d
Lost writes:    %d, in %d customers read again from Cassandra
Failed reads:   %d
Stale reads:    %d`, r.Writes, r.SlowestWrite.Round(time.Millisecond), r.FailedWrites, r.Lost, r.Checked, r.FailedReads, r.StaleReads)
}
