package ucp

// What carts and checkouts are made of.

// A LineItem is a line of a cart or a checkout. A request needs only Item.ID and
// Quantity: what the Company sets is left out when it is sent.
type LineItem struct {
	// ID is the line's own, which the Company gives it.
	ID       string  `json:"id,omitempty"`
	Item     Item    `json:"item"`
	Quantity int64   `json:"quantity"`
	Totals   []Total `json:"totals,omitempty"`
	Extra    Extra   `json:"-"`
}

// Line returns the line for a quantity of a [Variant].
func Line(variantID string, quantity int64) LineItem {
	return LineItem{Item: Item{ID: variantID}, Quantity: quantity}
}

// An Item is what a line is for.
type Item struct {
	// ID is a [Variant]'s, not a Product's.
	ID    string `json:"id"`
	Title string `json:"title,omitempty"`
	// Price is for one, in the minor unit of the resource's currency.
	Price    int64  `json:"price,omitempty"`
	Unit     *Unit  `json:"quantity_unit,omitempty"`
	ImageURL string `json:"image_url,omitempty"`
	Extra    Extra  `json:"-"`
}

// A Buyer is the User, as far as the Company needs to know them.
type Buyer struct {
	FirstName string `json:"first_name,omitempty"`
	LastName  string `json:"last_name,omitempty"`
	Email     string `json:"email,omitempty"`
	// Phone is in E.164 form.
	Phone   string  `json:"phone_number,omitempty"`
	Consent Consent `json:"consent,omitempty"`
	Extra   Extra   `json:"-"`
}

// Discounts are the codes that were entered, and what the Company took off.
type Discounts struct {
	Codes   []string          `json:"codes,omitzero"`
	Applied []AppliedDiscount `json:"applied,omitempty"`
	Extra   Extra             `json:"-"`
}

// An AppliedDiscount is a reduction that the totals include.
type AppliedDiscount struct {
	// Code is empty for one that the Company applied by itself.
	Code   string `json:"code,omitempty"`
	Title  string `json:"title"`
	Amount int64  `json:"amount"`
}
