package doctor

import (
	"cmp"
	"slices"
	"time"
)

// Severity says what a finding means for the application.
type Severity string

// The severities.
const (
	Fault   Severity = "fault"   // something is broken now
	Warning Severity = "warning" // something is likely to break
	Note    Severity = "note"    // worth knowing, or could not be checked
)

// Report is all that doctor found. Scripts read it as JSON, so its names stay.
type Report struct {
	OK       bool      `json:"ok"` // no finding is a fault
	Cluster  string    `json:"cluster,omitempty"`
	Nodes    []Node    `json:"nodes"`
	Keyspace *Keyspace `json:"keyspace,omitempty"`
	Findings []Finding `json:"findings"`
}

// Node is a member of the cluster, or a contact point that is not a member's address.
type Node struct {
	Address            string     `json:"address"`
	Member             bool       `json:"member"`
	DC                 string     `json:"dc,omitempty"`
	Rack               string     `json:"rack,omitempty"`
	State              string     `json:"state"`
	Version            string     `json:"version,omitempty"`
	Schema             string     `json:"schema,omitempty"`
	RoundTripSeconds   *float64   `json:"round_trip_seconds,omitempty"`
	ClockSkewSeconds   *float64   `json:"clock_skew_seconds,omitempty"` // ahead of this machine
	CertificateExpires *time.Time `json:"certificate_expires,omitempty"`
}

// Keyspace is the one in the URL.
type Keyspace struct {
	Name        string       `json:"name"`
	Replication string       `json:"replication"`
	DCs         []Datacenter `json:"dcs"`
}

// Datacenter is the keyspace's part in one.
type Datacenter struct {
	Name     string `json:"name"`
	Use      string `json:"use"` // local, failover or unused
	Replicas int    `json:"replicas"`
	Racks    []Rack `json:"racks"`
	Quorum   string `json:"quorum"`
	// CanLose is how many more nodes may fail, whichever they are, with a quorum left for every key.
	CanLose *int `json:"can_lose,omitempty"`
}

// The values of Datacenter.Quorum.
const (
	quorumHolds     = "holds"
	quorumMissing   = "missing"
	quorumUnknown   = "unknown"
	quorumUnchecked = "not checked"
)

// Rack is the keyspace's part in one.
type Rack struct {
	Name     string `json:"name"`
	Nodes    int    `json:"nodes"`
	Replicas *int   `json:"replicas,omitempty"` // the most that it has of any key, if they were counted
}

// Finding is one thing that is wrong, with all the subjects of which it is true.
type Finding struct {
	Severity Severity `json:"severity"`
	Check    string   `json:"check"`
	Subjects []string `json:"subjects"`
	Problem  string   `json:"problem"`
	Cure     string   `json:"cure"`
}

func (r *Report) add(severity Severity, check, subject, problem, cure string) {
	for i, f := range r.Findings {
		if f.Severity == severity && f.Problem == problem && f.Cure == cure {
			r.Findings[i].Subjects = append(r.Findings[i].Subjects, subject)
			return
		}
	}
	r.Findings = append(r.Findings, Finding{severity, check, []string{subject}, problem, cure})
}

func (r *Report) count(severity Severity) (n int) {
	for _, f := range r.Findings {
		if f.Severity == severity {
			n++
		}
	}
	return n
}

func (r *Report) conclude() {
	order := []Severity{Fault, Warning, Note}
	slices.SortStableFunc(r.Findings, func(a, b Finding) int {
		return cmp.Compare(slices.Index(order, a.Severity), slices.Index(order, b.Severity))
	})
	r.OK = r.count(Fault) == 0
}
