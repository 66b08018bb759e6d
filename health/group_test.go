//go:build unix

package health_test

import (
	"context"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/health"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
)

type siblings []*process

func startGroup(t *testing.T, size int, cfg health.Config) (g siblings, dir string) {
	cfg.Group = filepath.Join(t.TempDir(), "not yet made")
	for range size {
		g = append(g, start(t, cfg))
	}
	return g, cfg.Group
}

func (g siblings) ready() bool   { return !slices.ContainsFunc(g, (*process).unready) }
func (g siblings) unready() bool { return !slices.ContainsFunc(g, (*process).ready) }
func (g siblings) alive() bool {
	return !slices.ContainsFunc(g, func(p *process) bool { return !p.alive() })
}

// writeFrozenMember writes the record of a member that never reports again, in this
// release's format. Closing the file simulates that member's death.
func writeFrozenMember(t *testing.T, dir string) *os.File {
	const body = `{"pid":7,"state":"healthy","reason":"","excused":false,"troubled":false,"beat":1}`
	file, err := os.Create(filepath.Join(dir, "7-PLANTED.cqlguard-health"))
	testutil.Must(t, err)
	t.Cleanup(func() { file.Close() })
	testutil.Must(t, syscall.Flock(int(file.Fd()), syscall.LOCK_EX))
	_, err = fmt.Fprintf(file, "%08x %s", crc32.ChecksumIEEE([]byte(body)), body)
	testutil.Must(t, err)
	return file
}

func TestAGroupAnswersAsItsWorstMember(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		g, _ := startGroup(t, 3, health.Config{})
		time.Sleep(100 * time.Millisecond)
		g[1].cut()
		within(t, 5*time.Second, "unready", g.unready)
		testutil.Equal(t, "a well member's body", get(g[0].Ready()).Body.String(),
			"unhealthy: a sibling process: the database cannot be reached at quorum\n")
		g[1].heal()
		within(t, 15*time.Second, "ready", g.ready) // so members do not echo each other

		g[2].cluster.Nodes()[0].Stop()
		within(t, 5*time.Second, "degraded", func() bool { return g[0].Verdict().State == health.Degraded })
	})
}

func TestASiblingThatExitsDropsOut(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		g, dir := startGroup(t, 2, health.Config{})
		g[1].cut()
		within(t, 5*time.Second, "unready", g.unready)
		g[1].Close()
		within(t, time.Second, "ready", g[0].ready)
		g[0].Close()
		left, err := os.ReadDir(dir)
		testutil.Must(t, err)
		testutil.Equal(t, "files left", len(left), 0)
	})
}

func TestAFrozenSiblingIsUnhealthyUntilItIsKilled(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		g, dir := startGroup(t, 2, health.Config{StayInRotation: true}) // which earns it no grace period
		frozen := writeFrozenMember(t, dir)
		throughout(t, 2*time.Second, "ready", g.ready)
		within(t, 3*time.Second, "unready", g.unready)
		throughout(t, time.Minute, "unready but alive", func() bool { return g.unready() && g.alive() })
		testutil.Must(t, frozen.Close())
		within(t, time.Second, "ready", g.ready)
		if _, err := os.Stat(frozen.Name()); !os.IsNotExist(err) {
			t.Errorf("the dead member's file was not cleared away: %v", err)
		}
	})
}

func TestStartingAndDrainingSiblingsHaveGrace(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		g, dir := startGroup(t, 2, health.Config{})
		g = append(g, startDisconnected(t, health.Config{Group: dir}))
		throughout(t, 9500*time.Millisecond, "ready", g.ready)
		within(t, time.Second, "unready", g.unready)
		g[2].heal()
		within(t, 2*time.Second, "ready", g.ready)

		g[0].Drain()
		throughout(t, 9500*time.Millisecond, "ready", g.ready)
		within(t, 1500*time.Millisecond, "unready", g.unready)
		g[0].Close()
		g = g[1:]
		within(t, time.Second, "ready", g.ready)

		g[0].Drain()
		g[1].Drain()
		within(t, time.Second, "unready once all drain", g.unready)
		testutil.Equal(t, "the state", g[0].Verdict().State, health.Draining)
	})
}

func TestTornAndForeignFilesDoNoHarm(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		g, dir := startGroup(t, 2, health.Config{})
		own, err := filepath.Glob(filepath.Join(dir, "*"))
		testutil.Must(t, err)
		foreign := map[string]string{
			"empty.cqlguard-health": "", "notes.txt": "hello", "huge.cqlguard-health": string(make([]byte, 1<<20)),
			"torn.cqlguard-health": `00000000 {"pid":7,"state":"unhealthy"}`, "half.cqlguard-health": `1234abcd {"pid":7,"sta`,
		}
		for name, content := range foreign {
			testutil.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		}
		locked, err := os.Open(filepath.Join(dir, "torn.cqlguard-health"))
		testutil.Must(t, err)
		defer locked.Close()
		testutil.Must(t, syscall.Flock(int(locked.Fd()), syscall.LOCK_EX))
		testutil.Must(t, os.Mkdir(filepath.Join(dir, "folder.cqlguard-health"), 0o700))
		testutil.Must(t, syscall.Mkfifo(filepath.Join(dir, "pipe.cqlguard-health"), 0o600))
		testutil.Must(t, os.Symlink("pipe.cqlguard-health", filepath.Join(dir, "link.cqlguard-health")))
		testutil.Must(t, os.WriteFile(own[0], []byte("overwritten"), 0o600))

		throughout(t, 10*time.Second, "healthy", func() bool { return g[0].Verdict() == health.Verdict{State: health.Healthy} && g.ready() })
		for name := range foreign {
			_, err := os.Stat(filepath.Join(dir, name))
			testutil.Must(t, err)
		}
	})
}

