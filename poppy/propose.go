package poppy

import (
	"context"
	"errors"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/channel"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/operations"
)

func (in inside) Propose(ctx context.Context, p approvals.Proposal, send channel.Sender) (channel.Verdict, error) {
	book, entry, err := in.record(ctx, p, (*approvals.Book).Propose)
	if err != nil {
		return failedProposal(err)
	}
	var ask approvals.Ask
	if in.onApproval != nil {
		ask = in.ask
	}
	result, err := book.Decide(ctx, entry, ask, func(ctx context.Context, e *approvals.Entry) (approvals.Send, error) {
		return in.sendBy(ctx, send, e)
	})
	if err != nil {
		// Another caller may be sending it, so only the ledger can tell.
		if result = book.Standstill(context.WithoutCancel(ctx), entry.ID, err); result.Entry == nil {
			return channel.Verdict{ID: entry.ID, Outcome: operations.Unknown}, &OutcomeUnknownError{Approval: approval(entry), Err: err}
		}
	}
	if _, held := errors.AsType[*approvals.DoubtError](result.Cause); held {
		return failedProposal(result.Cause)
	}
	err = resultError(result)
	if waiting, ok := errors.AsType[*ApprovalRequiredError](err); ok && in.agent.registry.Senders[p.Channel] == nil {
		// Otherwise the mistake would show only when the User answers, perhaps hours later.
		waiting.noPlugin = true
		in.agent.logger.WarnContext(ctx, "this instance cannot send an approval that is given later", "channel", p.Channel, "error", ErrNoPlugin)
	}
	return verdict(result.Entry, result.Response), err
}

func (in inside) Record(ctx context.Context, p approvals.Proposal) (channel.Verdict, error) {
	_, entry, err := in.record(ctx, p, (*approvals.Book).Record)
	if err != nil {
		return failedProposal(err)
	}
	return verdict(entry, nil), nil
}

func (in inside) NoteDecline(ctx context.Context, scope string, decline *operations.Decline) error {
	book, err := in.User().book(vault.Bind(ctx, in.core.Folder()))
	if err != nil {
		return err
	}
	return book.NoteDecline(ctx, in.Company().Identifier, scope, usable(decline, in.Company()))
}

func (in inside) record(ctx context.Context, p approvals.Proposal,
	enter func(*approvals.Book, context.Context, approvals.Proposal, approvals.Place) (*approvals.Entry, error),
) (*approvals.Book, *approvals.Entry, error) {
	if err := in.agent.needStore("asking for the User's approval at " + in.Company().Domain); err != nil {
		return nil, nil, err
	}
	book, err := in.User().book(vault.Bind(ctx, in.core.Folder()))
	if err != nil {
		return nil, nil, err
	}
	stamp, err := in.Stamp(ctx)
	if err != nil {
		return nil, nil, err
	}
	view := in.core.View()
	entry, err := enter(book, ctx, p, approvals.Place{
		Session: view.Spec, Identifier: view.Company.Identifier, CompanyName: view.Company.Name,
		SignedOut: p.Operation != nil && stamp == "", Origin: in.origin, Stamp: stamp, Carrier: carrierIn(view),
	})
	return book, entry, err
}

func failedProposal(err error) (channel.Verdict, error) {
	if doubt, ok := errors.AsType[*approvals.DoubtError](err); ok {
		return verdict(doubt.Earlier, nil), &OutcomeUnknownError{Approval: approval(doubt.Earlier), Earlier: true}
	}
	return channel.Verdict{Outcome: operations.NotPerformed}, outcome.NotPerformed(err)
}

func verdict(e *approvals.Entry, response *operations.Response) channel.Verdict {
	return channel.Verdict{ID: e.ID, Outcome: e.Outcome, Reason: e.Reason, Response: response}
}
