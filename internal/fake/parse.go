package fake

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

const identifierPattern = `(?:\w+|"(?:[^"]|"")+")`

// These patterns see text whose white space has been folded.
var (
	usePattern    = regexp.MustCompile(`(?i)^USE (` + identifierPattern + `) ?;?$`)
	selectPattern = regexp.MustCompile(`(?i)^SELECT (.+?) FROM (?:(` + identifierPattern + `)\.)?(` + identifierPattern + `)` +
		`(?: WHERE (.+?))?(?: LIMIT (\d+))?(?: ALLOW FILTERING)? ?;?$`)
	andPattern    = regexp.MustCompile(`(?i) AND `)
	filterPattern = regexp.MustCompile(`(?i)^(?:token ?\((.+)\)|(` + identifierPattern + `)) ?= ?(\?|'(?:[^']|'')*'|[\w.-]+)$`)
)

// parsed is a statement's text and what the fake understands of it.
type parsed struct {
	sent      string
	cql       string            // with white space folded
	keyspace  string            // the connection's, when the text arrived
	use       string            // the keyspace, if this is a USE
	selection func() *selection // lazy, because scripted statements never need it

	system atomic.Pointer[Statement] // kept, because the shape of a system table never changes
}

// selection is a SELECT with nothing but equality in its WHERE clause.
type selection struct {
	keyspace, table string
	columns         []string // nil means *
	filters         []filter
	limit           int // 0 means none
}

type filter struct {
	column  string
	tokenOf []string // in place of column
	bound   bool
	literal string // unless bound
}

func parse(cql, keyspace string) *parsed {
	p := &parsed{sent: cql, cql: fold(cql), keyspace: keyspace}
	if m := usePattern.FindStringSubmatch(p.cql); m != nil {
		p.use = identifier(m[1])
	}
	p.selection = sync.OnceValue(func() *selection { return parseSelect(p.cql, keyspace) })
	return p
}

func parseSelect(cql, keyspace string) *selection {
	m := selectPattern.FindStringSubmatch(cql)
	if m == nil {
		return nil
	}
	columns, qualifier, table, where, limit := m[1], m[2], m[3], m[4], m[5]
	q := &selection{keyspace: keyspace, table: identifier(table)}
	if qualifier != "" {
		q.keyspace = identifier(qualifier)
	}
	if columns != "*" {
		q.columns = identifiers(columns)
	}
	q.limit, _ = strconv.Atoi(limit) // an absent limit gives 0
	if where == "" {
		return q
	}
	for _, relation := range andPattern.Split(where, -1) {
		m := filterPattern.FindStringSubmatch(relation)
		if m == nil {
			return nil
		}
		f := filter{column: identifier(m[2]), bound: m[3] == "?", literal: unquote(m[3], "'")}
		if m[1] != "" {
			f.tokenOf = identifiers(m[1])
		}
		q.filters = append(q.filters, f)
	}
	return q
}

func identifiers(list string) (names []string) {
	for name := range strings.SplitSeq(list, ",") {
		names = append(names, identifier(strings.TrimSpace(name)))
	}
	return names
}

func identifier(s string) string {
	if strings.HasPrefix(s, `"`) {
		return unquote(s, `"`)
	}
	return strings.ToLower(s)
}

func unquote(s, quote string) string {
	return strings.ReplaceAll(strings.TrimSuffix(strings.TrimPrefix(s, quote), quote), quote+quote, quote)
}
