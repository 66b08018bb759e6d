package telemetry

import (
	"context"
	"errors"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/cqlguard/cqlguard/health"
	"github.com/cqlguard/cqlguard/session"
)

const (
	dcKey    = attribute.Key("cqlguard.dc")
	stateKey = attribute.Key("cqlguard.state")
)

// state reads the session and its monitor whenever metrics are collected, so it
// costs calls nothing.
type state struct {
	session *session.Session
	monitor *health.Monitor // may be nil
	common  []attribute.KeyValue

	retries, hedges, ejections, rebuilds, failovers, warnings metric.Int64Observable
	inFlight, limit, waiting, shed                            metric.Int64Observable
	hosts, dcActive, dcAvailable, health                      metric.Int64Observable
}

func watchState(meter metric.Meter, s *session.Session, monitor *health.Monitor, common []attribute.KeyValue) (metric.Registration, error) {
	var all []metric.Observable
	var errs []error
	keep := func(instrument metric.Int64Observable, err error) metric.Int64Observable {
		all, errs = append(all, instrument), append(errs, err)
		return instrument
	}
	total := func(name, unit, description string) metric.Int64Observable {
		return keep(meter.Int64ObservableCounter(name, metric.WithUnit(unit), metric.WithDescription(description)))
	}
	level := func(name, unit, description string) metric.Int64Observable {
		return keep(meter.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(description)))
	}
	st := &state{
		session: s, monitor: monitor, common: common,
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
		health:      level("cqlguard.health.state", "{monitor}", "1 for the state of the health verdict, and 0 for the others."),
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return meter.RegisterCallback(st.collect, all...)
}

// collect gives every state a value, so that an alert on one never lacks its series.
func (st *state) collect(_ context.Context, o metric.Observer) error {
	observe := func(instrument metric.Int64Observable, value int64, attrs ...attribute.KeyValue) {
		o.ObserveInt64(instrument, value, metric.WithAttributes(slices.Concat(st.common, attrs)...))
	}
	stats := st.session.Stats()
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

	for _, dc := range stats.DCs {
		name := dcKey.String(dc.Name)
		observe(st.dcActive, oneIf(dc.Active), name)
		observe(st.dcAvailable, oneIf(dc.Err == nil), name)
		for _, hostState := range [...]session.HostState{session.HostUp, session.HostSuspect, session.HostEjected, session.HostDown} {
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
	return nil
}

func oneIf(b bool) int64 {
	if b {
		return 1
	}
	return 0
}
