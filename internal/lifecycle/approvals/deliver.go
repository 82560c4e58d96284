package approvals

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/lease"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/operations"
)

// A Delivery is one send of an approved request.
type Delivery struct {
	// ID is the entry's. It is the same for every resend, so a channel can derive
	// a request ID from it.
	ID string
	// Request is the [Proposal]'s.
	Request []byte
	// Approval is nil for a confirmation.
	Approval *operations.Approval
	// InDoubt says that an earlier send may have been acted on.
	InDoubt bool

	attempt *sendAttempt
}

// NoteTerms says how the terms that answered a confirmation were issued. The
// sign-in and the version may have changed between its showing and its sending.
func (d Delivery) NoteTerms(stamp string, signedOut bool, carrier Carrier) {
	d.attempt.stamp = stamp
	d.attempt.signedOut = signedOut
	d.attempt.carrier = carrier
}

// Send makes one [Delivery]. An error leaves the action in doubt unless package
// outcome has marked it as not performed.
type Send func(context.Context, Delivery) (operations.Reply, error)

// Connect prepares to send an entry's approval. It sends none.
type Connect func(context.Context, *Entry) (Send, error)

// A Result is where an entry stands.
type Result struct {
	Entry *Entry
	// Response is the Company's last answer, if there is one and it is still kept.
	Response *operations.Response
	// Cause is what kept the entry pending or in doubt.
	Cause error
	// Refusal is the [operations.Reply]'s, for the caller that sent it.
	Refusal error

	// spent means that the entry has, or may have, the caller's decision.
	spent bool
}

// A sendAttempt is one instance's attempt to send an approval while it holds the lease.
type sendAttempt struct {
	*Ledger
	holder  lease.Holder
	entry   *Entry
	request []byte
	// first means that no earlier attempt can have sent it.
	first bool
	// reservedAs names its reservation under the spending cap, if it may have one.
	reservedAs string
	// stamp, signedOut and carrier are set by [Delivery.NoteTerms].
	stamp     string
	signedOut bool
	carrier   Carrier
	// alone means that no other entry for the action was listed when it was claimed.
	alone bool
}

// Deliver sends an entry's approval, and records the outcome. A pending entry
// needs decision; one in doubt is resent as it was decided. While another attempt
// is sending, it waits, and reports that one's result.
func (l *Ledger) Deliver(ctx context.Context, id string, decision *Decision, connect Connect) (Result, error) {
	ctx, end, err := l.sending.begin(ctx, id)
	if err != nil {
		return Result{}, err
	}
	defer end()
	// What this instance knows and has not saved may be a decline (Operations §6).
	if err := l.unsaved.save(ctx, l.entryPath(id).Key()); err != nil {
		return Result{}, err
	}
	t := &sendAttempt{Ledger: l, holder: lease.NewHolder(l.Lease)}
	held, err := t.acquire(ctx, id, decision)
	if err != nil {
		return Result{}, err
	}
	if !held {
		return l.Report(ctx, t.entry), nil
	}
	result, err := t.deliver(ctx, decision, connect)
	t.releaseUnspent(context.WithoutCancel(ctx), result.Entry)
	if err == nil && t.first {
		result = l.askAgainAfter(context.WithoutCancel(ctx), result)
	}
	return result, err
}

func (t *sendAttempt) deliver(ctx context.Context, decision *Decision, connect Connect) (Result, error) {
	id := t.entry.ID
	// The outcome is recorded even if the caller has left by then.
	after := context.WithoutCancel(ctx)
	stop := t.holder.Heartbeat(after, func(ctx context.Context) {
		_, _ = t.update(ctx, id, func(e *Entry) bool { return t.holder.Extend(e.Lease) }) // The next beat tries again.
	})
	defer stop()

	send, err := connect(ctx, t.entry)
	if now, ok := errors.AsType[otherSignIn](err); ok {
		stop()
		return t.askAgain(after, now)
	}
	if err == nil {
		err = t.vet(ctx, decision)
	}
	if no, ok := errors.AsType[*refusal](err); ok {
		stop()
		return t.refuse(after, no)
	}
	if err == nil && t.first && decision.Always {
		err = t.allowAlways(ctx, t.entry)
	}
	if err == nil {
		err = t.prepare(ctx, decision)
	}
	if errors.Is(err, errUnwarned) {
		stop()
		return t.withdraw(after, t.reissueWarned(after, t.entry))
	}
	var marked bool
	if err == nil {
		if marked, err = t.mark(after, decision); err != nil {
			stop()
			return t.unmark(after, err), nil
		}
	}
	if !marked {
		stop()
		return t.withdraw(after, err)
	}

	opts := &operations.SettleOptions{InDoubt: !t.first, ExpiresAt: t.entry.ExpiresAt, MaxWait: t.MaxWait}
	if !t.entry.Repeatable {
		opts.MaxAttempts = 1
	}
	var attempts int
	reply, cause := operations.Settle(ctx, func(ctx context.Context, inDoubt bool) (operations.Reply, error) {
		// The User can withdraw an instruction while a Retry-After is waited out.
		attempts++
		if attempts > 1 && !inDoubt {
			if err := t.stillPermitted(ctx, decision); err != nil {
				return operations.Reply{}, outcome.NotPerformed(err)
			}
		}
		return send(ctx, Delivery{ID: id, Request: t.request, Approval: t.entry.approval(), InDoubt: inDoubt, attempt: t})
	}, opts)
	return t.record(after, reply, cause), nil
}

