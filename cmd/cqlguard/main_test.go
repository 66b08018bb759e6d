package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
)

const secretURL = "cassandra://app:" + secret + "@127.0.1.1/app"

func TestWrongUseExits2AndQuotesNoPassword(t *testing.T) {
	inWorld(t, testutil.DCs("ORD"), func(w *world) {
		for args, want := range map[string]string{
			"":                                 "name a command: audit, completion, doctor, exec",
			"docter":                           "did you mean doctor?",
			secretURL:                          "unknown command",
			"doctor " + secretURL:              "no arguments",
			"doctor -p" + secret:               "unknown flag -p",
			"doctor --password=" + secret:      "unknown flag --password",
			"doctor --" + secretURL:            "is no flag",
			"doctor ---" + secret:              "is no flag",
			"doctor --json=" + secret:          "--json is not a bool",
			"doctor --cassandra":               "needs a value",
			"doctor --cassandra=":              "no cluster is named",
			"completion " + secretURL:          "use one of bash",
			"completion bash " + secretURL:     "no arguments",
			"exec":                             "one statement",
			"exec SELECT 1":                    "in quotes",
			"exec schema.cql":                  "put -f before it",
			"exec ;":                           "no statement",
			"exec -f " + secretURL:             "no such file",
			"exec -f PASSWORD=" + secret:       "no such file",
			"audit --cassandra cassandra://db": "names no keyspace",

			"doctor --cassandra cassandra://app:" + secret:         "a login ends with @",
			"doctor --cassandra app:" + secret + "@db":             "must start with cassandra://",
			"doctor --cassandra cassandra://db?password=" + secret: "unknown parameter",
		} {
			_, complaint := w.run(2, strings.Fields(args)...)
			w.want(complaint, want, "--help")
		}
	})
}

func TestHelpVersionAndCompletion(t *testing.T) {
	inWorld(t, testutil.DCs("ORD"), func(w *world) {
		w.url = secretURL
		for args, want := range map[string]string{
			"--help":      "Examples:",
			"exec --help": "cqlguard exec -f schema.cql",
			"doctor --cassandra " + secretURL + " --help": "(default $CASSANDRA_URL)",
			"help " + secretURL:                           "Available Commands",
			"--version":                                   "go1.",
			"completion zsh":                              "#compdef cqlguard",
			"__complete do":                               "doctor",
		} {
			out, _ := w.run(0, strings.Fields(args)...)
			w.want(out, want)
		}
	})
}

func TestJSONIsOneDocumentWhateverFails(t *testing.T) {
	inWorld(t, fake.Config{DCs: testutil.DCs("ORD").DCs, Passwords: map[string]string{"app": "another"}}, func(w *world) {
		for url, code := range map[string]int{secretURL: 1, "": 2} {
			w.url = url
			for _, args := range [][]string{{"doctor"}, {"audit"}, {"exec", "SELECT * FROM users"}} {
				out, _ := w.run(code, append(args, "--json")...)
				if !json.Valid([]byte(out)) || strings.Contains(out, "Config.") {
					w.t.Errorf("%s printed %s", args[0], out)
				}
			}
		}
	})
}

func TestAudit(t *testing.T) {
	inWorld(t, testutil.DCs("ORD"), func(w *world) {
		out, _ := w.run(0, "audit", "--json")
		w.want(out, `"findings": []`)
		w.setGrace(0)
		out, _ = w.run(1, "audit")
		w.want(out, "app.users", "gc_grace_seconds is 0", "What to do: Run ALTER TABLE", "1 finding in keyspace app.")
	})
}
