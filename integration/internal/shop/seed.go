package shop

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
)

// Seeded returns the nth of the customers that the shop starts with, from 1. The shoppers leave the first alone.
func Seeded(n int) Customer {
	return Customer{ID: int64(n), Email: fmt.Sprintf("customer%d@example.com", n), Name: fmt.Sprint("Customer ", n)}
}

func firstOrder(customer int64) Order {
	return Order{customer, "1 Main St", []Item{{"tea", 2}, {"cups", 6}}}
}

func seed(ctx context.Context, db *sql.DB, customers int) ([]*account, error) {
	accounts := make([]*account, customers)
	for i := range accounts {
		c := Seeded(i + 1)
		accounts[i] = &account{Customer: c, orders: []Order{firstOrder(c.ID)}}
	}
	for chunk := range slices.Chunk(accounts, 500) {
		values := make(map[string][]string)
		for _, a := range chunk {
			o := a.orders[0]
			values["customers"] = append(values["customers"], fmt.Sprintf("(%d, '%s', '%s')", a.ID, a.Email, a.Name))
			values["orders"] = append(values["orders"], fmt.Sprintf("(%d, %d, '%s')", o.ID, a.ID, o.Address))
			for line, i := range o.Items {
				values["items"] = append(values["items"], fmt.Sprintf("(%d, %d, '%s', %d)", o.ID, line, i.Product, i.Quantity))
			}
		}
		for _, table := range []string{"customers", "orders", "items"} {
			if _, err := db.ExecContext(ctx, "INSERT INTO "+table+" VALUES "+strings.Join(values[table], ", ")); err != nil {
				return nil, fmt.Errorf("fill table %s: %w", table, err)
			}
		}
	}
	return accounts, nil
}
