package detect

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/policy"
)

// Tick is how often the hosts and datacenters are evaluated.
const Tick = 25 * time.Millisecond

// Ticks converts a duration, rounding up.
func Ticks(d time.Duration) int { return int((d-1)/Tick) + 1 }

const maxAttempts = 10

// Settings are the policies of one session.
type Settings struct {
	Retry    policy.Retry
	Hedge    policy.Hedge
	Breaker  policy.Breaker
	Failover policy.Failover
}

// WithDefaults checks s and returns a private copy with the defaults filled in.
func (s Settings) WithDefaults() (Settings, error) {
	var errs []error
	duration := func(name string, d *time.Duration, fallback time.Duration) {
		if *d < 0 {
			errs = append(errs, fmt.Errorf("%s is %v: make it positive, or 0 for the default of %v", "Config."+name, *d, fallback))
		}
		*d = cmp.Or(*d, fallback)
	}
	duration("Hedge.MinDelay", &s.Hedge.MinDelay, 10*time.Millisecond)
	duration("Breaker.After", &s.Breaker.After, 500*time.Millisecond)
	duration("Breaker.Hold", &s.Breaker.Hold, time.Second)
	duration("Failover.After", &s.Failover.After, 500*time.Millisecond)
	duration("Failover.ReturnAfter", &s.Failover.ReturnAfter, time.Minute)
	duration("Failover.HintWindow", &s.Failover.HintWindow, 3*time.Hour)

	if n := s.Retry.Attempts; n < 0 || n > maxAttempts {
		errs = append(errs, fmt.Errorf("Config.Retry.Attempts is %d: use 1 to %d, or 0 for the default", n, maxAttempts))
	}
	if b := s.Retry.Budget; !(b >= 0 && b <= 1) { // in this form so that NaN fails too
		errs = append(errs, fmt.Errorf("Config.Retry.Budget is %v: use a share of calls up to 1, or 0 for the default", b))
	}
	s.Retry.Attempts = cmp.Or(s.Retry.Attempts, 3)
	s.Retry.Budget = cmp.Or(s.Retry.Budget, 0.1)

	s.Failover.DCs = slices.Clone(s.Failover.DCs)
	for i, dc := range s.Failover.DCs {
		if dc == "" || slices.Index(s.Failover.DCs, dc) < i {
			errs = append(errs, fmt.Errorf("Config.Failover.DCs[%d] is %q: name each datacenter once", i, dc))
		}
	}
	return s, errors.Join(errs...)
}
