package session

import (
	"fmt"
	"strings"

	"github.com/cqlguard/cqlguard/internal/driver"
)

// Consistency is how many replicas must answer. Zero stands for the default.
type Consistency uint8

// The levels, which Cassandra spells as [Consistency.String] does.
const (
	LocalQuorum   Consistency = iota + 1 // LOCAL_QUORUM, the default
	LocalOne                             // LOCAL_ONE
	Quorum                               // QUORUM
	EachQuorum                           // EACH_QUORUM
	OneReplica                           // ONE
	TwoReplicas                          // TWO
	ThreeReplicas                        // THREE
	AllReplicas                          // ALL
	AnyNode                              // ANY: for writes, which a hint alone may satisfy
	LocalSerial                          // LOCAL_SERIAL: for conditions, and reads that must see them
	Serial                               // SERIAL: the same across datacenters
)

func (c Consistency) describe() (name string, wire driver.Consistency) {
	levels := [...]struct {
		name string
		wire driver.Consistency
	}{
		LocalQuorum:   {"LOCAL_QUORUM", driver.LocalQuorum},
		LocalOne:      {"LOCAL_ONE", driver.LocalOne},
		Quorum:        {"QUORUM", driver.Quorum},
		EachQuorum:    {"EACH_QUORUM", driver.EachQuorum},
		OneReplica:    {"ONE", driver.One},
		TwoReplicas:   {"TWO", driver.Two},
		ThreeReplicas: {"THREE", driver.Three},
		AllReplicas:   {"ALL", driver.All},
		AnyNode:       {"ANY", driver.Any},
		LocalSerial:   {"LOCAL_SERIAL", driver.LocalSerial},
		Serial:        {"SERIAL", driver.Serial},
	}
	return levels[c].name, levels[c].wire
}

func (c Consistency) wire() driver.Consistency {
	_, wire := c.describe()
	return wire
}

func (c Consistency) known() bool  { return c <= Serial }
func (c Consistency) serial() bool { return c == Serial || c == LocalSerial }

// local reports whether the level can be met inside one datacenter with a node down.
func (c Consistency) local() bool { return c == LocalQuorum || c == LocalOne || c == OneReplica }

// String returns the level's name in CQL, or "" for zero.
func (c Consistency) String() string {
	if !c.known() {
		return fmt.Sprintf("Consistency(%d)", uint8(c))
	}
	name, _ := c.describe()
	return name
}

// MarshalText implements [encoding.TextMarshaler].
func (c Consistency) MarshalText() ([]byte, error) {
	if !c.known() {
		return nil, fmt.Errorf("%v is no level: use one of this package's constants", c)
	}
	return []byte(c.String()), nil
}

// UnmarshalText reads a level's name in CQL, in any case and with its words
// joined in any way: LOCAL_ONE, local-one or LocalOne.
func (c *Consistency) UnmarshalText(text []byte) error {
	typed := strings.TrimSpace(string(text))
	if typed == "" {
		*c = 0
		return nil
	}
	var names []string
	joined := strings.NewReplacer("_", "", "-", "", " ", "").Replace
	for level := LocalQuorum; level.known(); level++ {
		if strings.EqualFold(joined(level.String()), joined(typed)) {
			*c = level
			return nil
		}
		names = append(names, level.String())
	}
	return fmt.Errorf("unknown consistency %q: use one of %s", text, strings.Join(names, ", "))
}
