package web

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/session"
)

// ScopeSignIn is the scope that lets a sign-in reach a browser (§6).
const ScopeSignIn = "poppy:browser-sign-in"

// maxJoins bounds the joins for one step, whether they fail or are overtaken.
const maxJoins = 3

// joinedAs records the Session's state at a browser's join.
type joinedAs struct {
	sessionState
	// signedIn can be false despite a stamp, if the Company refused the token.
	signedIn bool
}

// A sessionState changes whenever the browser has to join again.
type sessionState struct {
	sid string
	// stamp names the sign-in that the browser gets, and is "" for none.
	stamp string
}

func (v *Visit) signedIn() bool { return v.joined != nil && v.joined.signedIn }

// SignedIn reports whether the browser is signed in by its join.
func (v *Visit) SignedIn(ctx context.Context) (signedIn bool, err error) {
	err = v.step(ctx, false, func() error {
		signedIn = v.signedIn()
		return nil
	})
	return signedIn, err
}

// SignIn signs the browser in, with the scopes that the task needs or that a page
// has asked for. If the User has not granted them and [ScopeSignIn], they are
// asked as for any request: by [poppy.SessionOptions.OnSignIn], or with a
// [*poppy.SignInRequiredError].
func (v *Visit) SignIn(ctx context.Context, scopes ...string) error {
	if err := v.requireSignIn(ctx, scopes); err != nil {
		return err
	}
	return v.checkSignedIn(ctx)
}

// requireSignIn returns nil once the Session has what its browser needs.
func (v *Visit) requireSignIn(ctx context.Context, scopes []string) error {
	switch {
	case v.joinEndpoint() == "":
		return problem.Errorf(v.domain(), "a signed-in browser is %w by %s, which lists no browser join", ErrNotOffered, v.domain())
	case v.opts.SignedOut:
		return errors.New("BrowseOptions.SignedOut keeps this browser signed out")
	case v.tooPowerful():
		return problem.Errorf(v.domain(), "at %s, %w; set BrowseOptions.AllowUnscoped if the User accepts that", v.domain(), ErrUnscoped)
	}
	wanted := slices.Compact(slices.Sorted(slices.Values(append(v.ownScopes(), scopes...))))
	account, err := v.outer.Account(ctx)
	if err == nil && !grantsAll(account, wanted) {
		err = hook.Of(v.session).RequireSignIn(ctx, v.authorizeURL(), wanted, false, pipeline.Options{})
	}
	return err
}

func (v *Visit) checkSignedIn(ctx context.Context) error {
	signedIn, err := v.SignedIn(ctx)
	if err == nil && !signedIn {
		err = problem.Errorf(v.domain(), "%w at %s: the sign-in does not have %s, so the browser is signed out", ErrJoinFailed, v.domain(), ScopeSignIn)
	}
	return err
}

// Rejoin joins the browser afresh. Call it when the site no longer knows the
// Session, as when its cookie has expired: the protocol has no signal for that.
func (v *Visit) Rejoin(ctx context.Context) error {
	return v.step(ctx, false, func() error {
		v.joined = nil
		return v.keepJoined(ctx, false)
	})
}

// ownScopes are what a sign-in needs to reach the browser at all.
func (v *Visit) ownScopes() []string {
	if v.session.Company().Traits.BrowserNeedsNoScope {
		return nil
	}
	return []string{ScopeSignIn}
}

func grantsAll(account poppy.Account, scopes []string) bool {
	return account.SignedIn && !slices.ContainsFunc(scopes, func(scope string) bool { return !slices.Contains(account.Scopes, scope) })
}

func (v *Visit) tooPowerful() bool {
	web := v.session.Company().Web
	return web != nil && web.Unscoped && !v.opts.AllowUnscoped
}

func (v *Visit) authorizeURL() string {
	endpoint, err := guard.ParseHTTPS(v.joinEndpoint())
	if err != nil {
		return ""
	}
	return endpoint.JoinPath("authorize").String()
}

