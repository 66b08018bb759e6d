package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/internal/address"
	"github.com/cqlguard/cqlguard/internal/driver"
)

const (
	// contactsPerRound bounds both the contact points dialled at once and the
	// addresses taken from each name. A longer list is sampled afresh each round.
	contactsPerRound = 8
	// otherContactsGrace is how long the other contact points get once one has
	// answered and failed, so that a silent one does not delay the error.
	otherContactsGrace = 500 * time.Millisecond
)

// resolve looks a contact point up afresh.
func (m *Manager) resolve(ctx context.Context, c address.Contact) ([]driver.Target, error) {
	port := strconv.Itoa(cmp.Or(c.Port, m.cfg.ContactPort))
	if _, err := netip.ParseAddr(c.Host); err == nil {
		return []driver.Target{{Addr: net.JoinHostPort(c.Host, port)}}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, m.discoveryTimeout())
	defer cancel()
	hosts, err := m.cfg.Lookup(ctx, c.Host)
	if len(hosts) == 0 {
		return nil, cmp.Or(err, fmt.Errorf("lookup %s: no address", c.Host))
	}
	targets := make([]driver.Target, len(hosts))
	for i, host := range hosts {
		targets[i] = driver.Target{Addr: net.JoinHostPort(host, port), Name: c.Host}
	}
	return targets, nil
}

func sample[T any](items []T, all bool) []T {
	if all || len(items) <= contactsPerRound {
		return items
	}
	picked := make([]T, contactsPerRound)
	for i, j := range rand.Perm(len(items))[:contactsPerRound] {
		picked[i] = items[j]
	}
	return picked
}

// dialContacts races the contact points, so that a silent one costs nothing. It leaves
// out those that a reconnect loop dials already, and keeps the losers as spares.
func (m *Manager) dialContacts(ctx context.Context, supervisor driver.Supervisor) (*driver.Conn, error) {
	race, finish := context.WithCancel(ctx)
	defer finish()
	var (
		racers sync.WaitGroup
		mu     sync.Mutex
		winner *driver.Conn
		losers []spareDial
		errs   []error
	)
	report := func(t *dialAttempt, addr string, err error) {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case err == nil && winner == nil:
			winner = t.conn
			finish()
			return
		case err != nil && race.Err() == nil && len(errs) < contactsPerRound && !errors.Is(err, errLoginNotNeeded):
			errs = append(errs, err)
		}
		if t != nil {
			losers = append(losers, spareDial{addr, t})
		}
	}
	var cutoff *time.Timer
	startCutoff := sync.OnceFunc(func() { cutoff = time.AfterFunc(otherContactsGrace, finish) })

	all := m.cfg.AsGocql // gocql tries every address before it gives up
	for i, contact := range sample(m.cfg.Contacts, all) {
		racers.Go(func() {
			if wait := m.handicap(i); wait > 0 && !Sleep(race, wait) {
				return
			}
			targets, err := m.resolve(race, contact)
			if err != nil {
				report(nil, "", err)
			}
			for _, target := range sample(slices.DeleteFunc(targets, m.hasReconnectLoop), all) {
				racers.Go(func() {
					t, err := m.dialContact(race, target, supervisor)
					if report(t, target.Addr, err); driver.IsMisconfigured(err) && !m.cfg.AsGocql {
						startCutoff()
					}
				})
			}
		})
	}
	racers.Wait()
	if cutoff != nil {
		cutoff.Stop()
	}
	if winner != nil {
		m.keepSpares(ctx, losers)
		return winner, nil
	}
	m.abandonSpares(losers)
	return nil, cmp.Or(joinErrors(errs), ctx.Err(), errLoginNotNeeded)
}

// hasReconnectLoop reports whether target is a host, which needs no second dial. One
// that its loop rejects does, as another datacenter's node may have taken the address.
func (m *Manager) hasReconnectLoop(target driver.Target) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, dc := range m.dcs {
		if i := slices.IndexFunc(dc.hosts, func(h *Host) bool { return h.Addr == target.Addr }); i >= 0 {
			return !errors.As(dc.hosts[i].dialErr, new(wrongDCError))
		}
	}
	return false
}

// dialContact waits for a dial until ctx ends. The dial itself goes on, and belongs to the caller.
func (m *Manager) dialContact(ctx context.Context, target driver.Target, supervisor driver.Supervisor) (*dialAttempt, error) {
	t := newDialAttempt(supervisor)
	t.start(m.ctx, func(ctx context.Context, supervisor driver.Supervisor) (*driver.Conn, error) {
		conn, err := m.sameCluster(m.cfg.Dialer.Dial(ctx, target, supervisor))
		if err == nil && m.cfg.ContactsOnly && m.cfg.LocalDC != "" && conn.Local.DC != m.cfg.LocalDC {
			conn.Close()
			return nil, driver.Misconfigured(fmt.Errorf("Config.LocalDC is %q, but contact point %s is in %q", m.cfg.LocalDC, conn.Addr, conn.Local.DC))
		}
		if err == nil && m.cfg.ContactsOnly && !m.accepts(conn.Info()) {
			conn.Close()
			return nil, driver.Misconfigured(fmt.Errorf("%s: %w", conn.Addr, errFiltered))
		}
		return conn, err
	}, func() {})
	select {
	case <-t.done:
		return t, t.err
	case <-ctx.Done():
		return t, ctx.Err()
	}
}

// sameCluster passes on the result of a dial, but refuses a node of another cluster
// than the session first met.
func (m *Manager) sameCluster(conn *driver.Conn, err error) (*driver.Conn, error) {
	if err != nil {
		return nil, err
	}
	if known := m.knownTopology(); known != nil && known.cluster != conn.Local.Cluster {
		conn.Close()
		return nil, driver.Misconfigured(fmt.Errorf("%s belongs to cluster %q, not %q", conn.Addr, conn.Local.Cluster, known.cluster))
	}
	return conn, nil
}

// spareDial is a dial that lost the race of the contact points. If its node turns out to
// be a host, that host takes it over, so that the node need not check a second login.
type spareDial struct {
	addr string
	*dialAttempt
}

// keepSpares holds the dials that have logged in, or are at it, until dropSpares.
func (m *Manager) keepSpares(ctx context.Context, dials []spareDial) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, d := range dials {
		if d.hasSentLogin() && ctx.Err() == nil {
			m.spares = append(m.spares, d)
		} else {
			m.tasks.Go(d.abandon)
		}
	}
}

// takeSpareLocked is nil if there is no spare dial to addr.
func (m *Manager) takeSpareLocked(addr string) *dialAttempt {
	i := slices.IndexFunc(m.spares, func(d spareDial) bool { return d.addr == addr })
	if i < 0 {
		return nil
	}
	t := m.spares[i].dialAttempt
	m.spares = slices.Delete(m.spares, i, i+1)
	return t
}

// dropSpares ends the spare dials that no host has taken.
func (m *Manager) dropSpares() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.abandonSpares(m.spares)
	m.spares = nil
}

func (m *Manager) abandonSpares(dials []spareDial) {
	for _, d := range dials {
		m.tasks.Go(d.abandon)
	}
}
