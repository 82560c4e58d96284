package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/web"
	"github.com/poppygo/poppy-go/session"
	"github.com/spf13/cobra"
)

func (a *app) authorizeCommand() *cobra.Command {
	var signedIn bool
	cmd := &cobra.Command{
		Use:   "authorize-browser [DOMAIN…]",
		Short: "Join Vercel's agent-browser to your Session",
		Long: `authorize-browser is an --authorizer for "agent-browser poppy join". It reads a line of
JSON with a join code, authorizes that at the Company, and writes a line of JSON.
Whoever has the code gets your Session, so give it only your own browser's.

The browser is signed out, unless you add --signed-in and name the DOMAIN. First sign in
with the scope poppy:browser-sign-in. poppy cannot confirm what that browser then does.`,
		Example: `  agent-browser poppy join https://shop.example --authorizer 'poppy authorize-browser'
  agent-browser poppy join https://shop.example --authorizer 'poppy authorize-browser shop.example --signed-in'`,
		Args: cobra.ArbitraryArgs, ValidArgsFunction: a.completing(offerDomains),
		RunE: func(cmd *cobra.Command, domains []string) (err error) {
			for i := range domains {
				if domains[i], err = discovery.ParseDomain(domains[i]); err != nil {
					return err
				}
			}
			if signedIn && len(domains) == 0 {
				return usagef("--signed-in needs the DOMAIN at which the browser may use your account")
			}
			a.console.JSON = true
			if err := a.authorizeBrowser(cmd.Context(), domains, signedIn); err != nil {
				f := a.describe(err)
				a.console.Notef("poppy: %v\n", f)
				a.console.Emit(object{"error": cmp.Or(refusalCode(err), string(f.code))})
				return errReported
			}
			a.console.Emit(object{"signed_in": signedIn})
			return nil
		},
	}
	cmd.Flags().BoolVar(&signedIn, "signed-in", false, "let the browser use your account")
	return cmd
}

// refusalCode returns the protocol's code for err, if it has one.
func refusalCode(err error) string {
	if e, ok := errors.AsType[*session.RefusalError](err); ok {
		return e.Code
	}
	if isA[*poppy.SignInRequiredError](err) {
		return session.CodeInsufficientScope
	}
	return ""
}

func (a *app) authorizeBrowser(ctx context.Context, domains []string, signedIn bool) error {
	const invalidRequest code = "invalid_request"
	line, err := a.console.ReadLine(ctx, "")
	var join struct {
		Code         string `json:"code"`
		AuthorizeURL string `json:"authorize_url"`
		Origin       string `json:"origin"`
	}
	if err != nil || json.Unmarshal([]byte(line), &join) != nil || join.Code == "" {
		return fail(invalidRequest, "standard input has no line of JSON with a code, an authorize_url and an origin")
	}
	domain, err := discovery.ParseDomain(join.Origin)
	if err != nil || len(domains) > 0 && !slices.Contains(domains, domain) {
		return fail(invalidRequest, "the origin is no domain, or not one of those named")
	}
	return a.withSession(ctx, domain, func(s *poppy.Session) error {
		if signedIn && !slices.Contains(domains, s.Company().Domain) {
			return fail(invalidRequest, "the origin leads to %s, which was not named", s.Company().Domain)
		}
		return web.AuthorizeJoin(ctx, s, web.Join{Code: session.NewSecret(join.Code), AuthorizeURL: join.AuthorizeURL, SignedIn: signedIn})
	})
}
