package telemetry

import (
	"context"
	"net"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/cqlguard/cqlguard/session"
)

const (
	maxQueryText = 4096

	attemptEvent = "cqlguard.attempt"
	hedgeKey     = attribute.Key("cqlguard.attempt.hedge")
	tookKey      = attribute.Key("cqlguard.attempt.duration")
)

// spans turns finished calls into spans. Nothing runs inside a call that could
// be its span's child, so the span is made afterwards, with the call's own times.
type spans struct {
	tracer trace.Tracer
	common []attribute.KeyValue
}

// record returns the context of the call's span.
func (s spans) record(ctx context.Context, call *session.Call, subject subject, f failure) context.Context {
	// A sampler sees only what is given at the start.
	node := coordinator(call.Attempts)
	attrs := append(make([]attribute.KeyValue, 0, len(s.common)+7), s.common...)
	attrs = append(subject.appendTo(attrs), semconv.DBQueryText(queryText(call)))
	if node != nil {
		attrs = appendAddress(attrs, semconv.ServerAddressKey, semconv.ServerPortKey, node.Host)
	}
	ctx, span := s.tracer.Start(ctx, subject.spanName(),
		trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(call.Began), trace.WithAttributes(attrs...))
	if span.IsRecording() {
		span.SetAttributes(f.appendTo(details(call, node))...)
		addAttempts(span, call.Attempts)
		if call.Err != nil {
			span.SetStatus(codes.Error, f.errorType)
		}
	}
	span.End(trace.WithTimestamp(call.Began.Add(call.Took)))
	return ctx
}

// queryText joins a batch's statements unless they are all the same.
func queryText(call *session.Call) string {
	if !slices.ContainsFunc(call.Entries, func(e session.BatchEntry) bool { return e.Statement != call.Statement }) {
		return clip(call.Statement, maxQueryText)
	}
	var text strings.Builder
	for i := 0; i < len(call.Entries) && text.Len() < maxQueryText; i++ {
		if i > 0 {
			text.WriteString("; ")
		}
		text.WriteString(clip(call.Entries[i].Statement, maxQueryText))
	}
	return clip(text.String(), maxQueryText)
}

// coordinator is the attempt that was served, or else the last to end, or nil.
func coordinator(attempts []session.Attempt) *session.Attempt {
	for i := range attempts {
		if attempts[i].Err == nil || i == len(attempts)-1 {
			return &attempts[i]
		}
	}
	return nil
}

func details(call *session.Call, node *session.Attempt) []attribute.KeyValue {
	hedges := 0
	for _, attempt := range call.Attempts {
		if attempt.Hedge {
			hedges++
		}
	}
	attrs := append(make([]attribute.KeyValue, 0, 8),
		semconv.CassandraConsistencyLevelKey.String(strings.ToLower(call.Consistency.String())),
		semconv.CassandraSpeculativeExecutionCount(hedges))
	if call.BatchSize > 1 { // the conventions do not count one statement as a batch
		attrs = append(attrs, semconv.DBOperationBatchSize(call.BatchSize))
	}
	if node != nil {
		attrs = appendNode(attrs, node)
	}
	return attrs
}

func addAttempts(span trace.Span, attempts []session.Attempt) {
	attempts = slices.Clone(attempts) // other observers share them
	slices.SortStableFunc(attempts, func(a, b session.Attempt) int { return a.Began.Compare(b.Began) })
	for _, attempt := range attempts {
		attrs := append(make([]attribute.KeyValue, 0, 7), hedgeKey.Bool(attempt.Hedge), tookKey.Float64(attempt.Took.Seconds()))
		attrs = classifyAttempt(attempt.Err).appendTo(appendNode(attrs, &attempt))
		span.AddEvent(attemptEvent, trace.WithTimestamp(attempt.Began), trace.WithAttributes(attrs...))
	}
}

func appendNode(attrs []attribute.KeyValue, attempt *session.Attempt) []attribute.KeyValue {
	attrs = appendIfSet(attrs, semconv.CassandraCoordinatorDCKey, attempt.DC)
	return appendAddress(attrs, semconv.NetworkPeerAddressKey, semconv.NetworkPeerPortKey, attempt.Host)
}

func appendAddress(attrs []attribute.KeyValue, hostKey, portKey attribute.Key, address string) []attribute.KeyValue {
	host, portText, _ := net.SplitHostPort(address)
	port, err := strconv.Atoi(portText)
	if err != nil {
		return append(attrs, hostKey.String(address))
	}
	return append(attrs, hostKey.String(host), portKey.Int(port))
}
