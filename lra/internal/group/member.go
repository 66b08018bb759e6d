// Package group shares a failover group's shards among its members.
//
// It decides only which member should serve which shard. If members disagree they compete
// for a shard briefly, and its lease still lets only one of them write.
package group

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/lra/internal/saga"
	"github.com/cqlguard/cqlguard/lra/internal/shard"
	"github.com/cqlguard/cqlguard/lra/internal/store"
)

// Time is counted in ticks, and only those in which the member list could be read.
const (
	tick = 250 * time.Millisecond

	heartbeatEvery  = 4   // 1 s
	deadAfter       = 20  // 5 s without a heartbeat
	stalledAfter    = 24  // 6 s in which a shard was not taken, or finished no commit
	ineligibleTicks = 120 // 30 s without shards, after a stall
)

const damagedRetry = 10 * time.Second

// MemberStore is where members discover each other. [store.Group] documents its methods.
type MemberStore interface {
	Publish(ctx context.Context, m store.Member) error
	Withdraw(ctx context.Context, id string) error
	Members(ctx context.Context) ([]store.Member, error)
}

// Config describes a member.
type Config struct {
	shard.Env
	Store MemberStore
	URL   string
	// OnPeerSeen is called when another member is first seen to be alive.
	OnPeerSeen func()
}

// Member is this process's part in a group.
type Member struct {
	Config
	id          string
	slots       [store.Shards]shardSlot
	changed     chan struct{} // this member has started or stopped serving a shard
	ownerships  sync.WaitGroup
	stop        context.CancelFunc
	stopped     chan struct{}
	view        atomic.Pointer[View]
	standsAside atomic.Bool
	takeovers   atomic.Uint64

	// Only the loop uses these.
	detector        failureDetector
	published       store.Member
	ticks           int
	ineligibleUntil int
	liveMembers     int // this one included
	unreachable     bool
	// synced means that this member has seen a heartbeat from every peer that it counts as
	// alive. Until then its plan may differ from its peers', and a shard that they assign
	// to it might go unserved.
	synced bool
}

// A shardSlot is one shard as this member sees it.
type shardSlot struct {
	serving atomic.Pointer[shard.Shard]
	peer    atomic.Pointer[Peer]
	taken   atomic.Bool // [Member.own] is running for it
	damaged atomic.Bool // no member could serve it, so this one is not at fault

	// Only the loop uses these.
	release               context.CancelFunc
	commits, stalledTicks int
}

// A Peer is another member, while it owns a shard.
type Peer struct {
	ID, URL string
	// Ownership is cancelled once the peer is seen to have lost the shard.
	Ownership context.Context

	end context.CancelFunc
}

// Join announces a member, which takes and gives up shards until [Member.Leave].
func Join(ctx context.Context, cfg Config) (*Member, error) {
	m := &Member{Config: cfg, id: rand.Text() + protocol2, changed: make(chan struct{}, 1), stopped: make(chan struct{})}
	m.view.Store(&View{})
	if err := m.publish(ctx); err != nil {
		return nil, err
	}
	ctx, m.stop = context.WithCancel(context.WithoutCancel(ctx))
	go m.run(ctx)
	return m, nil
}

// Owner returns who serves a shard: this member, a peer, or for now neither.
func (m *Member) Owner(index int) (*shard.Shard, *Peer) {
	return m.slots[index].serving.Load(), m.slots[index].peer.Load()
}

// Leave hands over every shard, and reports whether no other member is alive. Call it once.
func (m *Member) Leave(ctx context.Context) (last bool, err error) {
	m.stop()
	<-m.stopped
	m.ownerships.Wait()
	for i := range m.slots {
		m.slots[i].setPeer(store.Member{})
	}
	if err := m.Store.Withdraw(ctx, m.id); err != nil {
		return m.liveMembers <= 1, err
	}
	// Read after withdrawing, so that of two who leave together one knows it is last.
	rows, err := m.Store.Members(ctx)
	return len(m.detector.observe(rows)) == 0, err
}

func (m *Member) run(ctx context.Context) {
	defer close(m.stopped)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	err := m.poll(ctx)
	for ctx.Err() == nil {
		if err != nil && !m.unreachable {
			m.Logger.Warn("the group cannot be reached", zap.Error(err))
		}
		m.unreachable = err != nil
		select {
		case <-ticker.C:
			err = m.poll(ctx)
		case <-m.changed:
			err = m.announce(ctx)
		case <-ctx.Done():
		}
	}
}

func (m *Member) self() store.Member {
	ineligible := !m.synced || m.ticks < m.ineligibleUntil || m.standsAside.Load()
	self := store.Member{ID: m.id, URL: m.URL, Beat: m.published.Beat, Resting: ineligible, Epochs: make([]int64, store.Shards)}
	for i := range m.slots {
		if s := m.slots[i].serving.Load(); s != nil {
			self.Epochs[i] = s.Epoch()
		}
	}
	return self
}

