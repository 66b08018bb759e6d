package driver

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/panics"
)

// shortestSecret is the length below which a value cannot be told from the
// server's own words and numbers.
const shortestSecret = 4

// quotedQuery matches the server's copy of a read, which has the values written
// in, and all that follows it.
var quotedQuery = regexp.MustCompile(`(?s) for query .*|(?: with)? SELECT .* FROM .*`)

// Describe is the text of an attempt's error, fit for the caller's logs.
func (r *Request) Describe(err error) string {
	code := serverCode(err)
	switch s := r.entries[0].statement; {
	case code < 0:
		return err.Error()
	case code == gocql.ErrCodeSyntax && s.mayHoldPassword():
		return "syntax error; the server's message may quote the password, so reach it with errors.As"
	default:
		return r.Redact(err.Error())
	}
}

// mayHoldPassword counts any literal of a role statement, or of one whose first word is
// unknown, because the mistake may be in the very word PASSWORD.
func (s *Statement) mayHoldPassword() bool {
	if s.Prepared() {
		return false
	}
	return strings.Contains(strings.ToUpper(s.Redacted()), "PASSWORD") || s.Kind == cql.Other && len(s.Literals()) > 0
}

// ForLog is the redacted statement, or only its verb if a password that was
// mistyped, as in double quotes, could pass for a name in it.
func (s *Statement) ForLog() string {
	if s.mayHoldPassword() {
		return s.Verb
	}
	return s.Redacted()
}

// panicError is for the deferred function that recovered a panic under gocql. gocql
// gets marshalled values from a callback and shows them to no observer, so the text
// can hold only what the statement or the server's message does, and is cleaned like that.
func (r *Request) panicError(recovered any) error {
	text, ok := panics.RuntimeText(recovered)
	switch {
	case ok:
	case r.entries[0].statement.Prepared():
		text = r.Redact(fmt.Sprint(recovered))
	default:
		text = fmt.Sprintf("the %T that it gave is left out, as it may quote a password", recovered)
	}
	return fmt.Errorf("%s %w: %s", panics.Site(), errPanicked, text)
}

// Redact takes r's values, bound or typed, out of a message from the server,
// which sometimes quotes them. It cannot know every way to print one: it finds
// text, integers, UUIDs, addresses and blobs, but not inside a bound collection.
func (r *Request) Redact(message string) string {
	message = quotedQuery.ReplaceAllString(message, "")
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.entries {
		if !e.statement.Prepared() && !e.statement.mayHoldPassword() { // its literals are options, which an error must be able to name
			continue
		}
		for _, literal := range e.statement.Literals() {
			message = hide(message, literal)
		}
		if e.boundTo == nil {
			continue
		}
		for i, param := range e.boundTo.params {
			if value := e.values.Bytes(i); len(value) <= len(message) {
				text := printed(param.TypeInfo.Type(), value)
				message = hide(hide(message, text), strings.ReplaceAll(text, "'", "''"))
			}
		}
	}
	return message
}

// printed is a marshalled value as the server would write it.
func printed(t gocql.Type, value []byte) string {
	switch n := len(value); {
	case t == gocql.TypeSmallInt && n == 2:
		return strconv.Itoa(int(int16(binary.BigEndian.Uint16(value))))
	case t == gocql.TypeInt && n == 4:
		return strconv.Itoa(int(int32(binary.BigEndian.Uint32(value))))
	case t == gocql.TypeBigInt && n == 8:
		return strconv.FormatInt(int64(binary.BigEndian.Uint64(value)), 10)
	case (t == gocql.TypeUUID || t == gocql.TypeTimeUUID) && n == 16:
		return gocql.UUID(value).String()
	case t == gocql.TypeInet:
		return net.IP(value).String()
	case t == gocql.TypeBlob:
		return hex.EncodeToString(value)
	default:
		return string(value)
	}
}

// hide puts ? for each copy of secret that is not part of a longer word.
func hide(message, secret string) string {
	if len(secret) < shortestSecret || !strings.Contains(message, secret) {
		return message
	}
	var out strings.Builder
	for {
		before, after, found := strings.Cut(message, secret)
		if out.WriteString(before); !found {
			return out.String()
		}
		lead := strings.TrimSuffix(before, "0x")
		if lead != "" && joined(lead[len(lead)-1], secret[0]) || after != "" && joined(secret[len(secret)-1], after[0]) {
			out.WriteString(secret)
		} else {
			out.WriteByte('?')
		}
		message = after
	}
}

func joined(a, b byte) bool { return isAlphanumeric(a) && isAlphanumeric(b) }

func isAlphanumeric(c byte) bool {
	return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}
