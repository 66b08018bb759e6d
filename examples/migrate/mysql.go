package main

import (
	"context"
	"database/sql"
	"errors"

	"github.com/go-sql-driver/mysql"
)

const duplicateKey, noParentRow = 1062, 1452

// mysqlStore is the shop as it was before the move. Each write is one statement or one
// transaction, so the switch may run it again if the cut-over refuses it.
type mysqlStore struct{ db *sql.DB }

func (m mysqlStore) customer(ctx context.Context, email string) (c customer, err error) {
	err = m.db.QueryRowContext(ctx, "SELECT id, email, name FROM customers WHERE email = ?", email).Scan(&c.ID, &c.Email, &c.Name)
	return c, err
}

func (m mysqlStore) orders(ctx context.Context, customerID int64) ([]order, error) {
	rows, err := m.db.QueryContext(ctx, `SELECT id, address, product, quantity FROM orders JOIN items ON order_id = id
		WHERE customer_id = ? ORDER BY id DESC, line LIMIT ?`, customerID, listedOrders*maxItems)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	orders := []order{}
	for rows.Next() {
		var o order
		var i item
		if err := rows.Scan(&o.ID, &o.Address, &i.Product, &i.Quantity); err != nil {
			return nil, err
		}
		if len(orders) == 0 || orders[len(orders)-1].ID != o.ID {
			orders = append(orders, o)
		}
		last := &orders[len(orders)-1]
		last.Items = append(last.Items, i)
	}
	return orders[:min(len(orders), listedOrders)], rows.Err()
}

func (m mysqlStore) signUp(ctx context.Context, c *customer) error {
	result, err := m.db.ExecContext(ctx, "INSERT INTO customers (email, name) VALUES (?, ?)", c.Email, c.Name)
	if hasCode(err, duplicateKey) {
		return errEmailTaken
	} else if err != nil {
		return err
	}
	c.ID, err = result.LastInsertId()
	return err
}

func (m mysqlStore) placeOrder(ctx context.Context, customerID int64, o *order) error {
	tx, err := m.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	result, err := tx.ExecContext(ctx, "INSERT INTO orders (customer_id, address) VALUES (?, ?)", customerID, o.Address)
	if hasCode(err, noParentRow) {
		return sql.ErrNoRows
	} else if err != nil {
		return err
	}
	if o.ID, err = result.LastInsertId(); err != nil {
		return err
	}
	for line, i := range o.Items {
		const insert = "INSERT INTO items (order_id, line, product, quantity) VALUES (?, ?, ?, ?)"
		if _, err := tx.ExecContext(ctx, insert, o.ID, line, i.Product, i.Quantity); err != nil {
			return err
		}
	}
	return tx.Commit()
}

func (m mysqlStore) deleteCustomer(ctx context.Context, id int64) error {
	_, err := m.db.ExecContext(ctx, "DELETE FROM customers WHERE id = ?", id)
	return err
}

func hasCode(err error, code uint16) bool {
	fromServer, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && fromServer.Number == code
}
