package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/spf13/cobra"
)

func (a *app) permissionsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "permissions",
		Short:   "List what is approved without asking you",
		Example: "  poppy permissions",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withUser(cmd.Context(), func(user *poppy.User) error {
				permissions, err := collect(user.Permissions(cmd.Context()))
				if err := a.unlessDamaged(err); err != nil {
					return err
				}
				a.printPermissions(permissions)
				return nil
			})
		},
	}
}

func (a *app) printPermissions(permissions []*poppy.Permission) {
	entries, rows := []object{}, []console.Row{}
	for _, p := range permissions {
		entry := object{"id": p.ID, "domain": p.Company, "action": p.Action, "count": p.Count, "created_at": p.CreatedAt.UTC()}
		used := count(p.Count, "time")
		if p.MaxAmount > 0 {
			spent := poppy.Money{Amount: p.Amount, Currency: p.Currency}
			entry["spent"], entry["up_to"], entry["expires_at"] = spent, poppy.Money{Amount: p.MaxAmount, Currency: p.Currency}, p.ExpiresAt.UTC()
			used += ", " + spent.String()
		}
		entries = append(entries, entry)
		rows = append(rows, console.Row{p.ID, p.Company, used, limitsOf(p), p.Action})
	}
	if len(rows) == 0 {
		a.console.Printf("You have no standing permissions. The answer \"always\" gives one, and so does `%s`.\n", a.suggest("permit", "ID", "--up-to", "AMOUNT"))
	} else {
		a.console.Table(rows, "ID", "COMPANY", "USED", "LIMITS", "WHAT")
		a.console.Printf("\nTo be asked again: `%s`\n", a.suggest("revoke", "ID"))
	}
	a.console.Emit(object{"permissions": entries})
}

func (a *app) revokeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "revoke ID",
		Short:   "End a standing permission",
		Long:    "After revoke you are asked again, also by a gateway that is running now.",
		Example: "  poppy revoke ID",
		Args:    takes("ID"), ValidArgsFunction: a.completing(offerPermissions),
		RunE: func(cmd *cobra.Command, args []string) error {
			id := strings.TrimSpace(args[0])
			return a.withUser(cmd.Context(), func(user *poppy.User) error {
				all, _ := collect(user.Permissions(cmd.Context())) // A whole ID needs no list.
				if found := slices.DeleteFunc(all, func(p *poppy.Permission) bool { return !startsID(p.ID, id) }); len(found) == 1 {
					id = found[0].ID
				}
				err := user.RevokePermission(cmd.Context(), id)
				if errors.Is(err, poppy.ErrNotFound) {
					return usagef("%q names no one permission of the user %q; `%s` lists them", id, user.Name(), a.suggest("permissions"))
				}
				if err != nil {
					return err
				}
				a.console.Printf("Revoked. You will be asked again.\n")
				a.console.Emit(object{"id": id, "revoked": true})
				return nil
			})
		},
	}
}
