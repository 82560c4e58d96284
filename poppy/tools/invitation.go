package tools

import (
	"context"
	"errors"

	"github.com/poppygo/poppy-go/internal/lifecycle/parked"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/poppy/conversation"
)

// An Invitation is a Company's wish to talk with the User directly (§8.10), or the
// Direct Conversation that came of it. Only the User answers it: no tool does. It is a
// plain value, which a [Set] of the same User and Company takes on any instance.
type Invitation struct {
	// Company is the Company's domain.
	Company string `json:"company"`
	// ConversationID is the Direct Conversation's, once Accepted is set.
	ConversationID string `json:"conversation_id"`
	// EventID names the invitation until then.
	EventID  string `json:"event_id,omitempty"`
	Accepted bool   `json:"accepted,omitempty"`
	// Text is the Company's, in plain text, to show to the User. It is the reason, and once
	// Accepted is set all that the Company has said since the User last spoke, which may be nothing.
	Text string `json:"text"`
}

// Accept passes on the User's yes to an invitation, and waits a short while for the
// Company to speak. The Result is for the model, and its Invitation is Accepted: show
// the User its Text, and give their answer to [Set.Relay].
func (s *Set) Accept(ctx context.Context, invitation *Invitation) *Result {
	return s.answer(ctx, invitation, func(ctx context.Context, c *chat) (output, error) {
		switch {
		case invitation.Accepted && invitation.Text == "":
			return c.report(ctx, "", longestWait), nil
		case invitation.Accepted:
			return c.report(ctx, "", 0), nil
		}
		direct, err := c.conv.Accept(ctx, invitation.event())
		if err != nil {
			return output{}, chatError(err)
		}
		c.use(direct)
		return c.report(ctx, "The user has accepted the invitation.", longestWait), nil
	})
}

// Relay sends words as the User's own, in the Direct Conversation of an accepted
// invitation. They must be exactly what the User wrote, and never a model's (§8.8).
func (s *Set) Relay(ctx context.Context, invitation *Invitation, words string) *Result {
	return s.answer(ctx, invitation, func(ctx context.Context, c *chat) (output, error) {
		if c.conv.ParentID() == "" {
			return output{}, outcome.NotPerformed(applicationError{errors.New("the invitation is not one that Accept returned")})
		}
		if _, err := c.conv.Send(ctx, conversation.FromUser(words)); err != nil {
			return output{}, chatError(err)
		}
		c.userSaid = words
		return c.report(ctx, "The user has written to the company.", longestWait), nil
	})
}

// Decline passes on the User's no to an invitation. If they had accepted it, it closes
// the Direct Conversation. Either way the model can then go on.
func (s *Set) Decline(ctx context.Context, invitation *Invitation) *Result {
	return s.answer(ctx, invitation, func(ctx context.Context, c *chat) (output, error) {
		if invitation.Accepted {
			return c.close(ctx, "The user has ended the direct conversation.")
		}
		if open := c.conv.Saved().Invitation; open == nil || open.EventID != invitation.EventID {
			return c.report(ctx, "That invitation no longer waits for an answer.", 0), nil
		}
		if err := c.conv.Decline(ctx, invitation.event()); err != nil {
			return output{}, chatError(err)
		}
		return c.report(ctx, "The user has declined the invitation, and the company has been told.", 0), nil
	})
}

func (i *Invitation) event() *conversation.Invitation {
	return &conversation.Invitation{Recorded: conversation.Recorded{EventID: i.EventID}}
}

func (s *Set) answer(ctx context.Context, invitation *Invitation, act func(context.Context, *chat) (output, error)) *Result {
	return s.parking(ctx, parked.NewID(), nil, func(ctx context.Context) (output, error) {
		if invitation == nil || invitation.ConversationID == "" || invitation.Company != s.domain() {
			return output{}, outcome.NotPerformed(applicationError{errors.New("there is no invitation from " + s.domain() + " to answer")})
		}
		c, err := s.openChat(ctx, invitation.ConversationID)
		if err != nil {
			return output{}, err
		}
		return act(ctx, c)
	})
}

// invitation returns what the User has to answer in the conversation, or nil.
func (c *chat) invitation(ctx context.Context) *Invitation {
	saved := c.conv.Saved()
	switch {
	case saved.State.Closed:
		return nil
	case saved.ParentID != "":
		return &Invitation{Company: saved.Company, ConversationID: saved.ID, Accepted: true, Text: c.unanswered(ctx)}
	case saved.Invitation != nil:
		return &Invitation{Company: saved.Company, ConversationID: saved.ID, EventID: saved.Invitation.EventID, Text: saved.Invitation.Reason}
	}
	return nil
}

// unanswered returns what the Company has said since the User last spoke, with who said
// it (§8.8). That the model has read it does not mean that the User has.
func (c *chat) unanswered(ctx context.Context) (text string) {
	messages, _, err := c.history(ctx)
	if err != nil {
		return "" // The next read tries again.
	}
	for _, m := range messages {
		switch {
		case m.Role == conversation.RoleUser && m.Author.Type == conversation.Human:
			text = ""
		case m.Role == conversation.RoleCompany:
			text += attributed(m)
		}
	}
	return text
}
