package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/poppy"
)

// joinIdle is less than most sites keep an idle login. After it, a page is read in a new join.
const joinIdle = 15 * time.Minute

// A Tab uses a website one call at a time, on any instance. Its cookies, and the
// forms and links that it has read, are kept in the store for the Session, so a form
// can be read in one process, filled in another and approved in a third. It runs no
// scripts, needs no closing, and is safe for concurrent use.
//
// Signed out it is a [Client] with cookies. Signed in it is a [Visit], with other
// cookies. Where a page repeats a cookie or a form's token, that is redacted.
type Tab struct{ site site }

// NewTab returns the Tab of s, and does no I/O. opts may be nil.
func NewTab(s *poppy.Session, opts *Options) *Tab { return &Tab{New(s, opts).site} }

// Open reads a page signed out, as [Client.Fetch] does. A link that the site has
// marked fails with a [*UserStepError].
func (t *Tab) Open(ctx context.Context, url string) (*Page, error) {
	if err := t.refuseMarkedLink(ctx, url); err != nil {
		return nil, err
	}
	return t.site.fetchWithCookies(ctx, url, nil)
}

// OpenSignedIn reads a page in the User's account. The scopes and the errors are
// those of [Visit.SignIn] and [Visit.Open].
func (t *Tab) OpenSignedIn(ctx context.Context, url string, scopes ...string) (*Page, error) {
	if err := t.refuseMarkedLink(ctx, url); err != nil {
		return nil, err
	}
	return t.site.openJoined(ctx, url, scopes, nil)
}

func (t *Tab) refuseMarkedLink(ctx context.Context, reference string) error {
	u, err := t.site.locate(reference)
	if err != nil {
		return err
	}
	seen, err := t.site.seenLinks(ctx)
	if err == nil && slices.Contains(seen.Marked, linkDigest(u.String())) {
		return &UserStepError{URL: withoutQuery(printable(u)), Step: "follow the link"}
	}
	return err
}

// fetchWithCookies and openJoined redact tokens from the page.
func (s site) fetchWithCookies(ctx context.Context, url string, tokens []string) (_ *Page, err error) {
	if s.jar, err = s.signedOutJar(ctx, tokens); err != nil {
		return nil, err
	}
	defer s.saveJar(ctx)
	return (&Client{s}).Fetch(ctx, url)
}

func (s site) openJoined(ctx context.Context, url string, scopes, tokens []string) (*Page, error) {
	v, err := s.storedVisit(ctx, tokens)
	if err != nil {
		return nil, err
	}
	defer v.suspend(ctx)
	if err := v.requireSignIn(ctx, scopes); err != nil {
		return nil, err
	}
	resumed, err := v.resume(ctx, joinIdle)
	if err == nil {
		err = v.checkSignedIn(ctx)
	}
	if err != nil {
		return nil, err
	}
	page, err := v.Open(ctx, url)
	if err != nil || !resumed || !page.asksForSignIn() {
		return page, err
	}
	// The site may have forgotten the cookie, for which the protocol has no signal (§6).
	if err := v.Rejoin(ctx); err != nil {
		return nil, err
	}
	return v.Open(ctx, url)
}

func (p *Page) asksForSignIn() bool {
	return p.Status == http.StatusUnauthorized || p.Status == http.StatusForbidden || slices.ContainsFunc(p.Forms, func(f *Form) bool { return f.SignIn })
}

// Form returns the form with a [Form.ID], as it was last read. The error matches
// [poppy.ErrNotFound] if it is no longer kept, or was read in an earlier sign-in.
func (t *Tab) Form(ctx context.Context, id string) (*Form, error) {
	kept, err := load[keptForms](ctx, t.site.record(formsRecord))
	if err != nil {
		return nil, err
	}
	stamp, err := hook.Of(t.site.session).Stamp(ctx)
	if err != nil {
		return nil, err
	}
	for _, stored := range kept.Forms {
		if stored.ID == id && (stored.Stamp == "" || stored.Stamp == stamp) {
			return stored.form()
		}
	}
	return nil, problem.Errorf(t.site.domain(), "at %s, the form %s was %w; read its page again", t.site.domain(), plaintext.Quote(id), poppy.ErrNotFound)
}

