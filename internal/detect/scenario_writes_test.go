package detect

import "time"

// simulatedCall is what becomes of a read or a write. The zero value is none.
type simulatedCall struct {
	failure      Failure
	latency      time.Duration
	heavy        bool
	onePartition bool
}

var (
	writeOutcomes = map[string]simulatedCall{
		"none":          {},
		"served":        {latency: time.Millisecond},
		"served-late":   {latency: time.Second},
		"timing-out":    {failure: TimedOut, latency: 2 * time.Second},
		"one-partition": {failure: TimedOut, latency: 2 * time.Second, onePartition: true},
		"heavy":         {failure: TimedOut, latency: 2 * time.Second, heavy: true},
		"abandoned":     {failure: Canceled, latency: time.Second},
		"hasty":         {failure: Canceled, latency: 200 * time.Millisecond},
		"shed":          {failure: Overloaded, latency: time.Millisecond},
	}
	readOutcomes = map[string]simulatedCall{
		"none":   {},
		"prompt": {latency: time.Millisecond},
		"slow":   {latency: 600 * time.Millisecond},
	}
)

type pendingWrite struct {
	simulatedCall
	due   time.Time
	write Write
}

// useTable ends the writes that are due. The active datacenter also gets one read and one new write.
func (dc *simulatedDC) useTable(now time.Time, w *WriteWatch, active bool) {
	const table = "app.users"
	for len(dc.pendingWrites) > 0 && !dc.pendingWrites[0].due.After(now) {
		p := dc.pendingWrites[0]
		w.WriteEnded(now, p.write, p.failure, p.latency)
		dc.pendingWrites = dc.pendingWrites[1:]
	}
	if !active {
		dc.pendingWrites = nil // they have followed the session
		return
	}
	if dc.reads.latency > 0 {
		w.ReadEnded(table, dc.reads.failure, dc.reads.latency)
	}
	if dc.writes.latency > 0 {
		write := Write{Table: table, Token: now.UnixMilli() * int64(count(!dc.writes.onePartition)), Light: !dc.writes.heavy}
		w.WriteSent(now, write)
		dc.pendingWrites = append(dc.pendingWrites, pendingWrite{dc.writes, now.Add(dc.writes.latency), write})
	}
}
