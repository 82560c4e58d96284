package ucp

import (
	"cmp"
	"errors"
	"math/big"
	"strconv"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

// Money is an amount in a currency's minor unit: 1999 is 19.99 EUR, 1999 JPY or 1.999 KWD.
type Money struct {
	Amount int64 `json:"amount"`
	// Currency is an ISO 4217 code.
	Currency string `json:"currency"`
}

// Exponent returns how many decimal places the currency has in ISO 4217, which
// UCP follows. Locale data differs from that for some, such as IDR and IQD.
func (m Money) Exponent() int {
	switch strings.ToUpper(m.Currency) {
	case "BIF", "CLP", "DJF", "GNF", "ISK", "JPY", "KMF", "KRW", "PYG", "RWF", "UGX", "UYI", "VND", "VUV", "XAF", "XOF", "XPF":
		return 0
	case "BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND":
		return 3
	case "CLF", "UYW":
		return 4
	}
	return 2
}

// Decimal returns the amount in the major unit, such as "19.99".
func (m Money) Decimal() string { return decimal(m.Amount, m.Exponent()) }

// String returns the amount and the currency, such as "19.99 EUR".
func (m Money) String() string { return plaintext.Line(m.Decimal() + " " + m.Currency) }

func decimal(n int64, places int) string {
	digits, negative := strings.CutPrefix(strconv.FormatInt(n, 10), "-")
	if places > 0 {
		digits = strings.Repeat("0", max(0, places+1-len(digits))) + digits
		digits = digits[:len(digits)-places] + "." + digits[len(digits)-places:]
	}
	if negative {
		return "-" + digits
	}
	return digits
}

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
