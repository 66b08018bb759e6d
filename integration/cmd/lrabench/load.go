package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path"
	"sync"
	"time"
)

// load acts as the clients and the participants.
type load struct {
	client  *http.Client
	server  *http.Server
	serving sync.WaitGroup
	url     string        // the participants'
	timeout time.Duration // for a request, and for the callbacks after a close
	open    sync.Map      // from uid to *action, until the action is closed
}

type action struct {
	uid       string
	completed [2]chan struct{} // gets a value when that participant is told
}

func newLoad() (*load, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l := &load{url: "http://" + listener.Addr().String(), timeout: 30 * time.Second}
	l.client = &http.Client{Timeout: l.timeout, Transport: &http.Transport{MaxIdleConnsPerHost: 4096}}
	mux := http.NewServeMux()
	for participant := range len(action{}.completed) {
		mux.HandleFunc(fmt.Sprintf("PUT /%d/complete", participant), func(_ http.ResponseWriter, r *http.Request) {
			if a, ok := l.open.Load(path.Base(r.Header.Get("Long-Running-Action"))); ok {
				select {
				case a.(*action).completed[participant] <- struct{}{}:
				default: // a repeat, which the protocol allows
				}
			}
		})
		mux.HandleFunc(fmt.Sprintf("PUT /%d/compensate", participant), func(http.ResponseWriter, *http.Request) {})
	}
	l.server = &http.Server{Handler: mux}
	l.serving.Go(func() { _ = l.server.Serve(listener) }) // a failure shows as missing callbacks
	return l, nil
}

func (l *load) close() {
	l.client.CloseIdleConnections()
	l.server.Close()
	l.serving.Wait()
}

// act does one unit of work on the coordinator at base.
func (l *load) act(ctx context.Context, base string) error {
	a, err := l.begin(ctx, base)
	if err != nil {
		return err
	}
	return l.finish(ctx, base, a)
}

// begin starts an action and joins both participants to it.
func (l *load) begin(ctx context.Context, base string) (*action, error) {
	id, err := l.call(ctx, http.MethodPost, base+"/start?ClientID=bench", "")
	if err != nil {
		return nil, fmt.Errorf("start: %w", err)
	}
	a := &action{uid: path.Base(id)}
	for i := range a.completed {
		a.completed[i] = make(chan struct{}, 1)
		links := fmt.Sprintf(`<%[1]s/%[2]d/compensate>; rel="compensate",<%[1]s/%[2]d/complete>; rel="complete"`, l.url, i)
		if _, err := l.call(ctx, http.MethodPut, base+"/"+a.uid, links); err != nil {
			return nil, fmt.Errorf("join: %w", err)
		}
	}
	return a, nil
}

// finish closes the action, and returns once both participants have been told.
func (l *load) finish(ctx context.Context, base string, a *action) error {
	l.open.Store(a.uid, a)
	defer l.open.Delete(a.uid)
	if _, err := l.call(ctx, http.MethodPut, base+"/"+a.uid+"/close", ""); err != nil {
		return fmt.Errorf("close: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	for i, completed := range a.completed {
		select {
		case <-completed:
		case <-ctx.Done():
			return fmt.Errorf("participant %d was not told to complete: %w", i, ctx.Err())
		}
	}
	return nil
}

var errUnavailable = errors.New("503 Service Unavailable")

func (l *load) call(ctx context.Context, method, url, links string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Accept", "text/plain")
	if links != "" {
		request.Header.Set("Link", links)
	}
	response, err := l.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 4096))
	switch response.StatusCode {
	case http.StatusOK, http.StatusCreated:
		return string(body), err
	case http.StatusServiceUnavailable:
		return "", fmt.Errorf("%w: %s", errUnavailable, body)
	default:
		return "", fmt.Errorf("%s: %s", response.Status, body)
	}
}
