// Package execution gets one answer to one request, by as many attempts as are
// safe and useful.
//
// [Machine] holds every rule of a call. It has no clock, goroutine, random source
// or I/O: it is given an [Event], asks an [Env] about the cluster, and returns an
// [Action]. Each file of rules has a scenario file of the same name in testdata.
//
//	machine.go   when a call ends, and with what
//	route.go     connecting, datacenters, and the wait for a failover
//	retry.go     what follows a failed attempt
//	hedge.go     what happens beside an attempt that is slow or cut off
//
// [Runner] gives the machine its timers and goroutines, and decides nothing.
package execution
