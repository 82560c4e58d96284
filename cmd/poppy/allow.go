package main

import (
	"context"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/spf13/cobra"
)

func (a *app) allowCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "allow DOMAIN",
		Short: "Let your assistant use a Company",
		Long: `Without --allow, "poppy mcp" asks you before its model first uses a Company. allow
is your yes, for a host that cannot ask. It contacts no one.

Signing in to a Company, calling it or chatting with it allows it too.
"poppy status" lists those that are allowed.`,
		Example: "  poppy allow shop.example",
		Args:    takes("DOMAIN"), ValidArgsFunction: a.completing(offerDomains),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withUser(cmd.Context(), func(user *poppy.User) error {
				if err := tools.AllowCompany(cmd.Context(), user, args[0]); err != nil {
					return err
				}
				a.console.Printf("Your assistant may use %s. To take that back: `%s`\n", args[0], a.suggest("disallow", args[0]))
				a.console.Emit(object{"domain": args[0], "allowed": true})
				return nil
			})
		},
	}
}

func (a *app) disallowCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "disallow DOMAIN",
		Short: "Take back your assistant's use of a Company",
		Long: `After disallow, "poppy mcp" asks you again before its model uses the Company, even
if it is running now. You stay signed in. A gateway that was given --allow goes by
that list alone.`,
		Example: "  poppy disallow shop.example",
		Args:    takes("DOMAIN"), ValidArgsFunction: a.completing(offerDomains),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withUser(cmd.Context(), func(user *poppy.User) error {
				before, _ := tools.AllowedCompanies(cmd.Context(), user) // The lists only serve the warning.
				if err := tools.DisallowCompany(cmd.Context(), user, args[0]); err != nil {
					return err
				}
				if after, _ := tools.AllowedCompanies(cmd.Context(), user); len(after) > 0 && len(after) == len(before) {
					a.warnf("%s was not allowed anyway. Still allowed: %s", args[0], listOrNone(after))
				}
				a.console.Printf("Your assistant has to ask before it uses %s, unless its gateway's --allow covers that.\n", args[0])
				a.console.Emit(object{"domain": args[0], "allowed": false})
				return nil
			})
		},
	}
}

// noteUse answers the gateway's first-contact question for a Company that the
// person has chosen to use, under the domain that they typed and under its own.
func (a *app) noteUse(ctx context.Context, s *poppy.Session, typed string) {
	for _, domain := range []string{typed, s.Company().Domain} {
		a.warnUnsaved(tools.AllowCompany(ctx, s.User(), domain))
	}
}
