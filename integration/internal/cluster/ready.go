package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gocql/gocql"
)

// startTimeoutPerNode ends a wait that the caller's context does not. A node takes
// about a tenth of it.
const startTimeoutPerNode = time.Minute

// poll calls check until it succeeds, or returns its last error when ctx ends.
func poll(ctx context.Context, check func() error) error {
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w (last seen: %w)", context.Cause(ctx), err)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// awaitReady waits until each running node can read from each running node.
// An open port is not enough: a node serves clients before it has met its peers.
func (c *Cluster) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeoutPerNode*time.Duration(1+len(c.Nodes())))
	defer cancel()
	sessions := sessions{}
	defer sessions.close()

	var crash error
	err := poll(ctx, func() error {
		nodes := c.running()
		for _, n := range nodes {
			if crash = n.crashed(); crash != nil {
				cancel()
				return crash
			}
		}
		if err := sessions.open(ctx, nodes); err != nil {
			return err
		}
		return c.checkRing(ctx, nodes, sessions)
	})
	if crash != nil {
		return crash
	}
	return err
}

// checkRing reads, through each node, one token of each node. system_auth has
// one replica per token, so the read at ALL succeeds just when the coordinator
// can reach that node, whichever others are down.
func (c *Cluster) checkRing(ctx context.Context, nodes []*Node, sessions sessions) error {
	consistency := gocql.All
	if c.options.Auth && len(nodes) < len(c.Nodes()) {
		consistency = gocql.One // createRoles put a replica on the dead nodes too
	}
	for _, owner := range nodes {
		var tokens []string
		if err := sessions[owner].Query(`SELECT tokens FROM system.local`).WithContext(ctx).Scan(&tokens); err != nil {
			return fmt.Errorf("%s: %w", owner, err)
		}
		if len(tokens) == 0 {
			return fmt.Errorf("%s has no tokens", owner)
		}
		for _, coordinator := range nodes {
			session := sessions[coordinator]
			if coordinator != owner {
				var ip string
				var known []string
				err := session.Query(`SELECT rpc_address, tokens FROM system.peers WHERE peer = ?`, owner.gossipIP()).
					WithContext(ctx).Scan(&ip, &known)
				if err != nil {
					return fmt.Errorf("%s has not met %s: %w", coordinator, owner, err)
				}
				if ip != owner.IP() || !slices.Contains(known, tokens[0]) {
					return fmt.Errorf("%s does not know the address and tokens of %s", coordinator, owner)
				}
			}
			err := session.Query(`SELECT role FROM system_auth.role_members WHERE token(role) = ?`, tokens[0]).
				Consistency(consistency).WithContext(ctx).Exec()
			if err != nil {
				return fmt.Errorf("%s cannot read from %s: %w", coordinator, owner, err)
			}
		}
	}
	return sessions.checkSchema(ctx)
}
