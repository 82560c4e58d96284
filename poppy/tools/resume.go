package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/jobs"
	"github.com/poppygo/poppy-go/internal/lifecycle/lease"
	"github.com/poppygo/poppy-go/internal/lifecycle/observe"
	"github.com/poppygo/poppy-go/internal/lifecycle/parked"
	"github.com/poppygo/poppy-go/internal/lifecycle/signins"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/signin"
)

// Resume returns the Result of the call that was parked with [Result.Pending], on any
// instance, whether the User said yes, no or nothing. [poppy.EventCallReady] says when.
//
// It approves nothing. A call that was refused for want of a sign-in is made again once the
// User has signed in, at most once, and may then wait anew, with another Pending. While the
// call still waits for its event, the Result has the same Pending. After that every Resume gives the
// same words for a week, and all but the first are [Result.Replayed].
//
// After an error the call has not been resumed, so try again later. It is
// [poppy.ErrNotFound] if pending is not this User's.
func (s *Set) Resume(ctx context.Context, pending string) (*Result, error) {
	if s.closed.Load() {
		return nil, ErrClosed
	}
	return resume(ctx, s.session.User(), pending, &s.opts, func(ctx context.Context, c toolCall, use func(context.Context, *Set) error) error {
		if c.Company != s.domain() || c.Account != hook.Of(s.session).Spec().Account {
			return fmt.Errorf("%w: resume it with the tools of %s, under the account that it was made in", errOtherSession, c.Company)
		}
		return use(ctx, s)
	})
}

// Resume is [Set.Resume] for a call at any of the Companies.
func (c *Companies) Resume(ctx context.Context, pending string) (*Result, error) {
	if c.isClosed() {
		return nil, ErrClosed
	}
	return resume(ctx, c.user, pending, &c.opts.Options, func(ctx context.Context, call toolCall, use func(context.Context, *Set) error) error {
		if err := c.allow(call.Domain); err != nil {
			return err
		}
		return c.with(ctx, call.Domain, func(ctx context.Context, s *Set) error {
			if call.Company != s.domain() || call.Account != hook.Of(s.session).Spec().Account {
				return errors.New("the call was made at another Company, or under another account")
			}
			return use(ctx, s)
		})
	})
}

var errOtherSession = problem.Application.New("the call was parked in another Session")

// A setOpener calls use with the Set in which a call can be made again.
type setOpener func(ctx context.Context, c toolCall, use func(context.Context, *Set) error) error

// A resumption is one attempt to resume a parked call.
type resumption struct {
	*observe.User
	user   *poppy.User
	id     string
	opts   *Options
	holder lease.Holder
}

// resumeKey names the resuming of a call, for [appcode.Enter].
type resumeKey struct{ user, id string }

// errBeingResumed means that another caller is making the call, or making it again.
var errBeingResumed = errors.New("the call is being made")

func resume(ctx context.Context, user *poppy.User, id string, opts *Options, open setOpener) (*Result, error) {
	ctx, leave, err := appcode.Enter(ctx, resumeKey{user.Name(), id})
	if err != nil {
		return nil, err
	}
	defer leave()
	observed, err := hook.Of(user).Observed(ctx)
	if err != nil {
		return nil, err
	}
	// A Session that is opened for the call must not begin afresh a User who is forgotten meanwhile.
	ctx = vault.Bind(ctx, observed.Folder)
	t := &resumption{User: observed, user: user, id: id, opts: opts, holder: lease.NewHolder(observed.Ledger.Lease)}
	for range lease.Attempts(ctx) {
		r, err := t.try(ctx, open)
		if !errors.Is(err, errBeingResumed) {
			return r, err
		}
	}
	return nil, fmt.Errorf("waiting for another caller that is resuming this call: %w", ctx.Err())
}

