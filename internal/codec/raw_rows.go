package codec

import (
	"encoding/binary"
	"fmt"
	"reflect"

	"github.com/gocql/gocql"
)

// minRawRows is how many rows repay the reflection in unreadRows.
const minRawRows = 8

// unreadRows returns the bytes of the rows that src has yet to scan, or nil if they are out of reach.
func unreadRows(src Source) []byte {
	iter, ok := src.(*gocql.Iter)
	if !ok {
		return nil
	}
	field := reflect.ValueOf(iter)
	for _, name := range []string{"framer", "buf"} {
		if field = reflect.Indirect(field); field.Kind() != reflect.Struct {
			return nil
		}
		field = field.FieldByName(name)
	}
	if !field.IsValid() || field.Type() != reflect.TypeFor[[]byte]() {
		return nil
	}
	return field.Bytes()
}

// cutRow points the cells at the next row in p.raw. It is elements.next written
// out, because this loop runs for every value of a scan.
func (p *Page) cutRow() bool {
	raw, cells, at := p.raw, p.cells, 0
	for i := range cells {
		if len(raw)-at < lengthSize {
			return p.cutShort(i)
		}
		n := int(int32(binary.BigEndian.Uint32(raw[at:]))) //nolint:gosec // A length is signed on the wire.
		switch at += lengthSize; {
		case n < 0:
			cells[i].data = nil
		case n > len(raw)-at:
			return p.cutShort(i)
		default:
			cells[i].data = raw[at : at+n : at+n]
			at += n
		}
	}
	p.raw = raw[at:]
	return true
}

func (p *Page) cutShort(column int) bool {
	p.err = fmt.Errorf("%w: the reply ends within column %d", errMalformedRow, column+1)
	return false
}
