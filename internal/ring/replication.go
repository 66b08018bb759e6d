package ring

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	simpleStrategy  = "SimpleStrategy"
	networkStrategy = "NetworkTopologyStrategy"
	factorOption    = "replication_factor"
)

// Replication is how a keyspace places its replicas. The zero value is an unknown strategy.
type Replication struct {
	class string
	// factors is nil for an unknown strategy. SimpleStrategy's one factor is under factorOption.
	factors map[string]int
}

// ParseReplication reads the replication column of system_schema.keyspaces.
// Another class than the two standard ones, or a factor that is no number, gives an unknown strategy.
func ParseReplication(options map[string]string) Replication {
	r := Replication{class: strings.TrimPrefix(options["class"], "org.apache.cassandra.locator.")}
	if r.class != simpleStrategy && r.class != networkStrategy {
		return r
	}
	factors := make(map[string]int)
	for name, value := range options {
		// The server has already expanded NetworkTopologyStrategy's replication_factor into DCs.
		if name == "class" || (name == factorOption) != (r.class == simpleStrategy) {
			continue
		}
		all, _, _ := strings.Cut(value, "/") // "3/1" is three replicas, one of them transient
		n, err := strconv.Atoi(strings.TrimSpace(all))
		if err != nil || n < 0 {
			return r
		}
		if n > 0 {
			factors[name] = n
		}
	}
	r.factors = factors
	return r
}

// Factor returns the number of replicas in a DC. Only NetworkTopologyStrategy fixes that number.
func (r Replication) Factor(dc string) (n int, known bool) {
	if r.class != networkStrategy || r.factors == nil {
		return 0, false
	}
	return r.factors[dc], true
}

// AllowsLocalQuorum reports whether a DC with local of the cluster's total nodes has a quorum for
// every key while all are up. It is true for an unknown strategy.
func (r Replication) AllowsLocalQuorum(dc string, local, total int) bool {
	switch {
	case r.factors == nil:
		return true
	case r.class == simpleStrategy: // which may put a key's replicas in any DC
		return local == total && local > r.factors[factorOption]/2
	default:
		return r.factors[dc] > 0 && local > r.factors[dc]/2
	}
}

// String returns a form such as "NetworkTopologyStrategy {DFW: 3, ORD: 3}", which is the same for
// equal replications. It leaves out DCs that hold no replicas.
func (r Replication) String() string {
	if r.factors == nil {
		return cmp.Or(r.class, "an unknown strategy")
	}
	var factors []string
	for _, name := range slices.Sorted(maps.Keys(r.factors)) {
		factors = append(factors, fmt.Sprintf("%s: %d", name, r.factors[name]))
	}
	return fmt.Sprintf("%s {%s}", r.class, strings.Join(factors, ", "))
}

// SimpleFactor returns the number of replicas in the whole cluster. Only SimpleStrategy has one.
func (r Replication) SimpleFactor() (n int, known bool) {
	if r.class != simpleStrategy || r.factors == nil {
		return 0, false
	}
	return r.factors[factorOption], true
}
