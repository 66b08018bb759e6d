package lra

import (
	"cmp"
	"crypto/rand"
	"errors"
	"net/http"
	"strings"

	"github.com/cqlguard/cqlguard/lra/internal/saga"
	"github.com/cqlguard/cqlguard/lra/internal/shard"
)

// ask sends r to the action that the path names.
func (c *Coordinator) ask(x exchange, r shard.Request) (shard.Reply, error) {
	r.UID = cmp.Or(r.UID, uidOf(x.PathValue("id")))
	var ok bool
	if r.Shard, ok = shard.Of(r.UID); !ok || len(r.UID) > maxUID || len(r.Parent) > maxUID {
		return shard.Reply{}, saga.NoSuchAction()
	}
	// Values this long match no participant, and would be too large to forward.
	if len(r.Participant) > maxUID {
		r.Participant = ""
	}
	if len(r.Link) > saga.MaxLink {
		r.Link = ""
	}
	return c.dispatch(x.Context(), r)
}

func (c *Coordinator) start(x exchange) error {
	client, clientErr := x.clientID()
	limit, limitErr := x.milliseconds("TimeLimit")
	parent, err := x.query("ParentLRA")
	if err = cmp.Or(err, clientErr, limitErr); err != nil {
		return err
	}
	r := shard.Request{Op: shard.Start, Base: c.settings.base.String(), ClientID: client, Limit: limit}
	var reply shard.Reply
	if parent == "" {
		reply, err = c.dispatchStart(x.Context(), r)
	} else { // only the parent's uid counts: its host is never called
		r.Parent = uidOf(parent)
		r.UID = saga.NestedUID(r.Parent, rand.Text())
		reply, err = c.ask(x, r)
	}
	if err != nil {
		return err
	}
	x.w.Header().Set(saga.HeaderAction, reply.Action.ID)
	if x.wantsJSON() {
		return x.value(http.StatusOK, "lraId", reply.Action.ID)
	}
	x.w.Header().Set("Location", reply.Action.ID)
	return x.text(http.StatusCreated, reply.Action.ID)
}

// allowedLinks returns the Link text of the header or else the body, if all its URLs may be called.
func (c *Coordinator) allowedLinks(x exchange, header string) (text string, err error) {
	if text = header; text == "" {
		if text, err = x.body(); err == nil {
			text, err = saga.LinkText(text)
		}
	}
	links, parseErr := saga.ParseLinks(text)
	if err = cmp.Or(err, parseErr); err != nil {
		return "", err
	}
	for rel, target := range links {
		if err := c.settings.allowed.Check(target); err != nil {
			return "", saga.Malformed("the %s link %v", rel, err)
		}
	}
	return text, nil
}

func (c *Coordinator) join(x exchange) error {
	limit, limitErr := x.milliseconds("TimeLimit")
	data, dataErr := x.data()
	link, err := x.header("Link", saga.MaxLink)
	if err = cmp.Or(err, limitErr, dataErr); err == nil {
		link, err = c.allowedLinks(x, link)
	}
	if err != nil {
		return err
	}
	reply, err := c.ask(x, shard.Request{Op: shard.Join, Link: link, Data: data, Limit: limit})
	if err != nil {
		return err
	}
	x.w.Header().Set("Location", reply.RecoveryURL)
	x.w.Header().Set(saga.HeaderRecovery, reply.RecoveryURL)
	if len(reply.Data) > 0 {
		x.w.Header().Set(saga.HeaderData, string(reply.Data))
	}
	return x.value(http.StatusOK, "recoveryUrl", reply.RecoveryURL)
}

func (c *Coordinator) leave(x exchange) error {
	body, err := x.body()
	if err != nil {
		return err
	}
	r := shard.Request{Op: shard.Leave}
	if !strings.HasPrefix(body, "<") {
		r.Participant = lastSegment(body)
	}
	r.Link, _ = saga.LinkText(body) // a body that is neither matches no participant, and gets a 400
	_, err = c.ask(x, r)
	return err
}

