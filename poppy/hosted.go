package poppy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"

	"github.com/poppygo/poppy-go/internal/lifecycle/signins"
	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// HostedSignIn sets up Direct Sign-In for an agent that runs on a server. It is
// on when IdentifyUser or InsecureSkipUserCheck is set.
type HostedSignIn struct {
	// IdentifyUser returns the application's name for the person behind a browser,
	// as given to [Agent.User], or an error if they are not logged in. The browser
	// comes back from another site, so its cookie has to be SameSite=Lax.
	IdentifyUser func(*http.Request) (string, error)
	// InsecureSkipUserCheck does without IdentifyUser. Whoever forwards their link
	// to someone else then gains that person's account (§10.8).
	InsecureSkipUserCheck bool
	// Done answers the browser when a sign-in has ended, or could not begin. The
	// default is a plain page. Package pages has one that leads back to what waits.
	Done func(http.ResponseWriter, *http.Request, SignInResult)
}

// A SignInResult is how a hosted sign-in ended.
type SignInResult struct {
	// User and Request say whose sign-in it was. They are set only once the
	// browser is known to be that User's.
	User    string
	Request *SignInRequest
	// Err is nil if the User is signed in. It matches [ErrWrongUser] for a browser
	// that is someone else's or no one's, and [ErrNotFound] for a stale link.
	Err error
}

// contained is as [Config.contained].
func (h HostedSignIn) contained(logger *slog.Logger) HostedSignIn {
	if identify := h.IdentifyUser; identify != nil {
		h.IdentifyUser = func(r *http.Request) (string, error) {
			return appcode.Call(r.Context(), "HostedSignIn.IdentifyUser", func() (string, error) { return identify(r) })
		}
	}
	if done := h.Done; done != nil {
		h.Done = func(w http.ResponseWriter, r *http.Request, result SignInResult) {
			err := appcode.Do(r.Context(), "HostedSignIn.Done", func() error {
				done(w, r, result)
				return nil
			})
			if err != nil {
				appcode.LogPanic(r.Context(), logger, err)
				showSignInResult(w, r, result)
			}
		}
	}
	return h
}

type hostedSignIn struct {
	HostedSignIn
	start, callback *url.URL
}

func newHostedSignIn(config Config) (hostedSignIn, error) {
	h := hostedSignIn{HostedSignIn: config.HostedSignIn}
	base, err := url.Parse(config.ClientID)
	if err != nil {
		return h, errors.New("Config.ClientID is not a URL")
	}
	if h.IdentifyUser != nil && h.InsecureSkipUserCheck {
		return h, errors.New("Config.HostedSignIn has both IdentifyUser and InsecureSkipUserCheck")
	}
	h.start, h.callback = base.ResolveReference(&url.URL{Path: "signin/start"}), base.ResolveReference(&url.URL{Path: "signin/callback"})
	if h.Done == nil {
		h.Done = showSignInResult
	}
	return h, nil
}

func (h hostedSignIn) on() bool { return h.IdentifyUser != nil || h.InsecureSkipUserCheck }

func (h hostedSignIn) redirectURIs(configured []string) []string {
	if configured == nil {
		configured = []string{"http://127.0.0.1/callback"}
	}
	if h.on() && !slices.Contains(configured, h.callback.String()) {
		return append(slices.Clip(configured), h.callback.String())
	}
	return configured
}

func (h hostedSignIn) checkBrowser(r *http.Request, user string) error {
	if h.InsecureSkipUserCheck {
		return nil
	}
	name, err := h.IdentifyUser(r)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrWrongUser, err)
	}
	if name != user {
		return ErrWrongUser
	}
	return nil
}

// SignInLink returns the URL at which the User finishes a pending sign-in in
// their own browser. It leads to [Agent.Handler] on any instance, which checks
// whose browser it is, sends it on to the Company, and checks again when it
// returns. The link lasts as long as the request does.
func (u *User) SignInLink(ctx context.Context, id string) (string, error) {
	if !u.agent.hosted.on() {
		return "", errors.New("a sign-in link needs Config.HostedSignIn.IdentifyUser, or a forwarded link would hand one person's account to another")
	}
	token, err := u.agent.signIns.Link(ctx, u.name, id)
	if err != nil {
		return "", err
	}
	link := *u.agent.hosted.start
	link.RawQuery = url.Values{"link": {token}}.Encode()
	return link.String(), nil
}

