package suite

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/shop"
	"github.com/cqlguard/cqlguard/session"
)

func TestShopMovesUnderLoad(t *testing.T) {
	programs, err := shop.Build(t.Context(), t.TempDir())
	must(t, err)
	m := newSite(t).newMove(t, "DO 0") // the shop loads its own schema
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	site, err := shop.Open(ctx, shop.Config{Programs: programs, DB: m.db, DSN: m.dsn, URL: m.url, Customers: 50, Rate: 20, Out: t.Output()})
	must(t, err)
	defer site.Close()
	must(t, site.Prepare(ctx))

	// Only Cassandra lacks this row, so its absence shows who serves the reads. The repair
	// then gives it the latest timestamp that a move can, which later claims must beat.
	repaired := shop.Seeded(1)
	must(t, m.session.Query("DELETE FROM customers_by_email WHERE email = ?", repaired.Email).Exec(ctx))
	for _, c := range site.Clients {
		eventually(t, "a read from Cassandra", func() bool {
			_, err := c.Customer(ctx, repaired.Email)
			return errors.Is(err, shop.ErrNotFound)
		})
	}
	must(t, site.Run(ctx, "verify", "--repair"))
	must(t, site.CutOver(ctx))

	var lastCopiedID int64
	must(t, m.db.QueryRowContext(ctx, "SELECT GREATEST((SELECT MAX(id) FROM customers), (SELECT MAX(id) FROM orders))").Scan(&lastCopiedID))
	m.mysql.Kill() // the shop must need it no more
	result, err := site.Finish(ctx)
	must(t, err)
	t.Logf("\n%s", result)
	must(t, result.FirstError)
	for table, want := range map[string]int{
		"customers": result.Customers, "customers_by_email": result.Customers,
		"orders": result.Orders, "orders_by_customer_id": result.Orders, "items": result.Items,
	} {
		wantShopRows(t, m, table, want)
	}

	t.Run("an email has one owner", func(t *testing.T) {
		if _, err := site.Clients[0].SignUp(ctx, strings.ToUpper(repaired.Email), "Eve"); !errors.Is(err, shop.ErrEmailTaken) {
			t.Errorf("a copied email, in capitals: got %v, want it taken", err)
		}
		must(t, site.Clients[1].Delete(ctx, repaired.ID))
		for _, email := range []string{repaired.Email, "new@example.com"} {
			winner := raceForEmail(ctx, t, site, email)
			must(t, site.Clients[0].Delete(ctx, winner.ID))
			raceForEmail(ctx, t, site, email)
		}
		wantShopRows(t, m, "customers", result.Customers+1)
	})

	t.Run("a sign-up that crashed before its claim blocks nobody", func(t *testing.T) {
		const email, crashedID = "crashed@example.com", 1 << 39
		must(t, m.session.Query("INSERT INTO customers (id, email, name) VALUES (?, ?, 'Crashed')", crashedID, email).Exec(ctx))
		winner := raceForEmail(ctx, t, site, email)
		must(t, site.Clients[0].Delete(ctx, crashedID))
		if found, err := site.Clients[1].Customer(ctx, email); err != nil || found != winner {
			t.Errorf("after the leftover row was deleted: got %+v, %v, want %+v", found, err, winner)
		}
	})

	t.Run("a claim that outlived its customer blocks nobody", func(t *testing.T) {
		const email = "late@example.com"
		must(t, m.session.Query("INSERT INTO customers_by_email (email, id) VALUES (?, ?) IF NOT EXISTS", email, repaired.ID).Exec(ctx))
		raceForEmail(ctx, t, site, email)
	})

	t.Run("ids are new", func(t *testing.T) {
		buyer, err := site.Clients[0].SignUp(ctx, "buyer@example.com", "Buyer")
		must(t, err)
		const buyers, each = 8, 30 // so that each process uses up a block
		var ids [buyers * each]int64
		var group sync.WaitGroup
		for b := range buyers {
			group.Go(func() {
				for i := range each {
					o, err := site.Clients[b%2].PlaceOrder(ctx, buyer.ID, shop.Order{Address: "2 Main St", Items: []shop.Item{{Product: "tea", Quantity: 1}}})
					if ids[b*each+i] = o.ID; err != nil {
						t.Error(err)
						return
					}
				}
			})
		}
		group.Wait()
		seen := map[int64]bool{buyer.ID: true}
		for _, id := range ids {
			if seen[id] || id <= lastCopiedID {
				t.Fatalf("id %d was given twice, or is not above MySQL's %d", id, lastCopiedID)
			}
			seen[id] = true
		}
	})
}

func wantShopRows(t *testing.T, m *moving, table string, want int) {
	t.Helper()
	if got, err := session.One[int](t.Context(), m.session.Query("SELECT COUNT(*) FROM "+table).Timeout(waitTimeout)); err != nil || got != want {
		t.Errorf("table %s has %d rows, want %d: %v", table, got, want, err)
	}
}

// raceForEmail signs up through both processes at once, and returns the one customer that must come of it.
func raceForEmail(ctx context.Context, t *testing.T, site *shop.Site, email string) shop.Customer {
	t.Helper()
	const racers = 6
	winners := make(chan shop.Customer, racers)
	var group sync.WaitGroup
	for i := range racers {
		group.Go(func() {
			if c, err := site.Clients[i%2].SignUp(ctx, email, fmt.Sprint("Racer ", i)); err == nil {
				winners <- c
			} else if !errors.Is(err, shop.ErrEmailTaken) {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if len(winners) != 1 {
		t.Fatalf("%d sign-ups got %s, want 1", len(winners), email)
	}
	winner := <-winners
	if found, err := site.Clients[0].Customer(ctx, email); err != nil || found != winner {
		t.Fatalf("%s leads to %+v, %v, want %+v", email, found, err, winner)
	}
	return winner
}
