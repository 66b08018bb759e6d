package lra

import (
	"slices"
	"sync"
)

// A stamp makes a signed request good for one member, once. It needs no clock.
type stamp struct {
	From, To string // ids of members
	Number   uint64 // the sender's count of its requests
}

const (
	// replayWindow is by how many of its sender's requests one may be overtaken.
	replayWindow = 1 << 16
	// maxSenders is how many other members must be heard before a silent one is forgotten.
	maxSenders = 256
)

// replayGuard remembers which stamps a member has had, as IPsec's sliding window does.
type replayGuard struct {
	mu      sync.Mutex
	senders []*sender // the one heard last is last
}

type sender struct {
	id      string
	highest uint64
	seen    [replayWindow / 64]uint64 // a ring of bits, for the numbers up to highest
}

// admits reports whether s is new.
func (g *replayGuard) admits(s stamp) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	var from *sender
	if i := slices.IndexFunc(g.senders, func(known *sender) bool { return known.id == s.From }); i >= 0 {
		from = g.senders[i]
		g.senders = slices.Delete(g.senders, i, i+1)
	} else if from = (&sender{id: s.From}); len(g.senders) == maxSenders {
		g.senders = slices.Delete(g.senders, 0, 1)
	}
	g.senders = append(g.senders, from)
	return from.admits(s.Number)
}

func (s *sender) admits(number uint64) bool {
	if number+replayWindow <= s.highest {
		return false
	}
	for n := number; n > s.highest && number-n < replayWindow; n-- {
		word, bit := s.place(n)
		*word &^= bit
	}
	s.highest = max(s.highest, number)
	word, bit := s.place(number)
	isNew := *word&bit == 0
	*word |= bit
	return isNew
}

func (s *sender) place(number uint64) (word *uint64, bit uint64) {
	return &s.seen[number%replayWindow/64], 1 << (number % 64)
}
