package poppy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/grants"
	"github.com/poppygo/poppy-go/internal/lifecycle/observe"
	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/internal/lifecycle/signins"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/signin"
)

// An Account is the state of a User's sign-in at a Company.
type Account struct {
	// Label is the application's own, from [SessionOptions.Account].
	Label    string `json:"label"`
	SignedIn bool   `json:"signed_in"`
	// Scopes are what the User has granted, and Withheld what they left out or
	// declined when they were last asked.
	Scopes   []string `json:"scopes,omitempty"`
	Withheld []string `json:"withheld,omitempty"`
	// SignedInAt is the time of the last sign-in.
	SignedInAt time.Time `json:"signed_in_at,omitzero"`
	// Ended says why it is no longer signed in, as for [EventSignInLost].
	Ended Reason `json:"ended,omitempty"`
}

func account(label string, s *grants.State) Account {
	return Account{Label: label, SignedIn: s.SignedIn(), Scopes: s.Scopes(), Withheld: s.Withheld(), SignedInAt: s.SignedInAt(), Ended: endedFor(s)}
}

func endedFor(s *grants.State) Reason { return Reason(observe.Reason(s.Ended())) }

// Account returns the state of the Session's sign-in, as of the last few seconds.
func (s *Session) Account(ctx context.Context) (Account, error) {
	view := s.core.View()
	if view.Account == nil {
		return Account{Label: view.Spec.Account}, nil
	}
	state, err := view.Account.State(ctx)
	if err != nil {
		return Account{}, err
	}
	return account(view.Spec.Account, state), nil
}

// SignIn signs the User in, and blocks until they have answered. It asks for the
// scopes already held as well, and the earlier sign-in stands until this one is
// saved (§4.7). The User may grant fewer scopes than were asked for, which
// [Session.Account] shows. Use [signin.BestOf] to offer several flows.
//
// The earlier refresh token is then revoked, or at sign-out if the issuer would
// revoke the new one with it, as OpenID providers do.
//
// If the issuer refuses a sign-in that names no resource, the service of a call that
// waits for these scopes is named, or else the Company's domain.
//
// The sign-in serves all of the User's Sessions under the same account label, on
// every instance. Errors are those of package signin.
func (s *Session) SignIn(ctx context.Context, flow signin.Flow, req signin.Request) error {
	view := s.core.View()
	asked, err := s.withHeldScopes(ctx, view, req)
	if err != nil {
		return err
	}
	if asked.FallbackResource == "" {
		asked.FallbackResource = s.waitingResource(ctx, view, req.Scopes)
	}
	flows, err := signin.Rank(view.Company, asked, flow)
	if err != nil {
		return err
	}
	grant, err := s.agent.firstThatWorks(ctx, view, flows, func(flow signin.Flow) (*signin.Grant, error) {
		return view.Issuer().SignIn(ctx, flow, asked)
	})
	if err != nil {
		return s.failed(ctx, view, asked, err)
	}
	return problem.At(view.Company.Domain, s.adopt(ctx, view, asked, grant, ""))
}

// SignOut stops the use of the account, on every instance within 5 seconds, and
// revokes its tokens (§5.5). The Session goes on signed out. If the revocation
// fails, the User is still signed out, and a later SignOut tries it again.
func (s *Session) SignOut(ctx context.Context) error {
	view := s.core.View()
	if view.Account == nil {
		return nil
	}
	return problem.At(view.Company.Domain, view.Account.SignOut(ctx, view))
}

// canSignIn returns nil if a sign-in can be started in view.
func (s *Session) canSignIn(view *sessions.View) error {
	var why string
	switch {
	case view.Spec.Anonymous:
		why = "an anonymous Session cannot sign in; open an ordinary one"
	case view.Account == nil || view.Company.SignInDisabled:
		why = "it offers agents no sign-in"
	default:
		return s.agent.needStore("signing in at " + view.Company.Domain)
	}
	return fmt.Errorf("%w at %s: %s", signin.ErrUnavailable, view.Company.Domain, why)
}

// withHeldScopes returns req with the scopes of the grant that it will replace.
func (s *Session) withHeldScopes(ctx context.Context, view *sessions.View, req signin.Request) (signin.Request, error) {
	if err := s.canSignIn(view); err != nil {
		return req, err
	}
	if err := s.agent.blocks.Admit(ctx, destination.PartyOf(view.Company)); err != nil {
		return req, err
	}
	state, err := view.Account.Reload(ctx)
	if err != nil {
		return req, err
	}
	req.Scopes = slices.Clone(req.Scopes)
	held := state.Scopes(req.Resources...)
	if slices.Contains(req.Resources, defaultResource(view)) {
		held = state.Scopes() // It takes over from a sign-in that named none.
	}
	for _, scope := range held {
		if !slices.Contains(req.Scopes, scope) {
			req.Scopes = append(req.Scopes, scope)
		}
	}
	return req, nil
}

// defaultResource names the services that take the default token (§4.5).
func defaultResource(view *sessions.View) string { return "https://" + view.Company.Domain }

// waitingResource returns the fallback of the newest pending sign-in that one for scopes
// would answer, or "".
func (s *Session) waitingResource(ctx context.Context, view *sessions.View, scopes []string) string {
	pending, _ := s.agent.signIns.List(vault.Bind(ctx, s.core.Folder()), s.core.User()) // A sign-in can do without.
	for _, r := range slices.Backward(pending) {
		if answers(view, r, scopes, nil) {
			return r.Wanted.FallbackResource
		}
	}
	return ""
}

// answers reports whether a sign-in in view for scopes and resources is what r waits for.
func answers(view *sessions.View, r *signins.Request, scopes, resources []string) bool {
	lacking := slices.ContainsFunc(r.Wanted.Scopes, func(scope string) bool { return !slices.Contains(scopes, scope) })
	return r.Identifier == view.Company.Identifier && r.Account == view.Spec.Account && !lacking && slices.Equal(r.Wanted.Resources, resources)
}

// failed returns the error of a sign-in. If the User declined, it notes that,
// so that they are not prompted again at once.
func (s *Session) failed(ctx context.Context, view *sessions.View, asked signin.Request, err error) error {
	if errors.Is(err, signin.ErrDenied) {
		ctx := context.WithoutCancel(ctx)
		_, unended := s.agent.signIns.End(ctx, s.core.User(), signins.Declined, func(r *signins.Request) bool {
			return answers(view, r, asked.Scopes, r.Wanted.Resources)
		})
		if err := errors.Join(unended, view.Account.Decline(ctx, asked)); err != nil {
			s.agent.logger.WarnContext(ctx, "a declined sign-in was not noted", "company", view.Company.Domain, "error", err)
		}
	}
	return err
}

// adopt saves a new grant, and removes the pending sign-ins that it answers:
// the one with the ID finished, and any others that it covers.
func (s *Session) adopt(ctx context.Context, view *sessions.View, asked signin.Request, grant *signin.Grant, finished string) error {
	if err := view.Account.Adopt(WithOrigin(ctx, s.originOf(ctx)), view, asked, grant); err != nil {
		return err
	}
	_, err := s.agent.signIns.End(context.WithoutCancel(ctx), s.core.User(), signins.Done, func(r *signins.Request) bool {
		return r.ID == finished || answers(view, r, grant.Scopes, asked.Resources) || answers(view, r, grant.Scopes, grant.Resources)
	})
	if err != nil {
		s.agent.logger.WarnContext(ctx, "a finished sign-in is still listed as pending", "company", view.Company.Domain, "error", err)
	}
	return nil
}
