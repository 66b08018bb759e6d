package fake

import (
	"fmt"
	"strings"
)

// phase is how far a connection has come through its handshake.
type phase int

const (
	awaitingStartup phase = iota
	awaitingLogin
	ready
)

func (c *conn) answer(call call) {
	// As in Cassandra, logins have threads of their own, and a ping waits behind statements.
	queue, units := &c.node.requests, len(call.requests)
	if call.op == opAuthResponse {
		queue, units = &c.node.logins, 1
	}
	var reply Reply
	if queue.wait() > maxQueueWait {
		reply = Overloaded().After(maxQueueWait)
	} else {
		reply = c.replyTo(call)
		reply.delay += queue.add(units, call.size+len(reply.body))
	}
	delay := reply.delay + c.node.lag()
	switch reply.kind {
	case replyNone:
	case replyHangUp:
		c.outbox.hangUp(delay)
	default:
		var request *Request
		if len(call.requests) > 0 {
			request = call.requests[0]
		}
		reply.traceID = call.traceID
		c.scratch = reply.appendFrame(c.scratch[:0], call.stream, request)
		c.outbox.put(c.scratch, delay)
	}
}

func (c *conn) replyTo(call call) Reply {
	switch {
	case call.refusal != nil:
		return *call.refusal
	case call.op == opOptions:
		options := appendStringList(appendString(appendShort(nil, 2), "CQL_VERSION"), cqlVersion)
		return raw(opSupported, appendStringList(appendString(options, "COMPRESSION")))
	case call.op == opStartup && c.phase == awaitingStartup:
		return c.startUp()
	case call.op == opAuthResponse && c.phase == awaitingLogin:
		return c.logIn(call.token)
	case c.phase != ready || call.op == opStartup || call.op == opAuthResponse:
		return protocolError(fmt.Sprintf("Unexpected message with opcode %d", call.op))
	case call.op == opRegister:
		c.events.Or(uint32(call.events))
		return raw(opReady, nil)
	case call.op == opPrepare:
		return c.node.prepare(call.text)
	case call.text != nil:
		return c.use(call.text.use)
	case len(call.requests) == 0:
		return Void() // an empty batch
	}
	return c.node.run(call.requests)
}

func (c *conn) startUp() Reply {
	cluster := c.node.cluster
	cluster.mu.RLock()
	defer cluster.mu.RUnlock()
	if len(cluster.passwords) == 0 {
		c.phase = ready
		return raw(opReady, nil)
	}
	c.phase = awaitingLogin
	return raw(opAuthenticate, appendString(nil, cluster.cfg.Authenticator))
}

// logIn checks a SASL PLAIN token: an identity, a user and a password, with a
// zero byte between each.
func (c *conn) logIn(token []byte) Reply {
	c.node.counters.logins.Add(1)
	_, credentials, _ := strings.Cut(string(token), "\x00")
	user, password, _ := strings.Cut(credentials, "\x00")
	cluster := c.node.cluster
	cluster.mu.RLock()
	defer cluster.mu.RUnlock()
	if want, ok := cluster.passwords[user]; !ok || password != want {
		return badCredentials(user)
	}
	c.phase = ready
	return raw(opAuthSuccess, appendBytes(nil, nil))
}

func (c *conn) use(keyspace string) Reply {
	cluster := c.node.cluster
	cluster.mu.RLock()
	defer cluster.mu.RUnlock()
	if cluster.keyspaces[keyspace] == nil {
		return noSuchKeyspace(keyspace)
	}
	c.keyspace.Store(&keyspace)
	return raw(opResult, appendString(appendInt(nil, resultSetKeyspace), keyspace))
}

// run answers one statement, or all those of a batch.
func (n *Node) run(requests []*Request) Reply {
	f, kind := n.faults.Load(), requests[0].Kind
	if f.intercept != nil && (kind != System || f.seesSystem) {
		for _, r := range requests {
			if reply, ok := f.intercept(r); ok {
				return reply.answering(r)
			}
		}
	}
	outcome := n.outcomeOf(requests)
	if outcome.refused {
		return outcome.failure.After(outcome.delay)
	}
	var reply Reply
	for _, r := range requests {
		if own := r.statement.handle(r); reply.isPlainVoid() || reply.yields && !own.isPlainVoid() {
			reply = own.answering(r)
		}
	}
	if kind == Scripted && f.loss.losesNext() {
		return NoReply()
	}
	if outcome.failure != nil {
		return outcome.failure.After(outcome.delay)
	}
	return reply.After(reply.delay + outcome.delay)
}