func (v *Visit) sessionState(ctx context.Context, signedOut bool) (sessionState, error) {
	now := sessionState{sid: v.session.SID()}
	signedOut = signedOut || v.opts.SignedOut || v.tooPowerful()
	followsSession := hook.Of(v.session).View().Tokens != nil
	if signedOut && !followsSession {
		return now, nil
	}
	account, err := v.outer.Account(ctx)
	if err == nil && grantsAll(account, v.ownScopes()) {
		now.stamp, err = hook.Of(v.session).Stamp(ctx)
	}
	if signedOut && now.stamp != "" {
		return now, v.joinFailed("a browser there is signed in whenever its Session is; to browse signed out, open an anonymous Session")
	}
	return now, err
}

// keepJoined joins until the browser's state is the Session's. The join itself
// can change that, by finding the Session ended or its sign-in revoked.
func (v *Visit) keepJoined(ctx context.Context, signedOut bool) (err error) {
	for joins := 0; v.joinEndpoint() != ""; joins++ {
		want, unreadable := v.sessionState(ctx, signedOut)
		switch m := v.joined; {
		case unreadable != nil:
			return unreadable
		case m != nil && (m.sessionState == want || m.sid == want.sid && want.stamp == "" && !m.signedIn):
			return nil
		case joins == maxJoins && err != nil:
			return err
		case joins == maxJoins:
			return v.joinFailed("the Session changed during each of %d joins", maxJoins)
		}
		var again bool
		if v.joined, again, err = v.join(ctx, want); err != nil {
			// The browser may be on the page with the code.
			err = errors.Join(v.hideCodesInError(err), v.opts.Browser.Clear(context.WithoutCancel(ctx)))
			if !again {
				return err
			}
		}
	}
	return nil
}

func (v *Visit) joinFailed(format string, args ...any) error {
	// Whether a step of the join was performed says nothing of the caller's action.
	return problem.Errorf(v.domain(), "%w at %s: %w", ErrJoinFailed, v.domain(), outcome.Cause(fmt.Errorf(format, args...)))
}

// join takes the three steps of §6. again says that a failure is worth starting over.
func (v *Visit) join(ctx context.Context, want sessionState) (_ *joinedAs, again bool, _ error) {
	if joiner := hook.Of(v.session).View().Tokens; joiner != nil {
		return v.joinByForm(ctx, joiner, want)
	}
	at, err := v.navigate(ctx, &operations.Request{Method: http.MethodGet, URL: v.joinEndpoint()})
	if err != nil {
		return nil, false, v.joinFailed("%w", err)
	}
	code, submission, err := v.findCode(at.doc)
	if err != nil {
		return nil, false, v.joinFailed("%w", err)
	}
	v.rememberCode(code)

	signedIn := want.stamp != ""
	status, err := v.authorize(ctx, code, signedIn)
	if required, ok := errors.AsType[*poppy.SignInRequiredError](err); ok && signedIn {
		// The same code can still be authorized with no token. No one asked to sign in.
		_ = v.outer.User().CancelSignIn(ctx, required.Request.ID)
		signedIn = false
		status, err = v.authorize(ctx, code, signedIn)
	}
	switch {
	case err != nil:
		return nil, false, v.joinFailed("authorizing its code: %w", err)
	case status/100 != 2:
		return nil, status == http.StatusBadRequest, v.joinFailed("authorizing its code was answered with status %d", status)
	}

	return v.submitJoin(ctx, submission, &joinedAs{want, signedIn})
}

// joinByForm is join where the agent writes the one form itself.
func (v *Visit) joinByForm(ctx context.Context, joiner sessions.TokenSession, want sessionState) (_ *joinedAs, again bool, _ error) {
	form, err := joiner.JoinForm(ctx)
	if err != nil {
		return nil, v.session.SID() != want.sid, v.joinFailed("%w", err)
	}
	for name := range form {
		v.rememberCode(session.NewSecret(form.Get(name)))
	}
	return v.submitJoin(ctx, &operations.Request{
		Method: http.MethodPost, URL: v.joinEndpoint(), Body: []byte(form.Encode()),
		Header: http.Header{"Content-Type": {"application/x-www-form-urlencoded"}},
	}, &joinedAs{want, want.stamp != ""})
}

