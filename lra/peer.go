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

// peerAnswer has a Reply unless another field says why not.
type peerAnswer struct {
	Reply          shard.Reply     `json:"reply"`
	Rejection      *saga.HTTPError `json:"refusal,omitempty"`
	Unavailable    bool            `json:"unavailable,omitempty"`
	OutcomeUnknown bool            `json:"unsettled,omitempty"`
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

	switch answer, err := c.callPeer(ctx, peer.URL, r); {
	case err != nil:
		if ctx.Err() == nil {
			c.logger.Warn("another member does not answer", zap.String("member", peer.URL), zap.Error(err))
		}
		if failed := new(net.OpError); errors.As(err, &failed) && failed.Op == "dial" {
			return shard.Reply{}, shard.ErrUnavailable
		}
		return shard.Reply{}, shard.ErrOutcomeUnknown
	case answer.OutcomeUnknown:
		return shard.Reply{}, shard.ErrOutcomeUnknown
	case answer.Unavailable:
		return shard.Reply{}, shard.ErrUnavailable
	case answer.Rejection != nil:
		return shard.Reply{}, answer.Rejection
	default:
		return answer.Reply, nil
	}
}

func (c *Coordinator) callPeer(ctx context.Context, base string, r shard.Request) (answer peerAnswer, err error) {
	body, _ := json.Marshal(r) // strings and numbers always encode
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, base+peerPath, bytes.NewReader(body))
	if err != nil {
		return answer, err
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
	var request shard.Request
	if err != nil || !c.signed(r.Header, "", body) || json.Unmarshal(body, &request) != nil || request.Shard < 0 || request.Shard >= store.Shards {
		http.Error(w, "this route is for the members of the group", http.StatusForbidden)
		return
	}
	var answer peerAnswer
	err = shard.ErrUnavailable
	if own, _ := c.member.Owner(request.Shard); own != nil {
		answer.Reply, err = own.Do(r.Context(), request)
	}
	errors.As(err, &answer.Rejection)
	answer.Unavailable, answer.OutcomeUnknown = errors.Is(err, shard.ErrUnavailable), errors.Is(err, shard.ErrOutcomeUnknown)

	body, _ = json.Marshal(answer) // strings and numbers always encode
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set(headerSignature, c.sign(r.Header.Get(headerSignature), body))
	_, _ = w.Write(body)
}
