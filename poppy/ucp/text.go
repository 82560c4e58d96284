package ucp

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/money"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// A textBuilder is text for a terminal. Whatever a Company wrote stays on its own line,
// so that it cannot pass for another.
type textBuilder struct {
	lines    []string
	currency string
}

func (s *textBuilder) add(depth int, format string, args ...any) {
	s.lines = append(s.lines, strings.Repeat("  ", depth)+plaintext.Line(fmt.Sprintf(format, args...)))
}

func (s *textBuilder) String() string { return strings.Join(s.lines, "\n") }

func (s *textBuilder) money(amount int64) Money { return Money{Amount: amount, Currency: s.currency} }

func (s *textBuilder) messages(depth int, messages []Message) {
	for _, m := range messages {
		s.add(depth, "%s", m)
	}
}

func (s *textBuilder) totals(depth int, totals []Total) {
	for _, t := range totals {
		s.add(depth, "%s: %s", t.Label(), s.money(t.Amount))
		s.totals(depth+1, t.Lines)
	}
}

// maxScale is the most decimal places that UCP allows a quantity.
const maxScale = 15

func (s *textBuilder) item(item Item, quantity int64, note string) {
	count, per := money.Decimal(quantity, 0), "each"
	if u := item.Unit; u != nil {
		count, per = money.Decimal(quantity, min(u.Scale, maxScale))+" "+u.DisplayText, "per "+u.DisplayText
	}
	s.add(0, "%s × %s, at %s %s%s", count, cmp.Or(item.Title, item.ID), s.money(item.Price), per, note)
}

// lineItems writes each line with the messages about it, and returns the rest.
func (s *textBuilder) lineItems(lines []LineItem, messages []Message) []Message {
	each, rest := sortMessages(messages, "line_items", len(lines))
	for i, line := range lines {
		s.item(line.Item, line.Quantity, "")
		s.totals(1, line.Totals)
		s.messages(1, each[i])
	}
	return rest
}

func (s *textBuilder) discounts(d *Discounts) {
	if d == nil {
		return
	}
	for _, applied := range d.Applied {
		s.add(0, "Discount applied: %s", list(applied.Title, applied.Code))
	}
}

func (s *textBuilder) consent(b *Buyer) {
	for id, choice := range cmp.Or(b, &Buyer{}).Consent.All() {
		if line := choice.line(id); line != "" {
			s.add(0, "%s", line)
		}
	}
}

func (s *textBuilder) terms(policies []Policy, links []Link) {
	for _, p := range policies {
		s.add(0, "Policy: %s %s", p.Description, httpsOnly(p.URL))
	}
	for _, l := range links {
		if httpsOnly(l.URL) != "" {
			s.add(0, "Link: %s: %s", cmp.Or(l.Title, l.Type), l.URL)
		}
	}
}

func (s *textBuilder) fulfillment(f *Fulfillment) {
	if f == nil {
		return
	}
	for _, m := range f.Methods {
		m = m.chosen()
		for _, d := range m.Destinations {
			s.add(0, "Delivery (%s): %s", m.Type, d)
		}
		for _, g := range m.Groups {
			label := "Option"
			if g.SelectedOptionID != "" {
				label = "Chosen"
			}
			for _, o := range g.Options {
				s.add(1, "%s: %s", label, list(o.Title, o.Description.String(), o.Carrier, dated("by", o.Latest)))
			}
		}
	}
}

// String returns the address on one line, safe for a terminal.
func (d Destination) String() string {
	if d.Address != nil {
		return list(d.Name, d.Address.text())
	}
	return list(d.Name, Address{d.FirstName, d.LastName, d.StreetAddress, d.ExtendedAddress, d.Locality, d.Region, d.PostalCode, d.Country, d.Phone}.text())
}

func (a Address) text() string {
	return list(a.FirstName+" "+a.LastName, a.StreetAddress, a.ExtendedAddress, a.PostalCode+" "+a.Locality, a.Region, a.Country, a.Phone)
}

