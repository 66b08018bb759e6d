package detect

import (
	"testing"
	"time"
)

func TestAPartitionIsBlamedOnceTwoHostsDoBadlyWithIt(t *testing.T) {
	var partitions BadPartitions
	now := time.Unix(1e9, 0)
	for i, step := range []struct {
		after time.Duration
		token int64
		host  string
		want  bool
	}{
		{0, -7, "a", false},
		{time.Second, -7, "a", false},
		{0, 8, "b", false},
		{time.Second, -7, "b", true},
		{time.Second, -7, "b", true},
		{partitionMemory, -7, "b", false},
		{0, -7 + rememberedPartitions, "a", false},
	} {
		now = now.Add(step.after)
		if got := partitions.Explains(step.token, step.host, now); got != step.want {
			t.Errorf("step %d: %t, want %t", i, got, step.want)
		}
	}
}