// Submit sends a form of this Tab, signed in or out as its page was read. It is
// [Client.Submit] or [Visit.Submit], except that [poppy.User.Approve] needs no open
// browser, and that a [Form.Search] is read without a confirmation.
func (t *Tab) Submit(ctx context.Context, form *Form, input Input) (*Page, error) {
	filled, err := fill(form, input)
	if err == nil {
		err = filled.check()
	}
	if err != nil {
		return nil, outcome.NotPerformed(problem.At(t.site.domain(), err))
	}
	signedIn := filled.stamp != ""
	a := &action{InTab: true, InBrowser: signedIn, SignedIn: signedIn, Tokens: filled.tokens()}
	proposal, err := t.site.confirmation(ctx, filled, a)
	switch {
	case err != nil:
		return nil, outcome.NotPerformed(problem.At(t.site.domain(), err))
	case filled.isSearch():
		return t.search(ctx, a)
	}
	return (&delivery{site: t.site}).propose(ctx, proposal)
}

func (t *Tab) search(ctx context.Context, a *action) (page *Page, err error) {
	if a.SignedIn {
		page, err = t.site.openJoined(ctx, a.Request.URL, nil, a.Tokens)
	} else {
		page, err = t.site.fetchWithCookies(ctx, a.Request.URL, a.Tokens)
	}
	if page != nil {
		page.URL = withoutParameters(page.URL, a.HiddenInQuery)
	}
	return page, err
}

// attachTab gives d the cookies or the browser of the Tab that a came from, until detach is called.
func (d *delivery) attachTab(ctx context.Context, a *action) (detach func(), err error) {
	if !a.InBrowser {
		d.jar, err = d.signedOutJar(ctx, a.Tokens)
		return func() {
			d.saveJar(ctx)
			d.jar = nil
		}, err
	}
	v, err := d.storedVisit(ctx, a.Tokens)
	if err != nil {
		return nil, err
	}
	// However old the join is, the form's token may belong to it.
	if _, err := v.resume(ctx, tabKept); err != nil {
		return nil, errors.Join(err, v.Close())
	}
	d.jar, d.visit = v.jar, v
	return func() {
		v.suspend(ctx)
		d.jar, d.visit = nil, nil
	}, nil
}

// LinkForUser returns the absolute form of a URL that a model wants opened in the User's
// own browser. That has to be a link which the Company's pages gave this Tab, or a page
// on its domain that does not lead off it. Any other fails with [poppy.ErrNotListed].
func (t *Tab) LinkForUser(ctx context.Context, reference string) (string, error) {
	u, err := t.site.absolute(reference)
	if err != nil {
		return "", err
	}
	seen, err := t.site.seenLinks(ctx)
	if err != nil {
		return "", err
	}
	notGiven := problem.Errorf(t.site.domain(), "%s is %w: it leads off %s, and no page there gave it", plaintext.Quote(withoutQuery(printable(u))), poppy.ErrNotListed, t.site.domain())
	switch {
	case samePlace(u, t.site.joinEndpoint()):
		// The User's own browser is never joined (§6).
		return "", problem.Errorf(t.site.domain(), "at %s, %w", t.site.domain(), ErrJoinPage)
	case slices.Contains(seen.Given, linkDigest(printable(u))):
		return printable(u), nil
	case holdsURL(u):
		return "", notGiven
	}
	// An open redirect would take the User anywhere, so the page is tried first.
	errToIssuer := errors.New("it leads to a sign-in")
	page, err := (&Client{t.site}).Fetch(destination.GuardOffSite(ctx, func(host string) error {
		if signIn, _ := t.site.isSignInPage(ctx, &url.URL{Scheme: "https", Host: host}); signIn && u.RawQuery == "" {
			return errToIssuer
		}
		return notGiven
	}), u.String())
	if err != nil && !errors.Is(err, errToIssuer) && !errors.Is(err, bounded.ErrTooLarge) {
		return "", fmt.Errorf("checking a page for the User: %w", err)
	}
	if page != nil && t.site.refreshesOff(page) {
		return "", notGiven
	}
	return printable(u), nil
}

func (s site) refreshesOff(page *Page) bool { return page.refresh != "" && !s.isOwn(page.refresh) }

// holdsURL reports whether u has another URL in it, to which a page's script could go on.
func holdsURL(u *url.URL) bool {
	query, _ := url.QueryUnescape(u.RawQuery)
	rest := strings.ReplaceAll(ignoredInURLs.Replace(strings.ToLower(u.Path+"?"+query+"#"+u.Fragment)), `\`, "/")
	return slices.ContainsFunc([]string{"//", "http:", "https:", "javascript:", "%2f"}, func(sign string) bool { return strings.Contains(rest, sign) })
}

func (s site) isOwn(rawURL string) bool {
	u, err := url.Parse(rawURL)
	return err == nil && guard.Within(u.Host, s.domain())
}