// list joins the parts that are not blank.
func list(parts ...string) string {
	for i, part := range parts {
		parts[i] = strings.TrimSpace(part)
	}
	return plaintext.Line(strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", "))
}

func dated(word string, t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return word + " " + t.Format(time.DateOnly)
}

// Text returns the product, its variants and its messages, safe for a terminal.
func (p Product) Text() string {
	var s textBuilder
	s.add(0, "%s", p.Title)
	for _, v := range p.Variants {
		price, note := v.Price.String(), ""
		if v.Unit != nil {
			price += " per " + v.Unit.DisplayText
		}
		if v.Availability.Available != nil && !*v.Availability.Available {
			note = "not available"
		}
		s.add(1, "%s [%s]", list(v.Title, price, note), v.ID)
	}
	s.messages(1, p.Messages)
	s.terms(p.Policies, nil)
	return s.String()
}

// Text returns the cart as the User has to see it, safe for a terminal: every
// total in the Company's order, every message, beside its line if it has one, and
// what the Company may do with their data.
func (c *Cart) Text() string {
	s := textBuilder{currency: c.Currency}
	rest := s.lineItems(c.LineItems, c.Messages)
	s.discounts(c.Discounts)
	s.totals(0, c.Totals)
	s.messages(0, rest)
	s.consent(c.Buyer)
	s.terms(c.Policies, c.Links)
	return s.String()
}

// Text is [Cart.Text] for a checkout, with the buyer, the delivery and the order.
// A disclosure's image is given as a link.
func (c *Checkout) Text() string {
	s := textBuilder{currency: c.Currency}
	rest := s.lineItems(c.LineItems, c.Messages)
	if b := c.Buyer; b != nil {
		if who := list(b.FirstName+" "+b.LastName, b.Email, b.Phone); who != "" {
			s.add(0, "Buyer: %s", who)
		}
	}
	s.fulfillment(c.Fulfillment)
	s.discounts(c.Discounts)
	s.totals(0, c.Totals)
	s.messages(0, rest)
	s.consent(c.Buyer)
	s.terms(c.Policies, c.Links)
	if o := c.Order; o != nil {
		s.add(0, "Order: %s", list(cmp.Or(o.Label, o.ID), httpsOnly(o.PermalinkURL)))
	}
	return s.String()
}

func paymentText(instruments []Instrument) string {
	s := textBuilder{lines: []string{""}}
	for _, in := range instruments {
		s.add(0, "Pay with: %s %s", list(in.Type, in.HandlerID), string(in.Display))
	}
	return s.String()
}

// Text returns the order and what has happened to it, safe for a terminal.
func (o *Order) Text() string {
	s := textBuilder{currency: o.Currency}
	s.add(0, "Order: %s", list(cmp.Or(o.Label, o.ID), httpsOnly(o.PermalinkURL)))
	each, rest := sortMessages(o.Messages, "line_items", len(o.LineItems))
	for i, line := range o.LineItems {
		s.item(line.Item, line.Quantity.Total, " ("+line.Status+")")
		s.messages(1, each[i])
	}
	s.totals(0, o.Totals)
	for _, e := range o.Fulfillment.Expectations {
		s.add(0, "Delivery (%s): %s", e.MethodType, list(e.Destination.text(), e.Description))
	}
	for _, e := range o.Fulfillment.Events {
		s.add(0, "Event: %s", list(cmp.Or(dated(e.Type, e.OccurredAt), e.Type), e.Description, e.Carrier, e.TrackingNumber, httpsOnly(e.TrackingURL)))
	}
	for _, a := range o.Adjustments {
		s.add(0, "Adjustment: %s", list(cmp.Or(dated(a.Type, a.OccurredAt), a.Type), a.Status, a.Description))
		s.totals(1, a.Totals)
	}
	s.messages(0, rest)
	s.terms(o.Policies, nil)
	return s.String()
}

// Text returns the answer with its messages and HTTPS links, safe for a terminal.
func (a *Answer) Text() string {
	s := textBuilder{lines: []string{strings.TrimSpace(a.Answer.String())}}
	s.messages(0, a.Messages)
	s.terms(nil, a.Links)
	return s.String()
}
