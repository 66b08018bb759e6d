package doctor

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"sync"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/cli"
	"github.com/cqlguard/cqlguard/internal/address"
	"github.com/cqlguard/cqlguard/internal/driver"
	"github.com/cqlguard/cqlguard/session"
)

const (
	defaultPort = 9042
	maxExams    = 2048 // all run at once, or silent nodes would use up the time of the rest
)

// survey examines the contact points, and the nodes that the first of them lists.
type survey struct {
	cfg      session.Config
	contacts []address.Contact
	tasks    sync.WaitGroup

	mu      sync.Mutex // guards the rest until tasks have ended
	exams   map[string]*exam
	cluster *cluster // nil if no node described it
}

func runSurvey(ctx context.Context, cfg session.Config) (*survey, error) {
	contacts, err := address.ParseContacts(cfg.Hosts)
	if err != nil {
		return nil, cli.Usagef("%w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	s := &survey{cfg: cfg, contacts: contacts, exams: make(map[string]*exam)}
	for _, contact := range contacts {
		s.tasks.Go(func() { s.resolve(ctx, contact) })
	}
	s.tasks.Wait()
	return s, nil
}

func (s *survey) close() {
	for _, e := range s.exams {
		if e.conn != nil {
			e.conn.Close()
		}
	}
}

func (s *survey) resolve(ctx context.Context, contact address.Contact) {
	port := strconv.Itoa(cmp.Or(contact.Port, s.cfg.Port, defaultPort))
	if _, err := netip.ParseAddr(contact.Host); err == nil {
		s.start(ctx, driver.Target{Addr: net.JoinHostPort(contact.Host, port)})
		return
	}
	lookup, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	hosts, err := cmp.Or[session.Resolver](s.cfg.Resolver, net.DefaultResolver).LookupHost(lookup, contact.Host)
	for _, host := range hosts {
		s.start(ctx, driver.Target{Addr: net.JoinHostPort(host, port), Name: contact.Host})
	}
	if len(hosts) == 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.exams[net.JoinHostPort(contact.Host, port)] = &exam{err: fmt.Errorf("%w: %w", errUnresolved, cmp.Or(err, errNoAddress))}
	}
}

// start examines target, unless that has begun already.
func (s *survey) start(ctx context.Context, target driver.Target) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.exams[target.Addr] != nil || len(s.exams) >= maxExams {
		return
	}
	e := new(exam)
	s.exams[target.Addr] = e
	s.tasks.Go(func() {
		if e.err = e.connect(ctx, s.cfg, s.contacts, target); e.err == nil {
			s.tasks.Go(func() { e.listErr = s.discover(ctx, e.conn) })
			e.err = e.measure(ctx)
		}
	})
}

// discover has conn's node describe the cluster, unless another has, and examines the
// members that the application would dial.
func (s *survey) discover(ctx context.Context, conn *driver.Conn) error {
	s.mu.Lock()
	known := s.cluster != nil
	s.mu.Unlock()
	if known {
		return nil
	}
	c, err := s.readCluster(ctx, conn)
	if err != nil {
		return err
	}
	s.mu.Lock()
	if known = s.cluster != nil; !known {
		s.cluster = c
	}
	s.mu.Unlock()
	for _, m := range c.members {
		if !known && !s.cfg.ContactsOnly && c.dials(m.DC) {
			s.start(ctx, driver.Target{Addr: m.addr})
		}
	}
	return nil
}
