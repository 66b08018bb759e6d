package lra

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// addWithLogHook adds a member whose logger runs hook on the first message that holds
// phrase. The returned flag is set once hook has returned. If the member logs under a
// lock that hook needs, the test deadlocks.
func (s *fixture) addWithLogHook(phrase string, hook func()) (*member, *atomic.Bool) {
	var called, returned atomic.Bool
	s.cfg.Logger = s.cfg.Logger.WithOptions(zap.Hooks(func(entry zapcore.Entry) error {
		if strings.Contains(entry.Message, phrase) && !called.Swap(true) {
			hook()
			returned.Store(true)
		}
		return nil
	}))
	m := s.add()
	time.Sleep(3 * time.Second)
	return m, &returned
}

func TestALogHookMayListActionsWhenOneFails(t *testing.T) {
	withFixture(t, 0, func(s *fixture) {
		var listed reply
		_, returned := s.addWithLogHook("kept for an operator", func() { listed = s.call("GET", groupURL+"/recovery/failed", "") })
		id := s.start("")
		s.join(id, "p")
		s.script("/p/complete", respondWith(http.StatusConflict, "FailedToComplete"))
		s.close(id, FailedToClose)
		time.Sleep(time.Second)
		equal(t, "the hook returned", returned.Load(), true)
		s.want(listed, http.StatusOK, uidOf(id))
	})
}

func TestALogHookMaySendARequestWhenCassandraIsLost(t *testing.T) {
	withFixture(t, 0, func(s *fixture) {
		var code atomic.Int64
		s.addWithLogHook("cannot reach Cassandra", func() { code.Store(int64(s.call("GET", groupURL, "").code)) })
		s.failStore(func(*member, string, bool) error { return errDown })
		time.Sleep(2 * requestTimeout)
		equal(t, "the status of the hook's request", code.Load(), http.StatusServiceUnavailable)

		s.failStore(nil)
		time.Sleep(3 * time.Second)
		s.close(s.start(""), Closed)
	})
}

func TestALogHookMayCallCloseDuringClosesOwnWarnings(t *testing.T) {
	for phrase, prepare := range map[string]func(*fixture){
		"the last member has stopped": func(s *fixture) { s.start("") },
		"stopped without word":        func(s *fixture) { s.failStore(func(*member, string, bool) error { return errDown }) },
	} {
		t.Run(phrase, func(t *testing.T) {
			withFixture(t, 0, func(s *fixture) {
				m, returned := s.addWithLogHook(phrase, func() { s.members[0].Close() })
				prepare(s)
				m.Close()
				equal(t, "the hook returned", returned.Load(), true)
				s.wantLog(phrase, 1)
			})
		})
	}
}
