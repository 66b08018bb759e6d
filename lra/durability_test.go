package lra

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/lra/internal/saga"
)

func TestNothingIsSaidOrDoneBeforeItIsDurable(t *testing.T) {
	withFixture(t, 1, func(s *fixture) {
		id := s.start("")
		s.join(id, "p")
		s.failStore(func(*member, string, bool) error { return errDown })
		s.want(s.call("PUT", id+"/close", ""), 503, "outcome is unknown")
		s.want(s.call("GET", id+"/status", ""), 503, "no quorum")
		s.want(s.call("GET", groupURL+"/0none/status", ""), 503, "")
		s.want(s.call("GET", groupURL, ""), 503, "")
		s.wantReceived()
		s.failStore(nil)
		time.Sleep(time.Second)
		s.wantReceived("/p/complete")
		s.wantShares(16)
	})
}

func TestTheStoreFailsAfterTheDecision(t *testing.T) {
	withFixture(t, 2, func(s *fixture) {
		id := s.start("")
		s.join(id, "p", saga.RelCompensate, saga.RelComplete, saga.RelAfter)
		s.script("/p/complete", func(http.ResponseWriter, *http.Request) {
			s.failStore(func(*member, string, bool) error { return errDown })
		})
		s.call("PUT", id+"/close", "")
		time.Sleep(time.Minute)
		s.wantReceived("/p/complete")
		before := s.epochs()
		s.failStore(nil)
		time.Sleep(time.Minute)
		s.wantReceived("/p/after Closed")
		equal(t, "the moves after the outage", s.epochs()-before, 0)
	})
}

func TestALostReplyAppliesAWriteOnce(t *testing.T) {
	withFixture(t, 1, func(s *fixture) {
		replies := 0
		s.failStore(func(_ *member, step string, applied bool) error {
			if step == "write" && applied {
				if replies++; replies%2 == 1 {
					return errDown
				}
			}
			return nil
		})
		id := s.start("")
		s.join(id, "p")
		s.close(id, Closed)
		s.wantReceived("/p/complete")
		s.with(func() { equal(t, "the writes", s.writes, 4) })
	})
}

func (s *fixture) ownerAndPeer(id string) (owner, peer *member) {
	s.t.Helper()
	if owner = s.owner(id); owner == s.members[0] {
		return owner, s.members[1]
	}
	return owner, s.members[0]
}

// stealShard has a peer take an action's shard, and leaves its owner unaware and able to reach the store.
func (s *fixture) stealShard(id string, meanwhile func(old *member)) (old, newOwner *member) {
	old, newOwner = s.ownerAndPeer(id)
	unaware := func(m *member, step string, _ bool) error {
		if m == old && step == "members" {
			return errDown
		}
		return nil
	}
	s.failStore(func(m *member, step string, applied bool) error {
		if step == "take" {
			return errDown
		}
		return unaware(m, step, applied)
	})
	time.Sleep(6 * time.Second)
	meanwhile(old)
	s.failStore(unaware)
	time.Sleep(300 * time.Millisecond)
	return old, newOwner
}

func TestAReplacedMemberChangesAndClaimsNothing(t *testing.T) {
	for name, ask := range map[string]func(s *fixture, old *member, known, unknown string) reply{
		"a write": func(s *fixture, old *member, known, _ string) reply {
			return s.call("PUT", old.url(known+"/cancel"), "")
		},
		"a read": func(s *fixture, old *member, known, _ string) reply {
			return s.call("GET", old.url(known+"/status"), "")
		},
		"a refusal": func(s *fixture, old *member, _, unknown string) reply {
			return s.call("GET", old.url(unknown+"/status"), "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, 2, func(s *fixture) {
				id := s.start("")
				s.join(id, "p")
				// The read puts off the commit by which it would find out.
				old, newOwner := s.stealShard(id, func(old *member) { s.call("GET", old.url(uidOf(id)), "") })
				s.script("/p/complete", respondWith(500, ""), respondWith(200, ""))
				child := s.want(s.call("POST", newOwner.url("start?ParentLRA="+uidOf(id)), ""), http.StatusCreated, "").body
				s.want(s.call("PUT", newOwner.url(uidOf(id)+"/close"), ""), 200, "Closing")
				equal(t, "who thinks that it holds the shard", old.held() > 0, true)

				s.want(ask(s, old, uidOf(id), uidOf(child)), http.StatusServiceUnavailable, "unknown")
				s.failStore(nil)
				time.Sleep(time.Minute)
				s.wantReceived("/p/complete", "/p/complete")
				s.wantShares(8, 8)
			})
		})
	}
}

func TestAReplacedMemberDoesNotCompleteWhatTheNewOwnerHasCompensated(t *testing.T) {
	withFixture(t, 2, func(s *fixture) {
		parent := s.start("")
		child := s.nest(parent)
		s.join(child, "p")
		s.script("/p/complete", respondWith(503, ""))
		_, newOwner := s.stealShard(parent, func(old *member) { s.want(s.call("PUT", old.url(uidOf(child)+"/close"), ""), 200, "Closing") })
		s.want(s.call("PUT", newOwner.url(uidOf(parent)+"/cancel"), ""), 200, "Cancelled")
		time.Sleep(time.Minute)
		calls := s.takeReceived()
		equal(t, "the last call", calls[len(calls)-1].path, "/p/compensate")
	})
}

func TestACommitOfSeveralBatchesIsWrittenWhole(t *testing.T) {
	withFixture(t, 1, func(s *fixture) {
		var ids []string
		for range 60 {
			ids = append(ids, s.start(""))
		}
		var joining sync.WaitGroup
		for _, id := range ids { // 11 KiB each, and all but the first share a commit
			joining.Go(func() { s.call("PUT", id, "", "Link", links("p"), saga.HeaderData, strings.Repeat("x", saga.MaxData)) })
		}
		joining.Wait()
		s.members[0].kill()
		s.add()
		for _, id := range ids {
			s.close(id, Closed)
			s.wantReceived("/p/complete")
		}
	})
}

func TestACloseWhoseAnswerIsLostBetweenMembersIsNeverA404(t *testing.T) {
	for _, test := range []struct {
		nested bool // and so forgotten at once
		code   int
		says   string
	}{{false, 200, "Cancelled"}, {true, 503, "may have ended it"}} {
		withFixture(t, 2, func(s *fixture) {
			id := s.start("")
			if test.nested {
				id = s.nest(id)
			}
			s.join(id, "p")
			owner, other := s.ownerAndPeer(id)
			writes := 0
			s.failStore(func(m *member, step string, applied bool) error {
				if m == owner && step == "write" && applied {
					if writes++; writes == 2 { // the end is stored
						owner.dead = true
					}
				}
				return nil
			})
			s.want(s.call("PUT", other.url(uidOf(id)+"/cancel"), ""), test.code, test.says)
			s.wantReceived("/p/compensate")
		})
	}
}

func TestAFullShardStillLetsItsActionsEnd(t *testing.T) {
	withFixture(t, 0, func(s *fixture) {
		// 33 MiB, in actions of half a MiB.
		s.shards[0].slots = map[int]string{}
		for slot := range 66 {
			tree := saga.Start(groupURL, saga.StartParams{UID: fmt.Sprint("0big", slot), ClientID: strings.Repeat("x", 1<<19)}, time.Now())
			s.shards[0].slots[slot] = tree.Encode()
		}
		s.add()
		s.want(s.call("PUT", route("0big0", ""), links("p")), http.StatusTooManyRequests, "links and data")
		equal(t, "a new action's being in that shard", uidOf(s.start(""))[0] == '0', false)
		s.close("0big0", Closed)
	})
}
