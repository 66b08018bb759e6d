package session_test

import (
	"fmt"
	"log"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/session"
)

func ExampleQuery_PageSize_unpaged() {
	ctx, s := application()
	authors := []string{"ada", "bob"}
	q := s.Query("SELECT body FROM posts WHERE author IN ? ORDER BY at DESC LIMIT 20", authors)
	bodies, err := session.All[string](ctx, q.PageSize(session.Unpaged))
	fmt.Println(bodies, err)
}

func ExampleRows_ColumnTypes() {
	ctx, s := application()
	rows, err := s.Query("SELECT * FROM users").Rows(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer rows.Close()
	types := rows.ColumnTypes()
	for i, name := range rows.Columns() {
		fmt.Println(name, types[i]) // such as: scores map<text, int>
	}
}

func ExampleSession_AwaitSchemaAgreement() {
	ctx, s := application()
	if err := s.AwaitSchemaAgreement(ctx); err != nil {
		log.Fatal(err)
	}
}

func ExampleConfig_serialConsistency() {
	cfg := session.Config{Hosts: []string{"db.internal"}}
	cfg.SerialConsistency = session.Serial
	fmt.Println(cfg.SerialConsistency)
	// Output: SERIAL
}

func ExampleSession_ReadTrace() {
	ctx, s := application()
	var id gocql.UUID
	q := s.Query("SELECT * FROM users WHERE id = ?", 7).Trace(func(traced gocql.UUID) { id = traced })
	if err := q.Exec(ctx); err != nil {
		log.Print(err) // a query that the server failed has a trace too
	}
	trace, err := s.ReadTrace(ctx, id)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(trace.Coordinator, trace.Duration)
	for _, event := range trace.Events {
		fmt.Println(event.Source, event.Elapsed, event.Activity)
	}
}
