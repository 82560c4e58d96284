package poppy

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/internal/lifecycle/signins"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/signin"
)

// prompter asks the User when a request cannot go on without them: through
// the Session's callbacks, or by storing what is needed and saying so.
type prompter struct{ s *Session }

// SignIn implements [pipeline.Prompter].
func (p prompter) SignIn(ctx context.Context, view *sessions.View, need pipeline.Need) error {
	req := signin.Request{Scopes: need.Scopes, FallbackResource: need.Resource}
	if err := p.s.canSignIn(view); err != nil || pipeline.IsUnrequested(ctx) {
		return &SignInRequiredError{Request: signInRequest(newSignIn(view, req)), Err: err}
	}
	state, err := view.Account.State(ctx)
	if err != nil {
		return err
	}
	for _, scope := range p.s.expectedScopes {
		_, listed := view.Company.Scopes[scope]
		if listed && !slices.Contains(slices.Concat(req.Scopes, state.Scopes(), state.Withheld()), scope) {
			req.Scopes = append(slices.Clip(req.Scopes), scope)
		}
	}
	req.Resources = state.ResourcesToName(need.Resource, defaultResource(view))
	required := &SignInRequiredError{Disconnected: state.Ended() != "", Reason: endedFor(state), Withheld: state.JustWithheld(need.Scopes)}
	request := newSignIn(view, req)
	request.Origin, request.NextRevision = p.s.originOf(ctx), state.NextRevision()
	request.Unprompted = required.Withheld || required.Disconnected && required.Reason != ReasonRefreshLost
	stored, err := p.s.agent.signIns.Add(vault.Bind(ctx, p.s.core.Folder()), p.s.core.User(), request)
	if err != nil {
		return err
	}
	required.Request = signInRequest(stored)
	if p.s.onSignIn == nil || need.Unattended || required.Disconnected || required.Withheld {
		return required
	}

	wanted := strings.Join(req.Scopes, " ") + "\n" + strings.Join(req.Resources, " ")
	for {
		last, err := p.s.agent.sharePrompt(ctx, view.Account.Key(), func(ctx context.Context) promptResult {
			return promptResult{wanted, p.prompt(ctx, view, need, *required)}
		})
		switch {
		case errors.Is(err, appcode.ErrReentered), errors.Is(err, errPromptUnanswered):
			return &SignInRequiredError{Request: required.Request, Err: err}
		case err != nil:
			return err
		case last.wanted != wanted:
			continue
		case last.err == nil:
			// If it is still needed, it is stored again.
			_, _ = p.s.agent.signIns.End(ctx, p.s.core.User(), signins.Done, func(r *signins.Request) bool { return r.ID == stored.ID })
		}
		return last.err
	}
}

// maxPromptWait is how long a caller waits for a prompt that another began.
const maxPromptWait = 10 * time.Minute

var errPromptUnanswered = errors.New("another call has asked them, and has had no answer yet")

// sharePrompt runs prompt, or waits for the one that the account already has: of
// two at a time, each sign-in would drop the other's scopes. The cache keeps nothing.
//
// A caller that waits may be the prompt's own callback, on a new goroutine and with
// a new context, which nothing tells from any other. So that wait has a limit, and
// a prompt takes no more callers once the one that began it has left.
func (a *Agent) sharePrompt(ctx context.Context, account string, prompt func(context.Context) promptResult) (promptResult, error) {
	waiting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	limit := time.AfterFunc(maxPromptWait, giveUp)
	defer limit.Stop()
	last, err := a.prompts.Get(waiting, account, func(shared context.Context, _ *cache.Entry[promptResult]) (cache.Entry[promptResult], error) {
		limit.Stop()
		return cache.Entry[promptResult]{Value: prompt(shared)}, nil
	})
	if errors.Is(err, context.Canceled) && ctx.Err() == nil {
		return last, errPromptUnanswered
	}
	return last, err
}

// promptResult is how a prompt for some access ended.
type promptResult struct {
	wanted string
	err    error
}

func (p prompter) prompt(ctx context.Context, view *sessions.View, need pipeline.Need, required SignInRequiredError) error {
	// The User may have just answered another caller's prompt.
	state, err := view.Account.Reload(ctx)
	if err != nil || state.Stamp() != need.Stamp && state.Covers(need.Resource, need.Scopes) {
		return err
	}
	required.Disconnected, required.Reason, required.Withheld = state.Ended() != "", endedFor(state), state.JustWithheld(need.Scopes)
	if required.Disconnected || required.Withheld {
		return &required
	}
	request := *required.Request
	request.Scopes = slices.Clone(request.Scopes)
	flow, err := p.s.onSignIn(ctx, &request)
	if err == nil && flow != nil {
		req := signin.Request{Scopes: request.Scopes, Resources: request.Resources, FallbackResource: cmp.Or(need.Resource, defaultResource(view))}
		if err = p.s.SignIn(ctx, flow, req); err == nil {
			return nil
		}
	}
	required.Err = err
	return &required
}
