package tools_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/poppygo/poppy-go/poppy/ucp"
)

func inFakeTime(t *testing.T, opts poppytest.Options, test func(*fixture)) {
	t.Helper()
	opts.InMemory = true
	synctest.Test(t, func(t *testing.T) { test(newFixture(t, &opts)) })
}

// conversationOf returns the arguments that name r's conversation, without their closing brace.
func (w *fixture) conversationOf(r *tools.Result) string {
	return `{"conversation_id":"` + field(w, r.Value, "conversation_id") + `"`
}

func TestAskForPerson_FoundBySearch(t *testing.T) {
	inFakeTime(t, poppytest.Options{UCP: poppytest.UCPOptions{On: true}}, func(w *fixture) {
		set := w.open(nil, nil)
		for _, query := range []string{"human", "person", "agent", "representative", "talk to a real person", "live agent", "speak with a human"} {
			found := w.succeed(set, "poppy_search_tools", `{"query":"`+query+`","limit":2}`).Text
			if !strings.Contains(found, "poppy_ask_for_person") || strings.Contains(found, "Nothing matches") {
				w.Errorf("%s: %s", query, found)
			}
		}
	})
}

func TestAskForPerson_WaitWithdrawClose(t *testing.T) {
	inFakeTime(t, poppytest.Options{Conversations: poppytest.ConversationOptions{HandoffDelay: 40 * time.Second}}, func(w *fixture) {
		set, start := w.open(nil, nil), time.Now()
		asked := w.succeed(set, "poppy_ask_for_person", "")
		id := w.conversationOf(asked)
		w.contains(asked.Text, "looking for a person", "wait_seconds")
		w.contains(w.succeed(set, "poppy_read_conversation", id+`,"wait_seconds":1e9}`).Text, "looking for a person")
		if waited := time.Since(start); waited < 30*time.Second || waited > 31*time.Second {
			w.Errorf("the wait took %v", waited)
		}
		w.contains(w.succeed(set, "poppy_read_conversation", id+`,"wait_seconds":30}`).Text, "This is the help desk.")
		if waited := time.Since(start); waited > 42*time.Second {
			w.Errorf("the person was heard after %v", waited)
		}
		w.contains(w.succeed(set, "poppy_close_conversation", id+`}`).Text, "is closed")
		w.contains(w.call(set, "poppy_send_message", id+`,"text":"Hello?"}`).Text, "leave out conversation_id")

		other := w.conversationOf(w.succeed(set, "poppy_send_message", `{"text":"Hello."}`))
		w.succeed(set, "poppy_ask_for_person", other+`}`)
		if text := w.succeed(set, "poppy_ask_for_person", other+`,"withdraw":true}`).Text; strings.Contains(text, "handoff_pending") {
			w.Error(text)
		}
		w.contains(w.call(set, "poppy_read_conversation", `{"conversation_id":"cnv_none"}`).Text, "poppy_list_errands")
	})
	inFakeTime(t, poppytest.Options{Conversations: poppytest.ConversationOptions{NoPerson: true}}, func(w *fixture) {
		w.contains(w.succeed(w.open(nil, nil), "poppy_ask_for_person", "").Text, "No one has joined", "No one is available now.")
	})
}

func TestSendMessage_EndsWithinAHostsMinute(t *testing.T) {
	inFakeTime(t, poppytest.Options{Conversations: poppytest.ConversationOptions{Pace: time.Hour}}, func(w *fixture) {
		set, start := w.open(nil, nil), time.Now()
		sent := w.succeed(set, "poppy_send_message", `{"text":"Hello."}`)
		w.contains(sent.Text+w.succeed(set, "poppy_read_conversation", w.conversationOf(sent)+`,"wait_seconds":30}`).Text, "has not finished")
		if took := time.Since(start); took > 100*time.Second {
			w.Errorf("two calls took %v", took)
		}
	})
}

func TestReadConversation_ConfirmsBeforeGoingOn(t *testing.T) {
	opts := poppytest.Options{NoOperations: true, Conversations: poppytest.ConversationOptions{WaitsAfterSignIn: true}}
	for _, yes := range []bool{true, false} {
		inFakeTime(t, opts, func(w *fixture) {
			sent := w.succeed(w.open(nil, &tools.Options{Confirm: tools.NeverConfirm}), "poppy_send_message", `{"text":"Please buy tea-green."}`)
			read := w.conversationOf(sent) + `}`
			set := w.signedIn(nil, nil)
			a := w.wait(set, "poppy_read_conversation", read)
			w.contains(a.Text(), "Please buy tea-green.")
			if again := w.wait(w.open(nil, nil), "poppy_read_conversation", read); again.ID != a.ID || w.Company.TimesPerformed("purchase") != 0 {
				w.Fatal("a second read asked anew, or bought")
			}
			want := "The order is placed."
			if yes {
				w.Must(w.approve(a).Err)
			} else {
				w.Must(w.user().Deny(w.Context(), a.ID))
				want = "will not get the user's account"
			}
			w.contains(w.succeed(w.open(nil, nil), "poppy_read_conversation", read).Text, want)
			w.succeed(w.open(nil, nil), "poppy_read_conversation", read)
			if bought := w.Company.TimesPerformed("purchase"); (bought == 1) != yes {
				w.Errorf("bought %d times", bought)
			}
		})
	}
}

