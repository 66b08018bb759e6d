package bulk

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/cqlguard/cqlguard/internal/bulklink"
	"github.com/cqlguard/cqlguard/internal/sentinel"
	"github.com/cqlguard/cqlguard/session"
)

const (
	firstPause, longestPause = 10 * time.Millisecond, time.Second

	// scanPatience outlasts the 20 s or so that a cluster takes to notice a dead node.
	scanPatience = 30 * time.Second
)

// persist repeats call for as long as it is shed, which sends nothing. For up to patience it also
// repeats a call that the cluster failed to serve, so only a read may be given any.
func persist(ctx context.Context, patience time.Duration, call func() error) error {
	var failingSince time.Time
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		switch err := call(); {
		case err == nil, errors.Is(err, session.ErrOutcomeUnknown):
			return err
		case errors.Is(err, session.ErrTooManyCalls):
		case patience == 0 || !mayPass(err):
			return err
		case failingSince.IsZero():
			failingSince = time.Now()
		case time.Since(failingSince) >= patience:
			return err
		}
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-ctx.Done():
			return sentinel.Interrupted(ctx)
		}
	}
}

func mayPass(err error) bool {
	return (errors.Is(err, session.ErrNoHostAvailable) || errors.Is(err, session.ErrOperationTimedOut)) &&
		!errors.Is(err, session.ErrBadConfig)
}

type link = bulklink.Link[session.Query]

// linkOf describes q and its session. It fails for a query that no session made.
func linkOf(ctx context.Context, q session.Query) (*link, error) {
	l := new(link)
	_, _, err := session.Page[struct{}](bulklink.Ask(ctx, l), q, "")
	return l, err
}

// workersFor leaves half of the session's calls to the rest of the program.
func workersFor(l *link, wanted int) int { return max(1, min(wanted, l.MaxCalls/2)) }
