package gocql_test

import (
	"context"
	"log"

	"github.com/cqlguard/cqlguard/compat/gocql"
	"github.com/cqlguard/cqlguard/health"
)

func ExampleQuery_OutcomeUnknown() {
	ctx, id := context.Background(), "home"
	cluster := gocql.NewCluster("127.0.1.1")
	cluster.Keyspace = "demo"
	s, err := cluster.CreateSession()
	if err != nil {
		log.Fatal(err)
	}
	defer s.Close()

	q := s.Query("UPDATE hits SET n = n + 1 WHERE id = ?", id)
	if err := q.WithContext(ctx).Exec(); err != nil && q.OutcomeUnknown() {
		log.Println("the hit may have been counted, so it is not sent again")
	}
}

func ExampleSession_Guarded() {
	s, err := gocql.NewCluster("127.0.1.1").CreateSession()
	if err != nil {
		log.Fatal(err)
	}
	monitor, err := health.New(s.Guarded(), health.Config{})
	if err != nil {
		log.Fatal(err)
	}
	monitor.Close()
	s.Close()
}
