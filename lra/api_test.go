package lra

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/lra/internal/saga"
)

func (s *fixture) list(path string) (actions []saga.Info) {
	s.t.Helper()
	must(s.t, json.Unmarshal([]byte(s.want(s.call("GET", groupURL+path, ""), http.StatusOK, "[").body), &actions))
	return actions
}

func TestWireFormat(t *testing.T) {
	withFixture(t, 2, func(s *fixture) {
		const java = "application/json, text/plain, text/plain"
		began := time.Now().UnixMilli()
		started := s.want(s.call("POST", groupURL+"/start?ClientID=a;b&TimeLimit=60000&ParentLRA=", "", "Accept", java), 201, groupURL+"/")
		id := started.body
		equal(t, "Location", started.header.Get("Location"), id)
		equal(t, "the version", started.header.Get(headerVersion), "1.2")

		for _, form := range []string{uidOf(id), url.QueryEscape(id), url.QueryEscape(url.QueryEscape(id)), url.QueryEscape("http://other/lra-coordinator/" + uidOf(id))} {
			equal(t, "the status", s.call("GET", groupURL+"/"+form+"/status", "", "Accept", java).body, "Active")
		}
		asJSON := s.want(s.call("GET", id+"/status", "", "Accept", "application/json", headerVersion, "9.9"), 200, `{"status":"Active"}`)
		equal(t, "the version", asJSON.header.Get(headerVersion), "9.9")
		equal(t, "the data", s.call("GET", id, "").body, fmt.Sprintf(
			`{"lraId":%q,"clientId":"a;b","status":"Active","startTime":%d,"finishTime":%d,"httpStatus":204,"topLevel":true,"recovering":false}`,
			id, began, began+60000))
		s.want(s.call("GET", id, "", "Accept", "text/plain"), 200, id+" Active")
		s.want(s.call("PUT", id+"/renew?TimeLimit=5000", ""), 200, uidOf(id))

		joined := s.want(s.call("PUT", id, "ignored", "Link", links("p"), saga.HeaderData, "first"), 200, groupURL+"/recovery/"+uidOf(id)+"/")
		equal(t, "Location", joined.header.Get("Location"), joined.body)
		equal(t, "the recovery header", joined.header.Get(saga.HeaderRecovery), joined.body)
		again := s.want(s.call("PUT", id, links("p"), saga.HeaderData, "s\xe9cond", "Accept", "application/json"), 200, `{"recoveryUrl":"`+joined.body)
		equal(t, "the previous data", again.header.Get(saga.HeaderData), "first")

		second := s.want(s.call("POST", groupURL+"/start", "", "Accept", "application/json"), 200, `{"lraId":"`+groupURL)
		equal(t, "Location", second.header.Get("Location"), "")
		equal(t, "the actions", len(s.list("")), 2)
		equal(t, "the active ones", len(s.list("/?Status=Active")), 2)
		equal(t, "the closed ones", len(s.list("/?Status=Closed")), 0)

		s.close(id, Closed)
		call := s.wantReceived("/p/complete")[0].request
		equal(t, "the method", call.Method, "PUT")
		equal(t, "the id", call.Header.Get(Header), id)
		equal(t, "the recovery URL", call.Header.Get(saga.HeaderRecovery), joined.body)
		equal(t, "the data", call.Header.Get(saga.HeaderData), "s\xe9cond")
		equal(t, "the outcome", s.want(s.call("PUT", id+"/close", ""), 404, "").header.Get(headerOutcome), "Closed")
	})
}

func TestLinksAsOtherClientsSendThem(t *testing.T) {
	withFixture(t, 1, func(s *fixture) {
		const camel = "uri=direct://undo,x&opt=%2f+"
		id := s.start("")
		s.want(s.call("PUT", id, "", "Link", `<http://a.shop.test/camel?`+camel+`>; rel=compensate`, "Link", `<0>; rel="TimeLimit"`), 200, "")
		s.want(s.call("PUT", id, "http://a.shop.test/base"), 200, "")
		s.want(s.call("PUT", id, "", "Link", `<http://a.shop.test/whole>; rel="participant"`), 200, "")
		s.want(s.call("PUT", id+"/cancel", "", headerLink, "<http://a.shop.test/base/compensate>;rel=compensate", saga.HeaderData, "last"), 200, "Cancelled")
		calls := s.wantReceived("/whole/compensate", "/base/compensate", "/camel")
		equal(t, "the data", calls[1].request.Header.Get(saga.HeaderData), "last")
		equal(t, "the query", calls[2].request.URL.RawQuery, camel)
	})
}

