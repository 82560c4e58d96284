package poppy

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/operations"
)

// An ApprovalRequiredError means that an action waits for the User's answer to
// its terms. Pass that answer to [User.Approve] or [User.Deny]; do not make the
// request again. It matches [operations.ErrNotPerformed].
type ApprovalRequiredError struct {
	Approval *Approval

	noPlugin bool // so this instance could not send an approval
}

// Error names the Company and the action. It leaves out the approval's ID, so
// that a model which reads the error cannot name it.
func (e *ApprovalRequiredError) Error() string {
	terms := "the terms"
	if e.Approval.Previous != "" {
		terms = "the new terms"
	}
	text := fmt.Sprintf("%s has not been performed: show the User %s, then approve or deny them", describe(e.Approval), terms)
	if e.noPlugin {
		text += fmt.Sprintf(" (not on this instance: it came by the channel %q, and %v)", e.Approval.Channel, ErrNoPlugin)
	}
	return text
}

// As serves poppy.Explain.
func (e *ApprovalRequiredError) As(target any) bool {
	return problem.ApprovalRequired.NoteMark(target, e.Approval.Company)
}

// Is matches [operations.ErrNotPerformed].
func (*ApprovalRequiredError) Is(target error) bool { return target == operations.ErrNotPerformed }

// A NotPerformedError means that it is certain that an action was not performed.
// Its Approval has the Reason. If that is still Pending instead, Err kept the
// approval from reaching the Company, and it can be approved again. It matches
// [operations.ErrNotPerformed].
type NotPerformedError struct {
	Approval *Approval
	// Response is the Company's refusal, if there was one.
	Response *operations.Response
	Err      error
}

// Error names the Company and the action, and says why.
func (e *NotPerformedError) Error() string {
	text := describe(e.Approval) + " was not performed: "
	switch a := e.Approval; {
	case a.Outcome == operations.Pending && e.Err != nil:
		return text + e.Err.Error() + "; it can still be approved"
	case a.Reason == ReasonVetoed && e.Err != nil:
		return text + "the application vetoed it: " + e.Err.Error()
	case e.Err != nil:
		return text + e.Err.Error()
	case a.Reason == ReasonVetoed:
		return text + "the application vetoed it"
	case a.Reason == ReasonOverCap:
		return text + "it would pass the User's spending cap"
	case a.Reason == ReasonCostUnknown:
		return text + "it may cost money, and has no sure amount in the currency of the User's spending cap; Cap.Cost can give one"
	case a.Renewable:
		return text + "its terms have expired; renew them, or make the request again"
	case a.Reason == ReasonDenied:
		return text + "the User said no"
	case a.Reason == ReasonExpired:
		return text + "its terms have expired; make the request again for new ones"
	case a.Reason == ReasonDeclined && a.Decline != nil && a.Decline.Reason != "":
		return text + "the Company declined it, saying " + plaintext.Quote(a.Decline.Reason)
	case a.Reason == ReasonDeclined:
		return text + "the Company declined it"
	case a.Reason == ReasonNewTerms:
		return text + "its terms were replaced"
	case a.Reason == ReasonChecked:
		return text + "that was checked afterwards"
	case e.Response != nil && e.Response.Status != 0:
		return text + fmt.Sprintf("the Company refused it with status %d", e.Response.Status)
	}
	return text + "the Company refused it"
}

// As serves poppy.Explain.
func (e *NotPerformedError) As(target any) bool {
	kind := problem.Failed
	switch e.Approval.Reason {
	case ReasonDenied:
		kind = problem.ApprovalDenied
	case ReasonExpired:
		if e.Err == nil {
			kind = problem.ApprovalExpired
		}
	case ReasonVetoed:
		kind = problem.ApprovalVetoed
	case ReasonOverCap:
		kind = problem.OverCap
	case ReasonCostUnknown:
		kind = problem.CostUnknown
	case ReasonDeclined, ReasonRefused:
		kind = problem.ApprovalDeclined
	default:
	}
	return kind.NoteMark(target, e.Approval.Company)
}

// Is matches [operations.ErrNotPerformed].
func (*NotPerformedError) Is(target error) bool { return target == operations.ErrNotPerformed }

// Unwrap returns Err.
func (e *NotPerformedError) Unwrap() error { return e.Err }

// An OutcomeUnknownError means that an approved action may have been performed.
// Tell the User so, and call [User.Settle] later, or find out some other way and
// call [User.Resolve]. Until then the action is not approved afresh (Operations
// §7). It matches [operations.ErrOutcomeUnknown].
type OutcomeUnknownError struct {
	// Approval is the one in doubt.
	Approval *Approval
	// Earlier means that Approval is an earlier one for the same action, and that
	// this call was held back because of it.
	Earlier bool
	// Response is the Company's answer in this call, such as a 5xx, or nil.
	Response *operations.Response
	// Err is the last thing that went wrong, if known.
	Err error
}

// Error names the Company and the action, and says what to do next.
func (e *OutcomeUnknownError) Error() string {
	text := describe(e.Approval) + " may have been performed"
	if e.Earlier {
		text += " on an earlier approval"
	}
	if e.Err != nil {
		text += " (" + e.Err.Error() + ")"
	}
	return text + ": settle that approval, or check with the Company, before asking again"
}

// As serves poppy.Explain.
func (e *OutcomeUnknownError) As(target any) bool {
	return problem.Failed.NoteMark(target, e.Approval.Company)
}

// Is matches [operations.ErrOutcomeUnknown].
func (*OutcomeUnknownError) Is(target error) bool { return target == operations.ErrOutcomeUnknown }

// Unwrap returns Err.
func (e *OutcomeUnknownError) Unwrap() error { return e.Err }

func describe(a *Approval) string { return plaintext.Quote(a.Action) + " at " + a.Company }

// resultError returns the error for where an entry stands, or nil if it went through.
func resultError(result approvals.Result) error {
	a := approval(result.Entry)
	if doubt, ok := errors.AsType[*approvals.DoubtError](result.Cause); ok {
		return &OutcomeUnknownError{Approval: approval(doubt.Earlier), Earlier: true}
	}
	cause := outcome.Cause(result.Cause)
	switch {
	case a.Outcome == operations.Performed, a.Outcome == operations.Sent:
		return nil
	case a.Outcome == operations.Unknown:
		return &OutcomeUnknownError{Approval: a, Response: result.Response, Err: cause}
	case a.Outcome == operations.Pending && cause == nil:
		return &ApprovalRequiredError{Approval: a}
	}
	return &NotPerformedError{Approval: a, Response: result.Response, Err: cmp.Or(cause, result.Refusal)}
}
