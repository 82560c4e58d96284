package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/poppygo/poppy-go/internal/client/baskets"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
)

// A Result is what came of a call. Give a model Text, and nothing else of it.
type Result struct {
	// Text is the result or the failure for a model: what happened and what to do
	// next, with the Company's words capped and marked. It never has the text of an
	// error of the application's.
	Text string
	// Value is the result for a program, uncapped and unmarked, or nil if the call
	// failed. An API's JSON body is as it came, other text is a JSON string, no
	// body is null, and other bytes are {"content_type","size","base64"}. An MCP
	// tool's is its structured content, or else its text. A shopping tool's is UCP's
	// whole resource, with its real ID. Only an echo of one of
	// the Session's secrets is replaced, by "[redacted]".
	Value json.RawMessage
	// Header has the headers that are part of an API's answer, also of one that refuses:
	// Location, Link, ETag, counts, and those that its description declares. It never
	// has a cookie or a credential.
	Header http.Header
	// Content is a JSON array of the content blocks of an MCP tool that Value leaves
	// out, or nil: those beside structured content that do not repeat it, and those
	// that could not be decoded.
	Content json.RawMessage
	// Incomplete means that a write was performed, but that its answer broke off,
	// was too large or is no longer kept. Value is null.
	Incomplete bool
	// Err is why the call failed: a [*CompanyError], an [*ArgumentError],
	// [ErrNoTool], poppy's errors about sign-in and approval, or what the Session
	// met. For a write that was attempted it matches [operations.ErrNotPerformed]
	// or [operations.ErrOutcomeUnknown].
	Err error

	// Pending is set if the call waits for an approval, a sign-in, or the end of a doubt.
	// Store it, and give it to Resume. It holds no secret, and serves only this User.
	Pending string
	// Replayed means that Resume has returned these words before. Err then keeps
	// only its outcome, and what [poppy.Explain] says of it.
	Replayed bool

	// SignIn is set if the User is to be asked to sign in. It is nil, whatever Err is, if
	// they or the Company ended their sign-in, or they have just withheld that access (§5.5).
	SignIn *poppy.SignInRequest
	// Approval is set if terms wait for the User. Pass their answer to
	// [poppy.User.Approve] or Deny, and tell the model the [Outcome]. There it is
	// also set if their yes could not be sent: Err says why.
	Approval *poppy.Approval
	// Handoff is set if the User is to go on in their own browser, to pay or at a page.
	Handoff *Handoff
	// Invitation is set if the Company asks to talk with the User, or is doing so. Pass their
	// answer to [Set.Accept], [Set.Decline] or [Set.Relay], after any SignIn or Approval.
	Invitation *Invitation
	// News is set by [Set.ReadEvent] to the Company's words in plain text, to show to the
	// User: each message with who wrote it, or an order as it stands.
	News string
}

// A Handoff is a page for the User's own browser, never the agent's (UCP §7).
type Handoff struct {
	// Company is the Company's domain. Show it beside the link.
	Company string `json:"company"`
	URL     string `json:"url"`
	// Notice has the lines, totals and warnings, and what the Company may do with the
	// User's data. It is plain text, and may be empty. Show it beside the link.
	Notice string `json:"notice,omitempty"`
	// Page means that it is a page to read or to fill in, and no prepared payment. It may be
	// one elsewhere that the Company's website links to, so show its host too.
	Page bool `json:"page,omitempty"`
}

// String returns Text, so that printing a Result shows no more than a model may see.
func (r *Result) String() string { return r.Text }

// An output is what a tool returns. It is stored when a confirmed call ends.
type output struct {
	Value json.RawMessage `json:"value"`
	// Shown stands in for Value before a model, if it is set.
	Shown   json.RawMessage `json:"shown,omitempty"`
	Header  http.Header     `json:"header,omitempty"`
	Content json.RawMessage `json:"content,omitempty"`
	// Beside is Content for a model.
	Beside string `json:"beside,omitempty"`
	// Note is for the model, in our own words only.
	Note string `json:"note,omitempty"`
	// IfCut tells a model how to get the rest, if that is not by a narrower read.
	IfCut string `json:"if_cut,omitempty"`
	// Offset is set for a text that is read in parts, to where this one starts.
	Offset     *int     `json:"offset,omitempty"`
	Incomplete bool     `json:"incomplete,omitempty"`
	Handoff    *Handoff `json:"handoff,omitempty"`
	// ApprovalID names terms that came along with the answer, and wait.
	ApprovalID string               `json:"approval_id,omitempty"`
	SignIn     *poppy.SignInRequest `json:"sign_in,omitempty"`
	Invitation *Invitation          `json:"invitation,omitempty"`
	News       string               `json:"-"`
}

