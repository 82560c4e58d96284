package conversation

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
)

// A Company Agent can act on any message. Where it will not ask by itself, the gate
// holds what an AI wrote until the User has confirmed it. The User's own words, and
// requests with no message, pass, unless they would lend the account to [unconfirmedMessages].

// content is what a message says, as the User is shown it.
type content struct {
	Text       string          `json:"text,omitempty"`
	Data       json.RawMessage `json:"data,omitempty"`
	Context    json.RawMessage `json:"context,omitempty"`
	Extensions json.RawMessage `json:"extensions,omitempty"`
}

type writtenMessage struct {
	Author Author `json:"author"`
	content
}

// message returns the one in r's body, or nil if it has none.
func (r *Request) message() *writtenMessage {
	var body struct {
		Message *writtenMessage `json:"message"`
	}
	if json.Unmarshal([]byte(r.Body), &body) != nil {
		return &writtenMessage{content: content{Text: r.Body}}
	}
	return body.Message
}

func (r *Request) needsConfirming() bool {
	m := r.message()
	return m != nil && m.Author.Type != Human && !r.followsUp
}

// submit takes req through the gate, and returns the conversation's ID.
func (c *Client) submit(ctx context.Context, req *Request) (string, error) {
	if c.shown != nil {
		return c.submitConfirmed(ctx, req)
	}
	waiting, err := c.unconfirmed(ctx, req.root())
	if err != nil {
		return "", req.unsent(c, err)
	}
	stamp, err := hook.Of(c.session).Stamp(ctx)
	if err != nil {
		return "", req.unsent(c, err)
	}
	withheld := len(waiting.Messages) > 0
	speaks := req.message() != nil
	if withheld && speaks && stamp != "" && !req.inDoubt {
		return c.confirm(ctx, req)
	}
	unasked := hook.Of(c.session).Gated() && req.needsConfirming()
	// The note comes first, as a read on another instance may follow the message at once.
	noted := speaks && stamp == "" && (withheld || unasked)
	if noted {
		if err := c.noteSignedOut(ctx, req.root(), req, unasked); err != nil {
			return "", req.unsent(c, err)
		}
	}
	sendCtx := ctx
	if withheld || unasked && req.inDoubt { // One in doubt goes as it went the first time.
		sendCtx = pipeline.SignedOut(ctx)
	}
	id, err := c.deliver(sendCtx, req)
	switch {
	case outcome.IsNotPerformed(err):
		// A message with the caller's ID may have been accepted before.
		if noted && !slices.Contains(idsOf(waiting.Messages), req.ID) {
			c.dropUnconfirmed(ctx, req.root(), req.ID)
		}
		if speaks && pipeline.Held(err) {
			return c.confirm(ctx, req)
		}
	case unasked && (!noted || req.root() == ""):
		if err := c.noteSignedOut(ctx, cmp.Or(req.root(), id), req, true); err != nil {
			return "", &UnconfirmedError{Company: c.domain(), Request: req, Err: err}
		}
	}
	return id, err
}

// unsent marks the error that has kept r from leaving this time.
func (r *Request) unsent(c *Client, err error) error {
	if r.inDoubt {
		return &UnconfirmedError{Company: c.domain(), Request: r, Err: err}
	}
	return outcome.NotPerformed(err)
}

// submitConfirmed is submit for a message that has had its yes as a tool's call.
func (c *Client) submitConfirmed(ctx context.Context, req *Request) (string, error) {
	if err := c.checkYes(ctx, req.root(), c.shown); err != nil {
		return "", outcome.NotPerformed(err)
	}
	id, err := c.deliver(ctx, req)
	if err == nil {
		c.dropUnconfirmed(ctx, req.root(), c.shown...)
	}
	return id, err
}

// A question is what the confirmation of a message holds, whoever puts it.
type question struct {
	// Identity is the message's in the ledger.
	Identity string
	// Earlier have to be among the terms, and Warning at the end of the summary.
	Earlier []earlierMessage
	Warning string
}

