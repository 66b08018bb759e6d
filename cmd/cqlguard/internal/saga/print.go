package saga

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/cli"
	"github.com/cqlguard/cqlguard/lra"
)

func (o *operator) printList(actions []lra.Action) error {
	if o.JSON {
		return o.PrintJSON(map[string][]lra.Action{"actions": actions})
	}
	rows := make([][]string, len(actions))
	for i, a := range actions {
		rows[i] = []string{shortID(a.ID), a.Name, string(a.Status), age(a.Started), age(a.StuckSince)}
	}
	if len(rows) > 0 {
		if err := cli.Table(o.Stdout, []string{"Id", "Name", "Status", "Age", "Stuck for"}, rows); err != nil {
			return err
		}
	}
	_, err := fmt.Fprintf(o.Stdout, "%s.\n", cli.Count(len(actions), "action"))
	return err
}

func (o *operator) printAction(a lra.Action) error {
	if o.JSON {
		return o.PrintJSON(a)
	}
	var text strings.Builder
	field := func(name, value string) {
		if value != "" {
			fmt.Fprintf(&text, "  %-12s %s\n", name, cli.Safe(value))
		}
	}
	fmt.Fprintf(&text, "Action %s\n", cli.Safe(a.ID))
	field("Name", a.Name)
	field("Status", string(a.Status))
	field("Started", moment(a.Started))
	for _, p := range a.Participants {
		fmt.Fprintf(&text, "\nParticipant %s\n", cli.Safe(p.ID))
		field("URL", p.URL)
		if p.ActionID != a.ID {
			field("Nested in", shortID(p.ActionID))
		}
		field("Status", p.Status)
		field("Data", p.Data)
		field("Attempts", fmt.Sprint(p.Attempts))
		field("Stuck since", moment(p.StuckSince))
		if p.LastCall != "" {
			field("Last try", p.LastCall+", at "+moment(p.LastCallAt))
			field("Last answer", answer(p))
		}
		if p.NextCall != "" {
			field("Next try", p.NextCall+", at "+moment(p.NextCallAt))
		}
		field("Resolved", p.ResolvedReason)
	}
	_, err := fmt.Fprint(o.Stdout, text.String())
	return err
}

// printOutcome shows an action after a retry or a resolve, and reports whether it has ended well.
func (o *operator) printOutcome(ctx context.Context, id string, status lra.Status) (finished bool, err error) {
	// An action can have ended well and still hold a failed nested one, or owe a listener its call.
	action, _ := o.client.Show(ctx, id) // the status is the answer, and this only adds to it
	if slices.ContainsFunc(action.Participants, troubled) {
		return false, o.printAction(action)
	}
	finished = status == lra.Closed || status == lra.Cancelled
	if o.JSON {
		return finished, o.PrintJSON(map[string]string{"id": id, "status": string(status)})
	}
	_, err = fmt.Fprintf(o.Stdout, "The action is %s.\n", cli.Safe(string(status)))
	return finished, err
}

func troubled(p lra.ParticipantState) bool {
	return strings.HasPrefix(p.Status, "Failed") || !p.StuckSince.IsZero()
}

func answer(p lra.ParticipantState) string {
	if p.LastCode == 0 {
		return "none: " + p.LastAnswer
	}
	return strings.TrimSpace(fmt.Sprint(p.LastCode, " ", p.LastAnswer))
}

func shortID(id string) string {
	id, _, _ = strings.Cut(id, "?")
	return path.Base(id)
}

func age(since time.Time) string {
	if since.IsZero() {
		return ""
	}
	return max(time.Since(since), 0).Round(time.Second).String()
}

func moment(t time.Time) string {
	switch {
	case t.IsZero():
		return ""
	case time.Until(t) > 0:
		return fmt.Sprintf("%s (in %v)", t.Format(time.RFC3339), time.Until(t).Round(time.Second))
	}
	return fmt.Sprintf("%s (%s ago)", t.Format(time.RFC3339), age(t))
}
