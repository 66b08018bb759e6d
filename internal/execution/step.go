package execution

import (
	"time"

	"github.com/cqlguard/cqlguard/internal/detect"
)

// EventKind is what has happened to a call.
type EventKind uint8

// The kinds of event.
const (
	Start          EventKind = iota
	AttemptEnded             // with an answer, an error, or because it was cancelled
	Timer                    // the time of the last action's WakeAt has come
	ClusterChanged           // a host or a datacenter has come or gone
	SchemaChanged            // the values that did not fit may fit now, so a failed call starts again
	Canceled                 // the caller has gone
	Closed                   // the session has stopped waiting for its calls
)

// Event is the input of one step.
type Event struct {
	Kind    EventKind
	Attempt int            // the one that ended
	Outcome detect.Outcome // of that attempt

	// With is Canceled or Closed if that has happened too, and has not been delivered.
	// The attempt's end is then taken first, and nothing more is sent.
	With EventKind

	// TimerLag is how much later than it asked for the machine was woken.
	TimerLag time.Duration
}

func (e Event) is(kind EventKind) bool { return e.Kind == kind || e.With == kind }

// ActionKind is what the machine wants done.
type ActionKind uint8

// The kinds of action.
const (
	Wait           ActionKind = iota
	Send                      // start Attempt on Host
	Cancel                    // stop waiting for Attempt
	CancelIfUnsent            // the same, but only if that proves it was never sent
	Finish                    // cancel every attempt, report each one's end, and read the Result
)

// Reason is why an attempt is sent.
type Reason uint8

// The reasons.
const (
	First          Reason = iota
	Retry                 // the attempts before it have failed
	Hedge                 // the one before it is slow
	Reroute               // the one before it is on a host or in a datacenter that is gone
	AfterReconnect        // no node answered the others, and there is a new connection
	LastLocal             // the failover that it waited for has not come
)

// Action is the output of one step. H identifies a host.
type Action[H comparable] struct {
	Kind    ActionKind
	Attempt int // attempts are numbered from 1
	Host    H
	Reason  Reason

	// HedgeDelay is how long the attempt that is sent may take before it is late.
	HedgeDelay time.Duration
	// WakeAt is when a Timer event is due, unless another comes first.
	WakeAt time.Time
	// CalmUntil is no earlier than WakeAt. The Timer event may be put off until then,
	// for as long as every host is well.
	CalmUntil time.Time
}

// Env is the cluster and the session, as one call sees them during one step.
type Env[H comparable] interface {
	// Route is where the call should go.
	Route() Route
	// Choose returns the best host there that is not in avoid.
	Choose(avoid []H) (H, detect.Rank)
	// Rank is how willingly the host would be given this call.
	Rank(H) detect.Rank
	// ConnectedAt is when the host's present connection was opened.
	ConnectedAt(H) time.Time
	// NewestConnection is when the newest connection of a usable host was opened.
	// It reports false if no host is usable.
	NewestConnection() (time.Time, bool)
	// Transferring reports whether an attempt that was sent to the host at the given
	// time is a large frame on its way, or is waiting behind one.
	Transferring(host H, sentAt, now time.Time) bool
	// HugeReplySince reports whether a part of a huge reply has come from the host since the given time.
	HugeReplySince(host H, since time.Time) bool
	// KeepingUp reports whether the host would answer sooner than an attempt
	// that has waited since the given time.
	KeepingUp(host H, since, now time.Time) bool

	// Idempotent reports whether the request is safe to send twice. That can turn
	// true during a call, once a node has given the types of its values.
	Idempotent() bool
	// HedgeDelay is the latency beyond which an attempt is late.
	HedgeDelay() time.Duration
	// Backoff is a random pause for an overloaded cluster.
	Backoff() time.Duration
	// Saturated reports whether this process is short of CPU.
	Saturated() bool
	// Overloaded reports whether every call is late at present, though answers keep coming.
	Overloaded(now time.Time) bool
	// Closing reports whether Close has been called on the session.
	Closing() bool

	// TakeRetryToken draws on the budget that retries and hedges share.
	TakeRetryToken() bool
	// ReturnRetryToken undoes that.
	ReturnRetryToken()
	// TakeHedgePermit is false if reads of this kind may only be slow for their size.
	TakeHedgePermit(late, target H, now time.Time) bool
	// TakeHalfOpenPermit is true for one call at a time, which keeps it until it ends.
	TakeHalfOpenPermit() bool
}

// Route is the state of the datacenter that a call should go to.
type Route struct {
	DC string

	Connecting bool  // the session has not connected yet, so there is no datacenter
	ConnectErr error // why not, once a try has failed
	UnknownDC  error // the call is pinned to a datacenter that the session does not use

	Down        error // it has had no usable host for so long that calls should not wait
	NoQuorum    error // its hosts answer, but have long been without a quorum
	NeedsRepair error // it may lack writes that were made elsewhere

	// StalledSince is when Down or NoQuorum was set, if silence is its only ground.
	StalledSince time.Time

	BadConfig        bool // ConnectErr will not pass by itself
	FailoverImminent bool // the active datacenter has stopped serving, and another is ready
}

// Ending is how a call ended.
type Ending uint8

// The endings.
const (
	Served        Ending = iota + 1
	Failed               // its attempts failed, as Result.Failure says
	NoHost               // it had nowhere to go, as Result.Cause says
	BadDC                // it was pinned to a datacenter that the session does not use
	Expired              // its deadline passed
	ExpiredNoHost        // the same, while no host could have served it
	CallerGone           // its context was cancelled
	SessionClosed
)

// Result is what came of a call. It is final once every attempt has ended.
type Result struct {
	Ending  Ending
	Attempt int            // the one that served the call, or whose Failure is reported
	Failure detect.Failure // the one that says most about the call
	Cause   error          // from the Route; may be nil

	// Unknown says that a write may have been applied by an attempt other than
	// one that served the call.
	Unknown bool
}
