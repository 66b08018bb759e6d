package telemetry_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/session/sessiontest"
)

func TestACallIsOneClientSpanUnderItsCaller(t *testing.T) {
	db, k := sessiontest.New(t, schema), newSDK()
	s := db.Session()
	k.instrument(t, s)
	db.On("SELECT users")
	db.On("INSERT users")

	ctx, parent := k.TracerProvider.Tracer("app").Start(t.Context(), "request")
	defer parent.End()
	must(t, s.Query("SELECT * FROM users WHERE id = ? AND name = 'hunter2'", 1).Exec(ctx))
	testutil.Equal(t, "spans", len(k.spans.Ended()), 1)
	span := k.lastSpan()
	testutil.Equal(t, "name", span.Name(), "SELECT users")
	testutil.Equal(t, "kind", span.SpanKind(), trace.SpanKindClient)
	testutil.Equal(t, "parent", span.Parent().SpanID(), parent.SpanContext().SpanID())
	testutil.Equal(t, "status", span.Status(), sdktrace.Status{})
	testutil.Equal(t, "attributes", formatAttrs(span.Attributes()),
		"cassandra.consistency.level=local_quorum cassandra.coordinator.dc=dc1 cassandra.speculative_execution.count=0 "+
			"db.collection.name=users db.namespace=app db.operation.name=SELECT db.query.text=SELECT * FROM users WHERE id = ? AND name = ? "+
			"db.system.name=cassandra network.peer.address=127.0.1.1 network.peer.port=9042 server.address=127.0.1.1 server.port=9042")

	must(t, s.Query(`SELECT name AS "x`+strings.Repeat("é", 5000)+`" FROM users`).Exec(ctx))
	if text := formatAttrs(k.lastSpan().Attributes()); len(text) > 5000 || !utf8.ValidString(text) {
		t.Errorf("a long statement is not cut cleanly: %d bytes", len(text))
	}
}

func TestAttemptsAreEvents(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		c, k := testutil.Cluster(t, testutil.DCs("ORD")), newSDK()
		s := testutil.Open(t, testutil.Config(c))
		k.instrument(t, s)
		time.Sleep(time.Second)
		run := func(first fake.Reply) (sdktrace.ReadOnlySpan, []sdktrace.Event) {
			answerOnce(c, first)
			began := time.Now()
			must(t, s.Query(testutil.WriteName, 1, "ada").Exec(t.Context()))
			span, events := k.lastSpan(), k.lastSpan().Events()
			if len(events) != 2 || !span.StartTime().Equal(began) || !span.EndTime().Equal(time.Now()) || !events[1].Time.After(began) {
				t.Fatalf("from %v to %v with events %v", span.StartTime(), span.EndTime(), events)
			}
			testutil.Equal(t, "status", span.Status().Code, codes.Unset)
			_, winner, _ := strings.Cut(formatAttrs(events[1].Attributes), "network.peer")
			contains(t, formatAttrs(span.Attributes()), "network.peer"+winner)
			return span, events
		}

		_, events := run(fake.WriteTimeout(1, 2, "SIMPLE").After(2 * time.Millisecond))
		contains(t, events[0].Name+" "+formatAttrs(events[0].Attributes), "cqlguard.attempt cassandra.coordinator.dc=ORD "+
			"cqlguard.attempt.duration=0.002 cqlguard.attempt.hedge=false db.response.status_code=4352 error.type=4352 network.peer.address=127.0.1.")
		contains(t, formatAttrs(events[1].Attributes), "hedge=false network.peer")

		span, events := run(fake.NoReply())
		contains(t, formatAttrs(span.Attributes()), "cassandra.speculative_execution.count=1")
		contains(t, formatAttrs(events[0].Attributes), "hedge=false error.type=no_answer")
		contains(t, formatAttrs(events[1].Attributes), "hedge=true network.peer")
		k.expect(t, map[string]int64{"cqlguard.retries": 1, "cqlguard.hedges": 1})
	})
}

func TestFailuresAreNamedFromAFixedSet(t *testing.T) {
	db, k := sessiontest.New(t, schema), newSDK()
	s := db.Session()
	k.instrument(t, s)
	read, write := s.Query(testutil.ReadName, 1), s.Query(testutil.WriteName, 1, "ada")
	expect := func(ctx context.Context, q session.Query, errorType, statusCode string) {
		t.Helper()
		if q.Exec(ctx) == nil {
			t.Fatal("the call did not fail")
		}
		testutil.Equal(t, "status", k.lastSpan().Status(), sdktrace.Status{Code: codes.Error, Description: errorType})
		got := make(map[string]string)
		for _, attr := range k.lastSpan().Attributes() {
			got[string(attr.Key)] = attr.Value.AsString()
		}
		testutil.Equal(t, "error", [2]string{got["error.type"], got["db.response.status_code"]}, [2]string{errorType, statusCode})
	}
	db.On(testutil.WriteName, sessiontest.Fail(session.ErrOutcomeUnknown))
	db.On(testutil.ReadName, sessiontest.Fail(session.ErrOperationTimedOut), sessiontest.Fail(session.ErrNoHostAvailable),
		sessiontest.Fail(session.ErrTombstones), sessiontest.Fail(session.ErrInvalidQuery))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()

	expect(t.Context(), write, "outcome_unknown", "4352")
	expect(t.Context(), read, "timeout", "4608")
	expect(t.Context(), read, "no_host_available", "4097")
	expect(t.Context(), read, "tombstones", "4864")
	expect(t.Context(), read, "invalid_query", "8704")
	expect(cancelled, read, "canceled", "")
	s.Close()
	expect(t.Context(), read, "closed", "")
}

// The session cannot take so short a value out of a server's message.
func TestAValueThatTheServerQuotesIsNotExported(t *testing.T) {
	const secret = "§!"
	c, k := testutil.Cluster(t, testutil.DCs("ORD")), newSDK()
	cfg := testutil.Config(c)
	cfg.Hedge.Off = true
	s := testutil.Open(t, cfg)
	k.instrument(t, s)
	answerOnce(c, fake.Invalid("cannot store "+secret))
	contains(t, fmt.Sprint(s.Query(testutil.WriteName, 1, secret).Exec(t.Context())), secret)

	span := k.lastSpan()
	exported := fmt.Sprint(span.Name(), span.Status(), formatAttrs(span.Attributes()), k.collect(t))
	for _, event := range span.Events() {
		exported += formatAttrs(event.Attributes)
	}
	if strings.Contains(exported, secret) {
		t.Errorf("the value is in %s", exported)
	}
}
