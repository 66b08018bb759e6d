package bulk_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/cqlguard/cqlguard/bulk"
	"github.com/cqlguard/cqlguard/session"
)

type User struct {
	ID   int
	Name string
}

// These stand for what the program has already.
var (
	ctx   context.Context
	s     *session.Session
	users []User
)

func loadCheckpoint() string { return "" }
func saveCheckpoint(string)  {}

func ExampleScan() {
	for user, err := range bulk.Scan[User](ctx, s, bulk.ScanConfig{Table: "users"}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(user.ID, user.Name)
	}
}

func ExampleScan_resume() {
	cfg := bulk.ScanConfig{
		Table:   "users",
		Columns: []string{"id", "name"},
		Part:    2, // the third of four processes
		Parts:   4,
		Resume:  loadCheckpoint(),
		Progress: func(p bulk.Progress) {
			log.Printf("%d rows, %.0f%%", p.Rows, 100*p.Fraction)
			saveCheckpoint(p.Checkpoint)
		},
	}
	for user, err := range bulk.Scan[User](ctx, s, cfg) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(user.ID, user.Name)
	}
}

func ExampleAll() {
	var queries []session.Query
	for _, id := range []int{7, 3, 12} {
		queries = append(queries, s.Query("SELECT id, name FROM users WHERE id = ?", id))
	}
	found, err := bulk.All[User](ctx, queries)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(found)
}

func ExampleExec() {
	err := bulk.Exec(ctx, func(yield func(session.Query) bool) {
		for _, user := range users {
			if !yield(s.Query("INSERT INTO users (id, name) VALUES (?, ?)", user.ID, user.Name)) {
				return
			}
		}
	})
	var stopped *bulk.ExecError
	if errors.As(err, &stopped) {
		for _, write := range stopped.NotApplied {
			log.Printf("user %d was not stored: %v", users[write.Index].ID, write.Err)
		}
		for _, write := range stopped.Unknown {
			log.Printf("user %d may have been stored: %v", users[write.Index].ID, write.Err)
		}
		log.Printf("%d users were not tried", len(users)-stopped.Taken)
	}
}
