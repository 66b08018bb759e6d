package driver

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/codec"
	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/ring"
)

// MaxValueBytes is Cassandra's default limit on a frame. A larger one would hold
// up other callers' requests, only to be refused.
const MaxValueBytes = 16 << 20

// keptEntries is the longest batch whose buffers are kept for the next.
const keptEntries = 64

var (
	errBindAborted = errors.New("aborted while another attempt marshalled the values")
	errFrozen      = errors.New("the node has prepared other types than the values were marshalled for")
)

// Consistency is a level as the protocol numbers it.
type Consistency = gocql.Consistency

// The levels. The serial ones are also valid as the consistency of a read.
const (
	Any         = gocql.Any
	One         = gocql.One
	Two         = gocql.Two
	Three       = gocql.Three
	Quorum      = gocql.Quorum
	All         = gocql.All
	LocalQuorum = gocql.LocalQuorum
	EachQuorum  = gocql.EachQuorum
	LocalOne    = gocql.LocalOne
	Serial      = Consistency(gocql.Serial)
	LocalSerial = Consistency(gocql.LocalSerial)
)

// BatchKind is the kind of a batch, and zero for a single statement.
type BatchKind uint8

// The kinds of batch, numbered one higher than in the protocol.
const (
	Logged BatchKind = iota + 1
	Unlogged
	Counter
)

// Header is all of a request but its statements and their values.
type Header struct {
	Batch       BatchKind
	Consistency Consistency
	Serial      Consistency // zero unless the request is a lightweight transaction
	Timestamp   int64       // microseconds; zero takes the time of sending
	PageSize    int         // zero turns paging off
	PageState   []byte
	Layouts     *codec.Cache
	Catalog     *Catalog // set before Add; nil if schema changes do not matter

	ServerTimestamp bool   // send no timestamp, so that the coordinator takes its own
	RoutingKey      []byte // the partition key, for a statement whose values do not give it
	RangeToken      *int64 // a token of the range that the statement reads, if it reads one
	Payload         map[string][]byte
	Traced          bool
	// AsGocql sends what gocql would: values of any size, and unprepared those entries of a batch that have none.
	AsGocql bool

	// CountsForQuorum says that the result shows whether the datacenter has a quorum.
	CountsForQuorum bool
	// NonIdempotent is the caller's word that it must not be sent twice, whatever it looks like.
	NonIdempotent bool
	// Verify, if set, can veto each attempt once the values are bound.
	Verify func() error
}

// Request is what every attempt of one call sends. Fill it in, and from then on
// any number of attempts may use it at once.
type Request struct {
	Header
	entries []entry
	// forgotten says that a node had lost a prepared statement of the request. That is the
	// first sign of a table that was dropped and made anew, which the catalog may not know yet.
	forgotten atomic.Bool

	// mu guards the fields below, and each entry's values and boundTo. It is never
	// held while values are marshalled, because that runs the caller's code.
	mu       sync.Mutex
	encoding *entry        // the entry that an attempt is marshalling, if any
	encoded  chan struct{} // closed when it has finished; nil unless another attempt waits
	frozen   bool          // see Freeze
	refused  bool          // an attempt needed to marshal while frozen
}

type entry struct {
	statement       *Statement
	text            string // as it is prepared
	args            []any
	byName          bool   // args of one name are the same
	binder          Binder // gives the args, once their types are known
	forceIdempotent bool   // the caller says that it is idempotent
	values          *codec.Values
	boundTo         *preparedMetadata // what values were marshalled for; nil if they are not yet
}

// bytesLocked returns value i, or nil if the entry is not bound. The values of
// such an entry may be in the middle of being marshalled.
func (e *entry) bytesLocked(i int) []byte {
	if e.boundTo == nil {
		return nil
	}
	return e.values.Bytes(i)
}

// Binder gives a statement's values once it is prepared. It is never called twice at once.
type Binder = func(*gocql.QueryInfo) ([]any, error)

// Add appends a statement. forceIdempotent overrides the inference of its idempotence.
func (r *Request) Add(s *Statement, args []any, forceIdempotent bool) {
	r.AddValues(s, args, false, forceIdempotent)
}

// AddValues is Add for args that may have been found by name, one for each marker. Such
// args also suit a server that takes one value for a name that is used twice.
func (r *Request) AddValues(s *Statement, args []any, byName, forceIdempotent bool) {
	e := r.addEntry(s, forceIdempotent)
	e.args, e.byName = args, byName
	known := s.metadata.Load()
	if known == nil && r.sendsUnprepared(e) {
		known = s.updateMetadata(new(gocql.QueryInfo))
	}
	// With types that may be out of date, an error is left for an attempt to confirm.
	if known != nil && e.values.Encode(known.params, e.argsFor(known.params)) == nil {
		e.boundTo = known
	}
}

// AddWithBinder is Add for values that depend on their types.
func (r *Request) AddWithBinder(s *Statement, binder Binder, forceIdempotent bool) {
	r.addEntry(s, forceIdempotent).binder = binder
}

// Len counts the statements.
func (r *Request) Len() int { return len(r.entries) }

// Statement returns statement i.
func (r *Request) Statement(i int) *Statement { return r.entries[i].statement }

func (r *Request) sendsUnprepared(e *entry) bool {
	return r.AsGocql && r.Batch != 0 && len(e.args) == 0 && e.binder == nil && e.statement.Markers == 0
}

