package conversation

import (
	"context"
	"encoding/json"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
)

// clientHook is the private side of a [Client], for package tools, which confirms a
// message together with the reading of its reply.
type (
	clientHook   struct{ c *Client }
	clientHandle = hook.Handle[clientHook]
)

// Question describes the confirmation of m in the conversation with an ID, or in a new one.
func (h clientHook) Question(ctx context.Context, id string, m Outgoing) (question, error) {
	to := Request{Endpoint: h.c.opts.Endpoint}
	if id != "" {
		conv, err := h.c.Resume(ctx, id)
		if err != nil {
			return question{}, err
		}
		to = conv.request(actionMessage)
	}
	req, err := h.c.messageRequest(to, m, "")
	if err != nil {
		return question{}, err
	}
	return h.c.question(ctx, req)
}

// Confirmed tells a new Client that the User has said yes to a question, with the
// JSON of its Earlier.
func (h clientHook) Confirmed(earlier json.RawMessage) {
	var shown []earlierMessage
	_ = json.Unmarshal(earlier, &shown) // What is absent was not shown.
	h.c.shown = append([]string{}, idsOf(shown)...)
}
