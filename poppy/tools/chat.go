package tools

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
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
	description: "Get what the company has said in a conversation since you last heard, as after a sign-in or a slow reply.",
	schema:      objectSchema(`"conversation_id":{"type":"string","minLength":1}`, "conversation_id"),
}}

func (s *Set) chatTools() []*ownTool {
	if _, err := conversation.New(s.session, nil); err != nil {
		return nil
	}
	return chatTools
}

type chatArguments struct {
	Text           string `json:"text"`
	ConversationID string `json:"conversation_id"`
}

// messageQuestion makes the confirmation say what package conversation's own would.
func messageQuestion(ctx context.Context, s *Set, call *ownCall, p *poppy.Proposal) error {
	var args chatArguments
	if err := json.Unmarshal(call.Arguments, &args); err != nil {
		return err
	}
	client, err := conversation.New(s.session, nil)
	if err != nil {
		return err
	}
	q, err := hook.Of(client).Question(ctx, args.ConversationID, conversation.FromAgent(args.Text))
	p.Identity, p.Summary = q.Identity, q.Warning
	if len(q.Earlier) > 0 {
		call.Earlier = toJSON(q.Earlier)
	}
	return err
}

func sendMessage(ctx context.Context, s *Set, args chatArguments) (output, error) {
	client, err := conversation.New(s.session, nil)
	if err != nil {
		return output{}, outcome.NotPerformed(err)
	}
	if call, ok := ctx.Value(confirmedKey{}).(ownCall); ok {
		hook.Of(client).Confirmed(call.Earlier)
	}
	// Even a quotation of the User is the agent's message once a model has written it (§8.8).
	message := conversation.FromAgent(args.Text)
	var conv *conversation.Conversation
	var reply *conversation.Reply
	if args.ConversationID == "" {
		conv, reply, err = client.Ask(ctx, message)
	} else if conv, err = client.Resume(ctx, args.ConversationID); err == nil {
		reply, err = conv.Ask(ctx, message)
	} else {
		err = outcome.NotPerformed(err)
	}
	if reply == nil {
		return output{}, err
	}
	return replyOutput(conv.ID(), reply, err), nil
}

func readConversation(ctx context.Context, s *Set, args chatArguments) (output, error) {
	client, err := conversation.New(s.session, nil)
	if err != nil {
		return output{}, err
	}
	conv, err := client.Resume(ctx, args.ConversationID)
	if err != nil {
		return output{}, err
	}
	reply, err := conv.Reply(ctx)
	if reply == nil || err != nil && len(reply.Messages) == 0 && reply.Authorization == nil {
		return output{}, err
	}
	return replyOutput(conv.ID(), reply, err), nil
}

// A shownReply is a [conversation.Reply] without the IDs of approvals.
type shownReply struct {
	ConversationID string             `json:"conversation_id,omitempty"`
	Messages       []shownMessage     `json:"messages"`
	Approvals      []shownApproval    `json:"approvals,omitempty"`
	State          conversation.State `json:"state"`
	// Invitation is the Company's reason for wanting to talk with the User.
	Invitation string `json:"invitation,omitempty"`
}

type shownMessage struct {
	Author      conversation.AuthorType `json:"author"`
	Name        string                  `json:"name,omitempty"`
	Text        string                  `json:"text,omitempty"`
	Data        json.RawMessage         `json:"data,omitempty"`
	Links       []conversation.Link     `json:"links,omitempty"`
	Disclosures []string                `json:"disclosures,omitempty"`
	Decline     *operations.Decline     `json:"decline,omitempty"`
}

type shownApproval struct {
	Summary string             `json:"summary,omitempty"`
	Outcome operations.Outcome `json:"outcome"`
	Reason  poppy.Reason       `json:"reason,omitempty"`
}

// replyOutput reports a reply, and what trouble came along with it. The message
// has been accepted, so none of that makes the call a failure.
func replyOutput(id string, reply *conversation.Reply, trouble error) output {
	shown := shownReply{ConversationID: id, Messages: []shownMessage{}, State: reply.State}
	for _, m := range reply.Messages {
		shown.Messages = append(shown.Messages, shownMessage{m.Author.Type, m.Author.Name, m.Text, m.Data, m.Links, m.Disclosures, m.Decline})
	}
	out := output{SignIn: signInIn(trouble)}
	note := func(when bool, text string) {
		if when {
			out.Note += text + " "
		}
	}
	for _, a := range reply.Approvals {
		shown.Approvals = append(shown.Approvals, shownApproval{a.Summary, a.Outcome, a.Reason})
		if a.Outcome == operations.Pending {
			out.ApprovalID = a.ID
		}
		note(a.Reason == poppy.ReasonDenied, "The user said no to the company's terms. Do not try again unless they ask.")
	}
	if reply.Invitation != nil {
		shown.Invitation = reply.Invitation.Reason
	}
	note(errors.Is(trouble, operations.ErrOutcomeUnknown), inDoubtAdvice)
	note(reply.Authorization != nil && out.SignIn == nil, "The company needs the user's account, which is not available. Tell the user.")
	note(reply.Invitation != nil, "The company asks to talk with the user directly, which you cannot accept for them. Tell the user.")
	note(reply.Incomplete, "The company has not finished. Read the conversation for the rest, and do not send the message again.")
	note(reply.Gap != nil, "Some earlier messages may be missing.")
	out.Value = toJSON(shown)
	return out
}
