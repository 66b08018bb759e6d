package driver

import (
	"fmt"
	"testing"
)

func TestAHostInfoHasAllThatIsKnown(t *testing.T) {
	row := nodeRow{
		HostID: [16]byte{15: 1}, DataCenter: "ORD", Rack: "r1", ClusterName: "main", Partitioner: "RandomPartitioner",
		RPCAddress: "127.0.1.1", Peer: "127.0.1.2", BroadcastAddress: "127.0.1.3", ListenAddress: "127.0.1.4", PreferredIP: "127.0.1.5",
		Tokens: []string{"85070591730234615865843651857942052864"}, ReleaseVersion: "5.0.2", DSEVersion: "6.8", Workload: "Search",
	}
	h := row.node().HostInfo(Target{Addr: "[::1]:19042", Name: "db.test"})
	equal(t, "the addresses", fmt.Sprintln(h.ConnectAddressAndPort(), h.HostnameAndPort(), h.RPCAddress(), h.Peer(), h.BroadcastAddress(), h.ListenAddress(), h.PreferredIP()),
		"[::1]:19042 db.test:19042 127.0.1.1 127.0.1.2 127.0.1.3 127.0.1.4 127.0.1.5\n")
	equal(t, "the rest", fmt.Sprintln(h.HostID(), h.DataCenter(), h.Rack(), h.ClusterName(), h.Partitioner(), h.Tokens(), h.Version(), h.DSEVersion(), h.WorkLoad(), h.State()),
		"00000000-0000-0000-0000-000000000001 ORD r1 main RandomPartitioner [85070591730234615865843651857942052864] v5.0.2 6.8 Search UP\n")

	// gocql panics over a host with no address.
	equal(t, "the address behind a name", row.node().HostInfo(Target{Addr: "proxy.test:1"}).ConnectAddress().String(), "127.0.1.1")
	equal(t, "the address of an unknown node", Node{}.HostInfo(Target{Addr: "proxy.test:1"}).ConnectAddress().String(), "127.0.0.1")
}
