package session

import (
	"context"
	"slices"

	"github.com/cqlguard/cqlguard/internal/bulklink"
	"github.com/cqlguard/cqlguard/internal/cluster"
	"github.com/cqlguard/cqlguard/internal/cql"
)

// answerBulk reports whether ctx carries package bulk's question about q, and answers it.
func (q *Query) answerBulk(ctx context.Context) bool {
	link, s := bulklink.Asked[Query](ctx), q.session
	if link == nil || s == nil {
		return false
	}
	*link = bulklink.Link[Query]{MaxRows: s.cfg.MaxRows, MaxCalls: s.cfg.MaxCalls, SameReplicasUntil: s.sameReplicasUntil, Stamp: Query.stamped}
	if q.batch == nil {
		statement, err := s.statements.Get(q.text)
		link.Selects = err != nil || statement.Kind == cql.Select // running it will say why it does not parse
	}
	return true
}

func (s *Session) sameReplicasUntil(keyspace string, first, limit int64) int64 {
	dc := s.cluster.Snapshot().Active
	if dc == nil {
		return limit
	}
	replicas := dc.AppendReplicas(nil, keyspace, first)
	var next []*cluster.Host
	isNew := func(h *cluster.Host) bool { return !slices.Contains(replicas, h) }
	for token := first; ; {
		end, known := dc.RangeEnd(keyspace, token)
		if !known || end < token || end >= limit { // the last range wraps round
			return limit
		}
		token = end + 1
		if next = dc.AppendReplicas(next[:0], keyspace, token); len(next) != len(replicas) || slices.ContainsFunc(next, isNew) {
			return end
		}
	}
}

// stamped fixes the place of q among the session's writes, however late it is sent.
func (q Query) stamped() Query {
	if q.session != nil && !q.hasTimestamp && !q.session.conditional(&q) {
		q.hasTimestamp, q.timestamp = true, q.session.timestamp()
	}
	return q
}

func (s *Session) conditional(q *Query) bool {
	if q.batch != nil {
		return slices.ContainsFunc(q.batch.entries, func(entry batchEntry) bool { return s.hasCondition(entry.text) })
	}
	return s.hasCondition(q.text)
}

func (s *Session) hasCondition(text string) bool {
	statement, err := s.statements.Get(text)
	return err == nil && statement.Conditional
}
