package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/cqlguard/cqlguard/internal/admission"
	"github.com/cqlguard/cqlguard/internal/tablecheck"
	"github.com/cqlguard/cqlguard/session"
)

// Group is the stored state of one failover group.
type Group struct {
	session *session.Session
	name    string
	groupSettings
}

// groupSettings are fixed by a group's first member.
type groupSettings struct {
	Format int
	DC     string // empty if the group spans datacenters
	Secret string
}

func (t groupSettings) String() string {
	if t.DC == "" {
		return "spans datacenters"
	}
	return "is pinned to " + t.DC
}

// ErrNoGroup means that no member of a group has ever run.
var ErrNoGroup = errors.New("no member of it has run in this keyspace: check its name")

// Open reads a group that exists.
func Open(ctx context.Context, s *session.Session, name string) (*Group, error) {
	if err := eachTable(ctx, s, tablecheck.Table.Check); err != nil {
		return nil, err
	}
	const query = "SELECT format, dc, secret FROM lra_groups WHERE name = ?"
	found, err := session.One[groupSettings](ctx, s.Query(query, name).Consistency(session.LocalQuorum))
	if errors.Is(err, session.ErrNotFound) {
		err = ErrNoGroup
	}
	if err == nil {
		err = checkFormat("it", found.Format)
	}
	if err != nil {
		return nil, fmt.Errorf("group %q: %w", name, err)
	}
	return &Group{s, name, found}, nil
}

// Join opens a group, and creates it if need be. It refuses a group whose lightweight
// transactions (LWTs) run in a different set of datacenters, because two members could
// then each win the same shard.
func Join(ctx context.Context, s *session.Session, name string, spanDCs bool) (*Group, error) {
	g, err := Open(ctx, s, name)
	if err != nil && !errors.Is(err, ErrNoGroup) {
		return nil, err
	}
	wanted := groupSettings{Format: format, Secret: rand.Text()}
	if !spanDCs {
		wanted.DC = s.Stats().DCs[0].Name // the session has answered, so it knows its own
	}
	if g == nil {
		if g, err = create(ctx, s, name, wanted); err != nil {
			return nil, fmt.Errorf("group %q: founding it needs a quorum of all its replicas: %w", name, err)
		}
	}
	if g.DC != wanted.DC {
		return nil, fmt.Errorf("group %q %s, and this member's %s: match its datacenter and SpanDCs (-span-dcs), or name another group",
			name, g.groupSettings, wanted)
	}
	return g, checkFormat("the group", g.Format)
}

// create uses SERIAL, because members in any datacenter may race to create the group.
func create(ctx context.Context, s *session.Session, name string, wanted groupSettings) (*Group, error) {
	const insert = "INSERT INTO lra_groups (name, format, dc, secret) VALUES (?, ?, ?, ?) IF NOT EXISTS"
	q := s.Query(insert, name, wanted.Format, wanted.DC, wanted.Secret).SerialConsistency(session.Serial).Consistency(session.Quorum)
	if _, err := q.CAS(ctx); err != nil && !errors.Is(err, session.ErrOutcomeUnknown) {
		return nil, err
	}
	const query = "SELECT format, dc, secret FROM lra_groups WHERE name = ?"
	agreed, err := session.One[groupSettings](ctx, s.Query(query, name).Consistency(session.Serial))
	return &Group{s, name, agreed}, err
}

// neverShed is for the calls by which a member keeps its place in the group and its shards.
// If overload shed them, the shards would change hands, and loading them would add to the
// overload. They need no limit from the session, because a member has at most one in flight
// for each shard and one for the member list, however many requests it serves.
func neverShed(ctx context.Context) context.Context { return admission.Exempt(ctx) }

// quorum sets the consistency and datacenter at which the group's reads and writes
// overlap.
func (g *Group) quorum(q session.Query) session.Query {
	if g.DC == "" {
		return q.Consistency(session.Quorum)
	}
	return q.Consistency(session.LocalQuorum).InDC(g.DC)
}

func (g *Group) serial() session.Consistency {
	if g.DC == "" {
		return session.Serial
	}
	return session.LocalSerial
}

func (g *Group) execCAS(ctx context.Context, q session.Query) (applied bool, err error) {
	return g.quorum(q).SerialConsistency(g.serial()).CAS(ctx)
}
