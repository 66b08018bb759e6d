package lra

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cqlguard/cqlguard/lra/internal/store"
)

func TestAMemberWithAWrongURLGivesUpItsShards(t *testing.T) {
	for url, cause := range map[string]string{"http://nowhere.test": "down", "http://ma.test": "another member", "http://a.shop.test": "not from a member"} {
		withFixture(t, 2, func(s *fixture) {
			wrong := s.addWith(0, url)
			time.Sleep(6 * time.Second)
			for range 30 {
				equal(t, "its shards", wrong.held(), 0)
				time.Sleep(time.Second)
			}
			if why := wrong.Stats().UnreachableReason; !strings.Contains(why, url) || !strings.Contains(why, cause) {
				t.Errorf("it says %q", why)
			}
			s.wantLog("gives up its shards", 1)
			equal(t, "its peers' shards", s.members[0].held()+s.members[1].held(), store.Shards)
			s.close(s.want(s.call("POST", wrong.url("start"), ""), 201, "").body, Closed)
		})
	}
}

func (s *fixture) loseRequests(lose func(r *http.Request, body string) bool) {
	s.with(func() {
		s.intercept = func(r *http.Request, body string) error {
			if lose(r, body) {
				return errDown
			}
			return nil
		}
	})
}

func TestAMemberTakesShardsAgainOnceItIsReached(t *testing.T) {
	withFixture(t, 2, func(s *fixture) {
		s.loseRequests(func(r *http.Request, _ string) bool { return r.URL.Host == "mb.test" })
		time.Sleep(5 * time.Second)
		equal(t, "its shards", s.members[1].held(), 0)
		s.loseRequests(func(*http.Request, string) bool { return false })
		time.Sleep(3 * time.Second)
		equal(t, "its shards afterwards", s.members[1].held(), store.Shards/2)
		equal(t, "the cause", s.members[1].Stats().UnreachableReason, "")
	})
}

func TestWhatOnlyLooksLikeAWrongURL(t *testing.T) {
	for name, fault := range map[string]func(*fixture){
		"one peer can call nobody": func(s *fixture) {
			from := `"From":"` + s.members[0].member.ID()
			s.loseRequests(func(_ *http.Request, body string) bool { return strings.Contains(body, from) })
		},
		"a blip": func(s *fixture) {
			until := time.Now().Add(2 * time.Second)
			s.loseRequests(func(r *http.Request, _ string) bool { return r.URL.Host == "mb.test" && time.Now().Before(until) })
		},
		"a member is as busy as it may be": func(s *fixture) {
			for range maxRequests {
				s.members[1].requests <- struct{}{}
			}
		},
		"it is behind the group's balancer": func(s *fixture) { s.addWith(0, groupURL) },
		"a peer is frozen":                  func(s *fixture) { s.members[0].freeze() },
	} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, 3, func(s *fixture) {
				fault(s)
				time.Sleep(time.Minute)
				s.wantLog("gives up its shards", 0)
			})
		})
	}
}

func TestA503BlamesTheMemberThatCannotBeReached(t *testing.T) {
	withFixture(t, 2, func(s *fixture) {
		id := s.start("")
		_, peer := s.ownerAndPeer(id)
		s.loseRequests(func(r *http.Request, _ string) bool { return strings.HasSuffix(r.URL.Path, peerPath) })
		s.want(s.call("GET", peer.url(uidOf(id)+"/status"), ""), 503, "-member-url")
	})
}

func TestMembersThatAllHaveOneURLSaySo(t *testing.T) {
	withFixture(t, 0, func(s *fixture) {
		first := s.addWith(0, "http://ma.test")
		s.addWith(0, "http://ma.test")
		time.Sleep(time.Minute)
		s.wantLog("its own -member-url", 1)
		s.want(s.call("GET", first.url("actions"), ""), 200, "") // the second could ask the first, and has stood aside
	})
}

func TestASignedRequestIsGoodOnceAndForOneMember(t *testing.T) {
	withFixture(t, 2, func(s *fixture) {
		id := s.start("")
		owner, peer := s.ownerAndPeer(id)
		var body, signature string
		s.loseRequests(func(r *http.Request, sent string) bool {
			if strings.Contains(sent, `"op":"join"`) {
				body, signature = sent, r.Header.Get(headerSignature)
			}
			return false
		})
		s.want(s.call("PUT", peer.url(uidOf(id)), links("p")), 200, "")
		s.want(s.call("PUT", id+"/remove", links("p")), 200, "")
		s.want(s.call("POST", owner.url("peer"), body, headerSignature, signature), 403, "replay")
		owner.stop()
		time.Sleep(time.Second)
		s.want(s.call("POST", peer.url("peer"), body, headerSignature, signature), http.StatusMisdirectedRequest, "")
		equal(t, "the participants", len(s.show(id).Participants), 0)
	})
}

func TestARequestWithoutAStampIsGoodOnlyWhileAnOlderMemberHasARow(t *testing.T) {
	withFixture(t, 1, func(s *fixture) {
		const body = `{"op":"list","shard":0}`
		m := s.members[0]
		s.want(s.call("POST", m.url("peer"), body, headerSignature, m.sign("", []byte(body))), 403, "replay")
		s.with(func() { s.memberRows["older"] = store.Member{ID: "older", Resting: true} })
		time.Sleep(time.Second)
		s.want(s.call("POST", m.url("peer"), body, headerSignature, m.sign("", []byte(body))), 200, "reply")
	})
}

func TestTheReplayWindowAdmitsEachNumberOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var guard replayGuard
		seen, highest := map[uint64]bool{}, uint64(0)
		for range 50 {
			number := rapid.Uint64Range(0, 3).Draw(t, "laps")*replayWindow + rapid.Uint64Range(1, 5).Draw(t, "place")
			if got, want := guard.admits(stamp{From: "a", Number: number}), !seen[number] && number+replayWindow > highest; got != want {
				t.Fatalf("%d after %d: admitted is %v", number, highest, got)
			}
			seen[number], highest = true, max(highest, number)
		}
	})
}

func TestClientsThatTakeTurnsShareOneCommit(t *testing.T) {
	withFixture(t, 1, func(s *fixture) {
		const commit = 2 * time.Millisecond
		id := s.start("")
		for _, clients := range []int{1, 16} {
			began := time.Now()
			var running sync.WaitGroup
			for i := range clients {
				running.Go(func() {
					time.Sleep(time.Duration(i) * commit / 16)
					for range 100 {
						s.call("PUT", id+"/renew?TimeLimit=0", "")
						time.Sleep(commit / 10)
					}
				})
			}
			running.Wait()
			atMost(t, "the time of a request", time.Since(began)/100, commit*12/10)
		}
	})
}
