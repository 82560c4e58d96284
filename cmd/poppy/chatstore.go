package main

import (
	"cmp"
	"context"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/ucp"
)

// A storeChat is UCP's Ask, at a Company that has no other agent (UCP §5). The
// store speaks only when asked.
type storeChat struct {
	*app
	company      *discovery.Company
	store        *ucp.Client
	conversation string
}

// storeState never changes: a store has no person to hand off to, and closes nothing.
var storeState = conversation.State{Responder: conversation.AI}

func (t *storeChat) id() string   { return t.conversation }
func (t *storeChat) closed() bool { return false }

func (t *storeChat) catchUp(context.Context) error {
	t.console.Emit(object{"conversation_id": t.conversation, "state": storeState, "messages": []object{}})
	return nil
}

func (t *storeChat) command(_ context.Context, line string) error {
	return fail(codeNotOffered, "%s only answers questions, and has no %s", t.company.Domain, line)
}

func (t *storeChat) readLine(ctx context.Context) (string, error) {
	return t.console.ReadLine(ctx, chatPrompt)
}

func (t *storeChat) say(ctx context.Context, text string) error {
	req := ucp.AskRequest{Query: text}
	if t.conversation != "" {
		req.Conversation = &ucp.Conversation{ID: t.conversation}
	}
	stop := t.console.Spin("Waiting for " + t.company.Domain)
	answer, err := t.store.Ask(ctx, req)
	stop()
	if err != nil {
		return unknownConversation(err, t.conversation)
	}
	if answer.Conversation != nil {
		t.conversation = answer.Conversation.ID
	}
	said := cmp.Or(answer.Answer.Plain, answer.Answer.Markdown, answer.Answer.HTML)
	shown := said
	for _, link := range answer.Links {
		shown += "\n" + cmp.Or(link.Title, link.Type) + ": " + link.URL
	}
	for _, notice := range answer.Messages {
		shown += "\n" + notice.Content
	}
	t.printSpeech(t.company.Name+" (AI)", shown)
	t.console.Emit(object{
		"conversation_id": t.conversation,
		"state":           storeState,
		"messages":        []object{{"text": said, "links": orEmpty(answer.Links), "notices": orEmpty(answer.Messages)}},
	})
	return nil
}
