// Package bulk does large jobs on a [session.Session]: [Scan] reads a whole table, [All] runs
// many reads, and [Exec] runs a stream of writes.
//
// Each makes many calls side by side, at the pace that the cluster sustains. A call that the
// session sheds waits and is made again. Each has ended all of its goroutines when it returns.
package bulk
