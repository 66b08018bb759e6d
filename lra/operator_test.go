package lra

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/lra/internal/saga"
)

func (s *fixture) operator() *Client {
	return &Client{URL: groupURL, HTTP: &http.Client{Transport: s}, Token: "t"}
}

func (s *fixture) show(id string) Action {
	s.t.Helper()
	action, err := s.operator().Show(s.t.Context(), id)
	must(s.t, err)
	return action
}

// failedAction has the participants well and ill, which has been told to forget.
func (s *fixture) failedAction(query string) string {
	s.t.Helper()
	id := s.start(query)
	s.join(id, "well", saga.RelCompensate, saga.RelAfter)
	s.want(s.call("PUT", route(id, ""), "", "Link", links("ill", allRels()...), saga.HeaderData, "order 7"), 200, "")
	s.script("/ill/compensate", respondWith(409, "FailedToCompensate"))
	s.cancel(id, FailedToCancel)
	time.Sleep(time.Second)
	s.takeReceived()
	return id
}

func (s *fixture) stuckAction(query string, answer answerer) string {
	s.t.Helper()
	id := s.start(query)
	s.join(id, "slow")
	s.script("/slow/compensate", answer)
	s.cancel(id, Cancelling)
	return id
}

func TestWhatIsShownSurvivesATakeover(t *testing.T) {
	withFixture(t, 3, func(s *fixture) {
		failed, stuck := s.failedAction(""), s.stuckAction("", respondWith(503, "no\r\nledger \x1b[2J"+strings.Repeat("x", 9000)))
		s.owner(failed).kill()
		time.Sleep(time.Minute)
		ill := s.show(failed).Participants[1]
		equal(t, "the failed participant", fmt.Sprint(ill.URL, " ", ill.Status, " ", ill.Data, " ", ill.Attempts, ill.LastCode, " ", ill.LastAnswer, ill.NextCall),
			"http://a.shop.test/ill/compensate FailedToCompensate order 7 1 409 FailedToCompensate")

		before := s.show(stuck).Participants[0]
		if !strings.HasPrefix(before.LastAnswer, "no ledger \ufffd[2Jx") || len(before.LastAnswer) > 512 || before.Attempts < 9 ||
			before.NextCall != "compensate" || !before.NextCallAt.After(before.LastCallAt) || time.Since(before.StuckSince) < time.Minute {
			t.Errorf("the stuck participant is %+v", before)
		}
		s.script("/slow/compensate", hang)
		s.owner(stuck).kill()
		after := s.show(stuck).Participants[0]
		after.NextCallAt = before.NextCallAt
		equal(t, "what is shown after a takeover", after, before)

		time.Sleep(6 * time.Second)
		after = s.show(stuck).Participants[0]
		equal(t, "the answer of one that hangs", fmt.Sprint(after.LastCode, " ", after.LastAnswer), "0 context deadline exceeded")
	})
}

func TestAnOutageCostsFewWrites(t *testing.T) {
	withFixture(t, 1, func(s *fixture) {
		s.stuckAction("", respondWith(503, ""))
		time.Sleep(time.Hour)
		s.with(func() { atMost(t, "the writes", s.writes, 15) })
	})
}

func TestSearch(t *testing.T) {
	withFixture(t, 2, func(s *fixture) {
		s.failedAction("ClientID=refund-1")
		time.Sleep(time.Hour)
		s.stuckAction("ClientID=refund-12", respondWith(500, ""))
		s.start("ClientID=trip/[a]")
		for options, want := range map[ListOptions]string{
			{}: "refund-1 refund-12 trip/[a]", {Name: "refund-1"}: "refund-1", {Name: "refund"}: "", {Name: "r*f*2"}: "refund-12", {Name: "*[a]"}: "trip/[a]",
			{Name: "refund-1*1"}: "", {Status: Active}: "trip/[a]", {Failed: true}: "refund-1", {Stuck: true}: "refund-12",
			{OlderThan: time.Minute}: "refund-1", {OlderThan: time.Minute, Stuck: true}: "",
		} {
			actions, err := s.operator().List(s.t.Context(), options)
			must(t, err)
			var names []string
			for _, a := range actions {
				names = append(names, a.Name)
			}
			equal(t, fmt.Sprintf("%+v", options), strings.Join(names, " "), want)
		}
		equal(t, "Narayana's list", len(s.list("?ClientID=refund-12")), 1)
		equal(t, "it has our field", strings.Contains(s.call("GET", groupURL, "").body, "stuck"), false)
		s.want(s.call("GET", groupURL+"/actions?OlderThan=1h", ""), 400, "OlderThan")
		s.want(s.call("GET", groupURL+"/actions?Stuck=very", ""), 400, "true or false")
	})
}

