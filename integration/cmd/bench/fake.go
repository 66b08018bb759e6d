package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"

	"github.com/cqlguard/cqlguard/integration/internal/child"
	"github.com/cqlguard/cqlguard/internal/fake"
)

const (
	fakeVariable = "CQLGUARD_BENCH_FAKE" // holds the transport
	dc           = "ORD"
	pageSize     = 5000 // every client's default
)

// certificate is net/http's own for tests, which both processes therefore have.
func certificate() (tls.Certificate, *x509.Certificate) {
	s := httptest.NewTLSServer(nil)
	defer s.Close()
	return s.TLS.Certificates[0], s.Certificate()
}

// startFake runs the fake in a copy of this program, which prints its port.
func startFake(secure bool) (e endpoint, stop func(), err error) {
	self, err := os.Executable()
	if err != nil {
		return e, nil, err
	}
	cmd := exec.Command(self)
	// The collector would have the fake compete with the client for the cores.
	cmd.Env, cmd.Stderr = append(os.Environ(), "GOGC=800", fakeVariable+"="+server{secure: secure}.transport()), os.Stderr
	output, err := cmd.StdoutPipe()
	if err != nil {
		return e, nil, err
	}
	p, err := child.Spawn(cmd)
	if err != nil {
		return e, nil, err
	}
	e.hosts = []string{"127.0.1.1", "127.0.1.2", "127.0.1.3"}
	if _, err := fmt.Fscan(output, &e.port); err != nil {
		p.Kill()
		return e, nil, fmt.Errorf("the fake did not start: %w", err)
	}
	if secure {
		_, leaf := certificate()
		e.tls = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: leaf.DNSNames[0]}
		e.tls.RootCAs.AddCert(leaf)
	}
	return e, p.Kill, nil
}

// serveIfFake returns only if this process is not the fake.
func serveIfFake() {
	transport := os.Getenv(fakeVariable)
	if transport == "" {
		return
	}
	cfg := fake.Config{DCs: []fake.DC{{Name: dc, Nodes: 3}}, TCP: true}
	if transport == "tls" {
		pair, _ := certificate()
		cfg.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	}
	c, err := fake.New(cfg)
	if err == nil {
		err = errors.Join(script(c), scriptExport(c))
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(c.Port())
	select {}
}

func script(c *fake.Cluster) error {
	stream, id, at, text := fake.Col("stream", fake.Int), fake.Col("id", fake.Int), fake.Col("at", fake.BigInt), fake.Col("name", fake.Text)
	user, err := fake.EncodedRows([]fake.Column{text}, fake.Row{name})
	errs := []error{err}
	pages := make(map[string]fake.Reply) // by paging state
	for first, state := 0, ""; first < scanRows; first += pageSize {
		rows := make([]fake.Row, pageSize)
		for i := range rows {
			rows[i] = fake.Row{first + i, int64(i), name}
		}
		page, err := fake.EncodedRows([]fake.Column{id, at, text}, rows...)
		next := strconv.Itoa(first + pageSize)
		if first+pageSize < scanRows {
			page = page.More([]byte(next))
		}
		pages[state], state, errs = page, next, append(errs, err)
	}

	c.SetKeyspace(keyspace, fake.NetworkTopology(map[string]int{dc: 3}))
	statement := func(cql, table string, params ...fake.Column) fake.Statement {
		return fake.Statement{CQL: cql, Keyspace: keyspace, Table: table, Params: params, PartitionKey: []int{0}}
	}
	read, scan := statement(selectUser, "users", id), statement(selectEvents, "events", stream)
	read.Columns, read.Handler = []fake.Column{text}, func(*fake.Request) fake.Reply { return user }
	scan.Columns, scan.Handler = []fake.Column{id, at, text}, func(r *fake.Request) fake.Reply { return pages[string(r.PageState)] }
	return errors.Join(append(errs,
		c.SetTable(fake.Table{Keyspace: keyspace, Name: "users", PartitionKey: []fake.Column{id}, Regular: []fake.Column{text}}),
		c.Script(read, scan, statement(insertUser, "users", id, text), statement(insertEvent, "events", stream, id, at, text)),
	)...)
}
