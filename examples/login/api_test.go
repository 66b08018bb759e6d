package main

import (
	"bytes"
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/session/sessiontest"
)

func account(hash any) sessiontest.Reply {
	return sessiontest.Rows(sessiontest.Row{"name": "ada", "password_hash": hash})
}

func TestSignUpStoresAHash(t *testing.T) {
	f := newFixture(t)
	f.db.On(insertAccount, sessiontest.Reply{}, sessiontest.NotApplied(sessiontest.Row{"name": "ada"}))
	f.request(t, "POST /signup", "name=Ada&password="+password, "", http.StatusCreated)
	equal(t, "the address's limiter", f.byAddress.calls, "allow 192.0.2.1")

	values := f.db.Calls()[0].Values
	equal(t, "the name", values[0], "ada")
	if right, err := f.hasher.matches(t.Context(), password, values[1].(string)); !right || err != nil {
		t.Errorf("%q is not the password's hash: %v", values[1], err)
	}
	f.request(t, "POST /signup", adaForm, "", http.StatusConflict)
}

func TestSignUpSettlesAnUnknownOutcome(t *testing.T) {
	always := func(r sessiontest.Reply) func(any) sessiontest.Reply {
		return func(any) sessiontest.Reply { return r }
	}
	for _, c := range []struct {
		name   string
		read   func(insertedHash any) sessiontest.Reply
		status int
		says   string
	}{
		{"it was applied", account, http.StatusCreated, "created"},
		{"someone else has the name", always(account(cheapHash)), http.StatusConflict, "taken"},
		{"it may yet be applied", always(sessiontest.Rows()), http.StatusServiceUnavailable, "may have been created"},
		{"the read fails too", always(sessiontest.Fail(session.ErrNoHostAvailable)), http.StatusServiceUnavailable, "may have been created"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t)
			var hash any
			f.db.Handle(insertAccount, func(call sessiontest.Call) sessiontest.Reply {
				hash = call.Values[1]
				return sessiontest.Fail(session.ErrOutcomeUnknown)
			})
			f.db.Handle(selectAccount, func(sessiontest.Call) sessiontest.Reply { return c.read(hash) })

			if body := f.request(t, "POST /signup", adaForm, "", c.status).Body.String(); !strings.Contains(body, c.says) {
				t.Errorf("the client is told %q", body)
			}
			if calls := f.db.Calls(); len(calls) != 2 || calls[1].Consistency != session.LocalSerial {
				t.Errorf("want one insert and one serial read, got %+v", calls)
			}
		})
	}
}

func TestWhatALoginCounts(t *testing.T) {
	for _, c := range []struct {
		name, form       string
		read             sessiontest.Reply
		status           int
		account, address string // what follows the allow
	}{
		{"the right password", adaForm, account(cheapHash), http.StatusOK, ", reset ada", ", refund"},
		{"a wrong password", adaForm + "!", account(cheapHash), http.StatusUnauthorized, "", ""},
		{"an unknown name", adaForm, sessiontest.Rows(), http.StatusUnauthorized, "", ""},
		{"a failed read", adaForm, sessiontest.Fail(session.ErrOperationTimedOut), http.StatusServiceUnavailable, ", refund", ", refund"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t)
			f.db.On(selectAccount, c.read)
			f.db.On(insertToken)
			f.request(t, "POST /login", c.form, "", c.status)
			equal(t, "the account's limiter", f.byAccount.calls, "allow ada"+c.account)
			equal(t, "the address's limiter", f.byAddress.calls, "allow 192.0.2.1"+c.address)
		})
	}
}

func TestOurFailuresLockNobodyOut(t *testing.T) {
	const refunded = "allow 192.0.2.1, refund"
	t.Run("a sign-up", func(t *testing.T) {
		f := newFixture(t)
		f.db.On(insertAccount, sessiontest.Fail(session.ErrNoHostAvailable))
		f.request(t, "POST /signup", adaForm, "", http.StatusServiceUnavailable)
		equal(t, "the address's limiter", f.byAddress.calls, refunded)
	})
	t.Run("the second limiter", func(t *testing.T) {
		f := newFixture(t)
		f.byAccount.allowErr = session.ErrOperationTimedOut
		f.request(t, "POST /login", adaForm, "", http.StatusServiceUnavailable)
		equal(t, "the address's limiter", f.byAddress.calls, refunded)
	})
	t.Run("a request that has run out of time", func(t *testing.T) {
		f := newFixture(t)
		ctx, cancel := context.WithCancel(t.Context())
		f.db.Handle(selectAccount, func(sessiontest.Call) sessiontest.Reply {
			cancel()
			return sessiontest.Hang()
		})
		r := httptest.NewRequestWithContext(ctx, http.MethodPost, "/login", strings.NewReader(adaForm))
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		f.routes().ServeHTTP(httptest.NewRecorder(), r)
		equal(t, "the address's limiter", f.byAddress.calls, refunded)
	})
	t.Run("but a locked account costs its address", func(t *testing.T) {
		f := newFixture(t)
		f.byAccount.lockedFor = time.Minute
		f.request(t, "POST /login", adaForm, "", http.StatusTooManyRequests)
		equal(t, "the address's limiter", f.byAddress.calls, "allow 192.0.2.1")
	})
}

