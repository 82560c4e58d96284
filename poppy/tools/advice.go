package tools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/session"
)

const inDoubtAdvice = "It is not known whether this was done. Do not repeat it. " +
	"Check by reading (the order or the cart, say), and tell the user what you find."

const blockedAdvice = "Not done: this assistant has stopped using that company. Do not try again, in any way. Tell the user."

const completionAdvice = "Nothing was sent: no tool completes a checkout. The user pays on the company's own page."

// advice tells a model what an error means and what to do next. Outside the
// wrapper it has only our own words, numbers and the Company's checked domain.
func (w *writer) advice(err error) string {
	if errors.Is(err, operations.ErrOutcomeUnknown) {
		return strings.TrimSpace(inDoubtAdvice + "\n" + w.explainDoubt(err))
	}
	return strings.TrimSpace(w.explain(err))
}

// explainDoubt leaves out all that [writer.explain] says of a call that was not
// done, or that is to be made again.
func (w *writer) explainDoubt(err error) string {
	if _, ok := ofThisCall[*poppy.SignInRequiredError](err); ok {
		return "Finding out needs the user's account at " + w.company + ". Do not ask for a password or a code."
	}
	return w.describe(err)
}

// describe says what went wrong, or nothing if that is not known to be for a model.
func (w *writer) describe(err error) string {
	if e := companyRefusal(err); e != nil {
		return w.companyAnswer(e, ".")
	}
	if e, ok := ofThisCall[*session.RateLimitError](err); ok {
		return w.limitAdvice(e)
	}
	return cause(err)
}

func (w *writer) explain(err error) string {
	if errors.Is(err, pipeline.ErrNotARead) {
		return notAReadAdvice
	}
	if errors.Is(err, poppy.ErrBlocked) && !isApplications(err) {
		return blockedAdvice
	}
	if e, ok := ofThisCall[*noToolError](err); ok {
		return w.explainNoTool(e)
	}
	if e, ok := ofThisCall[advisedError](err); ok {
		return e.advice
	}
	if errors.Is(err, poppy.ErrNoStore) {
		return "Not done: this needs the user's sign-in or approval, and the application is not set up to ask for either. Do not try again. Tell the user."
	}
	if e, ok := ofThisCall[*poppy.SignInRequiredError](err); ok {
		if approvalIn(err) != nil {
			return w.signInAdvice(e, "Do not make the call again: it is kept, and can be sent")
		}
		return w.signInAdvice(e, "Make the call again")
	}
	if e, ok := ofThisCall[*CompanyError](err); ok && !isApplications(e.Err) {
		return w.refusalAdvice(e)
	}
	if e, ok := ofThisCall[*poppy.NotPerformedError](err); ok && e.Approval.Outcome == operations.Pending {
		return "Not done yet: it could not be sent. It is kept, and can be sent later. Do not make the call again. Tell the user."
	}
	if a := approvalIn(err); a != nil {
		return w.approvalAdvice(a)
	}
	if isApplications(err) {
		return "The application refused the call or could not make it. Tell the user."
	}
	if e, ok := errors.AsType[*session.RateLimitError](err); ok {
		return w.limitAdvice(e)
	}
	if e, ok := errors.AsType[*ArgumentError](err); ok {
		return "Nothing was sent: the arguments are wrong. Correct them and call again.\n" + w.problems(e, err)
	}
	if e := companyRefusal(err); e != nil {
		return w.refusalAdvice(e)
	}
	switch {
	case errors.Is(err, discovery.ErrNotAllowed):
		return "Nothing was sent: this assistant may not use that company. Tell the user."
	case errors.Is(err, errCompletion):
		return completionAdvice
	case errors.Is(err, ErrNoTool):
		return noToolAdvice + " A tool that " + searchName + " found is called through " + callName + "."
	case errors.Is(err, poppy.ErrTooMany):
		return "Nothing was done: too many requests wait for the user. Ask them to answer those first."
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return cause(err)
	}
	return "The call failed. Try another way, or tell the user.\n" + cause(err)
}

func (w *writer) refusalAdvice(e *CompanyError) string {
	if e.advice != "" {
		return w.companyAnswer(e, ". "+e.advice)
	}
	if e.Status == http.StatusUnauthorized {
		return w.companyAnswer(e, ". If the user is signed in, their sign-in may have been renewed since: make the call once more. If that fails too, tell the user.")
	}
	if e.Status >= 500 {
		return w.companyAnswer(e, ". The fault is on its side.")
	}
	return w.companyAnswer(e, ". Do not repeat the call unchanged: correct it, or tell the user.")
}