func TestAGroupOutlivesItsDirectory(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		g, dir := startGroup(t, 2, health.Config{})
		time.Sleep(10 * time.Millisecond) // between ticks
		testutil.Must(t, os.RemoveAll(dir))
		testutil.Must(t, os.WriteFile(dir, nil, 0o600))
		time.Sleep(time.Second)
		testutil.Equal(t, "the verdict", g[0].Verdict().String(), "degraded: its group's directory cannot be used")
		testutil.Must(t, os.Remove(dir))
		g[1].cut()
		within(t, 5*time.Second, "unready", g.unready)
	})
}

func TestLivenessOutlastsAnOutageOfTheDatabase(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		g, _ := startGroup(t, 2, health.Config{Rise: 40 * time.Second})
		g = append(g, start(t, health.Config{}))
		for _, p := range g {
			p.cut()
		}
		within(t, 5*time.Second, "unready", g.unready)
		throughout(t, 5*time.Minute, "unready but alive", func() bool { return g.unready() && g.alive() })
		for _, p := range g {
			p.heal()
		}
		throughout(t, 45*time.Second, "alive", g.alive)
		testutil.Equal(t, "ready", g.ready(), true)
	})
}

func TestLivenessFailsForTheOneProcessThatARestartWouldHelp(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		g, dir := startGroup(t, 1, health.Config{})
		g = append(g, start(t, health.Config{Group: dir, Rise: time.Minute}))
		g[1].answer(fake.Unavailable(2, 1), anything)
		time.Sleep(20 * time.Second)
		g[1].heal() // so that what follows is another episode
		time.Sleep(3 * time.Second)
		g[1].answer(fake.Unavailable(2, 1), anything)
		throughout(t, 30*time.Second, "alive", g.alive)
		within(t, 5*time.Second, "dead", func() bool { return !g[1].alive() })
		testutil.Equal(t, "the well sibling is alive", g[0].alive(), true)
		g[1].heal()
		within(t, 3*time.Second, "alive", g.alive)
		throughout(t, 50*time.Second, "alive while it waits to rise", func() bool { return g.alive() && g.unready() })
	})
}

func TestStayInRotationOnlyWhenNoMemberIsHealthy(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		g, dir := startGroup(t, 2, health.Config{StayInRotation: true})
		g = append(g, start(t, health.Config{Group: dir, StayInRotation: true, Rise: 20 * time.Second}))
		for _, p := range g {
			p.cut()
			throughout(t, 300*time.Millisecond, "ready", g.ready)
		}
		g = append(g, startDisconnected(t, health.Config{Group: dir, StayInRotation: true})) // as when one is recycled
		throughout(t, 20*time.Second, "ready", g.ready)
		testutil.Equal(t, "the verdict", g[0].Verdict().String(), "degraded: the database cannot be reached at quorum")
		for _, p := range g {
			p.heal()
		}
		throughout(t, 30*time.Second, "ready", g.ready)
		g[0].cut()
		within(t, 5*time.Second, "unready", g.unready)
	})
}

func TestAProcessThatCannotStartBesideAHealthyOneIsRestarted(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		_, dir := startGroup(t, 1, health.Config{})
		time.Sleep(5 * time.Second)
		p := startDisconnected(t, health.Config{Group: dir, RestartAfter: 15 * time.Second})
		throughout(t, 14*time.Second, "alive", p.alive)
		within(t, 2*time.Second, "dead", func() bool { return !p.alive() })
	})
}

func TestDrainingGivesNoGraceToAnUnhealthyMember(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		g, _ := startGroup(t, 2, health.Config{})
		g[0].cut()
		within(t, 5*time.Second, "unready", g.unready)
		g[0].Drain()
		throughout(t, 5*time.Second, "unready", g.unready)
	})
}

func TestAnIdleSiblingIsNoProofThatCallsCanSucceed(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		g, _ := startGroup(t, 2, health.Config{StayInRotation: true})
		g[0].answer(fake.Overloaded(), isCall)
		g[0].load(20)
		throughout(t, 40*time.Second, "ready and alive", func() bool { return g.ready() && g.alive() })
	})
}

func TestAProcessThatKeepsRelapsingAloneIsRestarted(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		g, _ := startGroup(t, 2, health.Config{StayInRotation: true})
		g[0].answer(fake.ServerError("boom"), isCall)
		for _, p := range g {
			p.repeat(20, func(ctx context.Context, n int) {
				if p.Verdict().Ready() { // as a balancer would have it
					p.call(ctx, n)
				}
			})
		}
		for _, out := range []time.Duration{4, 9, 19} {
			within(t, 8*time.Second, "unready", g.unready)
			throughout(t, out*time.Second, "unready but alive", func() bool { return g.unready() && g.alive() })
			within(t, 2*time.Second, "ready", g.ready)
		}
		within(t, 8*time.Second, "dead", func() bool { return !g[0].alive() })
		throughout(t, 30*time.Second, "dead alone", func() bool { return !g[0].alive() && g[1].alive() })
	})
}
