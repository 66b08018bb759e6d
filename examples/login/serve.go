package main

import (
	"context"
	"errors"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/health"
	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/telemetry"
)

// serve wires the service together, and runs it until ctx ends. The deferred calls
// take it apart in reverse, so the session outlasts the last request.
func serve(ctx context.Context, cfg config, log *zap.Logger) (err error) {
	cfg.cassandra.Lazy = true // during an outage, start unready instead of crashing
	cfg.cassandra.ProbeTable = "accounts"
	s, err := session.Open(ctx, cfg.cassandra)
	if err != nil {
		return err
	}
	defer s.Close()
	monitor, err := health.New(s, health.Config{Group: cfg.group, Logger: log})
	if err != nil {
		return err
	}
	defer monitor.Close()
	lockout, limiters, err := newLockout(s)
	if err != nil {
		return err
	}

	registry := prometheus.NewRegistry()
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return err
	}
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter))
	stopTelemetry, err := telemetry.Instrument(s, telemetry.Config{MeterProvider: meters, Health: monitor, Limiters: limiters})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stopTelemetry()) }()

	a, err := newAPI(s, lockout, cfg.proxy, meters.Meter("login"), log)
	if err != nil {
		return err
	}
	public := a.routes()
	public.Handle("/readyz", monitor.Ready())

	// These speak for one process and reveal addresses, so they get a port of their own.
	admin := http.NewServeMux()
	admin.Handle("/livez", monitor.Live())
	admin.Handle("/status", monitor.Status())
	admin.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))

	return process{cfg, log, s, monitor}.run(ctx, public, admin)
}
