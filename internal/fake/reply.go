package fake

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/gocql/gocql"
)

// Reply is an answer to a [Request]. The zero value is [Void]. Its methods
// return changed copies, so one Reply can answer many requests at once.
type Reply struct {
	kind     replyKind
	delay    time.Duration
	warnings []string
	payload  map[string][]byte
	traceID  []byte
	yields   bool

	op   opcode // of a raw reply
	body []byte // of a raw reply, or the cells of encoded rows
	tail []byte // of an error: what follows the request's consistency level

	rows      []Row // not yet encoded
	rowCount  int
	columns   []Column   // if not the statement's
	statement *Statement // the one answered
	pageState []byte
}

type replyKind int

const (
	replyVoid replyKind = iota
	replyRows
	replyRaw
	replyNone
	replyHangUp
)

// Row holds one Go value per column, in any form that gocql.Marshal takes.
// A nil value is null.
type Row = []any

// Void is the reply to a plain write.
func Void() Reply { return Reply{} }

// NoReply leaves the request unanswered for ever.
func NoReply() Reply { return Reply{kind: replyNone} }

// HangUp closes the connection in place of a reply.
func HangUp() Reply { return Reply{kind: replyHangUp} }

// Rows is one page of rows, whatever page size was asked for. Values that do
// not fit the columns give the client a server error that says so.
func Rows(rows ...Row) Reply { return Reply{kind: replyRows, rows: rows, rowCount: len(rows)} }

// EncodedRows is [Rows] with the values marshalled once, for benchmarks.
// The columns must be those of the statement that it answers.
func EncodedRows(columns []Column, rows ...Row) (Reply, error) {
	if err := validateColumns(columns); err != nil {
		return Reply{}, fmt.Errorf("fake: %w", err)
	}
	cells, err := appendRows(nil, columns, rows)
	return Reply{kind: replyRows, body: cells, rowCount: len(rows)}, err
}

// Paged returns a handler that serves rows by the request's page size and
// state. As in Cassandra, a full page always says that more may follow.
func Paged(rows []Row) func(*Request) Reply {
	return func(r *Request) Reply {
		first := 0
		if len(r.PageState) > 0 {
			if len(r.PageState) != 4 || int64(binary.BigEndian.Uint32(r.PageState)) > int64(len(rows)) {
				return protocolError("Invalid value for the paging state")
			}
			first = int(binary.BigEndian.Uint32(r.PageState))
		}
		if r.PageSize <= 0 || r.PageSize > len(rows)-first {
			return Rows(rows[first:]...)
		}
		next := first + r.PageSize
		return Rows(rows[first:next]...).More(appendInt(nil, next))
	}
}

// SchemaChanged is the reply to DDL on a table, or on the keyspace if table
// is empty. It changes nothing itself: see [Cluster.SetTable].
func SchemaChanged(change Change, keyspace, table string) Reply {
	return raw(opResult, appendSchemaChange(appendInt(nil, resultSchemaChange), change, keyspace, table))
}

func raw(op opcode, body []byte) Reply { return Reply{kind: replyRaw, op: op, body: body} }

// More marks rows, even none, as a page that the given state continues.
func (r Reply) More(pageState []byte) Reply {
	r.pageState = pageState
	return r
}

// WithColumns gives rows other columns than were prepared, as the reply to a
// conditional write has. They are sent even if the client asked to skip them.
func (r Reply) WithColumns(columns ...Column) Reply {
	if err := validateColumns(columns); err != nil {
		return ServerError("fake: " + err.Error())
	}
	r.columns = columns
	return r
}

// Warn adds server warnings.
func (r Reply) Warn(warnings ...string) Reply {
	r.warnings = slices.Concat(r.warnings, warnings)
	return r
}

// WithPayload sets the custom payload, which must not change afterwards.
func (r Reply) WithPayload(payload map[string][]byte) Reply {
	r.payload = payload
	return r
}

// After delays the reply by d, on top of the node's latency. Other requests
// on the connection do not wait for it.
func (r Reply) After(d time.Duration) Reply {
	r.delay = d
	return r
}

func (r Reply) answering(request *Request) Reply {
	r.statement = request.statement
	return r
}

// Yielding makes r answer a batch only if no later statement has a reply of its
// own, as for a condition that holds.
func (r Reply) Yielding() Reply {
	r.yields = true
	return r
}

func (r Reply) isPlainVoid() bool {
	return r.kind == replyVoid && r.delay == 0 && r.warnings == nil && r.payload == nil
}

// appendFrame encodes the reply into b, which must be empty. The request is
// nil for frames that run no statement.
func (r Reply) appendFrame(b []byte, stream uint16, request *Request) []byte {
	op := opResult
	if r.kind == replyRaw {
		op = r.op
	}
	b = r.appendPreamble(b, stream, op)
	switch r.kind {
	case replyRows:
		frame, err := r.appendResult(b, request.SkipMetadata)
		if err != nil {
			return ServerError(err.Error()).appendFrame(b[:0], stream, request)
		}
		b = frame
	case replyRaw:
		b = append(b, r.body...)
		if r.tail != nil {
			level := gocql.One
			if request != nil {
				level = request.Consistency
			}
			b = append(appendShort(b, int(level)), r.tail...)
		}
	default:
		b = appendInt(b, resultVoid)
	}
	return endFrame(b)
}

// appendPreamble starts the frame, and adds what its flags announce.
func (r Reply) appendPreamble(b []byte, stream uint16, op opcode) []byte {
	const flags = 1 // their place in the header
	b = beginFrame(b, 0, stream, op)
	if r.traceID != nil {
		b[flags] |= frameTracing
		b = append(b, r.traceID...)
	}
	if len(r.warnings) > 0 {
		b[flags] |= frameWarnings
		b = appendStringList(b, r.warnings...)
	}
	if r.payload != nil {
		b[flags] |= frameCustomPayload
		b = appendBytesMap(b, r.payload)
	}
	return b
}

func (r Reply) appendResult(b []byte, skipMetadata bool) ([]byte, error) {
	columns, flags := r.statement.Columns, metadataGlobalTable
	if r.columns != nil {
		columns = r.columns
	} else if skipMetadata {
		flags = metadataOmitted
	}
	if len(r.pageState) > 0 {
		flags |= metadataMorePages
	}
	b = appendInt(appendInt(appendInt(b, resultRows), flags), len(columns))
	if flags&metadataMorePages != 0 {
		b = appendBytes(b, r.pageState)
	}
	if flags&metadataOmitted == 0 {
		b = r.statement.appendColumns(b, columns)
	}
	return appendRows(append(appendInt(b, r.rowCount), r.body...), columns, r.rows)
}

func appendRows(b []byte, columns []Column, rows []Row) ([]byte, error) {
	for _, row := range rows {
		if len(row) != len(columns) {
			return nil, fmt.Errorf("fake: a row has %d values for %d columns", len(row), len(columns))
		}
		for i, value := range row {
			cell, err := marshal(columns[i], value)
			if err != nil {
				return nil, err
			}
			b = appendBytes(b, cell)
		}
	}
	return b, nil
}

func marshal(column Column, value any) ([]byte, error) {
	if value == nil {
		return nil, nil
	}
	cell, err := gocql.Marshal(column.Type, value)
	if err != nil {
		return nil, fmt.Errorf("fake: column %q: %w", column.Name, err)
	}
	return cell, nil
}
