package ucp

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/google/uuid"
)

// An AskRequest is a question for the Company.
type AskRequest struct {
	Query string `json:"query"`
	// IDs are those of the products or other resources that it is about.
	IDs     []string `json:"ids,omitempty"`
	Context *Context `json:"context,omitempty"`
	// Conversation is an earlier [Answer]'s, to follow up on that.
	Conversation *Conversation `json:"conversation,omitempty"`
}

// A Conversation links the turns of [Client.Ask].
type Conversation struct {
	ID        string    `json:"id"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// An Answer is the Company's reply to a question. It may be partial: a message
// with the code "insufficient_scope" says that signing in would give more.
type Answer struct {
	Answer Description `json:"answer"`
	// Conversation is nil if the Company keeps none.
	Conversation *Conversation `json:"conversation,omitempty"`
	Links        []Link        `json:"links,omitempty"`
	Messages     []Message     `json:"messages,omitempty"`
}

func (a *Answer) finish(*answer) error {
	if a.Answer == (Description{}) {
		return errors.New(`it has no "answer"`)
	}
	if a.Conversation != nil && a.Conversation.ID == "" {
		a.Conversation = nil
	}
	return nil
}

// Ask puts a question to the Company in plain words. It is the way to converse
// with a Company whose only agent entry has the type "ucp" (UCP §5).
//
// Ask performs nothing. Only the User's own request, never an answer, is grounds
// for a call that does; and where an answer and a resource differ, the resource is right.
func (c *Client) Ask(ctx context.Context, req AskRequest) (*Answer, error) {
	if strings.TrimSpace(req.Query) == "" {
		return nil, c.invalid(opAsk, "query is empty")
	}
	if req.Conversation != nil {
		if err := c.checkOwned(ctx, kindConversation, req.Conversation.ID); err != nil {
			return nil, err
		}
		req.Conversation = &Conversation{ID: req.Conversation.ID}
	}
	answer, err := fetch[Answer](ctx, c, call{operation: opAsk, payload: req, key: uuid.NewString()})
	if answer != nil && answer.Conversation != nil {
		if err := c.remember(ctx, kindConversation, answer.Conversation.ID); err != nil {
			return nil, err
		}
	}
	return answer, err
}
