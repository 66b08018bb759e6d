package chaos

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/session"
)

// An outcome is what a caller was told of its call.
type outcome uint8

const (
	unknown outcome = iota
	acknowledged
	failed // and so promised not to have been applied
)

func outcomeOf(err error) outcome {
	switch {
	case err == nil:
		return acknowledged
	case errors.Is(err, session.ErrOutcomeUnknown):
		return unknown
	default:
		return failed
	}
}

// outcomes counts calls by their outcome.
type outcomes [failed + 1]int

func (o outcomes) String() string {
	return fmt.Sprintf("%d acknowledged, %d unknown, %d failed", o[acknowledged], o[unknown], o[failed])
}

// A Tally counts one workload's calls. Read it once Run has returned.
type Tally struct {
	mu         sync.Mutex
	all        outcomes
	withQuorum outcomes // of calls that began and ended while most nodes were free of faults
	wrong      violations
}

func (t *Tally) add(err error, hadQuorum bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	o := outcomeOf(err)
	t.all[o]++
	if hadQuorum {
		t.withQuorum[o]++
	}
	if o == failed && !errors.Is(err, session.ErrOperationTimedOut) && !errors.Is(err, session.ErrNoHostAvailable) {
		t.wrong.add(err)
	}
}

// Unknown is how many calls ended in [session.ErrOutcomeUnknown].
func (t *Tally) Unknown() int { return t.all[unknown] }

func (t *Tally) String() string { return fmt.Sprintf("%v (with a quorum: %v)", t.all, t.withQuorum) }

// Check fails if a call met an error that no fault explains, or if too little
// was acknowledged in a run of this length: a session that refuses every call
// breaks no promise. Only calls that had a quorum must mostly succeed, because
// a plan may take it away for most of the run.
func (t *Tally) Check(length time.Duration) error {
	const leastPerSecond = 2
	var tooFew, tooRare error
	if least := max(1, int(leastPerSecond*length.Seconds())); t.all[acknowledged] < least {
		tooFew = fmt.Errorf("too little was acknowledged to prove anything: %v, want %d acknowledged", t.all, least)
	}
	if q := t.withQuorum; q[acknowledged] < q[unknown]+q[failed] {
		tooRare = fmt.Errorf("most calls that had a quorum were not acknowledged: %v", q)
	}
	return errors.Join(t.wrong.err(), tooFew, tooRare)
}
