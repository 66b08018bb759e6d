package session_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/session"
)

// classified stands for a password or a bound value, which nothing may print.
const classified = "hunter2-xyzzy"

// errorSays checks that err holds each of parts, and not the secret.
func errorSays(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Errorf("no error, want one that says %q", parts)
		return
	}
	textSays(t, err.Error(), parts...)
}

func textSays(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from: %s", part, text)
		}
	}
	if strings.Contains(text, classified) {
		t.Errorf("the secret shows in: %s", text)
	}
}

func TestBadConfigIsRefusedBeforeAnyDial(t *testing.T) {
	type config = session.Config
	login := func(context.Context) (string, string, error) { return "app", classified, nil }
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD"))
		for want, spoil := range map[string]func(*config){
			"no host is given":             func(c *config) { c.Hosts = []string{" ", ""} },
			"session.ParseURL":             func(c *config) { c.Hosts = []string{"cassandra://app:" + classified + "@db"} },
			"host number 2: the port":      func(c *config) { c.Hosts = []string{"db", "app:" + classified} },
			"Config.Port is 65536":         func(c *config) { c.Port = 65536 },
			"Config.Timeout is 5ns":        func(c *config) { c.Timeout = 5 },
			"Config.Timeout is -1ns":       func(c *config) { c.Timeout = -1 },
			"Config.MaxCalls is -1":        func(c *config) { c.MaxCalls = -1 },
			"Config.MaxRows is -1":         func(c *config) { c.MaxRows = -1 },
			"Consistency is ANY":           func(c *config) { c.Consistency = session.AnyNode },
			"Consistency is SERIAL":        func(c *config) { c.Consistency = session.Serial },
			"Consistency(99)":              func(c *config) { c.Consistency = 99 },
			"keep one way to log in":       func(c *config) { c.Credentials, c.Password = login, classified },
			"without Config.Username":      func(c *config) { c.Password = classified },
			"use the bare name":            func(c *config) { c.Keyspace = `a"; DROP x` },
			`ProbeTable is "a.b.c"`:        func(c *config) { c.ProbeTable = "a.b.c" },
			`ProbeTable is "users"`:        func(c *config) { c.Keyspace, c.ProbeTable = "", "users" },
			"Config.ContactsOnly hides":    func(c *config) { c.ContactsOnly, c.Failover.DCs = true, []string{"DFW"} },
			"SerialConsistency is QUORUM":  func(c *config) { c.SerialConsistency = session.Quorum },
			"sets SslOpts":                 func(c *config) { c.Driver = func(d *gocql.ClusterConfig) { d.SslOpts = &gocql.SslOptions{} } },
			"ConnectTimeout positive":      func(c *config) { c.Driver = func(d *gocql.ClusterConfig) { d.ConnectTimeout = 0 } },
			"for 9042\nConfig.Timeout is ": func(c *config) { c.Port, c.Timeout = -1, -1 },
		} {
			for _, lazy := range []bool{false, true} {
				cfg := configFor(c)
				cfg.Lazy = lazy
				spoil(&cfg)
				err := openError(t, cfg)
				errorSays(t, err, want)
				is(t, err, session.ErrBadConfig)
			}
		}
		equal(t, "addresses dialled", len(c.Dials()), 0)
	})
}

func TestPrintedConfigHoldsNoSecret(t *testing.T) {
	cfg := session.Config{
		Hosts:    []string{"db1", "cassandra://app:" + classified + "@db2", "app:" + classified},
		Username: "app", Password: classified, PageKey: []byte(classified),
	}
	for _, verb := range strings.Fields("%v %+v %#v %s %q %x %X %d %t %c %10.3f") {
		for _, value := range []any{cfg, &cfg, []session.Config{cfg}, struct{ DB session.Config }{cfg}} {
			textSays(t, fmt.Sprintf(verb, value), cfg.String(), `"db1"`, `Username: "app"`)
		}
	}
	var out bytes.Buffer
	slog.New(slog.NewTextHandler(&out, nil)).Info("start", "db", cfg)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("start", "db", cfg)
	textSays(t, out.String(), "db1")
}

func TestConsistencyAsText(t *testing.T) {
	for level := session.Consistency(0); level <= session.Serial; level++ {
		text, err := json.Marshal(level)
		must(t, err)
		back := session.Consistency(99)
		must(t, json.Unmarshal(text, &back))
		equal(t, string(text), back, level)
	}
	var level session.Consistency
	for _, typed := range []string{"LOCAL_ONE", "local_one", "LocalOne", "local-one", " LOCAL ONE\n"} {
		level = 0
		must(t, level.UnmarshalText([]byte(typed)))
		equal(t, typed, level, session.LocalOne)
	}
	errorSays(t, level.UnmarshalText([]byte("most")), `"most"`, "LOCAL_QUORUM, LOCAL_ONE")
	errorSays(t, level.UnmarshalText([]byte("_")), `"_"`)
	_, err := session.Consistency(99).MarshalText()
	errorSays(t, err, "Consistency(99)")
}
