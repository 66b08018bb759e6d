package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/lra"
)

// Neither page has an action's id or name, so neither needs a token.

// metrics writes Prometheus's text format itself. This command is in the module that applications
// require, which Prometheus's client would add to, and no label here needs escaping.
func metrics(group string, stats func() lra.Stats) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		s := stats()
		var page strings.Builder
		// A series is keyed by its labels beside the group.
		family := func(name, help string, series map[string]float64) {
			kind := "gauge"
			if strings.HasSuffix(name, "_total") {
				kind = "counter"
			}
			fmt.Fprintf(&page, "# HELP %[1]s %[2]s\n# TYPE %[1]s %[3]s\n", name, help, kind)
			for _, labels := range slices.Sorted(maps.Keys(series)) {
				fmt.Fprintf(&page, "%s{group=%q%s} %v\n", name, group, labels, series[labels])
			}
		}
		single := func(name, help string, value float64) { family(name, help, map[string]float64{"": value}) }

		actions := map[string]float64{}
		for status, n := range s.Actions {
			actions[fmt.Sprintf(",status=%q", status)] = float64(n)
		}
		family("cqlguard_lra_actions", "Actions in this member's shards.", actions)
		single("cqlguard_lra_stuck_actions", "Those with a participant that has been called and must be called again.", float64(s.Stuck))
		single("cqlguard_lra_oldest_stuck_age_seconds", "The longest that one of them has been stuck.", s.OldestStuck.Seconds())
		family("cqlguard_lra_callbacks_total", "Calls to participants.", map[string]float64{
			`,outcome="accepted"`: float64(s.AcceptedCallbacks), `,outcome="doubtful"`: float64(s.DoubtfulCallbacks), `,outcome="failed"`: float64(s.FailedCallbacks),
		})
		single("cqlguard_lra_takeovers_total", "Shards that this member has taken after an earlier owner.", float64(s.Takeovers))
		single("cqlguard_lra_shards", "Shards that this member serves, of the group's 16.", float64(s.Shards))
		single("cqlguard_lra_members", "Members that this one takes for alive.", float64(s.Members))
		single("cqlguard_lra_unreachable", "1 while this member's peers cannot reach it.", float64(min(len(s.UnreachableReason), 1)))
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		fmt.Fprint(w, page.String())
	}
}

type statusPage struct {
	Group              string             `json:"group"`
	Members            int                `json:"members"`
	Shards             int                `json:"shards"`
	UnreachableReason  string             `json:"unreachable_reason,omitempty"`
	Actions            map[lra.Status]int `json:"actions"`
	Stuck              int                `json:"stuck_actions"`
	OldestStuckSeconds float64            `json:"oldest_stuck_age_seconds"`
	Callbacks          map[string]uint64  `json:"callbacks"`
	Takeovers          uint64             `json:"takeovers"`
}

func status(group string, stats func() lra.Stats) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		s := stats()
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		_ = encoder.Encode(statusPage{ // nothing can be done for a client that has gone
			Group: group, Members: s.Members, Shards: s.Shards, UnreachableReason: s.UnreachableReason,
			Actions: s.Actions, Stuck: s.Stuck, OldestStuckSeconds: s.OldestStuck.Seconds(), Takeovers: s.Takeovers,
			Callbacks: map[string]uint64{"accepted": s.AcceptedCallbacks, "doubtful": s.DoubtfulCallbacks, "failed": s.FailedCallbacks},
		})
	}
}
