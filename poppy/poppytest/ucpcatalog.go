package poppytest

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	ucpCurrency      = "EUR"
	ucpProductPrefix = "gid://shop/Product/"
	ucpVariantPrefix = "gid://shop/ProductVariant/"
	// ucpSoldOut is listed, and cannot be bought.
	ucpSoldOut  = "matches-gift"
	ucpPageSize = 10
)

// catalog returns the variants as they were priced when the call arrived.
func (q *ucpCall) catalog() []Product {
	all := append(slices.Clip(q.products), Product{SKU: ucpSoldOut, Name: "Gift matches", cents: 300})
	if q.opts.UCP.Hosted {
		all = append(all, shoes()...)
	}
	return all
}

// productSKU is that of the product which p is a variant of.
func (p Product) productSKU() string { return cmp.Or(p.shoe.model, p.SKU) }

func (p Product) soldOut() bool { return p.SKU == ucpSoldOut || p.shoe.soldOut() }

// byProduct puts each product's variants together.
func byProduct(variants []Product) (products [][]Product) {
	for i, v := range variants {
		if i == 0 || v.productSKU() != variants[i-1].productSKU() {
			products = append(products, nil)
		}
		products[len(products)-1] = append(products[len(products)-1], v)
	}
	return products
}

// variant returns the variant with that ID.
func (q *ucpCall) variant(id string) (Product, bool) {
	p, ok := q.find(id)
	return p, ok && id == ucpVariantPrefix+p.SKU
}

// find is variant, but also takes a product's ID for its first variant's.
func (q *ucpCall) find(id string) (Product, bool) {
	for _, p := range q.catalog() {
		if id == ucpVariantPrefix+p.SKU || id == ucpProductPrefix+p.productSKU() {
			return p, true
		}
	}
	return Product{}, false
}

// ucpProduct describes the product of some variants.
func (q *ucpCall) ucpProduct(variants ...Product) ucpObject {
	p := variants[0]
	if p.shoe.model != "" {
		return q.ucpShoes(variants)
	}
	price, description := ucpObject{"amount": p.cents, "currency": ucpCurrency}, ucpObject{"plain": p.Name + " from our own shelves."}
	variant := ucpObject{
		"id": ucpVariantPrefix + p.SKU, "sku": p.SKU, "title": "Standard", "description": description, "price": price,
		"availability": ucpObject{"available": !p.soldOut()},
	}
	return ucpObject{
		"id": ucpProductPrefix + p.SKU, "handle": p.SKU, "title": p.Name, "description": description,
		"price_range": ucpObject{"min": price, "max": price}, "variants": []any{variant},
	}
}

// addUCPWarning adds the warning that goes with a product, if it has one.
func (q *ucpCall) addUCPWarning(answer ucpObject, sku, path string) {
	switch sku {
	case "kettle-copper":
		appendTo(answer, "messages", ucpObject{
			"type": "warning", "code": "safety", "path": path, "presentation": "disclosure",
			"content": "The handle gets hot.", "image_url": q.opts.origin() + "/images/hot-surface.png",
		})
	case "tea-green":
		appendTo(answer, "messages", ucpObject{"type": "warning", "code": "final_sale", "path": path, "content": "Tea cannot be returned."})
	}
}

// listProduct adds the product of some variants. inputs are the IDs that a lookup
// found each by, by SKU.
func (q *ucpCall) listProduct(answer ucpObject, variants []Product, inputs map[string][]string) {
	listed, _ := answer["products"].([]any)
	q.addUCPWarning(answer, variants[0].SKU, fmt.Sprintf("$.products[%d]", len(listed)))
	product := q.ucpProduct(variants...)
	for i, variant := range objectsIn(product["variants"]) {
		for _, id := range inputs[variants[i].SKU] {
			appendTo(variant, "inputs", ucpObject{"id": id})
		}
	}
	appendTo(answer, "products", product)
}

