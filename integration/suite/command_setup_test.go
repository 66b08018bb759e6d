package suite

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/repo"
)

// doctorLimit is the time within which doctor promises to end.
const doctorLimit = 15 * time.Second

// commandLine is the path of a cqlguard binary.
type commandLine string

func buildCommand(t *testing.T) commandLine {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "cqlguard")
	_, err := repo.Build(t.Context(), repo.Command, binary)
	must(t, err)
	return commandLine(binary)
}

// run checks the exit code, and returns what was printed.
func (c commandLine) run(t *testing.T, url string, code int, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errOut bytes.Buffer
	cmd := exec.CommandContext(t.Context(), string(c), args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "CASSANDRA_URL="+url), &out, &errOut
	err := cmd.Run()
	if cmd.ProcessState.ExitCode() != code {
		t.Fatalf("cqlguard %s ended with %v, want exit code %d:\n%s%s", args[0], err, code, &out, &errOut)
	}
	if all := out.String() + errOut.String(); strings.Contains(all, cluster.Password) {
		t.Errorf("the password was printed:\n%s", all)
	}
	return out.String(), errOut.String()
}

type diagnosis struct {
	Nodes []struct {
		Address, State, Version string
		ClockSkew               *float64 `json:"clock_skew_seconds"`
	}
	Keyspace struct {
		DCs []struct {
			Name, Quorum string
			CanLose      int `json:"can_lose"`
		}
	}
	Findings []diagnosed
}

type diagnosed struct {
	Severity, Check, Problem, Cure string
	Subjects                       []string
}

func (c commandLine) doctor(t *testing.T, url string, code int) (d diagnosis) {
	t.Helper()
	began := time.Now()
	out, _ := c.run(t, url, code, "doctor", "--json")
	took := time.Since(began)
	if t.Logf("doctor took %v", took.Round(time.Millisecond)); took > doctorLimit {
		t.Errorf("that is over %v", doctorLimit)
	}
	must(t, json.Unmarshal([]byte(out), &d))
	return d
}

// want checks for a finding, such as "fault reach", about subject that holds each phrase.
func (d diagnosis) want(t *testing.T, kind, subject string, phrases ...string) {
	t.Helper()
	i := slices.IndexFunc(d.Findings, func(f diagnosed) bool {
		return f.Severity+" "+f.Check == kind && slices.Contains(f.Subjects, subject)
	})
	if i < 0 {
		t.Fatalf("no %s for %s in %+v", kind, subject, d.Findings)
	}
	t.Logf("%s: %s %s", kind, d.Findings[i].Problem, d.Findings[i].Cure)
	wantPhrases(t, d.Findings[i].Problem+d.Findings[i].Cure, phrases...)
}

func (d diagnosis) wantQuorum(t *testing.T, name, quorum string, canLose int) {
	t.Helper()
	for _, dc := range d.Keyspace.DCs {
		if dc.Name == name && dc.Quorum == quorum && dc.CanLose == canLose {
			return
		}
	}
	t.Errorf("got %+v, want quorum %q in %s with %d to lose; findings: %+v", d.Keyspace.DCs, quorum, name, canLose, d.Findings)
}

func wantPhrases(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from:\n%s", phrase, text)
		}
	}
}
