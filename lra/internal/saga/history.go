package saga

import (
	"math/bits"
	"strings"
	"time"
	"unicode"
)

// MaxText bounds, in bytes, what is kept of an answer.
const MaxText = 512

// History is what an operator is shown of the calls to a participant. No outcome depends on it.
type History struct {
	Attempts int `json:"attempts"`
	// StuckSince is the time of the first call, in an unbroken run, that left the callback pending.
	StuckSince int64      `json:"stuckSince,omitempty"`
	LastAnswer LastAnswer `json:"lastAnswer,omitzero"`
}

// LastAnswer is the latest answer that tells how a participant is doing.
type LastAnswer struct {
	Time int64  `json:"time"`
	Rel  Rel    `json:"call"`
	Code int    `json:"code"` // 0 if there was none, and then Text says why
	Text string `json:"text"`
}

// note adds a call to p's history, and reports whether that is worth a write by itself. An outage
// can make every action retry for hours, so those writes get ever rarer.
func (p *Participant) note(c Call, answer Answer, waits bool, now time.Time) (store bool) {
	h := &p.History
	if waits && h.StuckSince == 0 {
		h.StuckSince, store = now.UnixMilli(), true
	} else if !waits && !p.Progress.pending() {
		h.StuckSince = 0
	}
	// The answer to a forget or an after must not hide the one that gave the outcome.
	if c.Final() && (!waits || p.Progress.failed()) {
		return store
	}
	h.Attempts++
	h.LastAnswer = LastAnswer{Time: now.UnixMilli(), Rel: c.Rel, Code: answer.Code, Text: Harmless(answer.Body, MaxText)}
	return store || bits.OnesCount(uint(h.Attempts)) == 1
}

// Harmless returns the start of text as one line of UTF-8 that cannot control a terminal.
func Harmless(text string, limit int) string {
	text = strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return unicode.ReplacementChar
		}
		return r
	}, strings.Join(strings.Fields(text), " "))
	if more := "..."; len(text) > limit {
		return strings.ToValidUTF8(text[:limit-len(more)], "") + more
	}
	return text
}

// stuckSince returns the earliest StuckSince in a and its descendants, or 0.
func (a *Action) stuckSince() (since int64) {
	for _, p := range a.pendingCallbacks {
		if at := p.History.StuckSince; at != 0 && (since == 0 || at < since) {
			since = at
		}
	}
	return since
}
