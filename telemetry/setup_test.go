package telemetry_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/leakcheck"
	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/telemetry"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }

const schema = "CREATE TABLE app.users (id int PRIMARY KEY, name text)"

var must = testutil.Must

// sdk is the real SDK, exporting to memory.
type sdk struct {
	telemetry.Config
	spans  *tracetest.SpanRecorder
	reader *sdkmetric.ManualReader
}

func newSDK() *sdk {
	k := &sdk{spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
	k.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(k.spans))
	k.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(k.reader))
	return k
}

func (k *sdk) instrument(t testing.TB, s *session.Session) (stop func() error) {
	t.Helper()
	stop, err := telemetry.Instrument(s, k.Config)
	must(t, err)
	t.Cleanup(func() { must(t, stop()) })
	return stop
}

func (k *sdk) lastSpan() sdktrace.ReadOnlySpan {
	ended := k.spans.Ended()
	return ended[len(ended)-1]
}

// collect gives each series' value, or a histogram's count, by name and labels.
func (k *sdk) collect(t *testing.T) map[string]int64 {
	t.Helper()
	var collected metricdata.ResourceMetrics
	must(t, k.reader.Collect(context.Background(), &collected))
	values := make(map[string]int64)
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			name := func(labels attribute.Set) string {
				return strings.TrimSpace(m.Name + " " + formatAttrs(labels.ToSlice()))
			}
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, point := range data.DataPoints {
					values[name(point.Attributes)] = point.Value
				}
			case metricdata.Histogram[float64]:
				for _, point := range data.DataPoints {
					values[name(point.Attributes)] = int64(point.Count)
				}
			}
		}
	}
	return values
}

func (k *sdk) expect(t *testing.T, want map[string]int64) {
	t.Helper()
	got := k.collect(t)
	for name, value := range want {
		if have, ok := got[name]; !ok || have != value {
			t.Errorf("want %s at %d in %v", name, value, got)
		}
	}
}

// formatAttrs lists attributes in the order of their keys.
func formatAttrs(attrs []attribute.KeyValue) string {
	var words []string
	set := attribute.NewSet(attrs...)
	for _, attr := range set.ToSlice() {
		words = append(words, fmt.Sprint(attr.Key, "=", attr.Value.AsInterface()))
	}
	return strings.Join(words, " ")
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}

// answerOnce has whichever node gets the next statement give it reply.
func answerOnce(c *fake.Cluster, reply fake.Reply) {
	var used atomic.Bool
	for _, n := range c.Nodes() {
		n.Intercept(func(r *fake.Request) (fake.Reply, bool) { return reply, r.Kind == fake.Scripted && !used.Swap(true) })
	}
}
