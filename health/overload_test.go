//go:build unix

package health_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/health"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
)

const (
	capacity = 150 // calls a second, of a cluster that is limited

	sheds      = "degraded: the database is overloaded, so some calls are shed"
	shedsAlone = "it sheds database calls while a sibling serves all of its own"
)

func (p *process) limitCapacity() {
	for _, n := range p.cluster.Nodes() {
		n.SetCapacity(fake.Capacity{Threads: 1, Each: 3 * time.Second / capacity})
	}
}

func (p *process) isShedding() bool { return p.Verdict().String() == sheds }

func TestOverloadOnlyDegrades(t *testing.T) {
	for _, times := range []int{2, 5} {
		t.Run(fmt.Sprint(times, " times the capacity"), func(t *testing.T) {
			testutil.Bubble(t, func(t *testing.T) {
				p := start(t, health.Config{})
				p.limitCapacity()
				stop := p.load(times * capacity)
				within(t, 15*time.Second, "shedding", p.isShedding)
				throughout(t, 10*time.Second, "shedding", p.isShedding)
				stop()
				within(t, 10*time.Second, "healthy", func() bool { return p.Verdict().State == health.Healthy })
				testutil.Equal(t, "the changes", fmt.Sprint(p.changes()), "[healthy degraded healthy]")
			})
		})
	}
}

func TestTheStatusShowsOverload(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		p := start(t, health.Config{})
		p.limitCapacity()
		p.load(3 * capacity)
		within(t, 15*time.Second, "shedding", p.isShedding)
		time.Sleep(poll / 5) // so that no tick falls between the two requests

		var doc struct {
			Checks map[string][]struct {
				Status string
				Value  json.Number `json:"observedValue"`
			}
		}
		testutil.Must(t, json.Unmarshal(get(p.Status()).Body.Bytes(), &doc))
		var values []any
		for _, name := range []string{"activeCalls", "callLimit", "waitingCalls", "shedCalls"} {
			check := doc.Checks["cassandra:"+name][0]
			testutil.Equal(t, name+" is 0", check.Value == "0", false)
			testutil.Equal(t, name+" warns", check.Status == "warn", name == "shedCalls")
			values = append(values, check.Value)
		}
		want := fmt.Sprintf("%s in flight, of a limit of %s; %s waiting; %s shed", values...)
		testutil.Equal(t, "the page holds "+want, strings.Contains(get(p.Status(), "Accept", "text/html").Body.String(), want), true)
	})
}

func TestShedCallsDoNotHideThatTheOthersFail(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		p := start(t, health.Config{})
		p.limitCapacity()
		p.load(5 * capacity)
		within(t, 15*time.Second, "shedding", p.isShedding)
		p.answer(fake.Error(0, "broken"), func(r *fake.Request) bool { return r.Kind == fake.Scripted })
		within(t, 10*time.Second, "unready", p.unready)
		testutil.Equal(t, "the reason", p.Verdict().Reason, "a large share of database calls fail")
	})
}

func TestShedBackgroundCallsDoNotDegrade(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		p := start(t, health.Config{})
		p.limitCapacity()
		p.load(20)
		p.repeat(3*capacity, func(ctx context.Context, n int) { _ = p.session.Query(testutil.ReadName, n).Background().Exec(ctx) })
		throughout(t, 15*time.Second, "healthy", func() bool { return p.Verdict().State == health.Healthy })
		testutil.Equal(t, "calls were shed", p.session.Stats().Shed > 1000, true)
	})
}

func TestAGroupOnAnOverloadedClusterStaysReady(t *testing.T) {
	for name, siblingRate := range map[string]int{"as busy": 2 * capacity, "light": 10, "idle": 0} {
		t.Run("a sibling that is "+name, func(t *testing.T) {
			testutil.Bubble(t, func(t *testing.T) {
				cfg := health.Config{Group: t.TempDir()}
				p := start(t, cfg)
				g := siblings{p, watch(t, p.cluster, testutil.Config(p.cluster), cfg)}
				p.limitCapacity()
				g[1].load(siblingRate)
				time.Sleep(time.Second)
				stop := p.load(2 * capacity)
				throughout(t, 20*time.Second, "ready", g.ready)
				testutil.Equal(t, "the verdict", p.Verdict().String(), sheds)
				stop()
				throughout(t, 8*time.Second, "ready", g.ready)
			})
		})
	}
}

func TestAProcessThatShedsAloneIsUnready(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		g, _ := startGroup(t, 2, health.Config{StayInRotation: true})
		g[0].limitCapacity()
		g[0].load(2 * capacity)
		g[1].load(2 * capacity)
		within(t, 15*time.Second, "unready", g.unready)
		throughout(t, 15*time.Second, "unready", g.unready)
		testutil.Equal(t, "its own reason", g[0].Verdict().Reason, shedsAlone)
		testutil.Equal(t, "its sibling's reason", g[1].Verdict().Reason, "a sibling process: "+shedsAlone)

		g[1].limitCapacity()
		within(t, 15*time.Second, "ready once both shed", g.ready)
		throughout(t, 10*time.Second, "ready", g.ready)
		changes := g[0].changes()
		testutil.Equal(t, "times that it was unhealthy", len(slices.DeleteFunc(changes, func(s health.State) bool { return s != health.Unhealthy })), 1)
	})
}
