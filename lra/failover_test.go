package lra

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/lra/internal/store"
)

func (s *fixture) wantShares(want ...int) {
	s.t.Helper()
	var got []int
	for _, m := range s.members {
		if held := m.held(); held > 0 {
			got = append(got, held)
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		s.t.Fatalf("the members hold %v shards, want %v", got, want)
	}
}

func (s *fixture) epochs() (sum int64) {
	s.with(func() {
		for _, shard := range s.shards {
			sum += shard.lease.Epoch
		}
	})
	return sum
}

func TestMembersShareTheShardsWithFewMoves(t *testing.T) {
	withFixture(t, 1, func(s *fixture) {
		s.wantShares(16)
		s.add()
		time.Sleep(2 * time.Second)
		s.wantShares(8, 8)
		before := s.epochs()
		s.add()
		time.Sleep(time.Minute)
		s.wantShares(5, 5, 6)
		atMost(t, "the moves", s.epochs()-before, 6)
		s.members[0].stop()
		time.Sleep(time.Second)
		s.wantShares(8, 8)
	})
}

func TestAPeerTakesOverWithAllThatWasAcknowledged(t *testing.T) {
	for _, test := range []struct {
		end    func(*member)
		within time.Duration
	}{{(*member).kill, 6 * time.Second}, {(*member).freeze, 6 * time.Second}, {(*member).stop, 600 * time.Millisecond}} {
		withFixture(t, 3, func(s *fixture) {
			id := s.start("TimeLimit=2000")
			recovery := s.join(id, "moves")
			s.join(id, "leaves")
			s.want(s.call("PUT", id+"/remove", links("leaves")), 200, "")
			s.want(s.call("PUT", id+"/renew?TimeLimit=60000", ""), 200, "")
			s.want(s.call("PUT", recovery, links("moved")), 200, "")

			began := time.Now()
			test.end(s.owner(id))
			s.status(id, Active)
			atMost(t, "the takeover", time.Since(began), test.within)
			s.want(s.call("GET", recovery, ""), 200, "/moved/")
			s.close(id, Closed)
			s.wantReceived("/moved/complete")
		})
	}
}

func TestDeadlinesPassWhileNoMemberRuns(t *testing.T) {
	withFixture(t, 2, func(s *fixture) {
		empty, joined := s.start("TimeLimit=5000"), s.start("TimeLimit=5000")
		s.join(joined, "p")
		s.members[0].stop()
		s.wantLog("the last member", 0)
		s.members[1].stop()
		s.wantLog("the last member", 1)
		time.Sleep(time.Minute)
		s.add()
		time.Sleep(time.Second)
		s.wantReceived("/p/compensate")
		equal(t, "the unfinished", len(s.unfinished()), 0)
		s.wantGone(empty)
		s.members[2].stop()
		s.wantLog("the last member", 1)
	})
}

func TestANewOwnerAsksBeforeItRepeatsAndTellsListeners(t *testing.T) {
	withFixture(t, 2, func(s *fixture) {
		id := s.start("")
		s.join(id, "p", allRels()...)
		s.script("/p/compensate", hang)
		s.script("/p/status", respondWith(200, "Compensated"))
		s.script("/p/after", respondWith(500, ""))
		go s.call("PUT", id+"/cancel", "")
		time.Sleep(time.Second)
		s.owner(id).kill()
		s.wantReceived("/p/compensate")
		time.Sleep(8 * time.Second)
		equal(t, "the new owner's first call", s.takeReceived()[0].path, "/p/status")

		s.owner(id).kill()
		s.takeReceived()
		s.script("/p/after", respondWith(200, ""))
		s.add()
		time.Sleep(time.Minute)
		s.wantReceived("/p/after Cancelled")
	})
}

// unserved counts the shards that no member holds.
func (s *fixture) unserved() (shards int) {
	for i := range store.Shards {
		if !slices.ContainsFunc(s.members, func(m *member) bool { own, _ := m.member.Owner(i); return own != nil }) {
			shards++
		}
	}
	return shards
}

func TestARestartDoesNotProlongATakeover(t *testing.T) {
	for range 5 { // the plan depends on the members' random ids
		withFixture(t, 3, func(s *fixture) {
			s.members[0].kill()
			time.Sleep(4 * time.Second)
			s.add()
			time.Sleep(2 * time.Second)
			equal(t, "the unserved shards", s.unserved(), 0)
			time.Sleep(10 * time.Second)
			s.wantShares(5, 5, 6)
		})
	}
}

func TestAMemberThatKeepsCrashingStrandsNoShard(t *testing.T) {
	withFixture(t, 3, func(s *fixture) {
		crashing := s.members[0]
		for range 10 {
			crashing.kill()
			crashing = s.add()
			time.Sleep(3 * time.Second)
		}
		equal(t, "the unserved shards", s.unserved(), 0)
	})
}

func TestADamagedShardMovesNoOther(t *testing.T) {
	withFixture(t, 0, func(s *fixture) {
		s.shards[15].slots = map[int]string{0: "damaged"}
		s.add()
		s.add()
		time.Sleep(3 * time.Second)
		before := s.epochs()
		time.Sleep(time.Minute)
		atMost(t, "the takes", s.epochs()-before, 6)
		equal(t, "the unserved shards", s.unserved(), 1)
		s.close(s.start(""), Closed)
		s.with(func() { s.shards[15].slots = nil })
		time.Sleep(11 * time.Second)
		s.wantShares(8, 8)
	})
}

func TestStartsAvoidAShardThatIsFailing(t *testing.T) {
	withFixture(t, 2, func(s *fixture) {
		faulty := s.members[0]
		s.failStore(func(m *member, step string, _ bool) error {
			if m == faulty && step != "members" {
				return errDown
			}
			return nil
		})
		time.Sleep(2100 * time.Millisecond) // each of its shards has tried a commit
		began := time.Now()
		s.want(s.call("POST", faulty.url("start"), ""), http.StatusCreated, "")
		atMost(t, "the wait", time.Since(began), 100*time.Millisecond)
	})
}

func TestAMemberThatIsCutOffStopsCallingBeforeTheNewOwnerStarts(t *testing.T) {
	withFixture(t, 2, func(s *fixture) {
		id := s.start("")
		s.join(id, "p")
		s.script("/p/complete", respondWith(500, ""))
		s.close(id, Closing)
		old := s.owner(id)
		s.failStore(func(m *member, step string, _ bool) error {
			if m == old || step == "take" {
				return errDown
			}
			return nil
		})
		time.Sleep(4 * time.Second)
		s.takeReceived()
		time.Sleep(time.Minute)
		s.wantReceived()
	})
}

func TestAStalledMemberLosesItsShards(t *testing.T) {
	withFixture(t, 2, func(s *fixture) {
		id := s.start("")
		stalled := s.owner(id)
		s.failStore(func(m *member, step string, _ bool) error {
			if m == stalled && step != "members" {
				return errDown
			}
			return nil
		})
		time.Sleep(8 * time.Second)
		s.wantShares(16)
		equal(t, "its shards", stalled.held(), 0)
		s.close(id, Closed)
		s.failStore(nil)
		time.Sleep(40 * time.Second)
		s.wantShares(8, 8)
	})
}

func TestOwnershipSettlesAmongStaleMembers(t *testing.T) {
	withFixture(t, 0, func(s *fixture) {
		for i := range 300 {
			s.memberRows[fmt.Sprint(i)] = store.Member{ID: fmt.Sprint(i), URL: "http://gone.test", Epochs: []int64{1, 1}}
		}
		s.add()
		s.add()
		time.Sleep(7 * time.Second)
		s.wantShares(8, 8)
		before := s.epochs()
		time.Sleep(time.Minute)
		equal(t, "the later moves", s.epochs()-before, 0)
	})
}

func TestAStrangerAtAMembersAddressIsNotBelieved(t *testing.T) {
	withFixture(t, 0, func(s *fixture) {
		s.memberRows["x"] = store.Member{ID: "x", URL: "http://a.shop.test", Epochs: []int64{1}}
		s.script(peerPath, respondWith(200, `{"reply":{"action":{"status":"Active"}}}`))
		s.add()
		s.want(s.call("GET", groupURL+"/0none/status", ""), 404, "")
		if len(s.takeReceived()) == 0 {
			t.Error("the stranger was never asked")
		}
	})
}

func TestASecondMemberDrawsAWarningWithoutAGroupAddress(t *testing.T) {
	withFixture(t, 0, func(s *fixture) {
		s.cfg.URL = ""
		s.add().kill()
		s.add()
		time.Sleep(time.Minute)
		s.wantLog("-advertise", 0)
		s.add()
		time.Sleep(time.Minute)
		s.wantLog("-advertise", 2)
	})
}

// Each action races a close, a cancel and its deadline, through members whose clocks
// disagree and who die, freeze and lose replies.
func TestEveryActionHasOneOutcome(t *testing.T) {
	for seed := range uint64(2) {
		withFixture(t, 3, func(s *fixture) {
			faults, losses := rand.New(rand.NewPCG(seed, 0)), rand.New(rand.NewPCG(seed, 1))
			s.failStore(func(m *member, _ string, _ bool) error {
				if slices.Contains(s.members, m) && losses.IntN(30) == 0 { // a start is spared
					return errDown
				}
				return nil
			})
			client := &Client{URL: groupURL, HTTP: &http.Client{Transport: s}}

			var mu sync.Mutex
			joined, told := map[string][]string{}, map[string][]Status{}
			var work sync.WaitGroup
			until := time.Now().Add(time.Minute)
			for worker := range uint64(6) {
				random := rand.New(rand.NewPCG(seed, 2+worker))
				pause := func() { time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond) }
				work.Go(func() {
					for time.Now().Before(until) {
						id, err := client.Start(s.t.Context(), StartOptions{TimeLimit: 500 * time.Millisecond})
						if err != nil {
							continue
						}
						for _, name := range []string{"p", "q"} {
							if pause(); s.call("PUT", id, links(name)).code == http.StatusOK {
								mu.Lock()
								joined[id] = append(joined[id], name)
								mu.Unlock()
							}
						}
						for _, verb := range []string{"close", "cancel"}[:1+random.IntN(2)] {
							work.Go(func() {
								if status, err := client.status(s.t.Context(), "PUT", id, verb); err == nil {
									mu.Lock()
									told[id] = append(told[id], status)
									mu.Unlock()
								}
							})
						}
					}
				})
			}
			live := slices.Clone(s.members)
			for time.Now().Before(until) {
				i := faults.IntN(len(live))
				switch victim := live[i]; faults.IntN(3) {
				case 0:
					victim.freeze()
					time.Sleep(time.Duration(faults.IntN(9000)) * time.Millisecond)
					victim.thaw()
				default:
					[]func(){victim.kill, victim.stop}[faults.IntN(2)]()
					live[i] = s.addAhead(time.Duration(faults.IntN(400)-200) * time.Millisecond)
				}
				time.Sleep(4 * time.Second)
			}
			work.Wait()
			time.Sleep(time.Minute)

			heardBy, outcomes := map[string]string{}, map[string]string{}
			counts := map[string]int{}
			for _, call := range s.takeReceived() {
				id, parts := call.request.Header.Get(Header), strings.Split(call.path, "/")
				if outcomes[id] == "" {
					outcomes[id] = parts[2]
					counts[parts[2]]++
				}
				equal(t, "the outcome of "+id, parts[2], outcomes[id])
				heardBy[id] += parts[1]
			}
			for id, names := range joined {
				for _, name := range names {
					equal(t, name+" hearing of "+id, strings.Contains(heardBy[id], name), true)
				}
				for _, status := range told[id] {
					equal(t, "the client's being told "+string(status), status == Closing || status == Closed, outcomes[id] == "complete")
				}
			}
			equal(t, "the unfinished", len(s.unfinished()), 0)
			if counts["complete"] < 20 || counts["compensate"] < 20 {
				t.Errorf("too little happened: %v", counts)
			}
		})
	}
}
