package driver

import (
	"sync/atomic"

	"github.com/gocql/gocql"
)

// oneHost is the host policy of a gocql session that has one host.
//
// It builds on a policy of gocql's, and hands out that policy's SelectedHost, because
// ScyllaDB's fork adds methods to both interfaces, one with a type that gocql lacks.
type oneHost struct {
	gocql.HostSelectionPolicy
	host atomic.Pointer[gocql.SelectedHost]
}

func (p *oneHost) init() *oneHost {
	p.HostSelectionPolicy = gocql.RoundRobinHostPolicy()
	return p
}

// AddHost learns the host.
func (p *oneHost) AddHost(host *gocql.HostInfo) {
	p.HostSelectionPolicy.AddHost(host)
	if selected := p.HostSelectionPolicy.Pick(nil)(); selected != nil {
		p.host.CompareAndSwap(nil, &selected)
	}
}

// Pick offers it once.
func (p *oneHost) Pick(q gocql.ExecutableQuery) gocql.NextHost {
	if a := attemptOf(q.Context()); a != nil {
		return a.nextHost // which spares an allocation
	}
	host := p.selected()
	return func() (next gocql.SelectedHost) {
		next, host = host, nil
		return next
	}
}

func (p *oneHost) selected() gocql.SelectedHost {
	if host := p.host.Load(); host != nil {
		return *host
	}
	return nil
}