func (c *Coordinator) renew(x exchange) error {
	limit, err := x.milliseconds("TimeLimit")
	if err == nil {
		_, err = c.ask(x, shard.Request{Op: shard.Renew, Limit: limit})
	}
	if err != nil {
		return err
	}
	return x.text(http.StatusOK, x.PathValue("id"))
}

func (c *Coordinator) end(op shard.Op) func(exchange) error {
	return func(x exchange) error {
		data, dataErr := x.data()
		link, err := x.header(headerLink, saga.MaxLink)
		if err = cmp.Or(err, dataErr); err != nil {
			return err
		}
		reply, err := c.ask(x, shard.Request{Op: op, Link: link, Data: data})
		if err != nil {
			return err
		}
		code := http.StatusOK
		if x.speaksVersion2() && reply.Action.Status.Ending() {
			code = http.StatusAccepted
			x.w.Header().Set("Location", c.settings.base.JoinPath(uidOf(reply.Action.ID), "status").String())
		}
		return x.value(code, "status", string(reply.Action.Status))
	}
}

func (c *Coordinator) status(x exchange) error {
	reply, err := c.ask(x, shard.Request{Op: shard.Describe})
	if err != nil {
		return err
	}
	return x.value(http.StatusOK, "status", string(reply.Action.Status))
}

func (c *Coordinator) describe(x exchange) error {
	reply, err := c.ask(x, shard.Request{Op: shard.Describe})
	if err != nil {
		return err
	}
	return writeActions(x, reply.Action, reply.Action)
}

func (c *Coordinator) readLink(x exchange) error {
	reply, err := c.ask(x, shard.Request{Op: shard.ReadLink, Participant: x.PathValue("participant")})
	if err != nil {
		return err
	}
	return x.text(http.StatusOK, reply.Link)
}

func (c *Coordinator) move(x exchange) error {
	link, err := c.allowedLinks(x, "")
	if err != nil {
		return err
	}
	reply, err := c.ask(x, shard.Request{Op: shard.Move, Participant: x.PathValue("participant"), Link: link})
	if c.logSampled(x, "a caller has asked to replace a participant's links", err); err != nil {
		return err
	}
	return x.text(http.StatusOK, reply.RecoveryURL)
}

// The nested routes show an action as a participant.

// askNested is like ask, but returns the outcome of an action that has ended, and the
// status unknown for one that is not found. API version 2.0 answers 410 for the latter.
func (c *Coordinator) askNested(x exchange, op shard.Op, unknown saga.Status) (saga.Status, error) {
	reply, err := c.ask(x, shard.Request{Op: op})
	var httpErr *saga.HTTPError
	switch {
	case !errors.As(err, &httpErr):
		return reply.Action.Status, err
	case httpErr.Outcome != "":
		return httpErr.Outcome, nil
	case httpErr.Code == http.StatusNotFound && x.speaksVersion2():
		httpErr.Code = http.StatusGone
	case httpErr.Code == http.StatusNotFound && unknown != "":
		return unknown, nil
	}
	return "", httpErr
}

func (c *Coordinator) nestedStatus(x exchange) error {
	status, err := c.askNested(x, shard.Describe, saga.Cancelled)
	if err != nil {
		return err
	}
	return x.text(http.StatusOK, string(status.AsParticipant()))
}

func (c *Coordinator) nestedEnd(op shard.Op) func(exchange) error {
	return func(x exchange) error {
		status, err := c.askNested(x, op, "")
		if err != nil {
			return err
		}
		code := http.StatusOK
		switch {
		case x.speaksVersion2() && status.Ending():
			code = http.StatusAccepted
		case x.speaksVersion2() && status.Failed():
			code = http.StatusConflict
		}
		return x.text(code, string(status.AsParticipant()))
	}
}

// nestedForget has nothing to drop: an action goes by itself, or is kept for an operator.
func (c *Coordinator) nestedForget(x exchange) error {
	_, err := c.askNested(x, shard.Describe, saga.Cancelled)
	return err
}
