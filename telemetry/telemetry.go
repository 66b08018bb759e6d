// Package telemetry reports a session to OpenTelemetry: a client span and a
// duration for each call, and metrics for the session's state, its hosts, the
// statements that fail, its health and its limiters.
//
// It exports no bound value, and no error's text, in which a server may have
// quoted one. It is a module of its own, so that programs which do not import it
// do not depend on OpenTelemetry.
package telemetry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/cqlguard/cqlguard/health"
	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/ttl"
)

const scope = "github.com/cqlguard/cqlguard/telemetry"

// Config says where telemetry goes. The zero value uses OpenTelemetry's global
// providers.
type Config struct {
	// TracerProvider gets the spans. The default is otel.GetTracerProvider().
	TracerProvider trace.TracerProvider
	// MeterProvider gets the metrics. The default is otel.GetMeterProvider().
	MeterProvider metric.MeterProvider
	// Health, if set, has its verdict reported as cqlguard.health.state.
	Health *health.Monitor
	// Limiters have their decisions reported as cqlguard.limiter.decisions, by
	// their Name. Those that share a name are added up.
	Limiters []*ttl.Limiter
	// Attributes go on every span and metric. Sessions that share a
	// MeterProvider need them, or their metrics are merged.
	Attributes []attribute.KeyValue
}

// Instrument reports s until stop is called, which may be done more than once.
// It starts no goroutine, and neither it nor a collection of metrics sends a
// query. The providers stay the caller's to flush and shut down.
func Instrument(s *session.Session, cfg Config) (stop func() error, err error) {
	if s == nil {
		return nil, errors.New("telemetry: the session is nil: pass the one from session.Open")
	}
	if slices.Contains(cfg.Limiters, nil) {
		return nil, errors.New("telemetry: Config.Limiters holds nil: pass those from ttl.NewLimiter")
	}
	if cfg.TracerProvider == nil {
		cfg.TracerProvider = otel.GetTracerProvider()
	}
	if cfg.MeterProvider == nil {
		cfg.MeterProvider = otel.GetMeterProvider()
	}
	common := slices.Clone(cfg.Attributes)
	meter := cfg.MeterProvider.Meter(scope, metric.WithSchemaURL(semconv.SchemaURL))
	spans := spans{cfg.TracerProvider.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL)), common}

	durations, err := newDurations(meter, common)
	if err != nil {
		return nil, fmt.Errorf("telemetry: Config.MeterProvider refused a metric: %w", err)
	}
	set := &instruments{meter: meter, common: common}
	state, hosts, statements, limiters := newState(set, cfg.Health), newHosts(set), newStatements(set), newLimiters(set, cfg.Limiters)
	registration, err := set.register(s, state.collect, hosts.collect, statements.collect, limiters.collect)
	if err != nil {
		return nil, fmt.Errorf("telemetry: Config.MeterProvider refused a metric: %w", err)
	}
	stopObserving := s.Observe(func(ctx context.Context, call session.Call) {
		hosts.record(call.Attempts)
		statements.record(&call)
		subject, failure := subjectOf(&call), classify(call.Err)
		// The span's context lets an exemplar lead from a slow bucket to its trace.
		durations.record(spans.record(ctx, &call, subject, failure), call.Took, series{subject, failure})
	})
	return sync.OnceValue(func() error {
		stopObserving()
		if err := registration.Unregister(); err != nil {
			return fmt.Errorf("telemetry: stop: %w", err)
		}
		return nil
	}), nil
}
