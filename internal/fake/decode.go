package fake

import (
	"cmp"
	"fmt"

	"github.com/gocql/gocql"
)

// call is a decoded request frame. Decoding counts and records it but changes
// nothing else, because a silent node decodes too.
type call struct {
	op     opcode
	stream uint16
	size   int // of the body

	traceID  []byte     // nil unless tracing was asked for
	refusal  *Reply     // the error, if the frame cannot be run
	requests []*Request // QUERY, EXECUTE, BATCH
	text     *parsed    // PREPARE, and a QUERY that is a USE
	token    []byte     // AUTH_RESPONSE
	events   eventType  // REGISTER
}

func (c *conn) decode(op opcode, flags byte, body []byte) call {
	if flags&frameCompressed != 0 {
		return call{op: op, refusal: ref(protocolError("Compression is not supported"))}
	}
	d := &decoder{rest: body}
	var payload map[string][]byte
	if flags&frameCustomPayload != 0 {
		payload = d.bytesMap()
	}
	call := call{op: op}
	if flags&frameTracing != 0 { // as in Cassandra, a PREPARE has a trace of its own
		call.traceID = gocql.TimeUUID().Bytes()
	}
	switch op {
	case opOptions, opStartup:
	case opAuthResponse:
		call.token = d.value().Bytes
	case opRegister:
		for range d.count() {
			call.events |= eventTypeNamed(string(d.shortBytes()))
		}
	case opPrepare:
		c.node.counters.prepares.Add(1)
		call.text = parse(d.longString(), *c.keyspace.Load())
	case opQuery:
		text := parse(d.longString(), *c.keyspace.Load())
		if text.use != "" {
			call.text = text
			break
		}
		call.add(c.bind(text, c.decodeParameters(d)))
	case opExecute:
		text, refusal := c.node.lookUpPrepared(d.shortBytes())
		if call.refusal = refusal; refusal == nil {
			call.add(c.bind(text, c.decodeParameters(d)))
		}
	case opBatch:
		c.decodeBatch(d, &call)
	default:
		call.refusal = ref(protocolError(fmt.Sprintf("Unknown opcode %d", op)))
	}
	for _, r := range call.requests {
		r.Payload, r.TraceID = payload, call.traceID
	}
	if d.short {
		call.refusal = ref(protocolError("Not enough bytes in the frame"))
	}
	if call.refusal == nil && len(call.requests) > 0 {
		kind := call.requests[0].Kind
		c.node.counters.byKind[kind].Add(1)
		if kind == Scripted {
			c.node.cluster.recorder.record(call.requests)
		}
	}
	return call
}

func (c *call) add(r *Request, refusal *Reply) {
	c.requests = append(c.requests, r)
	c.refusal = cmp.Or(c.refusal, refusal)
}

func (c *conn) decodeParameters(d *decoder) *Request {
	r := &Request{Node: c.node, Consistency: gocql.Consistency(d.count())}
	flags := d.byte()
	r.SkipMetadata = flags&querySkipMetadata != 0
	if flags&queryValues != 0 {
		r.Values = d.values(flags&queryNamedValues != 0)
	}
	if flags&queryPageSize != 0 {
		r.PageSize = d.int()
	}
	if flags&queryPageState != 0 {
		r.PageState = d.value().Bytes
	}
	if flags&querySerial != 0 {
		r.Serial = gocql.SerialConsistency(d.count())
	}
	if flags&queryTimestamp != 0 {
		r.Timestamp = int64(d.uint(8))
	}
	return r
}

func (c *conn) decodeBatch(d *decoder, call *call) {
	type entry struct {
		text   *parsed
		values []Value
	}
	kind := LoggedBatch + BatchKind(d.byte())
	entries := make([]entry, d.count())
	for i := range entries {
		if isText := d.byte() == 0; isText {
			entries[i].text = parse(d.longString(), *c.keyspace.Load())
		} else {
			entries[i].text, call.refusal = c.node.lookUpPrepared(d.shortBytes())
		}
		if call.refusal != nil || d.short {
			return
		}
		entries[i].values = d.values(false)
	}
	// A batch ends with the same fields as a query, less values and paging.
	shared := c.decodeParameters(d)
	for i, e := range entries {
		r := *shared
		r.Values, r.Batch, r.BatchIndex, r.BatchSize = e.values, kind, i, len(entries)
		call.add(c.bind(e.text, &r))
	}
}

// bind attaches the statement to r, or says why it cannot run.
func (c *conn) bind(text *parsed, r *Request) (*Request, *Reply) {
	statement, kind, refusal := c.node.cluster.resolveStatement(text)
	if refusal != nil {
		return r, refusal
	}
	r.CQL, r.Kind, r.statement = text.cql, kind, statement
	if len(r.Values) != len(statement.Params) {
		return r, ref(Invalid(fmt.Sprintf("There were %d markers(?) in CQL but %d bound variables", len(statement.Params), len(r.Values))))
	}
	return r, nil
}

func ref(r Reply) *Reply { return &r }
