package chaos

import "testing"

func TestAQuorumIsLostWhileMostNodesAreStruck(t *testing.T) {
	d := newDamage(3)
	want := func(spared bool, when string) {
		t.Helper()
		if got := d.sparesQuorum(); got != spared {
			t.Errorf("%s: a quorum is spared = %t, want %t", when, got, spared)
		}
	}
	d.begin([]int{0})
	undoSame := d.begin([]int{0})
	want(true, "two faults on one node")
	undoOther := d.begin([]int{2})
	want(false, "faults on two nodes")
	undoSame()
	want(false, "one of a node's two faults undone")
	undoOther()
	want(true, "one node recovered")
}
