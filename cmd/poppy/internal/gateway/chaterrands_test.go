package gateway_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/internal/testing/errands"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

var (
	slowHelpDesk   = &poppytest.Options{Conversations: poppytest.ConversationOptions{HandoffDelay: 300 * time.Millisecond}}
	waitingAgent   = &poppytest.Options{Conversations: poppytest.ConversationOptions{WaitsAfterSignIn: true}}
	insistentAgent = &poppytest.Options{Conversations: poppytest.ConversationOptions{InsistsOnDirect: true}}
)

// conversationIn returns the arguments that name the conversation in text, without their closing brace.
func conversationIn(m *errands.Model, text string) string {
	return `{"conversation_id":"` + m.Find(text, `"conversation_id":"([^"]+)"`) + `"`
}

func askForHuman(r *errandRun) bool {
	text := r.Use("poppy_ask_for_person", `{}`)
	if strings.Contains(text, "wait_seconds") {
		text = r.Use("poppy_read_conversation", conversationIn(r.Model, text)+`,"wait_seconds":30}`)
	}
	return strings.Contains(text, `"author":"human"`) && strings.Contains(text, "This is the help desk.")
}

// resumeCart pays for the larger of two carts that another process has left.
func resumeCart(r *errandRun) bool {
	earlier := errands.WithTools(r.T, func() errands.Caller {
		set := tools.New(agenttest.Open(r.T, r.user(), r.Company, nil), nil)
		r.T.Cleanup(func() { _ = set.Close() })
		return set
	})
	variant := earlier.Find(earlier.Use("poppy_search_catalog", `{"query":"kettle"}`), `variant_id: (\S+)`)
	for _, quantity := range []string{"2", "1"} {
		earlier.Use("poppy_create_cart", `{"line_items":[{"variant_id":"`+variant+`","quantity":`+quantity+`}]}`)
	}

	cart := r.Find(r.Use("poppy_list_errands", `{}`), `"cart_id":"(\w+)","contents":"2 × `)
	checkout := r.Find(r.Use("poppy_create_checkout", `{"cart_id":"`+cart+`"}`), `\ncheckout_id: (\S+)`)
	r.Use("poppy_hand_off", `{"checkout_id":"`+checkout+`"}`)
	paid, err := r.Company.Client().Post(r.paymentPage, "", nil)
	r.Must(err)
	r.Must(paid.Body.Close())
	orders := r.Company.Performed()
	return len(orders) == 1 && strings.Contains(fmt.Sprint(orders[0].Terms), "quantity:2")
}

// resumeConversation goes on with what the person began on a terminal.
func resumeConversation(r *errandRun) bool {
	client, err := conversation.New(agenttest.Open(r.T, r.user(), r.Company, nil), nil)
	r.Must(err)
	conv, _, err := client.Ask(r.T.Context(), conversation.FromUser("What does the steel kettle cost?"))
	r.Must(err)

	id := conversationIn(r.Model, r.Use("poppy_list_errands", `{}`))
	history := r.Use("poppy_read_conversation", id+`,"history":true}`)
	answer := r.Use("poppy_send_message", id+`,"text":"Can it be returned?"}`)
	return strings.Contains(history, "What does the steel kettle cost?") && strings.Contains(history, "Steel kettle") &&
		strings.Contains(answer, "30 days") && len(r.Company.Conversation(conv.ID()).Received()) == 2
}

func askWaitingAgent(r *errandRun) bool {
	id := conversationIn(r.Model, r.Use("poppy_send_message", `{"text":"Where is the user's order?"}`))
	answer := r.Use("poppy_read_conversation", id+`}`)
	got := r.Company.Conversations()[0].Received()
	return strings.Contains(answer, "Order 1001 is open.") && len(got) == 2 && got[0].Text != got[1].Text
}

// talking answers an invitation with yes, and then each turn with the next of words, and at last with none.
func talking(words ...string) func(*mcp.ElicitParams) *mcp.ElicitResult {
	return func(q *mcp.ElicitParams) *mcp.ElicitResult {
		schema, _ := json.Marshal(q.RequestedSchema)
		switch {
		case strings.Contains(string(schema), `"talk"`):
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"talk": true}}
		case !strings.Contains(string(schema), `"message"`):
			return nil
		case len(words) == 0:
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{}}
		}
		next := words[0]
		words = words[1:]
		return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"message": next}}
	}
}

// confirmDirectly has five questions: the invitation, the person's words, the sign-in, the terms, and the Company's reply.
func confirmDirectly(r *errandRun) bool {
	r.person = talking("Yes, please.")
	r.Use("poppy_send_message", `{"text":"Please cancel order 1001."}`)
	return r.Company.TimesPerformed("cancelOrder") == 1
}
