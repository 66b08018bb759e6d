package main

import (
	"context"
	"errors"

	"github.com/cqlguard/cqlguard/session"
)

// cassandraStore uses the tables of the proposed plan: one for each of MySQL's, and the lookup
// tables customers_by_email and orders_by_customer_id for its two indexes.
type cassandraStore struct {
	*session.Session
	ids *ids
}

func (s cassandraStore) customer(ctx context.Context, email string) (customer, error) {
	id, err := session.One[int64](ctx, s.Query("SELECT id FROM customers_by_email WHERE email = ?", email))
	if err != nil {
		return customer{}, err
	}
	return session.One[customer](ctx, s.Query("SELECT id, email, name FROM customers WHERE id = ?", id))
}

func (s cassandraStore) orders(ctx context.Context, customerID int64) ([]order, error) {
	ids, err := session.All[int64](ctx,
		s.Query("SELECT id FROM orders_by_customer_id WHERE customer_id = ? ORDER BY id DESC LIMIT ?", customerID, listedOrders))
	if err != nil {
		return nil, err
	}
	orders := []order{}
	for _, id := range ids {
		o, err := session.One[order](ctx, s.Query("SELECT id, address FROM orders WHERE id = ?", id))
		if err == nil {
			o.Items, err = session.All[item](ctx, s.Query("SELECT product, quantity FROM items WHERE order_id = ?", id))
		}
		if err != nil && !errors.Is(err, session.ErrNotFound) {
			return nil, err
		}
		// The tables change one by one, so an order that is being placed or deleted may be in only some.
		if len(o.Items) > 0 {
			orders = append(orders, o)
		}
	}
	return orders, nil
}

// signUp writes the row first and claims the email last. A crash in between leaves a row that
// nothing leads to. The other way round, it would leave an email that nobody could use.
func (s cassandraStore) signUp(ctx context.Context, c *customer) (err error) {
	if c.ID, err = s.ids.next(ctx); err != nil {
		return err
	}
	if err = s.Query("INSERT INTO customers (id, email, name) VALUES (?, ?, ?)", c.ID, c.Email, c.Name).Exec(ctx); err != nil {
		return err
	}
	if err = s.claimEmail(ctx, c.Email, c.ID); errors.Is(err, errEmailTaken) {
		_ = s.Query("DELETE FROM customers WHERE id = ?", c.ID).Exec(ctx) // if this fails, nothing leads to the row
	}
	return err
}

// claimEmail stands in for UNIQUE. The claim is safe to send again, since one that finds its own id has won.
func (s cassandraStore) claimEmail(ctx context.Context, email string, id int64) error {
	claim := s.Query("INSERT INTO customers_by_email (email, id) VALUES (?, ?) IF NOT EXISTS", email, id)
	for {
		applied, holder, err := settle[customer](ctx, claim)
		if err != nil || applied || holder.ID == id {
			return err
		}
		if _, err = s.emailOf(ctx, holder.ID); err == nil {
			return errEmailTaken
		}
		// A claim with no customer is a late copy of one that was released.
		if errors.Is(err, session.ErrNotFound) {
			err = s.releaseEmail(ctx, email, holder.ID)
		}
		if err != nil {
			return err
		}
	}
}

// releaseEmail has a condition to spare another customer's claim, and so that Cassandra orders it with the claims.
func (s cassandraStore) releaseEmail(ctx context.Context, email string, id int64) error {
	_, _, err := settle[map[string]any](ctx, s.Query("DELETE FROM customers_by_email WHERE email = ? IF id = ?", email, id))
	return err
}

func (s cassandraStore) emailOf(ctx context.Context, id int64) (string, error) {
	return session.One[string](ctx, s.Query("SELECT email FROM customers WHERE id = ?", id))
}

func (s cassandraStore) placeOrder(ctx context.Context, customerID int64, o *order) (err error) {
	// Unlike a foreign key, this does not stop a delete of the customer that runs at the same time.
	if _, err = s.emailOf(ctx, customerID); err != nil {
		return err
	}
	if o.ID, err = s.ids.next(ctx); err != nil {
		return err
	}
	writes := []session.Query{
		s.Query("INSERT INTO orders (id, customer_id, address) VALUES (?, ?, ?)", o.ID, customerID, o.Address),
		s.Query("INSERT INTO orders_by_customer_id (customer_id, id) VALUES (?, ?)", customerID, o.ID),
	}
	for line, i := range o.Items {
		writes = append(writes, s.Query("INSERT INTO items (order_id, line, product, quantity) VALUES (?, ?, ?, ?)", o.ID, line, i.Product, i.Quantity))
	}
	return s.Batch(session.LoggedBatch, writes...).Exec(ctx)
}

// deleteCustomer stands in for ON DELETE CASCADE. Each row goes before the one that leads to
// it, so that after a failure a second call finds what is left.
func (s cassandraStore) deleteCustomer(ctx context.Context, id int64) error {
	email, err := s.emailOf(ctx, id)
	if errors.Is(err, session.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	for orderID, err := range session.Each[int64](ctx, s.Query("SELECT id FROM orders_by_customer_id WHERE customer_id = ?", id)) {
		if err == nil {
			err = s.Batch(session.LoggedBatch,
				s.Query("DELETE FROM items WHERE order_id = ?", orderID),
				s.Query("DELETE FROM orders WHERE id = ?", orderID)).Exec(ctx)
		}
		if err != nil {
			return err
		}
	}
	if err := s.releaseEmail(ctx, email, id); err != nil {
		return err
	}
	return s.Batch(session.LoggedBatch,
		s.Query("DELETE FROM orders_by_customer_id WHERE customer_id = ?", id),
		s.Query("DELETE FROM customers WHERE id = ?", id)).Exec(ctx)
}
