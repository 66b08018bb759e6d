package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/gocql/gocql"
)

const cqlTimeout = 30 * time.Second

// Session opens a plain gocql session whose every request goes straight to this
// node, past its proxy, at consistency ALL unless the query sets another. The
// caller closes it.
func (n *Node) Session(ctx context.Context) (*gocql.Session, error) {
	return n.session(ctx, cqlTimeout)
}

func (n *Node) session(ctx context.Context, schemaWait time.Duration) (*gocql.Session, error) {
	c := n.cluster
	config := gocql.NewCluster(n.DirectAddr())
	config.ProtoVersion = 4
	config.NumConns = 1
	config.Consistency = gocql.All
	config.Timeout = cqlTimeout
	config.ConnectTimeout = 5 * time.Second
	config.MaxWaitSchemaAgreement = schemaWait
	config.DisableInitialHostLookup = true
	config.Events.DisableNodeStatusEvents = true
	config.Events.DisableTopologyEvents = true
	config.Events.DisableSchemaEvents = true
	config.Logger = log.New(io.Discard, "", 0)
	config.Dialer = directDialer(n.DirectAddr())
	if c.options.Auth {
		config.Authenticator = gocql.PasswordAuthenticator{Username: c.login, Password: c.login}
	}
	if c.certificates != nil {
		name := c.options.TLS.DNSName
		if name == "" {
			name = n.directIP()
		}
		config.SslOpts = &gocql.SslOptions{EnableHostVerification: true, Config: &tls.Config{
			ServerName: name, RootCAs: c.certificates.CA, Certificates: []tls.Certificate{c.certificates.Client},
		}}
	}

	// CreateSession takes no context, so one that comes too late is closed here.
	type result struct {
		session *gocql.Session
		err     error
	}
	opened := make(chan result)
	go func() {
		session, err := config.CreateSession()
		select {
		case opened <- result{session, err}:
		case <-ctx.Done():
			if err == nil {
				session.Close()
			}
		}
	}()
	select {
	case r := <-opened:
		if r.err != nil {
			return nil, fmt.Errorf("connect to %s: %w", n, r.err)
		}
		return r.session, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("connect to %s: %w", n, ctx.Err())
	}
}

// directDialer dials one address, whatever the node advertises.
type directDialer string

func (d directDialer) DialContext(ctx context.Context, network, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, string(d))
}

// Exec runs statements in order at consistency ALL, past the proxies. After
// each it waits until the running nodes agree on the schema. For results, bound
// values or another consistency, use [Node.Session].
func (c *Cluster) Exec(ctx context.Context, statements ...string) error {
	nodes := c.running()
	if len(nodes) == 0 {
		return errors.New("no node is running: start one first")
	}
	sessions := sessions{}
	defer sessions.close()
	if err := sessions.open(ctx, nodes); err != nil {
		return err
	}
	for i, statement := range statements {
		err := sessions[nodes[0]].Query(statement).WithContext(ctx).Exec()
		if err == nil {
			err = sessions.awaitSchema(ctx)
		}
		if err != nil {
			return fmt.Errorf("statement %d of %d: %w", i+1, len(statements), err)
		}
	}
	return nil
}

// CreateKeyspace creates a keyspace with the given replication factor in each
// named DC.
func (c *Cluster) CreateKeyspace(ctx context.Context, name string, factors map[string]int) error {
	if err := c.Exec(ctx, "CREATE KEYSPACE "+name+" WITH replication = "+replication(factors)); err != nil {
		return fmt.Errorf("create keyspace %s: %w", name, err)
	}
	return nil
}

func replication(factors map[string]int) string {
	entries := []string{"'class': 'NetworkTopologyStrategy'"}
	for _, dc := range slices.Sorted(maps.Keys(factors)) {
		entries = append(entries, fmt.Sprintf("'%s': %d", dc, factors[dc]))
	}
	return "{" + strings.Join(entries, ", ") + "}"
}

// sessions holds a direct session to each of some nodes. None is kept between
// calls, so the harness adds no goroutine or socket to a test's leak check.
type sessions map[*Node]*gocql.Session

// open makes s hold a session for each of nodes, and no other.
func (s sessions) open(ctx context.Context, nodes []*Node) error {
	for n, session := range s {
		if !slices.Contains(nodes, n) {
			session.Close()
			delete(s, n)
		}
	}
	for _, n := range nodes {
		if s[n] != nil {
			continue
		}
		// gocql's wait for schema agreement is off: it lags by a round of
		// gossip, and counts dead nodes.
		session, err := n.session(ctx, 0)
		if err != nil {
			return err
		}
		s[n] = session
	}
	return nil
}

func (s sessions) close() {
	for _, session := range s {
		session.Close()
	}
}

func (s sessions) awaitSchema(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeoutPerNode)
	defer cancel()
	return poll(ctx, func() error { return s.checkSchema(ctx) })
}

func (s sessions) checkSchema(ctx context.Context) error {
	versions := map[gocql.UUID][]*Node{}
	for n, session := range s {
		var version gocql.UUID
		if err := session.Query(`SELECT schema_version FROM system.local`).WithContext(ctx).Scan(&version); err != nil {
			return fmt.Errorf("%s: %w", n, err)
		}
		versions[version] = append(versions[version], n)
	}
	if len(versions) > 1 {
		return fmt.Errorf("nodes disagree on the schema: %v", versions)
	}
	return nil
}