func TestInvitation_NoToolSpeaksForTheUser(t *testing.T) {
	inFakeTime(t, poppytest.Options{}, func(w *fixture) {
		invited := w.succeed(w.open(nil, nil), "poppy_send_message", `{"text":"A specialist, please."}`)
		set := w.open(nil, nil)
		if r := set.Relay(w.Context(), invited.Invitation, "Hello."); !errors.Is(r.Err, operations.ErrNotPerformed) {
			w.Errorf("words went to the parent: %v", r.Err)
		}
		accepted := set.Accept(w.Context(), invited.Invitation)
		w.contains(accepted.Invitation.Text, "help desk")
		w.contains(w.call(set, "poppy_send_message", w.conversationOf(accepted)+`,"text":"Yes."}`).Text, "only the user writes")
		w.contains(w.call(set, "poppy_send_message", w.conversationOf(invited)+`,"text":"Yes."}`).Text, "direct_conversation_id", accepted.Invitation.ConversationID)
		if got := w.Company.Conversation(accepted.Invitation.ConversationID).Received(); len(got) != 0 {
			w.Errorf("the Direct Conversation got %+v", got)
		}
		w.Must(set.Decline(w.Context(), accepted.Invitation).Err)
		if r := w.succeed(set, "poppy_send_message", w.conversationOf(invited)+`,"text":"Thanks."}`); r.Invitation != nil {
			w.Errorf("invited again: %+v", r.Invitation)
		}
	})
}

func TestListErrands_OnlyWhatIsOpenAndAllowed(t *testing.T) {
	inFakeTime(t, poppytest.Options{UCP: poppytest.UCPOptions{On: true}}, func(w *fixture) {
		ctx, set := w.Context(), w.open(nil, nil)
		store, err := ucp.Connect(ctx, set.Session(), nil)
		w.Must(err)
		lines := func(n int64) []ucp.LineItem {
			return []ucp.LineItem{ucp.Line("gid://shop/ProductVariant/tea-green", n)}
		}
		open, _ := store.CreateCart(ctx, ucp.CartRequest{LineItems: lines(1)})
		cancelled, _ := store.CreateCart(ctx, ucp.CartRequest{LineItems: lines(2)})
		_, _ = store.CancelCart(ctx, cancelled.ID)
		bought, _ := store.CreateCart(ctx, ucp.CartRequest{LineItems: lines(3)})
		paid, _ := store.CreateCheckout(ctx, ucp.CheckoutRequest{CartID: bought.ID})
		page, err := w.Company.Client().Post(paid.ContinueURL, "", nil)
		w.Must(err)
		w.Must(page.Body.Close())
		_, _ = store.Checkout(ctx, paid.ID)
		expiring, _ := store.CreateCheckout(ctx, ucp.CheckoutRequest{LineItems: lines(4)})
		w.succeed(w.open(&poppy.SessionOptions{Anonymous: true}, nil), "poppy_create_cart", `{"line_items":[{"variant_id":"gid://shop/ProductVariant/tea-green","quantity":5}]}`)
		if saved := agenttest.All(w, ucp.List(ctx, w.user())); len(saved) != 2 || saved[0].ID != expiring.ID || saved[1].ID != open.ID {
			w.Fatalf("listed %+v", saved)
		}
		time.Sleep(time.Until(expiring.ExpiresAt) + time.Second)

		talk := field(w, w.succeed(set, "poppy_send_message", `{"text":"Hello."}`).Value, "conversation_id")
		list := func(opts tools.CompaniesOptions) string {
			companies, err := tools.NewCompanies(w.user(), &opts)
			w.Must(err)
			return w.succeed(companies, "poppy_list_errands", "").Text
		}
		for _, opts := range []tools.CompaniesOptions{{Allow: []string{"other.example"}}, {Allow: []string{"*"}, AskFirst: true}} {
			if text := list(opts); strings.Contains(text, "shop.example") {
				w.Errorf("%v: %s", opts.Allow, text)
			}
		}
		agenttest.SignIn(w, set.Session())
		for _, text := range []string{list(tools.CompaniesOptions{Allow: []string{"*"}, AskFirst: true}), w.succeed(set, "poppy_list_errands", "").Text} {
			w.contains(text, talk, `"signed_in":true`, "orders:read")
			if strings.Contains(text, `"checkout_id"`) || strings.Contains(text, open.ID) {
				w.Errorf("an expired checkout, or a cart's own ID: %s", text)
			}
		}
	})
}

func TestCloseConversation_DoesNotGoOn(t *testing.T) {
	inFakeTime(t, poppytest.Options{Conversations: poppytest.ConversationOptions{WaitsAfterSignIn: true}}, func(w *fixture) {
		id := w.conversationOf(w.succeed(w.open(nil, nil), "poppy_send_message", `{"text":"Please cancel order 1001."}`))
		w.contains(w.succeed(w.signedIn(nil, nil), "poppy_close_conversation", id+`}`).Text, "is closed")
		if got := w.Company.Conversations()[0].Received(); len(got) != 1 {
			w.Errorf("the Company got %+v", got)
		}
	})
}
