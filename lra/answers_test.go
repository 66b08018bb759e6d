package lra

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/lra/internal/saga"
)

func TestAMaintenancePage(t *testing.T) {
	page := respondWith(200, "<html>Back soon</html>")
	t.Run("draws a warning, which an everyday OK neither hides nor repeats", func(t *testing.T) {
		withFixture(t, 1, func(s *fixture) {
			s.script("/p/compensate", respondWith(200, "Compensated"), respondWith(200, "OK"), respondWith(200, "OK"), page)
			for _, warnings := range []int{0, 1, 1, 2, 2} {
				id := s.start("")
				s.join(id, "p")
				s.cancel(id, Cancelled)
				s.wantLog("-strict-answers", warnings)
			}
			equal(t, "the doubtful", s.members[0].Stats().DoubtfulCallbacks, 4)
		})
	})
	t.Run("is no answer in the strict mode", func(t *testing.T) {
		withFixture(t, 0, func(s *fixture) {
			s.cfg.StrictAnswers = true
			s.add()
			id := s.start("")
			s.join(id, "p", saga.RelCompensate, saga.RelAfter)
			s.script("/p/compensate", page, respondWith(200, `"Compensated"`))
			s.script("/p/after", page, respondWith(200, ""))
			s.cancel(id, Cancelling)
			time.Sleep(time.Minute)
			s.wantReceived("/p/compensate", "/p/compensate", "/p/after Cancelled", "/p/after Cancelled")
		})
	})
}

func TestACredentialGoesToItsOriginAlone(t *testing.T) {
	withFixture(t, 0, func(s *fixture) {
		s.cfg.CallbackCredentials = map[string]string{"https://A.shop.test/": "Bearer hunter2"}
		s.add()
		id := s.start("")
		for _, origin := range []string{"https://a.shop.test:443", "http://a.shop.test", "https://a.shop.test:8443", "https://b.shop.test", "https://b.a.shop.test"} {
			s.want(s.call("PUT", id, "", "Link", saga.FormatLink(saga.RelCompensate, origin+"/p")), 200, "")
		}
		s.script("/p", func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, r.Header.Get("Authorization"), http.StatusUnauthorized)
		})
		s.cancel(id, Cancelling)
		var answers []string
		for _, p := range s.show(id).Participants {
			answers = append(answers, p.LastAnswer)
		}
		equal(t, "what each quotes", strings.Join(answers, ","), "Bearer [credential],,,,")
	})
	for origin, value := range map[string]string{
		"a.shop.test": "hunter2", "https://*.shop.test": "hunter2", "https://a.shop.test/path": "hunter2", "https://u:hunter2@a.shop.test": "x",
		"https://elsewhere.test": "hunter2", "https://b.shop.test": "hunter2\r\nX: y",
	} {
		_, err := Config{URL: groupURL, AllowCallbacks: []string{"*.shop.test"}, CallbackCredentials: map[string]string{origin: value}}.withDefaults()
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v", origin, err)
		}
	}
}
