package telemetry_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	promclient "github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/cqlguard/cqlguard/health"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/session/sessiontest"
	"github.com/cqlguard/cqlguard/telemetry"
)

func TestPrometheusScrape(t *testing.T) {
	registry := promclient.NewPedanticRegistry()
	exporter, err := prometheus.New(prometheus.WithRegisterer(registry), prometheus.WithoutScopeInfo())
	must(t, err)
	server := httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{EnableOpenMetrics: true}))
	defer server.Close()

	db, k := sessiontest.New(t, schema), newSDK()
	s := db.Session()
	k.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter))
	k.Health, err = health.New(s, health.Config{})
	must(t, err)
	defer k.Health.Close()
	k.Health.Drain()
	k.instrument(t, s)
	db.On(testutil.WriteName, sessiontest.Fail(session.ErrOutcomeUnknown), sessiontest.Reply{})
	for i := range 3 {
		testutil.Equal(t, "failed", s.Query(testutil.WriteName, 1, "ada").Exec(t.Context()) != nil, i == 0)
	}

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
	must(t, err)
	request.Header.Set("Accept", "application/openmetrics-text")
	response, err := server.Client().Do(request)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	const labels = `{db_collection_name="users",db_namespace="app",db_operation_name="INSERT",`
	contains(t, string(body),
		"db_client_operation_duration_seconds_count"+labels+`db_system_name="cassandra"} 2`,
		"db_client_operation_duration_seconds_count"+labels+`db_response_status_code="4352",db_system_name="cassandra",error_type="outcome_unknown"} 1`,
		`le="0.001"`, `span_id="`+k.spans.Ended()[0].SpanContext().SpanID().String(),
		"cqlguard_retries_total 0", "cqlguard_hedges_total 0", "cqlguard_ejections_total 0", "cqlguard_rebuilds_total 0",
		"cqlguard_failovers_total 0", "cqlguard_warnings_total 0", "cqlguard_calls_active 0",
		"cqlguard_calls_limit ", "cqlguard_calls_waiting 0", "cqlguard_calls_shed_total 0",
		`cqlguard_dc_active{cqlguard_dc="dc1"} 1`, `cqlguard_dc_available{cqlguard_dc="dc1"} 1`,
		`cqlguard_hosts{cqlguard_dc="dc1",cqlguard_state="down"} 0`,
		`cqlguard_health_state{cqlguard_state="draining"} 1`, `cqlguard_health_state{cqlguard_state="healthy"} 0`)
}

func TestMetricsFollowTheClusterThroughItsFailures(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		c, k := testutil.Cluster(t, testutil.DCs("ORD", "DFW")), newSDK()
		cfg := testutil.Config(c)
		cfg.Failover.DCs = []string{"DFW"}
		s := testutil.Open(t, cfg)
		var err error
		k.Health, err = health.New(s, health.Config{})
		must(t, err)
		defer k.Health.Close()
		k.instrument(t, s)

		time.Sleep(5 * time.Second)
		k.expect(t, map[string]int64{
			"cqlguard.dc.active cqlguard.dc=ORD": 1, "cqlguard.dc.active cqlguard.dc=DFW": 0, "cqlguard.ejections": 0,
			"cqlguard.hosts cqlguard.dc=ORD cqlguard.state=up": 3, "cqlguard.health.state cqlguard.state=healthy": 1,
		})

		c.Nodes("ORD")[0].Stop()
		time.Sleep(5 * time.Second)
		k.expect(t, map[string]int64{
			"cqlguard.ejections": 1, "cqlguard.rebuilds": 0, "cqlguard.failovers": 0,
			"cqlguard.hosts cqlguard.dc=ORD cqlguard.state=up": 2, "cqlguard.hosts cqlguard.dc=ORD cqlguard.state=down": 1,
		})

		for _, n := range c.Nodes("ORD") {
			n.Stop()
		}
		time.Sleep(5 * time.Second)
		k.expect(t, map[string]int64{
			"cqlguard.failovers": 1, "cqlguard.dc.active cqlguard.dc=ORD": 0, "cqlguard.dc.active cqlguard.dc=DFW": 1,
			"cqlguard.dc.available cqlguard.dc=ORD": 0, "cqlguard.dc.available cqlguard.dc=DFW": 1,
			"cqlguard.health.state cqlguard.state=healthy": 0, "cqlguard.health.state cqlguard.state=degraded": 1,
		})

		for _, n := range c.Nodes("DFW") {
			n.Stop()
		}
		time.Sleep(5 * time.Second)
		k.expect(t, map[string]int64{"cqlguard.health.state cqlguard.state=unhealthy": 1})
		for _, n := range c.Nodes() {
			must(t, n.Start())
		}
		time.Sleep(5 * time.Second)
		rebuilds := int64(s.Stats().Rebuilds)
		testutil.Equal(t, "rebuilt", rebuilds > 0, true)
		k.expect(t, map[string]int64{"cqlguard.rebuilds": rebuilds})
	})
}

