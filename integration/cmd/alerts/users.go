package main

import (
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"
)

// maxOpen bounds the requests that one kind of user has in flight.
const maxOpen = 900

// A visit is one kind of request to the example.
type visit struct{ method, path, form, token string }

func lookUp() visit       { return visit{method: http.MethodGet, path: "/me", token: rand.Text()} }
func lookUpBuried() visit { return visit{method: http.MethodGet, path: "/me", token: buriedToken} }
func guess() visit {
	return visit{method: http.MethodPost, path: "/login", form: "name=ada&password=wrong-guess"}
}

// send makes perSecond visits to a job until stop is called. Like real users, they do not
// wait for each other, and it is for Prometheus to tell how they fared.
func (f *fleet) send(ctx context.Context, job string, perSecond int, next func() visit) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: maxOpen}}
	open := make(chan struct{}, maxOpen)
	var running sync.WaitGroup
	running.Go(func() {
		ticker := time.NewTicker(time.Second / time.Duration(perSecond))
		defer ticker.Stop()
		for ; ctx.Err() == nil; <-ticker.C {
			select {
			case open <- struct{}{}:
				running.Go(func() {
					next().make(ctx, client, f.public[job])
					<-open
				})
			default:
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
		client.CloseIdleConnections()
	}
}

func (v visit) make(ctx context.Context, client *http.Client, addr string) {
	request, err := http.NewRequestWithContext(ctx, v.method, "http://"+addr+v.path, strings.NewReader(v.form))
	if err != nil {
		return
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Authorization", "Bearer "+v.token)
	if response, err := client.Do(request); err == nil {
		_, _ = io.Copy(io.Discard, response.Body) // so that the connection is used again
		response.Body.Close()
	}
}
