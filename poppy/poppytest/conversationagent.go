package poppytest

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A chatIntent is one of the shop's calls, as a message asked for it.
type chatIntent struct {
	call *shopCall
	args shopArguments
}

var (
	chatCancel    = regexp.MustCompile(`\bcancel\b\D*(\d+)`)
	chatBuy       = regexp.MustCompile(`\bbuy\b.*?\b([a-z]+-[a-z]+)`)
	chatSubscribe = regexp.MustCompile(`\bsubscribe\b.*?([\w.+-]+@[\w.-]*\w)`)
	chatYes       = regexp.MustCompile(`\byes\b`)
	chatOrders    = regexp.MustCompile(`\borders?\b`)
	chatProduct   = regexp.MustCompile(`\b(copper|steel|kettle|teapot|tea)s?\b`)
)

func intentOf(text string) *chatIntent {
	intent := func(name string, args shopArguments) *chatIntent {
		return &chatIntent{shopCalls[slices.IndexFunc(shopCalls, func(c *shopCall) bool { return c.name == name })], args}
	}
	if m := chatCancel.FindStringSubmatch(text); m != nil {
		return intent("cancelOrder", shopArguments{OrderID: m[1]})
	}
	if m := chatBuy.FindStringSubmatch(text); m != nil {
		return intent("purchase", shopArguments{SKU: m[1]})
	}
	if m := chatSubscribe.FindStringSubmatch(text); m != nil {
		return intent("subscribe", shopArguments{Email: m[1]})
	}
	if chatOrders.MatchString(text) {
		return intent("listOrders", shopArguments{})
	}
	if m := chatProduct.FindStringSubmatch(text); m != nil {
		return intent("searchProducts", shopArguments{Query: m[1]})
	}
	return nil
}

// act decides the answer to a request that was just accepted. It returns how
// long a fault has the request pass for unfinished.
func (v *Conversation) act(x *exchange, action string, req *chatRequest) (busy time.Duration) {
	if action == "close" { // It does not wait for earlier requests (§8.12).
		v.all.mu.Lock()
		defer v.all.mu.Unlock()
		v.close()
		return 0
	}
	v.answering.Lock()
	defer v.answering.Unlock()
	defer v.then(v.endTurn)
	v.then(func() { v.asOf = req.ID })
	script := x.opts.Conversations.Script
	switch {
	case action == "handoff":
		v.Handoff()
	case action == "handoff/cancel":
		v.then(func() {
			if v.handoff == "pending" {
				v.setState("none", v.responder)
			}
		})
	case x.opts.Conversations.InsistsOnDirect && v.insistOnDirect(x, req):
	case req.Message == nil:
		v.then(func() { v.setState("none", "human") })
		v.Say("Hello, this is the help desk. What can I do for you?")
	case script != nil && script(v, req.message):
	case req.approval != nil:
		return v.takeApproval(x, req.approval)
	case req.message.Text != "":
		v.answer(x, strings.ToLower(req.message.Text))
	}
	return 0
}

// insistOnDirect reports whether it has answered req, as [ConversationOptions.InsistsOnDirect] describes.
func (v *Conversation) insistOnDirect(x *exchange, req *chatRequest) bool {
	text := strings.ToLower(req.message.Text)
	ownWords := v.parent != nil && req.message.Author.Type == "human"
	intent := intentOf(text)
	writes := intent != nil && intent.call.terms != nil
	confirms := ownWords && chatYes.MatchString(text)

	v.all.mu.Lock()
	root := cmp.Or(v.parent, v)
	earlier := root.unconfirmed
	switch {
	case writes && !ownWords:
		root.unconfirmed = intent
	case writes, confirms:
		root.unconfirmed = nil
	}
	v.all.mu.Unlock()

	switch {
	case writes && v.parent == nil:
		v.Say("I need to confirm that with the customer directly.")
		v.Invite("This needs the customer's own confirmation.")
	case writes && !ownWords, req.Message == nil && earlier != nil:
		v.Say("Your assistant has asked me to act for you. Shall I go ahead? Say yes to confirm.")
	case !writes && confirms && earlier != nil:
		v.pursue(x, *earlier, nil)
	default:
		return false
	}
	return true
}

// Handoff looks for a person, as if the agent had asked (§8.9).
func (v *Conversation) Handoff() {
	o := v.co.options().Conversations
	v.then(func() {
		if v.handoff == "none" && v.responder == "agent" {
			v.setState("pending", "agent")
		}
	})
	settle := func() {
		switch {
		case v.handoff != "pending":
		case o.NoPerson:
			v.setState("none", "agent")
			v.speak(Message{ID: v.co.newID("msg"), Role: "company", Text: "No one is available now."})
		default:
			v.setState("none", "human")
			v.speak(Message{ID: v.co.newID("msg"), Role: "company", Text: "This is the help desk. I have read the conversation so far."})
		}
	}
	if o.HandoffDelay <= 0 {
		v.then(settle)
		return
	}
	v.co.background(func(ctx context.Context) {
		if sleep(ctx, o.HandoffDelay) {
			v.then(settle)
		}
	})
}

