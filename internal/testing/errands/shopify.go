package errands

import "strings"

// BuyShoes buys the last of a search's ten results in size 10, up to the hand-off.
func (m *Model) BuyShoes() {
	m.Helper()
	product := m.Find(m.Use("poppy_search_catalog", `{"query":"shoes"}`), `\n10\. .*\n *product_id: (\S+)`)
	variant := m.Find(m.Use("poppy_get_product", `{"product_id":"`+product+`","selected":[{"name":"Size","label":"10"}]}`), `variant_id: (\S+) \(.*Size 10,`)
	lines := `{"line_items":[{"variant_id":"` + variant + `","quantity":1}]}`
	basket, failed := m.Try("poppy_create_checkout", lines)
	if failed && strings.Contains(basket, "Hand a cart over") {
		basket = m.Use("poppy_create_cart", lines)
	}
	name := m.Find(basket, `\n(cart_id|checkout_id): `)
	m.Use("poppy_hand_off", `{"`+name+`":"`+m.Find(basket, `\n`+name+`: (\S+)`)+`"}`)
}
