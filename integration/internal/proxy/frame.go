package proxy

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"sync/atomic"
)

// Opcode is the kind of a CQL request.
type Opcode byte

// The requests that carry statements.
const (
	Query   Opcode = 0x07
	Prepare Opcode = 0x09
	Execute Opcode = 0x0A
	Batch   Opcode = 0x0D
)

// Request is a frame that a client sent with a statement in it.
type Request struct {
	Opcode Opcode
	// Body holds the bound values, by which a test can tell its own requests
	// from a client's probes. It must not be changed.
	Body []byte
}

// EveryNth returns a match for DropReplies that picks every nth request with
// one of the opcodes, or with any opcode if none is given. It picks nothing if
// n is below 1.
func EveryNth(n int, opcodes ...Opcode) func(Request) bool {
	var seen atomic.Int64
	return func(r Request) bool {
		if n < 1 || len(opcodes) > 0 && !slices.Contains(opcodes, r.Opcode) {
			return false
		}
		return seen.Add(1)%int64(n) == 0
	}
}

const (
	headerSize  = 9
	maxBodySize = 256 << 20 // the protocol's own limit
	replyBit    = 0x80
)

// frame is a whole CQL v3 or v4 frame, header included.
type frame []byte

func (f frame) stream() uint16 { return binary.BigEndian.Uint16(f[2:]) }
func (f frame) opcode() Opcode { return Opcode(f[4]) }

func (f frame) carriesStatement() bool {
	op := f.opcode()
	return op == Query || op == Prepare || op == Execute || op == Batch
}

// selectsKeyspace spots USE, which drivers send as the last step of a handshake.
func (f frame) selectsKeyspace() bool {
	const text = headerSize + 4 // the statement follows its length
	use := []byte("USE ")
	return f.opcode() == Query && len(f) >= text+len(use) && bytes.EqualFold(f[text:text+len(use)], use)
}

// overloaded returns the Overloaded error that answers the request f.
func (f frame) overloaded() frame {
	return f.errorReply(0x1001, "overloaded (injected by the proxy)", "")
}

// timedOut returns the timeout that takes the place of the reply f. That is f
// itself unless it holds rows or acknowledges a write, with no flag set.
func (f frame) timedOut() frame {
	const (
		opResult, void, rows = 0x08, 1, 2
		text                 = "timed out (injected by the proxy)"
		oneOfTwo             = "\x00\x06" + "\x00\x00\x00\x01" + "\x00\x00\x00\x02" // at LOCAL_QUORUM
	)
	if f.opcode() != opResult || f[1] != 0 || len(f) < headerSize+4 {
		return f
	}
	switch binary.BigEndian.Uint32(f[headerSize:]) {
	case void:
		return f.errorReply(0x1100, text, oneOfTwo+"\x00\x06SIMPLE")
	case rows:
		return f.errorReply(0x1200, text, oneOfTwo+"\x00") // without the data
	default:
		return f
	}
}

// errorReply returns an error on f's stream. details are the fields that its code calls for.
func (f frame) errorReply(code uint32, text, details string) frame {
	const opError = 0x00
	reply := frame{f[0] | replyBit, 0, f[2], f[3], opError}
	reply = binary.BigEndian.AppendUint32(reply, uint32(4+2+len(text)+len(details)))
	reply = binary.BigEndian.AppendUint32(reply, code)
	reply = binary.BigEndian.AppendUint16(reply, uint16(len(text)))
	return append(reply, text+details...)
}

// splitter cuts a byte stream into frames. From the first byte that cannot
// begin one, as under TLS, it hands over the bytes as they come.
type splitter struct {
	in     *bufio.Reader
	opaque bool
}

// next returns data that the caller may keep, and whether it is a frame.
func (s *splitter) next() (data []byte, isFrame bool, err error) {
	first, err := s.in.Peek(1)
	if err != nil {
		return nil, false, err
	}
	size := s.in.Buffered()
	if version := first[0] &^ replyBit; version != 3 && version != 4 {
		s.opaque = true
	}
	if !s.opaque {
		header, err := s.in.Peek(headerSize)
		if err != nil {
			return nil, false, err
		}
		if body := binary.BigEndian.Uint32(header[5:]); body <= maxBodySize {
			size = headerSize + int(body)
		} else {
			s.opaque = true
		}
	}
	data = make([]byte, size)
	_, err = io.ReadFull(s.in, data)
	return data, !s.opaque, err
}
