package session

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/driver"
	"github.com/cqlguard/cqlguard/internal/execution"
)

const (
	defaultPageSize = 5000
	schemaTimeout   = 30 * time.Second
)

// prepare turns the query into a request and its options, and sends nothing.
func (c *cursor) prepare() error {
	q := &c.query
	c.request.Layouts, c.request.Catalog = &c.session.layouts, c.session.cluster.Catalog()
	var err error
	if q.batch != nil {
		err = c.addBatch()
	} else {
		err = c.addStatement(q.text, q.args)
	}
	if err == nil {
		err = q.check(c.statement)
	}
	if err != nil {
		return c.fail(ErrInvalidQuery, err)
	}
	c.setOptions()
	return nil
}

func (c *cursor) addStatement(text string, args []any) error {
	statement, err := c.session.statements.Get(text)
	if err != nil {
		return err
	}
	c.statement = statement
	byName := slices.ContainsFunc(args, isNamed)
	if args, err = c.session.inMarkerOrder(statement, args); err != nil {
		return err
	}
	if err := checkValueCount(statement, args); err != nil {
		return err
	}
	c.request.AddValues(statement, args, byName, c.query.idempotence == idempotentYes)
	return nil
}

func checkValueCount(statement *driver.Statement, args []any) error {
	if !statement.Takes(len(args)) {
		return fmt.Errorf("the statement has %d markers but got %d values: write a ? for each value, and pass them in order", statement.Markers, len(args))
	}
	return nil
}

func (o *options) check(statement *driver.Statement) error {
	switch {
	case !o.consistency.known():
		return fmt.Errorf("%v is no level: use one of this package's constants", o.consistency)
	case o.consistency.serial() && statement.Writes():
		return fmt.Errorf("%v is for reads: give it to SerialConsistency for a conditional write", o.consistency)
	case o.serial != 0 && !o.serial.serial():
		return fmt.Errorf("SerialConsistency is %v: use LocalSerial or Serial", o.serial)
	case o.serial != 0 && !statement.Writes():
		return fmt.Errorf("SerialConsistency is for conditional writes: to read at %v, give it to Consistency", o.serial)
	case o.pageSize < 0 && o.pageSize != Unpaged || o.pageSize > math.MaxInt32:
		return fmt.Errorf("PageSize is %d: use 1 to %d, 0 for the default, or session.Unpaged", o.pageSize, math.MaxInt32)
	case o.timeout < 0:
		return fmt.Errorf("the query's Timeout is %v: make it positive, or 0 for the session's", o.timeout)
	case o.hasTimestamp && statement.Conditional:
		return errors.New("the server chooses the time of a conditional write: leave out Timestamp")
	case o.hasTimestamp && o.timestamp == 0:
		return errors.New("the driver cannot send the first microsecond of 1970 as a Timestamp: add one")
	}
	return nil
}

func (c *cursor) setOptions() {
	s, q, statement, r := c.session, &c.query, c.statement, &c.request
	level := cmp.Or(q.consistency, s.cfg.Consistency)
	r.Consistency, r.Traced = level.wire(), q.trace != nil

	var serial Consistency // the level of its Paxos round, if it has one
	switch {
	case statement.Conditional:
		serial = cmp.Or(q.serial, s.cfg.SerialConsistency)
		r.Serial = serial.wire()
	case level.serial():
		serial = level
	}
	unpaged := q.pageSize == Unpaged && !statement.Writes()
	switch {
	case unpaged: // which is to send no page size
	case !statement.Writes():
		r.PageSize = cmp.Or(q.pageSize, defaultPageSize)
	case q.hasTimestamp:
		r.Timestamp = q.timestamp
	default:
		r.Timestamp = s.timestamp()
	}

	timeout := s.cfg.Timeout
	if !statement.Prepared() {
		timeout = max(timeout, schemaTimeout)
	}
	// Contention makes Paxos slow, and a second attempt would add to it.
	plain := statement.Prepared() && serial == 0
	// A second copy would double work that no page bounds, or leave a trace of another attempt than the slow one.
	hedgeable := plain && !q.background && !unpaged && !r.Traced
	probed := statement.Prepared() && s.isProbed(c.keyspace())
	r.CountsForQuorum = probed && plain && level == LocalQuorum
	localQuorum := plain && level == LocalQuorum || serial == LocalSerial
	c.level, r.NonIdempotent = level, q.idempotence == idempotentNo
	c.call = execution.Call{
		Options: execution.Options{
			Timeout:       cmp.Or(q.timeout, timeout),
			MaxAttempts:   s.cfg.Retry.Attempts,
			MinHedgeDelay: s.cfg.Hedge.MinDelay,

			Writes:                     statement.Writes(),
			UnavailableMeansNotApplied: c.checksReplicasOnce(),
			MayHedge:                   hedgeable && !s.cfg.Hedge.Off,
			NeedsQuorum:                localQuorum && probed,
			PinnedToLocalDC:            serial == LocalSerial && !s.cfg.Failover.MoveConditions,
		},
		Request: r,
		DC:      q.dc, TracksHostHealth: plain && level.local(),
	}
	// A failover helps a call that may follow it and needs a local quorum of the application's data.
	if len(s.cfg.Failover.DCs) > 0 && q.dc == "" && !c.call.PinnedToLocalDC && localQuorum && (probed || !isSystem(c.keyspace())) {
		c.call.FailoverWait = s.cfg.Failover.After + detect.FailoverGrace
	}
}

// checksReplicasOnce reports whether the coordinator looks for every replica that it
// needs before it writes anything. A schema or role statement is several writes:
// CREATE TABLE makes the table, and then grants its maker permissions on it.
func (c *cursor) checksReplicasOnce() bool {
	if !c.statement.Prepared() || c.statement.Conditional {
		return false
	}
	return c.request.Batch == driver.Logged || c.request.Batch == 0 && !c.statement.MultiPartition
}

// isProbed reports whether the keyspace's quorum stands for the datacenter's.
func (s *Session) isProbed(keyspace string) bool {
	if s.probeKeyspace != "" {
		return keyspace == s.probeKeyspace
	}
	return !isSystem(keyspace)
}

func isSystem(keyspace string) bool {
	return keyspace == "system" || strings.HasPrefix(keyspace, "system_")
}

func (c *cursor) keyspace() string { return cmp.Or(c.statement.Keyspace, c.session.cfg.Keyspace) }

// table is the statement's table, with its keyspace if that is known.
func (c *cursor) table() string {
	if keyspace := c.keyspace(); keyspace != "" && c.statement.Table != "" {
		return keyspace + "." + c.statement.Table
	}
	return cmp.Or(c.statement.Table, c.statement.Keyspace)
}

// subject names the statement in an error, without its text or values.
func (c *cursor) subject() string {
	switch {
	case c.statement == nil:
		return ""
	case c.request.Batch != 0:
		return "BATCH " + c.table()
	default:
		return strings.TrimSpace(c.statement.Verb + " " + c.table())
	}
}

// returnsNoRows reports whether reading the statement's result must be a mistake.
func returnsNoRows(statement *driver.Statement) bool {
	return statement.Writes() && !statement.Conditional
}