func (t *resumption) try(ctx context.Context, open setOpener) (*Result, error) {
	c, err := parked.Get(ctx, t.Folder, t.id)
	switch {
	case err != nil:
		return nil, err
	case c != nil && c.Result != nil:
		return replay(c.Result)
	case c == nil || c.WaitsFor.ID == "":
		return nil, vault.NotFound("the parked call", t.id)
	case c.Lease.Live():
		return nil, errBeingResumed
	case c.Repeated:
		return t.afterCrash(ctx, c)
	}
	w, err := t.WaitOf(ctx, c)
	if err != nil {
		return nil, err
	}
	if w.SignIn == signins.Done && c.Repeat != nil {
		return t.repeat(ctx, c, open)
	}
	r, err := t.words(ctx, w)
	if err != nil {
		return nil, err
	}
	if c.AfterDoubt && (w.Over || c.WokenBy != "") {
		r.Text = afterDoubtLead + r.Text
	}
	next := waitIn(r)
	switch {
	case !w.Over && c.WokenBy == "":
		r.Pending = t.id
		return r, nil
	case !w.Over:
		// Its event has come, so it waits for the renewed terms as another call.
		r.Pending = parked.DerivedID(t.id)
		if err := parked.Park(ctx, t.Folder, r.Pending, parked.Call{Origin: c.Origin, WaitsFor: w.Subject}); err != nil {
			return nil, err
		}
		return t.finish(ctx, jobs.Subject{Kind: jobs.Call, ID: r.Pending}, r)
	case next.WaitsFor == w.Subject && !next.NeedsResolve:
		return nil, errBeingResumed // It has been opened again this moment.
	case next.WaitsFor == w.Subject:
		if err := t.followDoubt(ctx, c, w.Entry); err != nil {
			return nil, err
		}
	case next.WaitsFor.ID != "" && next.WaitsFor != w.Subject:
		next.Origin, r.Pending = c.Origin, parked.DerivedID(t.id)
		if err := parked.Park(ctx, t.Folder, r.Pending, next); err != nil {
			return nil, err
		}
	}
	if err := t.NoteWoken(ctx, t.id, w); err != nil {
		return nil, err
	}
	return t.finish(ctx, w.Subject, r)
}

// words tells a model where a wait stands, and sends nothing.
func (t *resumption) words(ctx context.Context, w observe.Wait) (*Result, error) {
	if w.Subject.Kind == jobs.SignIn {
		return t.signInWords(ctx, w)
	}
	if w.Entry == nil {
		return t.failure(outcome.Unknown(vault.NotFound("approval", w.Subject.ID))), nil
	}
	done, err := t.user.Result(ctx, w.Entry.ID)
	if err != nil && approvalIn(err) == nil {
		return nil, err
	}
	r, _, unread := outcomeOf(ctx, t.user, done, err, t.opts)
	if vault.Unreadable(unread) {
		unread = nil // No later try would do better.
	}
	return r, unread
}

func (t *resumption) signInWords(ctx context.Context, w observe.Wait) (*Result, error) {
	notSignedIn := func(cause error, advice string) (*Result, error) {
		return t.failure(advisedError{cause, advice}), nil
	}
	switch w.SignIn {
	case signins.Done:
		return &Result{Value: null, Text: "The user has signed in. Nothing has been sent since. " +
			"Read the conversation, or check how things stand, before you go on: do not repeat what may have been sent."}, nil
	case signins.Declined:
		return notSignedIn(signin.ErrDenied, "Not done: the user chose not to sign in. Do not try again unless they ask.")
	case signins.Cancelled:
		return notSignedIn(signin.ErrDenied, "Not done: the sign-in was cancelled. Do not try again unless the user asks.")
	case signins.Expired:
		return notSignedIn(signin.ErrExpired, "Not done: the user did not sign in in time. If they still want it, start again.")
	}
	for request, err := range t.user.SignIns(ctx) {
		if err != nil {
			return nil, err
		}
		if request.ID == w.Subject.ID {
			r := (&writer{company: request.Company}).failure(&poppy.SignInRequiredError{Request: request})
			r.Text = "Not done yet: a sign-in at " + request.Company + " is still waiting for the user. Do not ask for a password or a code, and do not make the call again."
			return r, nil
		}
	}
	return nil, errBeingResumed // It has ended this moment.
}

