package lra

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/lra/internal/saga"
)

func TestParticipantsHearInReverseOrderAndListenersLast(t *testing.T) {
	withFixture(t, 1, func(s *fixture) {
		id := s.start("")
		s.join(id, "first", allRels()...)
		s.join(id, "second")
		equal(t, "the listener's second join", s.join(id, "listener", saga.RelAfter), s.join(id, "listener", saga.RelAfter))
		s.cancel(id, Cancelled)
		after := s.wantReceived("/second/compensate", "/first/compensate", "/listener/after Cancelled", "/first/after Cancelled")[2].request
		equal(t, "the ended header", after.Header.Get(saga.HeaderEnded), id)
		equal(t, "the action header", after.Header.Get(Header), "")
		s.wantGone(id)
	})
}

func TestAnswersToACompensation(t *testing.T) {
	const put, status, forget = "/p/compensate", "/p/status", "/p/forget"
	type script = []answerer
	for name, test := range map[string]struct {
		puts, statuses script
		heard          []string
		outcome        Status
	}{
		"no content": {script{respondWith(204, "")}, nil, []string{put}, Cancelled},
		"gone":       {script{respondWith(410, "")}, nil, []string{put}, Cancelled},
		"accepted": {
			script{respondWith(202, "")}, script{respondWith(200, "Compensating"), respondWith(202, ""), respondWith(503, ""), hang, respondWith(200, `"Compensated"`)},
			[]string{put, status, status, status, status, status, forget}, Cancelled,
		},
		"accepted and forgotten": {script{respondWith(202, "")}, script{respondWith(410, "")}, []string{put, status, forget}, Cancelled},
		"accepted and failed":    {script{respondWith(202, "")}, script{respondWith(200, "FailedToCompensate")}, []string{put, status, forget}, FailedToCancel},
		"failed":                 {script{respondWith(409, "FailedToCompensate")}, nil, []string{put, forget}, FailedToCancel},
		"failed, with a 200":     {script{respondWith(200, "FailedToCompensate")}, nil, []string{put, forget}, FailedToCancel},
		"failed the other way":   {script{respondWith(200, "FailedToComplete")}, nil, []string{put, forget}, FailedToCancel},
		"still completing":       {script{respondWith(200, "Completing"), respondWith(200, "")}, script{respondWith(200, "Completed")}, []string{put, status, put}, Cancelled},
		"accepted, with a 200":   {script{respondWith(200, "Compensating")}, script{respondWith(200, "Compensated")}, []string{put, status, forget}, Cancelled},
		"a bare conflict":        {script{respondWith(409, "")}, script{respondWith(410, "")}, []string{put, status}, Cancelled},
		"silent but done":        {script{hang}, script{respondWith(200, "Compensated")}, []string{put, status, forget}, Cancelled},
		"a conflict, as active":  {script{respondWith(409, "Active")}, nil, []string{put, forget}, FailedToCancel},
		"a conflict, completing": {script{respondWith(409, "Completing")}, nil, []string{put, forget}, FailedToCancel},
		"failed, with a 500":     {script{respondWith(500, "FailedToCompensate")}, nil, []string{put}, FailedToCancel},
		"never arrived":          {script{respondWith(500, "Internal Server Error"), respondWith(200, "")}, script{respondWith(200, "Active")}, []string{put, status, put}, Cancelled},
		"no status to tell":      {script{respondWith(404, ""), respondWith(200, "")}, script{respondWith(404, "")}, []string{put, status, put}, Cancelled},
	} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, 1, func(s *fixture) {
				id := s.start("")
				s.join(id, "p", allRels()...)
				s.script(put, test.puts...)
				s.script(status, test.statuses...)
				s.want(s.call("PUT", id+"/cancel", ""), 200, "Cancel")
				time.Sleep(time.Minute)
				s.wantReceived(append(test.heard, "/p/after "+string(test.outcome))...)
			})
		})
	}
}

func TestLocationStandsInForStatusOnlyOnItsOwnOrigin(t *testing.T) {
	for location, second := range map[string]string{"/p/job": "/p/job", "http://b.shop.test/p/job": "/p/complete"} {
		withFixture(t, 1, func(s *fixture) {
			id := s.start("")
			s.join(id, "p")
			s.script("/p/complete", func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Location", location)
				w.WriteHeader(http.StatusAccepted)
			}, respondWith(200, ""))
			s.script("/p/job", respondWith(200, "Completed"))
			s.close(id, Closing)
			time.Sleep(time.Second)
			s.wantReceived("/p/complete", second)
			s.wantGone(id)
		})
	}
}

