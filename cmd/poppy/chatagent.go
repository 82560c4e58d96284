package main

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
)

// An agentChat is a Poppy conversation (§8).
type agentChat struct {
	*app
	session *poppy.Session
	client  *conversation.Client
	conv    *conversation.Conversation
	// state is the last that was shown. deaf means that listening has failed since the last message.
	state conversation.State
	deaf  bool
	// invited is the event of the last invitation that was shown.
	invited string
}

// A chatMessage always has its text.
type chatMessage struct {
	*conversation.Message
	Text string `json:"text"`
}

func chatMessages(messages []*conversation.Message) []chatMessage {
	all := []chatMessage{}
	for _, m := range messages {
		all = append(all, chatMessage{m, m.Text})
	}
	return all
}

func (t *agentChat) id() string {
	if t.conv == nil {
		return ""
	}
	return t.conv.ID()
}

func (t *agentChat) closed() bool { return t.state.Closed }

// chatReader is who this command reads for. An assistant keeps a place of its own.
const chatReader = "chat"

func (t *agentChat) use(conv *conversation.Conversation) {
	conv.ReadAs(chatReader)
	t.conv = conv
}

// resume goes to the conversation's Direct Conversation while that is open, as the parent takes no words (§8.10).
func (t *agentChat) resume(ctx context.Context, id string) error {
	for saved, err := range t.client.List(ctx) {
		if err == nil && saved.ParentID == id {
			id = saved.ID
			break
		}
	}
	conv, err := t.client.Resume(ctx, id)
	if err == nil {
		t.use(conv)
	}
	return err
}

func (t *agentChat) say(ctx context.Context, text string) error {
	t.deaf = false
	return t.turn(ctx, func(ctx context.Context) (*conversation.Reply, error) {
		if t.conv != nil {
			return t.conv.Ask(ctx, conversation.FromUser(text))
		}
		conv, err := t.client.Start(ctx, conversation.FromUser(text))
		if err != nil {
			return nil, err
		}
		t.use(conv)
		return conv.Reply(ctx)
	})
}

func (t *agentChat) catchUp(ctx context.Context) error { return t.turn(ctx, t.conv.Reply) }

func (t *agentChat) command(ctx context.Context, line string) (err error) {
	switch {
	case t.conv == nil:
		return fail(codeUnknownConversation, "there is no conversation yet: say something first, or name one with --conversation")
	case line == "/history":
		return t.printHistory(ctx)
	case line == "/accept", line == "/decline":
		return t.answerInvitation(ctx, line == "/accept")
	case line == "/human":
		err = t.conv.Handoff(ctx)
	default:
		err = t.conv.Close(ctx)
	}
	if err != nil {
		return err
	}
	return t.catchUp(ctx)
}

func (t *agentChat) printHistory(ctx context.Context) error {
	var all []*conversation.Message
	for event, err := range t.conv.History(ctx) {
		if err != nil {
			return unknownConversation(err, t.id())
		}
		if m, ok := event.(*conversation.Message); ok {
			t.printMessage(m)
			all = append(all, m)
		}
	}
	t.console.Emit(object{"conversation_id": t.id(), "state": t.conv.State(), "messages": chatMessages(all)})
	return nil
}

// readLine listens while a person types, since a person at the Company answers in their own time (§8.9).
func (t *agentChat) readLine(ctx context.Context) (string, error) {
	if t.conv == nil || t.deaf || !t.console.Interactive() {
		return t.console.ReadLine(ctx, chatPrompt)
	}
	either, stop := context.WithCancel(ctx)
	defer stop()
	var reply *conversation.Reply
	heard := make(chan error, 1)
	go func() {
		defer stop()
		var err error
		reply, err = t.conv.Await(either)
		heard <- err
	}()
	line, readErr := t.console.ReadLine(either, chatPrompt)
	stop()
	err := <-heard
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	if errors.Is(readErr, context.Canceled) {
		readErr = nil
	}
	if errors.Is(err, context.Canceled) {
		err = nil
		if reply == nil || len(reply.Messages)+len(reply.Missed) == 0 && reply.Invitation == nil {
			return line, readErr
		}
	}
	if err := t.turn(ctx, func(context.Context) (*conversation.Reply, error) { return reply, err }); err != nil {
		t.deaf = true
		t.report(t.describe(err))
	}
	return line, readErr
}

