package fake

import (
	"encoding/binary"
	"math"
)

const (
	protocolVersion = 4
	responseBit     = 0x80
	headerSize      = 9
	eventStream     = 0xffff

	frameCompressed    = 0x01
	frameTracing       = 0x02
	frameCustomPayload = 0x04
	frameWarnings      = 0x08
)

type opcode byte

const (
	opError        opcode = 0x00
	opStartup      opcode = 0x01
	opReady        opcode = 0x02
	opAuthenticate opcode = 0x03
	opOptions      opcode = 0x05
	opSupported    opcode = 0x06
	opQuery        opcode = 0x07
	opResult       opcode = 0x08
	opPrepare      opcode = 0x09
	opExecute      opcode = 0x0a
	opRegister     opcode = 0x0b
	opEvent        opcode = 0x0c
	opBatch        opcode = 0x0d
	opAuthResponse opcode = 0x0f
	opAuthSuccess  opcode = 0x10
)

// Kinds of RESULT frame.
const (
	resultVoid = iota + 1
	resultRows
	resultSetKeyspace
	resultPrepared
	resultSchemaChange
)

// Flags of result metadata.
const (
	metadataGlobalTable = 1 << iota
	metadataMorePages
	metadataOmitted
)

// Flags of QUERY, EXECUTE and BATCH.
const (
	queryValues = 1 << iota
	querySkipMetadata
	queryPageSize
	queryPageState
	querySerial
	queryTimestamp
	queryNamedValues
)

// Lengths that stand for something other than bytes.
const (
	lengthNull  = -1
	lengthUnset = -2
)

// beginFrame starts a frame in b, which must be empty. endFrame completes it.
func beginFrame(b []byte, flags byte, stream uint16, op opcode) []byte {
	return append(b, protocolVersion|responseBit, flags, byte(stream>>8), byte(stream), byte(op), 0, 0, 0, 0)
}

func endFrame(b []byte) []byte {
	binary.BigEndian.PutUint32(b[5:], uint32(len(b)-headerSize))
	return b
}

func appendShort(b []byte, n int) []byte { return binary.BigEndian.AppendUint16(b, uint16(n)) }
func appendInt(b []byte, n int) []byte   { return binary.BigEndian.AppendUint32(b, uint32(n)) }

func appendString(b []byte, s string) []byte {
	s = s[:min(len(s), math.MaxUint16)]
	return append(appendShort(b, len(s)), s...)
}

// appendStrings appends each string, with no count before them.
func appendStrings(b []byte, strings ...string) []byte {
	for _, s := range strings {
		b = appendString(b, s)
	}
	return b
}

func appendStringList(b []byte, list ...string) []byte {
	return appendStrings(appendShort(b, len(list)), list...)
}

func appendBytes(b, value []byte) []byte {
	if value == nil {
		return appendInt(b, lengthNull)
	}
	return append(appendInt(b, len(value)), value...)
}

func appendBytesMap(b []byte, m map[string][]byte) []byte {
	b = appendShort(b, len(m))
	for key, value := range m {
		b = appendBytes(appendString(b, key), value)
	}
	return b
}

// decoder reads a frame body. Past the end it sets short and returns zeros,
// so that callers check once.
type decoder struct {
	rest  []byte
	short bool
}

func (d *decoder) take(n int) []byte {
	if n < 0 || n > len(d.rest) {
		d.rest, d.short = nil, true
		return nil
	}
	b := d.rest[:n:n]
	d.rest = d.rest[n:]
	return b
}

func (d *decoder) uint(size int) (n uint64) {
	for _, b := range d.take(size) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (d *decoder) byte() byte         { return byte(d.uint(1)) }
func (d *decoder) count() int         { return int(d.uint(2)) }
func (d *decoder) int() int           { return int(int32(d.uint(4))) }
func (d *decoder) shortBytes() []byte { return d.take(d.count()) }
func (d *decoder) longString() string { return string(d.take(d.int())) }

func (d *decoder) value() Value {
	n := d.int()
	if n < 0 {
		return Value{Null: n != lengthUnset, Unset: n == lengthUnset}
	}
	return Value{Bytes: d.take(n)}
}

func (d *decoder) bytesMap() map[string][]byte {
	m := make(map[string][]byte)
	for range d.count() {
		key := string(d.shortBytes())
		m[key] = d.value().Bytes
	}
	return m
}

func (d *decoder) values(named bool) []Value {
	values := make([]Value, d.count())
	for i := range values {
		var name string
		if named {
			name = string(d.shortBytes())
		}
		values[i] = d.value()
		values[i].Name = name
	}
	return values
}
