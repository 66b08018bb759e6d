package session_test

import (
	"crypto/tls"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/policy"
	"github.com/cqlguard/cqlguard/session"
)

func TestParseURL(t *testing.T) {
	db := []string{"db"}
	for raw, want := range map[string]session.Config{
		"cassandra://db":                                {Hosts: db},
		" Cassandra://DB/App/?\n":                       {Hosts: db, Keyspace: "App"},
		"cassandra://db?DC=us-east%201&":                {Hosts: db, LocalDC: "us-east 1"},
		"cassandra://a, b:9043,/app?dc=ORD":             {Hosts: []string{"a", "b:9043"}, Port: 9043, Keyspace: "app", LocalDC: "ORD"},
		"cassandra://db?rack=us-east-1a":                {Hosts: db, LocalRack: "us-east-1a"},
		"cassandra://a:1,b":                             {Hosts: []string{"a:1", "b"}},
		"cassandra://a:1,b:2,a:1":                       {Hosts: []string{"a:1", "b:2"}, Port: 2},
		"cassandra://::1,[fe80::1%25lo]:9043":           {Hosts: []string{"::1", "[fe80::1%lo]:9043"}, Port: 9043},
		"cassandra://app@db":                            {Hosts: db, Username: "app"},
		"cassandra://me@corp:p@s:s/w#r+d?@db":           {Hosts: db, Username: "me@corp", Password: "p@s:s/w#r+d?"},
		"cassandra://a%3Ab:100%25%3Fa=b@db":             {Hosts: db, Username: "a:b", Password: "100%?a=b"},
		"cassandra://db?tls=true":                       {Hosts: db, TLS: &tls.Config{}},
		"cassandra://db?tls=false":                      {Hosts: db},
		"cassandra://db?servername=db.test":             {Hosts: db, TLS: &tls.Config{ServerName: "db.test"}},
		"cassandra://db?lazy=1&discover=false":          {Hosts: db, Lazy: true, ContactsOnly: true},
		"cassandra://db?serial=serial&GocqlValues=true": {Hosts: db, SerialConsistency: session.Serial, GocqlValues: true},
		"cassandra://db?failover=DFW,+SYD&timeout=1.5s&consistency=local_one": {
			Hosts: db, Failover: policy.Failover{DCs: []string{"DFW", "SYD"}}, Timeout: 1500 * time.Millisecond, Consistency: session.LocalOne,
		},
	} {
		if got, err := session.ParseURL(raw); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("ParseURL(%q) = %v with password %q, %v; want %v", raw, got, got.Password, err, want)
		}
	}
}

func TestParseURLRefusals(t *testing.T) {
	const login = "cassandra://app:" + classified
	for raw, want := range map[string]string{
		"":                                   "must start with cassandra://",
		"db:9042":                            "must start with cassandra://",
		"mysql://app:" + classified + "@db":  "must start with cassandra://",
		login:                                "a login ends with @",
		login + "@":                          "the hosts must be",
		login + "@db:99999":                  "1 to 65535",
		login + "%@db":                       "%25",
		login + "?a=b@db":                    "%3F",
		login + "@db/a/b":                    "one keyspace",
		login + "@db?ca=/home/me@corp/ca":    "%40",
		login + "@db?dc=a;tls=true":          "separated by &",
		login + "@db?ssl=true":               `unknown parameter "ssl": use ca, cert,`,
		login + "@db?dc=a&dc=b":              "dc is given 2 times",
		login + "@db?dc=a&DC=b":              "dc is given 2 times",
		login + "@db?timeout=5":              "with its unit",
		login + "@db?tls":                    "true or false",
		login + "@db?consistency=most":       "LOCAL_QUORUM",
		login + "@db?serial=quorum":          "LOCAL_SERIAL or SERIAL",
		login + "@db?TLS=false&servername=x": "tls is false",
		login + "@db?ca=missing.pem":         "missing.pem",
		login + "@db?ca=url.go":              "holds no certificate",
		login + "@db?cert=url.go":            "cert and key must both",

		"cassandra://db?password=" + classified:                              "unknown parameter",
		"cassandra://db?password:" + classified:                              "unknown parameter",
		"cassandra://app:12?" + classified:                                   "unknown parameter",
		"cassandra://db?cert=url.go&key=-----BEGIN+KEY-----%0A" + classified: "the file's name",
	} {
		cfg, err := session.ParseURL(raw)
		errorSays(t, err, want)
		equal(t, "password beside an error", cfg.Password, "")
	}
}

func FuzzParseURLHidesThePassword(f *testing.F) {
	for _, edge := range []string{"", "@", "/", "?", "?dc=", "?ca=", "%", "#", ":", ",", "@db?consistency="} {
		f.Add(edge, "", "db/app?dc=ORD")
		f.Add("1", edge, "db?timeout=")
		f.Add(edge, edge, "")
	}
	f.Fuzz(func(t *testing.T, before, after, rest string) {
		if lower := strings.ToLower(rest); strings.Contains(rest, classified) || strings.Contains(lower, "%") ||
			strings.Contains(lower, "ca=") || strings.Contains(lower, "cert=") {
			t.Skip("the secret is outside the password, or the URL could name any file")
		}
		password := before + classified + after
		cfg, err := session.ParseURL("cassandra://app:" + password + "@" + rest)
		if textSays(t, cfg.String()); err != nil {
			errorSays(t, err)
		}
		cfg, err = session.ParseURL("cassandra://" + url.UserPassword("app", password).String() + "@db")
		must(t, err)
		equal(t, "the escaped password", cfg.Password, password)
	})
}
