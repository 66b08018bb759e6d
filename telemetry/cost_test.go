package telemetry_test

import (
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/cqlguard/cqlguard/internal/testutil"
)

// Each figure includes the fake cluster's share, which is the same for all three.
func BenchmarkRead(b *testing.B) {
	for _, variant := range []struct {
		name    string
		sampler sdktrace.Sampler
	}{{"bare", nil}, {"metrics", sdktrace.NeverSample()}, {"metrics and spans", sdktrace.AlwaysSample()}} {
		b.Run(variant.name, func(b *testing.B) {
			s := testutil.Open(b, testutil.Config(testutil.Cluster(b, testutil.DCs("ORD"))))
			if variant.sampler != nil {
				k := newSDK()
				k.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSampler(variant.sampler), sdktrace.WithSyncer(tracetest.NewNoopExporter()))
				k.instrument(b, s)
			}
			b.ReportAllocs()
			var name string
			for b.Loop() {
				must(b, s.Query(testutil.ReadName, 1).Scan(b.Context(), &name))
			}
		})
	}
}
