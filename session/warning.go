package session

import (
	"context"

	"go.uber.org/zap"
)

const keptWarnings = 16

// Warning is a remark that the server attached to an answer, as for a read that
// met many tombstones or a batch that is large.
type Warning struct {
	Table     string // as "keyspace.table"
	Statement string // with ? for every literal
	Message   string // without the server's copy of the query, which holds its values
}

// String names the table and gives the message.
func (w Warning) String() string { return w.Table + ": " + w.Message }

func (c *cursor) warn(ctx context.Context, messages []string) {
	s := c.session
	for _, message := range messages {
		w := Warning{Table: c.table(), Statement: c.statement.ForLog(), Message: c.request.Redact(message)}
		s.warnings.Add(1)
		if len(c.warnings) < keptWarnings {
			c.warnings = append(c.warnings, w)
		}
		if !c.statement.Warned.Swap(true) {
			s.log.Warn("a statement has begun to draw warnings",
				zap.String("table", w.Table), zap.String("statement", w.Statement), zap.String("warning", w.Message))
		}
		if s.cfg.OnWarning != nil {
			s.cfg.OnWarning(ctx, w)
		}
	}
}
