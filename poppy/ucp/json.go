package ucp

// The types with an [Extra] field keep what they do not know.

// MarshalJSON encodes the fields and Extra.
func (b Buyer) MarshalJSON() ([]byte, error) {
	type fields Buyer
	return encodeOpen(fields(b), b.Extra)
}

// UnmarshalJSON puts members without a field in Extra.
func (b *Buyer) UnmarshalJSON(data []byte) error {
	type fields Buyer
	return decodeOpen(data, (*fields)(b), &b.Extra)
}

// MarshalJSON encodes the fields and Extra.
func (c Cart) MarshalJSON() ([]byte, error) {
	type fields Cart
	return encodeOpen(fields(c), c.Extra)
}

// UnmarshalJSON puts members without a field in Extra.
func (c *Cart) UnmarshalJSON(data []byte) error {
	type fields Cart
	return decodeOpen(data, (*fields)(c), &c.Extra)
}

// MarshalJSON encodes the fields and Extra.
func (c Checkout) MarshalJSON() ([]byte, error) {
	type fields Checkout
	return encodeOpen(fields(c), c.Extra)
}

// UnmarshalJSON puts members without a field in Extra.
func (c *Checkout) UnmarshalJSON(data []byte) error {
	type fields Checkout
	return decodeOpen(data, (*fields)(c), &c.Extra)
}

// MarshalJSON encodes the fields and Extra.
func (c Context) MarshalJSON() ([]byte, error) {
	type fields Context
	return encodeOpen(fields(c), c.Extra)
}

// UnmarshalJSON puts members without a field in Extra.
func (c *Context) UnmarshalJSON(data []byte) error {
	type fields Context
	return decodeOpen(data, (*fields)(c), &c.Extra)
}

// MarshalJSON encodes the fields and Extra.
func (d Destination) MarshalJSON() ([]byte, error) {
	type fields Destination
	return encodeOpen(fields(d), d.Extra)
}

// UnmarshalJSON puts members without a field in Extra.
func (d *Destination) UnmarshalJSON(data []byte) error {
	type fields Destination
	return decodeOpen(data, (*fields)(d), &d.Extra)
}

// MarshalJSON encodes the fields and Extra.
func (d Discounts) MarshalJSON() ([]byte, error) {
	type fields Discounts
	return encodeOpen(fields(d), d.Extra)
}

// UnmarshalJSON puts members without a field in Extra.
func (d *Discounts) UnmarshalJSON(data []byte) error {
	type fields Discounts
	return decodeOpen(data, (*fields)(d), &d.Extra)
}

// MarshalJSON encodes the fields and Extra.
func (f Filters) MarshalJSON() ([]byte, error) {
	type fields Filters
	return encodeOpen(fields(f), f.Extra)
}

// UnmarshalJSON puts members without a field in Extra.
func (f *Filters) UnmarshalJSON(data []byte) error {
	type fields Filters
	return decodeOpen(data, (*fields)(f), &f.Extra)
}

// MarshalJSON encodes the fields and Extra.
func (f Fulfillment) MarshalJSON() ([]byte, error) {
	type fields Fulfillment
	return encodeOpen(fields(f), f.Extra)
}

// UnmarshalJSON puts members without a field in Extra.
func (f *Fulfillment) UnmarshalJSON(data []byte) error {
	type fields Fulfillment
	return decodeOpen(data, (*fields)(f), &f.Extra)
}

// MarshalJSON encodes the fields and Extra.
func (f FulfillmentGroup) MarshalJSON() ([]byte, error) {
	type fields FulfillmentGroup
	return encodeOpen(fields(f), f.Extra)
}

// UnmarshalJSON puts members without a field in Extra.
func (f *FulfillmentGroup) UnmarshalJSON(data []byte) error {
	type fields FulfillmentGroup
	return decodeOpen(data, (*fields)(f), &f.Extra)
}

// MarshalJSON encodes the fields and Extra.
func (f FulfillmentMethod) MarshalJSON() ([]byte, error) {
	type fields FulfillmentMethod
	return encodeOpen(fields(f), f.Extra)
}

// UnmarshalJSON puts members without a field in Extra.
func (f *FulfillmentMethod) UnmarshalJSON(data []byte) error {
	type fields FulfillmentMethod
	return decodeOpen(data, (*fields)(f), &f.Extra)
}

// MarshalJSON encodes the fields and Extra.
func (i Item) MarshalJSON() ([]byte, error) {
	type fields Item
	return encodeOpen(fields(i), i.Extra)
}

// UnmarshalJSON puts members without a field in Extra.
func (i *Item) UnmarshalJSON(data []byte) error {
	type fields Item
	return decodeOpen(data, (*fields)(i), &i.Extra)
}

// MarshalJSON encodes the fields and Extra.
func (l LineItem) MarshalJSON() ([]byte, error) {
	type fields LineItem
	return encodeOpen(fields(l), l.Extra)
}

// UnmarshalJSON puts members without a field in Extra.
func (l *LineItem) UnmarshalJSON(data []byte) error {
	type fields LineItem
	return decodeOpen(data, (*fields)(l), &l.Extra)
}

// MarshalJSON encodes the fields and Extra.
func (o Order) MarshalJSON() ([]byte, error) {
	type fields Order
	return encodeOpen(fields(o), o.Extra)
}

// UnmarshalJSON puts members without a field in Extra.
func (o *Order) UnmarshalJSON(data []byte) error {
	type fields Order
	return decodeOpen(data, (*fields)(o), &o.Extra)
}

// MarshalJSON encodes the fields and Extra.
func (p Product) MarshalJSON() ([]byte, error) {
	type fields Product
	return encodeOpen(fields(p), p.Extra)
}

// UnmarshalJSON puts members without a field in Extra.
func (p *Product) UnmarshalJSON(data []byte) error {
	type fields Product
	return decodeOpen(data, (*fields)(p), &p.Extra)
}

// MarshalJSON encodes the fields and Extra.
func (v Variant) MarshalJSON() ([]byte, error) {
	type fields Variant
	return encodeOpen(fields(v), v.Extra)
}

// UnmarshalJSON puts members without a field in Extra.
func (v *Variant) UnmarshalJSON(data []byte) error {
	type fields Variant
	return decodeOpen(data, (*fields)(v), &v.Extra)
}

// MarshalJSON encodes the fields and Extra.
func (r CartRequest) MarshalJSON() ([]byte, error) {
	type fields CartRequest
	return encodeOpen(fields(r), r.Extra)
}

// UnmarshalJSON replaces, each as a whole, the members that data has, and keeps
// the rest. Members without a field go to Extra.
func (r *CartRequest) UnmarshalJSON(data []byte) error {
	type fields CartRequest
	data, err := overlay(r, data)
	if err != nil {
		return err
	}
	return decodeOpen(data, (*fields)(r), &r.Extra)
}

// MarshalJSON encodes the fields and Extra.
func (r CheckoutRequest) MarshalJSON() ([]byte, error) {
	type fields CheckoutRequest
	return encodeOpen(fields(r), r.Extra)
}

// UnmarshalJSON replaces, each as a whole, the members that data has, and keeps
// the rest. Members without a field go to Extra.
func (r *CheckoutRequest) UnmarshalJSON(data []byte) error {
	type fields CheckoutRequest
	data, err := overlay(r, data)
	if err != nil {
		return err
	}
	return decodeOpen(data, (*fields)(r), &r.Extra)
}