// acquire takes the entry's lease if there is anything to send.
func (t *sendAttempt) acquire(ctx context.Context, id string, decision *Decision) (held bool, err error) {
	for range lease.Attempts(ctx) {
		var busy bool
		t.entry, err = t.update(ctx, id, func(e *Entry) bool {
			busy = e.Open() && e.Lease.Live()
			held = !busy && (e.Outcome == operations.Pending && decision != nil || e.Outcome == operations.Unknown && e.Repeatable)
			if held {
				e.Lease = t.holder.NewLease()
				e.SaidYes = e.SaidYes || decision != nil && decision.PermissionID == ""
			}
			return held
		})
		if err != nil {
			return false, err
		}
		if !busy {
			t.first = t.entry.Outcome == operations.Pending
			return held, nil
		}
	}
	return false, fmt.Errorf("waiting for another caller that is sending this approval: %w", ctx.Err())
}

func (t *sendAttempt) release(e *Entry) bool { return t.holder.Release(&e.Lease) }

// prepare does all that has to be done before a first send can be in doubt.
func (t *sendAttempt) prepare(ctx context.Context, decision *Decision) (err error) {
	t.request, err = t.readRequest(ctx, t.entry.ID)
	if err != nil || !t.first {
		return err
	}
	for looks := 0; ; looks++ {
		rival, err := t.claim(ctx, t.entry, decision)
		if err != nil {
			return err
		}
		if rival == nil {
			break
		}
		if rival.Outcome == operations.Unknown && !rival.Lease.Live() {
			return &DoubtError{rival}
		}
		if err := awaitSend(ctx, rival.ID, looks); err != nil {
			return err
		}
	}
	// The request must now outlast the terms: only resending it can settle a doubt.
	if kept, err := vault.SetExpiry(ctx, t.requestPath(t.entry.ID), time.Time{}); err != nil || !kept {
		return cmp.Or(err, errRequestGone)
	}
	t.folder.Group(true)
	err = vault.Put(ctx, t.doubtPath(t.entry.ID).LikelyNew(), &doubtPointer{User: t.user, ID: t.entry.ID}, time.Time{})
	if err == nil {
		err = t.announce(ctx, t.entry.mark())
	}
	if err := cmp.Or(t.folder.EndGroup(ctx), err); err != nil {
		return err
	}
	return t.stillPermitted(ctx, decision)
}

// mark puts the entry in doubt before it is sent. It reports false if the entry
// has been denied, has expired or has passed to another holder meanwhile.
func (t *sendAttempt) mark(ctx context.Context, decision *Decision) (marked bool, err error) {
	e, err := t.update(ctx, t.entry.ID, func(e *Entry) bool {
		expired := t.first && time.Now().After(e.ExpiresAt)
		marked = e.Outcome == t.entry.Outcome && !expired && t.holder.Extend(e.Lease)
		if marked {
			e.Sends++
			if t.first {
				e.Outcome, e.Decision = operations.Unknown, decision
			}
		}
		return marked
	})
	if err != nil {
		return false, err
	}
	t.entry = e
	return marked, nil
}

// unmark undoes a failed mark, which the store may have applied. Nothing has
// been sent, but an entry left in doubt can be sent by whoever settles it.
func (t *sendAttempt) unmark(ctx context.Context, cause error) Result {
	e, err := t.update(ctx, t.entry.ID, func(e *Entry) bool {
		held := t.release(e)
		if held && t.first && e.Outcome == operations.Unknown {
			e.Outcome, e.Decision = operations.Pending, nil
		}
		return held
	})
	if err != nil || e.Outcome != operations.Pending {
		t.entry.Outcome = operations.Unknown
		return Result{Entry: t.entry, Cause: cause, spent: t.first}
	}
	return Result{Entry: e, Cause: cause}
}

// withdraw gives the lease back with nothing sent.
func (t *sendAttempt) withdraw(ctx context.Context, cause error) (Result, error) {
	e, err := t.update(ctx, t.entry.ID, t.release)
	switch {
	case err != nil && t.holder.Holds(t.entry.Lease) && t.entry.Lease.Live():
		return Result{Entry: t.entry, Cause: errors.Join(cause, err)}, nil
	case err != nil:
		return Result{}, err // Another holder may have sent it by now.
	case !e.Open():
		t.clearUp(ctx, e, nil)
		return t.Report(ctx, e), nil
	case cause == nil:
		cause = errors.New("another caller took over the approval")
	}
	return Result{Entry: e, Cause: outcome.Cause(cause)}, nil
}
