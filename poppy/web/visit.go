package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/session"
)

// BrowseOptions configure a [Visit].
type BrowseOptions struct {
	// Browser is a new one, which the Visit starts and closes. The default is
	// [NewHTTPBrowser].
	Browser Browser
	// SignedOut keeps the browser signed out. By default it is signed in whenever
	// the Session is, with [ScopeSignIn].
	SignedOut bool
	// AllowUnscoped lets the browser be signed in at a site where that gives it the
	// account's full power, whatever the scopes (web.unscoped). Ask the User first.
	AllowUnscoped bool
	// OfferControl tells the User that a step is theirs, and offers them the browser.
	// It must not wait for them: call [Visit.HandOver] once they accept. It needs a
	// [SharedBrowser]. See [BrowseOptions.Extensions].
	OfferControl func(context.Context, *Visit, *UserStepError) error
	// MaxBytes bounds a page. The default is 8 MiB.
	MaxBytes int64
}

// A Visit is a browser at a Company's website, joined to the Session (§6). It
// joins again by itself after a sign-in, a sign-out or a new sid. It is safe for
// concurrent use, and takes one step at a time.
type Visit struct {
	site
	outer     *poppy.Session
	opts      BrowseOptions
	transport *browserTransport

	// busy is the lock for the fields below. It is never held while the User is being asked.
	busy   chan struct{}
	joined *joinedAs // nil unless it is joined
	codes  []session.Secret
	lent   bool
	closed bool
}

// Browse starts a browser and joins it to s. If the Company lists no browser
// join, the browser is outside the Session and cannot be signed in. If it does
// not list its website, or asks agents not to browse it, the error is
// [ErrNotOffered], and a [Client] still works. opts may be nil.
//
// The Visit outlives ctx. The caller closes it.
func Browse(ctx context.Context, s *poppy.Session, opts *BrowseOptions) (*Visit, error) {
	v, err := startVisit(ctx, s, opts)
	if err != nil {
		return nil, err
	}
	if err := v.keepJoined(ctx, false); err != nil {
		return nil, errors.Join(err, v.opts.Browser.Close())
	}
	poppy.PluginState[visits](v.session).add(v)
	return v, nil
}

// startVisit returns a Visit whose browser has not yet joined.
func startVisit(ctx context.Context, s *poppy.Session, opts *BrowseOptions) (*Visit, error) {
	v := &Visit{outer: s, opts: cmp.Or(opts, &BrowseOptions{}).contained(), busy: make(chan struct{}, 1)}
	v.site = site{session: s, maxBytes: cmp.Or(v.opts.MaxBytes, defaultMaxBytes)}
	v.transport = &browserTransport{site: v.site, next: hook.Of(v.session).Unsigned()}
	if v.opts.Browser == nil {
		v.opts.Browser = NewHTTPBrowser()
	}
	if err := cmp.Or(v.checkOffered(), v.checkControl()); err != nil {
		return nil, err
	}
	if err := v.opts.Browser.Start(ctx, BrowserConfig{Transport: v.transport, MaxBytes: v.maxBytes}); err != nil {
		return nil, problem.Errorf(v.domain(), "starting a browser for %s: %w", v.domain(), err)
	}
	return v, nil
}

func (v *Visit) checkOffered() error {
	switch web := v.session.Company().Web; {
	case web == nil:
		return problem.Errorf(v.domain(), "browsing is %w by %s, which does not list its website; use what it lists, or fetch pages without a browser", ErrNotOffered, v.domain())
	case web.Disabled:
		return problem.Errorf(v.domain(), "browsing is %w by %s, which asks agents to use no browser; use what it lists, or fetch pages without one", ErrNotOffered, v.domain())
	}
	return nil
}

// Close ends the browser, after any step in progress. The Session goes on.
func (v *Visit) Close() error {
	v.busy <- struct{}{}
	defer v.leave()
	if v.closed {
		return nil
	}
	v.closed = true
	poppy.PluginState[visits](v.session).remove(v)
	return v.opts.Browser.Close()
}

// Format writes the Company's domain for every verb.
func (v *Visit) Format(f fmt.State, _ rune) { fmt.Fprintf(f, "web.Visit(%s)", v.domain()) }

// enter takes the lock, unless the Visit is closed.
func (v *Visit) enter(ctx context.Context) error {
	select {
	case v.busy <- struct{}{}:
	case <-ctx.Done():
		return problem.Errorf(v.domain(), "waiting for the browser at %s: %w", v.domain(), context.Cause(ctx))
	}
	if v.closed {
		v.leave()
		return problem.Errorf(v.domain(), "at %s, %w: this one was closed", v.domain(), ErrNoBrowser)
	}
	return nil
}

func (v *Visit) leave() { <-v.busy }

// step runs do under the lock, if the agent has the browser, after any join that is due.
func (v *Visit) step(ctx context.Context, signedOut bool, do func() error) error {
	if err := v.enter(ctx); err != nil {
		return outcome.NotPerformed(problem.At(v.domain(), err))
	}
	defer v.leave()
	if v.lent {
		return outcome.NotPerformed(problem.Errorf(v.domain(), "at %s, %w; wait until they hand it back", v.domain(), ErrUserInControl))
	}
	hook.Of(v.session).Review(ctx)
	if err := v.checkOffered(); err != nil {
		return outcome.NotPerformed(problem.At(v.domain(), err))
	}
	if err := v.keepJoined(ctx, signedOut); err != nil {
		return outcome.NotPerformed(problem.At(v.domain(), err))
	}
	return problem.At(v.domain(), do())
}

// A navigationResult is what came of a navigation. With an error, doc is nil, but the
// status may still be set.
type navigationResult struct {
	requestResult
	doc *Document
}

