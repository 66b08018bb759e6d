package driver

import (
	"time"

	"github.com/cqlguard/cqlguard/internal/detect"
)

// WatchWrites has c report its calls to the watch of its datacenter.
func (c *Conn) WatchWrites(w *detect.WriteWatch) { c.writeWatch.Store(w) }

// noteSending and noteEnded tell the watch of an attempt, if there is one and it wants to know.
func (a *Attempt) noteSending() {
	w := a.conn.writeWatch.Load()
	if w == nil || !a.request.isQuorumWrite() {
		return
	}
	a.crowded = a.conn.Running()+a.conn.Orphans() > detect.LowConcurrency
	if w.Watching() {
		w.WriteSent(a.started, a.describeWrite())
	}
}

func (a *Attempt) noteEnded(result *Result) {
	w, r := a.conn.writeWatch.Load(), a.request
	switch {
	case w == nil || !result.Sent || !w.Wants(result.Failure, result.Latency):
	case r.isQuorumWrite():
		w.WriteEnded(time.Now(), a.describeWrite(), result.Failure, result.Latency)
	case w.Watching() && r.Consistency == LocalQuorum && !r.entries[0].statement.Writes():
		w.ReadEnded(r.table(), result.Failure, result.Latency)
	}
}

func (a *Attempt) describeWrite() detect.Write {
	_, token, known := a.request.Route()
	return detect.Write{Table: a.request.table(), Token: token, Light: known && !a.crowded && a.request.size() < largeFrame}
}

func (r *Request) isQuorumWrite() bool { return r.CountsForQuorum && r.entries[0].statement.Writes() }

// table names the first statement's table with its keyspace, once a node has prepared it.
func (r *Request) table() string {
	if known := r.entries[0].statement.metadata.Load(); known != nil && len(known.params) > 0 {
		return known.params[0].Keyspace + "." + known.params[0].Table
	}
	return ""
}
