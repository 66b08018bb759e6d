package main

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestWhichTokenOpensWhichRoutes(t *testing.T) {
	for _, c := range []struct {
		operatorToken, clientToken, sent string
		asClient, asOperator             bool
	}{
		{"o", "", "", true, false},
		{"o\n", "", "Bearer o", true, true},
		{"o", "c", "", false, false},
		{"o", "c", "Bearer ", false, false},
		{"o", "c", "Bearer c", true, false},
		{"o", "c", "Bearer o", true, true},
		{"", "c", "", false, false},
		{"", "c", "Bearer ", false, false},
		{"", "c", "Bearer c", true, true},
	} {
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set("Authorization", c.sent)
		authorize := requireTokens(c.operatorToken, c.clientToken)
		if client, operator := authorize(r, false) == nil, authorize(r, true) == nil; client != c.asClient || operator != c.asOperator {
			t.Errorf("%+v: got %v as a client, and %v as an operator", c, client, operator)
		}
	}
}

func saved(t *testing.T, text string) string {
	name := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestCredentialsReadTheSameHoweverTheyAreSaved(t *testing.T) {
	const clean = "https://a Bearer hunter2\n\n# the other\nhttp://b:81\tBasic  YTpi \n"
	want := map[string]string{"https://a": "Bearer hunter2", "http://b:81": "Basic YTpi"}
	for _, text := range []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r")} {
		if got, err := readCredentials(saved(t, text)); err != nil || !maps.Equal(got, want) {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
}

func TestBadFilesNameTheCauseAndNoSecret(t *testing.T) {
	for args, phrase := range map[string]string{
		"-callback-credentials " + saved(t, "https://a Bearer x\nhunter2"):           "line 2",
		"-callback-credentials " + saved(t, "https://a x\nhttps://a Bearer hunter2"): "earlier one",
		"-callback-credentials " + saved(t, "\xff\xfeh\x00t\x00"):                    "UTF-8",
		"-callback-credentials " + saved(t, ""):                                      "no line",
		"-tls-cert " + saved(t, ""):                                                  "give both",
		"-tls-cert " + saved(t, "") + " -tls-key " + saved(t, "hunter2"):             "in PEM",
		"-tls-ca " + saved(t, "hunter2"):                                             "no certificate",
	} {
		if _, said, err := parse("-cassandra cassandra://db/app "+args, nil); err == nil || !strings.Contains(said, phrase) || strings.Contains(said, "hunter2") {
			t.Errorf("%s: got %v, and it said %s", args, err, said)
		}
	}
}
