package poppytest

import (
	"fmt"
	"maps"
)

// A ucpChoice is a purpose of UCP's Buyer Consent, or a segment of one.
type ucpChoice struct {
	Granted     *bool      `json:"granted"`
	Source      string     `json:"source"`
	Description string     `json:"description,omitempty"`
	Segments    ucpChoices `json:"segments,omitempty"`
}

type ucpChoices map[string]ucpChoice

// ucpDefaultConsent lets the store sell the buyer's data, and send them offers by email.
func ucpDefaultConsent() ucpChoices {
	byDefault := func(granted bool, description string, segments ucpChoices) ucpChoice {
		return ucpChoice{Granted: &granted, Source: "business", Description: description, Segments: segments}
	}
	return ucpChoices{
		"dev.ucp.consent.analytics":       byDefault(false, "Measuring how the store is used", nil),
		"dev.ucp.consent.preferences":     byDefault(false, "Keeping your settings", nil),
		"dev.ucp.consent.sale_or_sharing": byDefault(true, "Selling your personal data, or passing it on", nil),
		"dev.ucp.consent.marketing": byDefault(false, "Offers", ucpChoices{
			"dev.ucp.consent.marketing.email": byDefault(true, "Offers by email", nil),
			"dev.ucp.consent.marketing.sms":   byDefault(false, "Offers by text message", nil),
		}),
	}
}

// confirmed returns the choices as a request leaves them. It has to name each
// one, and may change a value only as the buyer's own.
func (advertised ucpChoices) confirmed(request ucpChoices) (ucpChoices, error) {
	next := ucpChoices{}
	for id, choice := range advertised {
		sent := request[id]
		switch {
		case sent.Granted == nil || sent.Description != "":
			return nil, fmt.Errorf("lacks the consent %s, or repeats its description", id)
		case sent.Source != "platform" && (sent.Source != choice.Source || *sent.Granted != *choice.Granted):
			return nil, fmt.Errorf("changes the consent %s, and not as the buyer's choice", id)
		}
		segments, err := choice.Segments.confirmed(sent.Segments)
		if err != nil {
			return nil, err
		}
		next[id] = ucpChoice{Granted: sent.Granted, Source: sent.Source, Description: choice.Description, Segments: segments}
	}
	return next, nil
}

// takeConsent applies the request's consent. One without any changes nothing.
func (b *ucpBasket) takeConsent(q *ucpCall) *refusal {
	if !q.active[ucpConsent] {
		return nil
	}
	if b.consent == nil {
		b.consent = ucpDefaultConsent()
	}
	var request struct {
		Buyer struct{ Consent ucpChoices }
	}
	if f := q.read(&request); f != nil || request.Buyer.Consent == nil {
		return f
	}
	next, err := b.consent.confirmed(request.Buyer.Consent)
	if err != nil {
		return q.invalid("%v", err)
	}
	b.consent = next
	return nil
}

func (b *ucpBasket) renderConsent(answer ucpObject) {
	if b.consent == nil {
		return
	}
	given, _ := answer["buyer"].(ucpObject)
	buyer := ucpObject{}
	maps.Copy(buyer, given)
	buyer["consent"] = b.consent
	answer["buyer"] = buyer
}
