package fake

import (
	"fmt"

	"github.com/gocql/gocql"
)

// Kind says what sort of statement a [Request] runs.
type Kind int

// The kinds of request.
const (
	Scripted Kind = iota // given to [Cluster.Script]
	Probe                // an unscripted read of one partition of a declared table, with LIMIT 1
	System               // an unscripted read of a system table
)

// BatchKind is the sort of BATCH frame in which a [Request] came.
type BatchKind int

// The kinds of batch.
const (
	NoBatch BatchKind = iota
	LoggedBatch
	UnloggedBatch
	CounterBatch
)

// Request is one execution of a statement. It may be kept, but not changed.
type Request struct {
	Node         *Node
	Kind         Kind
	CQL          string // with white space folded
	Values       []Value
	Consistency  gocql.Consistency
	Serial       gocql.SerialConsistency // 0 if not sent
	Timestamp    int64                   // microseconds; 0 if not sent
	PageSize     int                     // 0 if not sent
	PageState    []byte
	SkipMetadata bool
	Payload      map[string][]byte // the custom payload; nil if not sent
	TraceID      []byte            // what the reply will carry; nil unless tracing was asked for

	Batch                 BatchKind
	BatchIndex, BatchSize int // this statement's place in its batch

	statement *Statement
}

// Value is a bound value as it came over the wire.
type Value struct {
	Bytes       []byte
	Null, Unset bool
	Name        string // if the values were sent with names
}

// Scan decodes the first len(dest) values by the types of [Statement.Params].
// It skips nil destinations and unset values.
func (r *Request) Scan(dest ...any) error {
	if len(dest) > len(r.Values) {
		return fmt.Errorf("fake: %d destinations for %d values", len(dest), len(r.Values))
	}
	for i, d := range dest {
		if d == nil || r.Values[i].Unset {
			continue
		}
		param := r.statement.Params[i]
		if err := gocql.Unmarshal(param.Type, r.Values[i].Bytes, d); err != nil {
			return fmt.Errorf("fake: parameter %q: %w", param.Name, err)
		}
	}
	return nil
}
