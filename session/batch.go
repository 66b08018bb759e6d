package session

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/driver"
)

// BatchKind is what a batch guarantees.
type BatchKind uint8

// The kinds of batch.
const (
	LoggedBatch   BatchKind = iota // all of it is applied in the end, or none
	UnloggedBatch                  // atomic only within one partition, and cheaper
	CounterBatch                   // for counter updates, which are not idempotent
)

type batch struct {
	kind    BatchKind
	entries []batchEntry
}

// batchEntry is what a batch needs of a Query, which is more than twice its size.
type batchEntry struct {
	text        string
	args        []any
	idempotence idempotence
	isBatch     bool
	hasOptions  bool // other than its idempotence
}

// Batch makes one query of up to 65,535 inserts, updates and deletes. Set options
// on the batch: its entries may have none but [Query.Idempotent]. It is idempotent
// if they all are, and conditional if any is. Running an empty batch does nothing.
func (s *Session) Batch(kind BatchKind, entries ...Query) Query {
	b := &batch{kind, make([]batchEntry, len(entries))}
	for i := range entries {
		q := &entries[i]
		b.entries[i] = batchEntry{q.text, q.args, q.idempotence, q.batch != nil, q.options != options{idempotence: q.idempotence}}
	}
	return Query{session: s, batch: b}
}

// addBatch fills the request from the query's batch.
func (c *cursor) addBatch() error {
	b := c.query.batch
	switch n := len(b.entries); {
	case b.kind > CounterBatch:
		return fmt.Errorf("the kind of batch is %d: use LoggedBatch, UnloggedBatch or CounterBatch", b.kind)
	case n == 0:
		return errors.New("the batch is empty, so it has no result: add entries, or use Exec")
	case n > math.MaxUint16:
		return fmt.Errorf("the batch has %d entries and the limit is %d: split it", n, math.MaxUint16)
	}
	statements := make([]statementWithValues, 0, 16) // on the stack, for the usual batch
	for i := range b.entries {
		statement, err := c.session.parseEntry(&b.entries[i])
		if err != nil {
			return fmt.Errorf("statement %d of the batch: %w", i+1, err)
		}
		statements = append(statements, statement)
		if b.entries[i].idempotence == idempotentNo && c.query.idempotence == idempotentInferred {
			c.query.idempotence = idempotentNo
		}
	}
	// One condition makes the whole batch conditional, so its entry stands for the batch.
	first := max(slices.IndexFunc(statements, func(s statementWithValues) bool { return s.Conditional }), 0)
	c.statement, c.request.Batch = statements[first].Statement, driver.Logged+driver.BatchKind(b.kind)
	for i, entry := range b.entries {
		c.request.AddValues(statements[i].Statement, statements[i].values, slices.ContainsFunc(entry.args, isNamed),
			c.query.idempotence == idempotentYes || entry.idempotence == idempotentYes)
	}
	return nil
}

type statementWithValues struct {
	*driver.Statement
	values []any // in the order of its markers
}

func (s *Session) parseEntry(q *batchEntry) (entry statementWithValues, err error) {
	switch {
	case q.isBatch:
		return entry, errors.New("it is a batch itself: add its entries instead")
	case q.hasOptions:
		return entry, errors.New("it has options of its own, which would be ignored: set them on the batch")
	}
	statement, err := s.statements.Get(q.text)
	switch {
	case err != nil:
		return entry, err
	case statement.Kind != cql.Insert && statement.Kind != cql.Update && statement.Kind != cql.Delete:
		return entry, fmt.Errorf("it is a %s: a batch holds only INSERT, UPDATE and DELETE", statement.Verb)
	}
	values, err := s.inMarkerOrder(statement, q.args)
	if err != nil {
		return entry, err
	}
	return statementWithValues{statement, values}, checkValueCount(statement, values)
}
