package session

import (
	"cmp"
	"context"
	"time"

	"github.com/cqlguard/cqlguard/internal/bridge"
	"github.com/cqlguard/cqlguard/internal/driver"
	"github.com/cqlguard/cqlguard/internal/execution"
)

// fetchAsGocql makes a call for package compat/gocql.
func (s *Session) fetchAsGocql(ctx context.Context, r *bridge.Request, reply *bridge.Reply) {
	c := s.cursors.Get().(*cursor)
	defer c.close()
	c.prepareAsGocql(r)
	c.bridged = reply
	err := c.fetch(ctx)

	answer := &c.runner.Answer
	reply.Result, reply.Unknown, reply.Conditional = answer.Reply, answer.Unknown, c.statement.Conditional
	reply.Keyspace, reply.Table, reply.Writes = c.keyspace(), c.statement.Table, c.call.Writes
	if answer.Coordinator == nil || answer.Ending != execution.Served {
		reply.Err, reply.Idempotent, reply.Timestamp = err, c.request.Idempotent(), c.request.Timestamp
		return
	}
	took := answer.Reply.Latency
	reply.Served = bridge.Attempt{Host: answer.Coordinator.Info(), Began: answer.RepliedAt.Add(-took), Took: took}
	reply.Disagreement = err
}

func (c *cursor) prepareAsGocql(r *bridge.Request) {
	s, request := c.session, &c.request
	request.Layouts, request.Catalog, request.Batch, request.AsGocql = &s.layouts, s.cluster.Catalog(), r.Batch, true
	if r.Batch == 0 {
		c.addAsGocql(&r.Entry, r)
	}
	for i := range r.Entries {
		c.addAsGocql(&r.Entries[i], r)
	}

	c.query = Query{session: s, options: options{
		consistency: levelOf(r.Consistency), serial: levelOf(cmp.Or(r.Serial, driver.Serial)), timeout: r.Timeout,
		hasTimestamp: r.Timestamp != 0, timestamp: r.Timestamp,
	}}
	if !c.statement.Prepared() {
		c.query.timeout = max(r.Timeout, schemaTimeout)
	}
	if r.NonIdempotent {
		c.query.idempotence = idempotentNo
	}
	c.setOptions()

	if r.CAS || r.Serial != 0 && r.Batch == 0 {
		request.Serial = cmp.Or(r.Serial, driver.Serial)
	}
	request.Consistency, request.ServerTimestamp, request.RoutingKey = r.Consistency, r.ServerTimestamp, r.RoutingKey
	request.PageSize, request.PageState, request.Payload, request.Traced = r.PageSize, r.PageState, r.Payload, r.Traced
	c.pages = min(len(r.PageState), 1)
	c.agreementWait = max(r.AgreementWait, time.Second) // the session needs that long to learn of the change itself

	// Programs look for the server's own Unavailable, so a lost quorum is not reported unsent.
	c.call.NeedsQuorum = false
	// QUORUM is gocql's default, and its users need slow nodes avoided too.
	c.call.TracksHostHealth = c.call.TracksHostHealth || c.level == Quorum && c.statement.Prepared() && !c.statement.Conditional
	c.call.MayHedge = c.call.MayHedge && !r.Traced && (!r.ServerTimestamp || !c.statement.Writes())
	if r.OneAttempt {
		c.call.MaxAttempts, c.call.MayHedge = 1, false
	}
}

func (c *cursor) addAsGocql(entry *bridge.Entry, r *bridge.Request) {
	statement, err := c.session.statements.Get(entry.Text)
	if err != nil {
		statement = driver.Unparsed(entry.Text)
	}
	// One condition makes a whole batch conditional, so its entry stands for the batch.
	if c.statement == nil || statement.Conditional && !c.statement.Conditional {
		c.statement = statement
	}
	idempotent := entry.Idempotent && !r.NonIdempotent
	if entry.Bind != nil {
		c.request.AddWithBinder(statement, entry.Bind, idempotent)
	} else {
		c.request.Add(statement, entry.Values, idempotent)
	}
}

// noteBridgedFailure keeps what gocql's observers and errors need of an attempt.
func (c *cursor) noteBridgedFailure(a execution.Report) {
	c.bridged.Failed = appendBounded(c.bridged.Failed, bridge.Attempt{
		Host: a.Host.Info(), Began: a.Began, Took: time.Since(a.Began), Err: a.Err, Failure: a.Outcome.Failure,
		Unknown: c.call.Writes && a.Outcome.Unknown(c.call.UnavailableMeansNotApplied),
	}, keptAttempts)
}

// levelOf returns zero for a number that is no level.
func levelOf(wire driver.Consistency) Consistency {
	for level := LocalQuorum; level.known(); level++ {
		if level.wire() == wire {
			return level
		}
	}
	return 0
}
