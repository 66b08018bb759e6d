// Package detect decides which hosts and datacenters are unhealthy, and what
// follows from that: which host goes first, when one is ejected, when to probe,
// rebuild or fail over. It also holds the session's settings, its retry budget
// and its estimates of latency. It does no I/O, starts no goroutine and draws no
// random number.
//
// The rules for datacenters, in [Datacenter] and [Datacenters], read no clock
// either. The same samples and times give the same decisions, so the scenario
// files in testdata can replay them. [HostDetector] is the exception: its
// breaker is gobreaker's, which reads the real clock to expire its counts and to
// end its open state. The rules for datacenters never consult a breaker. They
// only read a host's last rank and sample, to choose which key to probe.
//
// Failure detection counts ticks, not elapsed time, so a GC or VM pause in this
// process cannot mark a host or a datacenter down. The waits that follow a
// failure, such as Breaker.Hold, Failover.ReturnAfter and the hint window, are
// in elapsed time.
package detect
