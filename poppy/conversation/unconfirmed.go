package conversation

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
)

const (
	// maxUnconfirmed bounds the messages that one confirmation shows.
	maxUnconfirmed = 20
	// keptUnconfirmed outlasts the conversation, which may go on without its record.
	keptUnconfirmed = 365 * 24 * time.Hour
)

// unconfirmedMessages are what an AI has written signed out, at a Company without
// Operations. The Company may act on them as soon as any request shows it a token
// (§8.11), so none does until the User has said yes to a question that shows them.
// A Direct Conversation shares its parent's.
type unconfirmedMessages struct {
	Messages []earlierMessage `json:"unconfirmed_messages"`
	// TooMany means that there are more than these.
	TooMany bool `json:"too_many,omitempty"`
	// MustAsk means that a need for reversible scopes no longer speaks for them all:
	// another message has followed, or the Company has asked for more.
	MustAsk bool `json:"must_ask,omitempty"`
}

type earlierMessage struct {
	ID string `json:"id"`
	content
}

func idsOf(messages []earlierMessage) (ids []string) {
	for _, m := range messages {
		ids = append(ids, m.ID)
	}
	return ids
}

func (c *Client) unconfirmedRecords() poppy.Records[unconfirmedMessages] {
	return poppy.RecordsOf[unconfirmedMessages](c.session, channelName+"-unconfirmed")
}

// keepsUnconfirmed reports whether the Session could ever show a token to a Company that will not ask.
func (c *Client) keepsUnconfirmed() bool {
	return hook.Of(c.session).View().Account != nil && !c.session.Declares(operations.Extension())
}

func (c *Client) unconfirmed(ctx context.Context, id string) (*unconfirmedMessages, error) {
	if id == "" || !c.keepsUnconfirmed() {
		return &unconfirmedMessages{}, nil
	}
	stored, err := c.unconfirmedRecords().Get(ctx, id)
	return cmp.Or(stored, &unconfirmedMessages{}), err
}

// toConfirm returns the messages that a question has to show, or [ErrClosed] if no yes will do.
func (c *Client) toConfirm(ctx context.Context, id string) ([]earlierMessage, error) {
	waiting, err := c.unconfirmed(ctx, id)
	if len(waiting.Messages) == 0 {
		return nil, err
	}
	if waiting.TooMany {
		return nil, fmt.Errorf("%w to the account, as it holds too many unconfirmed messages to show: start a new one", ErrClosed)
	}
	// A no can be given on any instance, and only the ledger hears of it.
	for a, err := range c.session.User().Ledger(ctx) {
		shows := func(m earlierMessage) bool { return bytes.Contains(a.Terms, []byte(`"`+m.ID+`"`)) }
		switch {
		case errors.Is(err, poppy.ErrDamaged):
		case err != nil:
			return nil, err
		case a.Reason == poppy.ReasonDenied && slices.ContainsFunc(waiting.Messages, shows):
			return nil, fmt.Errorf("%w to the account, as %s could act on a message that the User has refused: start a new one", ErrClosed, c.domain())
		}
	}
	return waiting.Messages, nil
}

// checkYes fails unless a yes to a question that showed these messages still covers the conversation.
func (c *Client) checkYes(ctx context.Context, id string, shown []string) error {
	waiting, err := c.toConfirm(ctx, id)
	if slices.ContainsFunc(waiting, func(m earlierMessage) bool { return !slices.Contains(shown, m.ID) }) {
		return errors.New("the conversation holds a message that the User was not shown: send again, to ask anew")
	}
	return err
}

// withholdAccount returns the context for a read.
func (c *Client) withholdAccount(ctx context.Context, id string) (context.Context, error) {
	waiting, err := c.unconfirmed(ctx, id)
	if len(waiting.Messages) > 0 {
		return pipeline.SignedOut(ctx), nil
	}
	return ctx, err
}

// changeUnconfirmed updates the record, which goes when it has no message left.
func (c *Client) changeUnconfirmed(ctx context.Context, id string, change func(*unconfirmedMessages)) error {
	if id == "" || !c.keepsUnconfirmed() {
		return nil
	}
	_, err := c.unconfirmedRecords().Update(context.WithoutCancel(ctx), id, func(stored *unconfirmedMessages) (*unconfirmedMessages, time.Time, error) {
		next := cmp.Or(stored, &unconfirmedMessages{})
		change(next)
		switch {
		case len(next.Messages) > 0:
			return next, time.Now().Add(keptUnconfirmed), nil
		case stored == nil:
			return nil, time.Time{}, poppy.ErrUnchanged
		}
		return nil, time.Time{}, nil
	})
	return err
}

// noteSignedOut records a message that goes signed out. unasked means that an AI wrote it.
func (c *Client) noteSignedOut(ctx context.Context, id string, req *Request, unasked bool) error {
	return c.changeUnconfirmed(ctx, id, func(waiting *unconfirmedMessages) {
		if slices.Contains(idsOf(waiting.Messages), req.ID) {
			return
		}
		waiting.MustAsk = len(waiting.Messages) > 0
		switch {
		case !unasked:
		case len(waiting.Messages) == maxUnconfirmed:
			waiting.TooMany = true
		default:
			waiting.Messages = append(waiting.Messages, earlierMessage{req.ID, req.message().content})
		}
	})
}

// dropUnconfirmed follows a yes to these messages, or the Company's refusal to take one.
func (c *Client) dropUnconfirmed(ctx context.Context, id string, messageIDs ...string) {
	if len(messageIDs) == 0 {
		return
	}
	err := c.changeUnconfirmed(ctx, id, func(waiting *unconfirmedMessages) {
		if !waiting.TooMany {
			waiting.Messages = slices.DeleteFunc(waiting.Messages, func(m earlierMessage) bool { return slices.Contains(messageIDs, m.ID) })
		}
	})
	if err != nil {
		hook.Of(c.session).Logger().WarnContext(ctx, "a conversation stays signed out until its next message", "company", c.domain(), "error", err)
	}
}

// noteNeed reports whether the User has to confirm messages before the Company's need
// is met. A lone one that needs only reversible scopes passes, as any such write does.
func (c *Client) noteNeed(ctx context.Context, id string, scopes []string) (ask bool, err error) {
	earlier, err := c.toConfirm(ctx, id)
	if len(earlier) == 0 {
		return false, err
	}
	err = c.changeUnconfirmed(ctx, id, func(waiting *unconfirmedMessages) {
		ask = waiting.MustAsk || !pipeline.Reversible(c.session.Company(), scopes)
		waiting.MustAsk = ask
		if !ask {
			waiting.Messages = nil
		}
	})
	return ask, err
}

// confirmToRead asks about unconfirmed messages where no read can be signed out, as
// in drafts 0.1 and 0.2 once the Session is signed in.
func (c *Conversation) confirmToRead(ctx context.Context) error {
	s := hook.Of(c.client.session)
	if s.View().Tokens == nil {
		return nil
	}
	waiting, err := c.client.unconfirmed(ctx, c.root())
	if len(waiting.Messages) == 0 {
		return err
	}
	stamp, err := s.Stamp(ctx)
	if stamp == "" {
		return err
	}
	return c.sayToGoOn(ctx, "", false)
}
