package cql

// Writes are split at reserved words only. Those cannot be unquoted names, so a column called
// key, json, ttl or timestamp is never taken for a clause.

func cutAtWrite(ts tokens) (before, rest tokens) {
	return ts.cut("INSERT", "UPDATE", "DELETE")
}

// readWrites reads an INSERT, UPDATE or DELETE, or a batch of them.
func (s *Statement) readWrites(ts tokens) {
	s.Conditional = ts.has("IF")
	s.MultiPartition = s.Kind == Batch
	s.replay = replayRule{possible: !s.Conditional, uses: make([]use, s.Markers)}

	header, rest := cutAtWrite(ts)
	if header.has("COUNTER") {
		s.replay.deny()
	}
	for len(rest) > 0 {
		verb := rest[0]
		var body tokens
		body, rest = cutAtWrite(rest[1:])
		body, _ = body.cut(";", "APPLY", "IF")
		s.readWrite(verb, body)
	}
	// USING may follow a condition, so it is looked for in the whole text.
	for rest := ts.after("USING"); len(rest) > 0; rest = rest.after("USING") {
		var options tokens
		options, rest = rest.cut("SET", "WHERE", "INSERT", "UPDATE", "DELETE")
		s.OwnTimestamp = s.OwnTimestamp || options.has("TIMESTAMP")
	}
}

func (s *Statement) readWrite(verb token, body tokens) {
	body, where := body.cut("WHERE")
	s.MultiPartition = s.MultiPartition || where.has("IN")
	s.replay.denyCalls(where)

	var table Column
	switch {
	case verb.is("INSERT"):
		table.Keyspace, table.Table, body = body.skip("INTO").qualifiedName()
		s.replay.readInsert(table, body)
	case verb.is("UPDATE"):
		table.Keyspace, table.Table, _ = body.qualifiedName()
		eachItem(body.after("SET"), func(item tokens) { s.replay.readAssignment(table, item) })
	default:
		columns, from := body.cut("FROM")
		table.Keyspace, table.Table, _ = from.from(1).qualifiedName()
		eachItem(columns, func(item tokens) { s.replay.readTarget(table, item) })
	}
}

// items splits the list in the brackets that ts starts with. The comma of a type hint such as
// (map<int, int>) lies deeper, and so splits nothing.
func (ts tokens) items() (items []tokens) {
	start := 1
	for i := 1; i < len(ts); i++ {
		if closed := ts[i].depth == 0; closed || ts[i].depth == 1 && ts[i].is(",") {
			if items, start = append(items, ts[start:i]), i+1; closed {
				break
			}
		}
	}
	return items
}

// eachItem visits the items of a comma-separated list.
func eachItem(list tokens, visit func(tokens)) {
	for len(list) > 0 {
		item, rest := list.cut(",")
		visit(item)
		list = rest.from(1)
	}
}
