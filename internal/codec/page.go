package codec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/gocql/gocql"
)

// Source is the part of *gocql.Iter that a Page reads.
type Source interface {
	Columns() []gocql.ColumnInfo
	NumRows() int
	Scan(dest ...any) bool
	Close() error
}

var (
	errNoRow        = errors.New("there is no current row; read only after Next returns true")
	errMalformedRow = errors.New("the server sent a malformed row")
)

// Page is one page of a result. The zero value has no rows.
type Page struct {
	// Cache holds the layouts of structs read from user-defined types. It may be nil.
	Cache *Cache

	src     Source
	columns []gocql.ColumnInfo
	// cells has one entry per column, then one per element of each tuple column.
	cells []cell
	dests []any
	// raw has the unread rows, if they are cut up here and not by src.
	raw elements
	// hidden is 1 once Applied has taken the first column.
	hidden int
	unread int
	onRow  bool
	err    error
}

// cell borrows one value's bytes from the reply, which gocql never reuses.
type cell struct {
	data []byte
	typ  gocql.Type
}

// UnmarshalCQL implements gocql.Unmarshaler.
func (c *cell) UnmarshalCQL(_ gocql.TypeInfo, data []byte) error {
	c.data = data
	return nil
}

// Reset moves p to before the first row of src, keeping Cache. With nil, p lets
// go of the last reply and keeps only its empty buffers.
func (p *Page) Reset(src Source) {
	clear(p.cells)
	clear(p.dests)
	*p = Page{Cache: p.Cache, src: src, cells: p.cells[:0], dests: p.dests[:0]}
	if src == nil {
		return
	}
	p.columns, p.unread = src.Columns(), src.NumRows()
	if p.unread == 0 {
		return
	}
	n := len(p.columns)
	for i := range p.columns {
		n += tupleLen(p.columns[i].TypeInfo)
	}
	p.cells = slices.Grow(p.cells, n)[:n]
	p.dests = slices.Grow(p.dests, n)
	next := len(p.columns)
	for i := range p.columns {
		info := p.columns[i].TypeInfo
		if p.cells[i].typ = info.Type(); p.cells[i].typ != gocql.TypeTuple {
			p.dests = append(p.dests, &p.cells[i])
		}
		for range tupleLen(info) {
			p.dests = append(p.dests, &p.cells[next])
			next++
		}
	}
	// gocql's reading of a tuple decides what a short or all-null one means.
	if p.unread >= minRawRows && n > 0 && !slices.ContainsFunc(p.cells, func(c cell) bool { return c.typ == gocql.TypeTuple }) {
		p.raw = unreadRows(src)
	}
}

func tupleLen(info gocql.TypeInfo) int {
	if tuple, ok := info.(gocql.TupleTypeInfo); ok {
		return len(tuple.Elems)
	}
	return 0
}

// Next moves to the next row. After false, Err tells whether the page ended well.
func (p *Page) Next() bool {
	p.onRow = false
	if p.unread <= 0 || p.err != nil {
		return false
	}
	if p.raw != nil {
		p.onRow = p.cutRow()
	} else {
		p.onRow = p.scanRow()
	}
	p.unread--
	return p.onRow
}

// scanRow has the source cut up the next row.
func (p *Page) scanRow() bool {
	defer func() {
		// gocql panics on a row that is cut short, and names only lengths.
		if r := recover(); r != nil {
			p.err = fmt.Errorf("%w: %v", errMalformedRow, r)
		}
	}()
	if !p.src.Scan(p.dests...) {
		p.err = errMalformedRow
		if err := p.src.Close(); err != nil {
			p.err = fmt.Errorf("%w: %w", errMalformedRow, err)
		}
		return false
	}
	if len(p.cells) > len(p.columns) {
		p.joinTuples()
	}
	return true
}

// joinTuples puts together again the tuple columns that gocql took apart.
func (p *Page) joinTuples() {
	rest := p.cells[len(p.columns):]
	for i := range p.columns {
		if n := tupleLen(p.columns[i].TypeInfo); n > 0 {
			p.cells[i].data, rest = joinTuple(rest[:n]), rest[n:]
		}
	}
}

// joinTuple returns new memory, since an Unmarshaler may keep what it is given.
func joinTuple(parts []cell) []byte {
	size, null := 0, true
	for _, part := range parts {
		size += lengthSize + len(part.data)
		null = null && part.data == nil
	}
	if null {
		return nil
	}
	data := make([]byte, 0, size)
	for _, part := range parts {
		data = appendElement(data, part.data)
	}
	return data
}

// Unread counts the rows that Next has yet to move to.
func (p *Page) Unread() int { return p.unread }

// Err returns the error that stopped Next, if any.
func (p *Page) Err() error { return p.err }

// Columns returns the names of the columns in a new slice.
func (p *Page) Columns() []string {
	columns := p.columns[p.hidden:]
	names := make([]string, len(columns))
	for i := range columns {
		names[i] = columns[i].Name
	}
	return names
}

// Scan copies the current row into dest, one destination per column. A nil
// destination skips its column.
func (p *Page) Scan(dest ...any) (err error) {
	if !p.onRow {
		return errNoRow
	}
	columns, cells := p.columns[p.hidden:], p.cells[p.hidden:]
	if p.Cache.asGocql() && (len(dest) == len(columns) || len(dest) == len(p.dests)-p.hidden) {
		return p.scanAsGocql(dest)
	}
	if len(dest) != len(columns) {
		return fmt.Errorf("the row has %d columns %v but got %d destinations; pass one per column, or nil to skip it", len(columns), p.Columns(), len(dest))
	}
	var i int
	defer func() {
		if r := recover(); r != nil {
			err = panicError(r)
		}
		if err != nil {
			err = readError(i, &columns[i], reflect.TypeOf(dest[i]), err)
		}
	}()
	for i = range dest {
		if dest[i] == nil || decodeDirect(cells[i].typ, cells[i].data, dest[i]) {
			continue
		}
		if err := p.Cache.decodeInto(columns[i].TypeInfo, cells[i].data, dest[i]); err != nil {
			return err
		}
	}
	return nil
}

// Applied returns the current row's leading [applied] column, and hides that
// column for the rest of the page.
func (p *Page) Applied() (bool, error) {
	if !p.onRow {
		return false, errNoRow
	}
	if len(p.columns) == 0 || p.columns[0].Name != "[applied]" {
		return false, errors.New("the result has no [applied] column; only a statement with an IF condition has one")
	}
	var applied bool
	if !decodeDirect(p.cells[0].typ, p.cells[0].data, &applied) {
		return false, fmt.Errorf("%w: [applied] is not a boolean", errMalformedRow)
	}
	p.hidden = 1
	return applied, nil
}