func (*ucpStore) search(q *ucpCall) (ucpObject, *refusal) {
	var request struct {
		Query      string
		Filters    struct{ Price struct{ Min, Max int } }
		Pagination struct {
			Cursor string
			Limit  int
		}
	}
	if f := q.read(&request); f != nil {
		return nil, f
	}
	price, words := request.Filters.Price, strings.Fields(strings.ToLower(request.Query))
	found := byProduct(slices.DeleteFunc(q.catalog(), func(p Product) bool {
		return p.cents < price.Min || price.Max > 0 && p.cents > price.Max ||
			slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(strings.ToLower(p.Name), word) })
	}))
	start, err := strconv.Atoi(strings.TrimPrefix(cmp.Or(request.Pagination.Cursor, "0"), "from:"))
	if err != nil || start < 0 || start > len(found) || request.Pagination.Limit < 0 {
		return nil, q.invalid("has a cursor that the store never gave, or a negative limit")
	}
	end := start + min(cmp.Or(request.Pagination.Limit, ucpPageSize), len(found)-start)

	pagination := ucpObject{"has_next_page": end < len(found), "total_count": len(found)}
	if end < len(found) {
		pagination["cursor"] = "from:" + strconv.Itoa(end)
	}
	answer := ucpObject{"products": []any{}, "pagination": pagination}
	for _, variants := range found[start:end] {
		q.listProduct(answer, variants, nil)
	}
	return answer, nil
}

func (*ucpStore) lookup(q *ucpCall) (ucpObject, *refusal) {
	var request struct{ IDs []string }
	if f := q.read(&request); f != nil {
		return nil, f
	}
	if len(request.IDs) == 0 {
		return nil, q.invalid("has no ids")
	}
	answer, inputs := ucpObject{"products": []any{}}, map[string][]string{}
	for _, id := range request.IDs {
		if p, ok := q.find(id); ok {
			inputs[p.SKU] = append(inputs[p.SKU], id)
		} else {
			appendTo(answer, "messages", ucpObject{"type": "info", "code": "not_found", "content": id})
		}
	}
	found := slices.DeleteFunc(q.catalog(), func(p Product) bool { return inputs[p.SKU] == nil })
	for _, variants := range byProduct(found) {
		q.listProduct(answer, variants, inputs)
	}
	return answer, nil
}

func (*ucpStore) product(q *ucpCall) (ucpObject, *refusal) {
	var request struct {
		ID       string
		Selected []ucpSelection
	}
	if f := q.read(&request); f != nil {
		return nil, f
	}
	p, ok := q.find(request.ID)
	if !ok {
		return q.fail("not_found", "There is no such product."), nil
	}
	if p.shoe.model != "" {
		return ucpObject{"product": q.narrowedShoes(p, request.Selected)}, nil
	}
	answer := ucpObject{"product": q.ucpProduct(p)}
	q.addUCPWarning(answer, p.SKU, "$.product")
	return answer, nil
}

// A ucpChat is a conversation of Ask.
type ucpChat struct {
	owner   string
	turns   int
	expires time.Time
}

// ask repeats the question, with the number of its turn and the policy on returns.
func (s *ucpStore) ask(q *ucpCall) (ucpObject, *refusal) {
	var request struct {
		Query        string
		Conversation struct{ ID string }
	}
	if f := q.read(&request); f != nil {
		return nil, f
	}
	if request.Query == "" {
		return nil, q.invalid("has no query")
	}
	id := request.Conversation.ID
	if id == "" {
		id = q.co.newID("ask")
		s.chats[id] = &ucpChat{owner: q.caller.user()}
	}
	chat := s.chats[id]
	if chat == nil || !q.owns(chat.owner) {
		return q.fail("not_found", "There is no such conversation."), nil
	}
	chat.turns, chat.expires = chat.turns+1, q.arrived.Add(time.Hour)

	answer := ucpObject{
		"answer":       ucpObject{"plain": fmt.Sprintf("Question %d was %q. Anything but tea can be returned within 30 days.", chat.turns, request.Query)},
		"conversation": ucpObject{"id": id, "expires_at": chat.expires.UTC().Format(time.RFC3339)},
		"links":        []any{ucpObject{"type": "refund_policy", "title": "Returns", "url": q.opts.origin() + "/returns"}},
	}
	if q.opts.linksIdentities() && q.caller.Account == "" {
		appendTo(answer, "messages", ucpObject{"type": "info", "code": "identity_optional", "content": "Sign in to ask about your own orders."})
	}
	return answer, nil
}

// owns reports whether a resource is the caller's. Another User's ID is a violation (UCP §8).
func (q *ucpCall) owns(owner string) bool {
	if owner != q.caller.user() {
		q.violate(BadUCPRequest, "%s names a resource of another User's (UCP §8)", q.op.name)
	}
	return owner == q.caller.user()
}
