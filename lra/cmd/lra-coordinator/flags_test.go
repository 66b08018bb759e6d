package main

import (
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/lra"
)

func parse(args string, env map[string]string) (options, string, error) {
	var stderr strings.Builder
	o, err := parseFlags(strings.Fields(args), func(name string) string { return env[name] }, &stderr)
	return o, stderr.String(), err
}

func TestFlags(t *testing.T) {
	o, _, err := parse("-allow-callbacks a,b -allow-callbacks c", map[string]string{"CASSANDRA_URL": "cassandra://db/app", "LRA_OPERATOR_TOKEN": "t"})
	if err != nil || o.cassandra.Keyspace != "app" || o.listen != "127.0.0.1:8080" || !slices.Equal(o.lra.AllowCallbacks, []string{"a", "b", "c"}) {
		t.Fatalf("got %+v, %v", o, err)
	}
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	if o.lra.Authorize(r, false) != nil || o.lra.Authorize(r, true) == nil {
		t.Error("the token is needed for the wrong routes")
	}
	if r.Header.Set("Authorization", "Bearer t"); o.lra.Authorize(r, true) != nil {
		t.Error("the token was refused")
	}
}

func TestBadFlagsNameTheCauseAndNoPassword(t *testing.T) {
	env := map[string]string{"CASSANDRA_URL": "mysql://app:hunter2@db"}
	for args, phrase := range map[string]string{"-help": "-allow-callbacks", "": "cassandra://", "serve": "flags only", "-nonsense": "not defined"} {
		if _, said, err := parse(args, env); err == nil || !strings.Contains(said, phrase) || strings.Contains(said, "hunter2") {
			t.Errorf("%q: got %v, and it said %s", args, err, said)
		}
	}
}

// Scripts and unit files hold these flags: add to them, and never take one away.
func TestReleasedFlagsStillParse(t *testing.T) {
	o, said, err := parse("-cassandra cassandra://db/app -create-tables -group g -listen :1 -advertise http://lb -member-url http://me"+
		" -allow-callbacks a -span-dcs -call-timeout 2s -max-actions 3 -drain 4s -list", nil)
	if err != nil {
		t.Fatal(said)
	}
	want := options{
		cassandra: o.cassandra, listen: ":1", drain: 4 * time.Second, createTables: true, list: true,
		lra: lra.Config{
			Group: "g", URL: "http://lb", MemberURL: "http://me", AllowCallbacks: []string{"a"},
			SpanDCs: true, CallTimeout: 2 * time.Second, MaxActions: 3,
		},
	}
	if !reflect.DeepEqual(o, want) {
		t.Errorf("got %+v, want %+v", o, want)
	}
}
