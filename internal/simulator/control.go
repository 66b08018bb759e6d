package simulator

import (
	"context"
	"time"

	"github.com/gocql/gocql"
	"go.uber.org/zap"
)

// control is a process with plain gocql. It is in rotation for as long as it has a session.
type control struct{ session *gocql.Session }

// startControl tries each second until it has a session, as a supervisor would.
func startControl(ctx context.Context, env environment) (process, error) {
	for {
		cfg := gocql.NewCluster(env.contacts...)
		cfg.Dialer, cfg.Logger, cfg.Keyspace, cfg.ProtoVersion = env.network, zap.NewStdLog(env.log), keyspace, 4
		cfg.Consistency, cfg.Timeout = gocql.LocalQuorum, deadline
		cfg.HostFilter = gocql.DataCentreHostFilter(localDC)
		fallback := gocql.RoundRobinHostPolicy()
		if env.rack != "" {
			fallback = gocql.RackAwareRoundRobinPolicy(localDC, env.rack)
		}
		cfg.PoolConfig.HostSelectionPolicy = serialPolicy{gocql.TokenAwareHostPolicy(fallback), make(chan struct{}, 1)}
		cfg.WriteCoalesceWaitTime = 0 // it saves system calls, of which there are none here
		if env.world.hasPasswords() {
			cfg.Authenticator = gocql.PasswordAuthenticator{Username: user, Password: password}
		}
		s, err := cfg.CreateSession()
		if err == nil {
			return control{s}, nil
		}
		env.log.Info("cannot start", zap.Error(err))
		if !sleep(ctx, time.Second) {
			return nil, ctx.Err()
		}
	}
}

func (control) ready() bool       { return true }
func (control) addAlarms(*alarms) {}
func (c control) close()          { c.session.Close() }

func (c control) do(ctx context.Context, q query) error {
	if q.batch != nil {
		b := c.session.NewBatch(gocql.UnloggedBatch).WithContext(ctx)
		if q.logged {
			b.Type = gocql.LoggedBatch
		}
		for _, values := range q.batch {
			b.Query(q.cql, values...)
		}
		return c.session.ExecuteBatch(b)
	}
	request := c.session.Query(q.cql, q.values...).WithContext(ctx)
	if q.pageSize == 0 {
		return request.Exec()
	}
	for state, more := []byte(nil), true; more; more = len(state) > 0 {
		page := request.PageSize(q.pageSize).PageState(state).Iter()
		state = page.PageState()
		if err := page.Close(); err != nil {
			return err
		}
	}
	return nil
}

// serialPolicy makes changes to gocql's token-aware policy wait on a channel. The policy
// holds a mutex while it reads the schema, and a wait for a mutex stops synctest's clock.
type serialPolicy struct {
	gocql.HostSelectionPolicy
	turn chan struct{}
}

func (p serialPolicy) inTurn(change func()) {
	p.turn <- struct{}{}
	defer func() { <-p.turn }()
	change()
}

func (p serialPolicy) AddHost(h *gocql.HostInfo) {
	p.inTurn(func() { p.HostSelectionPolicy.AddHost(h) })
}

func (p serialPolicy) AddHosts(hosts []*gocql.HostInfo) {
	p.inTurn(func() { p.HostSelectionPolicy.(interface{ AddHosts([]*gocql.HostInfo) }).AddHosts(hosts) })
}

func (p serialPolicy) RemoveHost(h *gocql.HostInfo) {
	p.inTurn(func() { p.HostSelectionPolicy.RemoveHost(h) })
}

func (p serialPolicy) SetPartitioner(name string) {
	p.inTurn(func() { p.HostSelectionPolicy.SetPartitioner(name) })
}

func (p serialPolicy) KeyspaceChanged(e gocql.KeyspaceUpdateEvent) {
	p.inTurn(func() { p.HostSelectionPolicy.KeyspaceChanged(e) })
}