func (c *Client) question(ctx context.Context, req *Request) (question, error) {
	earlier, err := c.toConfirm(ctx, req.root())
	said := string(plaintext.SpelledOut(req.message().content))
	q := question{Earlier: earlier, Identity: strings.Join([]string{channelName, req.Endpoint, req.ConversationID, req.ParentID, said}, "\n")}
	if len(earlier) > 0 {
		q.Warning = "\nThe earlier messages were sent signed out. This lets the Company act on them in your account."
	}
	return q, err
}

// A confirmedRequest is what the ledger keeps of a message that waits.
type confirmedRequest struct {
	*Request
	// Root and Shown name the [unconfirmedMessages] that the question showed.
	Root  string   `json:"root,omitempty"`
	Shown []string `json:"shown,omitempty"`
}

func (c *Client) confirm(ctx context.Context, req *Request) (string, error) {
	q, err := c.question(ctx, req)
	if err != nil {
		return "", outcome.NotPerformed(err)
	}
	terms := struct {
		ConversationID string           `json:"conversation_id,omitempty"`
		Earlier        []earlierMessage `json:"earlier_messages,omitempty"`
		Message        content          `json:"message"`
	}{req.ConversationID, q.Earlier, req.message().content}
	stored, _ := json.Marshal(confirmedRequest{req, req.root(), idsOf(q.Earlier)}) // Strings always encode.
	result, err := c.session.Propose(ctx, poppy.Proposal{
		Channel: poppy.ChannelConversation, Action: Action, Request: stored, Identity: q.Identity,
		Summary: approvals.Summary(c.domain(), true) + q.Warning, Terms: plaintext.SpelledOut(terms),
		// The Company acts once on a request's ID (§8.3).
		Repeatable: true,
	}, c.opts.send)
	if refused, ok := errors.AsType[*poppy.NotPerformedError](err); ok && refused.Err == nil && refused.Response != nil {
		if own := new(Error); json.Unmarshal(refused.Response.Body, own) == nil {
			refused.Err = own
		}
	}
	if err != nil || req.ConversationID != "" {
		return req.ConversationID, err
	}
	reply, err := ReadResponse(result.Response)
	if err != nil {
		return "", fmt.Errorf("the message was sent, so look for its conversation with List: %w", err)
	}
	return reply.ConversationID, nil
}

// sendConfirmed sends a request that the User has confirmed. It reads no reply,
// which is for the conversation's next read.
func (c *Client) sendConfirmed(ctx context.Context, d poppy.Delivery) (operations.Reply, error) {
	var req Request
	stored := confirmedRequest{Request: &req}
	if err := json.Unmarshal(d.Request, &stored); err != nil {
		return operations.Reply{}, outcome.NotPerformed(err)
	}
	if _, err := c.listed(req.Endpoint); err != nil {
		return operations.Reply{}, outcome.NotPerformed(err)
	}
	if err := c.checkYes(ctx, stored.Root, stored.Shown); err != nil {
		return operations.Reply{}, outcome.NotPerformed(err)
	}
	// The ledger resends, since it has to see every doubt.
	id, retryAfter, err := c.post(ctx, &req, poppy.EffectWrite)
	if refused, ok := errors.AsType[*Error](err); ok && outcome.IsNotPerformed(err) {
		body, _ := json.Marshal(refused) // It holds only strings and a number.
		return operations.Reply{Outcome: operations.NotPerformed, Response: &operations.Response{Status: refused.Status, Body: body}}, nil
	}
	if err != nil {
		return operations.Reply{RetryAfter: retryAfter}, err
	}
	if req.ConversationID == "" {
		c.opened(ctx, &req, id)
	}
	c.dropUnconfirmed(ctx, stored.Root, stored.Shown...)
	body, _ := json.Marshal(Reply{ConversationID: id, Messages: []*Message{}, Incomplete: true}) // It holds only an ID.
	return operations.Reply{Outcome: operations.Sent, Response: &operations.Response{Body: body}}, nil
}