// submitJoin submits the form that completes the join.
func (v *Visit) submitJoin(ctx context.Context, submission *operations.Request, as *joinedAs) (_ *joinedAs, again bool, _ error) {
	// The form is for one of these.
	v.transport.joined(as.sid)
	v.transport.joined(v.session.SID())
	// The page that it lands on runs its scripts before the join returns.
	if as.signedIn {
		v.transport.setSignedIn(as.sid)
	}
	// If only the page that it lands on fails to load, the cookie is set.
	switch at, err := v.navigate(ctx, submission); {
	case at.status == 0:
		return nil, ctx.Err() == nil, v.joinFailed("%w", err)
	case at.status >= http.StatusBadRequest:
		return nil, true, v.joinFailed("the site answered the join form with status %d", at.status)
	case err != nil:
		if err := v.opts.Browser.Clear(ctx); err != nil {
			return nil, false, err
		}
	}
	if !as.signedIn {
		v.transport.setSignedIn("")
	}
	if err := v.setController(ctx, ControllerAgent); err != nil {
		return nil, false, err
	}
	hook.Of(v.session).Logger().InfoContext(ctx, "browser joined", "company", v.domain(), "signed_in", as.signedIn)
	return as, false, nil
}

// findCode reads step 1's page, the only place that a code may come from.
func (v *Visit) findCode(doc *Document) (session.Secret, *operations.Request, error) {
	endpoint := v.joinEndpoint()
	fail := func(format string, args ...any) (session.Secret, *operations.Request, error) {
		return session.Secret{}, nil, fmt.Errorf("its page %s %s", plaintext.Quote(withoutQuery(endpoint)), fmt.Sprintf(format, args...))
	}
	if landed, err := url.Parse(doc.URL); err != nil || !samePlace(landed, endpoint) {
		return fail("redirected elsewhere, and a code from another page is not to be used")
	}
	if doc.Status/100 != 2 {
		return fail("was answered with status %d", doc.Status)
	}
	page, err := readPage(doc, v.maxBytes)
	if err != nil {
		return fail("is unreadable: %v", err)
	}
	problem := "has no form that posts to it"
	for _, form := range page.Forms {
		filled := &filledForm{formSource: form.source}
		i := slices.IndexFunc(filled.controls, func(c *control) bool { return c.kind == "hidden" && c.name == "code" && c.values[0] != "" })
		if to := filled.target; to.method != http.MethodPost || to.url == nil || !samePlace(to.url, endpoint) {
			continue
		}
		if i >= 0 {
			submission, err := filled.request()
			return session.NewSecret(filled.controls[i].values[0]), submission, err
		}
		problem = `has no hidden field "code" in its form`
	}
	return fail("%s", problem)
}

// authorize is step 2. It prompts no one: the code would expire meanwhile.
func (v *Visit) authorize(ctx context.Context, code session.Secret, signedIn bool) (status int, _ error) {
	if !signedIn {
		ctx = pipeline.SignedOut(ctx)
	}
	body, _ := json.Marshal(map[string]string{"code": code.Reveal()}) // It is a string.
	request := &operations.Request{Method: http.MethodPost, URL: v.authorizeURL(), Header: http.Header{"Content-Type": {"application/json"}}, Body: body}
	client := v.session.ClientFor(&poppy.ClientOptions{Unattended: true, Scopes: v.ownScopes()})
	reply, err := request.Send(ctx, nil, &operations.SendOptions{HTTPClient: client, MaxBytes: v.session.Limits().DocumentBytes, ResponseTimeout: v.session.Limits().ResponseTimeout})
	if err != nil {
		return 0, outcome.Cause(err)
	}
	return reply.Response.Status, nil
}
