package lra

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cqlguard/cqlguard/session"
)

func (s *fixture) client() *Client {
	return &Client{URL: "http://group.test", HTTP: &http.Client{Transport: s}}
}

// participant answers with the errors in turn, and then with nil.
func (s *fixture) participant(calls *[]string, errs ...error) *Participant {
	note := func(verb string) func(context.Context, string, string) error {
		return func(_ context.Context, id, data string) (err error) {
			s.with(func() {
				if *calls = append(*calls, verb+" "+id+" "+data); len(errs) > 0 {
					err, errs = errs[0], errs[1:]
				}
			})
			return err
		}
	}
	p := &Participant{URL: "http://a.shop.test/go", Compensate: note("compensate"), Complete: note("complete")}
	s.script("/go/compensate", p.ServeHTTP)
	s.script("/go/complete", p.ServeHTTP)
	return p
}

func wantError(t *testing.T, err, target error, phrase string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got %v, want %v with %q", err, target, phrase)
	}
}

func TestClientAndParticipant(t *testing.T) {
	withFixture(t, 2, func(s *fixture) {
		ctx, client := s.t.Context(), s.client()
		var calls []string
		p := s.participant(&calls, errDown, nil, ErrFailed)
		parent, err := client.Start(ctx, StartOptions{Name: "a&b", TimeLimit: time.Minute})
		must(s.t, err)
		equal(t, "the name", s.list("")[0].ClientID, "a&b")
		child, err := client.Start(ctx, StartOptions{Parent: parent})
		must(s.t, err)
		s.owner(parent).kill()
		must(s.t, client.Join(ctx, child, p, "seat 7"))

		status, err := client.Close(ctx, child)
		must(s.t, err)
		equal(t, "the child", status, Closing)
		time.Sleep(time.Second)
		status, err = client.Cancel(ctx, parent)
		wantError(t, err, ErrFailed, "kept for an operator")
		equal(t, "the parent", status, FailedToCancel)
		s.with(func() {
			if want := []string{"complete " + child + " seat 7", "complete " + child + " seat 7", "compensate " + child + " seat 7"}; !slices.Equal(calls, want) {
				t.Errorf("got %q, want %q", calls, want)
			}
		})
		wantError(t, client.Join(ctx, parent, p, ""), ErrEnded, "FailedToCancel")
	})
}

func TestClientLearnsAnOutcomeThatItMissed(t *testing.T) {
	withFixture(t, 2, func(s *fixture) {
		id := s.start("TimeLimit=1000")
		time.Sleep(2 * time.Second)
		s.owner(id).kill()
		status, err := s.client().Close(s.t.Context(), id)
		wantError(t, err, ErrEnded, "it is Cancelled")
		equal(t, "the status", status, Cancelled)
	})
}

func TestClientSaysWhenItCannotTell(t *testing.T) {
	withFixture(t, 1, func(s *fixture) {
		ctx, id := s.t.Context(), s.start("")
		s.failStore(func(*member, string, bool) error { return errDown })
		began := time.Now()
		_, err := s.client().Start(ctx, StartOptions{})
		wantError(t, err, session.ErrOutcomeUnknown, "503")
		atMost(t, "a start with no limit", time.Since(began), requestTimeout)

		_, err = s.client().Close(ctx, id)
		wantError(t, err, session.ErrOutcomeUnknown, "")
		wantError(t, err, context.DeadlineExceeded, "")
		wantError(t, err, session.ErrOperationTimedOut, "")
		equal(t, "the id's being in the error", strings.Contains(err.Error(), uidOf(id)), false)

		_, err = s.client().Status(ctx, id)
		wantError(t, err, session.ErrNoHostAvailable, "")
		equal(t, "a read's being of unknown outcome", errors.Is(err, session.ErrOutcomeUnknown), false)
	})
}

func TestAStartThatWasNeverSentIsRepeatedAndNotUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var dials atomic.Int32
		writeError := func(context.Context, string, string) (net.Conn, error) {
			dials.Add(1)
			return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
		}
		client := &Client{URL: groupURL, HTTP: &http.Client{Transport: &http.Transport{DialContext: writeError}}}
		_, err := client.Start(t.Context(), StartOptions{})
		wantError(t, err, session.ErrNoHostAvailable, "refused")
		equal(t, "its being of unknown outcome", errors.Is(err, session.ErrOutcomeUnknown), false)
		equal(t, "its being repeated", dials.Load() > 1, true)
	})
}

func TestClientRefusesBadInput(t *testing.T) {
	withFixture(t, 1, func(s *fixture) {
		ctx, client, id := s.t.Context(), s.client(), s.start("")
		p := s.participant(new([]string))
		for _, stranger := range []string{"/", "..", "recovery", "http://b.shop.test/lra-coordinator/0x", "%2e%2e%2f"} {
			wantError(t, client.Join(ctx, stranger, p, ""), ErrEnded, "no such action")
		}
		s.wantReceived()
		wantError(t, client.Join(ctx, "", p, ""), nil, Header)
		_, err := client.Close(ctx, "")
		wantError(t, err, nil, "the id is empty")
		wantError(t, client.Join(ctx, id, p, "two\nlines"), nil, "base64")
		wantError(t, client.Join(ctx, id, nil, ""), nil, "Compensate")
		wantError(t, client.Join(ctx, id, &Participant{Compensate: p.Compensate}, ""), nil, "URL")
		_, err = new(Client).Status(ctx, id)
		wantError(t, err, nil, "the Client's URL")
		s.want(s.call("GET", p.URL+"/compensate", "", Header, id), 400, "PUT")
	})
}
