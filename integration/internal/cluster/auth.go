package cluster

import (
	"context"
	"fmt"
)

// The superuser that Options.Auth makes for tests. They may alter or drop it:
// the harness logs in under another role.
const (
	User     = "app"
	Password = "app-password"
)

// Each of these roles has its name as its password.
const (
	builtInRole = "cassandra"
	harnessRole = "harness"
)

// createRoles makes logins survive dead nodes. A new cluster keeps each role on
// one node, and reads the built-in role at QUORUM.
func (c *Cluster) createRoles(ctx context.Context) error {
	factors := map[string]int{}
	for _, dc := range c.options.DCs {
		factors[dc.Name] = min(3, dc.Nodes)
	}
	const (
		create = `CREATE ROLE %s WITH PASSWORD = '%s' AND LOGIN = true AND SUPERUSER = true`
		repair = `SELECT * FROM system_auth.roles` // at ALL, it copies rows to every replica
	)
	err := c.Exec(ctx,
		`ALTER KEYSPACE system_auth WITH replication = `+replication(factors),
		repair,
		fmt.Sprintf(create, harnessRole, harnessRole),
		fmt.Sprintf(create, User, Password),
		repair,
	)
	if err != nil {
		return fmt.Errorf("create roles: %w", err)
	}
	c.login = harnessRole
	return nil
}
