package shop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
)

var errDiffers = errors.New("the shop's answer is not what was written")

// account is what the shop has acknowledged of one customer. It knows nothing of either database.
type account struct {
	Customer
	orders  []Order
	deleted bool
	reused  bool // its email has been given to a new customer
	touched bool // by a shopper
	unknown bool // a write failed, and may have been applied
}

// check reads the account through c. Its error is errDiffers if the answer is wrong.
func (a *account) check(ctx context.Context, c Client) error {
	found, err := c.Customer(ctx, a.Email)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	// A deleted customer's email may have gone to another since.
	if a.deleted && found.ID == a.ID || !a.deleted && found != a.Customer {
		return fmt.Errorf("%w: got %+v for %+v", errDiffers, found, *a)
	}
	orders, err := c.Orders(ctx, a.ID)
	if err != nil {
		return err
	}
	slices.SortFunc(a.orders, func(x, y Order) int { return cmp.Compare(y.ID, x.ID) })
	if len(orders)+len(a.orders) > 0 && !reflect.DeepEqual(orders, a.orders) {
		return fmt.Errorf("%w: got the orders %+v for %+v", errDiffers, orders, *a)
	}
	return nil
}
