package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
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
}

// A chatMessage always has its text.
type chatMessage struct {
	*conversation.Message
	Text string `json:"text"`
}

func (t *agentChat) id() string {
	if t.conv == nil {
		return ""
	}
	return t.conv.ID()
}

func (t *agentChat) closed() bool { return t.state.Closed }

func (t *agentChat) say(ctx context.Context, text string) error {
	t.deaf = false
	return t.turn(ctx, func(ctx context.Context) (reply *conversation.Reply, err error) {
		if t.conv != nil {
			return t.conv.Ask(ctx, conversation.FromUser(text))
		}
		t.conv, reply, err = t.client.Ask(ctx, conversation.FromUser(text))
		return reply, err
	})
}

func (t *agentChat) catchUp(ctx context.Context) error { return t.turn(ctx, t.conv.Reply) }

func (t *agentChat) command(ctx context.Context, line string) (known bool, err error) {
	switch {
	case line != "/human" && line != "/close":
		return false, nil
	case t.conv == nil:
		err = fail(codeUnknownConversation, "there is no conversation yet: say something first")
	case line == "/human":
		err = t.conv.Handoff(ctx)
	default:
		err = t.conv.Close(ctx)
	}
	if err != nil {
		return true, err
	}
	return true, t.catchUp(ctx)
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
		if reply == nil || len(reply.Messages) == 0 {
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
	messages := []chatMessage{}
	for {
		stop := t.console.Spin("Waiting for " + t.session.Company().Domain)
		reply, err := read(ctx)
		stop()
		if reply != nil {
			t.print(reply)
			for _, m := range reply.Messages {
				messages = append(messages, chatMessage{m, m.Text})
			}
			result = object{"conversation_id": t.id(), "state": reply.State, "messages": messages}
		}
		if err == nil {
			t.console.Emit(result)
			return nil
		}
		held := isA[*poppy.ApprovalRequiredError](err)
		if err = t.askFor(ctx, reply, err); err != nil {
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
	for _, m := range reply.Messages {
		speaker := cmp.Or(m.Author.Name, t.session.Company().Name) + " (AI)"
		if m.Author.Type == conversation.Human {
			speaker = cmp.Or(m.Author.Name, t.session.Company().Name) + " (a person)"
		}
		if text := m.String(); text != "" {
			t.printSpeech(speaker, text)
		}
	}
	if reply.Invitation != nil {
		t.console.Printf("%s\n%s\n", console.Faint("The Company would like to hear from you yourself. Your words here are sent as your own."),
			console.Indent(reply.Invitation.Reason))
	}
	switch now := reply.State; {
	case now.Closed:
		t.console.Printf("%s\n", console.Faint("The conversation is closed."))
	case now.HandoffPending && !t.state.HandoffPending:
		t.console.Printf("%s\n", console.Faint("The Company is looking for a person."))
	case now.Responder == conversation.Human && t.state.Responder != conversation.Human:
		t.console.Printf("%s\n", console.Faint("A person is answering."))
	}
	t.state = reply.State
}