func (r *Request) addEntry(s *Statement, forceIdempotent bool) *entry {
	n := len(r.entries)
	if n < cap(r.entries) {
		r.entries = r.entries[:n+1] // keeps the buffers of an earlier use
	} else {
		r.entries = append(r.entries, entry{})
	}
	e := &r.entries[n]
	e.statement, e.forceIdempotent = s, forceIdempotent
	e.text = s.wireText(r.Catalog)
	if e.values == nil {
		e.values = new(codec.Values)
	}
	r.configure(e.values, n)
	return e
}

// configure tells values that they are those of entry i.
func (r *Request) configure(values *codec.Values, i int) {
	values.Cache, values.OnlyGocql, values.BatchEntry = r.Layouts, r.AsGocql, 0
	if r.Batch != 0 {
		values.BatchEntry = i + 1
	}
}

// Revise brings r up to date with its catalog, and reports whether any of its
// statements will be prepared anew. No attempt may be using r.
func (r *Request) Revise() (revised bool) {
	for i := range r.entries {
		e := &r.entries[i]
		if text := e.statement.wireText(r.Catalog); text != e.text {
			e.text, revised = text, true
		}
	}
	return revised
}

// Reset empties r for reuse, and lets go of the caller's memory.
func (r *Request) Reset() {
	for i := range r.entries {
		e := &r.entries[i]
		e.values.Reset()
		*e = entry{values: e.values}
	}
	if r.entries = r.entries[:0]; cap(r.entries) > keptEntries {
		r.entries = nil
	}
	r.Header = Header{}
	r.forgotten.Store(false)
}

// Route returns the first statement's keyspace and the token of its partition,
// if they are known. They are not before its first attempt on any host.
func (r *Request) Route() (keyspace string, token int64, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	e := &r.entries[0]
	if r.RangeToken != nil && e.statement.Keyspace != "" {
		return e.statement.Keyspace, *r.RangeToken, true
	}
	if e.boundTo == nil || len(e.boundTo.key) == 0 {
		if r.RoutingKey == nil || r.Catalog == nil {
			return "", 0, false
		}
		return cmp.Or(e.statement.Keyspace, r.Catalog.keyspace), ring.Token(r.RoutingKey), true
	}
	return e.boundTo.params[0].Keyspace, partitionToken(e.boundTo.key, e.values), true
}

func partitionToken(columns []int, values *codec.Values) int64 {
	if len(columns) == 1 {
		return ring.Token(values.Bytes(columns[0]))
	}
	key := make([]byte, 0, 128)
	for _, column := range columns {
		key = ring.AppendComponent(key, values.Bytes(column))
	}
	return ring.Token(key)
}

// Idempotent reports whether r is known to be safe to send twice. For a write that
// depends on its bind types, which are known by the time it is sent.
func (r *Request) Idempotent() bool {
	if r.NonIdempotent {
		return false
	}
	catalog := r.Catalog
	if r.forgotten.Load() {
		catalog = nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range r.entries {
		switch e := &r.entries[i]; {
		case e.forceIdempotent, !e.statement.Writes():
		case r.ServerTimestamp, r.Batch == Counter, e == r.encoding, !e.statement.idempotent(e.boundTo, catalog):
			return false
		}
	}
	return true
}

// Kind sorts r for the choice of a host. It does not lock r, and so may differ from
// Idempotent while a statement is being prepared. It must not decide on a retry.
func (r *Request) Kind() detect.Kind {
	kind := detect.Read
	for i := range r.entries {
		e := &r.entries[i]
		if !e.statement.Writes() {
			continue
		}
		known := e.statement.metadata.Load()
		if r.NonIdempotent || !e.forceIdempotent && (r.ServerTimestamp || r.Batch == Counter || !e.statement.idempotent(known, r.Catalog)) {
			return detect.NonIdempotentWrite
		}
		kind = detect.IdempotentWrite
	}
	return kind
}

// size is about how many bytes r takes on the wire, less the values not yet bound.
func (r *Request) size() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	const perFrame, perEntry, perValue = 64, 21, 4 // lengths, ids and options
	size := perFrame + len(r.PageState)
	for i := range r.entries {
		e := &r.entries[i]
		size += perEntry + perValue*len(e.args)
		if e.boundTo != nil {
			size += e.values.Size()
		}
	}
	return size
}

// Class is what is known of requests like r: those of its statement and level, and
// of about its size, length of batch and size of page. The size is known once the
// values are bound.
func (r *Request) Class() *detect.RequestClass {
	powerOfFour := func(n int) uint32 { return uint32(bits.Len(uint(n))+1) / 2 }
	key := 1 | uint32(r.Consistency)&0xF<<1 | uint32(r.Batch)<<5 |
		powerOfFour(len(r.entries)/2)<<8 | powerOfFour(r.size()/largeFrame)<<16 | powerOfFour(r.PageSize/64)<<24
	return r.entries[0].statement.classes.Of(key)
}

// check validates a request whose values are all bound, just before it is sent.
func (r *Request) check(size int) error {
	if size > MaxValueBytes && !r.AsGocql {
		err := fmt.Errorf("the values take %d bytes on the wire and the limit is %d: split them over several statements", size, MaxValueBytes)
		return &codec.BadValueError{Err: err}
	}
	if r.Verify != nil {
		return r.Verify()
	}
	return nil
}

// Identify writes what tells r apart from other queries: its text and values.
func (r *Request) Identify(w io.Writer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	field := func(b []byte) { _, _ = w.Write(append(binary.AppendUvarint(nil, uint64(len(b))), b...)) }
	e := &r.entries[0]
	field([]byte(e.statement.Text))
	for i := range e.args {
		field(e.bytesLocked(i))
	}
}
