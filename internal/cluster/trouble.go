package cluster

import "github.com/cqlguard/cqlguard/internal/detect"

// Trouble is closed at the next tick that finds a host unwell or its connection
// replaced. Calls that await an answer sleep on it, so that each need not poll.
func (m *Manager) Trouble() <-chan struct{} { return *m.trouble.Load() }

func (m *Manager) renewTrouble() {
	next := make(chan struct{})
	if last := m.trouble.Swap(&next); last != nil {
		close(*last)
	}
}

func (m *Manager) announceTroubleLocked() {
	found := false
	for _, dc := range m.dcs {
		for _, h := range dc.hosts {
			conn := h.Conn()
			found = found || conn != h.connAtTick || h.Rank(0) > detect.SlowStart
			h.connAtTick = conn
		}
	}
	if found {
		m.renewTrouble()
	}
}
