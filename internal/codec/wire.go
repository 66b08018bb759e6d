package codec

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/gocql/gocql"
)

const (
	// lengthSize is the size of the count before a collection, and of the length
	// before each of its elements.
	lengthSize = 4

	secondsPerDay = 24 * 60 * 60
)

// appendInt appends n in width bytes, if it fits.
func appendInt(buf []byte, width int, n int64) ([]byte, bool) {
	spare := 64 - 8*width
	if width == 0 || n<<spare>>spare != n {
		return nil, false
	}
	var b [8]byte
	binary.BigEndian.PutUint64(b[:], uint64(n)) //nolint:gosec // Two's complement is the wire format.
	return append(buf, b[8-width:]...), true
}

// readInt reads a signed integer of 1 to 8 bytes.
//
//nolint:gosec // Two's complement is the wire format.
func readInt(data []byte) int64 {
	switch len(data) {
	case 8:
		return int64(binary.BigEndian.Uint64(data))
	case 4:
		return int64(int32(binary.BigEndian.Uint32(data)))
	}
	n := int64(int8(data[0]))
	for _, b := range data[1:] {
		n = n<<8 | int64(b)
	}
	return n
}

func appendBool(buf []byte, b bool) []byte {
	if b {
		return append(buf, 1)
	}
	return append(buf, 0)
}

// appendTime appends v as a timestamp or a date, if t is one and v fits.
func appendTime(buf []byte, t gocql.Type, v time.Time) ([]byte, bool) {
	seconds := v.Unix()
	switch {
	case t == gocql.TypeTimestamp && time.UnixMilli(v.UnixMilli()).Unix() == seconds:
		return appendInt(buf, 8, v.UnixMilli())
	case t == gocql.TypeDate:
		days := seconds / secondsPerDay
		if seconds%secondsPerDay < 0 {
			days--
		}
		// On the wire, 1970-01-01 is the middle of the unsigned range.
		if days += 1 << 31; days >= 0 && days <= math.MaxUint32 {
			return binary.BigEndian.AppendUint32(buf, uint32(days)), true
		}
	}
	return nil, false
}

func appendLength(buf []byte, n int) []byte {
	return binary.BigEndian.AppendUint32(buf, uint32(n)) //nolint:gosec // -1 is null; frames are far below 2 GiB.
}

// appendElement appends data, which may be null, after its length.
func appendElement(buf, data []byte) []byte {
	if data == nil {
		return appendLength(buf, -1)
	}
	return append(appendLength(buf, len(data)), data...)
}

// elements is the unread part of a collection, tuple or user-defined value.
type elements []byte

// count reads the number of entries, and refuses more than the rest can hold.
func (e *elements) count() (int, error) {
	if len(*e) < lengthSize {
		return 0, errMalformed
	}
	n := int(readInt((*e)[:lengthSize]))
	*e = (*e)[lengthSize:]
	if n < 0 || n > len(*e)/lengthSize {
		return 0, errMalformed
	}
	return n, nil
}

func (e *elements) next() ([]byte, error) {
	if len(*e) < lengthSize {
		return nil, errMalformed
	}
	n, rest := int(readInt((*e)[:lengthSize])), (*e)[lengthSize:]
	if n > len(rest) {
		return nil, errMalformed
	}
	if n < 0 {
		*e = rest
		return nil, nil
	}
	*e = rest[n:]
	return rest[:n:n], nil
}

// nextField is next for values that may end early, as one written before its
// type gained a field does.
func (e *elements) nextField() ([]byte, error) {
	if len(*e) == 0 {
		return nil, nil
	}
	return e.next()
}
