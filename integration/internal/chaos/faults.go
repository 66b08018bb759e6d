package chaos

import (
	"context"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/proxy"
)

// A fault is something that can go wrong with a node.
type fault struct {
	name string
	// spreads lists how many nodes it may affect at once, each entry as likely.
	spreads []int
	// recovery is the time that the plan leaves for end.
	recovery time.Duration
	begin    func(*cluster.Node) error
	end      func(context.Context, *cluster.Node) error
}

// processFaults affect Cassandra itself. Pausing two nodes takes the quorum.
func processFaults() []fault {
	pause := fault{
		name: "pause", spreads: []int{1, 1, 2}, recovery: time.Second,
		begin: (*cluster.Node).Pause,
		end:   func(_ context.Context, n *cluster.Node) error { return n.Resume() },
	}
	kill := fault{
		name: "kill", spreads: []int{1}, recovery: 15 * time.Second,
		begin: func(n *cluster.Node) error { n.Kill(); return nil },
		end:   func(ctx context.Context, n *cluster.Node) error { return n.Start(ctx) },
	}
	return []fault{kill, pause, pause}
}

// networkFaults occur between the session and the nodes.
func networkFaults() []fault {
	onProxy := func(name string, spreads []int, begin func(*proxy.Proxy), end func(*proxy.Proxy) error) fault {
		return fault{
			name: name, spreads: spreads,
			begin: func(n *cluster.Node) error { begin(n.Proxy()); return nil },
			end:   func(_ context.Context, n *cluster.Node) error { return end(n.Proxy()) },
		}
	}
	mostlyOne := []int{1, 1, 1, 2, 3}
	return []fault{
		onProxy("black hole, then late delivery", mostlyOne, (*proxy.Proxy).BlackHole, (*proxy.Proxy).Heal),
		onProxy("black hole, then dead sockets", mostlyOne, (*proxy.Proxy).BlackHole, (*proxy.Proxy).HealNewConnections),
		onProxy("cut", []int{1, 1, 2}, (*proxy.Proxy).Cut, (*proxy.Proxy).Heal),
		onProxy("delay", mostlyOne, func(p *proxy.Proxy) { p.Delay(300 * time.Millisecond) }, (*proxy.Proxy).Heal),
		// On every node, or the session would steer round the fault that tempts it
		// most to send a write twice.
		onProxy("lost replies", []int{3}, func(p *proxy.Proxy) { p.DropReplies(proxy.EveryNth(5)) }, (*proxy.Proxy).Heal),
	}
}
