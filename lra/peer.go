package lra

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/lra/internal/group"
	"github.com/cqlguard/cqlguard/lra/internal/saga"
	"github.com/cqlguard/cqlguard/lra/internal/shard"
	"github.com/cqlguard/cqlguard/lra/internal/store"
)

// Members sign what they send each other, with a secret that only the keyspace's readers
// know. A request therefore needs authorising only where it first arrives, and a process
// that takes over a dead member's address cannot impersonate it.
const (
	peerPath        = "/peer"
	headerSignature = "Cqlguard-Signature"

	maxPeerRequest = 256 << 10
	maxPeerAnswer  = 256 << 20 // a list of a full shard
)

type peerRequest struct {
	shard.Request
	Stamp stamp `json:"stamp,omitzero"` // an older member sends none
}

// peerAnswer has a Reply unless another field says why not.
type peerAnswer struct {
	Reply          shard.Reply     `json:"reply"`
	Rejection      *saga.HTTPError `json:"refusal,omitempty"`
	Unavailable    bool            `json:"unavailable,omitempty"`
	OutcomeUnknown bool            `json:"unsettled,omitempty"`
	Misdirected    bool            `json:"misdirected,omitempty"` // it was for another member, and Unavailable is set too
	Unreached      string          `json:"unreached,omitempty"`   // why a call back failed
}

// An unreachedError is one of a shard's errors, when the cause is not Cassandra but the way to the shard's owner.
type unreachedError struct{ error }

func (e unreachedError) Unwrap() error { return e.error }

func (e unreachedError) Error() string {
	const cause = "the member that owns the action cannot be reached at its -member-url"
	if errors.Is(e.error, shard.ErrOutcomeUnknown) {
		return "the outcome is unknown, for " + cause
	}
	return cause
}

func peerTransport(config *tls.Config) *http.Transport {
	return &http.Transport{
		DialContext: (&net.Dialer{Timeout: time.Second}).DialContext, TLSClientConfig: config, TLSHandshakeTimeout: requestTimeout,
		MaxIdleConnsPerHost: 256, IdleConnTimeout: 30 * time.Second, DisableCompression: true,
	}
}

// sign ties an answer to the signature of its request.
func (c *Coordinator) sign(inReplyTo string, body []byte) string {
	mac := hmac.New(sha256.New, []byte(c.deps.secret))
	mac.Write([]byte(inReplyTo + "\n"))
	mac.Write(body)
	return hex.EncodeToString(mac.Sum(nil))
}

func (c *Coordinator) signed(h http.Header, inReplyTo string, body []byte) bool {
	return hmac.Equal([]byte(h.Get(headerSignature)), []byte(c.sign(inReplyTo, body)))
}

// forward sends r to a peer. It gives up when the peer loses the shard, because a frozen
// peer never answers.
func (c *Coordinator) forward(ctx context.Context, peer *group.Peer, r shard.Request) (shard.Reply, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(peer.Ownership, cancel)()

	switch answer, err := c.callPeer(ctx, peer.ID, peer.URL, r, false); {
	case err != nil:
		if ctx.Err() == nil {
			c.logger.Warn("another member does not answer", zap.String("member", peer.URL), zap.Error(err))
		}
		if neverSent(err) {
			return shard.Reply{}, unreachedError{shard.ErrUnavailable}
		} else if ctx.Err() == nil {
			return shard.Reply{}, unreachedError{shard.ErrOutcomeUnknown}
		}
		return shard.Reply{}, shard.ErrOutcomeUnknown
	case answer.OutcomeUnknown:
		return shard.Reply{}, shard.ErrOutcomeUnknown
	case answer.Misdirected:
		return shard.Reply{}, unreachedError{shard.ErrUnavailable}
	case answer.Unavailable:
		return shard.Reply{}, shard.ErrUnavailable
	case answer.Rejection != nil:
		return shard.Reply{}, answer.Rejection
	default:
		return answer.Reply, nil
	}
}

// callPeer sends r to the member with the id, and closes the connection afterwards if asked to.
func (c *Coordinator) callPeer(ctx context.Context, id, base string, r shard.Request, hangUp bool) (answer peerAnswer, err error) {
	body, _ := json.Marshal(peerRequest{r, stamp{c.member.ID(), id, c.sent.Add(1)}}) // strings and numbers always encode
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, base+peerPath, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	if request.Close = hangUp; r.Op == opPing {
		request.URL.RawQuery = pingQuery
	}
	signature := c.sign("", body)
	request.Header.Set(headerSignature, signature)
	response, err := c.deps.peers.RoundTrip(request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(io.LimitReader(response.Body, maxPeerAnswer)); err != nil {
		return answer, err
	}
	if !c.signed(response.Header, signature, body) {
		return answer, errors.New("the answer, " + response.Status + ", is not from a member of this group")
	}
	err = json.Unmarshal(body, &answer)
	return answer, err
}

// servePeer never forwards, so a request cannot go round in circles.
func (c *Coordinator) servePeer(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxPeerRequest))
	var request peerRequest
	if err != nil || !c.signed(r.Header, "", body) || json.Unmarshal(body, &request) != nil || request.Shard < 0 || request.Shard >= store.Shards {
		http.Error(w, "this route is for the members of the group", http.StatusForbidden)
		return
	}
	var answer peerAnswer
	code, stamped := http.StatusOK, request.Stamp != stamp{}
	switch own, _ := c.member.Owner(request.Shard); {
	case stamped && request.Stamp.To != c.member.ID():
		code, answer.Misdirected, err = http.StatusMisdirectedRequest, true, shard.ErrUnavailable
	case stamped && !c.replays.admits(request.Stamp), !stamped && !c.member.View().HasOlder:
		c.logger.Warn("a member's signed request has come again, and was refused", zap.String("from", r.RemoteAddr))
		http.Error(w, "this request may be a replay", http.StatusForbidden)
		return
	case request.Op == opPing:
	case request.Op == opCallBack:
		answer.Unreached = c.callBack(r.Context(), request.Stamp.From, request.Base)
	case own == nil:
		err = shard.ErrUnavailable
	default:
		answer.Reply, err = own.Do(r.Context(), request.Request)
	}
	errors.As(err, &answer.Rejection)
	answer.Unavailable, answer.OutcomeUnknown = errors.Is(err, shard.ErrUnavailable), errors.Is(err, shard.ErrOutcomeUnknown)

	body, _ = json.Marshal(answer) // strings and numbers always encode
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set(headerSignature, c.sign(r.Header.Get(headerSignature), body))
	w.WriteHeader(code)
	_, _ = w.Write(body)
}
