package main

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/internal/client/statedir"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/spf13/cobra"
)

func (a *app) exportCommand() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use:     "export",
		Short:   "Write all that is kept about you, as JSON",
		Long:    "export writes your Companies, approvals, permissions, conversations and requests. It holds no token or key.",
		Example: "  poppy export --out me.json",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withUser(cmd.Context(), func(user *poppy.User) error {
				var data bytes.Buffer
				if err := a.unlessDamaged(user.Export(cmd.Context(), &data)); err != nil {
					return err
				}
				if out == "" {
					a.console.Value(data.Bytes())
					a.console.Emit(json.RawMessage(data.Bytes()))
					return nil
				}
				if err := statedir.WriteFile(resolved(out), data.Bytes(), 0o600); err != nil {
					return fail(codeUnwritableFile, "cannot write %s: %w", out, err)
				}
				a.console.Printf("Wrote %s.\n", out)
				a.console.Emit(object{"user": user.Name(), "path": out})
				return nil
			})
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "write to `FILE`, which only you can read")
	return cmd
}

func (a *app) forgetCommand() *cobra.Command {
	var yes bool
	var opts poppy.ForgetOptions
	cmd := &cobra.Command{
		Use:   "forget",
		Short: "Sign out everywhere, and erase all that is kept about you",
		Long: `forget revokes every sign-in of the --user, and erases their approvals, permissions,
carts and conversations. Other users and the agent's key stay. It asks first, and off
a terminal it needs --yes. If a Company cannot be told, nothing is erased.`,
		Example: "  poppy export --out me.json\n  poppy forget",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			return a.withUser(ctx, func(user *poppy.User) error {
				if !yes {
					if err := a.confirmForget(ctx, user); err != nil {
						return err
					}
				}
				stop := a.console.Spin("Signing out")
				err := user.Forget(ctx, &opts)
				stop()
				if err != nil && !opts.EvenIfUnrevoked {
					f := a.describe(err)
					return fail(f.code, "%w. Try again, or add --force to leave that sign-in live at its Company", f).with(f.details)
				}
				if err != nil {
					return err
				}
				if folder, err := a.folder(); err == nil && folder.KeepsOthers() {
					a.warnf("what was kept for an earlier client ID is still in %s.kept-*", folder.DatabasePath())
				}
				a.console.Printf("Erased the user %q.\n", user.Name())
				a.console.Emit(object{"user": user.Name(), "forgotten": true})
				return nil
			})
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "erase without being asked")
	cmd.Flags().BoolVar(&opts.EvenIfUnrevoked, "force", false, "erase even if a sign-in cannot be revoked")
	return cmd
}

func (a *app) confirmForget(ctx context.Context, user *poppy.User) error {
	if !a.console.Interactive() {
		return fail(codeConfirmationRequired, "there is no terminal on which to ask: add --yes to erase the user %q for good", user.Name())
	}
	connections, err1 := collect(user.Connections(ctx))
	approvals, err2 := collect(user.Approvals(ctx))
	if err := a.unlessDamaged(err1, err2); err != nil {
		return err
	}
	var domains []string
	for _, c := range connections {
		domains = append(domains, c.Company)
	}
	a.console.Notef("This signs the user %q out everywhere, and erases all that is kept about them.\nCompanies: %s.\n`%s` saves a copy first.\n",
		user.Name(), listOrNone(domains), a.suggest("export", "--out", "me.json"))
	if slices.ContainsFunc(approvals, isInDoubt) {
		a.warnf("an action is still in doubt, and nothing would keep it from being done twice: see `%s`", a.suggest("approvals"))
	}
	answer, err := a.console.Ask(ctx, "Erase for good? [y/N]")
	if err == nil && answer != console.Yes {
		return fail(codeConfirmationRequired, "nothing was erased")
	}
	return err
}