func TestVersionTwoSaysWhatIsUnfinished(t *testing.T) {
	withFixture(t, 1, func(s *fixture) {
		id := s.start("")
		s.join(id, "p")
		s.script("/p/complete", respondWith(500, ""))
		accepted := s.want(s.call("PUT", id+"/close", "", headerVersion, "2.0"), 202, "Closing")
		equal(t, "Location", accepted.header.Get("Location"), id+"/status")
		s.want(s.call("PUT", groupURL+"/nested/"+uidOf(id)+"/complete", "", headerVersion, "2.0"), 202, "Completing")
		s.want(s.call("GET", groupURL+"/nested/0none/status", "", headerVersion, "2.1"), 410, "")
	})
}

func TestLeave(t *testing.T) {
	withFixture(t, 2, func(s *fixture) {
		id := s.start("")
		s.join(id, "byLink")
		recovery := s.join(id, "byURL")
		s.join(id, "stays")
		s.want(s.call("PUT", id+"/remove", links("byLink")), 200, "")
		s.want(s.call("PUT", id+"/remove", recovery), 200, "")
		for _, nobody := range []string{recovery, "", "http://a.shop.test/stays/compensate"} {
			s.want(s.call("PUT", id+"/remove", nobody), 400, "no such participant")
		}
		s.cancel(id, Cancelled)
		s.wantReceived("/stays/compensate")
	})
}

func TestBadRequestsNameTheCauseAndChangeNothing(t *testing.T) {
	withFixture(t, 2, func(s *fixture) {
		id := s.start("")
		recovery := s.join(id, "p")
		long := strings.Repeat("x", saga.MaxLink+1)
		for _, test := range []struct {
			method, target, body string
			headers              []string
			code                 int
			phrase               string
		}{
			{"POST", groupURL + "/start?TimeLimit=soon", "", nil, 400, "TimeLimit"},
			{"POST", groupURL + "/start?TimeLimit=9223372036854775807", "", nil, 400, "100 years"},
			{"POST", groupURL + "/start?ClientID=%zz", "", nil, 400, "query"},
			{"POST", groupURL + "/start?ClientID=" + long, "", nil, 400, "ClientID"},
			{"POST", groupURL + "/start?ParentLRA=" + url.QueryEscape("http://a.shop.test/lra-coordinator/0_ffff"), "", nil, 404, "another coordinator"},
			{"GET", groupURL + "?Status=Busy", "", nil, 400, "Cancelling"},
			{"GET", groupURL + "/zzz/status", "", nil, 404, "no such action"},
			{"GET", id + "_x/status", "", nil, 404, "no such action"},
			{"PUT", id, "", nil, 400, `"compensate" or "after"`},
			{"PUT", id, "", []string{"Link", links("q", saga.RelComplete)}, 400, `"compensate" or "after"`},
			{"PUT", id, "", []string{"Link", "<http://a.shop.test; rel=compensate"}, 400, "entry 1"},
			{"PUT", id, "nonsense", nil, 400, "absolute URL"},
			{"PUT", id, "http://elsewhere.test/p", nil, 400, "-allow-callbacks"},
			{"PUT", id, "", []string{"Link", links("q") + ", <ftp://a.shop.test/>; rel=after"}, 400, "after link"},
			{"PUT", id, long, nil, 413, "bytes"},
			{"PUT", id, "", []string{"Link", long}, 431, "Link"},
			{"PUT", id, links("q"), []string{saga.HeaderData, long}, 431, saga.HeaderData},
			{"PUT", id, links("q"), []string{saga.HeaderData, "a\tb"}, 400, "control character"},
			{"PUT", id, links("q"), []string{saga.HeaderData, "a", headerVersion, "1.0"}, 412, "version"},
			{"PUT", recovery, "<http://elsewhere.test/>; rel=compensate", nil, 400, "-allow-callbacks"},
			{"PUT", recovery, "", nil, 400, "Link text"},
			{"GET", recovery + "x", "", nil, 404, "participant"},
			{"DELETE", groupURL + "/recovery/" + uidOf(id), "", nil, 412, "Active"},
			{"POST", groupURL + peerPath, `{"op":"list"}`, []string{headerSignature, "00"}, 403, "members"},
		} {
			s.want(s.call(test.method, test.target, test.body, test.headers...), test.code, test.phrase)
		}
		equal(t, "the actions", len(s.list("")), 1)
		s.cancel(id, Cancelled)
		s.wantReceived("/p/compensate")
	})
}

