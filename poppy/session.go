package poppy

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/signin"
)

// A Session is one User at one Company (§5). If the Company ends it, it goes on
// under a new sid, without what the Company kept for the old one, such as a cart.
type Session struct {
	sessionHandle
	agent *Agent
	core  *sessions.Session
	// roundTripper is a *pipeline.Transport. A field of that type would link the whole
	// request path into programs that open no Session.
	roundTripper http.RoundTripper

	onSignIn       func(context.Context, *SignInRequest) (signin.Flow, error)
	onApproval     func(context.Context, *Approval) (Answer, error)
	origin         string
	expectedScopes []string
}

func (a *Agent) newSession(core *sessions.Session, opts *SessionOptions) *Session {
	s := &Session{agent: a, core: core, origin: opts.Origin, expectedScopes: slices.Clone(opts.ExpectedScopes)}
	s.sessionHandle = hook.New[hook.Session](sessionHook{s})
	s.onSignIn = appcode.Func("SessionOptions.OnSignIn", opts.OnSignIn)
	s.onApproval = appcode.Func("SessionOptions.OnApproval", opts.OnApproval)
	s.roundTripper = &pipeline.Transport{Path: a.path, Session: core, Prompter: prompter{s}}
	return s
}

func (s *Session) transport() *pipeline.Transport { return s.roundTripper.(*pipeline.Transport) }

// Client returns a new client whose requests are made in the Session. Set its
// Timeout or wrap its Transport freely. A write ends up to 50 ms before that Timeout,
// so that its error can still say whether the Company may have acted.
//
// A route of a listed API, or a listed endpoint, gets the Session's headers and,
// when signed in, the token. Any other URL on the Company's own domain is a page,
// and gets no token. Anything else fails with [ErrNotListed] before a connection
// opens. The Session sets Authorization, DPoP and the Poppy and Signature headers
// itself, and drops the caller's. Only redirects from pages are followed.
//
// At a Company without Operations, a write that is sent signed in waits for the
// User's confirmation, unless all its scopes are hinted as reversible. So does any
// request that the Company marks as consequential.
//
// Reads are retried. A write is sent again only if it was refused for a cause
// that has been fixed, or carries an approval. A refusal that stands comes back
// as an error: a [*SignInRequiredError], one of the three about approvals, a
// [*session.RefusalError] or a [*session.RateLimitError]. Every other response is
// the API's own, and passes through untouched.
func (s *Session) Client() *http.Client { return s.transport().Client() }

// Company returns what the Company offers. Its Domain can differ from the one
// that was asked for, after a redirect: show it to the User (§10.3).
func (s *Session) Company() *discovery.Company { return s.core.View().Company }

// User returns the User whose Session this is.
func (s *Session) User() *User { return s.agent.User(s.core.User()) }

// ID returns the name by which [SessionOptions.ID] resumes the Session. It never
// changes, and no Company sees it.
func (s *Session) ID() string { return s.core.View().Spec.ID }

// SID returns the sid that the Company sees. It changes when the Session is
// replaced, which is the time to tell the User of a lost cart (§5.5).
func (s *Session) SID() string { return s.core.View().SID }

// Declares reports whether the Session declares an extension.
func (s *Session) Declares(e discovery.Extension) bool { return s.core.View().Declares(e) }

// Limits returns the Agent's limits, with the defaults filled in.
func (s *Session) Limits() Limits { return s.agent.limits }

// Format writes the Company's domain for every verb.
func (s *Session) Format(f fmt.State, _ rune) {
	fmt.Fprintf(f, "poppy.Session(%s)", s.Company().Domain)
}
