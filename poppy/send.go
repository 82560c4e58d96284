package poppy

import (
	"context"
	"errors"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/channel"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/operations"
)

// sendBy prepares to send an entry by its channel's sender. Every yes leaves this
// way, whether it came by the callback or later.
func (s *Session) sendBy(ctx context.Context, sender channel.Sender, e *approvals.Entry) (approvals.Send, error) {
	holds := yesHolds(e, s.core.View())
	if err := holds(s.core.View()); err != nil {
		return nil, err
	}
	confirmed := inside{new(*s)}
	confirmed.transport.Confirmed = holds

	send := func(ctx context.Context, d approvals.Delivery) (operations.Reply, error) {
		// What was issued signed out is approved so (Operations §3).
		if e.SignedOut {
			ctx = pipeline.SignedOut(ctx)
		}
		reply, err := confirmed.send(ctx, sender, e.Channel, d)
		if d.Approval == nil && reply.Operation != nil {
			stamp, unread := confirmed.Stamp(context.WithoutCancel(ctx))
			d.NoteTerms(unread == nil && stamp == "", carrierIn(s.core.View()))
		}
		reply.Decline = usable(reply.Decline, s.Company())
		return reply, err
	}
	return send, e.CheckSignIn(ctx, confirmed.Stamp)
}

func (in inside) send(ctx context.Context, sender channel.Sender, channelName string, d approvals.Delivery) (operations.Reply, error) {
	if confirmer, ok := in.Protocol().(channel.Confirmer); ok && d.Approval != nil {
		return confirmer.Confirm(ctx, in, channelName, d)
	}
	return sender(ctx, in, d)
}

// yesHolds returns the check that each attempt to send e has to pass. The Company
// can change between any two of them.
func yesHolds(e *approvals.Entry, first *sessions.View) func(*sessions.View) error {
	identifier, hasTerms, carrier := e.Identifier, e.OperationID != "", e.CarrierOr(carrierIn(first))
	return func(view *sessions.View) error {
		switch {
		case view.Company.Identifier != identifier:
			return errors.New("the Company has changed its issuer since these terms")
		case hasTerms && !view.Declares(operations.Extension()):
			return pipeline.ErrNoOperations
		case hasTerms && carrierIn(view) != carrier:
			return errors.New("these terms may be from a version of the protocol that the Company has left, and sending them in this one could repeat the action")
		}
		return nil
	}
}

func carrierIn(view *sessions.View) approvals.Carrier {
	if _, ok := view.Protocol.(channel.Confirmer); ok {
		return approvals.OwnCall
	}
	return approvals.SameRequest
}

// usable drops from a decline what an agent has to ignore.
func usable(decline *operations.Decline, company *discovery.Company) *operations.Decline {
	if decline == nil {
		return nil
	}
	kept := *decline
	kept.Alternative = kept.Alternative.Usable(company)
	return &kept
}
