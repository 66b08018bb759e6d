package main

import (
	"context"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/cqlguard/cqlguard/lra/internal/saga"
	"github.com/cqlguard/cqlguard/lra/internal/store"
	"github.com/cqlguard/cqlguard/session"
)

// list reads the tables, and changes nothing.
func list(ctx context.Context, s *session.Session, name string, out io.Writer) error {
	group, err := store.Open(ctx, s, name)
	if err != nil {
		return err
	}
	before, err := group.Members(ctx)
	if err != nil {
		return err
	}
	beats := map[string]int64{}
	for _, m := range before {
		beats[m.ID] = m.Beat
	}
	if len(before) > 0 {
		select { // a member sends a heartbeat every second, and a dead one's row stays for a while
		case <-time.After(2 * time.Second):
		case <-ctx.Done():
		}
	}
	members, err := group.Members(ctx)
	if err != nil {
		return err
	}
	trees, err := group.Unfinished(ctx)
	if err != nil {
		return err
	}

	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Members of group %s: %d\n", name, len(members))
	for _, m := range members {
		state, shards := "running", 0
		if m.Beat == beats[m.ID] {
			state = "silent"
		}
		for shard := range store.Shards {
			if m.Epoch(shard) != 0 {
				shards++
			}
		}
		fmt.Fprintf(table, "  %s\t%s\t%d shards\n", m.URL, state, shards)
	}
	fmt.Fprintf(table, "Pending or failed actions: %d\n", len(trees))
	for _, tree := range trees {
		for _, a := range tree.Summaries() {
			fmt.Fprintf(table, "  %s\t%s\tstarted %s\t%q\n", a.ID, a.Status, time.UnixMilli(a.StartTime).UTC().Format(time.RFC3339), a.ClientID)
		}
		for _, call := range tree.Pending() {
			fmt.Fprintf(table, "    owes %s to %q, whose recovery URL is %s\n", call.Rel, call.URL, call.Header.Get(saga.HeaderRecovery))
		}
	}
	return table.Flush()
}
