package cluster

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/child"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestBadOptionsNameTheCause(t *testing.T) {
	for want, options := range map[string]Options{
		"5.0 or 4.1":   {Version: "3.11.17"},
		"HeapMiB":      {HeapMiB: 1},
		"VNodes":       {VNodes: -1},
		"DC name":      {DCs: []DC{{"../up", 1}}},
		"has 0 nodes":  {DCs: []DC{{"ORD", 0}}},
		"listed twice": {DCs: []DC{{"ORD", 1}, {"ORD", 1}}},
	} {
		if _, err := options.resolved(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

// installStandIn gives home a java that only tells its version.
func installStandIn(t *testing.T, home, version string) {
	must(t, os.MkdirAll(filepath.Join(home, "bin"), 0o755))
	script := fmt.Appendf(nil, "#!/bin/sh\necho 'openjdk version %q' >&2\n", version)
	must(t, os.WriteFile(filepath.Join(home, "bin", "java"), script, 0o755))
}

func TestJavaIsFoundInTheCache(t *testing.T) {
	cache := t.TempDir()
	t.Setenv("XDG_CACHE_HOME", cache)
	t.Setenv("JAVA_HOME", "")
	installStandIn(t, filepath.Join(cache, "cqlguard", "jdk-11"), "11.0.27")
	_, err := findJava(t.Context(), "4.1.10")
	must(t, err)
}

func TestJavaMustFitCassandra(t *testing.T) {
	for _, test := range []struct {
		java, cassandra string
		fits            bool
	}{
		{"17.0.15", "5.0.9", true},
		{"11.0.27", "4.1.10", true},
		{"17.0.15", "4.1.10", false},
		{"21", "5.0.9", false},
		{"1.8.0_452", "5.0.9", false},
	} {
		home := t.TempDir()
		t.Setenv("JAVA_HOME", home)
		installStandIn(t, home, test.java)
		if _, err := findJava(t.Context(), test.cassandra); (err == nil) != test.fits {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}

func TestEvenTokens(t *testing.T) {
	got := []string{evenToken(1, 1, 3), evenToken(1, 2, 3), evenToken(2, 3, 3)}
	if want := "[-9223372036854775807 -3074457345618258602 3074457345618258604]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOneClusterAtATime(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	first, err := claimWorkspace()
	must(t, err)
	if err := Sweep(); !errors.Is(err, ErrBusy) || !strings.Contains(err.Error(), "make cluster-down") {
		t.Errorf("a second claim gave %v, want ErrBusy and its fix", err)
	}
	must(t, first.release())

	must(t, os.Mkdir(first.dir, 0o755)) // as a power cut would leave it
	must(t, Sweep())
	if _, err := os.Stat(first.dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the stale directory is still there: %v", err)
	}
}

// The test runs itself as the owner of a workspace and of a paused stand-in for
// a node, and kills that owner.
func TestNothingOutlivesAKilledOwner(t *testing.T) {
	if os.Getenv("CQLGUARD_TEST_OWNER") != "" {
		w, err := claimWorkspace()
		must(t, err)
		// It ignores the SIGHUP that a paused orphan gets, so only Pdeathsig ends it.
		node := exec.Command("/bin/sh", "-c", `trap '' HUP; echo "$0"; kill -STOP $$; exec sleep 60`, w.dir)
		node.Stdout = os.Stdout
		p, err := child.Spawn(node)
		must(t, err)
		<-p.Exited()
		must(t, w.release())
		return
	}

	output, input, err := os.Pipe()
	must(t, err)
	defer output.Close()
	must(t, output.SetReadDeadline(time.Now().Add(20*time.Second)))
	owner := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	owner.Env = append(os.Environ(), "CQLGUARD_TEST_OWNER=1", "XDG_CACHE_HOME="+t.TempDir())
	owner.Stdout = input
	must(t, owner.Start())
	input.Close()
	line, err := bufio.NewReader(output).ReadString('\n')
	must(t, err)
	dir := strings.TrimSpace(line)
	_, err = os.Stat(dir)
	must(t, err)

	must(t, owner.Process.Signal(syscall.SIGKILL))
	_ = owner.Wait() // reports the kill
	if _, err := io.Copy(io.Discard, output); err != nil {
		t.Errorf("the node outlived its owner, and holds its output open: %v", err)
	}
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		if _, err := os.Stat(dir); errors.Is(err, os.ErrNotExist) {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s outlived its owner", dir)
		}
	}
}
