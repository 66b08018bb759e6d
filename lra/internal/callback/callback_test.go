package callback

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cqlguard/cqlguard/lra/internal/saga"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func allow(t *testing.T, entries string) AllowList {
	t.Helper()
	list, err := ParseAllowList(strings.Fields(entries))
	if err != nil {
		t.Fatal(err)
	}
	return list
}

// These only check text and addresses: nothing is dialled.
func TestAllowList(t *testing.T) {
	for _, test := range []struct{ entries, allowed, refused string }{
		{"", "", "http://a.test"},
		{"A.test", "http://a.test https://A.TEST:9/x?y", "http://b.a.test http://a.test.b.test http://u@a.test ftp://a.test //a.test http://a.test@b.test"},
		{"i.test", "http://I.test", "http://\u0130.test http://%C4%B0.test"},
		{"a.test:80", "http://a.test http://a.test:80", "https://a.test http://a.test:81"},
		{"https://*.a.test", "https://b.a.test https://c.b.a.test:1", "http://b.a.test https://a.test https://ba.test"},
		{"10.0.0.0/8 [::1]:80", "http://10.1.2.3:8 http://[::ffff:10.0.0.1] http://[::1]", "http://11.0.0.1 http://a.test http://[::1]:81 http://167772161"},
		{"0.0.0.0/0 ::/0", "http://192.0.2.1", "http://127.0.0.1 http://[::1] http://169.254.0.1 http://0.0.0.0 http://224.0.0.1 http://[fe80::1]"},
	} {
		list := allow(t, test.entries)
		for target := range strings.FieldsSeq(test.allowed) {
			if err := list.Check(target); err != nil {
				t.Errorf("under %q, %s %v", test.entries, target, err)
			}
		}
		for target := range strings.FieldsSeq(test.refused) {
			if list.Check(target) == nil {
				t.Errorf("%q allows %s", test.entries, target)
			}
		}
	}
	for _, entry := range []string{"", "*", "a.test/path", "ftp://a.test", "a.test:0", "a.test:http", "169.254.0.1", "0.0.0.0"} {
		if _, err := ParseAllowList([]string{entry}); err == nil {
			t.Errorf("%q was taken", entry)
		}
	}
}

func TestWhatANameResolvesToIsCheckedToo(t *testing.T) {
	list := allow(t, "a.test localhost 127.0.0.2:80")
	for dial, want := range map[string]bool{
		"a.test 10.0.0.1:80": true, "localhost 127.0.0.1:80": true, "a.test 127.0.0.2:80": true,
		"a.test 127.0.0.1:80": false, "a.test 127.0.0.2:81": false, "a.test 169.254.0.1:80": false, "a.test [::ffff:127.0.0.1]:80": false,
	} {
		host, to, _ := strings.Cut(dial, " ")
		if err := list.checkDial(host, netip.MustParseAddrPort(to)); (err == nil) != want {
			t.Errorf("%s: got %v", dial, err)
		}
	}
}

func TestCallsGoNowhereElse(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	}))
	defer server.Close()
	send := func(checked, dialled AllowList) saga.Answer {
		transport := dialled.Transport(nil, time.Minute)
		defer transport.CloseIdleConnections()
		caller := Caller{Allowed: checked, Timeout: time.Minute, First: transport}
		return caller.Send(t.Context(), saga.Call{Method: http.MethodPut, URL: server.URL, Header: http.Header{}})
	}

	loopback := allow(t, "127.0.0.1")
	if !send(nil, loopback).Unsent || !send(loopback, nil).Unsent || requests.Load() != 0 {
		t.Error("a call got past one of the two checks")
	}
	if answer := send(loopback, loopback); answer.Code != http.StatusTemporaryRedirect || requests.Load() != 1 {
		t.Errorf("got %+v after %d requests", answer, requests.Load())
	}
}
