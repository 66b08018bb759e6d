package telemetry

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// maxSeries bounds the label sets that name a keyspace or table, for a program
// may make up any number of those.
const maxSeries = 500

// durations records db.client.operation.duration.
type durations struct {
	histogram metric.Float64Histogram
	common    []attribute.KeyValue

	mu     sync.RWMutex // guards labels, and is never held while calling the histogram
	labels map[series][]metric.RecordOption
}

type series struct {
	subject
	failure
}

func newDurations(meter metric.Meter, common []attribute.KeyValue) (*durations, error) {
	histogram, err := meter.Float64Histogram("db.client.operation.duration",
		metric.WithUnit("s"), metric.WithDescription("Duration of database client operations."),
		metric.WithExplicitBucketBoundaries(0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10))
	return &durations{histogram: histogram, common: common, labels: make(map[series][]metric.RecordOption)}, err
}

func (d *durations) record(ctx context.Context, took time.Duration, s series) {
	d.histogram.Record(ctx, took.Seconds(), d.labelsOf(s)...)
}

func (d *durations) labelsOf(s series) []metric.RecordOption {
	d.mu.RLock()
	labels := d.labels[s]
	d.mu.RUnlock()
	if labels != nil {
		return labels
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	if d.labels[s] == nil && len(d.labels) >= maxSeries {
		s.keyspace, s.table = other, other // what is left comes from fixed sets
	}
	if d.labels[s] == nil {
		// A name may be a slice of a long statement, which it would keep alive.
		s.keyspace, s.table = strings.Clone(s.keyspace), strings.Clone(s.table)
		attrs := s.failure.appendTo(s.subject.appendTo(slices.Clone(d.common)))
		d.labels[s] = []metric.RecordOption{metric.WithAttributes(attrs...)}
	}
	return d.labels[s]
}
