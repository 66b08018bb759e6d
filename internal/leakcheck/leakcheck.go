// Package leakcheck fails the tests of a package that uses gocql if they leave a goroutine running.
package leakcheck

import "go.uber.org/goleak"

// Main runs m's tests, and then looks for goroutines that are still running.
//
// It overlooks gocql's control heartbeat. Close misses one that has yet to run, and the driver
// can end it only a second later, which is longer than goleak waits. A session that was never
// closed still shows, by its other goroutines.
func Main(m goleak.TestingM) {
	goleak.VerifyTestMain(m, goleak.IgnoreTopFunction("github.com/gocql/gocql.(*controlConn).heartBeat"))
}
