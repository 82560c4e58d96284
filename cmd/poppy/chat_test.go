package main

import (
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func TestChatGivesOnlyTheCompanysNewMessages(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	first := d.ok("chat", shop, "kettle")
	d.contains(first.text("messages.0.text"), "Steel kettle")
	id := first.text("conversation_id")
	if next := d.ok("chat", shop, "returns", "--conversation", id).is("conversation_id", id); strings.Contains(next.text("messages"), "Steel kettle") {
		t.Errorf("an old message came again: %v", next.json)
	}
	if author := d.Company.Conversation(id).Received()[0].Author.Type; author != "human" {
		t.Errorf("the person's own words came from %q", author)
	}
	d.Company.Conversation(id).Say("One more thing.")
	d.ok("chat", shop, "--conversation", id).is("messages.0.text", "One more thing.")
	d.ok("chat", shop, "--conversation", id).is("messages", "[]")

	d.contains(d.run("chat", shop, "kettle").exits(0).stdout, "Kettle Shop (AI):\n  Steel kettle")
	if n := len(d.Company.Conversations()); n != 2 {
		t.Errorf("%d conversations, want 2", n)
	}
	d.fails("unknown_conversation", "chat", shop, "hello", "--conversation", "cnv_unknown")
}

func TestChatSendsEachPipedLine(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	last := d.feed("kettle\r\n\r\nreturns\r\n/close", "chat", shop, "--json").exits(0).last().is("state.closed", "true")
	id := last.text("conversation_id")
	if got := d.Company.Conversation(id).Received(); len(got) != 2 || got[1].Text != "returns" {
		t.Errorf("the Company got %v", got)
	}
	d.fails("conversation_closed", "chat", shop, "hello", "--conversation", id)
	d.fails("usage", "chat", shop)
}

func TestChatLeavesSignInAndApprovalToTheirCommands(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	id := d.fails("sign_in_required", "chat", shop, "cancel order 1001").text("conversation_id")
	d.signIn(poppytest.Alice)
	failed := d.fails("approval_required", "chat", shop, "--conversation", id).is("conversation_id", id, "operation.terms.order_id", "1001")
	d.performed("cancelOrder", 0)
	d.ok("approve", failed.text("approval"), "--yes").is("outcome", "sent")
	d.performed("cancelOrder", 1)
}

func TestChatSaysWhenThereIsNoAgent(t *testing.T) {
	t.Parallel()
	publishedFixture(t, &poppytest.Options{Conversations: poppytest.ConversationOptions{Off: true}}).fails("not_offered", "chat", shop, "hello")
}
