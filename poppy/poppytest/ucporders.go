package poppytest

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

func (s *ucpStore) complete(q *ucpCall) (ucpObject, *refusal) {
	var request struct {
		Payment *struct {
			Instruments []struct {
				HandlerID  string `json:"handler_id"`
				Credential struct{ Token string }
			}
		}
	}
	if f := q.read(&request); f != nil {
		return nil, f
	}
	b := s.basket(q)
	switch {
	case request.Payment == nil:
		return nil, q.invalid("has no payment")
	case b == nil:
		return q.notFound(), nil
	case b.status != "":
		return b.refuseChange(q), nil
	}
	answer := b.render(q)
	if answer["status"] != "ready_for_complete" {
		return answer, nil
	}
	if paid := request.Payment.Instruments; len(paid) != 1 || paid[0].HandlerID != ucpHandlerID || slices.Contains([]string{"", "declined"}, paid[0].Credential.Token) {
		appendTo(answer, "messages", ucpError("payment_failed", "recoverable", "$.payment", "The payment was declined."))
		return answer, nil
	}
	b.caller = *q.caller
	s.place(q, b, "ucp")
	if wait := q.opts.UCP.CompletionTime; wait > 0 {
		b.status, b.placedAt = "complete_in_progress", q.arrived.Add(wait)
	}
	return b.render(q), nil
}

// place makes an order of a checkout.
func (s *ucpStore) place(q *ucpCall, b *ucpBasket, channel string) {
	b.status, b.products, b.orderID = "completed", q.products, q.co.newID("order")
	s.orders[b.orderID] = b
	order := Performed{Time: q.arrived, Action: "complete_checkout", Channel: channel, Caller: b.caller}
	_ = recode(b.render(q), &order.Terms) // It holds only JSON.
	q.placed = append(q.placed, order)
}

func (q *ucpCall) recordOrders() {
	for _, order := range q.placed {
		q.recordPerformed(order)
	}
}

func (b *ucpBasket) permalink(q *ucpCall) string { return q.opts.origin() + "/orders/" + b.orderID }

func (s *ucpStore) order(q *ucpCall) (ucpObject, *refusal) {
	if q.active[ucpIdentity] {
		if f := q.caller.need([]string{ucpOrderScope}); f != nil {
			if f.status == http.StatusUnauthorized {
				f.scopes = nil // UCP leaves them to the profile.
			}
			return nil, f
		}
	}
	b := s.orders[q.id]
	if b == nil || b.caller.user() != q.caller.user() && (q.caller.Account == "" || q.caller.Account != b.caller.Account) {
		return q.notFound(), nil
	}

	checkout := b.render(q)
	answer := ucpObject{
		"id": b.orderID, "checkout_id": b.id, "permalink_url": b.permalink(q), "currency": ucpCurrency,
		"totals": checkout["totals"], "line_items": []any{}, "fulfillment": ucpObject{},
	}
	expectation := ucpObject{"id": "delivery_1", "method_type": "shipping", "destination": b.destination(), "line_items": []any{}}
	for _, line := range objectsIn(checkout["line_items"]) {
		appendTo(expectation, "line_items", ucpObject{"id": line["id"], "quantity": line["quantity"]})
		maps.Copy(line, ucpObject{"quantity": ucpObject{"total": line["quantity"], "fulfilled": 0}, "status": "processing"})
		appendTo(answer, "line_items", line)
	}
	if b.destination() != nil {
		answer["fulfillment"] = ucpObject{"expectations": []any{expectation}}
	}
	return answer, nil
}

// serveContinue is the page at a continue_url. A POST to a checkout's pays for it,
// and at a hosted store so does one to a cart's.
func (s *ucpStore) serveContinue(x *exchange) {
	q := &ucpCall{exchange: x, active: map[string]bool{ucpDiscount: true, ucpFulfillment: true}}
	x.co.mu.Lock()
	q.products = slices.Clone(x.co.shop.products)
	x.co.mu.Unlock()

	status, text := http.StatusNotFound, "There is nothing to pay for here."
	var due *ucpPayment
	s.mu.Lock()
	for _, b := range s.baskets {
		if !strings.HasSuffix(b.link, x.r.URL.RequestURI()) || b.status != "" || x.arrived.After(b.expires) {
			continue
		}
		status, text = http.StatusOK, "Review your order, and pay."
		switch {
		case b.capability != ucpCheckout && !x.opts.UCP.Hosted:
		case x.r.Method == http.MethodPost:
			s.place(q, b, "web")
			text = "Thank you for your order."
		default:
			due = &ucpPayment{}
			_ = recode(b.render(q), due) // It holds only JSON.
		}
	}
	s.mu.Unlock()
	q.recordOrders()
	if due != nil {
		x.page(status, "payment", due)
		return
	}
	x.page(status, "message", text)
}

// A ucpPayment is what the payment page shows of a basket.
type ucpPayment struct {
	Currency string
	Totals   []struct{ Amount int }
	Lines    []struct {
		Quantity int
		Item     struct{ Title string }
	} `json:"line_items"`
}

// Total is the last of the totals. The shop's prices are in cents.
func (p *ucpPayment) Total() string {
	cents := p.Totals[len(p.Totals)-1].Amount
	return fmt.Sprintf("%d.%02d %s", cents/100, cents%100, p.Currency)
}
