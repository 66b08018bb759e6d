package ttl_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/ttl"
)

// application stands for what a program already has.
func application() (context.Context, *session.Session, *ttl.Limiter) {
	return context.Background(), new(session.Session), new(ttl.Limiter)
}

func passwordIsRight(*http.Request) bool { return false }

func ExampleNewLimiter() {
	ctx, s, _ := application()
	if err := ttl.CreateTable(ctx, s, "throttle"); err != nil {
		log.Fatal(err)
	}
	logins, err := ttl.NewLimiter(s, ttl.LimiterConfig{Table: "throttle", Name: "account", Limit: 5, Window: 15 * time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	d, err := logins.Allow(ctx, "ada")
	fmt.Println(d.Allowed, d.Remaining, d.RetryAfter, err)
}

func ExampleLimiter_Middleware() {
	_, _, byAccount := application()
	_, _, byAddress := application()
	account := func(r *http.Request) string { return r.PostFormValue("account") }
	address := func(r *http.Request) string {
		host, _, _ := net.SplitHostPort(r.RemoteAddr)
		return host
	}
	login := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !passwordIsRight(r) {
			http.Error(w, "wrong account or password", http.StatusUnauthorized)
			return
		}
		err := errors.Join(byAccount.Reset(r.Context(), account(r)), byAddress.Refund(r.Context(), byAddress.Admitted(r)))
		if err != nil {
			log.Print(err) // the login stands, and may stay counted
		}
	})
	http.Handle("POST /login", byAddress.Middleware(address)(byAccount.Middleware(account)(login)))
}

func ExampleLimiter_Allow_failOpen() {
	ctx, _, logins := application()
	d, err := logins.Allow(ctx, "ada")
	down := errors.Is(err, session.ErrNoHostAvailable) || errors.Is(err, session.ErrOperationTimedOut)
	switch {
	case errors.Is(err, session.ErrTooManyCalls):
		fmt.Println("answer 503, with Retry-After")
	case d.Allowed, down && !errors.Is(err, session.ErrBadConfig):
		fmt.Println("check the password")
	}
}

func ExampleLimiter_Allow_failClosed() {
	ctx, _, logins := application()
	d, err := logins.Allow(ctx, "ada")
	if err != nil {
		log.Print(errors.Join(err, logins.Refund(ctx, d)))
		fmt.Println("try again later")
	}
}

func ExampleNewCounter() {
	ctx, s, _ := application()
	mails, err := ttl.NewCounter(s, ttl.CounterConfig{Table: "throttle", Name: "mails", Window: time.Hour})
	if err != nil {
		log.Fatal(err)
	}
	inTheLastHour, err := mails.Add(ctx, "ada", 1)
	fmt.Println(inTheLastHour, err)
}

func ExampleAudit() {
	ctx, s, _ := application()
	findings, err := ttl.Audit(ctx, s)
	for _, finding := range findings {
		fmt.Println(finding)
	}
	if err != nil {
		log.Print(err)
	}
}

func ExampleSchema() {
	schema, err := ttl.Schema("app.throttle")
	fmt.Println(schema, err)
	// Output:
	// CREATE TABLE IF NOT EXISTS "app"."throttle" (
	//     scope text,
	//     key blob,
	//     period bigint,
	//     writer bigint,
	//     format int,
	//     generation bigint,
	//     since bigint,
	//     counts blob,
	//     PRIMARY KEY ((scope, key, period), writer)
	// ) WITH gc_grace_seconds = 10800
	//     AND bloom_filter_fp_chance = 0.01
	//     AND compaction = {
	//         'class': 'LeveledCompactionStrategy',
	//         'tombstone_compaction_interval': '10800',
	//         'unchecked_tombstone_compaction': 'true'
	//     }; <nil>
}
