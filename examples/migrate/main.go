// Command migrate is a small shop that goes on serving while its data moves from MySQL to
// Cassandra. docs/migration.md explains it, and this moves it under load:
//
//	make migrate-demo
//
// To run it yourself, load schema.sql into MySQL and ids.cql into Cassandra, and set
// MYSQL_DSN and CASSANDRA_URL.
package main

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	_ "github.com/go-sql-driver/mysql"

	"github.com/cqlguard/cqlguard/migrate"
	"github.com/cqlguard/cqlguard/session"
)

// requestTimeout leaves room for a write that waits out the cut-over.
const requestTimeout = 15 * time.Second

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "the address to serve on")
	flag.Parse()
	if err := run(*listen); err != nil {
		log.Fatal(err)
	}
}

func run(address string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cfg, err := session.ParseURL(os.Getenv("CASSANDRA_URL"))
	if err != nil {
		return fmt.Errorf("CASSANDRA_URL: %w", err)
	}
	s, err := session.Open(ctx, cfg)
	if err != nil {
		return err
	}
	defer s.Close()
	db, err := sql.Open("mysql", os.Getenv("MYSQL_DSN"))
	if err != nil {
		return fmt.Errorf("MYSQL_DSN: %w", err)
	}
	defer db.Close()
	db.SetMaxOpenConns(16)
	db.SetMaxIdleConns(16)

	sw, err := migrate.OpenSwitch(ctx, db)
	if err != nil {
		return err
	}
	api := routes(&shop{sw, mysqlStore{db}, cassandraStore{s, newIDs(s)}})

	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	fmt.Printf("http://%s\n", listener.Addr())
	// IdleTimeout outlasts a client's usual 90 s, or a connection could be closed just as a POST is sent on it.
	server := &http.Server{Handler: http.MaxBytesHandler(api, 16<<10), ReadTimeout: requestTimeout, IdleTimeout: 2 * time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.Background()) // each request has its own time limit
	}
}
