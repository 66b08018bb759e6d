package farm

import (
	"context"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/traffic"
)

// Rate is the users' requests a second, through each balancer.
const Rate = 20

// Outcome is what the users of one balancer saw.
type Outcome struct {
	Balancer
	Requests, Failed int
	LastFailure      time.Duration // when the last failed request was made, from the cut
}

// RunOutage cuts the victim off for so long, under users' requests, and then heals it.
// It also returns how long after that both servers were back in every balancer.
func (f *Farm) RunOutage(ctx context.Context, length time.Duration) (outcomes []Outcome, back time.Duration, err error) {
	var users []*traffic.Generator
	for _, b := range Balancers() {
		generator, err := traffic.Start(ctx, traffic.Load{Rate: Rate, Deadline: 5 * time.Second},
			func(ctx context.Context, _ int) error { return Get(ctx, b.url) })
		if err != nil {
			return nil, 0, err
		}
		defer generator.Stop()
		users = append(users, generator)
	}
	f.CutOff()
	cut := time.Now()
	if err := traffic.SleepUntil(ctx, cut.Add(length)); err != nil {
		return nil, 0, err
	}
	if err := f.Heal(); err != nil {
		return nil, 0, err
	}
	back, err = await(ctx, f.allUp)

	for i, b := range Balancers() {
		o := Outcome{Balancer: b}
		for _, call := range users[i].Calls() {
			if at := call.Start.Sub(cut); at < length {
				if o.Requests++; call.Err != nil {
					o.Failed, o.LastFailure = o.Failed+1, max(o.LastFailure, at)
				}
			}
		}
		outcomes = append(outcomes, o)
	}
	return outcomes, back, err
}