// serveSignInStart begins the flow only when the link is opened, since a pushed
// request lasts about a minute (§4.2).
func (a *Agent) serveSignInStart(w http.ResponseWriter, r *http.Request) {
	a.serveSignIn(w, r, a.signIns.Follow, "link", func(s *Session, request *signins.Request) (string, error) {
		return a.startHosted(r.Context(), s, request.ID, request.Wanted.Request())
	})
}

// startHosted begins the flow of a stored request, and returns the Company's page.
func (a *Agent) startHosted(ctx context.Context, s *Session, id string, req signin.Request) (string, error) {
	view, state := s.core.View(), session.NewID()
	asked, err := s.withHeldScopes(ctx, view, req)
	if err != nil {
		return "", err
	}
	var pending *signin.Pending
	err = a.unlessRefused(view, signin.KindDirect, func() (err error) {
		pending, err = view.Issuer().StartDirect(ctx, a.hosted.callback.String(), state, asked)
		return err
	})
	if err != nil {
		return "", err
	}
	return pending.URL(), a.signIns.Save(ctx, s.core.User(), id, asked, pending, state)
}

// serveSignInCallback spends the state before it checks the browser, so that a
// code which reached the wrong person is of no use to anyone.
func (a *Agent) serveSignInCallback(w http.ResponseWriter, r *http.Request) {
	a.serveSignIn(w, r, a.signIns.Take, "state", func(s *Session, request *signins.Request) (string, error) {
		return a.finishHosted(r.Context(), s, request, r.URL.Query())
	})
}

// finishHosted redeems a callback whose state has been taken. It returns the Company's
// page if the flow has to be gone through again.
func (a *Agent) finishHosted(ctx context.Context, s *Session, request *signins.Request, callback url.Values) (string, error) {
	// The code is good once, so its redemption outlasts a caller who leaves.
	ctx = context.WithoutCancel(ctx)
	view := s.core.View()
	pending := request.Resumable(signin.KindDirect)
	if pending == nil {
		return "", signins.ErrNoTicket
	}
	grant, err := view.Issuer().FinishDirect(ctx, pending, callback)
	asked := request.Asked.Request()
	if errors.Is(err, signin.ErrInvalidTarget) && len(asked.Resources) == 0 {
		asked.Resources = []string{cmp.Or(asked.FallbackResource, defaultResource(view))}
		return a.startHosted(ctx, s, request.ID, asked)
	}
	if err != nil {
		return "", s.failed(ctx, view, asked, err)
	}
	return "", s.adopt(ctx, view, asked, grant, request.ID)
}

// serveSignIn finds the request that a query parameter leads to, checks the
// browser, and runs step, which may name a URL to send the browser to.
func (a *Agent) serveSignIn(w http.ResponseWriter, r *http.Request,
	find func(context.Context, string) (string, *signins.Request, error), parameter string,
	step func(*Session, *signins.Request) (string, error),
) {
	if !allowMethods(w, r, http.MethodGet) {
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Referrer-Policy", "no-referrer")

	var result SignInResult
	user, request, err := find(r.Context(), r.URL.Query().Get(parameter))
	if err == nil {
		err = a.hosted.checkBrowser(r, user)
	}
	var s *Session
	if err == nil {
		result.User, result.Request = user, signInRequest(request)
		s, err = a.User(user).openToSignIn(r.Context(), request)
	}
	var next string
	if err == nil {
		next, err = step(s, request)
	}
	if err == nil && next != "" {
		http.Redirect(w, r, next, http.StatusSeeOther)
		return
	}
	result.Err = err
	if err != nil {
		a.logger.InfoContext(r.Context(), "a hosted sign-in failed", "error", err)
	}
	a.hosted.Done(w, r, result)
}
