package ucp

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/session"
)

// A PaymentHandler is a way to pay. Its Spec says how to get a credential.
type PaymentHandler struct {
	// Name is a reverse-domain name, such as "com.example.pay".
	Name string `json:"name,omitempty"`
	// ID is for [Instrument.HandlerID].
	ID      string `json:"id"`
	Version string `json:"version"`
	Spec    string `json:"spec,omitempty"`
	Schema  string `json:"schema,omitempty"`
	// Config and AvailableInstruments are as the handler's specification defines them.
	Config               json.RawMessage `json:"config,omitempty"`
	AvailableInstruments json.RawMessage `json:"available_instruments,omitempty"`
}

// An Instrument is what the User pays with. All of it but the Credential is
// shown to the User, and kept in the ledger.
type Instrument struct {
	// ID names the instrument. The default is its place in the list.
	ID string `json:"id"`
	// HandlerID is the ID of one of [Checkout.PaymentHandlers].
	HandlerID string `json:"handler_id"`
	// Type is the handler's word for it, such as "card".
	Type           string   `json:"type"`
	BillingAddress *Address `json:"billing_address,omitempty"`
	// Display is a JSON object by which the User knows the instrument, such as
	// {"brand":"visa","last_digits":"4242"}.
	Display    json.RawMessage `json:"display,omitempty"`
	Credential Credential      `json:"-"`
}

// A Credential is what a payment handler gave for one payment. It is kept sealed
// until the outcome is known, and reaches no terms, ledger, export, error or log.
type Credential struct {
	// Type is the handler's word for it, such as "token".
	Type  string
	Token session.Secret
	// Members is a JSON object with whatever else the handler defines.
	Members session.Secret
}

// paymentPayload returns a completion's payload, which reveals the credentials.
func paymentPayload(instruments []Instrument) (object, error) {
	list := make([]any, len(instruments))
	for i, instrument := range instruments {
		var wire object
		if err := recode(instrument, &wire); err != nil {
			return nil, fmt.Errorf("instrument %d has a Display that is not JSON", i)
		}
		credential, err := instrument.Credential.reveal()
		if err != nil {
			return nil, fmt.Errorf("instrument %d %w", i, err)
		}
		if credential != nil {
			wire["credential"] = credential
		}
		wire["selected"], list[i] = true, wire
	}
	return object{"payment": object{"instruments": list}}, nil
}

func (c Credential) reveal() (object, error) {
	if c == (Credential{}) {
		return nil, nil
	}
	var members object
	// The decoder's own error could quote the secret.
	if strictjson.Unmarshal([]byte(cmp.Or(c.Members.Reveal(), "{}")), &members) != nil || members == nil {
		return nil, errors.New("has a Credential whose Members is not a JSON object")
	}
	if c.Type == "" {
		return nil, errors.New("has a Credential without a Type")
	}
	members["type"] = c.Type
	if !c.Token.IsZero() {
		members["token"] = c.Token.Reveal()
	}
	return members, nil
}
