// Package admission decides when a call may start: now, after a wait, or not at all.
//
// A node serves its queue in order, whether or not the callers still wait. Once that
// queue is longer than a deadline it does nothing but work that nobody wants. So the
// session keeps the excess on its own side, where a call can still be refused.
//
// limit.go learns how many calls may be in flight, and has no clock or lock. queue.go
// chooses which waiting call goes next. gate.go joins the two for concurrent callers.
//
// Background calls pass the pacer in background.go first. background_limit.go, which has no
// clock or lock either, learns how many of them leave other calls their usual latency.
package admission
