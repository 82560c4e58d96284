package conversation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/headers"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/poppy"
)

// A Request is a message, handoff, cancel or close exactly as it was sent. It is
// a plain value, to be kept as JSON and given back to [Client.Resend] unchanged.
type Request struct {
	// ID is the request's, and so its message's.
	ID       string `json:"id"`
	Endpoint string `json:"endpoint"`
	// ConversationID and Action are empty if the request starts a conversation,
	// and ParentID is set if that is a Direct Conversation.
	ConversationID string `json:"conversation_id,omitempty"`
	Action         string `json:"action,omitempty"`
	ParentID       string `json:"parent_id,omitempty"`
	Body           string `json:"body"`

	inDoubt bool
	// followsUp marks a message of fixed words, which only takes up what the User has seen or chosen.
	followsUp bool
	// directOf is the parent of ConversationID, if that is a Direct Conversation.
	directOf string
}

// root is [Conversation.root], or "" if r starts a conversation that has no parent.
func (r *Request) root() string { return cmp.Or(r.directOf, r.ParentID, r.ConversationID) }

func (r *Request) check() error {
	actions := []string{actionMessage, actionHandoff, actionCancelHandoff, actionClose}
	if r == nil || r.Endpoint == "" || r.Body == "" || r.ConversationID != "" && (!plaintext.IsID(r.ConversationID) || !slices.Contains(actions, r.Action)) {
		return errors.New("only the Request of an UnconfirmedError can be resent, unchanged")
	}
	return nil
}

// deliver sends req, which the request path repeats as needed, and returns the
// conversation's ID. Every error says whether the Company may have accepted it.
func (c *Client) deliver(ctx context.Context, req *Request) (string, error) {
	id, _, err := c.post(ctx, req, poppy.EffectIdempotent)
	if broken := new(brokenAnswerError); errors.As(err, &broken) {
		// It was accepted, and the Company repeats its answer (§8.3).
		req.inDoubt = true
		id, _, err = c.post(ctx, req, poppy.EffectIdempotent)
	}
	if err == nil || outcome.IsNotPerformed(err) && !req.inDoubt {
		return id, err
	}
	return "", &UnconfirmedError{Company: c.domain(), Request: req, Err: outcome.Cause(err)}
}

// A brokenAnswerError is a success whose conversation ID did not arrive.
type brokenAnswerError struct{ error }

func (e *brokenAnswerError) Unwrap() error { return e.error }

// post makes one call on the request path. An error that package outcome has not
// marked as not performed leaves req in doubt.
func (c *Client) post(ctx context.Context, req *Request, effect poppy.Effect) (id string, retryAfter time.Duration, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	u, err := address(req.Endpoint, req.ConversationID, req.Action)
	if err != nil {
		return "", 0, outcome.NotPerformed(err)
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, u.String(), strings.NewReader(req.Body))
	if err != nil {
		return "", 0, outcome.NotPerformed(err)
	}
	post.Header.Set("Content-Type", "application/json")
	post.Header.Set("Accept", "application/json")
	resp, retryAfter, err := c.roundTrip(post, poppy.ClientOptions{Effect: effect, Unasked: !req.needsConfirming()})
	if err != nil {
		return "", retryAfter, err
	}
	defer func() { _ = resp.Body.Close() }()
	// A challenge on a success is left to its event: the request stands (§8.11).
	silence := time.AfterFunc(c.opts.IdleTimeout, cancel)
	body, err := bounded.ReadAll(resp.Body, c.session.Limits().ResponseBytes, "the answer")
	if !silence.Stop() {
		err = problem.Timeout.New(fmt.Sprintf("it is over the time limit of %v (Options.IdleTimeout)", c.opts.IdleTimeout))
	}
	if req.ConversationID != "" {
		return req.ConversationID, 0, nil
	}
	if err == nil {
		id, err = decodeAccepted(body)
	}
	if err != nil {
		return "", 0, &brokenAnswerError{fmt.Errorf("its answer could not be read: %w", err)}
	}
	return id, 0, nil
}

// do reads a conversation's events.
func (c *Client) do(req *http.Request, root string) (*http.Response, time.Duration, error) {
	ctx, err := c.withholdAccount(req.Context(), root)
	if err != nil {
		return nil, 0, err
	}
	return c.roundTrip(req.WithContext(ctx), poppy.ClientOptions{Effect: poppy.EffectRead})
}

// roundTrip returns a successful response, or an error and the wait that came with it.
func (c *Client) roundTrip(req *http.Request, opts poppy.ClientOptions) (*http.Response, time.Duration, error) {
	var inDoubt bool
	opts.OnDoubt = func() { inDoubt = true }
	opts.Streams = req.Header.Get("Accept") == "text/event-stream"
	resp, err := c.session.ClientFor(&opts).Do(req)
	if err != nil {
		return nil, 0, guard.WithoutURL(err)
	}
	if resp.StatusCode/100 == 2 {
		return resp, 0, nil
	}
	defer func() { _ = resp.Body.Close() }()
	retryAfter, _ := headers.RetryAfter(resp.Header)
	refused := decodeRefusal(c.domain(), resp)
	for _, text := range []*string{&refused.Code, &refused.Description, &refused.ProtocolVersion} {
		*text = c.session.Redact(req.Context(), *text)
	}
	// The refusal of a resend says nothing of the first send.
	if outcome.Refuses(resp.StatusCode) && !inDoubt {
		return nil, retryAfter, outcome.NotPerformed(refused)
	}
	return nil, retryAfter, refused
}
