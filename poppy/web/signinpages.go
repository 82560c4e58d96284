package web

import (
	"context"
	"fmt"
	"net/url"
	"slices"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/problem"
)

// isSignInPage reports whether one of pages is the issuer's, and so the User's
// alone to answer (§5.4).
func (s site) isSignInPage(ctx context.Context, pages ...*url.URL) (bool, error) {
	issuer := s.session.Company().Issuer
	if issuer == nil {
		return false, nil
	}
	if slices.ContainsFunc(pages, func(u *url.URL) bool { return s.isListedBy(issuer, u) }) {
		return true, nil
	}
	isDevicePage, err := hook.Of(s.session).DevicePages(ctx)
	if err != nil {
		return false, problem.Errorf(s.domain(), "looking up the sign-in pages of %s: %w", s.domain(), err)
	}
	return slices.ContainsFunc(pages, isDevicePage), nil
}

// isListedBy reports whether the issuer's metadata shows u to be its page.
func (s site) isListedBy(issuer *discovery.Issuer, u *url.URL) bool {
	if samePlace(u, issuer.AuthorizationEndpoint) {
		return true
	}
	// The metadata names no other page, so the issuer's hosts count whole, unless they are the website's.
	host := guard.Authority(u)
	onHost := func(rawURL string) bool {
		own, err := guard.ParseHTTPS(rawURL)
		return err == nil && guard.Authority(own) == host
	}
	return host != s.domain() && host != "www."+s.domain() &&
		slices.ContainsFunc([]string{issuer.URL, issuer.AuthorizationEndpoint, issuer.DeviceAuthorizationEndpoint}, onHost)
}

// refuseSignIn returns a [*UserStepError] for an action that comes from a
// sign-in page or goes to one.
func (s site) refuseSignIn(ctx context.Context, a *action) error {
	to, err := url.Parse(a.Request.URL)
	if err != nil {
		return fmt.Errorf("%w: its URL is malformed", ErrBadInput)
	}
	from, err := guard.ParseHTTPS(a.Request.Header.Get("Referer"))
	if err != nil {
		from = to
	}
	signIn, err := s.isSignInPage(ctx, from, to)
	if signIn {
		return &UserStepError{URL: withoutQuery(printable(from)), Step: "sign in"}
	}
	return err
}

// markSignInForms marks every form of a sign-in page as the User's.
func (s site) markSignInForms(ctx context.Context, u *url.URL, page *Page) {
	if len(page.Forms) == 0 {
		return
	}
	// The page is worth reading without the marks: no form is sent unless the look-up works.
	if signIn, _ := s.isSignInPage(ctx, u); !signIn {
		return
	}
	for i, form := range page.Forms {
		form.source.step = Interaction
		for _, c := range form.source.controls {
			c.marked = true
		}
		page.Forms[i] = form.source.describe(form.Name)
		page.Forms[i].SignIn = true
	}
}