// withLead puts a sentence before the note.
func (o output) withLead(lead string) output {
	o.Note = strings.TrimSpace(lead + " " + o.Note)
	return o
}

var (
	null       = json.RawMessage("null")
	incomplete = output{Value: null, Incomplete: true, Note: "It was done, but the company's answer is not available. Do not repeat it."}
)

const sentNote = "The user approved it, and it was sent. Only what the company says next tells whether it was done."

// Outcome turns what [poppy.User.Approve] or Settle returned into the Result of
// the call that was waiting, whatever its channel. Of opts, which may be nil, it
// uses MaxResultBytes. If the call still waits, Pending is what it was.
//
//	done, err := user.Approve(ctx, result.Approval.ID, nil)
//	result = tools.Outcome(ctx, user, done, err, nil)
func Outcome(ctx context.Context, user *poppy.User, done *poppy.Result, err error, opts *Options) *Result {
	r, about, _ := outcomeOf(ctx, user, done, err, opts)
	if about != nil {
		r.Pending, _ = parkOutcome(context.WithoutCancel(ctx), user, about, r) // A call that was parked still is.
	}
	return r
}

// outcomeOf is [Outcome] that parks nothing. unread is why the Result lacks the Company's words.
func outcomeOf(ctx context.Context, user *poppy.User, done *poppy.Result, err error, opts *Options) (r *Result, about *poppy.Approval, unread error) {
	w := &writer{user: user, limit: opts.withDefaults().MaxResultBytes}
	about = approvalIn(err)
	if err == nil {
		about = done.Approval
	}
	if about == nil {
		return w.result(ctx, output{}, applicationError{err}), nil, nil
	}
	w.company = about.Company
	secrets, unread := hook.Of(user).Secrets(ctx, about.ID)
	w.add(secrets)
	if unread == nil {
		w.baskets, unread = baskets.Everywhere(ctx, user)
	}
	w.blind = unread != nil
	if err != nil {
		return w.result(ctx, output{}, withRefusal(err)), about, unread
	}
	out, err := readAnswer(about.Company, about.Channel, done.Response)
	lead := "The user approved it, and it was done."
	if about.Renewal {
		lead += " The terms had expired, and the company went ahead without stating them again. Check its answer against them, and tell the user of any difference."
	}
	if about.Outcome == operations.Sent || about.Channel == poppy.ChannelTool && about.Action == sendName {
		lead = sentNote
		if err != nil {
			err = outcome.Unknown(err)
		}
	}
	return w.result(ctx, out.withLead(lead), err), about, unread
}

// readAnswer reads what the ledger holds of an action that went through.
func readAnswer(company string, by poppy.Channel, resp *operations.Response) (output, error) {
	switch {
	case resp != nil && by == poppy.ChannelAPI:
		return readAPIAnswer(resp), nil
	case by == poppy.ChannelWeb:
		return readStoredPage(resp), nil
	case resp == nil || resp.Incomplete:
		return incomplete, nil
	case by == poppy.ChannelTool:
		var out output
		err := json.Unmarshal(resp.Body, &out)
		return out, err
	case by == poppy.ChannelMCP:
		return readStoredMCP(company, resp)
	case by == poppy.ChannelConversation:
		return readStoredReply(resp), nil
	case by == poppy.ChannelUCP:
		return readStoredUCP(company, resp)
	}
	return readBody(resp), nil
}

// withRefusal puts the Company's own explanation, if there is one, over the
// error of an approval that it refused.
func withRefusal(err error) error {
	e, ok := ofThisCall[*poppy.NotPerformedError](err)
	if !ok || e.Response == nil || e.Approval.Reason != poppy.ReasonRefused {
		return err
	}
	refusal := failure(e.Approval.Company, e.Response)
	if e.Approval.Channel == poppy.ChannelTool {
		refusal.advice = e.Response.Header.Get(adviceHeader)
	}
	if e.Approval.Channel == poppy.ChannelMCP {
		_, stored := readStoredMCP(e.Approval.Company, e.Response)
		if own, ok := errors.AsType[*CompanyError](stored); ok {
			refusal = own
		}
	}
	if e.Approval.Channel == poppy.ChannelUCP {
		out, stored := readStoredUCP(e.Approval.Company, e.Response)
		refusal.shown = out.Shown
		if own, ok := errors.AsType[*CompanyError](stored); ok {
			refusal = own
		}
	}
	if e.Approval.Channel == poppy.ChannelWeb {
		refusal.shown, refusal.advice = readStoredPage(e.Response).Shown, refusedFormAdvice
	}
	refusal.Err = err
	return refusal
}

