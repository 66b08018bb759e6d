package sessiontest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session/sessiontest/internal/catalog"
)

// describe tells the fake a statement's types, and how to answer it.
func (c *Cluster) describe(text, keyspace string) *fake.Statement {
	parsed, err := cql.Parse(text)
	if err != nil {
		return &fake.Statement{Refuse: c.refuse(text, err)}
	}
	if isBuiltIn(parsed) {
		return nil
	}
	c.mu.Lock()
	entries, err := c.catalog.Describe(parsed, keyspace)
	c.mu.Unlock()
	if err != nil {
		return &fake.Statement{Refuse: c.refuse(parsed.Text, err)}
	}
	described := &fake.Statement{Keyspace: keyspace, Table: parsed.Table}
	for _, entry := range entries {
		described.Keyspace, described.Params = entry.Table.Keyspace, append(described.Params, entry.Params...)
	}
	if parsed.Kind == cql.Select {
		described.Columns = entries[0].Columns
	}
	described.Handler = func(r *fake.Request) fake.Reply { return c.answer(parsed, entries, r) }
	return described
}

// refuse fails the test, and the call too, which the code under test may swallow.
func (c *Cluster) refuse(statement string, why error) fake.Reply {
	c.t.Errorf("sessiontest: %s: %v", statement, why)
	return fake.Invalid("sessiontest: the test's script or schema does not cover this statement")
}

// answer serves one statement, which has several entries if it is a BEGIN BATCH.
func (c *Cluster) answer(whole *cql.Statement, entries []*catalog.Statement, r *fake.Request) fake.Reply {
	batchSize, values := r.BatchSize, r.Values
	if whole.Kind == cql.Batch {
		batchSize = len(entries)
	}
	answer, settled := fake.Void(), false
	if whole.Conditional {
		answer = fake.Rows(fake.Row{true}).WithColumns(appliedColumn()).Yielding()
	}
	for _, s := range entries {
		call := newCall(s, values[:len(s.Params)], r.Consistency, batchSize)
		values = values[len(s.Params):]
		own, err := c.answerEntry(s, call, r)
		if err != nil {
			refusal := c.refuse(s.Text, err)
			own = &refusal
		}
		if own != nil && !settled {
			answer, settled = *own, true
		}
	}
	return answer
}

// answerEntry returns nil for a write that succeeds.
func (c *Cluster) answerEntry(s *catalog.Statement, call Call, r *fake.Request) (*fake.Reply, error) {
	at, err := readPosition(r.PageState)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	c.recordLocked(call)
	script, err := c.scriptLocked(s)
	if err == nil && at.row == 0 { // further pages belong to the turn that gave the first
		at.turn = script.turns
		script.turns++
	}
	c.mu.Unlock()
	if err != nil {
		return nil, err
	}

	var answer fake.Reply
	switch reply := script.reply(at.turn, call); {
	case reply.kind == hung:
		answer = fake.NoReply()
	case reply.kind == failed:
		answer, err = serverError(reply.err, s.Writes())
	case reply.kind == notApplied && s.Conditional:
		answer, err = failedCondition(s, reply.rows)
	case reply.kind == notApplied:
		err = errors.New("it has no IF condition, so it cannot be answered with NotApplied")
	case s.Kind == cql.Select:
		answer, err = page(s, reply.rows, at, r.PageSize)
	case len(reply.rows) > 0:
		err = errors.New("only a SELECT can be answered with rows: for a condition, use NotApplied")
	case s.Kind == cql.Schema && s.Verb == "CREATE":
		return nil, c.load(s.Text, s.Table.Keyspace)
	default:
		return nil, nil
	}
	return &answer, err
}

func appliedColumn() fake.Column { return fake.Col("[applied]", fake.Boolean) }

func failedCondition(s *catalog.Statement, current []any) (fake.Reply, error) {
	row, columns := fake.Row{false}, []fake.Column{appliedColumn()}
	if len(current) > 0 {
		cells, err := encodeRow(s, current[0])
		if err != nil {
			return fake.Reply{}, err
		}
		row, columns = slices.Concat(row, cells), slices.Concat(columns, s.Columns)
	}
	return fake.Rows(row).WithColumns(columns...), nil
}

// position is a paging state. It holds all that is needed to go on, so that the
// cluster keeps nothing for a result that is never read to its end.
type position struct{ turn, row int }

func readPosition(state []byte) (position, error) {
	switch len(state) {
	case 0:
		return position{}, nil
	case 8:
		return position{int(binary.BigEndian.Uint32(state)), int(binary.BigEndian.Uint32(state[4:]))}, nil
	default:
		return position{}, errors.New("its page token came from another cluster: take one from session.Page")
	}
}

func (p position) state() []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(p.turn)), uint32(p.row))
}

// page cuts one page from rows. As in Cassandra, a full one says that more may follow.
func page(s *catalog.Statement, rows []any, at position, size int) (fake.Reply, error) {
	rows = rows[min(at.row, len(rows)):]
	var next []byte
	if size > 0 && len(rows) >= size {
		rows, next = rows[:size], position{at.turn, at.row + size}.state()
	}
	encoded := make([]fake.Row, len(rows))
	for i, row := range rows {
		var err error
		if encoded[i], err = encodeRow(s, row); err != nil {
			return fake.Reply{}, fmt.Errorf("row %d: %w", at.row+i+1, err)
		}
	}
	return fake.Rows(encoded...).More(next), nil
}
