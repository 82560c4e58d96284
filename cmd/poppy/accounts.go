package main

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/poppygo/poppy-go/poppy/ucp"
	"github.com/spf13/cobra"
)

func (a *app) signOutCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "signout DOMAIN",
		Aliases: []string{"logout"},
		Short:   "Disconnect your account at a Company",
		Long:    "signout revokes the sign-in. You can still use the Company signed out.",
		Example: "  poppy signout shop.example",
		Args:    takes("DOMAIN"), ValidArgsFunction: a.completing(offerDomains),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withUser(cmd.Context(), func(user *poppy.User) error {
				stop := a.console.Spin("Signing out")
				err := user.Disconnect(cmd.Context(), args[0])
				stop()
				if errors.Is(err, poppy.ErrNotFound) {
					return fail(codeNotConnected, "you have not used %s; `%s` lists the Companies that you have", args[0], a.suggest("status"))
				}
				if err != nil {
					return err
				}
				a.console.Printf("Signed out of %s.\n", args[0])
				a.console.Emit(object{"domain": args[0], "signed_in": false})
				return nil
			})
		},
	}
}

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "status",
		Short:   "List the Companies that you use, what is open there, and what waits for you",
		Example: "  poppy status",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withUser(cmd.Context(), func(user *poppy.User) error { return a.status(cmd.Context(), user) })
		},
	}
}

func (a *app) status(ctx context.Context, user *poppy.User) error {
	connections, err1 := collect(user.Connections(ctx))
	signIns, err2 := collect(user.SignIns(ctx))
	approvals, err3 := collect(user.Approvals(ctx))
	allowed, err4 := tools.AllowedCompanies(ctx, user)
	conversations, err5 := collect(conversation.List(ctx, user))
	baskets, err6 := collect(ucp.List(ctx, user))
	if err := a.unlessDamaged(err1, err2, err3, err4, err5, err6); err != nil {
		return err
	}

	companies, rows := []object{}, []console.Row{}
	for _, c := range connections {
		var account poppy.Account // The command uses no labels, so there is at most one.
		if len(c.Accounts) > 0 {
			account = c.Accounts[0]
		}
		row := console.Row{c.Company, c.CompanyName, "no"}
		if account.SignedIn {
			row = console.Row{c.Company, c.CompanyName, console.Green(shortTime(account.SignedInAt)), listOrNone(account.Scopes)}
		}
		rows = append(rows, row)
		companies = append(companies, object{
			"domain": c.Company, "name": c.CompanyName, "identifier": c.Identifier, "signed_in": account.SignedIn, "scopes": orEmpty(account.Scopes),
		})
	}
	if len(rows) == 0 {
		a.console.Printf("You have not used any Company yet. Try `%s`.\n", a.suggest("tools", "DOMAIN"))
	} else {
		a.console.Table(rows, "DOMAIN", "NAME", "SIGNED IN", "SCOPES")
	}

	if len(allowed) > 0 {
		a.console.Printf("\nAllowed to your assistant: %s.\n", strings.Join(allowed, ", "))
	}

	talks, open := a.printConversations(conversations), a.printBaskets(baskets)

	waiting := []object{}
	for _, r := range signIns {
		waiting = append(waiting, object{"domain": r.Company, "scopes": orEmpty(r.Scopes)})
		a.console.Printf("\nA call wanted your account: `%s`\n", a.suggester().SignIn(r.Company, r.Scopes, r.Resources))
	}
	if len(approvals) > 0 {
		a.console.Printf("\nWaiting or in doubt: %s. See `%s`.\n", count(len(approvals), "approval"), a.suggest("approvals"))
	}
	a.console.Emit(object{
		"user": user.Name(), "companies": companies, "sign_ins": waiting, "approvals": len(approvals), "allowed": orEmpty(allowed),
		"conversations": talks, "carts_and_checkouts": open,
	})
	return nil
}

func (a *app) logCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "log",
		Short:   "Show your recent requests to Companies",
		Long:    "log shows the last 100 requests made for you, oldest first. It holds no header, query or body.",
		Example: "  poppy log",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withUser(cmd.Context(), func(user *poppy.User) error {
				exchanges, err := collect(user.Activity(cmd.Context()))
				if err == nil {
					a.printLog(exchanges)
				}
				return err
			})
		},
	}
}

func (a *app) printLog(exchanges []poppy.Exchange) {
	activity, rows := []object{}, []console.Row{}
	for _, e := range exchanges {
		location := "https://" + e.Host + e.Path
		rows = append(rows, console.Row{e.Start.Local().Format(time.DateTime), e.Purpose, e.Tool, e.Method, e.Host + e.Path, exchangeStatus(e)})
		entry := object{
			"time": e.Start.UTC(), "domain": e.Company, "purpose": e.Purpose, "method": e.Method, "url": location,
			"status": e.Status, "duration_ms": e.Duration.Milliseconds(),
		}
		if e.Tool != "" {
			entry["tool"] = e.Tool
		}
		if e.Error != "" {
			entry["failure"] = e.Error
		}
		activity = append(activity, entry)
	}
	if len(rows) == 0 {
		a.console.Printf("Nothing has been sent yet.\n")
	} else {
		a.console.Table(rows, "TIME", "PURPOSE", "TOOL", "METHOD", "URL", "STATUS")
	}
	a.console.Emit(object{"activity": activity})
}

func shortTime(t time.Time) string { return t.Local().Format("2006-01-02 15:04") }

// collect returns the items that could be read, and the last error.
func collect[T any](items iter.Seq2[T, error]) (all []T, failure error) {
	for item, err := range items {
		if err != nil {
			failure = err
		} else {
			all = append(all, item)
		}
	}
	return all, failure
}

// unlessDamaged returns the first error of some lists. A damaged record gets only
// a warning, so that it does not hide the sound ones.
func (a *app) unlessDamaged(errs ...error) error {
	var damage error
	for _, err := range errs {
		if err != nil && !errors.Is(err, poppy.ErrDamaged) {
			return err
		}
		damage = cmp.Or(damage, err)
	}
	if damage != nil {
		a.warnf("something is left out: %v", damage)
	}
	return nil
}

// orEmpty has a list with nothing in it written as [], not null.
func orEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
