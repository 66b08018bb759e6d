package telemetry

import (
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/ttl"
)

const limiterKey = attribute.Key("cqlguard.limiter")

// limiters reports the decisions of Config.Limiters.
type limiters struct {
	list      []*ttl.Limiter
	decisions metric.Int64Observable
}

func newLimiters(set *instruments, list []*ttl.Limiter) limiters {
	l := limiters{decisions: set.total("cqlguard.limiter.decisions", "{decision}", "Attempts that a limiter allowed, denied or failed to decide.")}
	for _, limiter := range list {
		if !slices.Contains(l.list, limiter) {
			l.list = append(l.list, limiter)
		}
	}
	return l
}

func (l limiters) collect(o observer, _ *session.Stats) {
	for _, limiter := range l.list {
		stats := limiter.Stats()
		name := limiterKey.String(stats.Name)
		o.observe(l.decisions, int64(stats.Allowed), name, outcomeKey.String("allowed"))
		o.observe(l.decisions, int64(stats.Denied), name, outcomeKey.String("denied"))
		o.observe(l.decisions, int64(stats.Failed), name, outcomeKey.String("error"))
	}
}
