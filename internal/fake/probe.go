package fake

import "slices"

// probeStatement answers, with no rows, a SELECT with LIMIT 1 that names one
// partition by its key or its token. Both results are nil for other shapes.
func (c *Cluster) probeStatement(q *selection) (*Statement, *Reply) {
	if q.limit != 1 || len(q.filters) == 0 {
		return nil, nil
	}
	t, refusal := c.declaredTable(q.keyspace, q.table)
	if refusal != nil {
		return nil, refusal
	}
	s := &Statement{Keyspace: t.Keyspace, Table: t.Name, Handler: func(*Request) Reply { return Rows() }}
	if s.Columns, refusal = pickColumns(t.columns(), q.columns); refusal != nil {
		return nil, refusal
	}
	named := func(c Column, name string) bool { return c.Name == name }
	filtered := func(c Column, f filter) bool { return c.Name == f.column && f.bound }
	switch first := q.filters[0]; {
	case len(q.filters) == 1 && slices.EqualFunc(t.PartitionKey, first.tokenOf, named):
		if s.bindsToken = first.bound; first.bound {
			s.Params = []Column{Col("partition key token", BigInt)}
		} else {
			s.tokenLiteral = first.literal
		}
	case slices.EqualFunc(t.PartitionKey, q.filters, filtered):
		s.Params = t.PartitionKey
		for i := range s.Params {
			s.PartitionKey = append(s.PartitionKey, i)
		}
	default:
		return nil, nil
	}
	return s, nil
}

func (c *Cluster) declaredTable(keyspace, name string) (Table, *Reply) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	ks := c.keyspaces[keyspace]
	if ks == nil {
		return Table{}, ref(noSuchKeyspace(keyspace))
	}
	t, ok := ks.tables[name]
	if !ok {
		return Table{}, ref(noSuchTable(name))
	}
	return t, nil
}
