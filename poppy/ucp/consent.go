package ucp

import (
	"cmp"
	"encoding/json"
	"iter"
	"maps"
	"reflect"
	"slices"

	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

// The purposes that UCP names, and the segments of marketing.
const (
	ConsentAnalytics      = "dev.ucp.consent.analytics"
	ConsentMarketing      = "dev.ucp.consent.marketing"
	ConsentMarketingEmail = "dev.ucp.consent.marketing.email"
	ConsentMarketingSMS   = "dev.ucp.consent.marketing.sms"
	ConsentPreferences    = "dev.ucp.consent.preferences"
	ConsentSaleOrSharing  = "dev.ucp.consent.sale_or_sharing"
)

// consentLabels stand in for a description that a Company leaves out.
var consentLabels = map[string]string{
	ConsentAnalytics: "Analytics", ConsentPreferences: "Remembering preferences", ConsentSaleOrSharing: "Sale or sharing of personal data",
	ConsentMarketing: "Marketing", ConsentMarketingEmail: "Marketing by email", ConsentMarketingSMS: "Marketing by text message",
}

// The values of [ConsentChoice.Source].
const (
	// SourceBusiness marks the Company's default.
	SourceBusiness = "business"
	// SourcePlatform marks what the User chose.
	SourcePlatform = "platform"
)

// Consent says what a Company may do with the User's data, by the ID of each
// purpose. A Company sets defaults, which hold until the User changes them: show
// them, as Text does, and pass an answer to [Buyer.SetConsent]. A default is never
// sent as the User's choice (UCP's Buyer Consent, Normative requirements).
type Consent map[string]ConsentChoice

// A ConsentChoice is the state of one purpose, or of a segment of one.
type ConsentChoice struct {
	Granted bool `json:"granted"`
	// Source is empty in UCP 2026-04-08, which does not tell.
	Source      string `json:"source,omitempty"`
	Description string `json:"description,omitempty"`
	Links       []Link `json:"links,omitempty"`
	// Segments override their purpose, as for marketing by email.
	Segments Consent `json:"segments,omitempty"`
}

// MarshalJSON encodes a choice that is only granted or not as UCP 2026-04-08 does.
func (c ConsentChoice) MarshalJSON() ([]byte, error) {
	type fields ConsentChoice
	if c.Source == "" && c.Description == "" && len(c.Links) == 0 && len(c.Segments) == 0 {
		return json.Marshal(c.Granted)
	}
	return json.Marshal(fields(c))
}

// UnmarshalJSON also takes that form.
func (c *ConsentChoice) UnmarshalJSON(data []byte) error {
	type fields ConsentChoice
	*c = ConsentChoice{}
	if data[0] != '{' {
		return strictjson.Unmarshal(data, &c.Granted)
	}
	return strictjson.Unmarshal(data, (*fields)(c))
}

// All yields each purpose and then its segments, in the order of their IDs.
func (c Consent) All() iter.Seq2[string, ConsentChoice] {
	return func(yield func(string, ConsentChoice) bool) {
		for _, id := range slices.Sorted(maps.Keys(c)) {
			if !yield(id, c[id]) {
				return
			}
			for _, segment := range slices.Sorted(maps.Keys(c[id].Segments)) {
				if !yield(segment, c[id].Segments[segment]) {
					return
				}
			}
		}
	}
}

// line returns a choice for the User to read, safe for a terminal. It is empty for
// what the Company may not do by its own default.
func (c ConsentChoice) line(id string) string {
	var state string
	switch {
	case c.Source == SourcePlatform && c.Granted:
		state = "You allowed"
	case c.Source == SourcePlatform:
		state = "You refused"
	case c.Granted:
		state = "Allowed unless you refuse"
	default:
		return ""
	}
	parts := []string{cmp.Or(c.Description, consentLabels[id], id)}
	for _, l := range c.Links {
		parts = append(parts, httpsOnly(l.URL))
	}
	return plaintext.Line(state + ": " + list(parts...))
}

// SetConsent records the User's own answer about a purpose or a segment that the
// Company lists. To refuse a purpose is to refuse its segments too. Call it on the
// request in [Client.UpdateCart] or [Client.UpdateCheckout].
func (b *Buyer) SetConsent(id string, granted bool) error {
	if b == nil || !b.Consent.set(id, granted) {
		return outcome.InvalidError("the Company lists no consent " + plaintext.Quote(id))
	}
	return nil
}

// set reports whether c has id.
func (c Consent) set(id string, granted bool) bool {
	choice, found := c[id]
	if !found {
		return slices.ContainsFunc(slices.Collect(maps.Values(c)), func(purpose ConsentChoice) bool { return purpose.Segments.set(id, granted) })
	}
	choice.Granted, choice.Source = granted, SourcePlatform
	c[id] = choice
	if !granted {
		for segment := range choice.Segments {
			choice.Segments.set(segment, false)
		}
	}
	return true
}

// withConsentOf returns the buyer for an update, with all that current lists and
// what b changes of it. A request that replaces the buyer then loses no choice.
func (b *Buyer) withConsentOf(current *Buyer) (*Buyer, error) {
	if current == nil || current.Consent == nil {
		return b, nil
	}
	merged, before := *cmp.Or(b, &Buyer{}), maps.Collect(current.Consent.All())
	requested := merged.Consent
	merged.Consent = current.Consent
	for id, choice := range requested.All() {
		was, listed := before[id]
		if listed && choice.Granted == was.Granted && (choice.Source != SourcePlatform || was.Source == SourcePlatform) {
			continue
		}
		if err := merged.SetConsent(id, choice.Granted); err != nil {
			return nil, err
		}
	}
	return &merged, nil
}

// forRequest returns b with the consent that an edition sends. That is none until
// the User has chosen something, and then every purpose with its source.
func (b *Buyer) forRequest(e *edition) *Buyer {
	if b == nil {
		return nil
	}
	sent := *b
	sent.Consent = nil
	for _, choice := range b.Consent.All() {
		// A boolean has no source, so every refusal has to be repeated to last.
		if choice.Source == SourcePlatform || e.flatConsent && !choice.Granted {
			sent.Consent = b.Consent.forRequest(e)
			break
		}
	}
	if len(b.Consent) > 0 && reflect.DeepEqual(sent, Buyer{}) {
		return nil
	}
	return &sent
}

func (c Consent) forRequest(e *edition) Consent {
	sent := Consent{}
	for id, choice := range c {
		switch {
		case !e.flatConsent:
			sent[id] = ConsentChoice{Granted: choice.Granted, Source: cmp.Or(choice.Source, SourceBusiness), Segments: choice.Segments.forRequest(e)}
		case choice.Source == SourcePlatform || !choice.Granted:
			sent[id] = ConsentChoice{Granted: choice.Granted}
		}
	}
	return sent
}
