package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/shell"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/signin"
	"github.com/spf13/cobra"
)

var flowKinds = []signin.Kind{signin.KindDirect, signin.KindDevice, signin.KindMediated}

func (a *app) signInCommand() *cobra.Command {
	var scopes []string
	var flow string
	var noBrowser bool
	cmd := &cobra.Command{
		Use:   "signin DOMAIN --scope S [--scope S]",
		Short: "Sign in to your account at a Company",
		Long: `signin connects your account. The newest sign-in is the one in use, and asks for
the scopes already held as well. "poppy discover DOMAIN" lists the scopes.

  direct    opens the Company's page in your browser
  device    shows a link, a code and a QR code for any device
  mediated  reads each credential and then any one-time code, without echo, or a
            line each from a pipe

By default it is the first of those that the Company offers.`,
		Example: "  poppy signin shop.example --scope orders:read\n  poppy signin shop.example --scope orders:read --scope orders:write --flow device",
		Args:    takes("DOMAIN"), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, kind, scopes := cmd.Context(), signin.Kind(strings.ToLower(flow)), strings.Fields(strings.Join(scopes, " "))
			switch {
			case len(scopes) == 0:
				return usagef("signin needs at least one --scope; `%s` lists them", a.suggest("discover", args[0]))
			case kind != "" && !slices.Contains(flowKinds, kind):
				return usagef("--flow is direct, device or mediated, not %q", flow)
			}
			return a.withSession(ctx, args[0], func(s *poppy.Session) error {
				req, err := signInRequest(ctx, s, scopes)
				if err != nil {
					return err
				}
				if err := a.signIn(ctx, s, req, kind, noBrowser); err != nil {
					return err
				}
				a.noteUse(ctx, s, args[0])
				return a.printAccount(ctx, s)
			})
		},
	}
	cmd.Flags().StringArrayVar(&scopes, "scope", nil, "ask for the scope `S`; repeat it for more")
	cmd.Flags().StringVar(&flow, "flow", "", "sign in by this `FLOW`: direct, device or mediated")
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "print the link, and open no browser")
	_ = cmd.RegisterFlagCompletionFunc("flow", // The flag exists.
		cobra.FixedCompletions([]string{"direct", "device", "mediated"}, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

// signInRequest asks for scopes, and for the services that a waiting call has
// found to need a sign-in of their own (§4.5).
func signInRequest(ctx context.Context, s *poppy.Session, scopes []string) (req signin.Request, err error) {
	for _, scope := range scopes {
		if _, offered := s.Company().Scopes[scope]; offered {
			req.Scopes = append(req.Scopes, scope)
		} else { // A scope may hold a comma, but this is more likely a list.
			req.Scopes = append(req.Scopes, strings.FieldsFunc(scope, func(r rune) bool { return r == ',' })...)
		}
	}
	for pending, err := range s.User().SignIns(ctx) {
		if err != nil {
			return req, err
		}
		if pending.Company == s.Company().Domain && len(pending.Resources) > 0 {
			req.Resources = pending.Resources
		}
	}
	return req, nil
}

func (a *app) signIn(ctx context.Context, s *poppy.Session, req signin.Request, kind signin.Kind, noBrowser bool) error {
	p := &signInPrompts{app: a, company: s.Company(), scopes: req.Scopes, browser: !noBrowser && a.console.Interactive(), stop: func() {}}
	defer func() { p.stop() }()
	return s.SignIn(ctx, p.flow(kind), req)
}

func (a *app) printAccount(ctx context.Context, s *poppy.Session) error {
	account, err := s.Account(ctx)
	if err != nil {
		return err
	}
	c := s.Company()
	a.console.Printf("%s at %s, with %s.\n", console.Green("Signed in"), poppy.PlainCompany(c.Name, c.Domain), listOrNone(account.Scopes))
	if len(account.Withheld) > 0 {
		a.console.Printf("Not granted: %s.\n", listOrNone(account.Withheld))
	}
	a.console.Emit(object{"domain": c.Domain, "signed_in": account.SignedIn, "scopes": orEmpty(account.Scopes), "withheld": orEmpty(account.Withheld)})
	return nil
}

// offerSignIn asks the person at the terminal whether to meet a call's need for
// their account. Unless they then sign in, it returns an error.
func (a *app) offerSignIn(ctx context.Context, s *poppy.Session, need *poppy.SignInRequiredError) error {
	r := need.Request
	account, err := s.Account(ctx)
	if err != nil {
		return err
	}
	if !a.console.Interactive() || r.ID == "" || len(r.Scopes)+len(account.Scopes) == 0 {
		return need
	}
	a.console.Notef("%s needs your account:\n", boldCompany(r.CompanyName, r.Company))
	for _, scope := range r.Scopes {
		a.console.Notef("  %s  %s\n", scope, console.Faint(s.Company().Scopes[scope].Description))
	}
	switch answer, err := a.console.Ask(ctx, "Sign in now? [y/N]"); {
	case err != nil:
		return err
	case answer != console.Yes:
		return need
	}
	if err := a.signIn(ctx, s, signin.Request{Scopes: r.Scopes, Resources: r.Resources}, "", false); err != nil {
		return err
	}
	a.console.Notef("%s\n\n", console.Green("Signed in."))
	return nil
}

func (a *app) signInRequired(e *poppy.SignInRequiredError) *failure {
	r := e.Request
	f := fail(codeSignInRequired, "this needs your account at %s: run `%s`, and then try again", r.Company, a.suggester().SignIn(r.Company, r.Scopes))
	switch _, whole := shell.ScopeFlags(r.Scopes); {
	case r.ID == "": // No sign-in is possible, and the error says why.
		f.err = e
	case !whole && len(r.Scopes) > 0:
		f.err = fmt.Errorf("%w. The scopes: %s", f.err, listOrNone(r.Scopes))
	}
	return f.with(object{"domain": r.Company, "scopes": orEmpty(r.Scopes)})
}

// overSSH means that the person's browser is on another computer, and cannot reach this one's loopback.
func overSSH() bool { return os.Getenv("SSH_CONNECTION") != "" }
