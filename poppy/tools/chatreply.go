package tools

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
)

// A shownReply is a [conversation.Reply] without the IDs of approvals.
type shownReply struct {
	ConversationID string `json:"conversation_id,omitempty"`
	// ParentID is set in a Direct Conversation, and DirectID in its parent while it is open.
	ParentID string `json:"parent_conversation_id,omitempty"`
	// History is read in parts, so nothing before it may change from one call to the next.
	History   []shownMessage     `json:"history,omitempty"`
	DirectID  string             `json:"direct_conversation_id,omitempty"`
	UserSaid  string             `json:"user_said,omitempty"`
	Messages  []shownMessage     `json:"messages"`
	Approvals []shownApproval    `json:"approvals,omitempty"`
	State     conversation.State `json:"state"`
	// Invitation is the Company's reason for wanting to talk with the User.
	Invitation string `json:"invitation,omitempty"`
	// ClosedDirects and Missed come last, as they are the first to be cut.
	ClosedDirects []shownDirect  `json:"closed_direct_conversations,omitempty"`
	Missed        []shownMessage `json:"read_elsewhere,omitempty"`
}

// A shownDirect is a closed Direct Conversation, with the messages that the model has not had.
type shownDirect struct {
	ID       string         `json:"conversation_id"`
	Messages []shownMessage `json:"messages,omitempty"`
}

