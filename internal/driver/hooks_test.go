package driver

import (
	"reflect"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/internal/fake"
)

// The bubble fails this test if the heartbeat is left running.
func TestAHeartbeatThatCloseMissedStillEnds(t *testing.T) {
	// The race detector can crash when two threads fire a bubble's timers at once.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) {
		cluster, err := fake.New(fake.Config{})
		if err != nil {
			t.Fatal(err)
		}
		defer cluster.Close()
		dialer, err := NewDialer(Options{Dial: cluster.DialContext, Log: zap.NewNop()})
		if err != nil {
			t.Fatal(err)
		}
		conn, err := dialer.Dial(t.Context(), Target{Addr: cluster.Addrs()[0]}, func() {})
		if err != nil {
			t.Fatal(err)
		}
		synctest.Wait()

		// No test can hold back a goroutine, so show gocql's Close the state that
		// it finds when the heartbeat has yet to run.
		state := reflect.ValueOf(conn.session).Elem().FieldByName("control").Elem().FieldByName("state")
		if !atomic.CompareAndSwapInt32((*int32)(state.Addr().UnsafePointer()), 1, 0) {
			t.Fatal("gocql's heartbeat has not started")
		}
		conn.Close()
		time.Sleep(time.Minute)
	})
}
