package shard

import (
	"crypto/rand"
	"strings"
	"time"

	"github.com/cqlguard/cqlguard/lra/internal/saga"
)

// Op is what a Request asks for.
type Op string

// The operations. The last three are on the whole shard.
const (
	Start    Op = "start"
	Join     Op = "join"
	Leave    Op = "leave"
	Renew    Op = "renew"
	Close    Op = "close"
	Cancel   Op = "cancel"
	Describe Op = "describe"
	ReadLink Op = "read-link"
	Move     Op = "move"
	Dismiss  Op = "dismiss"
	Inspect  Op = "inspect"
	Retry    Op = "retry"
	Resolve  Op = "resolve"

	List       Op = "list"
	ListFailed Op = "list-failed"
	Recover    Op = "recover"
)

// ends reports whether op may bring an action to its end.
func (op Op) ends() bool { return op == Close || op == Cancel || op == Retry || op == Resolve }

// A Request is safe to repeat, with Again set. Members of different versions send
// it and its Reply to each other: add fields, and never change one.
type Request struct {
	Op    Op     `json:"op"`
	Shard int    `json:"shard"`
	UID   string `json:"uid,omitempty"`
	// Again means that an earlier attempt may have taken effect.
	Again bool `json:"again,omitempty"`

	Base        string        `json:"base,omitempty"`
	Parent      string        `json:"parent,omitempty"` // a uid
	ClientID    string        `json:"client,omitempty"`
	Limit       time.Duration `json:"limit,omitempty"`
	Participant string        `json:"participant,omitempty"`
	Link        string        `json:"link,omitempty"`
	Data        []byte        `json:"data,omitempty"`
	Status      saga.Status   `json:"status,omitempty"` // to list; empty for all
	Reason      string        `json:"reason,omitempty"`
}

// A Reply holds the result of its operation.
type Reply struct {
	Action      saga.Info      `json:"action,omitzero"`
	Actions     []saga.Summary `json:"actions,omitempty"`
	Details     *saga.Details  `json:"details,omitempty"`
	RecoveryURL string         `json:"recovery,omitempty"`
	Link        string         `json:"link,omitempty"`
	Data        []byte         `json:"data,omitempty"`
}

// digits has one for each shard.
const digits = "0123456789abcdef"

// NewUID returns a digit that names the shard, followed by 128 random bits.
func NewUID(shard int) string { return digits[shard:shard+1] + rand.Text() }

// Of returns the shard that a uid names.
func Of(uid string) (shard int, ok bool) {
	if uid == "" {
		return 0, false
	}
	shard = strings.IndexByte(digits, uid[0])
	return shard, shard >= 0
}
