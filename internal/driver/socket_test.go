package driver

import (
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
)

// withSocket gives test a socket on a pipe, where a write waits until it is read.
func withSocket(t *testing.T, alone bool, test func(s *socket, peer net.Conn)) {
	synctest.Test(t, func(*testing.T) {
		ours, peer := net.Pipe()
		s := &socket{Conn: ours, raw: ours, onClose: func() {}, alone: func() bool { return alone }, transfers: new(transfers), backlog: new(backlog), wake: make(chan struct{}, 1)}
		go s.flush()
		defer s.Close()
		test(s, peer)
	})
}

func TestAPeerThatStopsReadingFillsABoundedQueue(t *testing.T) {
	withSocket(t, false, func(s *socket, _ net.Conn) {
		frame, queued := make([]byte, 8<<20), 0
		var err error
		for ; err == nil && queued < 10*maxQueue; queued += len(frame) {
			_, err = s.Write(frame)
		}
		if !errors.Is(err, errBacklog) || queued > 2*(maxQueue+2*len(frame)) {
			t.Errorf("after %d bytes the error is %v", queued, err)
		}
	})
}

func TestOnlyASmallFrameOnAnIdleSocketIsWrittenDirectly(t *testing.T) {
	withSocket(t, true, func(s *socket, peer net.Conn) {
		written := make(chan struct{})
		go func() {
			_, _ = s.Write([]byte("a"))
			close(written)
		}()
		synctest.Wait()
		select {
		case <-written:
			t.Error("a single frame was queued")
		default:
		}
		_, _ = peer.Read(make([]byte, 1))
		<-written

		// Neither may wait, and the small one must not overtake.
		_, _ = s.Write(make([]byte, maxDirect+1))
		synctest.Wait()
		_, _ = s.Write([]byte("b"))
		got := make([]byte, maxDirect+2)
		if _, err := io.ReadFull(peer, got); err != nil || got[maxDirect+1] != 'b' {
			t.Errorf("the last byte is %q: %v", got[maxDirect+1], err)
		}
	})
}
