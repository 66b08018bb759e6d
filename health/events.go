package health

import (
	"fmt"
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/session"
)

const keptEvents = 50

type event struct {
	At   time.Time
	Text string
}

// events are the latest changes, newest first.
type events []event

func (e *events) add(text string) {
	*e = slices.Insert((*e)[:min(len(*e), keptEvents-1)], 0, event{time.Now(), text})
}

// sessionChanges describes what changed between two readings of the session's state.
func sessionChanges(before, after *session.Stats) (changes []string) {
	if len(before.DCs) == 0 {
		return nil
	}
	// A host enters and leaves the suspect state too often for that to be an event.
	out := func(h session.HostStats) bool { return h.State == session.HostDown || h.State == session.HostEjected }
	wasOut := make(map[string]bool)
	for _, h := range before.Hosts {
		if out(h) {
			wasOut[h.Addr] = true
		}
	}
	for _, h := range after.Hosts {
		if out(h) && !wasOut[h.Addr] {
			changes = append(changes, fmt.Sprintf("host %s is %s: %s", h.Addr, h.State, h.Reason))
		} else if !out(h) && wasOut[h.Addr] {
			changes = append(changes, fmt.Sprintf("host %s is back", h.Addr))
		}
	}
	for i, dc := range after.DCs[:min(len(before.DCs), len(after.DCs))] {
		if was := before.DCs[i].Err; dc.Err != nil && was == nil {
			changes = append(changes, dc.Err.Error())
		} else if dc.Err == nil && was != nil {
			changes = append(changes, fmt.Sprintf("datacenter %s is back", dc.Name))
		}
	}
	if after.Rebuilds > before.Rebuilds {
		changes = append(changes, "the session was rebuilt")
	}
	if from, to := activeDC(before).Name, activeDC(after).Name; from != to {
		changes = append(changes, fmt.Sprintf("switched from datacenter %s to %s", from, to))
	}
	return changes
}
