package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/driver"
	"github.com/cqlguard/cqlguard/session"
)

// defaultTimeout outlasts the server's own timeouts, whose errors say more than ours.
const defaultTimeout = 15 * time.Second

// Cassandra is the cluster that a subcommand was told to use.
type Cassandra struct {
	env *Env
	cmd *cobra.Command
	url string
}

// CassandraFlag gives cmd the flag --cassandra.
func (e *Env) CassandraFlag(cmd *cobra.Command) *Cassandra {
	c := &Cassandra{env: e, cmd: cmd}
	// The variable is not the flag's default, because help would print that.
	cmd.PersistentFlags().StringVar(&c.url, "cassandra", "", "the cluster's `URL`, as in cassandra://host:9042/keyspace?dc=ORD (default $CASSANDRA_URL)")
	_ = cmd.RegisterFlagCompletionFunc("cassandra", cobra.NoFileCompletions) // it fails only for an unknown flag
	return c
}

// Config reads the URL. Its errors are wrong use.
func (c *Cassandra) Config() (session.Config, error) {
	url, source := c.env.Getenv("CASSANDRA_URL"), "CASSANDRA_URL"
	// An empty flag is a script's unset variable, and must not fall back on another cluster.
	if c.cmd.PersistentFlags().Changed("cassandra") {
		url, source = c.url, "--cassandra"
	}
	if strings.TrimSpace(url) == "" {
		return session.Config{}, Usagef("no cluster is named: set CASSANDRA_URL or --cassandra to a URL such as cassandra://host:9042/keyspace?dc=ORD")
	}
	cfg, err := session.ParseURL(url)
	if err != nil {
		return session.Config{}, Usagef("%s: %w", source, err)
	}
	cfg.Dialer, cfg.Resolver = c.env.Dialer, c.env.Resolver
	cfg.Lazy, cfg.Timeout = false, cmp.Or(cfg.Timeout, defaultTimeout)
	return cfg, nil
}

// Open is session.Open, with a cure for a missing keyspace that suits the command.
func Open(ctx context.Context, cfg session.Config) (*session.Session, error) {
	s, err := session.Open(ctx, cfg)
	if err != nil && cfg.ContactsOnly && (cfg.LocalRack != "" || len(cfg.Failover.DCs) > 0) {
		return nil, Usagef("%w", err) // these rule each other out, so nothing was dialled
	}
	if errors.Is(err, driver.ErrKeyspace) {
		err = fmt.Errorf("%w. To create it, give cqlguard exec this statement: %s", err, CreateKeyspace(cfg.Keyspace, 3))
	}
	return s, err
}

// CreateKeyspace returns the statement that makes a keyspace with so many replicas in each datacenter.
func CreateKeyspace(name string, replicas int) string {
	if name != strings.ToLower(name) {
		name = cql.Quote(name)
	}
	return fmt.Sprintf("CREATE KEYSPACE %s WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': %d}", name, replicas)
}