func TestLimits(t *testing.T) {
	withFixture(t, 0, func(s *fixture) {
		s.cfg.MaxActions = 20
		s.add()
		s.add()
		time.Sleep(2 * time.Second)
		var ids []string
		for range 20 {
			ids = append(ids, s.start(""))
		}
		began := time.Now()
		s.want(s.call("POST", groupURL+"/start", ""), 429, "20 live actions")
		atMost(t, "the refusal's time", time.Since(began), 0)
		s.close(ids[7], Closed)
		s.start("")

		for i := range saga.MaxSteps {
			s.join(ids[0], fmt.Sprint(i))
		}
		s.want(s.call("PUT", ids[0], links("more")), 400, "256 participants")
		s.join(ids[0], "0")

		nested := ids[1]
		for range saga.MaxDepth {
			nested = s.nest(nested)
		}
		s.want(s.call("POST", groupURL+"/start?ParentLRA="+url.QueryEscape(nested), ""), 400, "8 deep")

		var last reply
		for i := range saga.MaxBytes/saga.MaxData + 1 {
			last = s.call("PUT", ids[2], links(fmt.Sprint(i)), saga.HeaderData, strings.Repeat("x", saga.MaxData))
		}
		s.want(last, 400, "512 KiB")
	})
}

func TestAuthorizeIsAskedOnceAndKnowsOperators(t *testing.T) {
	withFixture(t, 0, func(s *fixture) {
		s.cfg.Authorize = func(r *http.Request, operator bool) error {
			if who := r.Header.Get("Who"); who == "" || operator && who != "operator" {
				return errors.New("a private reason")
			}
			return nil
		}
		s.add()
		s.add()
		time.Sleep(2 * time.Second)
		equal(t, "the refusal", s.want(s.call("POST", groupURL+"/start", ""), 403, "").body, "this request is not authorised")
		id := s.want(s.call("POST", groupURL+"/start", "", "Who", "user"), 201, "").body
		for range 2 { // through each member
			s.want(s.call("GET", id+"/status", "", "Who", "user"), 200, "Active")
		}
		for _, path := range []string{"", "/", "/recovery", "/recovery/failed"} {
			s.want(s.call("GET", groupURL+path, "", "Who", "user"), 403, "")
			s.want(s.call("GET", groupURL+path, "", "Who", "operator"), 200, "[")
		}
		s.want(s.call("DELETE", groupURL+"/recovery/"+uidOf(id), "", "Who", "user"), 403, "")
	})
}

func TestAPrefixInTheURL(t *testing.T) {
	withFixture(t, 0, func(s *fixture) {
		s.cfg.URL = "http://group.test/sagas/"
		s.add()
		id := s.want(s.call("POST", "http://group.test/sagas/lra-coordinator/start", ""), 201, "http://group.test/sagas/lra-coordinator/").body
		s.want(s.call("GET", id+"/status", ""), 200, "Active")
		s.status(id, Active) // as after a balancer that strips it
	})
}

func TestBadConfigNamesTheCause(t *testing.T) {
	for phrase, cfg := range map[string]Config{
		"-advertise":       {},
		"no user name":     {URL: "http://a:b@host"},
		"-member-url":      {URL: groupURL, MemberURL: "host:80"},
		"plain path":       {URL: "http://host//a"},
		"only at its end":  {URL: groupURL + saga.BasePath},
		"Config.Group":     {URL: groupURL, Group: "a b"},
		"negative":         {URL: groupURL, MaxActions: -1},
		"-allow-callbacks": {URL: groupURL, AllowCallbacks: []string{"*"}},
		"keyspace":         {URL: groupURL},
	} {
		if _, err := New(t.Context(), nil, cfg); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%+v: got %v, want %q", cfg, err, phrase)
		}
	}
}

func TestLongNamesAreRefusedAtOnceByEveryMember(t *testing.T) {
	withFixture(t, 2, func(s *fixture) {
		uid, long := uidOf(s.start("")), strings.Repeat("x", 300<<10)
		for _, m := range s.members {
			s.want(s.call("PUT", m.url(uid+"/remove"), "http://a.shop.test/"+strings.Repeat("&", 16000)), 400, "no such participant")
			s.want(s.call("GET", m.url("recovery/"+uid+"/"+long), ""), 404, "no such participant")
			s.want(s.call("POST", m.url("start?ParentLRA="+uid+"_"+long), ""), 404, "no such action")
		}
	})
}
