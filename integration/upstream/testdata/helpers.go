package gocql

// This file is compiled with gocql's tests, in place of the internals that their set-up uses.

import (
	"context"
	"flag"
	"fmt"
	"io"
	"slices"
	"sync"

	. "github.com/gocql/gocql"
)

const (
	protoVersion1 = iota + 1
	protoVersion2
	protoVersion3
	protoVersion4
	protoVersion5
)

var flagRefusing = flag.String("refusing", "", "a loopback address that refuses connections")

func protoVersionOf(any) int { return protoVersion4 }

func awaitSchemaAgreement(s *Session) error {
	return s.AwaitSchemaAgreement(context.Background())
}

type traceWriter struct {
	session *Session
	w       io.Writer
	mu      sync.Mutex
}

func (t *traceWriter) Trace(id []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	NewTraceWriter(t.session, t.w).Trace(id)
}

type cassVersion struct{ Major, Minor, Patch int }

func (v cassVersion) String() string { return fmt.Sprintf("%d.%d.%d", v.Major, v.Minor, v.Patch) }

func (v *cassVersion) Set(text string) error {
	_, err := fmt.Sscanf(text, "%d.%d.%d", &v.Major, &v.Minor, &v.Patch)
	return err
}

func (v cassVersion) Before(major, minor, patch int) bool {
	return slices.Compare([]int{v.Major, v.Minor, v.Patch}, []int{major, minor, patch}) < 0
}

func (v cassVersion) AtLeast(major, minor, patch int) bool { return !v.Before(major, minor, patch) }
