package conversation

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/session"
)

// A need for the account stays with the conversation until it is met, since the Company
// may wait for a message after the sign-in (§8.11), and another process may read next.

// stamp names the Session's sign-in, or is empty. A store that fails is met by the next request.
func (c *Conversation) stamp(ctx context.Context) string {
	stamp, _ := hook.Of(c.client.session).Stamp(ctx)
	return stamp
}

// signedInSince reports whether the User has signed in since need was last put to them.
func (c *Conversation) signedInSince(ctx context.Context, need *Authorization) bool {
	if need == nil {
		return false
	}
	stamp := c.stamp(ctx)
	return stamp != "" && stamp != need.SignIn
}

// goOnAfterSignIn meets the need of an earlier read, if the User has signed in since.
func (g *replyCollector) goOnAfterSignIn(ctx context.Context) {
	if need := g.place.unmet(); g.signedInSince(ctx, need) && !g.State().Closed {
		g.reply.Authorization = need
		g.meetNeed(ctx, true)
	}
}

// recallNeed brings up the need of an earlier read again, if nothing else is going on.
func (g *replyCollector) recallNeed() {
	state := g.State()
	if !g.reply.hasNews() && !state.HandoffPending && state.Responder != Human && !state.Closed {
		g.reply.Authorization = g.place.unmet()
	}
}

// meetNeed reports whether it has met a need for the account.
func (g *replyCollector) meetNeed(ctx context.Context, act bool) bool {
	need := g.reply.Authorization
	if need == nil || g.met[need.EventID] || g.closed {
		return false
	}
	scopes := " " + strings.Join(slices.Sorted(slices.Values(need.Scopes)), " ")
	var err error
	if act && !g.met[scopes] {
		err = g.Authorize(ctx, need)
	} else {
		// What the User has just given did not do, so it is for them to say.
		err = hook.Of(g.client.session).RequireSignIn(ctx, g.endpoint, need.Scopes, true, pipeline.Options{Unattended: true})
	}
	g.met[need.EventID], g.met[scopes] = true, true
	if err != nil {
		g.errs = append(g.errs, err)
		return false
	}
	g.reply.Authorization = nil
	return act
}

// Authorize meets a need for the account from the stored sign-in, or else by
// OnSignIn, or else fails with a [*poppy.SignInRequiredError]. Once the User has
// signed in, call it again, or call [Conversation.Reply] on any instance. The message
// that drew the need is never sent again (§8.11). If the Company does not go on by
// itself, it is told [Options.AfterSignIn], once however many instances read.
//
// At a Company without Operations, what an AI wrote signed out may now be acted on.
// So the User is first asked to confirm that, as in [Conversation.Send].
func (c *Conversation) Authorize(ctx context.Context, need *Authorization) error {
	if need == nil {
		return nil
	}
	err := c.authorize(ctx, need)
	_, needsSignIn := errors.AsType[*poppy.SignInRequiredError](err)
	_, needsYes := errors.AsType[*poppy.ApprovalRequiredError](err)
	switch {
	case err == nil, errors.Is(err, ErrClosed):
		c.place.replaceNeed(need.EventID, nil)
	case needsSignIn, needsYes:
		asked := *need
		asked.SignIn = c.stamp(ctx)
		c.place.replaceNeed(need.EventID, &asked)
	}
	c.save(ctx)
	return err
}

func (c *Conversation) authorize(ctx context.Context, need *Authorization) error {
	s := c.client.session
	unconfirmed, err := c.client.noteNeed(ctx, c.root(), need.Scopes)
	if err != nil {
		return err
	}
	var heard bool
	ahead := c.reader(newPlace(c.Saved()), func(e Event) bool {
		_, message := e.(*Message)
		heard = heard || message
		return true
	})
	// What the Company says while there is still no token is not its going on.
	// A failure that lasts is met again below.
	signedInSince := c.signedInSince(ctx, need)
	switch {
	case c.stamp(ctx) == "":
		_ = ahead.finish(ctx)
	case need.SignIn == "" && hook.Of(s).View().Tokens == nil:
		ahead.catchUpSignedOut(ctx)
	}
	anew := need.Code != session.CodeInsufficientScope && !signedInSince
	if err := hook.Of(s).RequireSignIn(ctx, c.endpoint, need.Scopes, anew, pipeline.Options{}); err != nil {
		return err
	}
	id := c.answerID(need.EventID)
	if unconfirmed {
		return c.sayToGoOn(ctx, id, false)
	}
	heard = false
	if err := ahead.catchUp(ctx); err != nil {
		return err
	}
	if heard || ahead.closed || ahead.working && !s.Company().Traits.WorkingIncludesBackground {
		return nil
	}
	return c.sayToGoOn(ctx, id, true)
}

// catchUpSignedOut reads nothing if another request has shown the Company a token by now.
func (r *reader) catchUpSignedOut(ctx context.Context) {
	if challenge, ok := errors.AsType[*poppy.SignInRequiredError](r.catchUp(pipeline.SignedOut(ctx))); ok {
		_ = r.client.user.CancelSignIn(ctx, challenge.Request.ID) // They are signed in. Left alone, it expires.
	}
}

// sayToGoOn sends [Options.AfterSignIn]. id may be empty, for a new one.
func (c *Conversation) sayToGoOn(ctx context.Context, id string, followsUp bool) error {
	m := FromAgent(c.client.opts.AfterSignIn)
	m.ID = id
	req, err := c.client.messageRequest(c.request(actionMessage), m, c.place.at())
	if err == nil {
		req.followsUp = followsUp
		err = c.post(ctx, req)
	}
	if refused, ok := errors.AsType[*Error](err); ok && refused.Code == CodeRequestIDConflict {
		return nil // Another instance has said it, in other words.
	}
	if followsUp && errors.Is(err, operations.ErrNotPerformed) {
		return outcome.Cause(err) // The mark would seem to speak of the caller's message.
	}
	return err
}