type shownMessage struct {
	// Side is set where the messages are of both.
	Side        conversation.Role       `json:"side,omitempty"`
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

func showMessages(messages []*conversation.Message, bothSides bool) []shownMessage {
	shown := []shownMessage{}
	for _, m := range messages {
		one := shownMessage{"", m.Author.Type, m.Author.Name, m.Text, m.Data, m.Links, m.Disclosures, m.Decline}
		if bothSides {
			one.Side = m.Role
		}
		shown = append(shown, one)
	}
	return shown
}

const (
	sendName       = ownPrefix + "send_message"
	readName       = ownPrefix + "read_conversation"
	cutReplyAdvice = "To get it all, call " + readName + " with history. Do not send a message again for this."
	closedAdvice   = "Read it for what the company said last. To start a new one, leave out conversation_id."
	waitAdvice     = "To wait for the answer, call " + readName + " with wait_seconds."
)

// replyOutput completes shown with a reply, and what trouble came along with it. The request
// has been accepted, so none of that makes the call a failure. invitation may be nil.
func replyOutput(shown shownReply, reply *conversation.Reply, trouble error, invitation *Invitation) output {
	shown.Messages, shown.State = []shownMessage{}, reply.State
	if shown.History == nil { // A history has these.
		shown.Messages, shown.Missed = showMessages(reply.Messages, false), showMessages(reply.Missed, true)
	}
	out := output{SignIn: signInIn(trouble), Invitation: invitation, IfCut: cutReplyAdvice}
	var notes []string
	note := func(when bool, text string) {
		if when {
			notes = append(notes, text)
		}
	}
	for _, a := range reply.Approvals {
		shown.Approvals = append(shown.Approvals, shownApproval{a.Summary, a.Outcome, a.Reason})
		if a.Outcome == operations.Pending {
			out.ApprovalID = a.ID
		}
		note(a.Reason == poppy.ReasonDenied, "The user said no to the company's terms. Do not try again unless they ask.")
	}
	// Going on after a sign-in can need a confirmation, which no message holds.
	asked := approvalIn(trouble)
	if asked != nil && asked.Outcome == operations.Pending {
		out.ApprovalID = cmp.Or(out.ApprovalID, asked.ID)
	}
	refused := errors.Is(trouble, conversation.ErrClosed) || asked != nil && asked.Reason == poppy.ReasonDenied
	note(errors.Is(trouble, operations.ErrOutcomeUnknown), inDoubtAdvice)
	switch {
	case reply.Authorization == nil, out.SignIn != nil, out.ApprovalID != "":
	case refused:
		notes = append(notes, "This conversation will not get the user's account. Start a new one only if they ask.")
	default:
		notes = append(notes, "The company needs the user's account, which is not available. Tell the user.")
	}

	switch {
	case invitation != nil && !invitation.Accepted:
		shown.Invitation = invitation.Text
	case reply.Invitation != nil && !reply.State.Closed && shown.DirectID == "":
		shown.Invitation = reply.Invitation.Reason
	}
	standing := whereItStands(shown, reply, invitation)
	note(standing != "", standing)
	note(len(shown.ClosedDirects) > 0, "The user has talked with the company directly, in closed_direct_conversations. "+
		"What was done there stands. Each has a history of its own.")
	note(len(shown.Missed) > 0, "The messages in read_elsewhere were sent or read elsewhere, and you may not have had them.")
	note(reply.Incomplete, "The company has not finished. Read the conversation for the rest, and do not send the message again.")
	note(reply.Gap != nil, "Some earlier messages may be missing.")
	out.Value, out.Note = toJSON(shown), strings.Join(notes, " ")
	return out
}

// whereItStands says who is to speak next, unless that is simply the model.
func whereItStands(shown shownReply, reply *conversation.Reply, invitation *Invitation) string {
	switch state := reply.State; {
	case invitation != nil && invitation.Accepted:
		return "This is a direct conversation: only the user writes in it, through the application. " +
			"Read it again, with wait_seconds, for what follows. The parent takes no message until it is closed."
	case invitation != nil:
		return "The company asks to talk with the user directly. Only they can accept or decline: do not answer for them."
	case state.Closed && shown.ParentID != "":
		return "The direct conversation is closed. Go on in its parent, if there is more to do."
	case state.Closed:
		return "The conversation is closed."
	case shown.DirectID != "":
		return directOpenAdvice
	case reply.Invitation != nil:
		return "The company asks to talk with the user directly. Read the conversation, so that they are asked."
	case state.HandoffPending:
		return "The company is looking for a person. " + waitAdvice
	case state.Responder == conversation.Human && len(reply.Messages)+len(reply.Missed) == 0:
		return "A person is answering, and has said nothing new. " + waitAdvice
	}
	return ""
}

// readStoredReply reads the reply to an approval. Only a read of the conversation acts on what that asks for.
func readStoredReply(resp *operations.Response) output {
	reply, err := conversation.ReadResponse(resp)
	if err != nil {
		reply = &conversation.Reply{Incomplete: true}
	}
	asksMore := reply.Authorization != nil || slices.ContainsFunc(reply.Messages, func(m *conversation.Message) bool { return m.Operation != nil })
	reply.Authorization = nil
	out := replyOutput(shownReply{ConversationID: reply.ConversationID}, reply, nil, nil)
	if asksMore {
		out.Note = strings.TrimSpace(out.Note + " The company needs more from the user. Read the conversation, so that they are asked.")
	}
	return out
}

const directOpenAdvice = "The user is in a direct conversation with the company, and this one takes nothing until that is closed. " +
	"Read that one, by its direct_conversation_id."

// chatError tells a model what to do about a Company's refusal.
func chatError(err error) error {
	e, ok := ofThisCall[*conversation.Error](err)
	if !ok || errors.Is(err, operations.ErrOutcomeUnknown) {
		return err
	}
	refusal := refusalSaying(e.Status, e.Code, e.Description)
	refusal.Company, refusal.Err = e.Company, err
	switch e.Code {
	case conversation.CodeDirectOpen:
		refusal.advice, refusal.Body = directOpenAdvice, toJSON(map[string]string{"direct_conversation_id": e.DirectID})
	case conversation.CodeClosed:
		refusal.advice = "That conversation is closed. " + closedAdvice
	case conversation.CodeNotFound:
		refusal.advice = "The company no longer has that conversation, or it was held in another account than the user is in now. " +
			"To start a new one, leave out conversation_id."
	default:
		return err
	}
	return refusal
}
