package conversation

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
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
// requests with no message, pass.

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
func (c *Client) submit(ctx context.Context, req *Request) (id string, err error) {
	unasked := hook.Of(c.session).Gated() && req.needsConfirming()
	sendCtx := ctx
	switch {
	case unasked && req.inDoubt:
		sendCtx = pipeline.SignedOut(ctx) // as it went the first time
	case req.message() == nil && req.ConversationID != "":
		if sendCtx, err = c.withholdAccount(ctx, req.ConversationID); err != nil {
			return "", outcome.NotPerformed(err)
		}
	}
	id, err = c.deliver(sendCtx, req)
	switch {
	case pipeline.Held(err):
		return c.confirm(ctx, req)
	case unasked && !outcome.IsNotPerformed(err):
		c.noteUnconfirmed(ctx, cmp.Or(id, req.ConversationID), req.message().content)
	case err == nil && req.message() != nil && !req.followsUp:
		c.noteConfirmed(ctx, id)
	}
	return id, err
}

func (c *Client) confirm(ctx context.Context, req *Request) (string, error) {
	earlier, err := c.unconfirmed(ctx, req.ConversationID)
	if err != nil {
		return "", outcome.NotPerformed(err)
	}
	terms := struct {
		ConversationID string    `json:"conversation_id,omitempty"`
		Earlier        []content `json:"earlier_messages,omitempty"`
		Message        content   `json:"message"`
	}{req.ConversationID, earlier.Messages, req.message().content}
	summary := approvals.Summary(c.domain(), true)
	if len(terms.Earlier) > 0 {
		summary += "\nThe earlier messages were sent signed out. This lets the Company act on them in your account."
	}
	stored, _ := json.Marshal(req) // Strings always encode.
	result, err := c.session.Propose(ctx, poppy.Proposal{
		Channel: poppy.ChannelConversation, Action: Action, Request: stored, Summary: summary, Terms: plaintext.SpelledOut(terms),
		Identity: strings.Join([]string{channelName, req.Endpoint, req.ConversationID, req.ParentID, string(plaintext.SpelledOut(terms.Message))}, "\n"),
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
	if err := json.Unmarshal(d.Request, &req); err != nil {
		return operations.Reply{}, outcome.NotPerformed(err)
	}
	if _, err := c.listed(req.Endpoint); err != nil {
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
	c.noteConfirmed(ctx, id)
	body, _ := json.Marshal(Reply{ConversationID: id, Messages: []*Message{}, Incomplete: true}) // It holds only an ID.
	return operations.Reply{Outcome: operations.Sent, Response: &operations.Response{Body: body}}, nil
}
