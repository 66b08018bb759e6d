package cluster

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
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
	ctx, cancel := context.WithTimeout(ctx, m.cfg.Dialer.Timeout())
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

func sample[T any](items []T) []T {
	if len(items) <= contactsPerRound {
		return items
	}
	picked := make([]T, contactsPerRound)
	for i, j := range rand.Perm(len(items))[:contactsPerRound] {
		picked[i] = items[j]
	}
	return picked
}

// dialContacts races the contact points, so that a silent one costs nothing.
func (m *Manager) dialContacts(ctx context.Context, onProgress func()) (*driver.Conn, error) {
	race, finish := context.WithCancel(ctx)
	defer finish()
	var (
		racers sync.WaitGroup
		mu     sync.Mutex
		winner *driver.Conn
		errs   []error
	)
	report := func(conn *driver.Conn, err error) {
		mu.Lock()
		won := err == nil && winner == nil
		if won {
			winner = conn
			finish()
		} else if err != nil && race.Err() == nil && len(errs) < contactsPerRound {
			errs = append(errs, err)
		}
		mu.Unlock()
		if err == nil && !won {
			conn.Close() // without the lock, because it closes sockets of the user's Dialer
		}
	}
	var cutoff *time.Timer
	startCutoff := sync.OnceFunc(func() { cutoff = time.AfterFunc(otherContactsGrace, finish) })

	for _, contact := range sample(m.cfg.Contacts) {
		racers.Go(func() {
			targets, err := m.resolve(race, contact)
			if err != nil {
				report(nil, err)
			}
			for _, target := range sample(targets) {
				racers.Go(func() {
					conn, err := m.dialContact(race, target, onProgress)
					if report(conn, err); driver.IsMisconfigured(err) {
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
		return winner, nil
	}
	return nil, cmp.Or(joinErrors(errs), ctx.Err())
}

func (m *Manager) dialContact(ctx context.Context, target driver.Target, onProgress func()) (*driver.Conn, error) {
	conn, err := m.dialNode(ctx, target, onProgress)
	if err == nil && m.cfg.ContactsOnly && m.cfg.LocalDC != "" && conn.Local.DC != m.cfg.LocalDC {
		conn.Close()
		return nil, driver.Misconfigured(fmt.Errorf("Config.LocalDC is %q, but contact point %s is in %q", m.cfg.LocalDC, conn.Addr, conn.Local.DC))
	}
	return conn, err
}

// dialNode refuses a node of another cluster than the session first met.
func (m *Manager) dialNode(ctx context.Context, target driver.Target, onProgress func()) (*driver.Conn, error) {
	conn, err := m.cfg.Dialer.Dial(ctx, target, onProgress)
	if err != nil {
		return nil, err
	}
	if known := m.knownTopology(); known != nil && known.cluster != conn.Local.Cluster {
		conn.Close()
		return nil, driver.Misconfigured(fmt.Errorf("%s belongs to cluster %q, not %q", target.Addr, conn.Local.Cluster, known.cluster))
	}
	return conn, nil
}
