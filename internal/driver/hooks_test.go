package driver

import (
	"reflect"
	"sync/atomic"
	"testing"
	"time"
)

// The bubble fails this test if the heartbeat is left running.
func TestAHeartbeatThatCloseMissedStillEnds(t *testing.T) {
	withCluster(t, func(f *fixture) {
		conn := f.connect()

		// No test can hold back a goroutine, so show gocql's Close the state that
		// it finds when the heartbeat has yet to run.
		state := reflect.ValueOf(conn.session).Elem().FieldByName("control").Elem().FieldByName("state")
		if !atomic.CompareAndSwapInt32((*int32)(state.Addr().UnsafePointer()), 1, 0) {
			f.Fatal("gocql's heartbeat has not started")
		}
		conn.Close()
		time.Sleep(time.Minute)
	})
}
