package cql

import (
	"iter"
	"maps"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

var (
	// gocql goes by the first word between white space and, after BEGIN, by the last.
	gocqlPrepares = regexp.MustCompile(`(?is)^(?:(?:select|insert|update|delete)\s.*[^\s;]|begin\s(?:.*\s)?batch)$`)
	quotedNames   = regexp.MustCompile(`"[^"]*"`)
)

func FuzzParse(f *testing.F) {
	for _, texts := range []iter.Seq[string]{
		maps.Keys(textCases), maps.Keys(factCases), maps.Keys(refusedCases), maps.Keys(redactedCases),
	} {
		for text := range texts {
			f.Add(text)
		}
	}
	for _, c := range idempotenceCases {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := Parse(text)
		if err != nil {
			return
		}
		if again := mustParse(t, s.Text); !reflect.DeepEqual(s, again) {
			t.Errorf("not a fixed point:\n%+v\n%+v", s, again)
		}
		if bare := quotedNames.ReplaceAllString(s.Redacted(), "name"); strings.Contains(bare, "'") || strings.Contains(bare, "$$") {
			t.Errorf("a string survives in %q", s.Redacted())
		}
		if s.Prepared() && !gocqlPrepares.MatchString(s.Text) {
			t.Errorf("gocql would not prepare %q", s.Text)
		}
		if idempotent, _ := s.Idempotent(make([]Param, s.Markers)); idempotent && s.Writes() && (s.Conditional || !s.Prepared()) {
			t.Errorf("%q must not be idempotent", s.Text)
		}
	})
}
