package poppytest

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// A ucpBasket is a cart, a checkout, or the order that a checkout became.
type ucpBasket struct {
	id, link, capability string
	// token is in all the IDs of a hosted store's basket, and in its link.
	token   string
	caller  Caller
	expires time.Time
	ucpContents
	// kept are the members that the store only repeats, known to it or not.
	kept     ucpObject
	lastLine int
	consent  ucpChoices
	// dropped counts the lines that were left out for want of a country.
	dropped int

	// status is empty while it follows from the contents.
	status   string
	orderID  string
	placedAt time.Time
	// products are the prices that an order was placed at.
	products []Product
}

// ucpContents is what the store reads of a request.
type ucpContents struct {
	CartID  string    `json:"cart_id"`
	Lines   []ucpLine `json:"line_items"`
	Buyer   struct{ Email string }
	Context struct {
		Country string `json:"address_country"`
	}
	Discounts   struct{ Codes []string }
	Fulfillment struct{ Methods []ucpMethod }
}

type ucpLine struct {
	ID       string
	Item     struct{ ID string }
	Quantity int
}

type ucpMethod struct {
	Lines        []string `json:"line_item_ids"`
	Destinations []ucpObject
	Selected     string `json:"selected_destination_id"`
	Groups       []struct {
		Selected string `json:"selected_option_id"`
	}
}

const (
	ucpBasketLifetime = 6 * time.Hour
	ucpMaxQuantity    = 1000
)

func (s *ucpStore) create(q *ucpCall) (ucpObject, *refusal) {
	b := &ucpBasket{capability: q.op.capability, caller: *q.caller, expires: q.arrived.Add(ucpBasketLifetime)}
	if q.opts.UCP.Hosted {
		b.token = rand.Text()
	}
	if f := q.read(&b.ucpContents); f != nil {
		return nil, f
	}
	cart := s.baskets[b.CartID]
	if b.CartID != "" {
		if cart == nil || cart.capability != ucpCart || !q.owns(cart.caller.user()) {
			return q.fail("not_found", "There is no such cart."), nil
		}
		b.token, b.consent = cart.token, cart.consent
	}
	if f := b.fill(q); f != nil {
		return nil, f
	}
	if cart != nil {
		b.Lines, b.lastLine = slices.Clone(cart.Lines), cart.lastLine
		if cart.kept["buyer"] != nil {
			b.Buyer = cart.Buyer
		}
		if cart.Discounts.Codes != nil {
			b.Discounts = cart.Discounts
		}
		maps.Copy(b.kept, cart.kept)
	}
	if failure := b.checkItems(q); failure != nil {
		return failure, nil
	}
	b.name(q)
	s.baskets[b.id] = b
	return b.render(q), nil
}

// fill replaces all that a request sets.
func (b *ucpBasket) fill(q *ucpCall) *refusal {
	b.ucpContents, b.kept, b.dropped = ucpContents{}, nil, 0
	if f := cmp.Or(q.read(&b.ucpContents), q.read(&b.kept), b.takeConsent(q)); f != nil {
		return f
	}
	wantsID := q.version == ucpApril && q.transport == "rest" && q.op.name == "update_cart"
	if id, has := b.kept["id"]; has != wantsID || has && id != q.id {
		return q.invalid("has an id in its payload, or lacks the one that this version requires")
	}
	for _, member := range []string{"ucp", "status", "currency", "totals", "messages", "links", "continue_url", "expires_at", "order"} {
		if b.kept[member] != nil {
			return q.invalid("sets %s, which is the store's to set", member)
		}
	}
	if b.Lines == nil {
		return q.invalid("has no line_items")
	}
	lacksLines := func(m ucpMethod) bool { return m.Lines == nil }
	if q.opts.UCP.Hosted && q.op.name == "update_checkout" && slices.ContainsFunc(b.Fulfillment.Methods, lacksLines) {
		return q.invalid("has a fulfillment method without line_item_ids")
	}
	if q.opts.UCP.NeedsCountry && b.Context.Country == "" {
		b.Lines, b.dropped = nil, len(b.Lines)
	}
	for i := range b.Lines {
		line := &b.Lines[i]
		if line.Quantity < 1 {
			return q.invalid("has a quantity below one")
		}
		line.Quantity = min(line.Quantity, ucpMaxQuantity)
		if line.ID == "" {
			b.lastLine++
			line.ID = b.partID("line", "CartLine", b.lastLine)
		}
	}
	for _, member := range []string{"id", "cart_id", "line_items", "discounts", "fulfillment", "payment"} {
		delete(b.kept, member)
	}
	if q.opts.UCP.Hosted {
		delete(b.kept, "context")
	}
	return nil
}

