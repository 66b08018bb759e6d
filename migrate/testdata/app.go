// This is the program that make check-install builds outside the checkout. It dials nothing.
package main

import (
	"context"
	"log"

	"github.com/cqlguard/cqlguard/migrate"
)

func main() {
	if _, err := migrate.OpenSwitch(context.Background(), nil); err == nil {
		log.Fatal("a switch was opened on no database")
	}
	log.Print("installed")
}
