// Package simulator checks that cqlguard is never worse than plain gocql. A seed
// gives a world: a fake cluster, client processes behind a balancer, calls and
// faults. The world runs twice on the clock of testing/synctest, once with each
// client, and the two runs are compared. See docs/simulator.md.
//
// It uses nothing of the library but the exported API of session and health, so
// that it can be copied over an older version along with internal/fake.
package simulator
