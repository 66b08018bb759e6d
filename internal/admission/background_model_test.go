package admission

import (
	"container/heap"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/internal/detect"
)

// model is three nodes with a queue each, under processes whose background calls never run out.
type model struct {
	threads         int
	each, roundTrip time.Duration
	load            float64 // the foreground's share of capacity, at random intervals
	batch           int     // a background call's cost, in foreground calls
	processes       int     // the foreground is in the first

	noise                  func(*rand.Rand, time.Duration) time.Duration // added to the round trip, by the time of the run
	foregroundFrom         time.Duration
	countFrom, countBefore time.Duration
}

type modelResult struct {
	p99   time.Duration // of the foreground
	spare float64       // the share of the spare capacity that the background got
	queue time.Duration // the mean wait of background calls for a thread
}

type modelEvent struct {
	at time.Duration
	do func()
}

type modelEvents []modelEvent

func (e modelEvents) Len() int           { return len(e) }
func (e modelEvents) Less(i, j int) bool { return e[i].at < e[j].at }
func (e modelEvents) Swap(i, j int)      { e[i], e[j] = e[j], e[i] }
func (e *modelEvents) Push(x any)        { *e = append(*e, x.(modelEvent)) }
func (e *modelEvents) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

// run has no background if m.processes is zero.
func (m model) run() modelResult {
	var (
		random       = rand.New(rand.NewPCG(1, 2))
		epoch        = time.Unix(1e9, 0)
		class        = new(detect.RequestClass)
		now, waited  time.Duration
		events       modelEvents
		freeAt       [3][]time.Duration
		unanswered   [3]int
		latencies    []time.Duration
		served, turn int
	)
	for i := range freeAt {
		freeAt[i] = make([]time.Duration, m.threads)
	}
	send := func(cost int, done func(sent, wait time.Duration)) {
		turn++
		node, sent := turn%3, now
		if other := (turn + 1) % 3; unanswered[other] < unanswered[node] {
			node = other
		}
		thread := &freeAt[node][slices.Index(freeAt[node], slices.Min(freeAt[node]))]
		wait := max(0, *thread-now)
		*thread = now + wait + time.Duration(cost)*m.each
		at := *thread + m.roundTrip
		if m.noise != nil {
			at += m.noise(random, now)
		}
		unanswered[node]++
		heap.Push(&events, modelEvent{at, func() { unanswered[node]--; done(sent, wait) }})
	}

	limits := make([]backgroundLimit, m.processes)
	var fill func(*backgroundLimit)
	fill = func(l *backgroundLimit) {
		for l.tryStart(epoch.Add(now)) {
			send(m.batch, func(sent, wait time.Duration) {
				if now >= m.countFrom {
					served, waited = served+1, waited+wait
				}
				l.end(epoch.Add(now), Sample{Class: class, Background: true, Sent: epoch.Add(sent)})
				fill(l)
			})
		}
	}
	for i := range limits {
		limits[i] = newBackgroundLimit()
		heap.Push(&events, modelEvent{time.Duration(i) * time.Second, func() { fill(&limits[i]) }})
	}

	capacity := 3 * float64(m.threads) / m.each.Seconds()
	var arrive func()
	arrive = func() {
		send(1, func(sent, _ time.Duration) {
			if now >= m.countFrom {
				latencies = append(latencies, now-sent)
			}
			if len(limits) > 0 {
				limits[0].end(epoch.Add(now), Sample{Class: class, Sent: epoch.Add(sent)})
			}
		})
		heap.Push(&events, modelEvent{now + time.Duration(random.ExpFloat64()/(m.load*capacity)*1e9), arrive})
	}
	if m.load > 0 {
		heap.Push(&events, modelEvent{m.foregroundFrom, arrive})
	}

	for now < m.countBefore {
		event := heap.Pop(&events).(modelEvent)
		now = event.at
		event.do()
	}
	result := modelResult{
		spare: float64(served*m.batch) / ((1 - m.load) * capacity * (m.countBefore - m.countFrom).Seconds()),
		queue: waited / time.Duration(max(served, 1)),
	}
	if slices.Sort(latencies); len(latencies) > 0 {
		result.p99 = latencies[len(latencies)*99/100]
	}
	return result
}
