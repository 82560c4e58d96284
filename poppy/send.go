package poppy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/activity"
	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/operations"
)

// A Sender sends a request that has had its yes, and reads what the answer shows. It
// may run hours after the proposal and on another instance, so all that it needs has
// to be in the Delivery. It sends once: the ledger does any resending.
//
// Its writes pass the gate only through s, and only until it returns. An error leaves
// the action in doubt, unless it matches [operations.ErrNotPerformed].
type Sender func(ctx context.Context, s *Session, d Delivery) (operations.Reply, error)

// A Delivery is one send of an approved request.
type Delivery struct {
	// ID is the [Approval]'s. It is the same for each resend, and so can be an idempotency key.
	ID string
	// Request is the [Proposal]'s.
	Request []byte
	// Approval has to go with the request (Operations §6). It is nil for a confirmation, and
	// when [User.Renew] asks for fresh terms.
	Approval *operations.Approval
	// InDoubt says that an earlier send may have been acted on.
	InDoubt bool
}

func noSender(channel Channel) error {
	return fmt.Errorf("it came by the channel %q, and %w", channel, ErrNoPlugin)
}

// sendBy prepares to send an entry by its channel's sender. Every yes leaves this
// way, whether it came by the callback or later.
func (s *Session) sendBy(ctx context.Context, sender Sender, e *approvals.Entry) (approvals.Send, error) {
	e.CompanyAsks = s.Declares(operations.Extension())
	holds := yesHolds(e, s.core.View())
	if err := holds(s.core.View()); err != nil {
		return nil, err
	}
	send := func(ctx context.Context, d approvals.Delivery) (operations.Reply, error) {
		ctx = activity.WithTool(ctx, e.Tool)
		if e.CallOrigin != "" {
			ctx = WithOrigin(ctx, e.CallOrigin)
		}
		if e.Renewal {
			ctx = context.WithValue(ctx, renewalKey{}, true)
		}
		// What was issued signed out is approved so (Operations §3).
		if e.SignedOut {
			ctx = pipeline.SignedOut(ctx)
		}
		reply, err := s.sendOnce(ctx, sender, e.Channel, d, func(view *sessions.View) error {
			// A step-up on the way can sign another account in.
			return cmp.Or(holds(view), e.CheckSignIn(ctx, sessionHook{s}.Stamp, view.SID))
		})
		if d.Approval == nil && reply.Operation != nil {
			stamp, unread := sessionHook{s}.Stamp(context.WithoutCancel(ctx))
			d.NoteTerms(stamp, unread == nil && stamp == "", carrierIn(s.core.View()))
		}
		reply.Decline = usable(reply.Decline, s.Company())
		return reply, err
	}
	return send, e.CheckSignIn(ctx, sessionHook{s}.Stamp, s.SID())
}

// sendOnce gives sender a copy of s in which holds stands in for the gate.
func (s *Session) sendOnce(ctx context.Context, sender Sender, channel string, d approvals.Delivery, holds func(*sessions.View) error) (_ operations.Reply, err error) {
	var returned atomic.Bool
	defer returned.Store(true)
	confirmed := new(*s)
	confirmed.roundTripper = new(*s.transport())
	confirmed.sessionHandle = hook.New[hook.Session](sessionHook{confirmed})
	confirmed.transport().Confirmed = func(view *sessions.View) error {
		if returned.Load() {
			return errors.New("a Sender's Session takes no write once the Sender has returned")
		}
		return holds(view)
	}
	if tokens := s.core.View().Tokens; tokens != nil && d.Approval != nil {
		return tokens.Confirm(ctx, func(endpoint *destination.Listed) *http.Client {
			return sessionHook{confirmed}.Client(pipeline.Options{Endpoint: endpoint})
		}, channel, d.Approval)
	}
	defer appcode.Recover("a Sender", &err)
	return sender(ctx, confirmed, Delivery{d.ID, d.Request, d.Approval, d.InDoubt})
}

// yesHolds returns the check that each attempt to send e has to pass. The Company
// can change between any two of them.
func yesHolds(e *approvals.Entry, first *sessions.View) func(*sessions.View) error {
	identifier, hasTerms, carrier := e.Identifier, e.OperationID != "", e.CarrierOr(carrierIn(first))
	holds := func(view *sessions.View) error {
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
	if !e.Renewal {
		return holds
	}
	return func(view *sessions.View) error {
		if err := holds(view); err != nil {
			return fmt.Errorf("%w: %w", ErrNotRenewable, err)
		}
		return nil
	}
}

func carrierIn(view *sessions.View) approvals.Carrier {
	if view.Tokens != nil {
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
