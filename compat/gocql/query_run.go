package gocql

import (
	"strings"

	"github.com/cqlguard/cqlguard/internal/bridge"
)

// Iter runs the query, and returns once its first page has come. Any error is that of [Iter.Close].
func (q *Query) Iter() *Iter {
	iter := new(Iter)
	q.fetch(iter)
	return iter
}

// Exec runs the query, and drops any rows.
func (q *Query) Exec() error {
	var iter Iter
	q.fetch(&iter)
	return iter.Close()
}

// Scan copies the first row into dest. With no row the error is [ErrNotFound].
func (q *Query) Scan(dest ...any) error {
	var iter Iter
	if err := q.fetchFirstRow(&iter); err != nil {
		return err
	}
	iter.Scan(dest...)
	return iter.Close()
}

// MapScan copies the first row into m. With no row the error is [ErrNotFound].
func (q *Query) MapScan(m map[string]any) error {
	var iter Iter
	if err := q.fetchFirstRow(&iter); err != nil {
		return err
	}
	iter.MapScan(m)
	return iter.Close()
}

// ScanCAS runs a conditional write. If it is not applied, dest gets the row that failed the condition.
func (q *Query) ScanCAS(dest ...any) (applied bool, err error) {
	var iter Iter
	if err := q.fetchFirstRow(&iter); err != nil {
		return false, err
	}
	applied = iter.scanCAS(dest)
	return applied, iter.Close()
}

// MapScanCAS is [Query.ScanCAS] into a map.
func (q *Query) MapScanCAS(dest map[string]any) (applied bool, err error) {
	var iter Iter
	if err := q.fetchFirstRow(&iter); err != nil {
		return false, err
	}
	applied = iter.mapScanCAS(dest)
	return applied, iter.Close()
}

func (q *Query) fetchFirstRow(iter *Iter) error {
	q.fetch(iter)
	iter.next = nil
	return iter.errOrNotFound()
}

// fetch makes one call, and sets iter to the page that it brings.
func (q *Query) fetch(iter *Iter) {
	if isUse(q.stmt) {
		iter.err = ErrUseStmt
		return
	}
	if q.session == nil {
		iter.err = ErrSessionClosed
		return
	}
	c := q.session.newCall()
	defer q.session.freeCall(c)
	c.request = bridge.Request{
		// ClusterConfig.DefaultIdempotence is not taken at its word: by itself it never made gocql repeat a counter.
		Entry:         bridge.Entry{Text: q.stmt, Values: q.values, Bind: q.rare().binder, Idempotent: q.idempotentIsSet && q.idempotent},
		NonIdempotent: q.idempotentIsSet && !q.idempotent,
		Consistency:   q.consistency, PageSize: max(q.pageSize, 0), PageState: q.rare().pageState, RoutingKey: q.rare().routingKey, Payload: q.rare().payload,
	}
	var observe observer
	if q.rare().observer != nil {
		observe = q.observe
	}
	iter.setPage(&c.reply, q.outcome, q.session.run(&q.options, c, observe, q.forPolicy))
	if iter.err == nil && len(iter.pageState) > 0 && !q.rare().onePage {
		iter.next = newNextPage(*q, iter)
	}
}

func (q *Query) observe(a *bridge.Attempt, report attemptReport, rows int, err error) {
	observed := ObservedQuery{
		Keyspace: q.session.cfg.Keyspace, Statement: q.stmt, Values: q.values,
		Start: a.Began, End: a.Began.Add(a.Took), Rows: rows, Host: a.Host, Err: err, Attempt: report.earlier,
	}
	setMetrics(&observed.Metrics, report.onHost)
	q.rare().observer.ObserveQuery(q.context(), observed)
}

// isUse also sees past white space, after which gocql would change the keyspace of one connection.
func isUse(stmt string) bool {
	stmt = strings.TrimSpace(stmt)
	return len(stmt) >= 3 && strings.EqualFold(stmt[:3], "use")
}
