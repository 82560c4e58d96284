package ucp

import (
	"encoding/json"
	"fmt"
	"maps"

	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/operations"
)

// A bill is what a checkout sells and charges, without its wording, which a
// Company may change as it completes. It is stored.
type bill struct {
	Company  string `json:"company"`
	Currency string `json:"currency"`
	// Amounts are the totals that are not zero, by type.
	Amounts map[string]int64 `json:"amounts"`
	// Quantities are by the item's ID.
	Quantities map[string]int64 `json:"quantities"`
}

func billOf(company string, c *Checkout) *bill {
	b := &bill{Company: company, Currency: c.Currency, Amounts: map[string]int64{}, Quantities: map[string]int64{}}
	for _, t := range c.Totals {
		if t.Amount != 0 {
			b.Amounts[t.Type] += t.Amount
		}
	}
	for _, line := range c.LineItems {
		b.Quantities[line.Item.ID] += line.Quantity
	}
	return b
}

func (b *bill) total() Money { return Money{Amount: b.Amounts[totalType], Currency: b.Currency} }

// compare returns a [*MismatchError] if placed is an order for anything but b,
// which may be nil. UCP has no conditional completion, so a checkout can change
// between its last reading and its payment.
func (b *bill) compare(placed *Checkout) error {
	if b == nil || placed.Status != StatusCompleted {
		return nil
	}
	charged := billOf(b.Company, placed)
	if charged.Currency == b.Currency && maps.Equal(charged.Amounts, b.Amounts) && maps.Equal(charged.Quantities, b.Quantities) {
		return nil
	}
	return &MismatchError{Company: b.Company, Checkout: placed, Approved: b.total(), Charged: charged.total()}
}

// billHeader carries the approved bill to [ReadResponse], apart from the body,
// which is the Company's. It is never sent.
const billHeader = "Approved-Bill"

// attachedBill returns nil if response has none.
func attachedBill(response *operations.Response) *bill {
	var b bill
	if json.Unmarshal([]byte(response.Header.Get(billHeader)), &b) != nil {
		return nil
	}
	return &b
}

// A MismatchError means that the order was placed, but with other totals, items
// or quantities than the User approved. The call returns the checkout beside it.
// The outcome is [operations.Performed], so do not buy again.
type MismatchError struct {
	// Company is the Company's domain.
	Company string
	// Checkout is the completed one.
	Checkout *Checkout
	// Approved and Charged are the grand totals. They are equal if something else differs.
	Approved, Charged Money
}

// Error gives both totals, and says what to do next.
func (e *MismatchError) Error() string {
	difference := fmt.Sprintf("for %s and not the approved %s", e.Charged, e.Approved)
	if e.Charged == e.Approved {
		difference = fmt.Sprintf("for the approved %s, with other items or charges", e.Approved)
	}
	return fmt.Sprintf("%s placed the order, but %s: show it to the User, and do not buy again", e.Company, difference)
}

// As serves poppy.Explain.
func (e *MismatchError) As(target any) bool { return problem.OrderMismatch.Note(target, e.Company) }
