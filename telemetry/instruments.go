package telemetry

import (
	"context"
	"errors"
	"slices"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/cqlguard/cqlguard/session"
)

// instruments makes the metrics that are read from memory when they are collected.
type instruments struct {
	meter  metric.Meter
	common []attribute.KeyValue
	all    []metric.Observable
	errs   []error // reported by register
}

func (in *instruments) total(name, unit, description string) metric.Int64Observable {
	made, err := in.meter.Int64ObservableCounter(name, metric.WithUnit(unit), metric.WithDescription(description))
	in.keep(made, err)
	return made
}

func (in *instruments) level(name, unit, description string) metric.Int64Observable {
	made, err := in.meter.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(description))
	in.keep(made, err)
	return made
}

func (in *instruments) seconds(name, description string) metric.Float64Observable {
	made, err := in.meter.Float64ObservableGauge(name, metric.WithUnit("s"), metric.WithDescription(description))
	in.keep(made, err)
	return made
}

func (in *instruments) keep(made metric.Observable, err error) {
	in.all, in.errs = append(in.all, made), append(in.errs, err)
}

// register has each collection show one snapshot of s to the collectors. Collections
// take turns, so a collector needs no lock against itself and never sees an older snapshot.
func (in *instruments) register(s *session.Session, collectors ...func(observer, *session.Stats)) (metric.Registration, error) {
	if err := errors.Join(in.errs...); err != nil {
		return nil, err
	}
	var turn sync.Mutex
	return in.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		turn.Lock()
		defer turn.Unlock()
		stats := s.Stats()
		for _, collect := range collectors {
			collect(observer{o, in.common}, &stats)
		}
		return nil
	}, in.all...)
}

// observer adds Config.Attributes to what it observes.
type observer struct {
	to     metric.Observer
	common []attribute.KeyValue
}

func (o observer) observe(instrument metric.Int64Observable, value int64, attrs ...attribute.KeyValue) {
	o.to.ObserveInt64(instrument, value, metric.WithAttributes(slices.Concat(o.common, attrs)...))
}

func (o observer) observeFloat(instrument metric.Float64Observable, value float64, attrs ...attribute.KeyValue) {
	o.to.ObserveFloat64(instrument, value, metric.WithAttributes(slices.Concat(o.common, attrs)...))
}
