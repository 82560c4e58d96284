package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
)

// A Policy decides whether a call waits for the User, who is then shown exactly
// what will be sent. It runs before each call, reads included, once the arguments
// have passed their checks. An error refuses the call. It can add to what every
// client asks about, and cannot take from that.
//
// A call that waits is an approval like any other: it goes to
// [poppy.SessionOptions.OnApproval], or else comes back in [Result.Approval].
type Policy func(ctx context.Context, a *Action) (wait bool, err error)

// An Action is a call that is about to be sent.
type Action struct {
	// Company is the Company's domain.
	Company   string
	Tool      *Entry
	Arguments json.RawMessage
	// ReadOnly means that this call changes nothing. So it is of every call of a read-only
	// Tool, and of some calls of a tool that is known to do both, such as Wix's CallWixSiteAPI.
	ReadOnly bool
	// CompanyAsks means that the Company will put its own terms to the User where
	// it sees a need: it lists Operations, and the Session declares that.
	CompanyAsks bool
	// UnpickedFiles names the files to be uploaded that are not [File.Picked].
	UnpickedFiles []string
	// Repeat means that the same write was just performed, or may have been, by
	// the tools of any instance. See [Options.RepeatWindow].
	Repeat bool

	// AskEachTime is for the Policy to set. If the call waits, the User is then asked
	// even if they have answered [poppy.Always] to its kind, and cannot answer so now.
	AskEachTime bool
}

// final reports whether the call may do, unasked, what cannot be undone.
func (a *Action) final() bool { return a.Tool.Hints.Destructive && !a.ReadOnly && !a.CompanyAsks }

// DefaultPolicy has three kinds of call wait: a write that cannot be undone,
// unless the Company asks by itself; an upload of a file that the User did not
// pick; and a repeat.
func DefaultPolicy(_ context.Context, a *Action) (wait bool, err error) {
	return a.final() || len(a.UnpickedFiles) > 0 || a.Repeat, nil
}

// NeverConfirm adds no question to those that any client asks: about the Company's
// own terms, and about a signed-in write at a Company without Operations. It suits
// calls that a person has typed out.
func NeverConfirm(context.Context, *Action) (wait bool, err error) { return false, nil }

// A request is a call whose arguments have been checked, ready to be sent or proposed.
type request struct {
	// identity is equal for two calls that would do the same thing.
	identity string
	unpicked []string
	// readOnly marks a read by a tool that can also write.
	readOnly bool
	// describe, if set, returns the lines in plain words that a confirmation starts with.
	describe func(context.Context) string
	// send makes the call at once.
	send func(context.Context) (output, error)
	// propose returns it as a confirmation, which sender sends. Nil is the channel's own.
	propose func(context.Context) (poppy.Proposal, error)
	sender  poppy.Sender
}

// A writeKey names a write within this process.
type writeKey struct{ user, company, identity string }

// perform takes a request through the policy and, if it is a write, notes what came of it.
func (s *Set) perform(ctx context.Context, e *Entry, args json.RawMessage, req *request) (output, error) {
	action := Action{
		Company: s.domain(), Tool: e, Arguments: args, UnpickedFiles: req.unpicked, ReadOnly: e.Hints.ReadOnly || req.readOnly,
		// UCP has no operations (UCP §6).
		CompanyAsks: s.session.Declares(operations.Extension()) && e.Channel != poppy.ChannelUCP,
	}
	if action.ReadOnly {
		out, err := s.decide(ctx, action, req, "")
		if errors.Is(err, operations.ErrOutcomeUnknown) && approvalIn(err) == nil {
			err = outcome.Cause(err) // A read leaves nothing in doubt.
		}
		return out, err
	}
	identity := string(e.Channel) + " " + req.identity
	ctx, leave, err := appcode.Enter(ctx, writeKey{s.session.User().Name(), s.session.Company().Identifier, identity})
	if err != nil {
		return output{}, outcome.NotPerformed(err)
	}
	defer leave()
	attempt, err := s.beginWrite(ctx, identity)
	if err != nil {
		return output{}, outcome.NotPerformed(fmt.Errorf("checking for a repeat at %s: %w", s.domain(), err))
	}
	defer attempt.stop()
	action.Repeat = attempt.earlier != ""
	out, err := s.decide(ctx, action, req, attempt.earlier)
	if err != nil && !errors.Is(err, operations.ErrOutcomeUnknown) && !errors.Is(err, operations.ErrNotPerformed) {
		err = outcome.Unknown(err)
	}
	attempt.end(context.WithoutCancel(ctx), err)
	return out, err
}

func (s *Set) decide(ctx context.Context, action Action, req *request, earlier operations.Outcome) (output, error) {
	shown := action // The policy may change its copy.
	shown.Arguments = slices.Clone(action.Arguments)
	wait, err := s.opts.Confirm(ctx, &shown)
	switch {
	case err != nil:
		return output{}, outcome.NotPerformed(applicationError{err})
	case wait && action.Tool.proposesItself && !action.ReadOnly:
		return req.send(pipeline.WithHold(ctx, pipeline.Hold{SessionID: s.session.ID(), Earlier: earlier}))
	case wait:
		action.AskEachTime = shown.AskEachTime
		return s.confirm(ctx, req, action, earlier)
	case !action.CompanyAsks:
		return req.send(ctx)
	}
	out, err := req.send(pipeline.NeedOperations(ctx, s.session.ID()))
	if errors.Is(err, pipeline.ErrNoOperations) && outcome.IsNotPerformed(err) && approvalIn(err) == nil {
		// The policy counted on the Company, which has stopped asking.
		action.CompanyAsks = false
		return s.decide(ctx, action, req, earlier)
	}
	return out, err
}

func (s *Set) confirm(ctx context.Context, req *request, action Action, earlier operations.Outcome) (output, error) {
	proposal, err := req.propose(ctx)
	if err != nil {
		return output{}, outcome.NotPerformed(err)
	}
	proposal.Summary = action.summary() + proposal.Summary
	if req.describe != nil {
		proposal.Summary = req.describe(ctx) + proposal.Summary
	}
	proposal.AskUser = action.AskEachTime || len(action.UnpickedFiles) > 0
	proposal.Earlier = earlier
	if !action.Tool.own {
		proposal.Description = action.Tool.Description
	}
	result, err := s.session.Propose(ctx, proposal, req.sender)
	if err != nil {
		return output{}, withRefusal(err)
	}
	out, err := readAnswer(s.domain(), proposal.Channel, result.Response)
	if proposal.Channel == poppy.ChannelAPI && result.Approval.Outcome == operations.Sent {
		out.Note = cmp.Or(out.Note, sentNote)
	}
	return out, err
}

// summary tells the User why they are asked.
func (a *Action) summary() string {
	summary := approvals.Summary(a.Company, a.final())
	if len(a.UnpickedFiles) > 0 {
		summary += "\nIt uploads a file that you did not pick."
	}
	return summary
}
