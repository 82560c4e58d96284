package poppy

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/activity"
	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/parked"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/operations"
)

// maxDescription is as much of a description as a person will read before they answer.
const maxDescription = 300

// A Proposal is an action that waits for a yes, for [Session.Propose].
type Proposal struct {
	// Channel names the [Sender] of Request. An extension uses its own name.
	Channel Channel
	// Action names the action for people and for a [Permission], such as a tool's name.
	Action string
	// Request is all that the Sender needs. It is stored sealed, shown to no one, and
	// deleted once the outcome is known, or a week after an expiry.
	Request []byte
	// Identity is equal for two requests for the same action. The default is Request.
	Identity string
	// HTTPRequest takes the place of Identity for an action that is one HTTP request.
	// A repeat is then known whatever the order of its fields, its multipart boundary or
	// its JSON-RPC id, and two requests that differ in a header are never merged.
	HTTPRequest *operations.Request

	// Operation holds the Company's terms. If it is nil, the proposal is a
	// confirmation, which the next six fields describe.
	Operation *operations.Operation
	// Terms is a JSON object that shows the User all that will be sent.
	Terms json.RawMessage
	// Summary says why they are asked. The default warns that it may be final.
	Summary string
	// Description is what the Company says of the tool or operation. Its start is shown as theirs.
	Description string
	// ExpiresAt is a day from now by default.
	ExpiresAt time.Time
	// Repeatable says that the Company performs Request once however often it comes,
	// so that a lost answer can be settled. By default it is sent only once.
	Repeatable bool
	// Always lets the User answer [Always], and names what that allows: every confirmation
	// on this Channel with the same Always. Leave it empty for what runs code or pays.
	Always string

	// Scope, if set, makes a revision of Operation one approval however often it is
	// proposed in that scope, as when a conversation is read again.
	Scope string
	// AskUser keeps standing permissions from applying.
	AskUser bool
	// Earlier is [operations.Performed] or [operations.Unknown] if the caller knows that
	// of the same action, just before. The User is then warned of a repeat.
	Earlier operations.Outcome
}

// Propose stores an action in the User's ledger, and takes it as far as it can go
// now: by a standing permission, else by [SessionOptions.OnApproval]. After a yes it
// calls send, which is the function that the channel's plugin gives to
// [Registry.Handle]. A nil send means that function.
//
// Errors are those of [User.Approve]. Beside one, the Result has what there is: the
// Approval if it was stored, and the Response if the Company answered.
func (s *Session) Propose(ctx context.Context, p Proposal, send Sender) (Result, error) {
	registered := s.agent.registry.sender(p.Channel)
	if send == nil {
		send = registered
	}
	if send == nil {
		return failedProposal(noSender(p.Channel))
	}
	ledger, entry, err := s.record(ctx, p, (*approvals.Ledger).Propose)
	if err != nil {
		return failedProposal(err)
	}
	var ask approvals.Ask
	if s.onApproval != nil {
		ask = s.ask
	}
	result, err := ledger.Decide(ctx, entry, ask, func(ctx context.Context, e *approvals.Entry) (approvals.Send, error) {
		return s.sendBy(ctx, send, e)
	})
	if err != nil {
		// Another caller may be sending it, so only the ledger can tell.
		result = ledger.StateAfterError(context.WithoutCancel(ctx), entry.ID, err)
		if result.Entry == nil {
			return Result{Approval: approval(entry)}, &OutcomeUnknownError{Approval: approval(entry), Err: err}
		}
	}
	if _, held := errors.AsType[*approvals.DoubtError](result.Cause); held {
		return failedProposal(result.Cause)
	}
	err = resultError(result)
	if err == nil {
		return wentThrough(result), nil
	}
	if waiting, ok := errors.AsType[*ApprovalRequiredError](err); ok && registered == nil {
		// Otherwise the mistake would show only when the User answers, perhaps hours later.
		waiting.noPlugin = true
		s.agent.logger.WarnContext(ctx, "this instance cannot send an approval that is given later", "channel", p.Channel, "error", ErrNoPlugin)
	}
	return Result{approval(result.Entry), result.Response}, err
}