// Nothing is scripted in this test or the next, so any statement would fail it.
func TestALockOutReadsNoAccount(t *testing.T) {
	f := newFixture(t)
	f.byAddress.lockedFor = 1500 * time.Millisecond
	f.request(t, "POST /signup", adaForm, "", http.StatusTooManyRequests)
	equal(t, "Retry-After", f.request(t, "POST /login", adaForm, "", http.StatusTooManyRequests).Header().Get("Retry-After"), "2")
	equal(t, "the account's limiter", f.byAccount.calls, "")

	f.byAddress.lockedFor, f.byAccount.lockedFor = 0, time.Minute
	f.request(t, "POST /login", adaForm, "", http.StatusTooManyRequests)
	for _, err := range []error{session.ErrNoHostAvailable, session.ErrTooManyCalls} {
		f.byAccount.lockedFor, f.byAccount.allowErr = 0, err
		equal(t, "Retry-After", f.request(t, "POST /login", adaForm, "", http.StatusServiceUnavailable).Header().Get("Retry-After"), "1")
	}
}

func TestBadRequestsCostNothing(t *testing.T) {
	f := newFixture(t)
	for _, route := range []string{"POST /signup", "POST /login"} {
		for _, form := range []string{
			"", `{"name": "ada"}`, adaForm + "%zz", "name=ada&password=1234567", "name=ada&password=" + strings.Repeat("x", 257),
			"name=&password=" + password, "name=ada%0A&password=" + password, "name=%E2%84%AA&password=" + password,
			"name=" + strings.Repeat("a", 65) + "&password=" + password,
		} {
			f.request(t, route, form, "", http.StatusBadRequest)
		}
		f.request(t, route+"?"+adaForm, "", "", http.StatusBadRequest)
		f.request(t, route, adaForm+strings.Repeat("x", maxBody), "", http.StatusRequestEntityTooLarge)
	}
	f.request(t, "GET /me", "", "", http.StatusUnauthorized)
	equal(t, "the limiters", f.byAccount.calls+f.byAddress.calls, "")
}

func TestALoginStandsIfItCannotBeForgiven(t *testing.T) {
	f := newFixture(t)
	f.byAccount.undoErr = session.ErrOutcomeUnknown
	f.db.On(selectAccount, account(cheapHash))
	f.db.On(insertToken)
	f.request(t, "POST /login", adaForm, "", http.StatusOK)
}

func TestATokenIsStoredAsADigest(t *testing.T) {
	f := newFixture(t)
	f.db.On(selectAccount, account(cheapHash))
	f.db.On(insertToken, sessiontest.Reply{}, sessiontest.Fail(session.ErrOutcomeUnknown))
	token := strings.TrimSpace(f.request(t, "POST /login", adaForm, "", http.StatusOK).Body.String())
	values := f.db.Calls()[1].Values
	stored := values[0].([]byte)
	equal(t, "the token is in the table", bytes.Contains(stored, []byte(token)), false)
	equal(t, "its TTL", values[2], 24*60*60)

	f.db.Handle(selectToken, func(call sessiontest.Call) sessiontest.Reply {
		if !bytes.Equal(call.Values[0].([]byte), stored) {
			return sessiontest.Rows()
		}
		return sessiontest.Rows(sessiontest.Row{"name": "ada"})
	})
	equal(t, "its owner", f.request(t, "GET /me", "", token, http.StatusOK).Body.String(), "ada\n")
	f.request(t, "POST /logout", "", "made-up", http.StatusUnauthorized) // with no script for the delete
	f.db.On(deleteToken)
	f.request(t, "POST /logout", "", token, http.StatusOK)

	f.request(t, "POST /login", adaForm, "", http.StatusServiceUnavailable) // a token that may not work is not given out
}

func TestAnOutageIsA503ThatRevealsAndLogsNothing(t *testing.T) {
	f := newFixture(t)
	end := f.db.Outage()
	for _, route := range []string{"POST /signup", "POST /login", "GET /me", "POST /logout"} {
		w := f.request(t, route, adaForm, "token", http.StatusServiceUnavailable)
		equal(t, route, w.Body.String(), "try again later\n")
		equal(t, "Retry-After", w.Header().Get("Retry-After"), "1")
	}
	equal(t, "lines logged", f.logs.Len(), 0)

	end()
	f.db.On(insertAccount)
	f.request(t, "POST /signup", adaForm, "", http.StatusCreated)
}

func TestABugIsA500ThatIsLogged(t *testing.T) {
	f := newFixture(t)
	f.db.On(selectToken, sessiontest.Fail(session.ErrInvalidQuery))
	equal(t, "the body", f.request(t, "GET /me", "", "token", http.StatusInternalServerError).Body.String(), "something is wrong on our side\n")
	equal(t, "lines logged", f.logs.Len(), 1)

	for range 20 {
		f.request(t, "GET /me", "", "token", http.StatusInternalServerError)
	}
	equal(t, "lines logged after a flood", f.logs.Len(), 1)
}

func TestRequestsPastTheBoundAreTurnedAway(t *testing.T) {
	f := newFixture(t)
	for range maxInFlight - 1 {
		f.inFlight <- struct{}{}
	}
	for range 2 { // the last slot is given back
		f.request(t, "GET /me", "", "", http.StatusUnauthorized)
	}
	f.inFlight <- struct{}{}
	f.request(t, "GET /me", "", "", http.StatusServiceUnavailable)
}
