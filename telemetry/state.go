package telemetry

import (
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/cqlguard/cqlguard/health"
	"github.com/cqlguard/cqlguard/session"
)

const (
	dcKey    = attribute.Key("cqlguard.dc")
	stateKey = attribute.Key("cqlguard.state")
)

// state reports the totals and states of the session and its monitor.
type state struct {
	monitor *health.Monitor // may be nil

	retries, hedges, ejections, rebuilds, failovers, warnings metric.Int64Observable
	inFlight, limit, waiting, shed                            metric.Int64Observable
	hosts, dcActive, dcAvailable, failedOver, health          metric.Int64Observable
}

func newState(set *instruments, monitor *health.Monitor) *state {
	total, level := set.total, set.level
	return &state{
		monitor:     monitor,
		retries:     total("cqlguard.retries", "{attempt}", "Attempts that followed a failed or stranded one."),
		hedges:      total("cqlguard.hedges", "{attempt}", "Attempts that raced a slow one."),
		ejections:   total("cqlguard.ejections", "{ejection}", "Times that a host's breaker opened."),
		rebuilds:    total("cqlguard.rebuilds", "{rebuild}", "Times that the connections were replaced after an outage."),
		failovers:   total("cqlguard.failovers", "{failover}", "Changes of the active datacenter, returns included."),
		warnings:    total("cqlguard.warnings", "{warning}", "Warnings from the server."),
		inFlight:    level("cqlguard.calls.active", "{call}", "Calls in flight."),
		limit:       level("cqlguard.calls.limit", "{call}", "Calls that may be in flight."),
		waiting:     level("cqlguard.calls.waiting", "{call}", "Calls that wait for their turn to be sent."),
		shed:        total("cqlguard.calls.shed", "{call}", "Calls refused unsent because there were too many."),
		hosts:       level("cqlguard.hosts", "{host}", "Hosts by datacenter and state."),
		dcActive:    level("cqlguard.dc.active", "{session}", "1 for the datacenter that calls go to, and 0 for the others."),
		dcAvailable: level("cqlguard.dc.available", "{session}", "1 for a datacenter that can serve calls at quorum, and otherwise 0."),
		failedOver:  level("cqlguard.dc.failed_over", "{session}", "1 while calls go to a datacenter other than the local one, and otherwise 0."),
		health:      level("cqlguard.health.state", "{monitor}", "1 for the state of the health verdict, and 0 for the others."),
	}
}

// collect gives every state a value, so that an alert on one never lacks its series.
func (st *state) collect(o observer, stats *session.Stats) {
	observe := o.observe
	observe(st.retries, int64(stats.Retries))
	observe(st.hedges, int64(stats.Hedges))
	observe(st.ejections, int64(stats.Ejections))
	observe(st.rebuilds, int64(stats.Rebuilds))
	observe(st.failovers, int64(stats.Failovers))
	observe(st.warnings, int64(stats.Warnings))
	observe(st.inFlight, int64(stats.InFlight))
	observe(st.limit, int64(stats.CallLimit))
	observe(st.waiting, int64(stats.Waiting))
	observe(st.shed, int64(stats.Shed))
	observe(st.failedOver, oneIf(len(stats.DCs) > 0 && !stats.DCs[0].Active))

	for _, dc := range stats.DCs {
		name := dcKey.String(dc.Name)
		observe(st.dcActive, oneIf(dc.Active), name)
		observe(st.dcAvailable, oneIf(dc.Err == nil), name)
		for _, hostState := range hostStates() {
			var hosts int64
			for _, host := range stats.Hosts {
				hosts += oneIf(host.DC == dc.Name && host.State == hostState)
			}
			observe(st.hosts, hosts, name, stateKey.String(string(hostState)))
		}
	}
	if st.monitor != nil {
		verdict := st.monitor.Verdict()
		for _, s := range [...]health.State{health.Starting, health.Healthy, health.Degraded, health.Unhealthy, health.Draining} {
			observe(st.health, oneIf(s == verdict.State), stateKey.String(string(s)))
		}
	}
}

func oneIf(b bool) int64 {
	if b {
		return 1
	}
	return 0
}
