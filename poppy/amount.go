package poppy

import (
	"fmt"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/money"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
)

// Money is an amount in a currency's minor unit: 1999 is 19.99 EUR, 1999 JPY or 1.999 KWD.
type Money struct {
	Amount int64 `json:"amount"`
	// Currency is an ISO 4217 code.
	Currency string `json:"currency"`
}

// ParseMoney reads an amount as a person types it, such as "19.99 EUR" or "20 usd". It is in
// the major unit, is not negative, and has no separator but the decimal point.
func ParseMoney(text string) (Money, error) {
	if words := strings.Fields(strings.ToUpper(text)); len(words) == 2 {
		if minor, ok := money.ParseTyped(words[0], words[1]); ok {
			return Money{Amount: minor, Currency: words[1]}, nil
		}
	}
	return Money{}, problem.InvalidArguments.New(fmt.Sprintf("%.40q is not an amount and its currency, such as 19.99 EUR", text))
}

// Exponent returns how many decimal places the currency has in ISO 4217. Locale
// data differs from that for some, such as IDR and IQD.
func (m Money) Exponent() int { return money.Exponent(m.Currency) }

// Decimal returns the amount in the major unit, such as "19.99".
func (m Money) Decimal() string { return money.Decimal(m.Amount, m.Exponent()) }

// String returns the amount and the currency, such as "19.99 EUR".
func (m Money) String() string { return plaintext.Line(m.Decimal() + " " + m.Currency) }

// An AmountKind is what an approval's terms say about money.
type AmountKind string

const (
	// AmountNone means that the terms name no money. The action may still cost some:
	// a confirmation shows only the request, and a request seldom has the price.
	AmountNone = AmountKind(money.None)
	// AmountCharge means that the terms come to one amount, which may be zero.
	AmountCharge = AmountKind(money.Charge)
	// AmountRefund means that the only money in the terms goes back to the User.
	AmountRefund = AmountKind(money.Refund)
	// AmountUnclear means that the terms name money, but no one amount is sure.
	AmountUnclear = AmountKind(money.Unclear)
)

// Amount reads what the action costs from Terms, never from Summary. The Money is set
// for an [AmountCharge] and an [AmountRefund], and is never negative.
//
// It reads a UCP checkout's total. A Company's own terms have no fixed keys (Operations §3),
// so it takes one total beside its usual parts, or one price, fee or refund alone, written
// as {"amount":"18.50","currency":"EUR"}, as "18.50 EUR", or as a decimal or a number of
// cents beside a currency. Anything else is [AmountUnclear]: several amounts, a price beside a
// quantity, a payment that recurs, 1850 with no unit, money in prose. So is any money in
// a confirmation, whose figures the agent wrote and no Company has agreed to.
func (a *Approval) Amount() (Money, AmountKind) {
	var read money.Reading
	switch {
	case a.Channel == ChannelUCP && a.Action == "complete_checkout":
		read = money.ReadCheckout(a.Terms)
	case a.OperationID != "":
		read = money.ReadTerms(a.Terms)
	case money.ReadTerms(a.Terms).Kind == money.None:
		return Money{}, AmountNone
	default:
		return Money{}, AmountUnclear
	}
	return Money{Amount: read.Minor, Currency: read.Currency}, AmountKind(read.Kind)
}
