// Quickstart takes an agent through the whole protocol, against a test Company
// on loopback. It needs no set-up.
//
//	go run ./examples/quickstart
//
// The steps are in tour/tour.go, which "poppy demo" runs too.
package main

import (
	"context"
	"log"
	"os"

	"github.com/poppygo/poppy-go/examples/quickstart/tour"
)

func main() {
	if err := tour.Run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
