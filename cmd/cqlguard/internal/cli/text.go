package cli

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// controls reports whether r can move the cursor, start an escape sequence or reorder text.
// Joiners pass, because emoji and several scripts need them.
func controls(r rune) bool {
	return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Safe returns text as one line that cannot control a terminal. What could is escaped as in Go.
func Safe(text string) string {
	var b strings.Builder
	for _, r := range text { // a byte that is not UTF-8 becomes U+FFFD
		if controls(r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// safeJSON escapes the controls that encoding/json lets through. They can be only inside strings.
func safeJSON(encoded []byte) []byte {
	safe := make([]byte, 0, len(encoded))
	for _, r := range string(encoded) {
		if r != '\n' && controls(r) {
			safe = fmt.Appendf(safe, `\u%04x`, r)
		} else {
			safe = append(safe, string(r)...)
		}
	}
	return safe
}

var urlLogin = regexp.MustCompile(`(?s)://.*@`)

// Explain returns the text of err for a user of the command, who has a URL and no session.Config.
// It hides the login of a URL that was given in place of something else.
func Explain(err error) string {
	return strings.NewReplacer(
		"session: open: ", "cannot connect: ",
		"session: ", "",
		"\n", "; ",
		"lra: ", "",
		"Client.Token", "LRA_OPERATOR_TOKEN",
		" (check that Cassandra runs at Config.Hosts, or set Config.Lazy to wait for the cluster)", " (run cqlguard doctor to find out why)",
		"so reach it with errors.As", "so it is not shown",
		"Config.Username and Config.Password", "user:password@ in the URL",
		"Config.Username", "the URL's user",
		"Config.Password", "the URL's password",
		"Config.TLS.ServerName", "the URL's servername",
		"Config.TLS.RootCAs", "the URL's ca file",
		"Config.TLS.Certificates", "the URL's cert and key",
		"set Config.TLS ", "set tls=true in the URL ",
		"Config.LocalDC", "the URL's dc",
		"Config.LocalRack", "the URL's rack",
		"Config.Failover.DCs", "the URL's failover",
		"Config.Failover", "the URL's failover",
		"Config.Keyspace", "the URL's keyspace",
		"Config.ContactsOnly", "discover=false",
		"use Config.Translate to reach them", "drop discover=false",
		"Config.Timeout", "the URL's timeout",
		"Config.Consistency", "the URL's consistency",
	).Replace(urlLogin.ReplaceAllString(err.Error(), "://***@"))
}

// Count returns a phrase such as "1 row" or "2 rows".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
