package lra

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/lra/internal/group"
	"github.com/cqlguard/cqlguard/lra/internal/shard"
	"github.com/cqlguard/cqlguard/lra/internal/store"
)

// A member asks its peers, in turn, to call it back. It cannot find out by calling itself: a
// loopback address would work for it alone, and an address behind NAT for all but it.
const (
	opCallBack shard.Op = "call-back"
	opPing     shard.Op = "ping"
	// pingQuery lets a ping past the limit on requests, so that a busy member does not seem unreachable.
	pingQuery = "ping"

	reachPeriod, pingTimeout = time.Second, 2 * time.Second
	missesToStandAside       = 3
	unaskedToWarn            = 10 // longer than a dead peer takes to be found so
	// balancerTries is how often a ping may reach another member, as through a load balancer.
	balancerTries = 32
)

// watchReach gives this member's shards up while its peers cannot reach it. Only a peer that it
// can reach gets a say, so the shards never go to where this member could not forward to.
func (c *Coordinator) watchReach(ctx context.Context) {
	ticker := time.NewTicker(reachPeriod)
	defer ticker.Stop()
	for turn, misses, unasked := 0, 0, 0; ; turn++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		peers := slices.DeleteFunc(slices.Clone(c.member.View().Peers), group.IsOlder)
		slices.SortFunc(peers, func(a, b store.Member) int { return strings.Compare(a.ID, b.ID) })
		var cause string
		if len(peers) > 0 {
			peer := peers[turn%len(peers)]
			asking, cancel := context.WithTimeout(ctx, pingTimeout+time.Second)
			answer, err := c.callPeer(asking, peer.ID, peer.URL, shard.Request{Op: opCallBack, Base: c.settings.memberBase.String()}, false)
			if cancel(); err != nil || answer.Misdirected {
				if unasked++; unasked == unaskedToWarn {
					c.logger.Error("this member reaches none of its peers, so requests for their actions fail: give each member its own -member-url, and check the network",
						zap.String("member", peer.URL), zap.Bool("answered_by_another", answer.Misdirected), zap.Error(err))
				}
				continue
			}
			if answer.Unreached != "" {
				cause = "the one at " + peer.URL + " got: " + answer.Unreached
			}
		}
		if misses, unasked = misses+1, 0; cause == "" {
			misses = 0
		} else if misses < max(missesToStandAside, len(peers)) {
			continue
		}
		c.setUnreachable(cause)
	}
}

func (c *Coordinator) setUnreachable(cause string) {
	if cause != "" {
		cause = fmt.Sprintf("its peers cannot reach it at %s, and %s. Correct MemberURL (-member-url), or the network", c.settings.memberBase, cause)
	}
	c.member.StandAside(cause != "")
	switch before := *c.unreachable.Swap(&cause); {
	case before == "" && cause != "":
		c.logger.Error("this member gives up its shards, because its peers cannot reach its -member-url", zap.String("cause", cause))
	case before != "" && cause == "":
		c.logger.Info("this member takes shards again, because no peer fails to reach it")
	}
}

// callBack pings a member for itself, and says why it was not reached, if it was not.
func (c *Coordinator) callBack(ctx context.Context, id, base string) (cause string) {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	for try := range balancerTries {
		switch answer, err := c.callPeer(ctx, id, base, shard.Request{Op: opPing}, try > 0); {
		case err != nil:
			return err.Error()
		case !answer.Misdirected:
			return ""
		}
	}
	return "another member answers there"
}