func (b *ucpBasket) checkItems(q *ucpCall) ucpObject {
	for _, line := range b.Lines {
		if _, ok := q.variant(line.Item.ID); !ok {
			return q.fail("item_unavailable", fmt.Sprintf("There is no variant %q.", line.Item.ID))
		}
	}
	return nil
}

// basket returns the caller's cart or checkout as of now, or nil.
func (s *ucpStore) basket(q *ucpCall) *ucpBasket {
	b := s.baskets[q.id]
	if b == nil || b.capability != q.op.capability || !q.owns(b.caller.user()) {
		return nil
	}
	if b.status == "" && q.arrived.After(b.expires) {
		b.status = "canceled"
	}
	if b.status == "complete_in_progress" && !q.arrived.Before(b.placedAt) {
		b.status = "completed"
	}
	if b.capability == ucpCart && b.status != "" {
		return nil
	}
	return b
}

func (q *ucpCall) notFound() ucpObject { return q.fail("not_found", "There is nothing with this ID.") }

func (s *ucpStore) get(q *ucpCall) (ucpObject, *refusal) {
	b := s.basket(q)
	if b == nil {
		return q.notFound(), nil
	}
	return b.render(q), nil
}

func (s *ucpStore) update(q *ucpCall) (ucpObject, *refusal) {
	b := s.basket(q)
	switch {
	case b == nil:
		return q.notFound(), nil
	case b.status != "":
		return b.refuseChange(q), nil
	}
	next := *b
	if f := next.fill(q); f != nil {
		return nil, f
	}
	if failure := next.checkItems(q); failure != nil {
		return failure, nil
	}
	*b = next
	return b.render(q), nil
}

func (s *ucpStore) cancel(q *ucpCall) (ucpObject, *refusal) {
	b := s.basket(q)
	switch {
	case b == nil:
		return q.notFound(), nil
	case b.status != "":
		return b.refuseChange(q), nil
	}
	b.status = "canceled"
	return b.render(q), nil
}

// refuseChange answers a new write to a checkout that is past being changed.
func (b *ucpBasket) refuseChange(q *ucpCall) ucpObject {
	if b.status == "complete_in_progress" && q.op.name != "cancel_checkout" || b.status == "completed" && q.op.name == "complete_checkout" {
		q.violate(BadUCPRequest, "%s came under a new key while the checkout was %s", q.op.name, b.status)
	}
	answer := b.render(q)
	appendTo(answer, "messages", ucpError("invalid_state", "recoverable", "", "The checkout is "+b.status+"."))
	return answer
}

// render works out the basket at the present prices, or at those of its order.
func (b *ucpBasket) render(q *ucpCall) ucpObject {
	if b.products != nil {
		q.products = b.products
	}
	answer := maps.Clone(b.kept)
	maps.Copy(answer, ucpObject{
		"id": b.id, "currency": ucpCurrency, "line_items": []any{}, "expires_at": b.expires.UTC().Format(time.RFC3339),
		"links": []any{ucpObject{"type": "terms_of_service", "url": q.opts.origin() + "/terms"}},
	})
	if b.status == "" {
		answer["continue_url"] = b.link
	}
	b.renderConsent(answer)

	subtotal := b.renderLines(q, answer)
	totals := []any{ucpObject{"type": "subtotal", "amount": subtotal}}
	total := subtotal
	add := func(entry ucpObject, amount int) {
		entry["amount"] = amount
		if amount != 0 {
			totals, total = append(totals, entry), total+amount
		}
	}
	if q.active[ucpDiscount] && b.Discounts.Codes != nil {
		add(ucpObject{"type": "discount"}, -b.renderDiscounts(answer, subtotal))
	}
	if b.capability == ucpCheckout {
		if q.active[ucpFulfillment] {
			add(ucpObject{"type": "fulfillment", "display_text": "Delivery"}, b.renderFulfillment(answer))
		}
		add(ucpObject{"type": "recycling", "display_text": "Recycling levy"}, 50)
		add(ucpObject{"type": "tax", "display_text": "VAT"}, total/5)
		b.renderStatus(q, answer)
	}
	answer["totals"] = append(totals, ucpObject{"type": "total", "amount": total})
	return answer
}

