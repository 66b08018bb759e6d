package mysql

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/cqlguard/cqlguard/migrate/move"
)

func metricsHandler(m *move.Move) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
		defer cancel()
		s, err := m.Status(ctx)
		if err != nil {
			http.Error(w, "the status cannot be read from MySQL", http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
		_ = writeMetrics(w, s) // a scraper that has gone needs no answer
	})
}

func writeMetrics(w io.Writer, s *move.Status) error {
	registry := prometheus.NewRegistry()
	if err := registry.Register(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) { collect(out, s) })); err != nil {
		return err
	}
	families, err := registry.Gather()
	for _, family := range families {
		if err == nil {
			_, err = expfmt.MetricFamilyToText(w, family)
		}
	}
	return err
}

func collect(out chan<- prometheus.Metric, s *move.Status) {
	give := func(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
		if metric, err := prometheus.NewConstMetric(prometheus.NewDesc("cqlguard_mysql_"+name, help, nil, labels), kind, value); err == nil {
			out <- metric
		}
	}
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	oneIf := map[bool]float64{true: 1}
	phases := []move.Phase{move.PhaseNotStarted, move.PhaseCopying, move.PhaseFollowing, move.PhaseCuttingOver, move.PhaseCutOver, move.PhaseStopped}
	for _, phase := range phases {
		give(gauge, "phase", "1 for the phase of the move, and 0 for the others.", oneIf[phase == s.Phase], prometheus.Labels{"phase": string(phase)})
	}
	for _, from := range readSources() {
		give(gauge, "reads", "1 for where the application reads, and 0 for the others.", oneIf[from == string(s.Reads)], prometheus.Labels{"from": from})
	}
	give(gauge, "syncing", "1 while a sync is running.", oneIf[s.Syncing], nil)
	give(gauge, "lag_seconds", "The most that Cassandra is behind MySQL.", s.Lag.Seconds(), nil)
	give(counter, "changes_total", "Rows applied from the binary log.", float64(s.Changes), nil)
	for _, t := range s.Tables {
		give(counter, "copied_rows_total", "Rows that the copy has passed.", float64(t.Copied), prometheus.Labels{"table": t.Name})
		give(gauge, "estimated_rows", "Rows that the copy has to pass in all.", float64(t.Rows), prometheus.Labels{"table": t.Name})
	}
}
