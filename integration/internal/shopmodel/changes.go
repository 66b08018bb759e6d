package shopmodel

import "fmt"

// change adds one kind of change, picked at random. A kind adds nothing if the rows that it picks do not suit it.
func (t *transaction) change() {
	kinds := []func(){
		t.addCustomer, t.addCustomer, t.addCustomer, t.addCustomer, t.addOrder, t.addOrder, t.addOrder, t.addOrder, t.addOrder, t.addItem,
		t.editCustomer, t.changeEmail, t.swapEmails, t.changeCustomerID, t.replaceCustomer, t.removeCustomer,
		t.moveOrder, t.raiseTotals, t.removeOrder, t.editItem, t.moveItem, t.removeItem, t.rollBackPart,
	}
	for before := len(t.statements); len(t.statements) == before; {
		kinds[t.random.IntN(len(kinds))]()
	}
}

func (t *transaction) putCustomer(verb string, id int) {
	c := customer{t.freeEmail(), fmt.Sprint("name ", t.number()), t.sometimes(fmt.Sprint("note ", t.number()))}
	t.sql("%s INTO customers VALUES (%d, %s, '%s', %s)", verb, id, literal(c.email), c.name, literal(c.note))
	t.customers[id] = c
}

func (t *transaction) addCustomer() {
	if id, used := t.anyCustomer(); !used {
		t.putCustomer("INSERT", id)
	}
}

// replaceCustomer deletes the customer's orders too. REPLACE does that by itself, except in MySQL 9.6.
func (t *transaction) replaceCustomer() {
	if id, used := t.anyCustomer(); used {
		t.deleteCustomer(id)
		t.putCustomer("REPLACE", id)
		t.sql("DELETE FROM orders WHERE customer_id = %d", id)
	}
}

func (t *transaction) removeCustomer() {
	if id, used := t.anyCustomer(); used {
		t.sql("DELETE FROM customers WHERE id = %d", id)
		t.deleteCustomer(id)
	}
}

func (t *transaction) editCustomer() {
	if id, used := t.anyCustomer(); used {
		c := t.customers[id]
		c.note = t.sometimes(fmt.Sprint("note ", t.number()))
		t.sql("UPDATE customers SET note = %s WHERE id = %d", literal(c.note), id)
		t.customers[id] = c
	}
}

func (t *transaction) setEmail(id int, email string) {
	c := t.customers[id]
	c.email = email
	t.sql("UPDATE customers SET email = %s WHERE id = %d", literal(email), id)
	t.customers[id] = c
}

func (t *transaction) changeEmail() {
	if id, used := t.anyCustomer(); used {
		t.setEmail(id, t.freeEmail())
	}
}

// swapEmails deletes and writes the same rows of the lookup table within one instant of the log.
func (t *transaction) swapEmails() {
	a, hasA := t.anyCustomer()
	b, hasB := t.anyCustomer()
	if hasA && hasB && a != b {
		emailOfA, emailOfB := t.customers[a].email, t.customers[b].email
		t.setEmail(a, "")
		t.setEmail(b, emailOfA)
		t.setEmail(a, emailOfB)
	}
}

func (t *transaction) changeCustomerID() {
	from, used := t.anyCustomer()
	if to, taken := t.anyCustomer(); used && !taken && len(t.ordersOf(from)) == 0 {
		t.sql("UPDATE customers SET id = %d WHERE id = %d", to, from)
		t.customers[to] = t.customers[from]
		delete(t.customers, from)
	}
}

func (t *transaction) addOrder() {
	customerID, used := t.anyCustomer()
	if id, taken := t.anyOrder(); used && !taken {
		t.orders[id] = order{customerID, t.number()}
		t.sql("INSERT INTO orders VALUES (%d, %d, %d)", id, customerID, t.orders[id].total)
		for line := range t.random.IntN(linesPerOrder) + 1 {
			t.putItem(itemKey{id, line})
		}
	}
}

func (t *transaction) moveOrder() {
	id, used := t.anyOrder()
	if to, exists := t.anyCustomer(); used && exists {
		t.sql("UPDATE orders SET customer_id = %d WHERE id = %d", to, id)
		t.orders[id] = order{to, t.orders[id].total}
	}
}

func (t *transaction) raiseTotals() {
	if customerID, used := t.anyCustomer(); used {
		t.sql("UPDATE orders SET total = total + 1 WHERE customer_id = %d", customerID)
		for _, id := range t.ordersOf(customerID) {
			t.orders[id] = order{customerID, t.orders[id].total + 1}
		}
	}
}

func (t *transaction) removeOrder() {
	if id, used := t.anyOrder(); used {
		t.sql("DELETE FROM orders WHERE id = %d", id)
		t.deleteOrder(id)
	}
}

func (t *transaction) putItem(key itemKey) {
	i := item{fmt.Sprint("sku-", t.random.IntN(skus)), t.number()}
	t.sql("INSERT INTO items VALUES (%d, %d, '%s', %d) ON DUPLICATE KEY UPDATE sku = '%[3]s', quantity = %[4]d", key.order, key.line, i.sku, i.quantity)
	t.items[key] = i
}

func (t *transaction) addItem() {
	key, used := t.anyItem()
	if _, hasOrder := t.orders[key.order]; hasOrder && !used {
		t.putItem(key)
	}
}

func (t *transaction) editItem() {
	if key, used := t.anyItem(); used {
		t.putItem(key)
	}
}

// moveItem changes a composite key, and with it the item's parent.
func (t *transaction) moveItem() {
	from, used := t.anyItem()
	to, taken := t.anyItem()
	if _, hasOrder := t.orders[to.order]; used && hasOrder && !taken {
		t.sql("UPDATE items SET order_id = %d, line = %d WHERE order_id = %d AND line = %d", to.order, to.line, from.order, from.line)
		t.items[to] = t.items[from]
		delete(t.items, from)
	}
}

func (t *transaction) removeItem() {
	if key, used := t.anyItem(); used {
		t.sql("DELETE FROM items WHERE order_id = %d AND line = %d", key.order, key.line)
		delete(t.items, key)
	}
}

func (t *transaction) rollBackPart() {
	if id, used := t.anyCustomer(); used {
		t.sql("SAVEPOINT s; DELETE FROM customers WHERE id = %d; ROLLBACK TO s", id)
	}
}
