package execution

import (
	"testing"

	"github.com/cqlguard/cqlguard/internal/detect"
)

func TestRetryTable(t *testing.T) {
	// The decisions after an attempt that was sent: for an idempotent call, for
	// another that is checked whole, and for one that is checked part by part.
	table := map[detect.Failure][3]retryDecision{
		detect.Unconnected:    {retryFree, dontRetry, dontRetry},
		detect.ConnectionLost: {retryFree, dontRetry, dontRetry},
		detect.Canceled:       {retryFree, dontRetry, dontRetry},
		detect.NotServing:     {retryFree, retryFree, retryFree},
		detect.Unavailable:    {retryNextHost, retryNextHost, dontRetry},
		detect.Overloaded:     {retryAfterBackoff, dontRetry, dontRetry},
		detect.TimedOut:       {retryNextHost, dontRetry, dontRetry},
		detect.ServerError:    {retryNextHost, dontRetry, dontRetry},
		detect.Invalid:        {dontRetry, dontRetry, dontRetry},
		detect.Tombstones:     {dontRetry, dontRetry, dontRetry},
	}
	for failure := detect.None + 1; failure <= detect.Tombstones; failure++ {
		want, name := table[failure], nameOf(failureNames, failure)
		sent, unsent := detect.Outcome{Failure: failure, Sent: true}, detect.Outcome{Failure: failure}
		if got := [3]retryDecision{decideRetry(sent, true, false), decideRetry(sent, false, true), decideRetry(sent, false, false)}; got != want {
			t.Errorf("%s: decisions %v, want %v", name, got, want)
		}
		if got := decideRetry(unsent, false, false); got != want[0] || unsent.Unknown(false) {
			t.Errorf("%s, unsent: decision %v, unknown %t", name, got, unsent.Unknown(false))
		}
		if got, want := sent.Unknown(true), want[1] != want[0]; got != want {
			t.Errorf("%s: unknown is %t, want %t", name, got, want)
		}
	}
}
