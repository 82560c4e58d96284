package poppytest

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// maxOrders is how many of an account's latest orders are kept.
const maxOrders = 1000

// Money is an amount as the shop writes it: {"amount":"18.50","currency":"EUR"}.
type Money struct {
	Amount   string `json:"amount"`
	Currency string `json:"currency"`
}

// String returns the amount and the currency.
func (m Money) String() string { return m.Amount + " " + m.Currency }

func euros(cents int) Money {
	return Money{Amount: fmt.Sprintf("%d.%02d", cents/100, cents%100), Currency: "EUR"}
}

// A Product is something that the shop sells.
type Product struct {
	SKU   string `json:"sku"`
	Name  string `json:"name"`
	Price Money  `json:"price"`

	cents int
	shoe  shoe
}

// An Order is an order of an account.
type Order struct {
	ID       string `json:"id"`
	SKU      string `json:"sku"`
	Quantity int    `json:"quantity"`
	Total    Money  `json:"total"`
	// Status is "open", "shipped" or "cancelled". Only an open order can be cancelled.
	Status string `json:"status"`
	Note   string `json:"note,omitempty"`

	cents int
}

type cartLine struct {
	SKU      string `json:"sku"`
	Quantity int    `json:"quantity"`
}

// A shop is the Company's business, on no particular channel. Company.mu guards it.
type shop struct {
	products  []Product
	orders    map[string][]*Order // by account
	lastOrder int
}

func newShop() shop {
	product := func(sku, name string, cents int) Product {
		return Product{SKU: sku, Name: name, Price: euros(cents), cents: cents}
	}
	return shop{orders: map[string][]*Order{}, lastOrder: 500_000, products: []Product{
		product("kettle-steel", "Steel kettle", 3900),
		product("kettle-copper", "Copper kettle", 8900),
		product("teapot-glass", "Glass teapot", 1850),
		product("tea-green", "Green tea, 100 g", 650),
	}}
}

// Orders returns an account's orders, oldest first.
func (c *Company) Orders(account string) []Order {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.orderValues(account)
}

// SetPrice changes a product's price, and so the terms of buying it. It panics
// on an unknown SKU.
func (c *Company) SetPrice(sku string, cents int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p, err := c.shop.product(sku)
	if err != nil {
		panic("poppytest: " + err.Error())
	}
	p.cents, p.Price = cents, euros(cents)
}

// The rest of this file runs under Company.mu.

func (c *Company) ordersOf(account string) []*Order {
	n := 1 + slices.IndexFunc(c.options().Accounts, func(a Account) bool { return a.Name == account })
	if c.shop.orders[account] == nil && n > 0 {
		c.shop.orders[account] = []*Order{
			{ID: strconv.Itoa(n*1000 + 1), SKU: "teapot-glass", Quantity: 1, Total: euros(1850), cents: 1850, Status: "open"},
			{ID: strconv.Itoa(n*1000 + 2), SKU: "tea-green", Quantity: 2, Total: euros(1300), cents: 1300, Status: "shipped"},
		}
	}
	return c.shop.orders[account]
}

func (c *Company) orderValues(account string) []Order {
	orders := []Order{}
	for _, o := range c.ordersOf(account) {
		orders = append(orders, *o)
	}
	return orders
}

func (c *Company) order(account, id string) (*Order, error) {
	for _, o := range c.ordersOf(account) {
		if o.ID == id {
			return o, nil
		}
	}
	return nil, &Error{Status: http.StatusNotFound, Code: "order_not_found", Message: fmt.Sprintf("There is no order %q.", id)}
}

func (c *Company) openOrder(account, id string) (*Order, error) {
	o, err := c.order(account, id)
	if err == nil && o.Status != "open" {
		return nil, &Error{Status: http.StatusConflict, Code: "order_not_open", Message: fmt.Sprintf("Order %s is %s.", o.ID, o.Status)}
	}
	return o, err
}

func (c *Company) placeOrder(account string, o Order) Order {
	c.shop.lastOrder++
	o.ID, o.Status, o.Total = strconv.Itoa(c.shop.lastOrder), "open", euros(o.cents)
	orders := latest[*Order](c.ordersOf(account))
	orders.add(&o, maxOrders)
	c.shop.orders[account] = orders
	return o
}

func (s *shop) product(sku string) (*Product, error) {
	i := slices.IndexFunc(s.products, func(p Product) bool { return p.SKU == sku })
	if i < 0 {
		return nil, &Error{Status: http.StatusNotFound, Code: "product_not_found", Message: fmt.Sprintf("There is no product %q.", sku)}
	}
	return &s.products[i], nil
}

func (s *shop) search(query string) []Product {
	query = strings.ToLower(strings.TrimSpace(query))
	return slices.DeleteFunc(slices.Clone(s.products), func(p Product) bool { return !strings.Contains(strings.ToLower(p.Name), query) })
}

// line checks a product and a quantity, of which 0 means 1.
func (s *shop) line(sku string, quantity int) (*Product, int, error) {
	if quantity < 0 || quantity > 1000 {
		return nil, 0, &Error{Status: http.StatusBadRequest, Code: "invalid_request", Message: "The quantity is from 1 to 1000."}
	}
	p, err := s.product(sku)
	return p, cmp.Or(quantity, 1), err
}

func (s *shop) cart(of *session) map[string]any {
	total := 0
	for _, line := range of.cart {
		p, _ := s.product(line.SKU)
		total += p.cents * line.Quantity
	}
	return map[string]any{"items": append([]cartLine{}, of.cart...), "total": euros(total)}
}