// turn reads a reply and prints it. On a terminal it then meets the Company's
// needs, and reads on.
func (t *agentChat) turn(ctx context.Context, read func(context.Context) (*conversation.Reply, error)) error {
	result := object{}
	var messages, missed []*conversation.Message
	for {
		stop := t.console.Spin("Waiting for " + t.session.Company().Domain)
		reply, err := read(ctx)
		stop()
		if reply != nil {
			t.print(reply)
			t.printWaitingTerms(ctx, reply.Missed)
			messages, missed = append(messages, reply.Messages...), append(missed, reply.Missed...)
			result = object{"conversation_id": t.id(), "state": reply.State, "messages": chatMessages(messages)}
			if len(missed) > 0 {
				result["missed"] = chatMessages(missed)
			}
			if invitation := t.conv.Saved().Invitation; invitation != nil {
				result["invitation"] = invitation.Reason
			}
		}
		if err == nil {
			t.console.Emit(result)
			return t.offerInvitation(ctx)
		}
		held := isA[*poppy.ApprovalRequiredError](err)
		if err = t.askFor(ctx, reply, err); err != nil {
			if need, ok := errors.AsType[*poppy.SignInRequiredError](err); ok && reply != nil && t.describe(err).code == codeSignInRequired {
				return t.signInThen(need, "go on with the conversation, without saying it again").with(result)
			}
			return t.describe(unknownConversation(err, t.id())).with(result)
		}
		if reply != nil || held { // Otherwise the message was refused, and is sent again.
			read = t.conv.Reply
		}
	}
}

// askFor returns nil if the person at the terminal has given what need asks for.
func (t *agentChat) askFor(ctx context.Context, reply *conversation.Reply, need error) error {
	if !t.console.Interactive() || t.describe(need).code == codeOutcomeUnknown {
		return need
	}
	if e, ok := errors.AsType[*poppy.ApprovalRequiredError](need); ok && t.conv != nil {
		t.console.DiscardTyped(ctx)
		return t.decide(ctx, t.session.User(), e.Approval).Err
	}
	e, ok := errors.AsType[*poppy.SignInRequiredError](need)
	if !ok {
		return need
	}
	if err := t.offerSignIn(ctx, t.session, e); err != nil || reply == nil || reply.Authorization == nil {
		return err
	}
	err := t.conv.Authorize(ctx, reply.Authorization)
	if confirmation, ok := errors.AsType[*poppy.ApprovalRequiredError](err); ok { // for what an assistant wrote signed out
		t.console.DiscardTyped(ctx)
		return t.decide(ctx, t.session.User(), confirmation.Approval).Err
	}
	return err
}

func (t *agentChat) print(reply *conversation.Reply) {
	if reply.Gap != nil {
		t.warnf("some of the conversation may be missing: %s", reply.Gap.Reason)
	}
	for _, m := range slices.Concat(reply.Missed, reply.Messages) {
		t.printMessage(m)
	}
	switch now := reply.State; {
	case now.Closed && t.conv.ParentID() != "":
		t.console.Printf("%s\n", console.Faint("The direct conversation is closed. "+t.howToGoOn(t.session.Company().Domain, t.conv.ParentID())))
	case now.Closed:
		t.console.Printf("%s\n", console.Faint("The conversation is closed."))
	case now.HandoffPending && !t.state.HandoffPending:
		t.console.Printf("%s\n", console.Faint("The Company is looking for a person."))
	case now.Responder == conversation.Human && t.state.Responder != conversation.Human:
		t.console.Printf("%s\n", console.Faint("A person is answering."))
	}
	t.state = reply.State
}

// printWaitingTerms says how to answer the terms that an assistant read first.
func (t *agentChat) printWaitingTerms(ctx context.Context, missed []*conversation.Message) {
	for _, m := range missed {
		if m.ApprovalID == "" {
			continue
		}
		if a, err := t.session.User().Approval(ctx, m.ApprovalID); err == nil && a.Outcome == operations.Pending {
			t.console.Printf("%s\n", console.Faint("Terms wait for your answer: "+t.suggest("approve", a.ID)))
		}
	}
}

func (t *agentChat) printMessage(m *conversation.Message) {
	human := m.Author.Type == conversation.Human
	speaker := cmp.Or(m.Author.Name, t.session.Company().Name) + " (AI)"
	switch {
	case m.Role == conversation.RoleUser && human:
		speaker = "You"
	case m.Role == conversation.RoleUser:
		speaker = "Your assistant"
	case human:
		speaker = cmp.Or(m.Author.Name, t.session.Company().Name) + " (a person)"
	}
	if text := m.String(); text != "" {
		t.printSpeech(speaker, text)
	}
}
