package driver

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/gocql/gocql"
)

// ReadKeyspaceMetadata has gocql describe a keyspace as c's node knows it. gocql does that
// only on a control connection, so it costs a short-lived session and one login. It gives
// up on a node that is silent for the dialer's Timeout.
func (c *Conn) ReadKeyspaceMetadata(ctx context.Context, keyspace string) (*gocql.KeyspaceMetadata, error) {
	d := c.hooks.dialer
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	silence := time.AfterFunc(d.Timeout(), func() { giveUp(fmt.Errorf("no answer within %v", d.Timeout())) })
	defer silence.Stop()

	// The hooks never become open, so each answer puts the silence off.
	h := &gocqlHooks{dialer: d, target: c.hooks.target, setup: ctx, supervisor: noSupervisor{}, silence: silence, done: make(chan struct{})}
	h.alone, h.transfers.uploads = func() bool { return false }, &d.uploads
	disarm := h.abortSetupWithContext()
	defer func() {
		disarm()
		h.close()
		h.stopHeartbeat()
		h.flushers.Wait()
	}()

	cfg := d.configure(&Conn{Addr: c.Addr, hooks: h})
	swapped := &controlOnTheWire{hooks: h, inMemory: make(chan *gocql.DialedHost, 1)}
	cfg.Keyspace, cfg.HostDialer, cfg.ConnectObserver = "", swapped, swapped
	session, err := d.newSession(cfg)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.Addr, cmp.Or(context.Cause(ctx), h.failure(), err))
	}
	defer session.Close()
	h.stopHeartbeat()
	assumeModernSchema(session)
	metadata, err := session.KeyspaceMetadata(keyspace)
	if err != nil || h.broken.Load() { // gocql drops the errors of some of its reads
		return nil, cmp.Or(context.Cause(ctx), err, gocql.ErrConnectionClosed)
	}
	return metadata, nil
}

// controlOnTheWire hands out the hooks' two connections the other way round: the node's
// socket for control, and the one in memory for a pool that is never used.
type controlOnTheWire struct {
	hooks    *gocqlHooks
	inMemory chan *gocql.DialedHost
}

// DialHost implements gocql.HostDialer.
func (c *controlOnTheWire) DialHost(session context.Context, host *gocql.HostInfo) (*gocql.DialedHost, error) {
	select {
	case dialled := <-c.inMemory:
		return dialled, nil
	default:
	}
	inMemory, err := c.hooks.DialHost(session, host)
	if err != nil {
		return nil, err
	}
	c.inMemory <- inMemory
	return c.hooks.DialHost(session, host)
}

// ObserveConnect implements gocql.ConnectObserver, and reports the node's socket alone.
func (c *controlOnTheWire) ObserveConnect(o gocql.ObservedConnect) {
	if len(c.inMemory) > 0 || o.Err != nil {
		c.hooks.ObserveConnect(o)
	}
}

type noSupervisor struct{}

func (noSupervisor) Progressed()                      {}
func (noSupervisor) AdmitLogin(context.Context) error { return nil }
