package gocql

import (
	"fmt"

	"github.com/cqlguard/cqlguard/internal/bridge"
	"github.com/cqlguard/cqlguard/internal/driver"
)

// ExecuteBatch runs a batch.
func (s *Session) ExecuteBatch(batch *Batch) error {
	var iter Iter
	s.fetchBatch(batch, false, &iter)
	return iter.Close()
}

// ExecuteBatchCAS runs a batch that has a condition. If it is not applied, dest gets the first
// row that failed one, and iter has the others.
func (s *Session) ExecuteBatchCAS(batch *Batch, dest ...any) (applied bool, iter *Iter, err error) {
	// As in gocql, a row that does not fit dest is reported by iter alone.
	return s.executeBatchCAS(batch, func(iter *Iter) bool { return iter.scanCAS(dest) })
}

// MapExecuteBatchCAS is [Session.ExecuteBatchCAS] into a map.
func (s *Session) MapExecuteBatchCAS(batch *Batch, dest map[string]any) (applied bool, iter *Iter, err error) {
	if applied, iter, err = s.executeBatchCAS(batch, func(iter *Iter) bool { return iter.mapScanCAS(dest) }); err != nil {
		return false, nil, err
	}
	return applied, iter, iter.err
}

func (s *Session) executeBatchCAS(batch *Batch, scan func(*Iter) bool) (bool, *Iter, error) {
	iter := new(Iter)
	applied, read := s.fetchBatch(batch, true, iter)
	if err := iter.errOrNotFound(); err != nil {
		return false, nil, err
	}
	if read {
		iter.unread--
		return applied, iter, nil
	}
	return scan(iter), iter, nil
}

// fetchBatch sets iter to the batch's result. If that is [applied] alone, the driver has read it, and it is returned.
func (s *Session) fetchBatch(b *Batch, cas bool, iter *Iter) (applied, read bool) {
	switch {
	case s.Closed():
		iter.err = ErrSessionClosed
	case b.Size() > BatchSizeMaximum:
		iter.err = ErrTooManyStmts
	case b.Type > CounterBatch:
		iter.err = fmt.Errorf("cqlguard: the batch's Type is %d: use LoggedBatch, UnloggedBatch or CounterBatch", b.Type)
	}
	if iter.err != nil || b.Size() == 0 {
		return false, false
	}

	c := s.newCall()
	defer s.freeCall(c)
	entries := make([]bridge.Entry, len(b.Entries))
	for i, e := range b.Entries {
		entries[i] = bridge.Entry{Text: e.Stmt, Values: e.Args, Bind: e.binder, Idempotent: e.Idempotent}
	}
	c.request = bridge.Request{Batch: driver.Logged + driver.BatchKind(b.Type), Entries: entries, CAS: cas, Consistency: b.Cons, Payload: b.CustomPayload}
	var observe observer
	if b.observer != nil {
		observe = func(a *bridge.Attempt, report attemptReport, _ int, err error) {
			b.observe(s.cfg.Keyspace, a, report, err)
		}
	}
	iter.setPage(&c.reply, b.outcome, s.run(&b.options, c, observe, b.forPolicy))
	_, applied, read = c.reply.Result.Iter()
	return applied, read
}

func (b *Batch) observe(keyspace string, a *bridge.Attempt, report attemptReport, err error) {
	observed := ObservedBatch{Keyspace: keyspace, Start: a.Began, End: a.Began.Add(a.Took), Host: a.Host, Err: err, Attempt: report.earlier}
	for _, e := range b.Entries {
		observed.Statements, observed.Values = append(observed.Statements, e.Stmt), append(observed.Values, e.Args)
	}
	setMetrics(&observed.Metrics, report.onHost)
	b.observer.ObserveBatch(b.context(), observed)
}
