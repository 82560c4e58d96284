package ucp

import (
	"cmp"
	"errors"
	"math/big"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/poppy"
)

// Money is an amount in a currency's minor unit, as UCP writes every amount.
type Money = poppy.Money

// A Total is one line of a bill. Show every one, in the order given, and never
// a sum of your own (UCP's Checkout, Rendering Contract).
type Total struct {
	// Type is "subtotal", "discount", "items_discount", "fulfillment", "tax", "fee",
	// "total", or one of the Company's own.
	Type        string `json:"type,omitempty"`
	DisplayText string `json:"display_text,omitempty"`
	// Amount is in the minor unit of the resource's currency. A discount is negative.
	Amount int64 `json:"amount"`
	// Lines itemise the amount.
	Lines []Total `json:"lines,omitempty"`
}

const totalType = "total"

var totalLabels = map[string]string{
	"subtotal": "Subtotal", "discount": "Discount", "items_discount": "Item discounts",
	"fulfillment": "Shipping", "tax": "Tax", "fee": "Fee", totalType: "Total",
}

// Label returns the Company's words for the line, or else UCP's, safe for a terminal.
func (t Total) Label() string {
	return cmp.Or(plaintext.Line(t.DisplayText), totalLabels[t.Type], plaintext.Line(t.Type))
}

// UnmarshalJSON refuses a total without an amount, which would read as free.
func (t *Total) UnmarshalJSON(data []byte) error {
	type line struct {
		DisplayText string `json:"display_text"`
		Amount      *int64 `json:"amount"`
	}
	var wire struct {
		Type        string `json:"type"`
		DisplayText string `json:"display_text"`
		Amount      *int64 `json:"amount"`
		Lines       []line `json:"lines"`
	}
	if err := strictjson.Unmarshal(data, &wire); err != nil {
		return err
	}
	if wire.Amount == nil {
		return errNoAmount
	}
	*t = Total{Type: wire.Type, DisplayText: wire.DisplayText, Amount: *wire.Amount}
	for _, l := range wire.Lines {
		if l.Amount == nil {
			return errNoAmount
		}
		t.Lines = append(t.Lines, Total{DisplayText: l.DisplayText, Amount: *l.Amount})
	}
	return nil
}

var errNoAmount = errors.New("a total has no amount")

// addsUp reports whether there is one grand total, and the rest come to it. If
// not, only the User may complete the checkout (UCP's Checkout, Verification).
func (c *Checkout) addsUp() bool {
	var grand int
	balance := new(big.Int)
	for _, t := range c.Totals {
		if t.Type == totalType {
			grand++
			balance.Sub(balance, big.NewInt(t.Amount))
		} else {
			balance.Add(balance, big.NewInt(t.Amount))
		}
	}
	return grand == 1 && balance.Sign() == 0
}
