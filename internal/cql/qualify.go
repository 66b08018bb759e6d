package cql

import "strings"

// qualify returns the statement with keyspace, unless that is empty, before each name that
// the server would look for in the connection's keyspace. ts are its tokens, and hold no marker.
//
// The types and functions that a statement merely uses need none: the server looks
// for them in the keyspace of the statement's table, type or function.
func qualify(lexemes []lexeme, ts tokens, keyspace string) string {
	bare := make([]bool, len(ts))
	for _, rest := range keyspaceScoped(ts) {
		if keyspace != "" && rest.at(0).name() && !rest.at(1).is(".") {
			bare[len(ts)-len(rest)] = true
		}
	}
	var text strings.Builder
	for _, l := range lexemes {
		if !l.blank() {
			if bare[0] {
				text.WriteString(Quote(keyspace) + ".")
			}
			bare = bare[1:]
		}
		text.WriteString(l.text)
	}
	return text.String()
}

// keyspaceScoped returns the tails of ts that start with the name of something in a keyspace.
func keyspaceScoped(ts tokens) []tokens {
	switch verb := ts.at(0); {
	case verb.is("SELECT", "DELETE"):
		return []tokens{ts.after("FROM")}
	case verb.is("INSERT"):
		return []tokens{ts.after("INTO")}
	case verb.is("UPDATE"):
		return []tokens{ts.from(1)}
	case verb.is("TRUNCATE"):
		return []tokens{ts.skip("TRUNCATE", "TABLE", "COLUMNFAMILY")}
	case verb.is("BEGIN"):
		var names []tokens
		for _, rest := cutAtWrite(ts); len(rest) > 0; _, rest = cutAtWrite(rest[1:]) {
			names = append(names, keyspaceScoped(rest)...)
			if len(names[len(names)-1]) == 0 {
				break // it is malformed, and each further write would search to the end again
			}
		}
		return names
	case verb.is("CREATE", "ALTER", "DROP", "DESC", "DESCRIBE"):
		return schemaScoped(verb, ts.from(1).skip("OR", "REPLACE", "CUSTOM", "MATERIALIZED"))
	case verb.is("GRANT", "REVOKE", "LIST"):
		return []tokens{resourceScoped(ts.after("ON"))}
	default:
		return nil
	}
}

// schemaScoped reads a schema statement from the word that gives the kind of object.
func schemaScoped(verb token, ts tokens) []tokens {
	object, name := ts.at(0), ts.from(1)
	if name.at(0).is("IF") {
		name = name.skip("IF", "NOT", "EXISTS")
	}
	switch {
	case object.is("TRIGGER"), object.is("INDEX") && verb.is("CREATE"):
		return []tokens{ts.after("ON")}
	case object.is("VIEW"):
		return []tokens{name, name.after("FROM")}
	case object.is("TABLE", "COLUMNFAMILY", "TYPE", "INDEX", "FUNCTION", "AGGREGATE"):
		return []tokens{name}
	default:
		return nil
	}
}

// resourceScoped reads what a permission is on. A table needs no keyword before it,
// and may be called role or function, so only what follows tells a name from a keyword.
func resourceScoped(ts tokens) tokens {
	switch {
	case len(ts) == 1, ts.at(1).is("TO", "FROM", "OF", "NORECURSIVE"):
		return ts
	case ts.at(0).is("TABLE", "COLUMNFAMILY", "FUNCTION"):
		return ts.from(1)
	default:
		return nil
	}
}