func (v *Conversation) answer(x *exchange, text string) {
	intent, waiting := intentOf(text), v.takeWaiting(x)
	switch {
	case intent != nil:
		v.pursue(x, *intent, nil)
	case strings.Contains(text, "specialist") && v.parent == nil:
		v.Say("A specialist would like to talk with the customer directly.")
		v.Invite("A specialist has a question for the customer.")
	case strings.Contains(text, "return"):
		link := map[string]any{"url": x.opts.origin() + "/help/returns", "title": "Return policy"}
		v.Send(Message{
			Text:       "Unused goods can be returned within 30 days.",
			Extensions: map[string]any{"links": map[string]any{"items": []any{link}}},
		})
	case waiting != nil:
		v.pursue(x, *waiting, nil)
	default:
		v.Say("I can help with kettles, teapots and tea, with returns, and with your orders.")
	}
}

// takeWaiting returns what was waiting for a sign-in, if the caller now has it.
func (v *Conversation) takeWaiting(x *exchange) *chatIntent {
	v.all.mu.Lock()
	defer v.all.mu.Unlock()
	intent := v.waiting
	if intent == nil || v.closed || x.caller.need(intent.call.scopes) != nil {
		return nil
	}
	v.waiting = nil
	return intent
}

func (v *Conversation) resumeOnRead(x *exchange) {
	v.answering.Lock()
	defer v.answering.Unlock()
	intent := v.takeWaiting(x)
	if intent == nil {
		return
	}
	v.all.mu.Lock()
	v.beginTurn()
	v.all.mu.Unlock()
	v.pursue(x, *intent, nil)
	v.then(v.endTurn)
}

func (v *Conversation) takeApproval(x *exchange, approval *Approval) (busy time.Duration) {
	v.all.mu.Lock()
	intent, offered := v.offered[approval.OperationID]
	v.all.mu.Unlock()
	if !offered {
		x.violate(BadApproval, "the operation %q was not offered in this conversation (Operations §6)", approval.OperationID)
		v.Say("There is nothing like that to approve.")
		return 0
	}
	return v.pursue(x, intent, approval)
}

// pursue does what was asked, as far as the caller's account and approval allow.
func (v *Conversation) pursue(x *exchange, intent chatIntent, approval *Approval) (busy time.Duration) {
	call := intent.call
	if len(call.scopes) > 0 && x.caller.need(call.scopes) != nil {
		v.all.mu.Lock()
		v.waiting = &intent
		v.all.mu.Unlock()
		v.Say("I need access to the account for that.")
		v.Emit("authorization", map[string]any{"error": "insufficient_scope", "scope": strings.Join(call.scopes, " ")})
		return 0
	}
	act := call.action(x, "conversation", intent.args)
	if call.terms == nil {
		result, _ := act.perform(0) // Neither lookup can fail.
		v.Send(describeLookup(result))
		return 0
	}

	switch decided := x.decide(act, approval); {
	case decided.proposal != nil:
		v.all.mu.Lock()
		v.offered[decided.proposal.OperationID] = intent
		v.all.mu.Unlock()
		v.Send(Message{
			Text:       "This needs an approval: " + strings.ReplaceAll(decided.proposal.Summary, "**", ""),
			Extensions: map[string]any{"operations": map[string]any{"operation": decided.proposal}},
		})
	case decided.decline != nil:
		v.Send(Message{
			Text:       "I can't do that. " + decided.decline.Reason,
			Extensions: map[string]any{"operations": map[string]any{"declined": decided.decline}},
		})
	case decided.refusal != nil:
		v.Say(strings.TrimSpace("I can't do that. " + decided.refusal.description))
	default:
		v.Say(intent.doneText())
		return decided.retryAfter
	}
	return 0
}

func (i chatIntent) doneText() string {
	switch i.call.name {
	case "cancelOrder":
		return fmt.Sprintf("Order %s is cancelled.", i.args.OrderID)
	case "purchase":
		return "The order is placed."
	}
	return "The subscription has begun."
}

func describeLookup(result any) Message {
	m := Message{Data: result.(map[string]any)}
	var sentences []string
	products, _ := m.Data["products"].([]Product)
	for _, p := range products {
		sentences = append(sentences, fmt.Sprintf("%s (%s) costs %s.", p.Name, p.SKU, p.Price))
		if p.SKU == "kettle-copper" {
			m.Extensions = map[string]any{"disclosures": map[string]any{"items": []any{map[string]any{"text": "A copper handle gets hot."}}}}
		}
	}
	orders, _ := m.Data["orders"].([]Order)
	for _, o := range orders {
		sentences = append(sentences, fmt.Sprintf("Order %s is %s.", o.ID, o.Status))
	}
	m.Text = strings.Join(sentences, " ")
	return m
}
