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

func TestChat_GoesOnAfterSignIn(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, &poppytest.Options{Conversations: poppytest.ConversationOptions{WaitsAfterSignIn: true}})
	failed := d.fails("sign_in_required", "chat", shop, "where is my order")
	d.contains(failed.text("message"), "without saying it again")
	byChat, byCall := failed.text("conversation_id"), d.fails("sign_in_required", "chat", shop, "my orders").text("conversation_id")
	d.signIn(poppytest.Alice)
	d.contains(d.ok("chat", shop, "--conversation", byChat).text("messages"), "Order 1001 is open.")
	d.contains(d.ok("call", shop, "poppy_read_conversation", `{"conversation_id":"`+byCall+`"}`).text("result.messages"), "Order 1001 is open.")
	d.contains(d.ok("chat", shop, "--conversation", byCall).is("messages", "[]").text("missed"), "Order 1001 is open.")
	for _, v := range d.Company.Conversations() {
		if got := v.Received(); len(got) != 2 {
			t.Errorf("the Company got %+v", got)
		}
	}
}

func TestChat_AnswersAnEarlierInvitation(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, &poppytest.Options{NoOperations: true, Conversations: poppytest.ConversationOptions{InsistsOnDirect: true}})
	d.signIn(poppytest.Alice)
	id := d.ok("chat", shop, "cancel order 1001").text("conversation_id")
	d.ok("status").is("conversations.0.conversation_id", id, "conversations.0.state", "invites you")
	d.ok("call", shop, "poppy_read_conversation", `{"conversation_id":"`+id+`"}`).is("invitation.conversation_id", id)
	d.contains(d.feed("/decline", "chat", shop, "--conversation", id).exits(0).stdout, "own confirmation", "/accept")
	d.fails("usage", "chat", shop, "/accept", "--conversation", id)

	d.ok("chat", shop, "cancel order 1001", "--conversation", id)
	d.contains(d.ok("chat", shop, "/accept", "--conversation", id).text("messages"), "Say yes")
	direct := d.ok("chat", shop, "yes", "--conversation", id).text("conversation_id")
	d.performed("cancelOrder", 1)
	if got := d.Company.Conversation(direct).Received(); direct == id || len(got) != 1 || got[0].Author.Type != "human" {
		t.Errorf("the Direct Conversation got %+v", got)
	}
	d.contains(d.feed("/history\n/close", "chat", shop, "--conversation", id).exits(0).stdout, "You:\n  yes", "--conversation "+id)
}

func TestStatus_ListsOpenCarts(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, &poppytest.Options{UCP: poppytest.UCPOptions{On: true}})
	d.ok("call", shop, "poppy_create_cart", `{"line_items":[{"variant_id":"gid://shop/ProductVariant/tea-green","quantity":2}]}`)
	listed := d.ok("status")
	d.contains(listed.text("carts_and_checkouts.0.contents"), "2 × ", "total")
	d.contains(d.run("status").exits(0).stdout, "poppy_get_cart", listed.text("carts_and_checkouts.0.cart_id"))
	d.ok("call", shop, "poppy_cancel_cart", `{"cart_id":"`+listed.text("carts_and_checkouts.0.cart_id")+`"}`)
	d.ok("status").is("carts_and_checkouts", "[]")
}

func TestChat_NamesTermsThatWereReadElsewhere(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	d.signIn(poppytest.Alice)
	d.run("call", shop, "poppy_send_message", `{"text":"Please cancel order 1001."}`)
	id := d.ok("approvals").text("approvals.0.id")
	d.contains(d.feed("", "chat", shop, "--conversation", d.Company.Conversations()[0].ID()).exits(0).stdout, "poppy approve "+id)
}
