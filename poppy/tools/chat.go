package tools

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
)

const conversationIDProperty = `"conversation_id":{"type":"string","minLength":1}`

var chatTools = []*ownTool{{
	// A Company Agent can act on a message, so one counts as a write that cannot be undone.
	id: "send_message", channel: poppy.ChannelConversation, hints: final, run: with(sendMessage), question: messageQuestion,
	description: "Chat with the company's own agent: send a message, as the user's assistant, and get the reply. " +
		"Use it for questions, support and whatever has no other tool. Never include a password or a code.",
	schema: objectSchema(`"text":{"type":"string","minLength":1},`+
		`"conversation_id":{"type":"string","description":"From an earlier result, to continue. Leave it out to start a conversation."}`, "text"),
}, {
	id: "read_conversation", channel: poppy.ChannelConversation, hints: Hints{ReadOnly: true}, run: with(readConversation),
	description: "Get what the company has said in a conversation since you last heard, as after a sign-in. It can wait for a reply, or give the history.",
	schema: objectSchema(conversationIDProperty+`,"wait_seconds":{"type":"integer","minimum":0,"description":"How long to wait if nothing is new, up to 30."},`+
		`"history":{"type":"boolean","description":"Get all messages of both sides."},"offset":{"type":"integer","minimum":0}`, "conversation_id"),
}, {
	// Neither of these has a model's words in it, so neither waits for the User.
	id: "ask_for_person", channel: poppy.ChannelConversation, hints: Hints{Idempotent: true}, run: with(askForPerson),
	description: "Ask for a human: talk or speak to a real person, a live agent, a representative or customer service staff. It can withdraw that too.",
	schema: objectSchema(`"conversation_id":{"type":"string","description":"Leave it out to start a conversation."},` +
		`"withdraw":{"type":"boolean","description":"No person is needed any more."}`),
}, {
	id: "close_conversation", channel: poppy.ChannelConversation, hints: Hints{Idempotent: true}, run: with(closeConversation),
	description: "End a conversation that is finished. What was done in it stands.",
	schema:      objectSchema(conversationIDProperty, "conversation_id"),
}}

func (s *Set) chatTools() []*ownTool {
	if _, err := conversation.New(s.session, nil); err != nil {
		return nil
	}
	return chatTools
}

type chatArguments struct {
	Text           string  `json:"text"`
	ConversationID string  `json:"conversation_id"`
	WaitSeconds    float64 `json:"wait_seconds"`
	History        bool    `json:"history"`
	Offset         int     `json:"offset"`
	Withdraw       bool    `json:"withdraw"`
}

func (a chatArguments) wait() time.Duration {
	return time.Duration(min(a.WaitSeconds, longestWait.Seconds()) * float64(time.Second))
}

// messageQuestion makes the confirmation say what package conversation's own would.
func messageQuestion(ctx context.Context, s *Set, call *ownCall, p *poppy.Proposal) error {
	var args chatArguments
	if err := json.Unmarshal(call.Arguments, &args); err != nil {
		return err
	}
	c, err := s.openChat(ctx, args.ConversationID)
	if err != nil {
		return err
	}
	if err := c.checkTakesMessage(ctx); err != nil {
		return err
	}
	q, err := hook.Of(c.client).Question(ctx, args.ConversationID, conversation.FromAgent(args.Text))
	p.Identity, p.Summary = q.Identity, q.Warning
	if len(q.Earlier) > 0 {
		call.Earlier = toJSON(q.Earlier)
	}
	return err
}

// errUsersOwn keeps a model's words out of a Direct Conversation (§8.10).
var errUsersOwn = outcome.NotPerformed(badArgument("/conversation_id", "is a direct conversation, in which only the user writes: read it, so that they are asked"))

