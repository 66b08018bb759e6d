package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/cluster"
)

const (
	traceTimeout   = 10 * time.Second
	tracePoll      = 100 * time.Millisecond
	maxTraceEvents = 10_000

	// The column "parameters" is left alone, because it holds the bound values.
	selectTrace       = "SELECT coordinator, started_at, duration FROM system_traces.sessions WHERE session_id = ?"
	selectTraceEvents = "SELECT source, source_elapsed, thread, activity FROM system_traces.events WHERE session_id = ? LIMIT ?"
)

// Trace is the server's record of how it ran one request. See [Query.Trace].
type Trace struct {
	Coordinator string // its IP address
	Began       time.Time
	Duration    time.Duration // on the coordinator
	Events      []TraceEvent  // the first 10,000, in order of the nodes' clocks
	Truncated   bool          // there were more events
}

// TraceEvent is one step of a [Trace].
type TraceEvent struct {
	Source   string        // the IP address of the node that took it
	Elapsed  time.Duration // since that node first saw the request
	Thread   string
	Activity string // in the server's words, which may quote the statement and its keys
}

// ReadTrace returns the trace with the given id. Nodes write a trace after they have
// answered, so it waits until the coordinator has finished it and two reads 100 ms
// apart find as many events. A replica that is later still has its events left out.
//
// If ctx has no deadline it gives up after 10 s, with [ErrOperationTimedOut]. So it
// does for an id that is unknown, which cannot be told from one not yet written.
func (s *Session) ReadTrace(ctx context.Context, id gocql.UUID) (Trace, error) {
	bounded, cancel := s.boundWait(ctx, traceTimeout)
	defer cancel()
	for seen := -1; ; {
		trace, finished, err := s.readTraceOnce(bounded, id)
		switch {
		case err != nil && !errors.Is(err, context.DeadlineExceeded) && bounded.Err() == nil:
			return Trace{}, err
		case err != nil, !finished:
		case len(trace.Events) == seen:
			return trace, nil
		default:
			seen = len(trace.Events)
		}
		if !cluster.Sleep(bounded, tracePoll) {
			return Trace{}, s.waitEnded(ctx, "trace "+id.String(),
				errors.New("it is not complete in system_traces: wait longer, or trace the query again, as traces expire and busy nodes drop them"))
		}
	}
}

// readTraceOnce reads at ONE, because system_traces may have no replica in the local datacenter.
func (s *Session) readTraceOnce(ctx context.Context, id gocql.UUID) (trace Trace, finished bool, err error) {
	var micros *int // null until the coordinator has finished
	err = s.Query(selectTrace, id).Consistency(OneReplica).Scan(ctx, &trace.Coordinator, &trace.Began, &micros)
	switch {
	case errors.Is(err, ErrNotFound):
		return trace, false, nil
	case err != nil, micros == nil, trace.Began.IsZero(): // its start and its end are separate writes
		return trace, false, err
	}
	trace.Duration = time.Duration(*micros) * time.Microsecond

	rows, err := s.Query(selectTraceEvents, id, maxTraceEvents+1).Consistency(OneReplica).Rows(ctx)
	if err != nil {
		return trace, false, err
	}
	defer rows.Close()
	for rows.Next() {
		if trace.Truncated = len(trace.Events) == maxTraceEvents; trace.Truncated {
			break
		}
		var event TraceEvent
		var elapsed int
		if err := rows.Scan(&event.Source, &elapsed, &event.Thread, &event.Activity); err != nil {
			return trace, false, fmt.Errorf("trace %v: %w", id, err)
		}
		event.Elapsed = time.Duration(elapsed) * time.Microsecond
		trace.Events = append(trace.Events, event)
	}
	return trace, true, rows.Err()
}

// reportTrace gives a traced query the id of the call that has just ended.
func (c *cursor) reportTrace() {
	if c.query.trace == nil {
		return
	}
	id := c.runner.Answer.Reply.TraceID()
	if id == nil {
		id = c.failedTrace
	}
	if id, err := gocql.UUIDFromBytes(id); err == nil {
		(*c.query.trace)(id)
	}
}
