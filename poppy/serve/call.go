package serve

import (
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/poppygo/poppy-go/internal/client/mcpserver"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A waitKind says what a call waits for.
type waitKind string

const (
	forApproval     waitKind = "approval"
	forSignIn       waitKind = "sign_in"
	forOutcome      waitKind = "outcome"
	forFirstContact waitKind = "first_contact"
	forInvitation   waitKind = "invitation"
	forPayment      waitKind = "payment"
	forPage         waitKind = "page"
)

// A call is one use of a tool.
type call struct {
	*Handler
	user      *poppy.User
	companies *tools.Companies
	origin    string
	// made is the tool and its arguments, unless the call asks for an outcome.
	made *repeat
}

// A reply is what has come of a call: text for the model, and the rest for the application.
type reply struct {
	text string
	// news is the Company's words, for the person.
	news string
	// empty means that the model need not be told.
	failed, replayed, empty bool
	// advice tells the model how to go on while the call waits.
	advice string

	pending, url string
	waitsFor     waitKind
	// message asks the person to open url. It is empty if they need not.
	message string
}

// callAgainAfterSignIn is the advice of package tools. Here the outcome makes the call, which would then be made twice.
const callAgainAfterSignIn = " Make the call again once you hear that they have signed in."

var unknownTicket = reply{failed: true, text: "No call has that ticket. Give it exactly as you got it."}

func (r reply) result() *mcp.CallToolResult {
	result := mcpserver.Text(r.failed, r.text, r.advice)
	result.Meta = r.meta()
	return result
}

func (r reply) meta() mcp.Meta {
	meta := mcp.Meta{}
	for key, value := range map[string]string{"poppy/pending": r.pending, "poppy/url": r.url, "poppy/waitsFor": string(r.waitsFor), "poppy/news": r.news} {
		if value != "" {
			meta[key] = value
		}
	}
	if r.replayed {
		meta["poppy/replayed"] = true
	}
	if r.empty {
		meta["poppy/empty"] = true
	}
	return meta
}

func (h *Handler) signInURL(id string) string {
	return h.opts.URL + pagesPath + "signins/" + url.PathEscape(id)
}

// present takes a result to whoever it needs next. ticket is the one that gave r, if any did.
func (c *call) present(ctx context.Context, r *tools.Result, ticket string) reply {
	if errors.Is(r.Err, poppy.ErrStoreUnavailable) || errors.Is(r.Err, poppy.ErrWrongKey) {
		c.logger.ErrorContext(ctx, "a call could not use the store", "code", poppy.Explain(r.Err).Code)
	}
	out := reply{text: r.Text, news: r.News, failed: r.Err != nil, replayed: r.Replayed, pending: r.Pending}
	contact, _ := errors.AsType[*tools.FirstContactError](r.Err)
	refused, _ := errors.AsType[*poppy.SignInRequiredError](r.Err)
	switch doubt := mcpserver.InDoubt(r.Err); {
	case contact != nil:
		out.text = "Not done: the user has not allowed you to use " + contact.Domain + ", and nothing was sent there."
		q := &question{Kind: forFirstContact, Named: contact.Named}
		if c.made != nil && len(c.made.Arguments) <= maxRepeatBytes && poppy.Explain(r.Err).Outcome == operations.NotPerformed {
			q.Repeat = c.made
		}
		return c.put(ctx, out, ticket, contact.Domain, q)
	case r.Approval != nil: // Its page leads through any sign-in that it needs.
		out.waitsFor, out.url = forApproval, c.pages.ApprovalURL(r.Approval.ID)
		out.message = "Your assistant asks for your approval at " + r.Approval.Company + ". This page shows the terms."
	case r.SignIn != nil:
		out.waitsFor, out.url = forSignIn, c.signInURL(r.SignIn.ID)
		out.message = "Your assistant needs you to sign in at " + r.SignIn.Company + ". If you did not ask for this, decline."
	case doubt != nil:
		out.waitsFor, out.url = forOutcome, c.pages.ApprovalURL(doubt.ID)
	case refused != nil && refused.Request.ID != "": // The next move is the person's (§5.5).
		out.advice = "Only if the user wants to sign in, they can do so at " + c.opts.URL + pagesPath
		return out
	case r.Handoff != nil:
		return c.handOff(ctx, out, ticket, r.Handoff)
	case r.Invitation != nil && (!r.Invitation.Accepted || r.Invitation.Text != ""):
		return c.put(ctx, out, ticket, r.Invitation.Company, &question{Kind: forInvitation, Invitation: r.Invitation})
	}
	return c.withAdvice(out, pagesPath)
}

// withAdvice names a list and not the page, so that a model holds no approval's ID.
func (c *call) withAdvice(r reply, list string) reply {
	if r.url != "" {
		r.advice = "If the user sees no link for this, they find it at " + c.opts.URL + list + " in their own browser. "
	}
	if r.waitsFor == forSignIn {
		r.text = strings.Replace(r.text, callAgainAfterSignIn, "", 1)
		r.advice += "Do not make the call again: its outcome has its result. "
	}
	if r.pending != "" {
		r.advice += "Unless you are told the outcome, later " + mcpserver.FollowTicket(r.pending)
	}
	return r
}

func (c *call) resume(ctx context.Context, ticket string) (out reply) {
	var err error
	switch {
	case strings.HasPrefix(ticket, questionPrefix):
		out, err = c.resumeQuestion(ctx, ticket)
	case strings.HasPrefix(ticket, eventPrefix):
		out, err = c.readNews(ctx, ticket)
	default:
		var r *tools.Result
		if r, err = c.companies.Resume(ctx, ticket); err == nil {
			out = c.present(ctx, r, ticket)
		}
	}
	switch {
	case errors.Is(err, poppy.ErrNotFound):
		return unknownTicket
	case err != nil:
		out = c.failure(ctx, "The outcome could not be read. Do not make the call again, but later "+mcpserver.FollowTicket(ticket), err)
		out.pending = ticket
	}
	return out
}

// readNews takes only the ID of an event, so that a caller cannot make one up.
func (c *call) readNews(ctx context.Context, id string) (reply, error) {
	for e, err := range c.user.Events(ctx, "") {
		if err != nil {
			return reply{}, err
		}
		if e.ID != id {
			continue
		}
		if e.Pending != "" {
			return c.resume(ctx, e.Pending), nil
		}
		r, err := c.companies.ReadEvent(ctx, e)
		if r == nil {
			return reply{text: "There is nothing new.", empty: true}, err
		}
		c.origin = e.Origin
		return c.present(ctx, r, id), nil
	}
	return reply{}, poppy.ErrNotFound
}

// failure logs err, whose text is not for a model.
func (c *call) failure(ctx context.Context, text string, err error) reply {
	c.logger.ErrorContext(ctx, "a call failed in the service", "error", err)
	return reply{failed: true, text: text, advice: poppy.Explain(err).Message}
}
