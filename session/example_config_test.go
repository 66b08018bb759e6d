package session_test

import (
	"fmt"
	"time"

	"github.com/cqlguard/cqlguard/policy"
	"github.com/cqlguard/cqlguard/session"
)

// A field that is left out takes its default.
func ExampleConfig() {
	cfg := session.Config{
		Hosts:   []string{"db.internal"},
		Timeout: 500 * time.Millisecond,
		Hedge:   policy.Hedge{MinDelay: 25 * time.Millisecond},
	}
	fmt.Println(cfg.Timeout, cfg.Hedge.MinDelay)
	// Output: 500ms 25ms
}
