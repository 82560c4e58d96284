// Command remotesigner runs both sides of remote signing on loopback: an
// operator's server, which holds the agent's key, and an agent on a User's
// device, which does not. It signs in the clear and then blindly.
//
//	go run ./examples/remotesigner
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	fmt.Fprintln(out, "In the clear")
	if err := demonstrate(ctx, out, false); err != nil {
		return err
	}
	fmt.Fprintln(out, "Blindly")
	return demonstrate(ctx, out, true)
}

func demonstrate(ctx context.Context, out io.Writer, blind bool) error {
	op, err := startOperator(out, blind)
	if err != nil {
		return err
	}
	defer op.server.Close()
	return runDevice(ctx, out, op.server.URL, op.server.Client(), op.aliceToken, blind)
}
