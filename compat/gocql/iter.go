package gocql

import (
	"errors"
	"slices"
	"sync"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/bridge"
)

const appliedColumn = "[applied]"

var errNoCondition = errors.New("cqlguard: the result has no [applied] column: give the statement an IF condition, or use Exec")

// Iter reads the rows of a result, and fetches its pages as they are needed. Each page is
// a call of its own, with its own timeout and retries. Iter is not safe for concurrent use.
type Iter struct {
	rows      *gocql.Iter // the present page, which gocql itself decodes; nil if it has no rows
	unread    int
	host      *HostInfo
	pageState []byte
	warnings  []string
	payload   map[string][]byte
	next      *nextPage
	written   *outcome // of the write that this answers, if it was served
	err       error
}

// nextPage is fetched once, by whoever needs it first.
type nextPage struct {
	query      Query
	prefetchAt int // the number of unread rows at which to begin
	prefetched bool
	once       sync.Once
	iter       Iter
}

func newNextPage(q Query, after *Iter) *nextPage {
	q.ownRare().pageState, q.runs, q.outcome = slices.Clone(after.pageState), new(runs), nil
	return &nextPage{query: q, prefetchAt: after.unread - max(int((1-q.rare().prefetch)*float64(after.unread)), 1)}
}

func (n *nextPage) fetch() { n.once.Do(func() { n.query.fetch(&n.iter) }) }

func (n *nextPage) prefetch() {
	if n != nil && !n.prefetched {
		n.prefetched = true
		go n.fetch() // it is a call like any other, so the session's Close ends it
	}
}

func (iter *Iter) setPage(reply *bridge.Reply, of *outcome, err error) {
	result := &reply.Result
	*iter = Iter{host: reply.Served.Host, warnings: result.Warnings, payload: result.Payload, err: err}
	if err != nil {
		if n := len(reply.Failed); n > 0 {
			iter.host = reply.Failed[n-1].Host
		}
		return
	}
	if reply.Writes {
		iter.written = of
	}
	if iter.rows, _, _ = result.Iter(); iter.rows != nil {
		iter.unread, iter.pageState = iter.rows.NumRows(), result.PageState
	}
}

// advance counts off the row that is about to be read, and reports whether there is one.
func (iter *Iter) advance() bool {
	if !iter.turnPage() {
		return false
	}
	if n := iter.next; n != nil && iter.unread <= n.prefetchAt {
		n.prefetch()
	}
	iter.unread--
	return true
}

// turnPage goes on to a page that has an unread row. A page can be empty when more follow.
func (iter *Iter) turnPage() bool {
	for iter.err == nil && iter.WillSwitchPage() {
		iter.next.fetch()
		*iter = iter.next.iter
	}
	return iter.err == nil && iter.unread > 0
}

// check takes the error of a row that gocql could not read. Close is the only way to it.
func (iter *Iter) check(read bool) bool {
	if !read {
		iter.fail(iter.rows.Close())
	}
	return read
}

// fail is for an answer that cannot be read as the program wants. A write has run by then.
func (iter *Iter) fail(err error) {
	if iter.err = err; err != nil {
		iter.written.set(true)
	}
}

func (iter *Iter) errOrNotFound() error {
	if iter.err == nil && iter.unread == 0 {
		iter.fail(ErrNotFound)
	}
	return iter.err
}

// Scan copies the next row into dest. After false, Close tells whether the rows ended well.
func (iter *Iter) Scan(dest ...any) bool {
	return iter.advance() && iter.check(iter.rows.Scan(dest...))
}

// MapScan copies the next row into m. An entry that m has already is used as that column's destination.
func (iter *Iter) MapScan(m map[string]any) bool {
	return iter.advance() && iter.check(iter.rows.MapScan(m))
}

// SliceMap returns every row that is left.
func (iter *Iter) SliceMap() ([]map[string]any, error) {
	all := []map[string]any{}
	for iter.turnPage() {
		iter.next.prefetch()
		page, err := iter.rows.SliceMap()
		iter.fail(err)
		all, iter.unread = append(all, page...), 0
	}
	if iter.err != nil {
		return nil, iter.err
	}
	return all, nil
}

// RowData returns the names of the columns, and a new destination for each.
func (iter *Iter) RowData() (RowData, error) {
	switch {
	case iter.err != nil:
		return RowData{}, iter.err
	case iter.rows == nil:
		return new(gocql.Iter).RowData()
	default:
		return iter.rows.RowData()
	}
}

func (iter *Iter) scanCAS(dest []any) (applied bool) {
	if len(iter.Columns()) == 1 {
		dest = nil
	}
	iter.Scan(append([]any{&applied}, dest...)...)
	return applied
}

func (iter *Iter) mapScanCAS(dest map[string]any) bool {
	if dest == nil {
		dest = map[string]any{}
	}
	read := iter.MapScan(dest)
	applied, found := dest[appliedColumn].(bool)
	if delete(dest, appliedColumn); read && !found {
		iter.fail(errNoCondition)
	}
	return applied
}

// Columns describes the columns of the present page.
func (iter *Iter) Columns() []ColumnInfo {
	if iter.rows == nil {
		return nil
	}
	return iter.rows.Columns()
}

// NumRows counts the rows of the present page, read or not.
func (iter *Iter) NumRows() int {
	if iter.rows == nil {
		return 0
	}
	return iter.rows.NumRows()
}

// PageState is what [Query.PageState] needs to fetch the next page. It is empty after the last.
func (iter *Iter) PageState() []byte { return iter.pageState }

// WillSwitchPage reports whether the next row is on another page.
func (iter *Iter) WillSwitchPage() bool { return iter.unread <= 0 && iter.next != nil }

// Host is the node that answered for the present page.
func (iter *Iter) Host() *HostInfo { return iter.host }

// Warnings returns those that the server sent with the present page. Call it before Close.
func (iter *Iter) Warnings() []string { return iter.warnings }

// GetCustomPayload returns what the server sent with the present page. Call it before Close.
func (iter *Iter) GetCustomPayload() map[string][]byte { return iter.payload }

// Close ends the reading, and returns the error that the query or a row met, if any.
func (iter *Iter) Close() error {
	iter.unread, iter.next, iter.warnings, iter.payload = 0, nil, nil, nil
	return iter.err
}

// Scanner returns a reader in the style of database/sql. Do not use iter itself afterwards.
func (iter *Iter) Scanner() Scanner {
	if iter == nil {
		return nil
	}
	return &scanner{iter: iter, page: new(gocql.Iter).Scanner()}
}

type scanner struct {
	iter *Iter
	rows *gocql.Iter // what page reads
	page gocql.Scanner
}

// Next fetches nothing ahead, as in gocql, so a program's values and callbacks are not used behind its back.
func (s *scanner) Next() bool {
	if !s.iter.turnPage() {
		return false
	}
	s.iter.unread--
	if s.rows != s.iter.rows {
		s.rows, s.page = s.iter.rows, s.iter.rows.Scanner()
	}
	return s.iter.check(s.page.Next())
}

func (s *scanner) Scan(dest ...any) error { return s.page.Scan(dest...) }
func (s *scanner) Err() error             { return s.iter.Close() }
