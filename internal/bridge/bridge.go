// Package bridge gives compat/gocql what it needs of a session, and session does not export.
package bridge

import (
	"context"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/cluster"
	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/driver"
)

// Link is handed to session.Open in its context. The session then connects wherever gocql
// would, and lets other datacenters coordinate while the local one has no usable node.
type Link struct {
	// Open reads these, and each may be nil.
	HostFilter     gocql.HostFilter
	HostDialer     gocql.HostDialer
	StreamObserver gocql.StreamObserver

	// Open fills these in.
	Cluster *cluster.Manager
	// Fetch makes one call. It keeps neither of its arguments.
	Fetch func(context.Context, *Request, *Reply)
}

type linkKey struct{}

// With returns a context that carries link.
func With(ctx context.Context, link *Link) context.Context {
	return context.WithValue(ctx, linkKey{}, link)
}

// From returns the link that ctx carries, or nil.
func From(ctx context.Context) *Link {
	link, _ := ctx.Value(linkKey{}).(*Link)
	return link
}

// Request is a statement or a batch, with gocql's options. Whatever gocql would send is
// sent, so that it is the server that refuses a mistake.
type Request struct {
	Entry                    // unless it is a batch
	Batch   driver.BatchKind // zero for a statement
	Entries []Entry          // of a batch
	CAS     bool             // the caller wants the rows of the batch

	Consistency, Serial driver.Consistency
	NonIdempotent       bool
	Timestamp           int64 // in microseconds; zero takes the session's clock
	ServerTimestamp     bool
	PageSize            int // zero turns paging off
	PageState           []byte
	RoutingKey          []byte
	Payload             map[string][]byte
	Traced              bool

	OneAttempt    bool // it is a retry itself
	Timeout       time.Duration
	AgreementWait time.Duration // after a schema change
}

// Entry is a statement with its values.
type Entry struct {
	Text       string
	Values     []any
	Bind       driver.Binder // replaces Values
	Idempotent bool          // the caller's word; if false, it is inferred
}

// Reply is what came of a call.
type Reply struct {
	// Result is that of the attempt which served the call, or whose failure says most.
	Result driver.Result
	Served Attempt   // zero if Err is set
	Failed []Attempt // in the order that they ended

	Err             error // as package session reports it
	Unknown         bool  // an attempt that did not serve the call may have been applied
	Idempotent      bool  // set after a failure
	Timestamp       int64 // that a write was given
	Writes          bool
	Conditional     bool
	Keyspace, Table string
	Disagreement    error // a schema change was made, but not every node is known to have it
}

// Attempt is one request to one node.
type Attempt struct {
	Host    *gocql.HostInfo
	Began   time.Time
	Took    time.Duration
	Err     error
	Failure detect.Failure
	Unknown bool // it is a write that may have been applied
}
