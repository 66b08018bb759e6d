package cluster

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/driver"
)

const (
	// probeTimeout only frees the goroutine. Decisions do not wait for it.
	probeTimeout = 4 * time.Second

	pingEvery        = 40 // ticks between routine pings of the active datacenter
	standbyPings     = 5  // times rarer for the others
	quietPingGap     = 4  // ticks between pings of hosts that get no calls
	peerPingsPerTick = 8
	retryProbesEvery = 1200 // ticks

	// minHalfOpenLimit is the least time that a probe is given to prove a host healthy.
	minHalfOpenLimit = 50 * time.Millisecond
)

// inBackground runs ask without the lock, and then record with it.
func inBackground[T any](m *Manager, ask func(context.Context) T, record func(result T, took time.Duration)) {
	m.tasks.Go(func() {
		ctx, cancel := context.WithTimeout(m.ctx, probeTimeout)
		defer cancel()
		start := time.Now()
		result := ask(ctx)
		took := max(time.Since(start), 1)
		m.mu.Lock()
		defer m.mu.Unlock()
		record(result, took)
	})
}

// sendHalfOpenProbesLocked tests ejected hosts. The quorum probe makes the better test, since
// a coordinator that is cut off from its peers still answers a ping.
func (m *Manager) sendHalfOpenProbesLocked(now time.Time, dc *datacenter) {
	for _, h := range dc.hosts {
		if !h.detector.StartHalfOpenProbe(now) {
			continue
		}
		floor := minHalfOpenLimit
		if _, reason := h.detector.Ejected(); reason == detect.AnswersBadly {
			floor = m.cfg.Settings.Hedge.MinDelay // it must pass the test that it failed
		}
		limit := dc.detector.ProbeLateAfter(max(floor, 8*dc.roundTrip))
		end := func(ok bool, took time.Duration) { h.detector.EndHalfOpenProbe(time.Now(), ok && took <= limit) }
		if len(dc.keys) == 0 {
			m.pingLocked(dc, h, end)
			continue
		}
		m.probeLocked(dc, h, dc.keys[m.ticks%len(dc.keys)].N, func(r driver.Result, took time.Duration) { end(r.Err == nil, took) })
	}
}

func (m *Manager) sendProbeLocked(dc *datacenter, key uint8) {
	h := dc.nextHostLocked()
	if h == nil {
		return
	}
	if dc == m.activeLocked() && len(m.probes) > 1 && dc.detector.ProbeFails() {
		m.probeOtherTableLocked(dc, h)
	}
	queue := dc.queueLocked(time.Now())
	m.probeLocked(dc, h, key, func(r driver.Result, took time.Duration) {
		replied := r.Err == nil || driver.IsServerError(r.Err)
		dc.detector.RecordProbe(detect.ProbeResult{Key: key, Failure: r.Failure, Replied: replied, Latency: took, Queue: queue})
		if r.Err == nil {
			dc.probeOKAt, dc.otherTable.successes = time.Now(), 0
		}
		if replied {
			dc.probeErr = r.Err
		}
	})
}

// probeSuspectTableLocked reads a table whose writes fail, since the application may
// not. The connection reports the outcome to the datacenter's watch, as it does for calls.
func (m *Manager) probeSuspectTableLocked() {
	dc, table := m.activeLocked(), m.detector.SuspectTable()
	if table == "" || m.ticks%int(detect.Urgent) != 0 {
		return
	}
	i := slices.IndexFunc(m.probes, func(p *driver.Probe) bool { return m.cfg.Keyspace+"."+p.Table == table })
	if h := dc.nextHostLocked(); i >= 0 && h != nil {
		conn, request := h.Conn(), m.probes[i].Request(uint8(m.ticks), m.Catalog())
		inBackground(m, func(ctx context.Context) driver.Result { return conn.Do(ctx, request) }, func(driver.Result, time.Duration) {})
	}
}

// otherTable is the search for a table that answers while the probe's does not.
type otherTable struct {
	turn      int  // picks it from the rest of the probes
	successes int  // that it has had in a row
	asked     bool // and has yet to answer
}

