package telemetry_test

import (
	"sync"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
)

func TestOverloadShowsInMetrics(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		cluster := testutil.DCs("ORD")
		cluster.Capacity = fake.Capacity{Threads: 1, Each: 20 * time.Millisecond} // 150 calls a second in all
		k := newSDK()
		s := testutil.Open(t, testutil.Config(testutil.Cluster(t, cluster)))
		k.instrument(t, s)
		unloaded := k.collect(t)["cqlguard.calls.limit"]

		var calls sync.WaitGroup
		for n := range 4000 {
			calls.Go(func() { _ = s.Query(testutil.ReadName, n).Exec(t.Context()) })
			time.Sleep(2 * time.Millisecond)
		}
		loaded := k.collect(t)
		testutil.Equal(t, "the limit has fallen", 0 < loaded["cqlguard.calls.limit"] && loaded["cqlguard.calls.limit"] < unloaded, true)
		testutil.Equal(t, "calls wait", loaded["cqlguard.calls.waiting"] > 0, true)

		calls.Wait()
		shed := int64(s.Stats().Shed)
		testutil.Equal(t, "calls were shed", shed > 0, true)
		k.expect(t, map[string]int64{
			"cqlguard.calls.shed": shed, "cqlguard.calls.waiting": 0,
			"db.client.operation.duration db.collection.name=users db.namespace=app db.operation.name=SELECT " +
				"db.system.name=cassandra error.type=too_many_calls": shed,
		})
	})
}