func (m *Member) publish(ctx context.Context) error {
	m.published.Beat++
	self := m.self()
	err := m.Store.Publish(ctx, self)
	if err == nil {
		m.published = self
	}
	return err
}

// announce publishes if this member's row has changed.
func (m *Member) announce(ctx context.Context) error {
	if self := m.self(); self.Resting == m.published.Resting && slices.Equal(self.Epochs, m.published.Epochs) {
		return nil
	}
	return m.publish(ctx)
}

func (m *Member) poll(ctx context.Context) error {
	// Record what this member serves before the read. A shard that it takes during the
	// read must not be compared with rows that predate it.
	self := m.self()
	rows, err := m.Store.Members(ctx)
	if err != nil {
		return err
	}
	m.ticks++
	rows = slices.DeleteFunc(rows, func(row store.Member) bool { return row.ID == m.id })
	peers := m.detector.observe(rows)
	m.view.Store(&View{Peers: peers, HasOlder: slices.ContainsFunc(rows, IsOlder)})
	m.notePeers(peers)
	m.synced = m.synced || !slices.ContainsFunc(peers, func(p store.Member) bool { return !m.detector[p.ID].heartbeatSeen })

	members := append(slices.Clip(peers), self)
	current, planned := currentOwners(members), plan(members)
	for i := range m.slots {
		m.reconcile(ctx, i, current[i], planned[i] == m.id)
	}
	if m.ticks%heartbeatEvery == 0 || m.unreachable {
		return m.publish(ctx)
	}
	return m.announce(ctx)
}

func (m *Member) notePeers(peers []store.Member) {
	if m.liveMembers != len(peers)+1 {
		m.liveMembers = len(peers) + 1
		m.Logger.Info("the group has changed", zap.Int("members", m.liveMembers))
	}
	if m.OnPeerSeen != nil && slices.ContainsFunc(peers, func(p store.Member) bool { return m.detector[p.ID].heartbeatSeen }) {
		m.OnPeerSeen()
		m.OnPeerSeen = nil
	}
}

// reconcile takes, keeps or gives up one shard.
func (m *Member) reconcile(ctx context.Context, index int, owner store.Member, assigned bool) {
	s := &m.slots[index]
	if owner.ID == m.id {
		owner = store.Member{}
	}
	s.setPeer(owner)
	if !assigned || owner.ID != "" {
		if s.stalledTicks = 0; s.release != nil {
			s.release()
		}
		return
	}
	if s.taken.CompareAndSwap(false, true) {
		if s.release != nil {
			s.release()
		}
		ctx, s.release = context.WithCancel(ctx)
		m.ownerships.Go(func() { m.own(ctx, index) })
	}

	if s.stalledTicks++; s.damaged.Load() {
		s.stalledTicks = 0
	}
	if serving := s.serving.Load(); serving != nil && serving.Commits() != s.commits {
		s.commits, s.stalledTicks = serving.Commits(), 0
	}
	if s.stalledTicks >= stalledAfter {
		m.Logger.Warn("a shard has stalled, so this member leaves the work to its peers for a while", zap.Int("shard", index))
		s.stalledTicks, m.ineligibleUntil = 0, m.ticks+ineligibleTicks
	}
}

// own takes a shard, and serves it until ctx ends or another member takes it.
func (m *Member) own(ctx context.Context, index int) {
	slot := &m.slots[index]
	defer slot.taken.Store(false)
	s, err := shard.Take(ctx, m.Env, index)
	slot.damaged.Store(errors.Is(err, saga.ErrDamaged))
	if err == nil {
		if s.Epoch() > 1 {
			m.takeovers.Add(1)
		}
		m.setServing(slot, s)
		err = s.Run(ctx)
		m.setServing(slot, nil)
	}
	switch {
	case slot.damaged.Load():
		m.Logger.Error("a shard cannot be served until its record is mended or deleted", zap.Int("shard", index), zap.Error(err))
		select {
		case <-time.After(damagedRetry):
		case <-ctx.Done():
		}
	case errors.Is(err, store.ErrReplaced):
		m.Logger.Info("another member has taken a shard", zap.Int("shard", index))
	case err != nil && ctx.Err() == nil:
		m.Logger.Warn("a shard could not be taken", zap.Int("shard", index), zap.Error(err))
	}
}

func (m *Member) setServing(slot *shardSlot, s *shard.Shard) {
	slot.serving.Store(s)
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

// setPeer records which peer owns the shard. A member with no ID means that none does.
func (s *shardSlot) setPeer(owner store.Member) {
	old := s.peer.Load()
	if old != nil && old.ID == owner.ID {
		return
	}
	var next *Peer
	if owner.ID != "" {
		next = &Peer{ID: owner.ID, URL: owner.URL}
		next.Ownership, next.end = context.WithCancel(context.Background())
	}
	s.peer.Store(next)
	if old != nil {
		old.end()
	}
}
