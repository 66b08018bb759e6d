// Package shopmodel writes to a shop's tables while they move from MySQL to Cassandra, and
// keeps its own record of what they must hold. It shares no code with the move.
package shopmodel

import (
	"fmt"
	"maps"
	"math/rand/v2"
)

// Schema makes the shop's tables in MySQL.
const Schema = `
CREATE TABLE customers (id BIGINT PRIMARY KEY, email VARCHAR(64) UNIQUE, name VARCHAR(64) NOT NULL, note VARCHAR(64));
CREATE TABLE orders (id BIGINT PRIMARY KEY, customer_id BIGINT NOT NULL, total INT NOT NULL,
	FOREIGN KEY (customer_id) REFERENCES customers (id) ON DELETE CASCADE);
CREATE TABLE items (order_id BIGINT, line INT, sku VARCHAR(16) NOT NULL, quantity INT NOT NULL, PRIMARY KEY (order_id, line), KEY (sku),
	FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE)`

// A writer has so few keys that it keeps using those of rows that it has deleted.
const (
	idsPerWriter                   = 1000
	customerIDs, orderIDs, emails  = 80, 160, 80
	linesPerOrder, skus, maxNumber = 4, 20, 1_000_000
)

// An empty string stands for NULL.
type (
	customer struct{ email, name, note string }
	order    struct{ customer, total int }
	itemKey  struct{ order, line int }
	item     struct {
		sku      string
		quantity int
	}
)

// shop is the rows of one writer.
type shop struct {
	customers map[int]customer
	orders    map[int]order
	items     map[itemKey]item
}

func (s shop) clone() shop {
	return shop{maps.Clone(s.customers), maps.Clone(s.orders), maps.Clone(s.items)}
}

func (s shop) deleteCustomer(id int) {
	delete(s.customers, id)
	for orderID, o := range s.orders {
		if o.customer == id {
			s.deleteOrder(orderID)
		}
	}
}

func (s shop) deleteOrder(id int) {
	delete(s.orders, id)
	maps.DeleteFunc(s.items, func(key itemKey, _ item) bool { return key.order == id })
}

// transaction is some statements, and the shop that they leave.
type transaction struct {
	shop
	writer     int
	random     *rand.Rand
	statements []string
}

func (t *transaction) sql(format string, args ...any) {
	t.statements = append(t.statements, fmt.Sprintf(format, args...))
}

func literal(text string) string {
	if text == "" {
		return "NULL"
	}
	return "'" + text + "'"
}

func (t *transaction) number() int { return t.random.IntN(maxNumber) }

func (t *transaction) sometimes(text string) string {
	if t.random.IntN(4) == 0 {
		return ""
	}
	return text
}

// anyID returns one of the writer's ids, and whether a row has it.
func anyID[Row any](t *transaction, rows map[int]Row, ids int) (id int, used bool) {
	id = t.writer*idsPerWriter + t.random.IntN(ids)
	_, used = rows[id]
	return id, used
}

func (t *transaction) anyCustomer() (int, bool) { return anyID(t, t.customers, customerIDs) }
func (t *transaction) anyOrder() (int, bool)    { return anyID(t, t.orders, orderIDs) }

func (t *transaction) anyItem() (key itemKey, used bool) {
	key.order, _ = t.anyOrder()
	key.line = t.random.IntN(linesPerOrder)
	_, used = t.items[key]
	return key, used
}

// freeEmail returns one that no customer has, or else NULL.
func (t *transaction) freeEmail() string {
	email := fmt.Sprintf("w%d.%03d@example.com", t.writer, t.random.IntN(emails))
	for _, c := range t.customers {
		if c.email == email {
			return ""
		}
	}
	return email
}

func (t *transaction) ordersOf(customerID int) (ids []int) {
	for id, o := range t.orders {
		if o.customer == customerID {
			ids = append(ids, id)
		}
	}
	return ids
}
