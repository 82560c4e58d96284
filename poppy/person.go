package poppy

import (
	"context"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/cache"
	"github.com/poppygo/poppy-go/internal/pipeline"
	"github.com/poppygo/poppy-go/internal/sessions"
	"github.com/poppygo/poppy-go/signin"
)

// person turns to the User when a request cannot go on without them: through
// the Session's callbacks, or by storing what is needed and saying so.
type person struct{ s *Session }

// SignIn implements [pipeline.Person].
func (p person) SignIn(ctx context.Context, view *sessions.View, need pipeline.Need) error {
	req := signin.Request{Scopes: need.Scopes}
	if err := canSignIn(view); err != nil {
		return &SignInRequiredError{Request: signInRequest(newSignIn(view, req)), Err: err}
	}
	state, err := view.Account.State(ctx)
	if err != nil {
		return err
	}
	req.Resources = state.ResourcesToName(need.Resource)
	stored, err := p.s.agent.signIns.Add(ctx, p.s.core.User(), newSignIn(view, req))
	if err != nil {
		return err
	}
	required := &SignInRequiredError{
		Request: signInRequest(stored), Disconnected: state.Ended() != "", Withheld: state.JustWithheld(need.Scopes),
	}
	if p.s.onSignIn == nil || need.Unattended || required.Disconnected || required.Withheld {
		return required
	}

	// Nothing is kept: the cache serves only to share one prompt among callers. An
	// account has one at a time, or each sign-in would drop the other's scopes.
	wanted := strings.Join(req.Scopes, " ") + "\n" + strings.Join(req.Resources, " ")
	for {
		last, err := p.s.agent.prompts.Get(ctx, view.Account.Key(), func(ctx context.Context, _ *cache.Entry[prompted]) (cache.Entry[prompted], error) {
			return cache.Entry[prompted]{Value: prompted{wanted, p.prompt(ctx, view, need, *required)}}, nil
		})
		switch {
		case err != nil:
			return err
		case last.wanted != wanted:
			continue
		case last.err == nil:
			_ = p.s.User().CancelSignIn(ctx, stored.ID) // If it is still needed, it is stored again.
		}
		return last.err
	}
}

// prompted is how a prompt for some access ended.
type prompted struct {
	wanted string
	err    error
}

func (p person) prompt(ctx context.Context, view *sessions.View, need pipeline.Need, required SignInRequiredError) error {
	// The User may have just answered another caller's prompt.
	state, err := view.Account.Reload(ctx)
	if err != nil || state.Stamp() != need.Stamp && state.Covers(need.Resource, need.Scopes) {
		return err
	}
	required.Disconnected, required.Withheld = state.Ended() != "", state.JustWithheld(need.Scopes)
	if required.Disconnected || required.Withheld {
		return &required
	}
	request := *required.Request
	request.Scopes = slices.Clone(request.Scopes)
	flow, err := p.s.onSignIn(ctx, &request)
	if err == nil && flow != nil {
		if err = p.s.SignIn(ctx, flow, signin.Request{Scopes: request.Scopes, Resources: request.Resources}); err == nil {
			return nil
		}
	}
	required.Err = err
	return &required
}
