package main

import (
	"io"
	"strings"

	"github.com/poppygo/poppy-go/examples/quickstart/tour"
	"github.com/spf13/cobra"
)

func (a *app) demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Take a tour of the protocol, with no set-up",
		Long: `demo starts a test Company on loopback, and then searches, signs in, cancels an
order with approval, chats and signs out. It needs no network and keeps nothing.`,
		Example: "  poppy demo",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			var transcript strings.Builder
			if err := tour.Run(cmd.Context(), io.MultiWriter(a.console.Text(), &transcript)); err != nil {
				return err
			}
			a.console.Printf("\nTo drive it yourself, run `%s`. For real Companies, begin with `%s`.\n",
				a.suggest("mock"), a.suggest("init"))
			a.console.Emit(object{"text": transcript.String()})
			return nil
		},
	}
}
