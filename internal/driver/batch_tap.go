package driver

import (
	"encoding/binary"
	"math"
	"sync"
	"sync/atomic"

	"github.com/gocql/gocql"
)

// The flags of a frame that decide where its warnings are.
const (
	flagCompressed = 0x01
	flagTraced     = 0x02
	flagWarnings   = 0x08
)

// maxTappedReply bounds the copy of a reply. A larger one has rows, and gocql keeps its warnings.
const maxTappedReply = 256 << 10

// batchTap reads the warnings of batches off one socket.
type batchTap struct {
	compressor gocql.Compressor

	// turn is held from a batch's announcement until its frame reaches the socket, so that
	// the frame is known to be next's. Nothing in between waits for the network.
	turn sync.Mutex
	next *tappedBatch

	mu       sync.Mutex // guards byStream
	byStream map[uint16]*tappedBatch
	awaited  atomic.Int32 // len(byStream), so that a connection with no batch needs no lock

	// These belong to the goroutine that reads the socket.
	header    [frameHeaderSize]byte
	headerLen int
	bodyLeft  int
	copyFor   *tappedBatch // nil unless the body is being copied
	body      []byte
}

// tappedBatch is one attempt's part in a tap. It is apart from the attempt, which
// may be in use again by the time of a late reply.
type tappedBatch struct {
	hasTurn bool // only the attempt's goroutine uses this
	warned  atomic.Pointer[warnedReply]
}

type warnedReply struct {
	flags byte
	body  []byte
}

// tapBatch sends a batch, and adds the warnings that gocql dropped.
func (a *Attempt) tapBatch() Result {
	tap, batch := &a.conn.hooks.batches, a.spareTap
	if batch == nil {
		batch = new(tappedBatch)
	}
	a.tapped, a.spareTap = batch, nil
	defer func() {
		a.tapped = nil
		tap.endTurn(batch) // in case gocql gave up before it wrote
	}()
	result := a.batch()
	if reply := batch.warned.Swap(nil); reply != nil && len(result.Warnings) == 0 {
		result.Warnings = reply.warnings(tap.compressor)
	}
	if result.Err == nil { // so the reply has come, and the tap has let go
		a.spareTap = batch
	}
	return result
}

// announce says that the calling goroutine is about to write b.
func (t *batchTap) announce(b *tappedBatch) {
	if !b.hasTurn {
		t.turn.Lock()
		t.next, b.hasTurn = b, true
	}
}

func (t *batchTap) endTurn(b *tappedBatch) {
	if b.hasTurn {
		t.next, b.hasTurn = nil, false
		t.turn.Unlock()
	}
}

func isBatch(frame []byte) bool {
	return len(frame) >= frameHeaderSize && frame[0] == requestV4 && frame[4] == opBatch
}

func streamOf(frame []byte) uint16 { return binary.BigEndian.Uint16(frame[2:]) }

// sending learns the stream of the batch that was announced.
func (t *batchTap) sending(frame []byte) {
	b := t.next
	if b == nil {
		return
	}
	t.endTurn(b)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byStream == nil {
		t.byStream = make(map[uint16]*tappedBatch)
	}
	t.byStream[streamOf(frame)] = b
	t.awaited.Store(int32(len(t.byStream)))
}

// take returns the batch that has the stream, if any, and forgets it.
func (t *batchTap) take(stream uint16) *tappedBatch {
	if t.awaited.Load() == 0 {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	b := t.byStream[stream]
	delete(t.byStream, stream)
	t.awaited.Store(int32(len(t.byStream)))
	return b
}

// read follows the frames in what the socket has received. It sees each before gocql
// does, so a batch has its warnings before it ends, and before its stream is used again.
func (t *batchTap) read(p []byte) {
	for len(p) > 0 {
		if t.bodyLeft == 0 {
			n := copy(t.header[t.headerLen:], p)
			if p, t.headerLen = p[n:], t.headerLen+n; t.headerLen < frameHeaderSize {
				return
			}
			t.headerLen, t.bodyLeft = 0, int(binary.BigEndian.Uint32(t.header[5:])&math.MaxInt32)
			if b := t.take(streamOf(t.header[:])); t.header[1]&flagWarnings != 0 && t.bodyLeft <= maxTappedReply {
				t.copyFor = b
			}
		}
		n := min(len(p), t.bodyLeft)
		if t.bodyLeft -= n; t.copyFor != nil {
			if t.body = append(t.body, p[:n]...); t.bodyLeft == 0 {
				t.copyFor.warned.Store(&warnedReply{t.header[1], t.body})
				t.copyFor, t.body = nil, nil
			}
		}
		p = p[n:]
	}
}

// warnings returns those that can be read. gocql reports a malformed reply itself.
func (r *warnedReply) warnings(compressor gocql.Compressor) (list []string) {
	rest := r.body
	if r.flags&flagCompressed != 0 {
		if compressor == nil {
			return nil
		}
		var err error
		if rest, err = compressor.Decode(rest); err != nil {
			return nil
		}
	}
	if r.flags&flagTraced != 0 {
		rest = rest[min(len(rest), len(gocql.UUID{})):]
	}
	short := func() (n int, ok bool) {
		if len(rest) < 2 {
			return 0, false
		}
		n, rest = int(binary.BigEndian.Uint16(rest)), rest[2:]
		return n, true
	}
	for count, _ := short(); count > 0; count-- {
		size, ok := short()
		if !ok || size > len(rest) {
			break
		}
		list, rest = append(list, string(rest[:size])), rest[size:]
	}
	return list
}