func (b *ucpBasket) renderLines(q *ucpCall, answer ucpObject) (subtotal int) {
	for i, line := range b.Lines {
		p, _ := q.variant(line.Item.ID)
		path, amount := fmt.Sprintf("$.line_items[%d]", i), p.cents*line.Quantity
		subtotal += amount
		appendTo(answer, "line_items", ucpObject{
			"id": line.ID, "item": ucpObject{"id": line.Item.ID, "title": p.Name, "price": p.cents}, "quantity": line.Quantity,
			"totals": []any{ucpObject{"type": "total", "amount": amount}},
		})
		q.addUCPWarning(answer, p.SKU, path)
		if p.soldOut() {
			appendTo(answer, "messages", ucpError("out_of_stock", "recoverable", path, p.Name+" are out of stock."))
		}
	}
	for range b.dropped {
		appendTo(answer, "messages", ucpObject{"type": "warning", "code": "merchandise_out_of_stock", "content": "This product is sold out."})
	}
	return subtotal
}

func (b *ucpBasket) renderDiscounts(answer ucpObject, subtotal int) (off int) {
	discounts := ucpObject{"codes": b.Discounts.Codes}
	for i, code := range b.Discounts.Codes {
		if off == 0 && strings.EqualFold(code, "TEA10") {
			off = subtotal / 10
			appendTo(discounts, "applied", ucpObject{"code": code, "title": "Ten per cent off", "amount": off})
			continue
		}
		appendTo(answer, "messages", ucpObject{
			"type": "warning", "code": "discount_code_invalid", "path": fmt.Sprintf("$.discounts.codes[%d]", i), "content": "The code " + code + " does not apply.",
		})
	}
	answer["discounts"] = discounts
	return off
}

// destination returns the address to ship to. Like a hosted store, it drops one
// that is not selected by its ID.
func (b *ucpBasket) destination() ucpObject {
	for _, m := range b.Fulfillment.Methods[:min(1, len(b.Fulfillment.Methods))] {
		for _, d := range m.Destinations {
			if m.Selected != "" && d["id"] == m.Selected {
				d = maps.Clone(d)
				d["type"] = "shipping_address"
				return d
			}
		}
	}
	return nil
}

func (b *ucpBasket) renderFulfillment(answer ucpObject) (cost int) {
	to := b.destination()
	if to == nil {
		return 0
	}
	lines := []string{}
	for _, line := range b.Lines {
		lines = append(lines, line.ID)
	}
	costs, chosen := map[string]int{"standard": 490, "express": 1290}, "standard"
	for _, g := range b.Fulfillment.Methods[0].Groups {
		if costs[g.Selected] > 0 {
			chosen = g.Selected
		}
	}
	group := ucpObject{"id": b.partID("parcel", "CartDeliveryGroup", 1), "line_item_ids": lines, "selected_option_id": chosen}
	for _, option := range [][2]string{{"standard", "Standard"}, {"express", "Express"}} {
		appendTo(group, "options", ucpObject{"id": option[0], "title": option[1], "totals": []any{ucpObject{"type": "total", "amount": costs[option[0]]}}})
	}
	answer["fulfillment"] = ucpObject{"methods": []any{ucpObject{
		"id": "method_1", "type": "shipping", "line_item_ids": lines,
		"destinations": []any{to}, "selected_destination_id": to["id"], "groups": []any{group},
	}}}
	return costs[chosen]
}

func (b *ucpBasket) renderStatus(q *ucpCall, answer ucpObject) {
	switch {
	case b.status != "":
		answer["status"] = b.status
		if b.status == "completed" {
			answer["order"] = ucpObject{"id": b.orderID, "permalink_url": b.permalink(q)}
		}
		return
	case q.opts.UCP.HandoffOnly && q.opts.UCP.Hosted:
		answer["status"] = "requires_escalation"
		b.escalate(answer)
		return
	case q.opts.UCP.HandoffOnly:
		answer["status"] = "requires_escalation"
		appendTo(answer, "messages", ucpError("payment_required", "requires_buyer_input", "$.payment", "Pay on the store's own page."))
		return
	}
	if b.Buyer.Email == "" {
		appendTo(answer, "messages", ucpError("missing", "recoverable", "$.buyer.email", "An email address is required."))
	}
	if q.active[ucpFulfillment] && b.destination() == nil {
		appendTo(answer, "messages", ucpError("missing", "recoverable", "$.fulfillment", "A delivery address is required."))
	}
	answer["status"] = "ready_for_complete"
	if slices.ContainsFunc(objectsIn(answer["messages"]), func(m ucpObject) bool { return m["type"] == "error" }) {
		answer["status"] = "incomplete"
	}
}
