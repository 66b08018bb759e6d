package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/cli"
)

// The coordinator here is a stand-in, because a real one never sends such text.
func TestSaga(t *testing.T) {
	const participant = `{"id":"%s","lraId":"http://lb/0A","status":"FailedToCompensate","data":"\u001b[2J","lastAnswer":{"call":"compensate","code":409,"text":"\u202eno"}}`
	var asked string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		asked += r.URL.RequestURI() + " " + string(body) + "\n"
		w.Header().Set("Narayana-LRA-API-version", "1.2")
		switch route := strings.TrimPrefix(r.URL.Path, "/lra-coordinator/"); {
		case r.Header.Get("Authorization") != "Bearer "+secret || strings.HasPrefix(route, "0C"):
			w.WriteHeader(http.StatusForbidden)
		case route == "actions":
			fmt.Fprint(w, `[{"lraId":"http://lb/0A","clientId":"a\nb","status":"FailedToCancel","startTime":1}]`)
		case route == "0A/details":
			fmt.Fprintf(w, `{"lraId":"http://lb/0A","status":"FailedToCancel","participants":[`+participant+`]}`, "P")
		case route == "0B/details":
			fmt.Fprintf(w, `{"participants":[`+participant+","+participant+`]}`, "P", "Q")
		case route == "0A/retry":
			fmt.Fprint(w, "FailedToCancel")
		default:
			fmt.Fprint(w, "Cancelled")
		}
	}))
	defer server.Close()
	defer http.DefaultClient.CloseIdleConnections()
	for _, c := range []struct {
		args          string
		code          int
		prints, sends string
	}{
		{"list --status failedtocancel --name a* --older-than 1s", 0, `a\nb`, "ClientID=a%2A&Failed=false&OlderThan=1000&Status=FailedToCancel"},
		{"list --json", 0, `"name": "a\nb"`, ""},
		{"list --status odd", 2, "one of", ""},
		{"list --url db:9042", 2, "LRA_URL", ""},
		{"list --url=", 2, "--url", ""},
		{"--url= resolve 0A --reason done", 2, "--url", ""},
		{"list --url " + server.URL, 0, "FailedToCancel", "/actions"},
		{"show http://elsewhere.test/0A", 0, `409 \u202eno`, "/0A/details"},
		{"show 0A --json", 0, `"last_answer": "\u202eno"`, ""},
		{"show", 2, "one action's id", ""},
		{"show 0C", 1, "LRA_OPERATOR_TOKEN", ""},
		{"retry 0A", 1, "FailedToCompensate", "/0A/retry"},
		{"retry 0B", 1, "FailedToCompensate", ""},
		{"retry 0D", 0, "The action is Cancelled.", ""},
		{"resolve 0A", 2, "--reason", ""},
		{"resolve 0A --reason done", 0, "", "/0A/resolve?Participant=P done"},
		{"resolve 0B --reason done", 2, "--participant", ""},
		{"resolve 0B --reason done --participant Q", 0, "", "Participant=Q"},
	} {
		var out bytes.Buffer
		asked = ""
		env := &cli.Env{Stdout: &out, Stderr: &out, Getenv: func(name string) string {
			return map[string]string{"LRA_URL": server.URL, "LRA_OPERATOR_TOKEN": secret + "\r\n"}[name]
		}}
		code := env.Run(t.Context(), newRoot(env), strings.Fields("saga "+c.args))
		if text := out.String(); code != c.code || !strings.Contains(text, c.prints) || !strings.Contains(asked, c.sends) ||
			strings.ContainsAny(text, "\x1b\u202e") || strings.Contains(text, secret) {
			t.Errorf("%s exited %d, sent %q and printed:\n%s", c.args, code, asked, text)
		}
	}
}
