package main

import (
	"context"
	"errors"

	"github.com/cqlguard/cqlguard/migrate"
)

type customer struct {
	ID    int64  `json:"id"`
	Email string `json:"email"`
	Name  string `json:"name"`
}

type order struct {
	ID      int64  `json:"id"`
	Address string `json:"address"`
	Items   []item `json:"items"`
}

type item struct {
	Product  string `json:"product"`
	Quantity int32  `json:"quantity"`
}

var errEmailTaken = errors.New("another customer has that email")

// shop gives the switch both versions of each read and write. Once the move is over, delete
// this type and mysqlStore, and call cassandraStore directly.
type shop struct {
	sw        *migrate.Switch
	mysql     mysqlStore
	cassandra cassandraStore
}

func (s *shop) customer(ctx context.Context, email string) (customer, error) {
	return migrate.Read(ctx, s.sw,
		func(ctx context.Context) (customer, error) { return s.mysql.customer(ctx, email) },
		func(ctx context.Context) (customer, error) { return s.cassandra.customer(ctx, email) })
}

func (s *shop) orders(ctx context.Context, customerID int64) ([]order, error) {
	return migrate.Read(ctx, s.sw,
		func(ctx context.Context) ([]order, error) { return s.mysql.orders(ctx, customerID) },
		func(ctx context.Context) ([]order, error) { return s.cassandra.orders(ctx, customerID) })
}

// signUp sets c.ID.
func (s *shop) signUp(ctx context.Context, c *customer) error {
	return s.sw.Write(ctx,
		func(ctx context.Context) error { return s.mysql.signUp(ctx, c) },
		func(ctx context.Context) error { return s.cassandra.signUp(ctx, c) })
}

// placeOrder sets o.ID.
func (s *shop) placeOrder(ctx context.Context, customerID int64, o *order) error {
	return s.sw.Write(ctx,
		func(ctx context.Context) error { return s.mysql.placeOrder(ctx, customerID, o) },
		func(ctx context.Context) error { return s.cassandra.placeOrder(ctx, customerID, o) })
}

// deleteCustomer deletes their orders too. It succeeds if there is no such customer.
func (s *shop) deleteCustomer(ctx context.Context, id int64) error {
	return s.sw.Write(ctx,
		func(ctx context.Context) error { return s.mysql.deleteCustomer(ctx, id) },
		func(ctx context.Context) error { return s.cassandra.deleteCustomer(ctx, id) })
}
