package bulk

import (
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"sync/atomic"

	"github.com/cqlguard/cqlguard/internal/bulklink"
	"github.com/cqlguard/cqlguard/internal/sentinel"
	"github.com/cqlguard/cqlguard/session"
)

// Scan yields every row of a table, in no order, mapped as by [session.One]. It reads several
// token ranges at once, each from its replicas, as background work. Each loop scans anew.
//
// Within one loop each row comes exactly once, also when nodes fail or the ring changes. A scan
// is no snapshot: a row that is written or deleted meanwhile may or may not come. A page that the
// cluster fails to serve is asked for again for 30 s. An error is yielded once and ends the loop,
// so a loop that ends without one has had every row.
//
// Rows are decoded on other goroutines, all of which have ended when the loop does.
func Scan[T any](ctx context.Context, s *session.Session, cfg ScanConfig) iter.Seq2[T, error] {
	cfg.Columns = slices.Clone(cfg.Columns)
	return func(yield func(T, error) bool) {
		sc, err := newScan[T](ctx, s, cfg)
		if err == nil {
			err = sc.run(ctx, yield)
		}
		if err != nil {
			var zero T
			yield(zero, fmt.Errorf("bulk: scan: %w", err))
		}
	}
}

// scan is one loop. What it has to read is divided into lanes, and a worker reads a lane from
// end to end, a range at a time. So one position for each lane says all that is left.
type scan[T any] struct {
	cfg      ScanConfig
	session  *session.Session
	link     *link
	table    *table
	identity string // what its checkpoints are tied to
	whole    span
	lanes    []span // as they were at the start
	pages    chan page[T]
}

// page is what a worker hands to the loop.
type page[T any] struct {
	rows []T
	lane int
	done uint64 // the lane is finished up to here, once the loop has had rows
	err  error
}

func newScan[T any](ctx context.Context, s *session.Session, cfg ScanConfig) (*scan[T], error) {
	if s == nil {
		return nil, invalid("the session is nil: pass one from session.Open")
	}
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	t, err := describe(ctx, s, &cfg)
	if err != nil {
		return nil, err
	}
	sc := &scan[T]{
		cfg: cfg, session: s, table: t, whole: wholeRing().part(cfg.Part, cfg.Parts), pages: make(chan page[T]),
		identity: fmt.Sprintf("%s %d/%d %s", t.partitioner, cfg.Part, cfg.Parts, t.statement),
	}
	if sc.lanes = []span{sc.whole}; cfg.Resume != "" {
		if sc.lanes, err = decodeCheckpoint(sc.identity, cfg.Resume, sc.whole); err != nil {
			return nil, err
		}
	}
	if t.divisible() {
		sc.lanes = spread(sc.lanes, cfg.Parallel)
	}
	sc.link, err = linkOf(ctx, s.Query(t.statement))
	return sc, err
}

func (sc *scan[T]) run(ctx context.Context, yield func(T, error) bool) error {
	ctx, stop := context.WithCancel(ctx)
	workers := crew{stop: stop}
	defer workers.wait()
	defer stop()
	var taken atomic.Int64
	for range min(sc.cfg.Parallel, len(sc.lanes)) {
		workers.start(func() {
			for lane := int(taken.Add(1)) - 1; lane < len(sc.lanes) && sc.readLane(ctx, lane); {
				lane = int(taken.Add(1)) - 1
			}
		})
	}

	// The end is when no lane is left, and not when the workers fall silent.
	left, rows := slices.Clone(sc.lanes), int64(0)
	if len(left) == 0 {
		sc.report(left, rows)
	}
	for widthOf(left) > 0 {
		var p page[T]
		select {
		case p = <-sc.pages:
		case <-ctx.Done():
		}
		if err := sentinel.Interrupted(ctx); err != nil {
			return err
		}
		if p.err != nil {
			return p.err
		}
		for _, row := range p.rows {
			if !yield(row, nil) {
				return nil
			}
		}
		left[p.lane].from, rows = p.done, rows+int64(len(p.rows))
		sc.report(left, rows)
	}
	return nil
}

func widthOf(spans []span) (width uint64) {
	for _, s := range spans {
		width += s.width()
	}
	return width
}

func (sc *scan[T]) report(left []span, rows int64) {
	if sc.cfg.Progress == nil {
		return
	}
	fraction := 1.0
	if width := widthOf(left); width > 0 {
		fraction = min(1-float64(width)/float64(sc.whole.width()), math.Nextafter(1, 0))
	}
	sc.cfg.Progress(Progress{Rows: rows, Fraction: fraction, Checkpoint: encodeCheckpoint(sc.identity, left)})
}

// readLane reports whether it handed over all of the lane.
func (sc *scan[T]) readLane(ctx context.Context, lane int) bool {
	for left, width := sc.lanes[lane], uint64(firstWidth); left.width() > 0; {
		next := sc.nextRange(left, width)
		rows, ok := sc.readRange(ctx, lane, next)
		if !ok {
			return false
		}
		left.from, width = next.to, nextWidth(width, next, rows, sc.cfg.PageSize)
	}
	return true
}

// nextRange cuts from left a range that one set of replicas holds. The ring only
// guides it: any node can serve any range, so a ring that is out of date loses no row.
func (sc *scan[T]) nextRange(left span, width uint64) span {
	if !sc.table.divisible() {
		return left
	}
	limit := left.from + min(width, left.width())
	return span{left.from, positionOf(sc.link.SameReplicasUntil(sc.table.keyspace, tokenAt(left.from+1), tokenAt(limit)))}
}

// readRange hands over each page once. Only a page that came whole moves the
// paging state, from which any node can go on, so a retry repeats no row.
func (sc *scan[T]) readRange(ctx context.Context, lane int, r span) (rows int64, ok bool) {
	q := sc.session.Query(sc.table.statement, sc.table.bounds(r)...).Consistency(sc.cfg.Consistency).PageSize(sc.cfg.PageSize).Background()
	routed := bulklink.WithToken(ctx, tokenAt(r.to))
	for state := ""; ; {
		p, next := page[T]{lane: lane, done: r.from}, ""
		p.err = persist(ctx, scanPatience, func() (err error) {
			p.rows, next, err = session.Page[T](routed, q, state)
			return err
		})
		if state = next; state == "" {
			p.done = r.to
		}
		select {
		case sc.pages <- p:
		case <-ctx.Done():
			return rows, false
		}
		if rows += int64(len(p.rows)); p.err != nil || state == "" {
			return rows, p.err == nil
		}
	}
}
