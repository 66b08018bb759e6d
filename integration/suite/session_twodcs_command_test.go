package suite

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/cluster"
)

func TestCommandOnASecureCluster(t *testing.T) {
	r, c := use(t, twoSecureDCs), buildCommand(t)
	files, first, remote := r.Certificates(), r.Nodes(localDC)[0], r.Nodes(remoteDC)[0]
	var (
		login      = cluster.User + ":" + cluster.Password + "@"
		ca         = "&ca=" + files.CAFile
		clientCert = "&cert=" + files.ClientCertFile + "&key=" + files.ClientKeyFile
		serverName = "&servername=" + clusterName
		url        = "cassandra://" + login + first.IP() + "/" + keyspace + "?dc=" + localDC + ca + clientCert + serverName
	)
	with := func(old, replacement string) string { return strings.Replace(url, old, replacement, 1) }

	c.doctor(t, url+"&failover="+remoteDC, 0).wantQuorum(t, remoteDC, "holds", 0)
	c.doctor(t, with(ca, ""), 1).want(t, "fault tls", first.Addr(), "not trusted")
	c.doctor(t, with(serverName, ""), 1).want(t, "fault tls", first.Addr(), clusterName, "servername")
	c.doctor(t, with(clientCert, ""), 1).want(t, "fault tls", first.Addr(), "client certificate")
	c.doctor(t, with(ca+clientCert+serverName, ""), 1).want(t, "fault reach", first.Addr(), "tls=true")
	c.doctor(t, with(login, ""), 1).want(t, "fault login", first.Addr(), "requires a login")
	c.doctor(t, with("@", "-wrong@"), 1).want(t, "fault login", first.Addr(), "refused the login")
	c.doctor(t, with("dc="+localDC, "dc=ord"), 1).want(t, "fault settings", "the URL", "DFW, ORD")

	// A mistake in a role's statement makes the server quote it.
	_, complaint := c.run(t, url, 1, "exec", "CREATE ROLE r WITH PASSWORD '"+cluster.Password+"' AND LOGIN = true")
	wantPhrases(t, complaint, "syntax error")

	// The failover datacenter has no replicas of this keyspace.
	local := r.name("local")
	must(t, r.CreateKeyspace(t.Context(), local, map[string]int{localDC: 2}))
	c.doctor(t, with("/"+keyspace+"?", "/"+local+"?")+"&failover="+remoteDC, 1).want(t, "fault replication", local+" in "+remoteDC, "no replicas")
	must(t, r.Exec(t.Context(), fmt.Sprintf("ALTER KEYSPACE %s WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}", local)))
	simple := c.doctor(t, with("/"+keyspace+"?", "/"+local+"?"), 1)
	simple.want(t, "warning replication", local, "SimpleStrategy")
	simple.want(t, "fault quorum", local+" in "+localDC, "even with every node up")
	must(t, r.Exec(t.Context(), "DROP KEYSPACE "+local))

	// A datacenter that is out of reach matters only to an application that would use it.
	remote.Proxy().Cut()
	c.doctor(t, url, 0).wantQuorum(t, remoteDC, "not checked", 0)
	c.doctor(t, url+"&failover="+remoteDC, 1).want(t, "fault quorum", keyspace+" in "+remoteDC, "could not serve after a failover")
	r.heal(t)

	second := r.Nodes(localDC)[1]
	t.Cleanup(func() { must(t, second.ReplaceCertificate(context.Background(), time.Now().AddDate(1, 0, 0))) })
	must(t, second.ReplaceCertificate(t.Context(), time.Now().AddDate(0, 0, 5)))
	c.doctor(t, url, 0).want(t, "warning tls", second.Addr(), "expires at")
	must(t, second.ReplaceCertificate(t.Context(), time.Now().Add(-time.Minute)))
	c.doctor(t, url, 1).want(t, "fault tls", second.Addr(), "has expired")
}
