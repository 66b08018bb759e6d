package lra

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cqlguard/cqlguard/lra/internal/saga"
)

const (
	maxClientID  = 1 << 10
	maxUID       = 128
	maxTimeLimit = 100 * 365 * 24 * time.Hour
)

// An exchange is a request and its response, in the forms that Narayana gives them.
type exchange struct {
	w http.ResponseWriter
	*http.Request
}

// uidOf takes a uid or a whole id. Narayana's client encodes some twice over.
func uidOf(id string) string {
	for range 2 {
		if decoded, err := url.PathUnescape(id); err == nil && !strings.Contains(id, "/") {
			id = decoded
		}
	}
	id, _, _ = strings.Cut(id, "?")
	return lastSegment(id)
}

func lastSegment(path string) string {
	path = strings.TrimRight(path, "/")
	return path[strings.LastIndexByte(path, '/')+1:]
}

func (x exchange) query(name string) (string, error) {
	// Java leaves semicolons as they are, and Go would drop the values that hold them.
	values, err := url.ParseQuery(strings.ReplaceAll(x.URL.RawQuery, ";", "%3B"))
	if err != nil {
		return "", saga.Malformed("the query is malformed: %v", err)
	}
	return values.Get(name), nil
}

func (x exchange) milliseconds(name string) (time.Duration, error) {
	text, err := x.query(name)
	if text == "" {
		return 0, err
	}
	ms, err := strconv.ParseInt(text, 10, 64)
	if err != nil || ms > maxTimeLimit.Milliseconds() {
		return 0, saga.Malformed("the %s is %.30q: give whole milliseconds, up to 100 years, or 0 for none", name, text)
	}
	return time.Duration(max(ms, 0)) * time.Millisecond, nil
}

func (x exchange) clientID() (string, error) {
	id, err := x.query("ClientID")
	if len(id) > maxClientID || !utf8.ValidString(id) {
		return "", saga.Malformed("the ClientID must be UTF-8 of at most %d bytes", maxClientID)
	}
	return id, err
}

func (x exchange) body() (string, error) {
	body, err := io.ReadAll(http.MaxBytesReader(x.w, x.Body, saga.MaxLink))
	if tooLarge := new(http.MaxBytesError); errors.As(err, &tooLarge) {
		return "", &saga.HTTPError{Code: http.StatusRequestEntityTooLarge, Text: fmt.Sprintf("the body may have %d bytes", saga.MaxLink)}
	}
	if err != nil {
		return "", saga.Malformed("the body could not be read: %v", err)
	}
	return strings.TrimSpace(string(body)), nil
}

func (x exchange) header(name string, limit int) (string, error) {
	value := strings.Join(x.Header.Values(name), ",")
	if len(value) > limit {
		return "", &saga.HTTPError{Code: http.StatusRequestHeaderFieldsTooLarge, Text: fmt.Sprintf("the header %s may have %d bytes", name, limit)}
	}
	return value, nil
}

// data returns what is to be sent back to a participant, in a header.
func (x exchange) data() ([]byte, error) {
	data, err := x.header(saga.HeaderData, saga.MaxData)
	if data != "" && x.version() == "1.0" {
		return nil, &saga.HTTPError{Code: http.StatusPreconditionFailed, Text: "participant data needs API version 1.1 or later"}
	}
	return []byte(data), cmp.Or(err, checkData(data))
}

func checkData(data string) error {
	if strings.ContainsFunc(data, func(r rune) bool { return r < ' ' || r == 0x7f }) || strings.Trim(data, " ") != data {
		return saga.Malformed("the participant's data holds a control character, or a space at an end: encode it, as with base64")
	}
	return nil
}

func (x exchange) version() string { return x.Header.Get(headerVersion) }

func (x exchange) speaksVersion2() bool { return strings.HasPrefix(x.version(), "2.") }

// wantsJSON is strict, for Narayana's client lists JSON first and can read only text.
func (x exchange) wantsJSON() bool {
	return strings.Join(x.Header.Values("Accept"), ",") == "application/json"
}

func (x exchange) text(code int, text string) error {
	x.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	x.w.WriteHeader(code)
	_, _ = io.WriteString(x.w, text) // nothing can be done for a client that has gone
	return nil
}

func writeJSON[T any](x exchange, code int, value T) error {
	x.w.Header().Set("Content-Type", "application/json")
	x.w.WriteHeader(code)
	_ = json.NewEncoder(x.w).Encode(value) // as in text
	return nil
}

// value answers with text, or with an object of one field.
func (x exchange) value(code int, field, text string) error {
	if x.wantsJSON() {
		return writeJSON(x, code, map[string]string{field: text})
	}
	return x.text(code, text)
}

// writeActions answers with JSON, unless only text is asked for.
func writeActions[T any](x exchange, value T, actions ...saga.Info) error {
	if strings.Join(x.Header.Values("Accept"), ",") != "text/plain" {
		return writeJSON(x, http.StatusOK, value)
	}
	var lines strings.Builder
	for _, action := range actions {
		fmt.Fprintln(&lines, action.ID, action.Status)
	}
	return x.text(http.StatusOK, lines.String())
}
