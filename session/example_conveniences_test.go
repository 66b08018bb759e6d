package session_test

import (
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"

	"github.com/cqlguard/cqlguard/session"
)

func ExampleNamed() {
	ctx, s := application()
	user := User{ID: 7, Name: "ada"}
	err := s.Query("INSERT INTO users (id, name, mail) VALUES (:id, :name, :mail)", session.Named(user)).Exec(ctx)
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleSession_ExecScript() {
	ctx, s := application()
	schema, err := os.ReadFile("schema.cql")
	if err != nil {
		log.Fatal(err)
	}
	if err := s.ExecScript(ctx, string(schema)); err != nil {
		log.Fatal(err) // such as: line 12 of the script: ...
	}
}

func ExampleFromSlog() {
	cfg := session.Config{Hosts: []string{"db.internal"}}
	cfg.Logger = session.FromSlog(slog.Default())
	fmt.Println(cfg)
}

func ExampleRetryable() {
	ctx, s := application()
	err := s.Query("UPDATE users SET name = ? WHERE id = ?", "ada", 7).Exec(ctx)
	switch {
	case errors.Is(err, session.ErrOutcomeUnknown):
		fmt.Println("it may have been applied: read the row before you write again")
	case session.Retryable(err):
		fmt.Println("nothing changed: try again later")
	case errors.Is(err, session.ErrBadValue):
		fmt.Println("a value does not fit its column: correct the input")
	case err != nil:
		fmt.Println("trying again will not help:", err)
	}
}
