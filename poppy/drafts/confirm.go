package drafts

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/operations"
)

var operationRoutes = regexp.MustCompile(`^/[A-Za-z0-9_-]+(/confirm)?$`)

// A confirmation is the approval of one revision in Operations 1 (§5.2). Sending
// it again is safe: once an operation has left "proposed", it changes nothing.
type confirmation struct {
	translator
	approval *operations.Approval
	channel  string
	url      *url.URL
	options  *operations.SendOptions
}

// Confirm implements [sessions.TokenSession].
func (s *tokenSession) Confirm(ctx context.Context, client func(*destination.Listed) *http.Client, channel string, approval *operations.Approval) (operations.Reply, error) {
	revision, err := strconv.ParseUint(approval.Revision, 10, 63)
	if err != nil || !s.usesOperations {
		return operations.Reply{}, outcome.NotPerformed(lacks(s.company, "take the approval of terms from another version", "ask for the action again"))
	}
	endpoint, err := destination.List(s.operationsEndpoint, destination.Destination{
		Kind: destination.Endpoint, Listing: s.operationsEndpoint, Purpose: guard.Purpose{Name: "operation", Section: "Operations 1 §5"},
	}, operationRoutes)
	if err != nil {
		return operations.Reply{}, outcome.NotPerformed(err)
	}
	base, _ := url.Parse(s.operationsEndpoint) // List has parsed it.
	c := confirmation{s.translator, approval, channel, base.JoinPath(approval.OperationID), &operations.SendOptions{
		HTTPClient: client(endpoint), MaxBytes: s.limits.ResponseBytes, ResponseTimeout: s.limits.ResponseTimeout,
	}}
	approvedBy := "user"
	if approval.Approver == operations.ByAgent {
		approvedBy = "standing_permission"
	}
	reply, err := (&operations.Request{
		Method: http.MethodPost, URL: c.url.JoinPath("confirm").String(), Header: http.Header{"Content-Type": {"application/json"}},
		Body: encode(map[string]any{"revision": revision, "approved_by": approvedBy}),
	}).Send(ctx, nil, c.options)
	if err != nil {
		return reply, err
	}

	body := parse(reply.Response.Body)
	switch code := body.text("error"); {
	case reply.Outcome == operations.Performed:
		return c.track(ctx, body, reply.RetryAfter)
	case code == "terms_changed" && body.object("operation").text("state") == stateProposed:
		// It is still only proposed, so no earlier send was performed either.
		reply.Operation, _ = operations.Parse(s.termsIn(body, reply.Response.Body))
		reply.Conclusive = body.object("operation").text("operation_id") == approval.OperationID
	case code == "terms_changed" && body.object("operation") != nil:
		return c.track(ctx, body.object("operation"), reply.RetryAfter)
	case code == "user_approval_required":
		return operations.Reply{}, outcome.NotPerformed(fmt.Errorf("%s takes only the User's own approval of these terms", s.company.Domain))
	}
	return reply, nil
}

// track reads a confirmed operation until it is final (§6), for as long as a
// Retry-After would be waited out.
func (c confirmation) track(ctx context.Context, op object, wait time.Duration) (operations.Reply, error) {
	deadline := time.Now().Add(c.limits.RetryAfter)
	for polls := 0; op.text("state") == stateInProgress; polls++ {
		wait = max(wait, clock.Backoff(polls, 200*time.Millisecond, 5*time.Second))
		if !clock.Fits(ctx, wait, time.Until(deadline)) {
			return operations.Reply{RetryAfter: wait}, outcome.Unknown(fmt.Errorf("%s is still performing it", c.company.Domain))
		}
		if err := clock.Pause(ctx, clock.AtLeast(wait)); err != nil {
			return operations.Reply{}, outcome.Unknown(err)
		}
		reply, err := (&operations.Request{Method: http.MethodGet, URL: c.url.String()}).Send(ctx, nil, c.options)
		if err != nil {
			return operations.Reply{}, outcome.Unknown(err)
		}
		if reply.Outcome != operations.Performed {
			return operations.Reply{Outcome: operations.Unknown, Response: reply.Response, RetryAfter: reply.RetryAfter}, nil
		}
		op, wait = parse(reply.Response.Body), reply.RetryAfter
	}

	state := op.text("state")
	switch ours := op.text("operation_id") == c.approval.OperationID; {
	case ours && state == stateSucceeded:
		return operations.Reply{Outcome: operations.Performed, Response: c.response(op)}, nil
	case ours && (state == stateFailed || state == stateCancelled || state == stateExpired):
		// The summary tells of any changes that were made on the way (§3).
		return operations.Reply{Outcome: operations.NotPerformed, Conclusive: true, Decline: &operations.Decline{
			OperationID: c.approval.OperationID, Revision: c.approval.Revision,
			Reason: cmp.Or(plaintext.Block(op.object("result").text("summary")), "The operation is "+state+"."),
		}}, nil
	}
	return operations.Reply{}, outcome.Unknown(fmt.Errorf("the answer of %s does not show this operation in a final state", c.company.Domain))
}

// response puts a succeeded operation in the form that its channel answers in.
func (c confirmation) response(op object) *operations.Response {
	text, content := plaintext.Block(op.object("result").text("summary")), map[string]object{"operation": op}
	switch c.channel {
	case forMCP:
		return &operations.Response{Body: encode(map[string]any{
			"content": []map[string]string{{"type": "text", "text": text}}, "structuredContent": content,
		})}
	case forConversation:
		return &operations.Response{Body: encode(map[string]any{
			"messages": []map[string]any{{"role": "company", "author": map[string]string{"type": "agent"}, "text": text, "data": content}},
		})}
	}
	return &operations.Response{Status: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: encode(content)}
}