func TestRetry(t *testing.T) {
	const put, status, forget = "/ill/compensate", "/ill/status", "/ill/forget"
	told := []string{"/ill/after Cancelled", "/well/after Cancelled"}
	for name, test := range map[string]struct {
		puts   []answerer
		heard  []string
		mended bool
	}{
		"mended":                  {[]answerer{respondWith(200, "")}, append([]string{put}, told...), true},
		"mended a bit later":      {[]answerer{respondWith(503, ""), respondWith(200, "")}, append([]string{put, put}, told...), true},
		"accepted, and then done": {[]answerer{respondWith(202, ""), respondWith(410, "")}, []string{put, status, forget, told[0], told[1]}, true},
		"failed again":            {[]answerer{respondWith(409, "FailedToCompensate")}, []string{put, forget}, false},
		"not found":               {[]answerer{respondWith(404, "")}, []string{put}, false},
		"gone":                    {[]answerer{respondWith(410, "")}, []string{put}, false},
		"gone a bit later":        {[]answerer{respondWith(503, ""), respondWith(410, "")}, []string{put, put}, false},
	} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, 2, func(s *fixture) {
				id := s.failedAction("")
				s.script(put, test.puts...)
				s.script(status, respondWith(410, ""))
				_, err := s.operator().Retry(s.t.Context(), id)
				equal(t, "it failed at first", errors.Is(err, ErrFailed), !test.mended || len(test.puts) > 1)
				time.Sleep(time.Minute)
				s.wantReceived(test.heard...)
				s.wantLog("asked to retry", 1)
				if test.mended {
					s.wantGone(id)
					return
				}
				s.status(id, FailedToCancel)
				s.wantLog("kept for an operator", 2)
			})
		})
	}
}

func TestARetryOutlivesItsMemberAndStillDistrustsA410(t *testing.T) {
	withFixture(t, 2, func(s *fixture) {
		id := s.failedAction("")
		s.script("/ill/compensate", respondWith(503, ""))
		s.script("/ill/status", respondWith(503, ""))
		s.wantStatus("PUT", id, "retry", FailedToCancel)
		s.owner(id).kill()
		s.script("/ill/compensate", respondWith(410, ""))
		s.script("/ill/status", respondWith(410, ""))
		time.Sleep(time.Minute)
		ill := s.show(id).Participants[1]
		equal(t, "the participant", fmt.Sprint(ill.Status, ill.LastCode), "FailedToCompensate410")
	})
}

func TestADeleteDuringARetryLeavesTheActionFailed(t *testing.T) {
	withFixture(t, 1, func(s *fixture) {
		id := s.failedAction("")
		s.script("/ill/compensate", func(http.ResponseWriter, *http.Request) { s.call("DELETE", groupURL+"/recovery/"+uidOf(id), "") })
		s.wantStatus("PUT", id, "retry", FailedToCancel)
		time.Sleep(time.Second)
		equal(t, "the outcome", s.call("GET", route(id, "status"), "").header.Get(headerOutcome), "FailedToCancel")
	})
}

