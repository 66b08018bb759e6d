// Package policy holds the settings behind a session's decisions: when to
// retry, hedge, eject a host, shed load and leave a datacenter.
//
// Every zero value is the default, and the defaults are meant for production.
// Only [Failover] is off until it is asked for. session.Open refuses a setting
// that makes no sense, by name.
package policy

import "time"

// Retry limits how often a call is sent. A call is one write or one page of a
// read, and each request that it sends to a host is an attempt. Whether a call
// may be sent again at all depends on what is known of the failed attempt, and
// is not a setting.
type Retry struct {
	// Attempts is the most requests that one call sends to one datacenter,
	// hedges included. An attempt that never reached a socket does not count.
	// A call whose attempts all went unanswered gets one more on a new
	// connection. The default is 3, and 1 turns retries and hedges off.
	Attempts int

	// Budget keeps retries and hedges from overloading a struggling cluster. Each
	// of them takes one request from a balance that the whole session shares, and
	// each call adds Budget to it, from 0 to 1. The default is 0.1.
	//
	// The balance starts at 20 requests and never holds more, so a short burst of
	// failures can be retried at once. It also gains two requests a second, so a
	// session with little traffic can still retry. Leaving a host that has died or
	// fallen silent is free, since it adds no load to the others.
	Budget float64
}

// Hedge governs the second attempt that an idempotent call makes on another
// host when the first outlasts the statement's usual latency. The call hedges
// again when an attempt has used a third of the timeout. Lightweight transactions
// and serial reads are never hedged.
type Hedge struct {
	// Off turns hedging off. An idempotent call still leaves a host that has
	// fallen silent.
	Off bool

	// MinDelay is the least that a call waits before it hedges. The delay
	// grows from there with each statement's own latency. The default is 10 ms.
	MinDelay time.Duration
}

// Breaker governs the ejection of a host that is silent, unreachable, failing
// or far slower than its peers. At most half of a datacenter is ejected.
type Breaker struct {
	// After is how long a host must look unhealthy, while its peers look healthy,
	// to be ejected. Calls avoid it well before that. The default is 500 ms.
	After time.Duration

	// Hold is how long a host stays out before probes may bring it back. It
	// doubles each time that the host is ejected again, up to 64 times this
	// setting. The default is 1 s.
	Hold time.Duration
}

// Admission keeps a swamped cluster serving. When answers come ever later, the session
// limits the calls that it has in flight. Calls past the limit wait, and fail unsent
// with session.ErrTooManyCalls once they can no longer meet their deadline.
type Admission struct {
	// Off sends every call at once, background calls too, up to Config.MaxCalls.
	Off bool
}

// Failover moves the whole session to another datacenter while the local one
// cannot reach quorum.
//
// It trades consistency for availability: a LOCAL_QUORUM read in the new
// datacenter can miss a write that was acknowledged in the old one, and the same
// holds on the way back.
type Failover struct {
	// DCs lists the datacenters to move to, most preferred first. Each must
	// hold replicas of the keyspace. Failover is off when DCs is empty, and the
	// session then dials no node outside the local datacenter but a contact point.
	DCs []string

	// After is how long the active datacenter must be without a quorum before
	// the session moves. Keep it well under your calls' deadlines, so that the
	// calls caught by a failure can still succeed. The default is 500 ms. A far
	// datacenter is given at least three round trips.
	After time.Duration

	// ReturnAfter is how long a more preferred datacenter must keep a quorum
	// before the session returns to it, so that hints can replay first. The
	// default is 1 minute.
	ReturnAfter time.Duration

	// HintWindow is the cluster's max_hint_window. A datacenter that was down
	// for longer needs a repair, so the session does not use it again until
	// Session.Repaired is called. The default is 3 hours, as in Cassandra.
	HintWindow time.Duration

	// MoveConditions lets lightweight transactions and reads at LOCAL_SERIAL fail
	// over with the session. Two datacenters can then each apply one of two
	// transactions that exclude each other. By default such calls stay in the local
	// datacenter, and fail while it is down or needs a repair. Calls at SERIAL
	// always fail over.
	MoveConditions bool
}
