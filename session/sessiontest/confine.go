package sessiontest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/internal/cql"
)

// confine rewrites a schema so that it changes nothing outside keyspace. Every statement
// stays on its line, so that errors point into the original.
func confine(schema, keyspace string) (string, error) {
	ts, err := cql.Scan(schema)
	if err != nil {
		return "", err
	}
	c := confiner{keyspace: keyspace, line: 1}
	for len(ts) > 0 {
		end := len(ts)
		if i := slices.IndexFunc(ts, func(t cql.Token) bool { return t.Is(";") }); i >= 0 {
			end = i + 1
		}
		line := c.line + cql.LineBreaks(blanksBefore(ts[0]))
		if err := c.add(ts[:end]); err != nil {
			return "", fmt.Errorf("line %d: %w", line, err)
		}
		ts = ts[end:]
	}
	return c.script.String(), nil
}

type confiner struct {
	keyspace string
	named    string // the keyspace that the schema is written for, once it has said
	script   strings.Builder
	line     int
}

// add takes a statement, or one entry of a batch. It allows only kinds that it knows.
func (c *confiner) add(ts []cql.Token) error {
	at := func(i int) cql.Token {
		if i < 0 || i >= len(ts) {
			return cql.Token{}
		}
		return ts[i]
	}
	defines := ts[0].Is("CREATE", "ALTER", "DROP")
	switch {
	case ts[0].Is("USE"):
		return c.leaveOut(ts, at(1))
	case defines && at(1).Is("KEYSPACE", "SCHEMA"):
		name := 2
		for at(name).Is("IF", "NOT") || at(name).Is("EXISTS") && name > 2 {
			name++
		}
		return c.leaveOut(ts, at(name))
	case defines && at(1).Is("TABLE", "COLUMNFAMILY", "TYPE", "INDEX", "CUSTOM", "MATERIALIZED", "FUNCTION", "AGGREGATE", "OR", "TRIGGER"):
	case ts[0].Is("INSERT", "UPDATE", "DELETE", "BEGIN", "APPLY", "TRUNCATE", "SELECT", ";"):
	default:
		return errors.New("the statement does not belong to a keyspace, so it would outlast the test: check its first words, and leave out roles and permissions")
	}
	for i, t := range ts {
		// In a write, a dot may also pick a field of a user-defined type.
		namesKeyspace := at(i+1).Is(".") && (defines || at(i-1).Is("INTO", "UPDATE", "FROM", "TRUNCATE", "TABLE", "COLUMNFAMILY") || at(i+3).Is("(") && t.Name != "system")
		builtinMask := t.Name == "system" && at(i-2).Is("MASKED") && at(i-1).Is("WITH")
		if !namesKeyspace || builtinMask {
			c.write(t.Source)
			continue
		}
		if err := c.note(t); err != nil {
			return err
		}
		c.write(blanksBefore(t) + " " + c.keyspace)
	}
	return nil
}

// leaveOut keeps only the line breaks of a statement about the keyspace itself.
func (c *confiner) leaveOut(ts []cql.Token, name cql.Token) error {
	for i, t := range ts {
		if i > 0 && t.Is("CREATE", "ALTER", "DROP", "USE", "INSERT", "UPDATE", "DELETE", "TRUNCATE", "SELECT", "GRANT", "REVOKE") {
			return errors.New("another statement follows this one: put a semicolon between them")
		}
		c.write(strings.Repeat("\n", cql.LineBreaks(t.Source)))
	}
	return c.note(name)
}

func (c *confiner) note(name cql.Token) error {
	switch {
	case name.Name == "":
		return errors.New("the name of a keyspace is missing or malformed: use letters, digits and underscores")
	case c.named != "" && c.named != name.Name:
		return fmt.Errorf("it names the keyspaces %q and %q, and Live makes one: call Live for each, with its part of the schema", c.named, name.Name)
	}
	c.named = name.Name
	return nil
}

func (c *confiner) write(text string) {
	c.script.WriteString(text)
	c.line += cql.LineBreaks(text)
}

func blanksBefore(t cql.Token) string { return strings.TrimSuffix(t.Source, t.Text) }
