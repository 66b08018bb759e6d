package shop

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
)

// Customer is as the shop's API has it.
type Customer struct {
	ID          int64
	Email, Name string
}

// Order is as the shop's API has it.
type Order struct {
	ID      int64
	Address string
	Items   []Item
}

// Item is a line of an order.
type Item struct {
	Product  string
	Quantity int
}

// Comparisons counts a process's reads in the phase shadow.
type Comparisons struct {
	Matched, Mismatched, Undecided, Skipped int
	LastMismatch                            string
}

// The shop's refusals.
var (
	ErrNotFound   = errors.New("no such customer")
	ErrEmailTaken = errors.New("the email is taken")
)

// Client calls one process of the shop.
type Client struct {
	url  string
	http *http.Client
}

// SignUp adds a customer.
func (c Client) SignUp(ctx context.Context, email, name string) (Customer, error) {
	return call[Customer](ctx, c, http.MethodPost, "/customers", Customer{Email: email, Name: name})
}

// Customer finds one by email.
func (c Client) Customer(ctx context.Context, email string) (Customer, error) {
	return call[Customer](ctx, c, http.MethodGet, "/customers?email="+url.QueryEscape(email), nil)
}

// Delete removes a customer and their orders.
func (c Client) Delete(ctx context.Context, id int64) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, fmt.Sprint("/customers/", id), nil)
	return err
}

// PlaceOrder returns o with its id.
func (c Client) PlaceOrder(ctx context.Context, customer int64, o Order) (Order, error) {
	return call[Order](ctx, c, http.MethodPost, fmt.Sprintf("/customers/%d/orders", customer), o)
}

// Orders lists a customer's, from the highest id down.
func (c Client) Orders(ctx context.Context, customer int64) ([]Order, error) {
	return call[[]Order](ctx, c, http.MethodGet, fmt.Sprintf("/customers/%d/orders", customer), nil)
}

// Comparisons returns the process's counts.
func (c Client) Comparisons(ctx context.Context) (Comparisons, error) {
	return call[Comparisons](ctx, c, http.MethodGet, "/comparisons", nil)
}

func call[T any](ctx context.Context, c Client, method, path string, body any) (reply T, err error) {
	var encoded []byte
	if body != nil {
		if encoded, err = json.Marshal(body); err != nil {
			return reply, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewReader(encoded))
	if err != nil {
		return reply, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	switch {
	case err != nil:
	case response.StatusCode == http.StatusOK:
		err = json.Unmarshal(text, &reply)
	case response.StatusCode == http.StatusNotFound:
		err = ErrNotFound
	case response.StatusCode == http.StatusConflict:
		err = ErrEmailTaken
	default:
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, bytes.TrimSpace(text))
	}
	return reply, err
}
