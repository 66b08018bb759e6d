package health

import "slices"

// memberStatus is what one process publishes to its group. Releases run side by side
// during an upgrade, so a JSON field may be added but never changed.
type memberStatus struct {
	State      State  `json:"state"`
	Reason     string `json:"reason"`
	InGrace    bool   `json:"excused"`  // starting or draining, and within its grace
	Impaired   bool   `json:"troubled"` // it has no quorum or its calls fail now, whatever the state
	Serving    bool   `json:"serving"`  // it has had calls recently, and none failed or was shed
	LocalFault bool   `json:"blamed"`   // it became unhealthy while a sibling did not

	// Served is how many calls it served in the last errorRateTicks, if it lost none. A
	// release that does not shed leaves it out, and so is never taken to have spare room.
	Served int `json:"served,omitempty"`
}

func (s memberStatus) verdict() Verdict { return Verdict{s.State, s.Reason} }
func (s memberStatus) ready() bool      { return s.verdict().Ready() }
func (s memberStatus) unimpaired() bool { return s.ready() && !s.Impaired }

// member is a process of the group.
type member struct {
	PID int `json:"pid"`
	memberStatus
}

// combine returns the group's verdict, which is that of its worst member.
func combine(self memberStatus, siblings []member, stayInRotation bool) Verdict {
	all := []memberStatus{self}
	for _, sibling := range siblings {
		all = append(all, sibling.memberStatus)
	}
	if stayInRotation {
		failOpen(all)
	}
	// The grace period applies only if another member can take the traffic.
	if !slices.ContainsFunc(all, memberStatus.ready) {
		return self.verdict()
	}

	worst := Verdict{State: Healthy}
	for i, s := range all {
		v := s.verdict()
		if i > 0 {
			v.Reason = siblingPrefix + v.Reason
		}
		switch {
		case s.InGrace:
		case !s.ready() && i == 0:
			return v
		case !s.ready():
			return Verdict{Unhealthy, v.Reason}
		case s.State == Degraded && worst.State == Healthy:
			worst = v
		}
	}
	return worst
}

// failOpen reports members as Degraded, which keeps them in rotation, if the database may
// be the cause of their failure. A group that has never reached the database may be
// misconfigured, so it stays out of rotation.
func failOpen(all []memberStatus) {
	started := slices.ContainsFunc(all, func(s memberStatus) bool { return s.State != Starting })
	for i, s := range all {
		databaseAtFault := s.Reason == reasonNoQuorum || s.Reason == reasonFailing || s.State == Starting && started && !s.InGrace
		if databaseAtFault && !s.LocalFault {
			all[i].State = Degraded
		}
	}
}
