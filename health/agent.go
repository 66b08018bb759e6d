package health

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

const acceptPause = 50 * time.Millisecond

// ServeAgent answers HAProxy's agent-check on l: up at full weight when healthy,
// up at half weight when degraded, drain when draining, and otherwise down.
//
// It blocks until the monitor is closed, then closes l and returns nil. If l is
// closed first, it returns that error.
func (m *Monitor) ServeAgent(l net.Listener) error {
	defer l.Close()
	defer context.AfterFunc(m.ctx, func() { l.Close() })()
	for m.ctx.Err() == nil {
		conn, err := l.Accept()
		switch {
		case err == nil:
			// One short line fits any socket's buffer, so no peer can hold up the next.
			_ = conn.SetDeadline(time.Now().Add(time.Second))
			_, _ = io.WriteString(conn, agentLine(m.Verdict()))
			conn.Close()
		case m.ctx.Err() != nil:
		case errors.Is(err, net.ErrClosed):
			return fmt.Errorf("health: agent: %w", err)
		default:
			// The process may be out of file descriptors. Keep trying, because HAProxy
			// keeps an agent's last answer for as long as the agent is silent.
			time.Sleep(acceptPause)
		}
	}
	return nil
}

// agentLine says "ready" as well as "up", since only that undoes an earlier "drain".
func agentLine(v Verdict) string {
	switch v.State {
	case Healthy:
		return "up ready 100%\n"
	case Degraded:
		return "up ready 50%\n"
	case Draining:
		return "drain\n"
	default:
		return "down #" + v.Reason + "\n"
	}
}
