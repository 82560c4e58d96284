package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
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
	var scopes, resources []string
	var flow string
	var noBrowser bool
	cmd := &cobra.Command{
		Use:     "signin DOMAIN [--scope S…]",
		Aliases: []string{"login"},
		Short:   "Sign in to your account at a Company",
		Long: `signin connects your account. The newest sign-in is the one in use, and asks for
the scopes already held as well. With no --scope, it offers the Company's list.

  direct    opens the Company's page in your browser
  device    shows a link, a code and a QR code for any device
  mediated  reads each credential and then any one-time code, without echo, or a
            line each from a pipe

By default it is the first of those that the Company offers.

Some Companies want a sign-in for each service. The command that a failed call
tells you to run then names the service, with --resource.`,
		Example: "  poppy signin shop.example\n  poppy signin shop.example --scope orders:read --scope orders:write --flow device",
		Args:    takes("DOMAIN"), ValidArgsFunction: a.completing(offerDomains),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, kind, scopes := cmd.Context(), signin.Kind(strings.ToLower(flow)), strings.Fields(strings.Join(scopes, " "))
			switch {
			case kind != "" && !slices.Contains(flowKinds, kind):
				return usagef("--flow is direct, device or mediated, not %q", flow)
			case slices.ContainsFunc(resources, isNoResource):
				return usagef("--resource takes a service's URL with no fragment, such as https://shop.example/mcp, not %q", resources)
			case len(scopes) == 0 && !a.console.Interactive():
				return a.needScopes(ctx, args[0])
			}
			return a.withSession(ctx, args[0], func(s *poppy.Session) (err error) {
				if len(scopes) == 0 {
					if scopes, err = a.chooseScopes(ctx, s); err != nil {
						return err
					}
				}
				req, err := signInRequest(ctx, s, scopes, resources)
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
	cmd.Flags().StringArrayVar(&resources, "resource", nil, "sign in only for the service at `URL`; repeat it for more")
	cmd.Flags().StringVar(&flow, "flow", "", "sign in by this `FLOW`: direct, device or mediated")
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "print the link, and open no browser")
	_ = cmd.RegisterFlagCompletionFunc("flow", // The flags exist.
		cobra.FixedCompletions([]string{"direct", "device", "mediated"}, cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("scope", a.completing(offerScopes))
	return cmd
}

func isNoResource(text string) bool {
	u, err := url.Parse(text)
	return err != nil || !u.IsAbs() || strings.Contains(text, "#")
}

func signInRequest(ctx context.Context, s *poppy.Session, scopes, resources []string) (req signin.Request, err error) {
	for _, scope := range scopes {
		if _, offered := s.Company().Scopes[scope]; offered {
			req.Scopes = append(req.Scopes, scope)
		} else { // A scope may hold a comma, but this is more likely a list.
			req.Scopes = append(req.Scopes, strings.FieldsFunc(scope, func(r rune) bool { return r == ',' })...)
		}
	}
	if isWithin(req.Scopes, []string{offlineAccess}) {
		return req, usagef("signin needs a --scope that gives access to the account")
	}
	req.Resources = resources
	if len(resources) == 0 {
		req.Resources, err = waitingResources(ctx, s, req.Scopes)
	}
	return req, err
}

// offlineAccess asks for a refresh token, and gives no access.
const offlineAccess = "offline_access"

// waitingResources returns the services of a call that waits for just these scopes, and
// needs a sign-in of its own (§4.5). A call that names none comes first, since a command
// without --resource is what it advised.
func waitingResources(ctx context.Context, s *poppy.Session, scopes []string) (resources []string, _ error) {
	account, err := s.Account(ctx)
	if err != nil {
		return nil, err
	}
	for pending, err := range s.User().SignIns(ctx) {
		if err != nil {
			return nil, err
		}
		if pending.Company != s.Company().Domain || pending.Account != account.Label || !isWithin(pending.Scopes, scopes) {
			continue
		}
		if len(pending.Resources) == 0 {
			return nil, nil
		}
		if len(pending.Scopes) == 0 || isWithin(scopes, slices.Concat(pending.Scopes, account.Scopes, []string{offlineAccess})) {
			resources = pending.Resources
		}
	}
	return resources, nil
}

func isWithin(scopes, all []string) bool {
	return !slices.ContainsFunc(scopes, func(scope string) bool { return !slices.Contains(all, scope) })
}

func (a *app) signIn(ctx context.Context, s *poppy.Session, req signin.Request, kind signin.Kind, noBrowser bool) error {
	p := &signInPrompts{app: a, company: s.Company(), request: req, browser: !noBrowser && a.console.Interactive(), stop: func() {}}
	defer func() { p.stop() }()
	err := s.SignIn(ctx, p.flow(kind), req)
	if errors.Is(err, signin.ErrInvalidScope) {
		return withOffered(a.describe(err), s.Company())
	}
	return err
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
	if !a.console.Interactive() || r.ID == "" {
		return need
	}
	scopes, agreed, err := a.askToSignIn(ctx, s.Company(), r.Scopes, account.Scopes)
	switch {
	case err != nil:
		return err
	case !agreed:
		return need
	case len(scopes)+len(account.Scopes) == 0:
		if scopes, err = a.chooseScopes(ctx, s); err != nil {
			return err
		}
	}
	if err := a.signIn(ctx, s, signin.Request{Scopes: scopes, Resources: r.Resources}, "", false); err != nil {
		return err
	}
	a.console.Notef("%s\n\n", console.Green("Signed in."))
	return nil
}

func (a *app) signInRequired(e *poppy.SignInRequiredError) *failure {
	return a.signInThen(e, "try again")
}

// signInThen says what to do next, after the sign-in.
func (a *app) signInThen(e *poppy.SignInRequiredError, next string) *failure {
	r := e.Request
	f := fail(codeSignInRequired, "this needs your account at %s: run `%s`, and then %s", r.Company, a.suggester().SignIn(r.Company, r.Scopes, r.Resources), next)
	switch _, whole := shell.ScopeFlags(r.Scopes); {
	case r.ID == "": // No sign-in is possible, and the error says why.
		f.err = e
	case !whole && len(r.Scopes) > 0:
		f.err = fmt.Errorf("%w. The scopes: %s", f.err, listOrNone(r.Scopes))
	}
	return f.with(object{"domain": r.Company, "scopes": orEmpty(r.Scopes), "resources": orEmpty(r.Resources)})
}

// overSSH means that the person's browser is on another computer, and cannot reach this one's loopback.
func overSSH() bool { return os.Getenv("SSH_CONNECTION") != "" }