func TestAParentEndsWellOnceItsLastFailureIsMended(t *testing.T) {
	withFixture(t, 1, func(s *fixture) {
		parent := s.start("")
		s.join(parent, "p")
		child := s.start("ParentLRA=" + uidOf(parent))
		s.join(child, "c")
		s.script("/p/compensate", respondWith(409, "FailedToCompensate"))
		s.script("/c/compensate", respondWith(409, "FailedToCompensate"), respondWith(200, ""))
		s.cancel(parent, FailedToCancel)
		equal(t, "the nested participant's action", s.show(parent).Participants[1].ActionID, child)
		s.wantStatus("PUT", child, "retry", Cancelled)
		s.status(parent, FailedToCancel)
		status, err := s.operator().Resolve(s.t.Context(), parent, s.show(parent).Participants[0].ID, "by hand")
		must(t, err)
		equal(t, "the parent", status, Cancelled)
		equal(t, "the stored", len(s.unfinished()), 0)
	})
}

func TestResolve(t *testing.T) {
	withFixture(t, 2, func(s *fixture) {
		id := s.start("")
		gone, listener := s.join(id, "gone", allRels()...), s.join(id, "listener", saga.RelAfter)
		resolve := func(participant, reason string) reply {
			return s.call("PUT", route(id, "resolve?Participant="+lastSegment(participant)), reason)
		}
		s.want(resolve(gone, "too early"), 409, "neither failed nor stuck")
		s.want(s.call("PUT", route(id, "retry"), ""), 409, "no failed or stuck")
		s.script("/gone/compensate", hang)
		s.script("/listener/after", respondWith(500, ""))
		s.cancel(id, Cancelling)
		s.want(resolve(gone, " "), 400, "reason")
		s.want(resolve(gone, strings.Repeat("x", 2000)), 400, "reason")
		s.want(resolve("nobody", "why"), 400, "no such participant")
		for range 2 { // as when the first answer is lost
			s.want(resolve(gone, "refunded\nby hand"), 200, "Cancelled")
		}
		time.Sleep(time.Minute)
		equal(t, "the reason", s.show(id).Participants[0].ResolvedReason, "refunded by hand")
		s.want(resolve(listener, "retired"), 200, "Cancelled")
		s.wantGone(id)
		s.takeReceived()
		time.Sleep(time.Hour)
		s.wantReceived()
		equal(t, "the reason in the log", s.logs.FilterField(zap.String("reason", "refunded by hand")).Len(), 2)
	})
}

func TestOperatorsNeedTheTokenAndNoActIsLeftOutOfTheLog(t *testing.T) {
	withFixture(t, 0, func(s *fixture) {
		s.cfg.Authorize = func(r *http.Request, operator bool) error {
			if operator && r.Header.Get("Authorization") != "Bearer t" {
				return errDown
			}
			return nil
		}
		s.add()
		var ids []string
		for range 10 {
			ids = append(ids, s.failedAction(""))
		}
		for path, method := range map[string]string{groupURL + "/actions": "GET", ids[0] + "/details": "GET", ids[0] + "/retry": "PUT", ids[0] + "/resolve": "PUT"} {
			s.want(s.call(method, path, ""), 403, "not authorised")
		}
		s.show(ids[0])
		s.wantLog("to be shown", 1)
		for _, id := range ids {
			s.want(s.call("DELETE", groupURL+"/recovery/"+uidOf(id), "", "Authorization", "Bearer t"), 204, "")
		}
		s.wantLog("asked to delete", len(ids))
	})
}

func TestStats(t *testing.T) {
	withFixture(t, 2, func(s *fixture) {
		s.failedAction("")
		s.start("")
		id := s.stuckAction("", respondWith(503, ""))
		time.Sleep(time.Minute)
		owner, peer := s.ownerAndPeer(id)
		before := peer.Stats()
		owner.kill()
		time.Sleep(time.Minute)
		got := peer.Stats()
		equal(t, "the actions", fmt.Sprint(got.Actions[Active], got.Actions[Cancelling], got.Actions[FailedToCancel], got.Stuck, len(got.Actions)), "1 1 1 1 7")
		equal(t, "the oldest stuck", got.OldestStuck.Round(time.Second), 2*time.Minute)
		equal(t, "the group", fmt.Sprint(before.Members, before.Shards, got.Members, got.Shards, got.Takeovers-before.Takeovers), "2 8 1 16 8")
		equal(t, "callbacks failed", got.FailedCallbacks > before.FailedCallbacks, true)
	})
}
