// Command saga books trips across two services, a flight and a hotel, so that each
// traveller gets both or neither. To keep it to one command, the services and the
// coordinator run in this process, each on its own port.
//
//	make cluster-up
//	go -C examples run ./saga
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/cqlguard/cqlguard/lra"
	"github.com/cqlguard/cqlguard/session"
)

func main() {
	url := flag.String("cassandra", "cassandra://127.0.1.1/demo?dc=ORD", "the cluster and keyspace")
	flag.Parse()
	if err := run(context.Background(), *url); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, cassandraURL string) error {
	cfg, err := session.ParseURL(cassandraURL)
	if err != nil {
		return err
	}
	s, err := session.Open(ctx, cfg)
	if err != nil {
		return err
	}
	defer s.Close()
	if err := lra.CreateTables(ctx, s); err != nil {
		return err
	}

	var hosts [3]*host
	for i := range hosts {
		if hosts[i], err = listen(); err != nil {
			return err
		}
		defer hosts[i].Close()
	}
	home, flights, hotels := hosts[0], hosts[1], hosts[2]

	coordinator, err := lra.New(ctx, s, lra.Config{Group: "trips", URL: home.url, AllowCallbacks: []string{flights.url, hotels.url}})
	if err != nil {
		return err
	}
	defer coordinator.Close()
	home.mux.Handle("/lra-coordinator/", coordinator)

	sagas := &lra.Client{URL: home.url}
	newService("flight", 2, sagas, flights.url).register(flights.mux)
	newService("hotel", 1, sagas, hotels.url).register(hotels.mux)
	for _, traveller := range []string{"first", "second"} {
		status, err := bookTrip(ctx, sagas, traveller, flights.url, hotels.url)
		if err != nil {
			return err
		}
		fmt.Printf("trip: %s is %s\n", traveller, status)
	}
	return nil
}

// A host is a server on a free loopback port.
type host struct {
	*http.Server
	mux *http.ServeMux
	url string
}

func listen() (*host, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	h := &host{mux: http.NewServeMux(), url: "http://" + listener.Addr().String()}
	h.Server = &http.Server{Handler: h.mux, ReadTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	go func() { _ = h.Serve(listener) }() // until Close
	return h, nil
}
