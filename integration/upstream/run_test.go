package upstream

import (
	"bytes"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	passed  = "PASS"
	failed  = "FAIL"
	skipped = "SKIP"
)

type result struct{ verdict, output string }

// run runs the named tests in as few processes as it can, since each one makes the keyspace
// anew. A test that ends its process has failed, and the rest go on in the next.
func run(t *testing.T, program string, names []string, flags ...string) map[string]result {
	t.Helper()
	results := map[string]result{}
	for left := slices.Clone(names); len(left) > 0; {
		args := append([]string{"-test.v", "-test.timeout=10m", "-test.run=^(" + strings.Join(left, "|") + ")$"}, flags...)
		out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
		before := len(left)
		for name, r := range parseResults(string(out)) {
			results[name] = r
			left = slices.DeleteFunc(left, func(other string) bool { return other == name })
		}
		if len(left) == before {
			t.Fatalf("none of %v ran: %v\n%s", left, err, out)
		}
	}
	return results
}

func parseResults(out string) map[string]result {
	results := map[string]result{}
	starts := regexp.MustCompile(`(?m)^=== RUN +(\w+)$`).FindAllStringSubmatchIndex(out, -1)
	for _, start := range slices.Backward(starts) {
		name, r := out[start[2]:start[3]], result{verdict: failed, output: out[start[0]:]}
		for _, verdict := range []string{passed, skipped} {
			if strings.Contains(r.output, "--- "+verdict+": "+name+" (") {
				r.verdict = verdict
			}
		}
		results[name], out = r, out[:start[0]]
	}
	return results
}

// goCommand runs in this module, whose requirements so apply to files outside it too.
func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	var complaints bytes.Buffer
	command := exec.CommandContext(t.Context(), "go", args...)
	command.Stderr = &complaints
	out, err := command.Output()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", args[0], err, &complaints)
	}
	return strings.TrimSpace(string(out))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
