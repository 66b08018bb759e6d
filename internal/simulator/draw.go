package simulator

import (
	"math"
	"math/rand/v2"
	"time"
)

const (
	ms  = time.Millisecond
	kib = 1 << 10
	mib = 1 << 20
)

// A seed has several streams of random numbers. A part of a world that has a stream to
// itself can change, and leave the rest of every world as it was.
const (
	worldStream  = 0
	jitterStream = 1
	// These two were chosen to leave the worlds of pinnedSeeds alone.
	overloadStream = 2
	rackStream     = 9
)

// dice draws the parts of a world.
type dice struct{ *rand.Rand }

func newDice(seed, stream uint64) dice { return dice{rand.New(rand.NewPCG(seed, stream))} }

func (d dice) chance(p float64) bool { return d.Float64() < p }

func (d dice) between(low, high float64) float64 { return low + d.Float64()*(high-low) }

// scale draws log-uniformly, so that 1 to 10 is as likely as 10 to 100.
func (d dice) scale(low, high float64) float64 { return low * math.Pow(high/low, d.Float64()) }

// size is scale for whole numbers, with both ends included.
func (d dice) size(low, high int) int { return int(d.scale(float64(low), float64(high+1))) }

func (d dice) duration(low, high time.Duration) time.Duration {
	return time.Duration(d.scale(float64(low), float64(high))).Round(low / 10)
}

func (d dice) moment(from, to time.Duration) time.Duration {
	return time.Duration(d.between(float64(from), float64(to))).Truncate(ms)
}

// weighted returns an index of weights, each in proportion to its weight.
func (d dice) weighted(weights []float64) int {
	var total float64
	for _, w := range weights {
		total += w
	}
	left := d.Float64() * total
	for i, w := range weights {
		if left -= w; left < 0 {
			return i
		}
	}
	return 0
}

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }
