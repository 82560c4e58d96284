package tools

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
)

const (
	// chatTime bounds a call's waits in all, since many MCP hosts give a call a minute.
	chatTime          = 45 * time.Second
	longestWait       = 30 * time.Second
	shortestReplyTime = 5 * time.Second
	maxHistoryBytes   = 1 << 20

	conversationIDProperty = `"conversation_id":{"type":"string","minLength":1}`
)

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
	if c.conv != nil && c.conv.ParentID() != "" {
		return errUsersOwn
	}
	q, err := hook.Of(c.client).Question(ctx, args.ConversationID, conversation.FromAgent(args.Text))
	p.Identity, p.Summary = q.Identity, q.Warning
	if len(q.Earlier) > 0 {
		call.Earlier = toJSON(q.Earlier)
	}
	return err
}

// A chat is one call's use of a conversation.
type chat struct {
	client *conversation.Client
	conv   *conversation.Conversation
	// reader is who the replies are for, and deadline when the call should end.
	reader   string
	deadline time.Time
	// userSaid is what the call has relayed.
	userSaid string
}

// openChat resumes the conversation with an ID, unless that is empty.
func (s *Set) openChat(ctx context.Context, id string) (*chat, error) {
	client, err := conversation.New(s.session, nil)
	if err != nil {
		return nil, outcome.NotPerformed(err)
	}
	c := &chat{client: client, reader: "tools " + hook.Of(s.session).Origin(), deadline: time.Now().Add(chatTime)}
	if id == "" {
		return c, nil
	}
	conv, err := client.Resume(ctx, id)
	if errors.Is(err, poppy.ErrNotFound) {
		err = errors.Join(err, badArgument("/conversation_id", "is none of the user's: "+errandsName+" lists those that are open"))
	}
	if err != nil {
		return nil, outcome.NotPerformed(err)
	}
	c.use(conv)
	return c, nil
}

func (c *chat) use(conv *conversation.Conversation) {
	conv.ReadAs(c.reader)
	c.conv = conv
}

func (c *chat) reply(ctx context.Context) (*conversation.Reply, error) {
	hook.Of(c.client).LimitReplies(max(time.Until(c.deadline), shortestReplyTime))
	return c.conv.Reply(ctx)
}

// read returns the reply. If that has nothing to tell, it waits for more.
func (c *chat) read(ctx context.Context, wait time.Duration) (*conversation.Reply, error) {
	reply, err := c.reply(ctx)
	if wait <= 0 || err != nil || len(reply.Messages)+len(reply.Missed) > 0 || reply.Invitation != nil || reply.Gap != nil || reply.State.Closed {
		return reply, err
	}
	hook.Of(c.client).WaitForNews(ctx, c.conv, min(wait, time.Until(c.deadline)-shortestReplyTime))
	return c.reply(ctx)
}

// report returns what follows a request that the Company has accepted. lead says what that was.
func (c *chat) report(ctx context.Context, lead string, wait time.Duration) output {
	reply, trouble := c.read(ctx, wait)
	out := c.output(ctx, shownReply{}, reply, trouble)
	out.Note = strings.TrimSpace(lead + " " + out.Note)
	return out
}

func (c *chat) output(ctx context.Context, shown shownReply, reply *conversation.Reply, trouble error) output {
	shown.ConversationID, shown.ParentID, shown.UserSaid = c.conv.ID(), c.conv.ParentID(), c.userSaid
	for saved, err := range c.client.List(ctx) {
		if err == nil && saved.ParentID == c.conv.ID() {
			shown.DirectID = saved.ID
		}
	}
	return replyOutput(shown, reply, trouble, c.invitation(ctx))
}

// history returns the latest messages that the Company keeps, and whether there were more.
func (c *chat) history(ctx context.Context) (messages []*conversation.Message, partial bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, max(time.Until(c.deadline), shortestReplyTime))
	defer cancel()
	size := 0
	for event, err := range c.conv.History(ctx) {
		if err != nil {
			return nil, false, err
		}
		switch e := event.(type) {
		case *conversation.Gap:
			partial = true
		case *conversation.Message:
			messages, size = append(messages, e), size+historySize(e)
			for size > maxHistoryBytes && len(messages) > 1 {
				messages, size, partial = messages[1:], size-historySize(messages[0]), true
			}
		}
	}
	return messages, partial, nil
}

func historySize(m *conversation.Message) int { return 256 + len(m.String()) + len(m.Data) }

// close lets the Company finish first, as it may drop what it has not acted on (§8.12). The
// reply is read afterwards, so that nothing in it is put to the User or taken up again.
func (c *chat) close(ctx context.Context, lead string) (output, error) {
	hook.Of(c.client).WaitForReply(ctx, c.conv, longestWait)
	if err := c.conv.Close(ctx); err != nil {
		return output{}, chatError(err)
	}
	reply, _ := c.reply(ctx) // It is closed, whatever becomes of this read.
	last := &conversation.Reply{Messages: reply.Messages, Missed: reply.Missed, Gap: reply.Gap, State: c.conv.State()}
	out := c.output(ctx, shownReply{}, last, nil)
	out.Note = strings.TrimSpace(lead + " " + out.Note)
	return out, nil
}

// errUsersOwn keeps a model's words out of a Direct Conversation (§8.10).
var errUsersOwn = outcome.NotPerformed(badArgument("/conversation_id", "is a direct conversation, in which only the user writes: read it, so that they are asked"))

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
	reply, trouble := c.read(ctx, args.wait())
	if trouble != nil && len(reply.Messages)+len(reply.Missed) == 0 && reply.Authorization == nil && !errors.Is(trouble, conversation.ErrStillWorking) {
		return output{}, chatError(trouble)
	}
	if !args.History {
		return c.output(ctx, shownReply{}, reply, trouble), nil
	}
	messages, partial, err := c.history(ctx)
	if err != nil {
		out := c.output(ctx, shownReply{}, reply, trouble)
		out.Note = strings.TrimSpace("The history cannot be read now. " + out.Note)
		return out, nil //nolint:nilerr // The reply has been read, and would be lost with a failure.
	}
	// The history has these, and its text must not shift from one part to the next.
	reply.Messages, reply.Missed = nil, nil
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
	out := c.report(ctx, "A person has been asked for.", 0)
	if state := c.conv.State(); !state.HandoffPending && state.Responder != conversation.Human && !state.Closed {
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
