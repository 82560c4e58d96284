package ucp

import (
	"crypto/sha256"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
)

// purchase returns all of a checkout that the User commits to: everything but
// what a Company may change from one read to the next without changing the deal.
func (c *Checkout) purchase() *Checkout {
	p := &Checkout{
		ID: c.ID, Status: StatusReadyForComplete, LineItems: c.LineItems, Buyer: c.Buyer, Discounts: c.Discounts,
		Currency: c.Currency, Totals: c.Totals, Links: c.Links, Policies: c.Policies, Extra: maps.Clone(c.Extra),
		Messages: slices.DeleteFunc(slices.Clone(c.Messages), func(m Message) bool { return m.Type != MessageWarning }),
	}
	for _, member := range []string{"payment", "signals", "attribution", "actions"} {
		delete(p.Extra, member)
	}
	if c.Fulfillment != nil {
		p.Fulfillment = &Fulfillment{}
		for _, m := range c.Fulfillment.Methods {
			p.Fulfillment.Methods = append(p.Fulfillment.Methods, m.chosen())
		}
	}
	return p
}

// chosen returns m with only what is selected. An estimate counts by its day, as
// it may be worked out from the time of each read.
func (m FulfillmentMethod) chosen() FulfillmentMethod {
	m.Destinations = slices.DeleteFunc(slices.Clone(m.Destinations), func(d Destination) bool {
		return m.SelectedDestinationID != "" && d.ID != m.SelectedDestinationID
	})
	m.Groups = slices.Clone(m.Groups)
	for i := range m.Groups {
		g := &m.Groups[i]
		g.Options = slices.DeleteFunc(slices.Clone(g.Options), func(o FulfillmentOption) bool { return g.SelectedOptionID != "" && o.ID != g.SelectedOptionID })
		for j := range g.Options {
			o := &g.Options[j]
			o.Earliest, o.Latest = day(o.Earliest), day(o.Latest)
		}
	}
	return m
}

func day(t time.Time) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, t.Location())
}

func (c *Checkout) fingerprint() []byte {
	data, _ := json.Marshal(c.purchase()) // One that cannot be encoded matches none that was decoded.
	sum := sha256.Sum256([]byte(approvals.Canonical(data)))
	return sum[:]
}

// completable reports whether c is ready, and is what has that fingerprint.
func (c *Checkout) completable(approved []byte) bool {
	return c.Status == StatusReadyForComplete && c.addsUp() && slices.Equal(c.fingerprint(), approved)
}
