package fake

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Statement is a CQL statement that the cluster can answer.
type Statement struct {
	// CQL is matched after trimming it and folding each run of white space.
	CQL string

	Keyspace, Table string   // named in the metadata
	Params          []Column // one per bind marker
	PartitionKey    []int    // indexes into Params, in the key's order
	Columns         []Column // of the result

	// Handler answers each execution; nil answers [Void]. It runs on the
	// connection's goroutine, concurrently with other connections. While it
	// blocks, so does the connection: use [Reply.After] to answer late.
	//
	// In a batch every statement's handler runs, and the first reply that is
	// not a plain Void answers the batch, unless it is [Reply.Yielding].
	Handler func(*Request) Reply

	// Refuse, if it is an error, answers PREPARE as well as each execution,
	// as a real node does with a syntax error or an unknown table.
	Refuse Reply

	// These are for a probe that names its partition by token.
	bindsToken   bool
	tokenLiteral string
}

// Script teaches every node the statements. Scripting the same text again
// replaces it and leaves it prepared, as when another client prepares it anew
// after a schema change; follow with [Node.ForgetPrepared] for the other case.
func (c *Cluster) Script(statements ...Statement) error {
	for _, s := range statements {
		if err := s.validate(); err != nil {
			return fmt.Errorf("fake: statement %q: %w", s.CQL, err)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range statements {
		s.Params, s.Columns, s.PartitionKey = slices.Clone(s.Params), slices.Clone(s.Columns), slices.Clone(s.PartitionKey)
		c.scripts[fold(s.CQL)] = &s
	}
	return nil
}

func (s *Statement) validate() error {
	if fold(s.CQL) == "" {
		return errors.New("CQL is empty")
	}
	for _, i := range s.PartitionKey {
		if i < 0 || i >= len(s.Params) {
			return fmt.Errorf("PartitionKey holds %d, which is not an index into the %d Params", i, len(s.Params))
		}
	}
	return validateColumns(slices.Concat(s.Params, s.Columns))
}

func (s *Statement) handle(r *Request) Reply {
	if s.Handler == nil {
		return Void()
	}
	return s.Handler(r)
}

func (s *Statement) appendColumns(b []byte, columns []Column) []byte {
	b = appendStrings(b, s.Keyspace, s.Table)
	for _, column := range columns {
		b = appendType(appendString(b, column.Name), column.Type)
	}
	return b
}

func fold(cql string) string { return strings.Join(strings.Fields(cql), " ") }

// resolveStatement finds what answers a text now, or the error it earns.
func (c *Cluster) resolveStatement(text *parsed) (*Statement, Kind, *Reply) {
	c.mu.RLock()
	s := c.scripts[text.cql]
	c.mu.RUnlock()
	if s == nil && c.cfg.Describe != nil {
		s = c.cfg.Describe(text.sent, text.keyspace)
	}
	if s != nil {
		if s.Refuse.op == opError && s.Refuse.kind == replyRaw {
			return nil, Scripted, &s.Refuse
		}
		return s, Scripted, nil
	}
	if q := text.selection(); q != nil {
		if isSystemKeyspace(q.keyspace) {
			if s := text.system.Load(); s != nil {
				return s, System, nil
			}
			s, refusal := c.systemStatement(q)
			text.system.Store(s)
			return s, System, refusal
		}
		if s, refusal := c.probeStatement(q); s != nil || refusal != nil {
			return s, Probe, refusal
		}
	}
	if c.cfg.OnUnknown != nil {
		c.cfg.OnUnknown(text.cql)
	}
	return nil, Scripted, ref(Invalid("fake: no script for statement: " + text.cql))
}
