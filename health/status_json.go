package health

import (
	"encoding/json"
	"io"
	"strconv"
	"time"

	"github.com/cqlguard/cqlguard/session"
)

// The statuses of application/health+json.
const (
	pass = "pass"
	warn = "warn"
	fail = "fail"
)

// document follows the IETF draft "Health Check Response Format for HTTP APIs".
type document struct {
	Status string             `json:"status"`
	State  State              `json:"state"`
	Output string             `json:"output,omitempty"`
	Notes  []string           `json:"notes"`
	Checks map[string][]check `json:"checks"`
}

type check struct {
	ComponentID   string   `json:"componentId,omitempty"`
	ComponentType string   `json:"componentType"`
	Status        string   `json:"status"`
	Output        string   `json:"output,omitempty"`
	ObservedValue *float64 `json:"observedValue,omitempty"`
	ObservedUnit  string   `json:"observedUnit,omitempty"`

	State     string `json:"state,omitempty"`
	DC        string `json:"dc,omitempty"`
	Breaker   string `json:"breaker,omitempty"`
	Statement string `json:"statement,omitempty"`
}

func (r *report) writeJSON(w io.Writer) error {
	doc := document{Status: statusOf(r.Verdict.State), State: r.Verdict.State, Output: r.Verdict.Reason, Checks: make(map[string][]check)}
	add := func(key string, c check) { doc.Checks[key] = append(doc.Checks[key], c) }
	for _, e := range r.Events {
		doc.Notes = append(doc.Notes, e.At.UTC().Format(time.RFC3339)+" "+e.Text)
	}
	add("cassandra:failures", r.failures())
	for _, f := range r.Failing() {
		c := callCount(float64(f.Count), f.Err.Error())
		c.ComponentID, c.Statement = f.Table, f.Statement
		add("cassandra:failingStatements", c)
	}
	add("cassandra:callLimit", callCount(float64(r.Stats.CallLimit), ""))
	add("cassandra:activeCalls", callCount(float64(r.Stats.InFlight), ""))
	add("cassandra:waitingCalls", callCount(float64(r.Stats.Waiting), ""))
	add("cassandra:shedCalls", callCount(float64(r.Stats.Shed), r.window.sheddingReason()))
	for _, dc := range r.Stats.DCs {
		c := check{ComponentID: dc.Name, ComponentType: "datastore", Status: pass, State: "standby"}
		if dc.Active {
			c.State = "active"
		}
		if dc.Err != nil {
			c.Status, c.Output = fail, dc.Err.Error()
		} else if dc.NeedsRepair {
			c.Status, c.Output = warn, "it needs a repair"
		}
		add("cassandra:quorum", c)
	}
	if len(r.Stats.DCs) == 0 {
		add("cassandra:quorum", check{ComponentType: "datastore", Status: fail, Output: r.Cause})
	}
	for _, h := range r.Stats.Hosts {
		millis := float64(h.RoundTrip) / float64(time.Millisecond)
		add("cassandra:responseTime", check{
			ComponentID: h.Addr, ComponentType: "datastore", Status: statusOfHost(h.State), Output: h.Reason,
			ObservedValue: &millis, ObservedUnit: "ms", State: string(h.State), DC: h.DC, Breaker: h.Breaker,
		})
	}
	for _, p := range r.Processes {
		add("process:state", check{
			ComponentID: strconv.Itoa(p.PID), ComponentType: "component", Status: statusOf(p.State), Output: p.Reason, State: string(p.State),
		})
	}
	return json.NewEncoder(w).Encode(doc)
}

func (r *report) failures() check {
	calls := r.window.calls()
	percent := 100 * float64(calls.failed) / float64(max(calls.total(), 1))
	c := check{ComponentType: "datastore", Status: pass, Output: r.window.lossReason(), ObservedValue: &percent, ObservedUnit: "percent"}
	if c.Output != "" {
		c.Status, c.Statement = warn, r.FailingStatement()
	}
	return c
}

// callCount is a check that shows a number of calls, and warns if there is a reason to.
func callCount(calls float64, reason string) check {
	c := check{ComponentType: "datastore", Status: pass, Output: reason, ObservedValue: &calls, ObservedUnit: "calls"}
	if reason != "" {
		c.Status = warn
	}
	return c
}

func statusOf(state State) string {
	switch state {
	case Healthy:
		return pass
	case Degraded:
		return warn
	default:
		return fail
	}
}

func statusOfHost(state session.HostState) string {
	switch state {
	case session.HostUp:
		return pass
	case session.HostSuspect:
		return warn
	default:
		return fail
	}
}
