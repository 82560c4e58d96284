package conversation

import (
	"cmp"
	"context"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
)

// maxUnconfirmed bounds the messages that one record keeps.
const maxUnconfirmed = 20

// unconfirmedMessages are what an AI has written signed out, at a Company without
// Operations, since the User last spoke or confirmed. The Company may act on them as
// soon as any request shows it a token (§8.11), so the conversation stays signed out.
type unconfirmedMessages struct {
	Messages []content `json:"unconfirmed_messages"`
	// Reversible means that all that the Company has asked for since can be undone.
	Reversible bool `json:"reversible,omitempty"`
}

func (c *Client) unconfirmedRecords() poppy.Records[unconfirmedMessages] {
	return poppy.RecordsOf[unconfirmedMessages](c.session, channelName+"-unconfirmed")
}

// canSignIn reports whether the Session could ever show the Company a token.
func (c *Client) canSignIn() bool {
	return c.session.Company().Issuer != nil && !hook.Of(c.session).Spec().Anonymous
}

func (c *Client) unconfirmed(ctx context.Context, id string) (unconfirmedMessages, error) {
	if id == "" || !hook.Of(c.session).Gated() || !c.canSignIn() {
		return unconfirmedMessages{}, nil
	}
	stored, err := c.unconfirmedRecords().Get(ctx, id)
	return *cmp.Or(stored, &unconfirmedMessages{}), err
}

// withholdAccount returns the context for a request with no message of its own.
func (c *Client) withholdAccount(ctx context.Context, id string) (context.Context, error) {
	waiting, err := c.unconfirmed(ctx, id)
	if len(waiting.Messages) > 0 && !waiting.Reversible {
		return pipeline.SignedOut(ctx), nil
	}
	return ctx, err
}

func (c *Client) noteUnconfirmed(ctx context.Context, id string, said content) {
	if id == "" || !c.canSignIn() {
		return
	}
	_, err := c.unconfirmedRecords().Update(context.WithoutCancel(ctx), id, func(stored *unconfirmedMessages) (*unconfirmedMessages, time.Time, error) {
		messages := append(cmp.Or(stored, &unconfirmedMessages{}).Messages, said)
		return &unconfirmedMessages{Messages: messages[max(len(messages)-maxUnconfirmed, 0):]}, time.Now().Add(keptOpen), nil
	})
	if err != nil {
		hook.Of(c.session).Logger().WarnContext(ctx, "a message was not noted as unconfirmed", "company", c.domain(), "error", err)
	}
}

// noteConfirmed follows a message that the User has written or confirmed.
func (c *Client) noteConfirmed(ctx context.Context, id string) {
	if c.session.Declares(operations.Extension()) || !c.canSignIn() {
		return
	}
	if err := c.unconfirmedRecords().Delete(context.WithoutCancel(ctx), id); err != nil {
		hook.Of(c.session).Logger().WarnContext(ctx, "a conversation stays signed out until its next message", "company", c.domain(), "error", err)
	}
}

// noteNeed weighs the scopes that the Company needs, and reports whether the User
// has to confirm the messages that drew the need.
func (c *Client) noteNeed(ctx context.Context, id string, scopes []string) (unconfirmed bool, err error) {
	waiting, err := c.unconfirmed(ctx, id)
	if len(waiting.Messages) == 0 {
		return false, err
	}
	waiting.Reversible = pipeline.Reversible(c.session.Company(), scopes)
	return !waiting.Reversible, c.unconfirmedRecords().Put(ctx, id, &waiting, time.Now().Add(keptOpen))
}
