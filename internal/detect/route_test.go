package detect

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

type candidate struct {
	rank       Rank
	unanswered int
}

func (c *candidate) Rank(uint64) Rank { return c.rank }
func (c *candidate) Unanswered() int  { return c.unanswered }

func TestChooseTakesTheBestUntriedHost(t *testing.T) {
	checkSeeded(t, func(t *rapid.T) {
		var all, replicas, tried []*candidate
		want, readyReplica := Unreachable, false
		for range rapid.IntRange(0, 20).Draw(t, "hosts") {
			h := &candidate{Rank(rapid.IntRange(0, int(Unreachable)).Draw(t, "rank")), rapid.IntRange(0, 3).Draw(t, "unanswered")}
			all = append(all, h)
			isReplica := rapid.Bool().Draw(t, "replica")
			if isReplica {
				replicas = append(replicas, h)
			}
			if rapid.Bool().Draw(t, "tried") {
				tried = append(tried, h)
			} else {
				want, readyReplica = min(want, h.rank), readyReplica || isReplica && h.rank == Ready
			}
		}
		switch got, rank := Choose(replicas, all, tried, rapid.Uint64().Draw(t, "turn")); {
		case rank != want:
			t.Fatalf("rank %d, want %d", rank, want)
		case rank == Unreachable:
		case got.rank != rank, slices.Contains(tried, got):
			t.Fatalf("chose %v, which was tried or is not of rank %d", got, rank)
		case readyReplica && !slices.Contains(replicas, got):
			t.Fatal("passed over a ready replica")
		}
	})
}

func shares(hosts []*candidate, turns int) []int {
	got := make([]int, len(hosts))
	for turn := range turns {
		h, _ := Choose(nil, hosts, nil, uint64(turn))
		got[slices.Index(hosts, h)]++
	}
	return got
}

func TestChooseSharesEvenly(t *testing.T) {
	for size := 1; size <= 20; size++ {
		hosts := make([]*candidate, size)
		for i := range hosts {
			hosts[i] = new(candidate)
		}
		if got := shares(hosts, 3*size); slices.Min(got) != 3 {
			t.Errorf("shares %v, want 3 each", got)
		}
	}
	if got := shares([]*candidate{{}, {rank: Suspect}, {}, {}}, 12); !slices.Equal(got, []int{4, 0, 4, 4}) {
		t.Errorf("shares around a suspect host: %v", got)
	}
	if got := shares([]*candidate{{}, {unanswered: 1}, {}}, 12); got[1] != 0 {
		t.Errorf("shares around a host with a lost request: %v", got)
	}
	if got := shares([]*candidate{{unanswered: 1}, {unanswered: 1}, {}}, 12); got[2] != 12 {
		t.Errorf("shares around two hosts with lost requests: %v", got)
	}
}
