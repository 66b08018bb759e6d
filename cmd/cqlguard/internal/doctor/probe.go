package doctor

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/driver"
)

const (
	maxCoordinators = 8
	maxProbeKeys    = 16
	maxProbeTables  = 32 // tried in turn, because the role may be allowed to read only some
)

var (
	errNoCoordinator = errors.New("no node of the datacenter can be used from here")
	errNoTable       = errors.New("the keyspace has no table to read")
)

// trial is what came of reading made-up keys at LOCAL_QUORUM. Only that shows whether replicas
// serve each other: one that cannot be reached from here may, and one that can may not.
type trial struct {
	served  map[string]bool // by setKey
	denied  error           // a read failed for want of replicas
	skipped error           // why nothing could be read
	cutOff  []string        // the nodes through which reads were denied, though another served them
}

// tryQuorum asks several nodes, since one that has lost its peers does not speak for the datacenter.
func tryQuorum(ctx context.Context, conns []*driver.Conn, keyspace string, p placement, up func(member) bool) trial {
	if len(conns) == 0 {
		return trial{skipped: errNoCoordinator}
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var trying sync.WaitGroup
	trials := make([]trial, min(len(conns), maxCoordinators))
	for i := range trials {
		trying.Go(func() { trials[i] = tryThrough(ctx, conns[i], keyspace, p, up) })
	}
	trying.Wait()

	best := slices.IndexFunc(trials, func(t trial) bool { return t.denied == nil && t.skipped == nil })
	if best < 0 {
		return trials[max(0, slices.IndexFunc(trials, func(t trial) bool { return t.denied != nil }))]
	}
	for i, t := range trials {
		if t.denied != nil {
			trials[best].cutOff = append(trials[best].cutOff, conns[i].Addr)
		}
	}
	return trials[best]
}

func tryThrough(ctx context.Context, conn *driver.Conn, keyspace string, p placement, up func(member) bool) trial {
	probes, err := conn.ReadProbes(ctx, keyspace)
	t := trial{skipped: cmp.Or(err, errNoTable)}
	for _, probe := range probes[:min(len(probes), maxProbeTables)] {
		if t = tryTable(ctx, conn, probe, p, up); t.skipped == nil {
			break
		}
	}
	return t
}

// tryTable reads one key for each set of replicas, from those that look worst.
func tryTable(ctx context.Context, conn *driver.Conn, probe *driver.Probe, p placement, up func(member) bool) trial {
	keys := make(map[string]uint8)
	for n := range math.MaxUint8 + 1 {
		keys[setKey(p.ring.Replicas(probe.Token(uint8(n))))] = uint8(n)
	}
	sets := slices.SortedFunc(maps.Keys(keys), func(a, b string) int {
		return cmp.Or(p.spare(p.sets[a], up)-p.spare(p.sets[b], up), cmp.Compare(a, b))
	})
	sets = sets[:min(len(sets), maxProbeKeys)]

	var reads sync.WaitGroup
	errs := make([]error, len(sets))
	for i, set := range sets {
		reads.Go(func() { errs[i] = conn.Do(ctx, probe.Request(keys[set], nil)).Err })
	}
	reads.Wait()

	t := trial{served: make(map[string]bool)}
	for i, err := range errs {
		switch {
		case err == nil:
			t.served[sets[i]] = true
		case errors.As(err, new(*gocql.RequestErrUnavailable)), errors.As(err, new(*gocql.RequestErrReadTimeout)):
			t.denied = err
		case !driver.IsServerError(err) && ctx.Err() != nil:
			t.denied = cmp.Or(t.denied, ctx.Err())
		default:
			t.skipped = err
		}
	}
	if t.denied != nil || len(t.served) > 0 {
		t.skipped = nil
	}
	return t
}
