package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/cqlguard/cqlguard/session"
)

const maxText, maxItems, listedOrders = 190, 20, 10

var errBadRequest = errors.New("send a numeric id, JSON with texts of 1 to 190 bytes, and 1 to 20 items in an order")

func routes(s *shop) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /customers", endpoint(func(r *http.Request, _ int64) (any, error) {
		var c customer
		err := json.NewDecoder(r.Body).Decode(&c)
		if c.Email = canonical(c.Email); err != nil || !fits(c.Email) || !fits(c.Name) {
			return nil, errBadRequest
		}
		return &c, s.signUp(r.Context(), &c)
	}))
	mux.Handle("GET /customers", endpoint(func(r *http.Request, _ int64) (any, error) {
		email := canonical(r.FormValue("email"))
		if !fits(email) {
			return nil, errBadRequest
		}
		return s.customer(r.Context(), email)
	}))
	mux.Handle("DELETE /customers/{id}", endpoint(func(r *http.Request, id int64) (any, error) {
		return struct{}{}, s.deleteCustomer(r.Context(), id)
	}))
	mux.Handle("POST /customers/{id}/orders", endpoint(func(r *http.Request, id int64) (any, error) {
		var o order
		if json.NewDecoder(r.Body).Decode(&o) != nil || !fits(o.Address) || len(o.Items) == 0 || len(o.Items) > maxItems ||
			slices.ContainsFunc(o.Items, func(i item) bool { return !fits(i.Product) }) {
			return nil, errBadRequest
		}
		return &o, s.placeOrder(r.Context(), id, &o)
	}))
	mux.Handle("GET /customers/{id}/orders", endpoint(func(r *http.Request, id int64) (any, error) { return s.orders(r.Context(), id) }))
	mux.Handle("GET /comparisons", endpoint(func(*http.Request, int64) (any, error) { return s.sw.Comparisons(), nil }))
	return mux
}

// canonical gives an email one spelling, because Cassandra compares keys byte by byte.
func canonical(email string) string { return strings.ToLower(strings.TrimSpace(email)) }

// fits checks what MySQL's columns did, since Cassandra's text has no length.
func fits(text string) bool { return text != "" && len(text) <= maxText }

// endpoint is given the id in its path, if that has one, and returns what to send as JSON.
type endpoint func(r *http.Request, id int64) (any, error)

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id, err := strconv.ParseInt(r.PathValue("id"), 10, 64)
	if err != nil && r.PathValue("id") != "" {
		http.Error(w, errBadRequest.Error(), http.StatusBadRequest)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	switch reply, err := e(r.WithContext(ctx), id); {
	case err == nil:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(reply) // a client that has gone needs no answer
	case errors.Is(err, errBadRequest):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case errors.Is(err, errEmailTaken):
		http.Error(w, err.Error(), http.StatusConflict)
	case errors.Is(err, sql.ErrNoRows), errors.Is(err, session.ErrNotFound):
		http.Error(w, "no such customer", http.StatusNotFound)
	default: // A public service would keep the cause to itself.
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}
