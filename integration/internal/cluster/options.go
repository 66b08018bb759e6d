package cluster

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"time"
)

const (
	defaultVersion = "5.0.9"
	// maxIndex bounds DC and node numbers, which become parts of addresses
	// and JMX ports.
	maxIndex = 99
)

// DC is a datacenter to start.
type DC struct {
	Name  string
	Nodes int
}

// Options describes a cluster. The zero value is three nodes in DC "ORD".
type Options struct {
	// DCs lists the datacenters. Clients reach node N of the Dth one at
	// 127.0.D.N:9042, counting both from 1.
	DCs []DC
	// Version is a 5.0 or 4.1 release of Cassandra. Default: $CASSANDRA_VERSION,
	// or else 5.0.9.
	Version string
	// VNodes gives each node this many random tokens. Default: one token each,
	// evenly spaced.
	VNodes int
	// HeapMiB is each node's Java heap. Default: 384.
	HeapMiB int
	// YAML adds or replaces top-level keys of cassandra.yaml. Values are YAML.
	YAML map[string]string
	// ReadDelay makes a replica sleep this long, in whole milliseconds, for each partition
	// and each row that it reads outside the system keyspaces, as if its disk were slow.
	ReadDelay time.Duration
	// Auth requires a login. User and Password name a ready superuser.
	Auth bool
	// TLS, if set, makes the nodes refuse plain connections.
	TLS *TLS
	// QuickFailureDetection makes peers mark a dead or paused node DOWN after
	// 5 to 10 seconds rather than about 20.
	QuickFailureDetection bool
	// Progress receives a line for each slow step. Default: os.Stderr.
	Progress io.Writer
}

// TLS chooses how nodes and clients prove who they are.
type TLS struct {
	// RequireClientCert refuses clients without a certificate from the CA.
	RequireClientCert bool
	// DNSName, if set, is the only name in the nodes' certificates. Default:
	// each certificate holds its node's IP addresses.
	DNSName string
}

var (
	versionPattern = regexp.MustCompile(`^(5\.0|4\.1)\.\d+$`)
	namePattern    = regexp.MustCompile(`^[A-Za-z0-9][\w-]*$`)
)

// resolved checks o and fills in its defaults.
func (o Options) resolved() (Options, error) {
	o.Version = cmp.Or(o.Version, os.Getenv("CASSANDRA_VERSION"), defaultVersion)
	o.HeapMiB = cmp.Or(o.HeapMiB, 384)
	if o.Progress == nil {
		o.Progress = os.Stderr
	}
	if len(o.DCs) == 0 {
		o.DCs = []DC{{Name: "ORD", Nodes: 3}}
	}
	switch {
	case !versionPattern.MatchString(o.Version):
		return o, fmt.Errorf("cannot run Cassandra %q: set CASSANDRA_VERSION or Options.Version to a 5.0 or 4.1 release such as %s", o.Version, defaultVersion)
	case o.HeapMiB < 256:
		return o, fmt.Errorf("HeapMiB is %d: a node needs 256 or more", o.HeapMiB)
	case o.VNodes < 0:
		return o, fmt.Errorf("VNodes is %d: want 0 or more", o.VNodes)
	case len(o.DCs) > maxIndex:
		return o, fmt.Errorf("%d DCs: want at most %d", len(o.DCs), maxIndex)
	}
	for i, dc := range o.DCs {
		switch {
		case !namePattern.MatchString(dc.Name):
			return o, fmt.Errorf("DC name %q: want letters, digits, _ and -", dc.Name)
		case dc.Nodes < 1 || dc.Nodes > maxIndex:
			return o, fmt.Errorf("DC %s has %d nodes: want 1 to %d", dc.Name, dc.Nodes, maxIndex)
		case slices.ContainsFunc(o.DCs[:i], func(earlier DC) bool { return earlier.Name == dc.Name }):
			return o, fmt.Errorf("DC %s is listed twice: give each its own name", dc.Name)
		}
	}
	return o, nil
}