// navigate has the browser send request. The caller holds the lock.
func (v *Visit) navigate(ctx context.Context, request *operations.Request) (navigationResult, error) {
	ctx, result := v.transport.follow(ctx, request)
	doc, err := v.opts.Browser.Navigate(ctx, request)
	at := navigationResult{requestResult: result()}
	if err != nil {
		return at, fmt.Errorf("loading %s: %w", plaintext.Quote(withoutQuery(request.URL)), v.hideCodesInError(err))
	}
	at.doc, at.status = doc, cmp.Or(at.status, doc.Status)
	return at, nil
}

// send makes the browser send an action's request, signed in or out as the User saw it.
func (v *Visit) send(ctx context.Context, a *action) (at navigationResult, err error) {
	err = v.step(ctx, !a.SignedIn, func() error {
		if a.SignedIn && !v.signedIn() {
			return outcome.NotPerformed(fmt.Errorf("the browser at %s is no longer signed in; sign it in first", v.domain()))
		}
		if a.isOperation && !v.returnsOperations() {
			return outcome.NotPerformed(fmt.Errorf("%s no longer lists Operations for its website, and would act on terms that the User has not seen", v.domain()))
		}
		at, err = v.navigate(ctx, a.Request)
		at.doc = v.hideCodes(at.doc)
		return err
	})
	return at, err
}

// Open goes to a path or a URL on the Company's domain or below it, and reads the
// page. Any other fails with [poppy.ErrNotListed].
//
// If the site holds the request for approval, that is sought as for any
// operation, with the errors of [poppy.User.Approve].
func (v *Visit) Open(ctx context.Context, url string) (*Page, error) {
	u, err := v.locate(url)
	if err != nil {
		return nil, err
	}
	a := &action{Request: &operations.Request{Method: http.MethodGet, URL: u.String()}, InBrowser: true, InTab: v.jar != nil}
	var at navigationResult
	err = v.step(ctx, false, func() error {
		if err := v.checkLink(ctx, u); err != nil {
			return err
		}
		at, err = v.navigate(ctx, a.Request)
		at.doc, a.SignedIn = v.hideCodes(at.doc), v.signedIn()
		return err
	})
	switch {
	case at.ref != "":
		return v.proposeOperation(ctx, a, at.ref, false)
	case err != nil:
		return nil, v.offerControl(ctx, err, nil)
	}
	return v.withWaiting(v.read(ctx, at.doc))
}

// Read reads the page that the browser is on, as it is now. After a join, that is
// the page on which the site chose to land.
func (v *Visit) Read(ctx context.Context) (page *Page, err error) {
	err = v.step(ctx, false, func() error {
		page, err = v.current(ctx)
		return err
	})
	return page, err
}

// current reads the browser's page. The caller holds the lock.
func (v *Visit) current(ctx context.Context) (*Page, error) {
	doc, err := v.opts.Browser.Read(ctx)
	switch {
	case err != nil:
		return nil, problem.Errorf(v.domain(), "reading the page at %s: %w", v.domain(), v.hideCodesInError(err))
	case doc == nil:
		return nil, fmt.Errorf("the browser at %s is on no page; open one", v.domain())
	}
	return v.withWaiting(v.read(ctx, v.hideCodes(doc)))
}

func (v *Visit) withWaiting(page *Page, err error) (*Page, error) {
	if page != nil {
		for _, h := range v.transport.stillWaiting() {
			page.Waiting = append(page.Waiting, label(h.request.String()))
		}
	}
	return page, err
}

// Submit is [Client.Submit] in the browser, with its cookies and its sign-in.
// It sends what the User confirmed and nothing else: the form's own scripts have
// no say.
//
// If the site answers with an operation, nothing was performed, and the User is
// asked again, about the site's terms. Their approval goes to the Company, the
// browser repeats the form, and the outcome is [operations.Performed] only once
// the Company says so.
func (v *Visit) Submit(ctx context.Context, form *Form, input Input) (*Page, error) {
	filled, err := fill(form, input)
	if err == nil {
		err = filled.check()
	}
	a := &action{InBrowser: true}
	if stopped := v.step(ctx, false, func() error { a.SignedIn = v.signedIn(); return nil }); stopped != nil {
		return nil, stopped
	}
	var proposal poppy.Proposal
	if err == nil {
		proposal, err = v.confirmation(ctx, filled, a)
	}
	if err != nil {
		return nil, outcome.NotPerformed(v.offerControl(ctx, err, filled))
	}
	return v.withWaiting((&delivery{site: v.site, visit: v}).propose(ctx, proposal))
}

// Review puts the first of [Page.Waiting] to the User, saying that the agent did
// not ask for it (Operations §8.2). No standing permission applies. If they
// approve, the browser sends that request, as a navigation. Errors are those of
// [poppy.User.Approve], or [poppy.ErrNotFound] if nothing waits.
func (v *Visit) Review(ctx context.Context) (*Page, error) {
	a := &action{InBrowser: true}
	var first heldRequest
	err := v.step(ctx, false, func() error {
		waiting := v.transport.stillWaiting()
		if len(waiting) == 0 {
			return problem.Errorf(v.domain(), "at %s, a request that waits for approval was %w", v.domain(), poppy.ErrNotFound)
		}
		first, a.SignedIn = waiting[0], v.signedIn()
		v.transport.release(first.request)
		return nil
	})
	if err != nil {
		return nil, err
	}
	a.Request = first.request
	if first.ref == "" {
		return v.confirmRequest(ctx, a)
	}
	return v.proposeOperation(ctx, a, first.ref, true)
}
