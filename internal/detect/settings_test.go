package detect

import (
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/policy"
)

func TestDefaultsAreAsDocumented(t *testing.T) {
	got, err := Settings{}.WithDefaults()
	want := Settings{
		Retry:    policy.Retry{Attempts: 3, Budget: 0.1},
		Hedge:    policy.Hedge{MinDelay: 10 * time.Millisecond},
		Breaker:  policy.Breaker{After: 500 * time.Millisecond, Hold: time.Second},
		Failover: policy.Failover{After: 500 * time.Millisecond, ReturnAfter: time.Minute, HintWindow: 3 * time.Hour},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestWithDefaultsKeepsAPrivateCopy(t *testing.T) {
	dcs := []string{"DFW"}
	got, err := Settings{Retry: policy.Retry{Attempts: 1}, Failover: policy.Failover{DCs: dcs}}.WithDefaults()
	if dcs[0] = "SYD"; err != nil || got.Retry.Attempts != 1 || got.Failover.DCs[0] != "DFW" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	for want, s := range map[string]Settings{
		"Retry.Attempts is -1":     {Retry: policy.Retry{Attempts: -1}},
		"Retry.Attempts is 11":     {Retry: policy.Retry{Attempts: 11}},
		"Retry.Budget is 1.5":      {Retry: policy.Retry{Budget: 1.5}},
		"Retry.Budget is NaN":      {Retry: policy.Retry{Budget: math.NaN()}},
		"Hedge.MinDelay":           {Hedge: policy.Hedge{MinDelay: -1}},
		"Breaker.After":            {Breaker: policy.Breaker{After: -1}},
		"Breaker.Hold":             {Breaker: policy.Breaker{Hold: -1}},
		"Failover.After":           {Failover: policy.Failover{After: -1}},
		"Failover.ReturnAfter":     {Failover: policy.Failover{ReturnAfter: -1}},
		"Failover.HintWindow":      {Failover: policy.Failover{HintWindow: -1}},
		`Failover.DCs[0] is ""`:    {Failover: policy.Failover{DCs: []string{""}}},
		`Failover.DCs[1] is "DFW"`: {Failover: policy.Failover{DCs: []string{"DFW", "DFW"}}},
	} {
		if _, err := s.WithDefaults(); err == nil || !strings.Contains(err.Error(), "Config."+want) {
			t.Errorf("got %v, want an error about %s", err, want)
		}
	}
}

func TestTicksRoundUp(t *testing.T) {
	for d, want := range map[time.Duration]int{1: 1, Tick: 1, Tick + 1: 2, time.Second: 40} {
		if got := Ticks(d); got != want {
			t.Errorf("Ticks(%v) = %d, want %d", d, got, want)
		}
	}
}