// Record is [Session.Propose] that only stores the action, and asks no one. The
// Approval may be that of an earlier proposal of the same.
func (s *Session) Record(ctx context.Context, p Proposal) (*Approval, error) {
	_, entry, err := s.record(ctx, p, (*approvals.Ledger).Record)
	if err != nil {
		_, err = failedProposal(err)
		return nil, err
	}
	return approval(entry), nil
}

func (s *Session) record(ctx context.Context, p Proposal,
	enter func(*approvals.Ledger, context.Context, approvals.Proposal, approvals.Source) (*approvals.Entry, error),
) (*approvals.Ledger, *approvals.Entry, error) {
	if err := p.check(); err != nil {
		return nil, nil, err
	}
	if pipeline.IsReadsOnly(ctx) {
		return nil, nil, pipeline.ErrNotARead
	}
	view := s.core.View()
	if hold, held := pipeline.HoldOn(ctx, view.Spec.ID); held {
		p.Earlier = cmp.Or(p.Earlier, hold.Earlier)
		p.AskUser = true
	}
	if err := s.agent.needStore("asking for the User's approval at " + view.Company.Domain); err != nil {
		return nil, nil, err
	}
	ledger, err := s.User().ledger(vault.Bind(ctx, s.core.Folder()))
	if err != nil {
		return nil, nil, err
	}
	stamp, err := sessionHook{s}.Stamp(ctx)
	if err != nil {
		return nil, nil, err
	}
	entry, err := enter(ledger, ctx, p.stored(view.Company.Domain), approvals.Source{
		Session: view.Spec, Identifier: view.Company.Identifier, CompanyName: view.Company.Name, Tool: activity.Tool(ctx),
		SignedOut: p.Operation != nil && stamp == "", Origin: s.origin, CallOrigin: parked.Origin(ctx), Stamp: stamp, SID: view.SID, Carrier: carrierIn(view),
	})
	return ledger, entry, err
}

func (p Proposal) check() error {
	switch {
	case p.Channel == "" || p.Action == "":
		return errors.New("a Proposal needs a Channel and an Action")
	case p.Operation == nil && (!json.Valid(p.Terms) || bytes.TrimSpace(p.Terms)[0] != '{'):
		return fmt.Errorf("the Proposal of %q needs an Operation, or Terms that are a JSON object", p.Action)
	}
	return nil
}

func (p Proposal) stored(company string) approvals.Proposal {
	repeats := map[operations.Outcome]approvals.Repeat{operations.Performed: approvals.RepeatsPerformed, operations.Unknown: approvals.RepeatsUnknown}
	if p.Channel == ChannelAPI && p.HTTPRequest != nil && (p.Request == nil || len(p.Request) > approvals.LargeRequest) {
		p.Request = packRequest(*p.HTTPRequest)
	}
	return approvals.Proposal{
		Channel: string(p.Channel), Action: p.Action, Request: p.Request, Identity: p.Identity, HTTPRequest: p.HTTPRequest, Operation: p.Operation,
		Terms: p.Terms, Summary: cmp.Or(p.Summary, approvals.Summary(company, true)), ExpiresAt: p.ExpiresAt, Repeatable: p.Repeatable,
		Kind: p.Always, Scope: p.Scope, AskUser: p.AskUser, Repeat: repeats[p.Earlier], Description: plaintext.Shorten(p.Description, maxDescription),
	}
}

func failedProposal(err error) (Result, error) {
	if doubt, ok := errors.AsType[*approvals.DoubtError](err); ok {
		earlier := approval(doubt.Earlier)
		return Result{Approval: earlier}, &OutcomeUnknownError{Approval: earlier, Earlier: true}
	}
	return Result{}, outcome.NotPerformed(err)
}

func (h sessionHook) NoteDecline(ctx context.Context, scope string, decline *operations.Decline) error {
	ledger, err := h.User().ledger(vault.Bind(ctx, h.core.Folder()))
	if err != nil {
		return err
	}
	return ledger.NoteDecline(ctx, h.Company().Identifier, scope, usable(decline, h.Company()))
}