func (t *resumption) failure(err error) *Result {
	return (&writer{limit: t.opts.MaxResultBytes}).failure(err)
}

// repeat makes the call again. It is marked first, so that no crash lets it be made twice.
func (t *resumption) repeat(ctx context.Context, c *parked.Call, open setOpener) (r *Result, err error) {
	var call toolCall
	if err := json.Unmarshal(c.Repeat, &call); err != nil {
		return nil, err
	}
	after := context.WithoutCancel(ctx)
	var opened bool
	err = open(poppy.WithOrigin(ctx, c.Origin), call, func(ctx context.Context, s *Set) error {
		opened = true
		if err := t.claim(after); err != nil {
			return err
		}
		stop := t.holder.Heartbeat(after, func(ctx context.Context) {
			_, _ = parked.Update(ctx, t.Folder, t.id, func(c *parked.Call) bool { return t.holder.Extend(c.Lease) }) // The next beat tries again.
		})
		defer stop()
		r = s.run(ctx, parked.DerivedID(t.id), call)
		// The model was told to make the call again itself, after the sign-in.
		r.Text = "The user has signed in, and your call has been made again for you.\n" + r.Text
		return nil
	})
	switch {
	case err == nil:
		// These words cannot be had again, so they are returned even if they cannot be saved.
		saved, _ := t.finish(after, c.WaitsFor, r)
		return cmp.Or(saved, r), nil
	case opened, ctx.Err() != nil, errors.Is(err, errOtherSession), errors.Is(err, poppy.ErrStoreUnavailable), errors.Is(err, ErrClosed):
		return nil, err
	}
	return t.finish(ctx, c.WaitsFor, (&writer{company: call.Company, limit: t.opts.MaxResultBytes}).failure(outcome.NotPerformed(err)))
}

func (t *resumption) claim(ctx context.Context) error {
	return retried(func() error {
		c, err := parked.Update(ctx, t.Folder, t.id, func(c *parked.Call) bool {
			free := !c.Ended && !c.Repeated && c.Repeat != nil
			c.Repeated, c.Lease = true, t.holder.NewLease()
			return free
		})
		if err == nil && (c == nil || !t.holder.Holds(c.Lease)) {
			return errBeingResumed
		}
		return err
	})
}

// afterCrash ends a call whose repeat has left no words.
func (t *resumption) afterCrash(ctx context.Context, c *parked.Call) (*Result, error) {
	r := t.failure(outcome.Unknown(errors.New("the instance that made the call again has stopped")))
	nextID := parked.DerivedID(t.id)
	next, err := parked.Get(ctx, t.Folder, nextID)
	if err != nil {
		return nil, err
	}
	if next != nil && next.WaitsFor.ID != "" {
		w, err := t.WaitOf(ctx, next)
		if err == nil {
			r, err = t.words(ctx, w)
		}
		if err != nil {
			return nil, err
		}
		r.Pending = nextID
	}
	return t.finish(ctx, c.WaitsFor, r)
}

// finish stores r as the call's Result, unless another caller has stored one, or is
// making the call again. subject is what it waited for in the end.
func (t *resumption) finish(ctx context.Context, subject jobs.Subject, r *Result) (*Result, error) {
	ours := storeResult(r, t.holder.NewLease().Holder)
	var c *parked.Call
	err := retried(func() (err error) {
		c, err = parked.Update(context.WithoutCancel(ctx), t.Folder, t.id, func(c *parked.Call) bool {
			free := !c.Ended && (!c.Lease.Live() || t.holder.Holds(c.Lease))
			c.WaitsFor, c.Ended, c.Result = subject, true, ours
			return free
		})
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case c == nil || c.Result == nil:
		return nil, errBeingResumed
	case string(c.Result) == string(ours):
		return r, nil
	}
	return replay(c.Result)
}