// approvalIn returns the ledger's entry that err is about, or nil.
func approvalIn(err error) *poppy.Approval {
	if e, ok := ofThisCall[*poppy.ApprovalRequiredError](err); ok {
		return e.Approval
	}
	if e, ok := ofThisCall[*poppy.NotPerformedError](err); ok {
		return e.Approval
	}
	if e, ok := ofThisCall[*poppy.OutcomeUnknownError](err); ok {
		return e.Approval
	}
	return nil
}

// signInIn returns the sign-in that err calls for, unless the User is not to be asked.
func signInIn(err error) *poppy.SignInRequest {
	if e, ok := ofThisCall[*poppy.SignInRequiredError](err); ok && e.Request.ID != "" && (!e.Disconnected || e.Reason == poppy.ReasonRefreshLost) && !e.Withheld {
		return e.Request
	}
	return nil
}

// A writer makes the Result of one call. Every Result passes through it.
type writer struct {
	scrubber
	user    *poppy.User
	company string
	limit   int
	// blind means that the secrets could not be read, so that no answer can be cleared of them.
	blind bool
}

func (w *writer) result(ctx context.Context, out output, err error) *Result {
	if err != nil {
		return w.failure(err)
	}
	if w.blind {
		out = incomplete
	}
	r := &Result{Value: w.value(out.Value), Incomplete: out.Incomplete, Handoff: out.Handoff, SignIn: out.SignIn}
	r.Header, r.Content = w.header(out.Header), w.value(out.Content)
	r.News = strings.TrimSpace(w.forModel(visible(out.News)))
	if out.Invitation != nil {
		r.Invitation = new(*out.Invitation)
		r.Invitation.Text = strings.TrimSpace(w.forModel(visible(out.Invitation.Text))) // It may reach the User through an MCP host.
	}
	shown := out.Value
	if out.Shown != nil {
		shown = out.Shown
	}
	parts := []string{out.Note}
	if string(shown) != "null" {
		parts = append(parts, w.wordsOrRest(readable(shown), out.Offset, cmp.Or(out.IfCut, cutAdvice)))
	}
	if out.Beside != "" {
		parts = append(parts, w.words(out.Beside, nil))
	}
	if out.Header != nil {
		if len(parts) == 1 {
			parts[0] = cmp.Or(out.Note, "Done.")
		}
		parts = append(parts, w.headerWords(out.Header))
	}
	if out.SignIn != nil {
		parts = append(parts, w.signInAdvice(&poppy.SignInRequiredError{Request: out.SignIn}, "Do not send the message again: read the conversation"))
	}
	if out.ApprovalID != "" {
		// If this fails the terms still wait, in User.Approvals.
		if a, err := w.user.Approval(ctx, out.ApprovalID); err == nil && a.Outcome == operations.Pending {
			r.Approval, parts = a, append(parts, w.approvalAdvice(a))
		}
	}
	r.Text = cmp.Or(strings.TrimSpace(strings.Join(parts, "\n")), "Done. The company's answer is empty.")
	return r
}

func (w *writer) failure(err error) *Result {
	r := &Result{Err: problem.At(w.company, err), SignIn: signInIn(err)}
	if e, ok := ofThisCall[*CompanyError](err); ok {
		e.Body, e.Message = w.value(e.Body), w.text(e.Message)
		if w.blind {
			e.Body, e.Message = null, ""
		}
	}
	if e := companyRefusal(err); e != nil {
		r.Header = w.header(e.header)
	}
	if a := approvalIn(err); a != nil && a.Outcome == operations.Pending {
		r.Approval = a
	}
	r.Text = w.advice(err)
	return r
}

// words caps and marks text from the Company. Invisible characters go before
// secrets are looked for, and secrets before the cut, so that neither step can
// reveal one.
func (w *writer) words(text string, offset *int) string {
	return w.wordsOrRest(text, offset, cutAdvice)
}

const cutAdvice = "To see less at once, narrow a read with filters or paging. Never repeat a write for this."

// wordsOrRest is [writer.words] with the advice for a text that is cut and has no offset.
func (w *writer) wordsOrRest(text string, offset *int, ifCut string) string {
	if w.blind {
		return ""
	}
	text = w.forModel(visible(text))
	start := 0
	if offset != nil {
		start = min(max(*offset, 0), len(text))
		for start < len(text) && !utf8.RuneStart(text[start]) {
			start++
		}
	}
	fitted, used := fit(text[start:], w.limit)
	wrapped, rest := wrap(w.company, fitted), len(text)-start-used
	switch {
	case rest == 0:
		return wrapped
	case offset != nil:
		return fmt.Sprintf("%s\nThat is not all: %d more bytes follow. To read on, call again with offset %d.", wrapped, rest, start+used)
	}
	return fmt.Sprintf("%s\nThat is not all: %d more bytes were cut. %s", wrapped, rest, ifCut)
}
