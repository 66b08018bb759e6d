package session_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/cqlguard/cqlguard/policy"
	"github.com/cqlguard/cqlguard/session"
)

type User struct {
	ID    int
	Name  string
	Email *string `cql:"mail"` // nil for null
}

// application stands for what a program already has.
func application() (context.Context, *session.Session) {
	return context.Background(), new(session.Session)
}

func ExampleOpen() {
	ctx := context.Background()
	s, err := session.Open(ctx, session.Config{
		Hosts:    []string{"db1.internal", "db2.internal:9042"},
		LocalDC:  "ORD",
		Keyspace: "app",
	})
	if err != nil {
		log.Fatal(err)
	}
	defer s.Close()
}

func ExampleParseURL() {
	cfg, err := session.ParseURL("cassandra://app:secret@10.0.0.1,10.0.0.2:9142/shop?dc=ORD&failover=DFW")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cfg)
	// Output: session.Config{Hosts: ["10.0.0.1" "10.0.0.2:9142"], Port: 9142, LocalDC: "ORD", Keyspace: "shop", Username: "app", TLS: false, Failover: ["DFW"]}
}

func ExampleConfig_rotatingPassword() {
	cfg := session.Config{Hosts: []string{"db.internal"}}
	cfg.Credentials = func(context.Context) (username, password string, err error) {
		secret, err := os.ReadFile("/run/secrets/cassandra")
		return "app", strings.TrimSpace(string(secret)), err
	}
	fmt.Println(cfg.Hosts)
	// Output: [db.internal]
}

func ExampleOne() {
	ctx, s := application()
	user, err := session.One[User](ctx, s.Query("SELECT * FROM users WHERE id = ?", 7))
	if errors.Is(err, session.ErrNotFound) {
		fmt.Println("no such user")
	}
	fmt.Println(user.Name, err)
}

func ExampleEach() {
	ctx, s := application()
	for user, err := range session.Each[User](ctx, s.Query("SELECT * FROM users").PageSize(500)) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(user.Name)
	}
}

func ExampleQuery_Rows() {
	ctx, s := application()
	rows, err := s.Query("SELECT id, name FROM users").Rows(ctx)
	if err != nil {
		log.Fatal(err)
	}
	for rows.Next() {
		var user User
		if err := rows.Scan(&user.ID, &user.Name); err != nil {
			log.Fatal(err)
		}
		fmt.Println(user.Name)
	}
	if err := rows.Close(); err != nil {
		log.Fatal(err)
	}
}

func ExamplePage() {
	_, s := application()
	http.HandleFunc("GET /users", func(w http.ResponseWriter, r *http.Request) {
		q := s.Query("SELECT * FROM users").PageSize(50)
		users, next, err := session.Page[User](r.Context(), q, r.FormValue("page"))
		switch {
		case errors.Is(err, session.ErrBadPageToken):
			http.Error(w, "bad page token", http.StatusBadRequest)
		case err != nil:
			http.Error(w, "try again later", http.StatusServiceUnavailable)
		default:
			w.Header().Set("Next-Page", next)
			_ = json.NewEncoder(w).Encode(users)
		}
	})
}

func ExampleQuery_Exec() {
	ctx, s := application()
	err := s.Query("UPDATE stock SET sold = sold + 1 WHERE item = ?", 7).Exec(ctx)
	switch {
	case errors.Is(err, session.ErrOutcomeUnknown):
		fmt.Println("it may have counted: do not simply send it again")
	case err != nil:
		fmt.Println("it did not count:", err)
	}
}

func ExampleSession_Batch() {
	ctx, s := application()
	err := s.Batch(session.LoggedBatch,
		s.Query("INSERT INTO users (id, name, mail) VALUES (?, ?, ?)", 7, "ada", session.Unset),
		s.Query("INSERT INTO users_by_name (name, id) VALUES (?, ?)", "ada", 7),
	).Exec(ctx)
	fmt.Println(err)
}

func ExampleQuery_Background() {
	ctx, s := application()
	err := s.Query("UPDATE users SET mail = ? WHERE id = ?", "ada@example.com", 7).
		Background().Timeout(time.Minute).Exec(ctx)
	fmt.Println(err)
}

func ExampleCASRow() {
	ctx, s := application()
	claim := s.Query("INSERT INTO users (id, name) VALUES (?, ?) IF NOT EXISTS", 7, "ada")
	applied, holder, err := session.CASRow[User](ctx, claim)
	if err == nil && !applied {
		fmt.Println("taken by", holder.Name)
	}
}

func ExampleOpen_failover() {
	ctx := context.Background()
	s, err := session.Open(ctx, session.Config{
		Hosts:    []string{"db1.ord.internal", "db1.dfw.internal"},
		LocalDC:  "ORD",
		Keyspace: "app",
		Failover: policy.Failover{DCs: []string{"DFW", "SYD"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer s.Close()
}
