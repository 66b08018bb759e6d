package main

import (
	"context"
	"crypto/tls"
	"errors"
	"net"

	"github.com/cqlguard/cqlguard/integration/internal/cluster"
)

// server is three nodes with three replicas, which run in other processes.
type server struct{ real, secure bool }

func servers() []server { return []server{{false, false}, {false, true}, {true, false}, {true, true}} }

func (s server) String() string { return s.kind() + "/" + s.transport() }

func (s server) kind() string {
	if s.real {
		return "real"
	}
	return "fake"
}

func (s server) transport() string {
	if s.secure {
		return "tls"
	}
	return "plain"
}

// endpoint is how to reach a server that is running.
type endpoint struct {
	hosts  []string // with no port
	port   int
	tls    *tls.Config
	direct map[string]string // from a fault proxy's address to its node's
}

// DialContext goes round the fault proxies, whose work would count as the client's.
func (e endpoint) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	if direct, ok := e.direct[addr]; ok {
		addr = direct
	}
	return new(net.Dialer).DialContext(ctx, network, addr)
}

func (s server) start(ctx context.Context) (e endpoint, stop func(), err error) {
	if !s.real {
		return startFake(s.secure)
	}
	options := cluster.Options{HeapMiB: 1024, YAML: map[string]string{"read_request_timeout": "30s", "write_request_timeout": "30s"}}
	if s.secure {
		options.TLS = &cluster.TLS{DNSName: "cassandra.test"}
	}
	c, err := cluster.Start(ctx, options)
	if err != nil {
		return e, nil, err
	}
	e = endpoint{hosts: c.Hosts(), port: 9042, direct: make(map[string]string)}
	for _, n := range c.Nodes() {
		e.direct[n.Addr()] = n.DirectAddr()
	}
	if s.secure {
		e.tls = &tls.Config{RootCAs: c.Certificates().CA, ServerName: options.TLS.DNSName}
	}
	if err = c.CreateKeyspace(ctx, keyspace, map[string]int{dc: 3}); err == nil {
		err = c.Exec(ctx, createUsers, createEvents)
	}
	if err != nil {
		return e, nil, errors.Join(err, c.Close())
	}
	return e, func() { c.Close() }, nil
}