// problems lists those of e, which err holds. What a Company's schema demands
// has its names, values and patterns, and so goes inside the wrapper.
func (w *writer) problems(e *ArgumentError, err error) string {
	text := strings.TrimPrefix(e.Error(), new(ArgumentError).Error())
	if _, ours := errors.AsType[ownArgumentError](err); !ours {
		return "What the company's schema finds wrong:\n" + w.words(text, nil)
	}
	fitted, _ := fit(w.forModel(visible(text)), w.limit)
	return fitted
}

func (w *writer) limitAdvice(e *session.RateLimitError) string {
	text := "The company is limiting requests. Wait before you call it, or tell the user."
	if e.RetryAfter > 0 {
		text = fmt.Sprintf("The company is limiting requests. Do not call it again for %s.", max(e.RetryAfter.Round(time.Second), time.Second))
	}
	if e.Description == "" {
		return text
	}
	return text + "\n" + w.words(e.Description, nil)
}

func (w *writer) companyAnswer(e *CompanyError, ending string) string {
	text := "The company answered with an error"
	if e.Status/100 == 3 {
		text = "The company answered with a redirect"
	}
	if e.Status != 0 {
		text += fmt.Sprintf(", status %d", e.Status)
	}
	text = strings.TrimSpace(text + ending + "\n" + w.headerWords(e.header))
	if e.Body != nil && string(e.Body) != "null" {
		text += "\n" + w.words(readable(e.forModel()), nil)
	}
	if e.knownNames != nil {
		text += "\nThe call had an argument that the tool does not list. The known ones:\n" + w.words(strings.Join(e.knownNames, ", "), nil)
	}
	return text
}

// signInAdvice leaves out why a sign-in failed, which can hold a link or a code.
func (w *writer) signInAdvice(e *poppy.SignInRequiredError, next string) string {
	switch {
	case e.Request.ID == "":
		return "Not done: this needs the user's account at " + w.company + ", and signing in is not possible here. Tell the user."
	case e.Withheld:
		return "Not done: the user has just chosen not to give the access that this needs at " + w.company + ". Do not try again unless they ask."
	case e.Disconnected && e.Reason != poppy.ReasonRefreshLost:
		return "Not done: the user has been signed out at " + w.company + ". Tell them that this needs a new sign-in."
	}
	text := "Not done yet: a sign-in at " + w.company + " is waiting for the user. " +
		"Do not ask for a password or a code. " + next + " once you hear that they have signed in."
	if len(e.Request.Scopes) == 0 {
		return text
	}
	return text + " The access needed:\n" + w.words(strings.Join(e.Request.Scopes, " "), nil)
}

func (w *writer) approvalAdvice(a *poppy.Approval) string {
	switch {
	case a.Outcome == operations.Pending:
		text := "Not done yet: this is waiting for the user's approval. " +
			"You cannot approve it. Do not make the call again."
		if a.Previous != "" {
			text += " These terms replace earlier ones."
		}
		if a.Channel == poppy.ChannelWeb && a.OperationID == "" {
			return text // Its terms have the form's hidden fields.
		}
		return text + " The terms:\n" + w.words(readable(toJSON(struct {
			Summary string          `json:"summary,omitempty"`
			Terms   json.RawMessage `json:"terms"`
		}{a.Summary, a.Terms})), nil)
	case a.Reason == poppy.ReasonDenied:
		return "Not done: the user said no. Do not try again, by this tool or another, unless they ask."
	case a.Reason == poppy.ReasonVetoed:
		return "Not done: this assistant's own rules do not allow it. Do not try again, by this tool or another. Tell the user."
	case a.Reason == poppy.ReasonOverCap:
		return "Not done: it would take the user past their spending limit. Do not try again, split it up, or use another tool. Tell the user."
	case a.Reason == poppy.ReasonCostUnknown:
		return "Not done: the user has a spending limit, and the cost of this cannot be counted against it. Do not try again, by this tool or another. Tell the user."
	case a.LateYes:
		return "Not done: the user said yes, but the terms expired before that could be sent. Ask for it again, and they will be shown the new terms."
	case a.Reason == poppy.ReasonExpired:
		return "Not done: the terms expired unanswered. If the user still wants it, make the call again."
	case a.Reason == poppy.ReasonDeclined && a.Decline != nil:
		return "Not done: the company declined it. Tell the user, and do not try again unless they ask.\n" + w.words(readable(toJSON(struct {
			Reason      string                  `json:"reason,omitempty"`
			Alternative *operations.Alternative `json:"alternative,omitempty"`
		}{a.Decline.Reason, a.Decline.Alternative})), nil)
	}
	return "Not done: the company did not perform it. Tell the user."
}
