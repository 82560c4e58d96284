package operations

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/headers"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

// An Outcome is what became of an action.
type Outcome string

const (
	// Pending means that no one has decided yet. Nothing has been performed.
	Pending Outcome = "pending"
	// Performed means that the Company did it.
	Performed Outcome = "performed"
	// NotPerformed means that it is certain that the Company did not.
	NotPerformed Outcome = "not_performed"
	// Unknown means that it may have. Sending the same approval again is safe,
	// and can settle it; approving the action afresh is not (§7).
	Unknown Outcome = "unknown"
	// Sent means that the approval arrived on a channel with no signal of
	// success, a conversation or a website's form, or that a confirmed MCP tool
	// ran and reported an error, or that an API answered a confirmed write with
	// 302 or 303. What the Company says tells the rest.
	Sent Outcome = "sent"
)

// An error about a write matches at most one of these.
var (
	// ErrNotPerformed means that it is certain that the Company did not act.
	ErrNotPerformed = outcome.ErrNotPerformed
	// ErrOutcomeUnknown means that the Company may have acted.
	ErrOutcomeUnknown = outcome.ErrUnknown
)

// A Reply is a Company's answer to one send, on any channel.
type Reply struct {
	// Outcome is what this answer shows about this send. [Settle] weighs it
	// against earlier sends.
	Outcome Outcome
	// Operation holds terms that need an approval, if the answer has any.
	Operation *Operation
	// Decline is set if the Company declined the approval.
	Decline *Decline
	// Response is the answer itself.
	Response *Response
	// RetryAfter is how long the Company asked to be left alone.
	RetryAfter time.Duration
	// Conclusive means that a NotPerformed outcome covers earlier sends too.
	Conclusive bool
	// Refusal is the Company's reason for a NotPerformed outcome, as its channel's own
	// error. It goes to the caller that sent the approval, and is not stored.
	Refusal error
}

// A Response is what a Company sent back for an action.
type Response struct {
	// Status and Header are set on an API, and zero on other channels.
	Status int         `json:"status,omitempty"`
	Header http.Header `json:"header,omitempty"`
	// Declared names those of Header that the API's description declares. Package poppy sets it.
	Declared []string `json:"declared,omitempty"`
	// Body is an API's response body, or another channel's result as JSON.
	Body []byte `json:"body,omitempty"`
	// Incomplete means that the body broke off, was over the size limit, or is
	// no longer kept. The outcome stands.
	Incomplete bool `json:"incomplete,omitempty"`
}

// ErrIncomplete comes of reading a [Response] that is Incomplete. The outcome
// stands, so do not repeat the action.
var ErrIncomplete = problem.NoResult.New("the Company answered, but the body of its response broke off, or was over the size limit or the time limit, or is no longer kept")

// HTTP returns r as the response to req. Reading an incomplete body fails
// with [ErrIncomplete].
func (r *Response) HTTP(req *http.Request) *http.Response {
	resp := &http.Response{
		Status: fmt.Sprintf("%d %s", r.Status, http.StatusText(r.Status)), StatusCode: r.Status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: r.Header.Clone(), Request: req,
		Body: io.NopCloser(bytes.NewReader(r.Body)), ContentLength: int64(len(r.Body)),
	}
	if resp.Header == nil {
		resp.Header = http.Header{}
	}
	if r.Incomplete {
		resp.Body, resp.ContentLength = io.NopCloser(bounded.Broken(r.Body, ErrIncomplete)), -1
	}
	return resp
}

// ReadReply finds the outcome in an API's response, and the terms or the
// decline if there are any (§4, §6). The body can still be read afterwards. The
// only error is [ErrMalformed], as for a 403 of more than 4 MiB that is no web page.
func ReadReply(resp *http.Response) (Reply, error) {
	reply := Reply{Outcome: outcomeOf(resp.StatusCode)}
	reply.RetryAfter, _ = headers.RetryAfter(resp.Header)
	if resp.StatusCode != http.StatusForbidden {
		return reply, nil
	}

	// Lenient on purpose: a body with duplicate names has to be reported as a
	// malformed operation, not mistaken for the API's own error.
	body, _ := strictjson.Clean(bounded.Peek(resp))
	if bounded.TooLongToPeek(resp) {
		reply.Refusal = errTooLarge
		return reply, errTooLarge
	}
	var wire struct {
		Error     string          `json:"error"`
		Operation json.RawMessage `json:"operation"`
	}
	_ = json.Unmarshal(body, &wire)

	var err error
	switch wire.Error {
	case "approval_required":
		if err := strictjson.Check(body); err != nil {
			return reply, fmt.Errorf("%w: %w", ErrMalformed, err)
		}
		reply.Operation, err = Parse(wire.Operation)
	case "approval_declined":
		reply.Decline, _ = ParseDecline(body)
		if reply.Decline == nil {
			reply.Decline = &Decline{}
		}
	}
	return reply, err
}

func outcomeOf(status int) Outcome {
	switch {
	case status >= 200 && status < 300:
		return Performed
	case outcome.Refuses(status):
		return NotPerformed
	}
	return Unknown
}