func TestAFailedActionIsKeptForAnOperator(t *testing.T) {
	withFixture(t, 2, func(s *fixture) {
		id := s.start("")
		s.join(id, "well")
		s.join(id, "ill")
		s.script("/ill/complete", respondWith(409, "FailedToComplete"))
		s.close(id, FailedToClose)
		s.owner(id).kill()
		time.Sleep(time.Hour)
		s.wantReceived("/ill/complete", "/well/complete")
		s.wantLog("kept for an operator", 1)
		s.status(id, FailedToClose)
		s.want(s.call("PUT", id+"/cancel", ""), 412, "FailedToClose")
		equal(t, "the failed", s.list("/recovery/failed")[0].HTTPStatus, 412)
		equal(t, "the recovering", len(s.list("/recovery")), 0)
		s.want(s.call("DELETE", groupURL+"/recovery/"+uidOf(id), ""), 204, "")
		s.wantGone(id)
		equal(t, "the stored", len(s.unfinished()), 0)
	})
}

func TestAnEndingActionKeepsItsDirection(t *testing.T) {
	withFixture(t, 1, func(s *fixture) {
		id := s.start("")
		s.join(id, "p")
		s.script("/p/compensate", respondWith(503, ""))
		s.cancel(id, Cancelling)
		s.close(id, Cancelling)
		s.want(s.call("PUT", id, links("late")), 412, "Cancelling")
		s.want(s.call("PUT", id, links("p")), 412, "Cancelling")
		s.want(s.call("PUT", id+"/remove", links("p")), 412, "Cancelling")
		s.want(s.call("PUT", id+"/renew?TimeLimit=1", ""), 412, "Cancelling")
		s.join(id, "listener", saga.RelAfter)
		s.script("/p/compensate", respondWith(200, ""))
		s.takeReceived()
		time.Sleep(time.Second)
		s.wantReceived("/p/compensate", "/listener/after Cancelled")
	})
}

func TestRetriesBackOffWhateverTheClock(t *testing.T) {
	for _, ahead := range []time.Duration{-9 * time.Hour, 9 * time.Hour} {
		withFixture(t, 1, func(s *fixture) {
			id := s.start("")
			s.join(id, "p")
			s.script("/p/complete", respondWith(500, ""))
			s.close(id, Closing)
			time.Sleep(2 * time.Minute)
			calls := s.takeReceived()
			atMost(t, "the first wait", calls[1].at.Sub(calls[0].at), 200*time.Millisecond)
			atMost(t, "the calls in two minutes", len(calls), 30)
			s.wantLog("keeps failing", 1)

			s.addAhead(ahead)
			s.members[0].kill()
			time.Sleep(2 * time.Minute)
			calls = s.takeReceived()
			atMost(t, "the new owner's calls", len(calls), 30)
			atMost(t, "the time since the last", time.Since(calls[len(calls)-1].at), saga.LastRetry*3/2)
		})
	}
}

func TestRecoveryIgnoresBackoffButCannotFlood(t *testing.T) {
	withFixture(t, 2, func(s *fixture) {
		s.start("")
		id := s.start("")
		s.join(id, "p")
		s.script("/p/complete", respondWith(500, ""))
		s.close(id, Closing)
		time.Sleep(time.Minute)
		s.takeReceived()
		for range 50 {
			go s.call("GET", groupURL+"/recovery", "")
		}
		equal(t, "the one recovering", s.list("/recovery")[0].ID, id)
		time.Sleep(150 * time.Millisecond)
		atMost(t, "the calls", len(s.takeReceived()), 2)

		s.script("/p/complete", respondWith(200, ""))
		equal(t, "those recovering", len(s.list("/recovery")), 0)
		s.wantReceived("/p/complete")
	})
}

