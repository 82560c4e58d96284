// Poppy is a Personal Agent for the terminal: it discovers Companies, signs in,
// calls their tools, asks for approvals and chats. It also checks documents, and
// runs a Company to test against.
//
// Run "poppy help" for the commands, or "poppy demo" for a tour. The manual is
// docs/command.md.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
)

func main() {
	// The first signal lets the command save its state. A second one ends it at once.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop)
	// A closed pipe must not end the process in the middle of a refresh, either.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	a := &app{console: console.New(os.Stdin, os.Stdout, os.Stderr)}
	os.Exit(a.run(ctx, os.Args[1:]))
}