func TestMadeUpTablesCannotGrowTheLabelSets(t *testing.T) {
	c, k := testutil.Cluster(t, testutil.DCs("ORD")), newSDK()
	s := testutil.Open(t, testutil.Config(c))
	k.instrument(t, s)
	must(t, s.Query(testutil.ReadName, 1).Exec(t.Context()))
	var callers sync.WaitGroup
	for caller := range 4 {
		callers.Go(func() {
			for i := range 200 {
				if err := s.Query(fmt.Sprintf("SELECT * FROM k%d.t%d", caller, i)).Exec(t.Context()); !errors.Is(err, session.ErrInvalidQuery) {
					t.Error(err)
				}
			}
		})
	}
	callers.Wait()
	must(t, s.Query(testutil.ReadName, 1).Exec(t.Context()))

	series := 0
	for name := range k.collect(t) {
		if strings.HasPrefix(name, "db.client.operation.duration") {
			series++
		}
	}
	testutil.Equal(t, "series", series, 501)
	k.expect(t, map[string]int64{
		"db.client.operation.duration db.collection.name=users db.namespace=app db.operation.name=SELECT db.system.name=cassandra": 2,
		"db.client.operation.duration db.collection.name=_OTHER db.namespace=_OTHER db.operation.name=SELECT " +
			"db.response.status_code=8704 db.system.name=cassandra error.type=invalid_query": 301,
	})
}

func TestSessionsAreToldApartAndStoppedAlone(t *testing.T) {
	db, k := sessiontest.New(t, schema), newSDK()
	db.On(testutil.ReadName)
	a, b := db.Session(), testutil.Open(t, db.Config())
	k.Attributes = []attribute.KeyValue{attribute.String("pool", "a")}
	stopA := k.instrument(t, a)
	k.Attributes[0] = attribute.String("pool", "b")
	k.instrument(t, b)
	must(t, a.Query(testutil.ReadName, 1).Exec(t.Context()))
	contains(t, formatAttrs(k.lastSpan().Attributes()), "pool=a")
	k.expect(t, map[string]int64{"cqlguard.retries pool=a": 0, "cqlguard.retries pool=b": 0})

	must(t, stopA())
	must(t, a.Query(testutil.ReadName, 1).Exec(t.Context()))
	testutil.Equal(t, "spans", len(k.spans.Ended()), 1)
	_, reported := k.collect(t)["cqlguard.retries pool=a"]
	testutil.Equal(t, "reported after stop", reported, false)
	k.expect(t, map[string]int64{
		"cqlguard.retries pool=b": 0,
		"db.client.operation.duration db.collection.name=users db.namespace=app db.operation.name=SELECT db.system.name=cassandra pool=a": 1,
	})
}

var errRefused = errors.New("refused")

type refusingProvider struct{ noop.MeterProvider }

func (refusingProvider) Meter(string, ...metric.MeterOption) metric.Meter { return refusingMeter{} }

type refusingMeter struct{ noop.Meter }

func (refusingMeter) RegisterCallback(metric.Callback, ...metric.Observable) (metric.Registration, error) {
	return nil, errRefused
}

func TestConfig(t *testing.T) {
	_, err := telemetry.Instrument(nil, telemetry.Config{})
	contains(t, fmt.Sprint(err), "the session is nil")

	db, k := sessiontest.New(t, schema), newSDK()
	db.On(testutil.ReadName)
	k.MeterProvider = refusingProvider{}
	_, err = telemetry.Instrument(db.Session(), k.Config)
	testutil.Equal(t, "refused", errors.Is(err, errRefused), true)

	new(sdk).instrument(t, db.Session()) // the global providers
	must(t, db.Session().Query(testutil.ReadName, 1).Exec(t.Context()))
	testutil.Equal(t, "spans of the refused attempt", len(k.spans.Ended()), 0)
}

func TestCallsInFlightAndWarningsAreCounted(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		c, k := testutil.Cluster(t, testutil.DCs("ORD")), newSDK()
		s := testutil.Open(t, testutil.Config(c))
		k.instrument(t, s)
		answerOnce(c, fake.Void().Warn("one", "two").After(2*time.Millisecond))
		var caller sync.WaitGroup
		caller.Go(func() { testutil.Equal(t, "error", s.Query(testutil.WriteName, 1, "ada").Exec(t.Context()), nil) })
		time.Sleep(time.Millisecond)
		k.expect(t, map[string]int64{"cqlguard.calls.active": 1, "cqlguard.warnings": 0})
		caller.Wait()
		k.expect(t, map[string]int64{"cqlguard.calls.active": 0, "cqlguard.warnings": 2})
	})
}
