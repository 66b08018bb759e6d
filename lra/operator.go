package lra

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/lra/internal/saga"
	"github.com/cqlguard/cqlguard/lra/internal/shard"
)

const maxReason = 1 << 10

// filter picks the actions of a list. Its zero value picks all.
type filter struct {
	name          string
	status        saga.Status
	olderThan     time.Duration
	failed, stuck bool
}

func (x exchange) filter() (f filter, err error) {
	if f.name, err = x.clientID(); err != nil {
		return f, err
	}
	status, _ := x.query("Status") // the query has been parsed once
	if f.status = saga.Status(status); status != "" && !f.status.Valid() {
		return f, saga.Malformed("the Status is %.30q: use one of %v", status, saga.Statuses())
	}
	for name, to := range map[string]*bool{"Failed": &f.failed, "Stuck": &f.stuck} {
		text, _ := x.query(name)
		if *to, err = strconv.ParseBool(cmp.Or(text, "false")); err != nil {
			return f, saga.Malformed("%s is %.30q: use true or false", name, text)
		}
	}
	f.olderThan, err = x.milliseconds("OlderThan")
	return f, err
}

func (f filter) picks(a saga.Summary, now time.Time) bool {
	return (f.name == "" || matches(f.name, a.ClientID)) && (!f.failed || a.Status.Failed()) && (!f.stuck || a.StuckSince != 0) &&
		(f.olderThan == 0 || now.Sub(time.UnixMilli(a.StartTime)) >= f.olderThan)
}

// matches reports whether name fits a pattern in which * stands for any text. Unlike in path.Match, no other character is special.
func matches(pattern, name string) bool {
	parts := strings.Split(pattern, "*")
	name, ok := strings.CutPrefix(name, parts[0])
	if len(parts) == 1 {
		return ok && name == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		if ok {
			_, name, ok = strings.Cut(name, part)
		}
	}
	return ok && strings.HasSuffix(name, parts[len(parts)-1])
}

// search filters here rather than in the shards, whose owners may be too old to do it.
func (c *Coordinator) search(x exchange, op shard.Op) ([]saga.Summary, error) {
	f, err := x.filter()
	if err != nil {
		return nil, err
	}
	actions, err := c.gather(x.Context(), shard.Request{Op: op, Status: f.status})
	c.logSampled(x, "an operator has listed actions", err)
	now := c.deps.now()
	return slices.DeleteFunc(actions, func(a saga.Summary) bool { return !f.picks(a, now) }), err
}

// list answers with Narayana's fields alone, since a client may refuse any other.
func (c *Coordinator) list(op shard.Op) func(exchange) error {
	return func(x exchange) error {
		found, err := c.search(x, op)
		if err != nil {
			return err
		}
		actions := make([]saga.Info, len(found))
		for i, a := range found {
			actions[i] = a.Info
		}
		return writeActions(x, actions, actions...)
	}
}

func (c *Coordinator) listSummaries(x exchange) error {
	found, err := c.search(x, shard.List)
	if err != nil {
		return err
	}
	return writeJSON(x, http.StatusOK, found)
}

func (c *Coordinator) details(x exchange) error {
	reply, err := c.ask(x, shard.Request{Op: shard.Inspect})
	if c.logSampled(x, "an operator has asked to be shown an action", err); err != nil {
		return err
	}
	return writeJSON(x, http.StatusOK, reply.Details)
}

func (c *Coordinator) retry(x exchange) error {
	reply, err := c.ask(x, shard.Request{Op: shard.Retry})
	if c.logAct(x, "an operator has asked to retry an action", reply, err); err != nil {
		return err
	}
	return x.value(http.StatusOK, "status", string(reply.Action.Status))
}

func (c *Coordinator) resolve(x exchange) error {
	participant, queryErr := x.query("Participant")
	reason, err := x.body()
	switch err = cmp.Or(err, queryErr); {
	case err != nil:
		return err
	case participant == "":
		return saga.Malformed("name the Participant in the query, by its id or its recovery URL")
	case reason == "" || len(reason) > maxReason:
		return saga.Malformed("the body must give the reason, in at most %d bytes", maxReason)
	}
	r := shard.Request{Op: shard.Resolve, Participant: lastSegment(participant), Reason: saga.Harmless(reason, maxReason)}
	reply, err := c.ask(x, r)
	c.logAct(x, "an operator has asked to resolve a participant", reply, err,
		zap.String("participant", saga.Harmless(r.Participant, maxUID)), zap.String("reason", r.Reason))
	if err != nil {
		return err
	}
	return x.value(http.StatusOK, "status", string(reply.Action.Status))
}

func (c *Coordinator) dismiss(x exchange) error {
	reply, err := c.ask(x, shard.Request{Op: shard.Dismiss})
	if c.logAct(x, "an operator has asked to delete a failed action", reply, err); err != nil {
		return err
	}
	x.w.WriteHeader(http.StatusNoContent)
	return nil
}

// logSampled is for requests that a monitor or a client may send often.
func (c *Coordinator) logSampled(x exchange, message string, err error) {
	c.logger.Info(message, operatorFields(x, err)...)
}

// logAct samples only what was refused, so that every act which may have changed something is on record.
func (c *Coordinator) logAct(x exchange, message string, reply shard.Reply, err error, fields ...zap.Field) {
	logger := c.settings.Logger.Named("cqlguard")
	if refusal := new(saga.HTTPError); errors.As(err, &refusal) && refusal.Code != http.StatusServiceUnavailable {
		logger = c.logger
	} else if err == nil {
		fields = append(fields, zap.String("name", reply.Action.ClientID), zap.String("status", string(reply.Action.Status)))
	}
	logger.Info(message, append(operatorFields(x, err), fields...)...)
}

func operatorFields(x exchange, err error) []zap.Field {
	fields := []zap.Field{zap.String("from", x.RemoteAddr), zap.Error(err)}
	if id := x.PathValue("id"); id != "" {
		fields = append(fields, zap.String("uid", saga.Harmless(uidOf(id), maxUID)))
	}
	if participant := x.PathValue("participant"); participant != "" {
		fields = append(fields, zap.String("participant", saga.Harmless(participant, maxUID)))
	}
	return fields
}
