package group

import (
	"flag"
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/cqlguard/cqlguard/lra/internal/store"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // the command line is parsed later, and wins
		panic(err)
	}
	m.Run()
}

func TestAPlanIsEvenAndSurvivesItsOwnProgress(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		members, byID := make([]store.Member, rapid.IntRange(1, 20).Draw(t, "members")), map[string]store.Member{}
		for i := range members {
			members[i] = store.Member{ID: fmt.Sprint(i), Epochs: make([]int64, store.Shards)}
			byID[members[i].ID] = members[i]
		}
		for shard := range store.Shards {
			if owner := rapid.IntRange(-1, len(members)-1).Draw(t, "owner"); owner >= 0 {
				members[owner].Epochs[shard] = 1
			}
		}
		owners, shares := plan(members), map[string]int{}
		for _, owner := range owners {
			shares[owner]++
		}
		for _, m := range members {
			if extra := shares[m.ID] - store.Shards/len(members); extra != 0 && extra != 1 || shares[""] > 0 {
				t.Fatalf("the shares are %v", shares)
			}
		}

		for _, shard := range rapid.SliceOf(rapid.IntRange(0, store.Shards-1)).Draw(t, "steps") {
			if owner := currentOwners(members)[shard]; owner.ID == "" {
				byID[owners[shard]].Epochs[shard] = 2
			} else if owner.ID != owners[shard] {
				owner.Epochs[shard] = 0
			}
			if again := plan(members); again != owners {
				t.Fatalf("the plan went from %v to %v", owners, again)
			}
		}
	})
}
