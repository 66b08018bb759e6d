package migrate_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	_ "github.com/go-sql-driver/mysql"

	"github.com/cqlguard/cqlguard/migrate"
	"github.com/cqlguard/cqlguard/session"
)

func Example() {
	ctx := context.Background()
	db, err := sql.Open("mysql", "app:password@tcp(127.0.0.1:3306)/shop")
	if err != nil {
		log.Fatal(err)
	}
	s, err := session.Open(ctx, session.Config{Hosts: []string{"127.0.1.1"}, LocalDC: "ORD", Keyspace: "shop"})
	if err != nil {
		log.Fatal(err)
	}
	sw, err := migrate.OpenSwitch(ctx, db)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	defer s.Close()

	err = sw.Write(ctx,
		func(ctx context.Context) error {
			_, err := db.ExecContext(ctx, "UPDATE customers SET name = ? WHERE id = ?", "Ada", 7)
			return err
		},
		func(ctx context.Context) error {
			return s.Query("UPDATE customers SET name = ? WHERE id = ?", "Ada", 7).Exec(ctx)
		})
	if err != nil {
		log.Print(err)
		return
	}

	// In every phase of the move, this sees that write.
	name, err := migrate.Read(ctx, sw,
		func(ctx context.Context) (name string, err error) {
			err = db.QueryRowContext(ctx, "SELECT name FROM customers WHERE id = ?", 7).Scan(&name)
			return name, err
		},
		func(ctx context.Context) (string, error) {
			return session.One[string](ctx, s.Query("SELECT name FROM customers WHERE id = ?", 7))
		})
	fmt.Println(name, err)
}
