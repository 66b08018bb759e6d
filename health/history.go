package health

import (
	"cmp"
	"slices"
	"time"
)

const (
	// historySize bounds the history in calls and not in time, so that a quiet process
	// decides on as much evidence as a busy one.
	historySize = 4096

	intervalLength = time.Duration(intervalTicks) * tick

	// When call after call fails, they may all have gone to a bad part by chance. That
	// is ruled out once runPartitions partitions have failed, and with them every statement
	// that was served in the last runCalls calls.
	runPartitions = 40
	runCalls      = 200
)

// outcome is one call, with the parts of the workload and of the data that it belongs to.
type outcome struct {
	began time.Duration // since the recorder started

	statement, table, partition, tokenRange uint64

	onePartition bool // it is no scan, and no batch that may reach beyond its partition
	failed       bool
}

func (o outcome) counts() counts {
	if o.failed {
		return counts{failed: 1}
	}
	return counts{served: 1}
}

// history is the latest calls, in the order in which their ticks ended.
//
// It tells a fault of this process from a fault in part of the data. Every server
// shares the latter, so leaving the pool would only fail the calls that still work.
type history []outcome

func (h history) with(outcomes []outcome) history {
	return append(h[max(0, len(h)+len(outcomes)-historySize):], outcomes...)
}

// widespread reports whether the latest failures are shown to be confined to no set of
// statements, tables, partitions or token ranges. partialLoss says that some part of the
// ring is known to have a quorum while another has none.
func (h history) widespread(share float64, partialLoss bool) bool {
	// A timeout ends long after its cause, among calls that began once the fault was over.
	h = slices.Clone(h)
	slices.SortStableFunc(h, func(a, b outcome) int { return cmp.Compare(a.began, b.began) })
	return h.nothingWorks(partialLoss) || h.failsAtRandom(share)
}

// nothingWorks reports whether h ends in a run of failures that is too long and too
// varied to have missed a working part by chance.
func (h history) nothingWorks(partialLoss bool) bool {
	statements, partitions := make(map[uint64]bool), make(map[uint64]bool)
	unplaced := 0 // failures of unknown partitions, each of which may be another
	anyServed := false
	for i, o := range slices.Backward(h) {
		switch old := len(h)-i > runCalls; {
		case o.failed && anyServed:
		case o.failed && o.partition == 0:
			statements[o.statement] = true
			unplaced++
		case o.failed:
			statements[o.statement], partitions[o.partition] = true, true
		case h[len(h)-1].began-o.began < badIntervals*intervalLength:
			return false
		case !old && (!statements[o.statement] || len(partitions)+unplaced < runPartitions):
			return false
		default:
			anyServed = true
		}
	}
	if partialLoss && len(h) < runCalls && len(partitions)+unplaced < runPartitions {
		return false
	}
	return len(partitions) != 1 || unplaced >= minFailures
}

// failsAtRandom reports whether the given share of calls keeps failing even in parts that
// work. Each interval is judged alone, since the end of a confined fault looks the same
// in the one interval that holds it.
func (h history) failsAtRandom(share float64) bool {
	// A call to many partitions fails if any is bad, so its failure cannot be placed.
	if slices.ContainsFunc(h, func(o outcome) bool { return o.onePartition }) {
		h = slices.DeleteFunc(slices.Clone(h), func(o outcome) bool { return !o.onePartition })
	}
	// Of the calls that began after the last failure, those that will time out are yet to end.
	for len(h) > 0 && !h[len(h)-1].failed {
		h = h[:len(h)-1]
	}
	repeats := h.followsFailure()
	for range badIntervals {
		start, expectedToWork := h.lastInterval(repeats)
		if !expectedToWork.fails(share) || !h[start:].failsThroughout(share) {
			return false
		}
		h = h[:start]
	}
	return true
}

// followsFailure reports for each call whether the one before it to its partition failed.
func (h history) followsFailure() []bool {
	follows, failed := make([]bool, len(h)), make(map[uint64]bool)
	for i, o := range h {
		follows[i], failed[o.partition] = failed[o.partition], o.failed && o.partition != 0
	}
	return follows
}

// lastInterval returns where that begins, and adds up those of its calls that were
// expected to work: their statement and their token range were served afterwards, and
// their partition had not just failed. It counts none if there are too few.
//
// A call is chosen by the outcomes of other calls and never by its own. So failures
// that strike at random keep their share, while confined ones drop out.
func (h history) lastInterval(followsFailure []bool) (start int, calls counts) {
	statements, tokenRanges := make(map[uint64]bool), make(map[uint64]bool)
	for i, o := range slices.Backward(h) {
		if statements[o.statement] && tokenRanges[o.tokenRange] && !followsFailure[i] {
			calls = calls.plus(o.counts())
		}
		if !o.failed {
			statements[o.statement], tokenRanges[o.tokenRange] = true, true
		}
		if calls.total() >= intervalCalls && h[len(h)-1].began-o.began >= intervalLength {
			return i, calls
		}
	}
	return 0, counts{}
}

// failsThroughout reports whether the given share of h would have failed without the worst
// table, and without the worst partition. Those may fail only some of their calls, as when
// they are throttled.
func (h history) failsThroughout(share float64) bool {
	_, otherTables := h.withoutWorst(func(o outcome) uint64 { return o.table })
	partition, otherPartitions := h.withoutWorst(func(o outcome) uint64 { return o.partition })
	return (otherTables.total() == 0 || otherTables.fails(share)) && (partition == 0 || otherPartitions.fails(share))
}

// withoutWorst returns the part with the most failures, and adds up the calls of the others.
func (h history) withoutWorst(partOf func(outcome) uint64) (worst uint64, rest counts) {
	parts := make(map[uint64]counts)
	for _, o := range h {
		part := partOf(o)
		rest, parts[part] = rest.plus(o.counts()), parts[part].plus(o.counts())
		if parts[part].failed > parts[worst].failed {
			worst = part
		}
	}
	return worst, rest.minus(parts[worst])
}
