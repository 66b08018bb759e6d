package lra

import (
	"net/url"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/lra/internal/saga"
)

// nest encodes the parent twice, as Narayana's client does.
func (s *stage) nest(parent string) string {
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
		onStage(t, 2, func(s *stage) {
			parent := s.start("")
			s.join(parent, "first")
			child := s.nest(parent)
			s.join(child, "child", allRels()...)
			s.join(parent, "last")
			s.close(child, Closed)
			call := s.wantHeard("/child/complete")[0].request
			equal(t, "the id", call.Header.Get(Header), child)
			equal(t, "the parent", call.Header.Get(saga.HeaderParent), parent)

			s.holder(parent).kill()
			s.status(child, Closed)
			s.want(s.call("PUT", route(child, ""), links("new")), 412, "Closed")
			s.wantStatus("PUT", parent, test.verb, test.outcome)
			s.wantHeard(test.heard...)
			s.wantGone(child)
			s.wantGone(parent)
		})
	}
}

// The TCK's testParentContextAvailable counts on there being no forget.
func TestAChildThatClosesWithItsRootHasNothingToForget(t *testing.T) {
	onStage(t, 1, func(s *stage) {
		parent := s.start("")
		s.join(s.nest(parent), "child", allRels()...)
		s.close(parent, Closed)
		s.wantHeard("/child/complete", "/child/after Closed")
		s.wantGone(parent)
	})
}

func TestAChildsCancelReachesDownAndNotUp(t *testing.T) {
	onStage(t, 1, func(s *stage) {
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
		s.wantHeard("/grandchild/complete", "/grandchild/compensate")
		s.close(parent, Closed)
		s.wantHeard("/active/complete", "/parent/complete")
	})
}

func TestAChildsFailure(t *testing.T) {
	onStage(t, 1, func(s *stage) {
		s.script("/p/complete", say(409, "FailedToComplete"))
		s.script("/q/compensate", say(409, "FailedToCompensate"))
		family := func(participant string) (parent, child string) {
			parent = s.start("")
			child = s.nest(parent)
			s.join(child, participant)
			return parent, child
		}

		parent, _ := family("p")
		s.close(parent, FailedToClose)

		parent, child := family("p")
		s.close(child, FailedToClose)
		s.want(s.call("DELETE", groupURL+"/recovery/"+uidOf(child), ""), 412, "FailedToClose")
		s.cancel(parent, Cancelled)
		s.wantHeard("/p/complete", "/p/complete", "/p/compensate")

		parent, child = family("q")
		s.cancel(child, FailedToCancel)
		s.close(parent, Closed)
		s.status(child, FailedToCancel)
		s.want(s.call("DELETE", groupURL+"/recovery/"+url.QueryEscape(child), ""), 204, "")
		s.wantGone(parent)
	})
}

func TestACompletionUnderWayEndsBeforeItIsUndone(t *testing.T) {
	onStage(t, 1, func(s *stage) {
		parent := s.start("")
		child := s.nest(parent)
		s.join(child, "p", saga.RelCompensate, saga.RelComplete, saga.RelStatus)
		s.script("/p/complete", say(202, ""))
		s.script("/p/status", say(200, "Completing"), say(200, "Completed"))
		s.close(child, Closing)
		s.cancel(parent, Cancelling)
		time.Sleep(time.Second)
		s.wantHeard("/p/complete", "/p/status", "/p/status", "/p/compensate")
		s.wantGone(parent)
	})
}

func TestAnUndoingSeenUnderWayIsNotSentAgain(t *testing.T) {
	onStage(t, 1, func(s *stage) {
		parent := s.start("")
		child := s.nest(parent)
		s.join(child, "p", saga.RelCompensate, saga.RelComplete, saga.RelStatus)
		s.close(child, Closed)
		s.script("/p/compensate", say(503, ""))
		s.script("/p/status", say(200, "Compensating"), say(410, ""))
		s.cancel(parent, Cancelling)
		time.Sleep(time.Minute)
		s.wantHeard("/p/complete", "/p/compensate", "/p/status", "/p/status")
		s.wantGone(parent)
	})
}

func TestAForgottenCompletionIsStillUndone(t *testing.T) {
	onStage(t, 2, func(s *stage) {
		parent := s.start("")
		child := s.nest(parent)
		s.join(child, "p", saga.RelCompensate, saga.RelComplete, saga.RelStatus)
		s.script("/p/status", say(410, ""))
		s.script("/p/compensate", say(503, ""))
		s.close(child, Closed)
		s.cancel(parent, Cancelling)
		s.holder(parent).kill()
		s.takeHeard()

		s.script("/p/compensate", say(202, ""))
		time.Sleep(time.Minute)
		s.wantHeard("/p/status", "/p/compensate", "/p/status")
		s.wantGone(parent)
	})
}

func TestAChildExpiresAlone(t *testing.T) {
	onStage(t, 1, func(s *stage) {
		parent := s.start("")
		s.join(s.start("TimeLimit=1000&ParentLRA="+uidOf(parent)), "p")
		time.Sleep(2 * time.Second)
		s.wantHeard("/p/compensate")
		s.status(parent, Active)
	})
}

func TestNestedRoutes(t *testing.T) {
	onStage(t, 1, func(s *stage) {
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
		s.wantHeard("/p/complete", "/p/compensate")
	})
}