// probeOtherTableLocked tells a bad table from a bad datacenter, by asking the other
// tables in turn. One takes the place of the table in use if it answers twice while
// that does not. A single answer may only be the first at the end of an outage.
func (m *Manager) probeOtherTableLocked(dc *datacenter, h *Host) {
	search := &dc.otherTable
	if search.asked {
		*search = otherTable{turn: search.turn + 1}
	}
	search.asked = true
	bad, turn, i := m.probes[0], search.turn, 1+search.turn%(len(m.probes)-1)
	other, conn := m.probes[i], h.Conn()
	request := other.Request(uint8(m.ticks), m.Catalog())
	inBackground(m, func(ctx context.Context) driver.Result { return conn.Do(ctx, request) }, func(r driver.Result, _ time.Duration) {
		if r.Err != nil || turn != search.turn || len(m.probes) <= i || m.probes[0] != bad || m.probes[i] != other {
			return
		}
		search.asked = false
		if search.successes++; search.successes < 2 || !dc.detector.ProbeFails() {
			dc.detector.ProbeNow()
			return
		}
		m.cfg.Log.Warn("the quorum probe moves to another table, because its own is slow or failing",
			zap.String("from", bad.Table), zap.String("to", other.Table))
		*search = otherTable{}
		m.useProbesLocked(slices.Concat(m.probes[i:], m.probes[:i]))
		for _, dc := range m.dcs {
			dc.detector.TableReplaced()
		}
	})
}

func (m *Manager) probeLocked(dc *datacenter, h *Host, key uint8, record func(driver.Result, time.Duration)) {
	probe, conn := m.probes[0], h.Conn()
	request := probe.Request(key, m.Catalog())
	inBackground(m, func(ctx context.Context) driver.Result { return conn.Do(ctx, request) }, func(r driver.Result, took time.Duration) {
		record(r, took)
		switch {
		case len(m.probes) == 0 || m.probes[0] != probe:
		case dc != m.activeLocked():
			// The table is shared, and an unhealthy standby must not take it from the others.
		case r.Failure.NonRetryable():
			// A program from gocql never asked for probes, and its role may rightly lack the table.
			if !m.probesRetried && !m.cfg.AsGocql {
				m.cfg.Log.Warn("cannot use table for the quorum probe", zap.String("table", probe.Table), zap.Error(r.Err))
			}
			m.useProbesLocked(m.probes[1:])
			dc.detector.ProbeNow()
		case (r.Failure == detect.ServerError || r.Failure == detect.Overloaded || r.Failure == detect.RateLimited) && len(m.probes) > 1:
			m.useProbesLocked(slices.Concat(m.probes[1:], m.probes[:1]))
		case r.Err == nil:
			m.probesRetried = false
		}
	})
}

// retryProbesLocked gives the tables another chance when all have been refused, for a
// permission may since have been granted.
func (m *Manager) retryProbesLocked() {
	if len(m.probes) == 0 && len(m.topology.probes) > 0 && m.ticks%retryProbesEvery == 0 {
		m.probesRetried = true
		m.useProbesLocked(m.topology.probes)
	}
}

// useProbesLocked makes the first of probes the one in use.
func (m *Manager) useProbesLocked(probes []*driver.Probe) {
	m.probes = probes
	for _, dc := range m.dcs {
		if dc.keys = nil; len(probes) > 0 && (!m.cfg.AsGocql || m.topology.worthProbing(m.cfg, dc.name)) {
			dc.keys = dc.keysOfLocked(probes[0], m.cfg.Keyspace)
		}
		dc.detector.SetKeys(dc.keys)
	}
	if len(probes) == 0 && m.mayFailOver() && !m.warnedNoProbe {
		m.warnedNoProbe = true
		m.cfg.Log.Warn("failover has no table to probe, so failed calls move the session and the clock moves it back: " +
			"set Config.Keyspace or Config.ProbeTable to one that it may read")
	}
}

// keysOfLocked picks one of the probe's keys for each set of replicas in each quarter of
// the ring. In a small datacenter every node holds every key, and one key alone would
// make a fault in its range of tokens look like the loss of all.
func (dc *datacenter) keysOfLocked(probe *driver.Probe, keyspace string) (keys []detect.Key) {
	covered := make(map[string]bool)
	for n := range math.MaxUint8 + 1 {
		key := detect.Key{N: uint8(n)}
		token := probe.Token(key.N)
		nodes := slices.Sorted(slices.Values(dc.rings[keyspace].Replicas(token)))
		for _, node := range nodes {
			if h := dc.byNode[node]; h != nil {
				key.Replicas = append(key.Replicas, h.detector)
			}
		}
		if set := fmt.Sprint(nodes, token>>62); !covered[set] {
			covered[set], keys = true, append(keys, key)
		}
	}
	return keys
}
