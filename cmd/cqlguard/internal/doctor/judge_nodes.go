package doctor

import (
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/cli"
)

const (
	slowRoundTrip = 100 * time.Millisecond
	maxSkew       = 500 * time.Millisecond
	renewWithin   = 30 * 24 * time.Hour
)

func (r *Report) judgeNodes(s *survey) {
	others := maps.Clone(s.exams)
	if c := s.cluster; c != nil {
		r.Cluster = c.name
		for _, m := range c.members {
			// A contact point in a datacenter that is not used is one of several ways in.
			needed := c.dials(m.DC) || s.cfg.ContactsOnly
			r.judgeNode(s, Node{Address: m.addr, Member: true, DC: m.DC, Rack: m.Rack, Version: m.Details.Version}, needed)
			delete(others, m.addr)
		}
		for _, name := range c.joining {
			r.add(Note, "membership", name, "The cluster lists it without tokens or without an address, so no calls go to it.",
				"Nothing, if nodetool status shows it joining. Otherwise it is left over from a node that is gone: remove its row from system.peers_v2.")
		}
	}
	for _, addr := range slices.Sorted(maps.Keys(others)) {
		r.judgeNode(s, Node{Address: addr}, s.cluster == nil || s.cfg.ContactsOnly)
	}
	if len(s.exams) >= maxExams {
		r.add(Warning, "membership", "the cluster", fmt.Sprintf("Only %d addresses were examined.", maxExams), "Run doctor for one datacenter at a time.")
	}
	if s.cfg.TLS != nil && len(s.cfg.TLS.Certificates) > 0 {
		r.judgeExpiry("the client certificate", s.cfg.TLS.Certificates[0].Leaf, "Renew the file that cert names in the URL.")
	}
	r.judgeAgreement()
}

// judgeNode adds n to the report. needed says that the application depends on this address.
func (r *Report) judgeNode(s *survey, n Node, needed bool) {
	defer func() { r.Nodes = append(r.Nodes, n) }()
	e := s.exams[n.Address]
	if e == nil {
		n.State = stateNotDialled
		return
	}
	certificate := e.certificate.Load()
	if certificate != nil {
		n.CertificateExpires = &certificate.NotAfter
	}
	if e.err != nil {
		f, severity := e.failure(s.cfg, n.Member), Fault
		if !needed {
			severity = Warning
			f.problem += " The application uses it only as a contact point, and another one works."
			f.cure += " Or take it out of the URL."
		}
		n.State = f.state
		r.add(severity, f.check, n.Address, f.problem, f.cure)
		return
	}

	local := e.conn.Local
	if s.cluster != nil && local.Cluster != s.cluster.name {
		n.State = stateForeign
		r.add(Fault, "membership", n.Address, fmt.Sprintf("It belongs to cluster %q, and other nodes to %q.", local.Cluster, s.cluster.name),
			"Keep only the hosts of one cluster in the URL, and check what their names resolve to.")
		return
	}
	n.State, n.DC, n.Rack, n.Version, n.Schema = stateUp, local.DC, local.Rack, local.Details.Version, e.schema
	n.RoundTripSeconds = seconds(e.roundTrip)
	if s.cluster == nil {
		r.add(Fault, "membership", n.Address, sentence("It did not list the cluster's nodes and keyspaces: "+cause(e.listErr)),
			"Let the role read system.peers_v2 and system_schema.keyspaces, or look in the node's log for overload.")
	} else if n.DC == s.cluster.localDC && e.roundTrip > slowRoundTrip {
		r.add(Warning, "latency", n.Address, fmt.Sprintf("A round trip to it takes over %v, and every call pays that.", slowRoundTrip),
			"Check that dc in the URL is the nearest datacenter, and look for overload with nodetool tpstats.")
	}
	r.judgeExpiry(n.Address, certificate, "Renew it, and run nodetool reloadssl on the node.")
	if e.clockErr != nil {
		r.add(Note, "clock", n.Address, sentence("Its clock could not be read: "+cause(e.clockErr)), "Check on the node that NTP keeps its clock.")
		return
	}
	n.ClockSkewSeconds = seconds(e.skew.Round(time.Millisecond))
	if e.skew.Abs()-e.skewDoubt > maxSkew {
		r.add(Warning, "clock", n.Address,
			fmt.Sprintf("Its clock is over %v from this machine's. The write with the latest timestamp wins, so a newer write can lose to an older one.", maxSkew),
			"Run NTP on the nodes and on the application's machines. If every node is off by the same amount, it is this machine that is wrong.")
	}
}

func (r *Report) judgeExpiry(subject string, c *x509.Certificate, cure string) {
	if c == nil {
		return
	}
	// Certificates that last only days are renewed by a machine, and are always within the month.
	switch left := time.Until(c.NotAfter); {
	case left <= 0:
		r.add(Warning, "tls", subject, fmt.Sprintf("The certificate expired at %s.", minute(c.NotAfter)), cure)
	case left < min(renewWithin, c.NotAfter.Sub(c.NotBefore)/3):
		r.add(Warning, "tls", subject, fmt.Sprintf("The certificate %q expires at %s, and new connections will then fail.", c.Subject.CommonName, minute(c.NotAfter)), cure)
	}
}

// judgeAgreement compares what the nodes say of themselves. What peers say of a dead node is stale.
func (r *Report) judgeAgreement() {
	schemas, versions := make(map[string]int), make(map[string]bool)
	for _, n := range r.Nodes {
		if n.State == stateUp && n.Schema != "" {
			schemas[n.Schema]++
			versions[n.Version] = true
		}
	}
	if len(versions) > 1 {
		r.add(Note, "version", "the cluster", fmt.Sprintf("Its nodes run the versions %q.", slices.Sorted(maps.Keys(versions))),
			"Finish the upgrade, and change no schema until then.")
	}
	if len(schemas) < 2 {
		return
	}
	usual := slices.MaxFunc(slices.Sorted(maps.Keys(schemas)), func(a, b string) int { return schemas[a] - schemas[b] })
	for _, n := range r.Nodes {
		if n.State == stateUp && n.Schema != "" && n.Schema != usual {
			r.add(Warning, "schema", n.Address,
				fmt.Sprintf("Its schema differs from that of %s, so a statement may work on some nodes and fail on others.", cli.Count(schemas[usual], "other node")),
				"This is normal for a few seconds after a change. If it lasts, run nodetool describecluster, and restart the nodes that are behind.")
		}
	}
}

func seconds(d time.Duration) *float64 { return new(float64(d.Microseconds()) / 1e6) }

func minute(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }
