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
		limit := dc.detector.ProbeLateAfter(max(minHalfOpenLimit, 8*dc.roundTrip))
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
	m.probeLocked(dc, h, key, func(r driver.Result, took time.Duration) {
		replied := r.Err == nil || driver.IsServerError(r.Err)
		dc.detector.RecordProbe(detect.ProbeResult{Key: key, Failure: r.Failure, Replied: replied, Latency: took})
		if r.Err == nil {
			dc.probeOKAt = time.Now()
		}
		if replied {
			dc.probeErr = r.Err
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
			if !m.probesRetried {
				m.cfg.Log.Warn("cannot use table for the quorum probe", zap.String("table", probe.Table), zap.Error(r.Err))
			}
			m.useProbesLocked(m.probes[1:])
			dc.detector.ProbeNow()
		case r.Failure == detect.ServerError && len(m.probes) > 1:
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
		if dc.keys = nil; len(probes) > 0 {
			dc.keys = dc.keysOfLocked(probes[0], m.cfg.Keyspace)
		}
		dc.detector.SetKeys(dc.keys)
	}
	if len(probes) == 0 && len(m.dcs) > 1 && !m.warnedNoProbe {
		m.warnedNoProbe = true
		m.cfg.Log.Warn("failover has no table to probe, so failed calls move the session and the clock moves it back: " +
			"set Config.Keyspace or Config.ProbeTable to one that it may read")
	}
}

// keysOfLocked picks one of the probe's keys for each set of replicas that has any.
func (dc *datacenter) keysOfLocked(probe *driver.Probe, keyspace string) (keys []detect.Key) {
	covered := make(map[string]bool)
	for n := range math.MaxUint8 + 1 {
		key := detect.Key{N: uint8(n)}
		nodes := slices.Sorted(slices.Values(dc.rings[keyspace].Replicas(probe.Token(key.N))))
		for _, node := range nodes {
			if h := dc.byNode[node]; h != nil {
				key.Replicas = append(key.Replicas, h.detector)
			}
		}
		if set := fmt.Sprint(nodes); !covered[set] {
			covered[set], keys = true, append(keys, key)
		}
	}
	return keys
}