func TestAParticipantCanHandItsCallbacksOn(t *testing.T) {
	withFixture(t, 2, func(s *fixture) {
		id := s.start("")
		s.join(id, "first")
		recovery := s.join(id, "old", allRels()...)
		equal(t, "the links", s.call("GET", recovery, "").body, links("old", allRels()...))
		s.script("/old/compensate", respondWith(502, ""))
		s.script("/old/status", respondWith(502, ""))
		s.cancel(id, Cancelling)
		s.wantReceived("/old/compensate", "/first/compensate")
		time.Sleep(time.Minute)

		s.takeReceived()
		s.want(s.call("PUT", recovery, links("new", saga.RelComplete, saga.RelCompensate)), 200, recovery)
		time.Sleep(50 * time.Millisecond)
		s.wantReceived("/new/compensate", "/old/after Cancelled")
	})
}

func TestStuckAndFinishedActionsDelayNoOther(t *testing.T) {
	withFixture(t, 1, func(s *fixture) {
		s.script("/dead/compensate", hang)
		for i := range 600 {
			id := s.start("TimeLimit=1000")
			if i%3 == 0 {
				s.join(id, "dead")
			} else {
				s.close(id, Closed)
			}
		}
		time.Sleep(2 * time.Second)
		id := s.start("")
		s.join(id, "shy")
		s.script("/shy/complete", respondWith(503, ""), respondWith(200, ""))
		s.close(id, Closing)
		time.Sleep(200 * time.Millisecond)
		s.wantGone(id)
	})
}

func TestSlotsAreReusedAndWritesShared(t *testing.T) {
	withFixture(t, 1, func(s *fixture) {
		done := make(chan reply)
		for range 50 {
			go func() {
				var last reply
				for range 20 {
					last = s.call("PUT", s.call("POST", groupURL+"/start", "").body+"/close", "")
				}
				done <- last
			}()
		}
		for range 50 {
			s.want(<-done, 200, "Closed")
		}
		s.with(func() {
			atMost(t, "the writes of 2,000 requests", s.writes, 200)
			atMost(t, "the slots of 1,000 actions", len(s.shards[0].slots), 200)
		})
	})
}

func TestTimeLimits(t *testing.T) {
	join := func(ms int) string { return fmt.Sprint("?TimeLimit=", ms) }
	for name, test := range map[string]struct {
		start, change string
		ends          time.Duration
	}{
		"from the start":     {"TimeLimit=5000", join(0), 5 * time.Second},
		"a join sets":        {"TimeLimit=-1", join(3000), 3 * time.Second},
		"a join shortens":    {"TimeLimit=5000", join(3000), 3 * time.Second},
		"no join lengthens":  {"TimeLimit=5000", join(9000), 5 * time.Second},
		"a renew lengthens":  {"TimeLimit=5000", "/renew" + join(9000), 9 * time.Second},
		"a renew shortens":   {"TimeLimit=5000", "/renew" + join(2000), 2 * time.Second},
		"a renew can remove": {"TimeLimit=5000", "/renew" + join(0), 0},
	} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, 1, func(s *fixture) {
				began := time.Now()
				id := s.start(test.start)
				s.join(id, "p")
				s.want(s.call("PUT", id+test.change, links("p")), 200, "")
				time.Sleep(time.Minute)
				if test.ends == 0 {
					s.wantReceived()
					return
				}
				equal(t, "the end", s.wantReceived("/p/compensate")[0].at.Sub(began).Truncate(time.Second), test.ends)
			})
		})
	}
}

func TestLogsHoldNoQueryOrData(t *testing.T) {
	withFixture(t, 1, func(s *fixture) {
		id := s.start("")
		s.want(s.call("PUT", id, "<http://a.shop.test/p?private>; rel=compensate", saga.HeaderData, "private"), 200, "")
		s.script("/p", hang)
		s.cancel(id, Cancelling)
		time.Sleep(5 * time.Minute)
		s.wantLog("keeps failing", 1)
		for _, line := range s.logs.All() {
			if text := fmt.Sprint(line.Message, line.ContextMap()); strings.Contains(text, "private") {
				t.Error(text)
			}
		}
	})
}

func TestAMoveThatDropsTheLastDutyEndsTheAction(t *testing.T) {
	withFixture(t, 1, func(s *fixture) {
		id := s.start("")
		recovery := s.join(id, "old", saga.RelCompensate, saga.RelStatus, saga.RelForget)
		s.script("/old/compensate", respondWith(202, ""))
		s.script("/old/status", respondWith(200, "Compensated"))
		s.script("/old/forget", respondWith(502, ""))
		s.cancel(id, Cancelling)
		time.Sleep(10 * time.Second)
		s.want(s.call("PUT", recovery, links("new")), 200, "")
		s.wantGone(id)
	})
}
