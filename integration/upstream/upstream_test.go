// Package upstream runs gocql's own integration tests against compat/gocql on real
// Cassandra, with gocql as the control. They come from the module cache at run time.
package upstream

import (
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/cluster"
)

const (
	gocqlPath  = "github.com/gocql/gocql"
	compatPath = "github.com/cqlguard/cqlguard/compat/gocql"

	// Fewer than these mean that the selection or the node is broken, and that little is proved.
	minSelected      = 75
	minPassesOfGocql = 70

	// dialsAPeer plants a link-local address for the driver to dial. No other test leaves loopback.
	dialsAPeer = "TestInvalidPeerEntry"
)

func TestGocqlsOwnTests(t *testing.T) {
	s := loadSuite(t, dialsAPeer)
	if len(s.selected) < minSelected {
		t.Fatalf("only %d of %d tests were selected", len(s.selected), len(s.all))
	}
	section, listed := readGuide(t)
	control, compat := s.build(t, gocqlPath), s.build(t, compatPath)

	node := startNode(t)
	flags := []string{
		"-cluster=" + node.Hosts()[0], "-refusing=" + refusingAddress(t),
		"-proto=4", "-gocql.cversion=" + node.Version(), "-gocql.timeout=60s",
	}
	began := time.Now()
	theirs := run(t, control, s.selected, flags...)
	t.Logf("gocql took %v", time.Since(began).Round(time.Second))
	began = time.Now()
	ours := run(t, compat, s.selected, flags...)
	t.Logf("compat/gocql took %v", time.Since(began).Round(time.Second))

	theirPasses, ourPasses := 0, 0
	for _, name := range s.selected {
		if theirs[name].verdict != passed {
			t.Logf("%s is %s for gocql, and %s for compat/gocql:\n%s", name, theirs[name].verdict, ours[name].verdict, theirs[name].output)
			continue
		}
		theirPasses++
		switch {
		case ours[name].verdict == passed:
			ourPasses++
		case listed[name]:
			t.Logf("%s fails, as the guide says:\n%s", name, ours[name].output)
			delete(listed, name)
		default:
			t.Errorf("%s passes for gocql alone:\n%s", name, ours[name].output)
		}
	}
	for name := range listed {
		t.Errorf("the guide lists %s, but its result is %q for gocql and %q for compat/gocql", name, theirs[name].verdict, ours[name].verdict)
	}
	t.Logf("%d tests, %d selected, %d pass for gocql, %d of those for compat/gocql", len(s.all), len(s.selected), theirPasses, ourPasses)
	if theirPasses < minPassesOfGocql {
		t.Errorf("only %d tests pass for gocql", theirPasses)
	}
	if counts := fmt.Sprintf("Of its %d tests, %d ", len(s.all), len(s.selected)); !strings.Contains(section, counts) {
		t.Errorf("the guide does not say %q", counts)
	}
}

// readGuide returns the guide's section on these tests, and the tests in its table.
func readGuide(t *testing.T) (section string, listed map[string]bool) {
	t.Helper()
	guide, err := os.ReadFile("../../docs/from-gocql.md")
	must(t, err)
	_, section, _ = strings.Cut(string(guide), "\n## gocql's own tests\n")
	section, _, _ = strings.Cut(section, "\n## ")
	listed = map[string]bool{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(Test\\w+)` \\|").FindAllStringSubmatch(section, -1) {
		listed[row[1]] = true
	}
	return section, listed
}

// startNode has the settings under which gocql runs these tests itself.
func startNode(t *testing.T) *cluster.Cluster {
	t.Helper()
	t.Setenv("JAVA_TOOL_OPTIONS", os.Getenv("JAVA_TOOL_OPTIONS")+" -Dcassandra.test.fail_writes_ks=test"+
		" -Dcassandra.custom_query_handler_class=org.apache.cassandra.cql3.CustomPayloadMirroringQueryHandler")
	node, err := cluster.Start(t.Context(), cluster.Options{
		DCs: []cluster.DC{{Name: "datacenter1", Nodes: 1}}, HeapMiB: 768,
		YAML: map[string]string{"user_defined_functions_enabled": "true", "materialized_views_enabled": "true"},
	})
	must(t, err)
	t.Cleanup(func() { must(t, node.Close()) })
	return node
}

func refusingAddress(t *testing.T) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	must(t, listener.Close())
	return listener.Addr().String()
}
