//go:build linux

package health_test

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/health"
	"github.com/cqlguard/cqlguard/internal/testutil"
)

// failWrites makes this process's writes to files fail, as on a full disk, while during runs.
func failWrites(t *testing.T, during func()) {
	var limit syscall.Rlimit
	testutil.Must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	testutil.Must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Max: limit.Max}))
	defer func() { testutil.Must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit)) }()
	during()
}

func TestAFullDiskOnlyDegrades(t *testing.T) {
	// The limit would also break the log that go test keeps, so it needs a process of its own.
	const inChild = "CQLGUARD_FULL_DISK_TEST"
	if os.Getenv(inChild) == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), inChild+"=1")
		if output, err := child.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return
	}
	for _, stay := range []bool{false, true} {
		testutil.Bubble(t, func(t *testing.T) {
			g, dir := startGroup(t, 2, health.Config{StayInRotation: stay})
			var verdict health.Verdict
			var newErr error
			g[0].changes()
			failWrites(t, func() {
				time.Sleep(10 * time.Second)
				verdict = g[0].Verdict()
				_, newErr = health.New(g[0].session, health.Config{Group: dir})
			})
			testutil.Equal(t, "the verdict", verdict.String(), "degraded: its group's directory cannot be used")
			testutil.Equal(t, "the number of changes", len(g[0].changes()), 1)
			testutil.Equal(t, "New failed", newErr != nil, true)

			time.Sleep(time.Second)
			files, err := os.ReadDir(dir)
			testutil.Must(t, err)
			testutil.Equal(t, "files", len(files), len(g))
			g[1].cut()
			within(t, 5*time.Second, "unready", g.unready)
		})
	}
}
