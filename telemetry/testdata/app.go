// This is the program that make check-install builds outside the checkout. It dials nothing.
package main

import (
	"context"
	"errors"
	"log"
	"net"

	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/telemetry"
)

type nowhere struct{}

func (nowhere) DialContext(context.Context, string, string) (net.Conn, error) {
	return nil, errors.New("there is no cluster")
}

func main() {
	s, err := session.Open(context.Background(), session.Config{Hosts: []string{"127.0.0.1"}, Dialer: nowhere{}, Lazy: true})
	if err != nil {
		log.Fatal(err)
	}
	defer s.Close()
	stop, err := telemetry.Instrument(s, telemetry.Config{})
	if err == nil {
		err = stop()
	}
	if err != nil {
		log.Fatal(err)
	}
	log.Print("installed")
}