// checkTakesMessage spares the User a question about a message that is known to be refused.
func (c *chat) checkTakesMessage(ctx context.Context) error {
	switch {
	case c.conv == nil:
		return nil
	case c.conv.ParentID() != "":
		return errUsersOwn
	case c.conv.State().Closed:
		return outcome.NotPerformed(advisedError{conversation.ErrClosed, "Nothing was sent: that conversation is closed. " + closedAdvice})
	case c.openDirect(ctx) != "":
		return outcome.NotPerformed(advisedError{conversation.ErrDirectOpen, "Nothing was sent: the user is in a direct conversation with the company, " +
			"and this one takes nothing until that is closed. Read this one, to see where that stands."})
	}
	return nil
}

func sendMessage(ctx context.Context, s *Set, args chatArguments) (output, error) {
	c, err := s.openChat(ctx, args.ConversationID)
	if err != nil {
		return output{}, err
	}
	if call, ok := ctx.Value(confirmedKey{}).(ownCall); ok {
		hook.Of(c.client).Confirmed(call.Earlier)
	}
	// Even a quotation of the User is the agent's message once a model has written it (§8.8).
	message := conversation.FromAgent(args.Text)
	switch {
	case c.conv == nil:
		c.conv, err = c.client.Start(ctx, message)
	case c.conv.ParentID() != "":
		err = errUsersOwn
	default:
		_, err = c.conv.Send(ctx, message)
	}
	if err != nil {
		return output{}, chatError(err)
	}
	c.use(c.conv)
	return c.report(ctx, "", 0), nil
}

func readConversation(ctx context.Context, s *Set, args chatArguments) (output, error) {
	c, err := s.openChat(ctx, args.ConversationID)
	if err != nil {
		return output{}, err
	}
	c.wantsHistory = args.History
	reply, trouble := c.read(ctx, args.wait())
	if trouble != nil && len(reply.Messages)+len(reply.Missed) == 0 && reply.Authorization == nil && !errors.Is(trouble, conversation.ErrStillWorking) {
		return output{}, chatError(trouble)
	}
	if !args.History {
		return c.output(ctx, shownReply{}, reply, trouble), nil
	}
	messages, partial, err := c.history(ctx)
	if err != nil {
		//nolint:nilerr // The reply has been read, and would be lost with a failure.
		return c.output(ctx, shownReply{}, reply, trouble).withLead("The history cannot be read now."), nil
	}
	if partial {
		reply.Gap = &conversation.Gap{}
	}
	out := c.output(ctx, shownReply{History: showMessages(messages, true)}, reply, trouble)
	out.Offset = &args.Offset
	return out, nil
}

func askForPerson(ctx context.Context, s *Set, args chatArguments) (output, error) {
	if args.Withdraw && args.ConversationID == "" {
		return output{}, outcome.NotPerformed(badArgument("/conversation_id", "is required to withdraw"))
	}
	c, err := s.openChat(ctx, args.ConversationID)
	if err != nil {
		return output{}, err
	}
	if args.Withdraw {
		if err := c.conv.CancelHandoff(ctx); err != nil {
			return output{}, chatError(err)
		}
		return c.report(ctx, "The request for a person is withdrawn. One may join all the same.", 0), nil
	}
	if c.conv == nil {
		conv, err := hook.Of(c.client).StartForPerson(ctx)
		if err != nil {
			return output{}, chatError(err)
		}
		c.use(conv)
	}
	if err := c.conv.Handoff(ctx); err != nil {
		return output{}, chatError(err)
	}
	reply, trouble := c.reply(ctx)
	out := c.output(ctx, shownReply{}, reply, trouble).withLead("A person has been asked for.")
	if state := reply.State; !reply.Incomplete && !state.HandoffPending && state.Responder != conversation.Human && !state.Closed {
		out.Note += " No one has joined, and the company is not looking for anyone now. Tell the user what it says."
	}
	return out, nil
}

func closeConversation(ctx context.Context, s *Set, args chatArguments) (output, error) {
	c, err := s.openChat(ctx, args.ConversationID)
	if err != nil {
		return output{}, err
	}
	return c.close(ctx, "")
}
