package poppytest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// A hosted store's shoes: two dozen models, each in two colours and six sizes.

var (
	shoeColours = []string{"Slate Grey", "Moss Green"}
	shoeSizes   = []string{"7", "8", "9", "10", "11", "12"}
)

// A shoe is what a variant of a model has beyond a [Product].
type shoe struct{ model, title, colour, size string }

// soldOut is true of the largest size in the second colour.
func (s shoe) soldOut() bool { return s.colour == shoeColours[1] && s.size == "12" }

var shoes = sync.OnceValue(func() (variants []Product) {
	for i, place := range []string{"Harbour", "Meadow", "Ridge", "Canal", "Dune", "Orchard", "Quarry", "Summit"} {
		for j, use := range []string{"running", "walking", "trail"} {
			n := 3*i + j
			model, title := strconv.Itoa(7_204_000_000_100+n), fmt.Sprintf("%s %s shoes, merino wool", place, use)
			for _, colour := range shoeColours {
				for _, size := range shoeSizes {
					variants = append(variants, Product{
						SKU: strconv.Itoa(41_240_000_000_000 + len(variants)), Name: title + " - " + colour + " - " + size,
						cents: 9500 + 500*(n%7), shoe: shoe{model, title, colour, size},
					})
				}
			}
		}
	}
	return variants
})

func shoeDescription(title string) ucpObject {
	const care = `<li><span style="font-weight: 400;">Take out the laces &amp; insoles, wash cold on a gentle cycle, and let them dry in the air.</span></li>`
	return ucpObject{"html": "<p><strong>" + title + "</strong> are light, soft and made for long days.</p><ul>" + strings.Repeat(care, 15) + "</ul>"}
}

// ucpShoes describes a model with some of its variants, each of which repeats the description.
func (q *ucpCall) ucpShoes(variants []Product) ucpObject {
	first := variants[0]
	price, description := ucpObject{"amount": first.cents, "currency": ucpCurrency}, shoeDescription(first.shoe.title)
	product := ucpObject{
		"id": ucpProductPrefix + first.shoe.model, "title": first.shoe.title, "description": description,
		"url": q.opts.origin() + "/products/" + first.shoe.model, "price_range": ucpObject{"min": price, "max": price},
	}
	for i, labels := range [][]string{shoeColours, shoeSizes} {
		option := ucpObject{"name": []string{"Color", "Size"}[i]}
		for _, label := range labels {
			appendTo(option, "values", ucpObject{"label": label})
		}
		appendTo(product, "options", option)
	}
	for _, v := range variants {
		appendTo(product, "variants", ucpObject{
			"id": ucpVariantPrefix + v.SKU, "title": v.shoe.colour + " / " + v.shoe.size, "description": description, "price": price,
			"availability": ucpObject{"available": !v.soldOut()}, "checkout_url": q.opts.ucpOrigin() + "/cart/" + v.SKU + ":1",
			"options": v.shoe.options(),
			"media":   []any{ucpObject{"type": "image", "url": q.opts.ucpOrigin() + "/files/" + v.SKU + ".png"}},
		})
	}
	return product
}

func (s shoe) options() []any {
	return []any{ucpObject{"name": "Color", "label": s.colour}, ucpObject{"name": "Size", "label": s.size}}
}

// narrowedShoes describes a model with one variant: that of featured, changed by
// what is selected. Like the platform, it passes over a selection that it cannot meet.
func (q *ucpCall) narrowedShoes(featured Product, selected []ucpSelection) ucpObject {
	want := featured.shoe
	for _, s := range selected {
		switch {
		case s.Name == "Color" && slices.Contains(shoeColours, s.Label):
			want.colour = s.Label
		case s.Name == "Size" && slices.Contains(shoeSizes, s.Label):
			want.size = s.Label
		}
	}
	i := slices.IndexFunc(shoes(), func(p Product) bool { return p.shoe == want })
	product := q.ucpShoes(shoes()[i : i+1])
	product["selected"] = want.options()
	for _, option := range objectsIn(product["options"]) {
		for _, value := range objectsIn(option["values"]) {
			other := want
			if option["name"] == "Color" {
				other.colour, _ = value["label"].(string)
			} else {
				other.size, _ = value["label"].(string)
			}
			value["exists"], value["available"] = true, !other.soldOut()
		}
	}
	return product
}

type ucpSelection struct{ Name, Label string }
