package detect

import (
	"flag"
	"sync"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"
)

// checkSeeded is rapid.Check with a fixed seed, unless one is given.
func checkSeeded(t *testing.T, property func(*rapid.T)) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		if err := seed.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, property)
}

func TestBudgetMatchesABucket(t *testing.T) {
	checkSeeded(t, func(t *rapid.T) {
		quarters := rapid.IntRange(0, 4).Draw(t, "quarters of a request per call")
		budget, twentieths := NewBudget(float64(quarters)/4), 400
		credit := func(do func(), worth int) func(*rapid.T) {
			return func(t *rapid.T) {
				for range rapid.IntRange(1, 30).Draw(t, "times") {
					do()
					twentieths = min(twentieths+worth, 400)
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"earn": credit(budget.Deposit, 5*quarters), "tick": credit(budget.Tick, 1), "refund": credit(budget.Refund, 20),
			"spend all": func(t *rapid.T) {
				spent := 0
				for budget.TryWithdraw() {
					spent++
				}
				if spent != twentieths/20 {
					t.Fatalf("spent %d, want %d", spent, twentieths/20)
				}
				twentieths %= 20
			},
		})
	})
}

func TestBudgetIsNotOverspentByRacers(t *testing.T) {
	budget := NewBudget(0.1)
	var (
		racers sync.WaitGroup
		spent  atomic.Int32
	)
	for range 100 {
		racers.Go(func() {
			if budget.TryWithdraw() {
				spent.Add(1)
			}
		})
	}
	if racers.Wait(); spent.Load() != 20 {
		t.Errorf("spent %d, want the burst of 20", spent.Load())
	}
}
