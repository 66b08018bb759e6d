package lra

import (
	"net/url"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/lra/internal/saga"
)

// nest encodes the parent twice, as Narayana's client does.
func (s *fixture) nest(parent string) string {
	s.t.Helper()
	return s.start("ParentLRA=" + url.QueryEscape(url.QueryEscape(parent)))
}

func TestAClosedChildFollowsItsParentAcrossATakeover(t *testing.T) {
	for _, test := range []struct {
		verb    string
		outcome Status
		heard   []string
	}{
		{"close", Closed, []string{"/last/complete", "/first/complete", "/child/forget", "/child/after Closed"}},
		{"cancel", Cancelled, []string{"/last/compensate", "/child/compensate", "/first/compensate", "/child/after Cancelled"}},
	} {
		withFixture(t, 2, func(s *fixture) {
			parent := s.start("")
			s.join(parent, "first")
			child := s.nest(parent)
			s.join(child, "child", allRels()...)
			s.join(parent, "last")
			s.close(child, Closed)
			call := s.wantReceived("/child/complete")[0].request
			equal(t, "the id", call.Header.Get(Header), child)
			equal(t, "the parent", call.Header.Get(saga.HeaderParent), parent)

			s.owner(parent).kill()
			s.status(child, Closed)
			s.want(s.call("PUT", route(child, ""), links("new")), 412, "Closed")
			s.wantStatus("PUT", parent, test.verb, test.outcome)
			s.wantReceived(test.heard...)
			s.wantGone(child)
			s.wantGone(parent)
		})
	}
}

// The TCK's testParentContextAvailable counts on there being no forget.
func TestAChildThatClosesWithItsRootHasNothingToForget(t *testing.T) {
	withFixture(t, 1, func(s *fixture) {
		parent := s.start("")
		s.join(s.nest(parent), "child", allRels()...)
		s.close(parent, Closed)
		s.wantReceived("/child/complete", "/child/after Closed")
		s.wantGone(parent)
	})
}

func TestAChildsCancelReachesDownAndNotUp(t *testing.T) {
	withFixture(t, 1, func(s *fixture) {
		parent := s.start("")
		s.join(parent, "parent")
		child := s.nest(parent)
		grandchild, active := s.nest(child), s.nest(parent)
		parsed, err := url.Parse(grandchild)
		must(s.t, err)
		equal(t, "the grandchild's parent", parsed.Query().Get("ParentLRA"), child)
		s.join(grandchild, "grandchild")
		s.join(active, "active")

		s.close(child, Closed)
		s.join(grandchild, "grandchild") // as Narayana's filter does before it cancels
		s.cancel(child, Cancelled)
		s.wantReceived("/grandchild/complete", "/grandchild/compensate")
		s.close(parent, Closed)
		s.wantReceived("/active/complete", "/parent/complete")
	})
}

func TestAChildsFailure(t *testing.T) {
	withFixture(t, 1, func(s *fixture) {
		s.script("/p/complete", respondWith(409, "FailedToComplete"))
		s.script("/q/compensate", respondWith(409, "FailedToCompensate"))
		tree := func(participant string) (parent, child string) {
			parent = s.start("")
			child = s.nest(parent)
			s.join(child, participant)
			return parent, child
		}

		parent, _ := tree("p")
		s.close(parent, FailedToClose)

		parent, child := tree("p")
		s.close(child, FailedToClose)
		s.want(s.call("DELETE", groupURL+"/recovery/"+uidOf(child), ""), 412, "FailedToClose")
		s.cancel(parent, Cancelled)
		s.wantReceived("/p/complete", "/p/complete", "/p/compensate")

		parent, child = tree("q")
		s.cancel(child, FailedToCancel)
		s.close(parent, Closed)
		s.status(child, FailedToCancel)
		s.want(s.call("DELETE", groupURL+"/recovery/"+url.QueryEscape(child), ""), 204, "")
		s.wantGone(parent)
	})
}

func TestACompletionUnderWayEndsBeforeItIsUndone(t *testing.T) {
	withFixture(t, 1, func(s *fixture) {
		parent := s.start("")
		child := s.nest(parent)
		s.join(child, "p", saga.RelCompensate, saga.RelComplete, saga.RelStatus)
		s.script("/p/complete", respondWith(202, ""))
		s.script("/p/status", respondWith(200, "Completing"), respondWith(200, "Completed"))
		s.close(child, Closing)
		s.cancel(parent, Cancelling)
		time.Sleep(time.Second)
		s.wantReceived("/p/complete", "/p/status", "/p/status", "/p/compensate")
		s.wantGone(parent)
	})
}

func TestAnUndoingSeenUnderWayIsNotSentAgain(t *testing.T) {
	withFixture(t, 1, func(s *fixture) {
		parent := s.start("")
		child := s.nest(parent)
		s.join(child, "p", saga.RelCompensate, saga.RelComplete, saga.RelStatus)
		s.close(child, Closed)
		s.script("/p/compensate", respondWith(503, ""))
		s.script("/p/status", respondWith(200, "Compensating"), respondWith(410, ""))
		s.cancel(parent, Cancelling)
		time.Sleep(time.Minute)
		s.wantReceived("/p/complete", "/p/compensate", "/p/status", "/p/status")
		s.wantGone(parent)
	})
}

func TestAForgottenCompletionIsStillUndone(t *testing.T) {
	withFixture(t, 2, func(s *fixture) {
		parent := s.start("")
		child := s.nest(parent)
		s.join(child, "p", saga.RelCompensate, saga.RelComplete, saga.RelStatus)
		s.script("/p/status", respondWith(410, ""))
		s.script("/p/compensate", respondWith(503, ""))
		s.close(child, Closed)
		s.cancel(parent, Cancelling)
		s.owner(parent).kill()
		s.takeReceived()

		s.script("/p/compensate", respondWith(202, ""))
		time.Sleep(time.Minute)
		s.wantReceived("/p/status", "/p/compensate", "/p/status")
		s.wantGone(parent)
	})
}

func TestAChildExpiresAlone(t *testing.T) {
	withFixture(t, 1, func(s *fixture) {
		parent := s.start("")
		s.join(s.start("TimeLimit=1000&ParentLRA="+uidOf(parent)), "p")
		time.Sleep(2 * time.Second)
		s.wantReceived("/p/compensate")
		s.status(parent, Active)
	})
}

func TestNestedRoutes(t *testing.T) {
	withFixture(t, 1, func(s *fixture) {
		child := s.nest(s.start(""))
		s.join(child, "p")
		nested := groupURL + "/nested/" + url.QueryEscape(url.QueryEscape(child))
		s.want(s.call("GET", groupURL+"/nested/"+uidOf(child)+"/status", ""), 200, "Active")
		s.want(s.call("PUT", nested+"/complete", ""), 200, "Completed")
		s.want(s.call("GET", nested+"/status", ""), 200, "Completed")
		s.want(s.call("PUT", nested+"/compensate", ""), 200, "Compensated")
		s.want(s.call("GET", nested+"/status", ""), 200, "Compensated")
		s.want(s.call("PUT", nested+"/complete", ""), 404, "")
		s.want(s.call("PUT", nested+"/forget", ""), 200, "")
		s.want(s.call("DELETE", nested+"/forget", ""), 200, "")
		s.wantReceived("/p/complete", "/p/compensate")
	})
}
