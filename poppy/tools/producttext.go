package tools

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/poppy/ucp"
)

// productText returns a product's lines, with some of its variants. Each of the Company's
// texts stays on its own line.
func productText(p ucp.Product, variants []ucp.Variant, d detail) string {
	heading := short(p.Title, d.title) + ", " + priceText(p)
	combinations := 1
	for _, o := range p.Options {
		combinations = min(combinations*len(o.Values), len(p.Variants)+1)
	}
	// A store may list only some variants, which then say nothing of the rest.
	complete := combinations <= len(p.Variants)
	if complete && len(p.Variants) > 1 && !slices.ContainsFunc(p.Variants, inStock) {
		heading += ", sold out"
	}
	variantName := func(i int) string { return "the variant " + cmp.Or(p.Variants[i].Title, p.Variants[i].ID) }
	lines := slices.Concat(
		[]string{heading, named("product_id", p.ID)},
		termLines(p.Messages, p.Policies, func(path string) string {
			if !strings.Contains(path, "variants") {
				return ""
			}
			return about(path, "variants", variantName, len(p.Variants))
		}),
		optionLines(p, complete, d.values),
	)

	// A search names a variant only if there is no choice to make.
	if d.variants > 1 || combinations <= 1 && len(variants) == 1 {
		for _, v := range variants[:min(len(variants), d.variants)] {
			lines = append(lines, variantText(v, d))
		}
		if more := len(variants) - d.variants; more > 0 {
			lines = append(lines, fmt.Sprintf("%d more variants", more))
		}
	} else if len(p.Options) == 0 {
		lines = append(lines, fmt.Sprintf("%d variants", len(variants)))
	}
	if description := p.Description.String(); d.description > 0 && description != "" {
		lines = append(lines, "About: "+short(description, d.description))
	}
	return strings.Join(lines, "\n  ")
}

// termLines gives each message and policy with what it is about, as subject words a path.
func termLines(messages []ucp.Message, policies []ucp.Policy, subject func(path string) string) (lines []string) {
	for _, m := range messages {
		lines = append(lines, m.String()+subject(m.Path))
	}
	for _, p := range policies {
		line := (&ucp.Cart{Policies: []ucp.Policy{p}}).Text()
		for _, path := range p.AppliesTo {
			line += subject(path)
		}
		lines = append(lines, line)
	}
	return lines
}

// about names the element of a list of n that a JSONPath leads to. Any other path is given
// as it is, so that a disclosure keeps its subject (UCP's Checkout, Warning Presentation).
func about(path, list string, name func(int) string, n int) string {
	if path == "" || path == "$" {
		return ""
	}
	_, after, _ := strings.Cut(path, "."+list+"[")
	digits, rest, _ := strings.Cut(after, "]")
	if i, err := strconv.Atoi(digits); err == nil && i >= 0 && i < n {
		path = name(i) + rest
	}
	return " (about " + short(path, 200) + ")"
}

func short(text string, characters int) string {
	return plaintext.Shorten(plaintext.Line(text), characters)
}

func priceText(p ucp.Product) string {
	low, high := p.PriceRange.Min, p.PriceRange.Max
	if low.Currency == "" && len(p.Variants) > 0 {
		byPrice := func(a, b ucp.Variant) int { return cmp.Compare(a.Price.Amount, b.Price.Amount) }
		low, high = slices.MinFunc(p.Variants, byPrice).Price, slices.MaxFunc(p.Variants, byPrice).Price
	}
	text := moneyText(low)
	if high.Amount > low.Amount {
		text += " to " + moneyText(high)
	}
	if len(p.Variants) > 0 && p.Variants[0].Unit != nil {
		text += " per " + short(p.Variants[0].Unit.DisplayText, 20)
	}
	return text
}

// moneyText keeps a missing price from reading as free.
func moneyText(m ucp.Money) string {
	if m.Currency == "" {
		return "no price given"
	}
	return m.String()
}

func isFalse(b *bool) bool { return b != nil && !*b }

func inStock(v ucp.Variant) bool {
	return !isFalse(v.Availability.Available) && (v.Availability.Available != nil || v.Availability.Status != "out_of_stock")
}

// optionLines lists each option's values, in about room bytes. complete means that p has
// every variant, so that they tell what is sold out.
func optionLines(p ucp.Product, complete bool, room int) (lines []string) {
	listed, stocked := map[[2]string]bool{}, map[[2]string]bool{}
	for _, v := range p.Variants {
		for _, o := range v.Options {
			key := [2]string{o.Name, o.Label}
			listed[key], stocked[key] = true, stocked[key] || inStock(v)
		}
	}
	for _, o := range p.Options {
		if len(o.Values) == 1 && o.Values[0].Label == "Default Title" { // Shopify's way to say that there is no option
			continue
		}
		var labels []string
		used := 0
		for i, v := range o.Values {
			if used >= room {
				labels = append(labels, fmt.Sprintf("%d more", len(o.Values)-i))
				break
			}
			label, key := short(v.Label, 60), [2]string{o.Name, v.Label}
			if isFalse(v.Exists) {
				label += " (not with the other options)"
			} else if isFalse(v.Available) || complete && listed[key] && !stocked[key] {
				label += " (sold out)"
			}
			labels, used = append(labels, label), used+len(label)+len(" | ")
		}
		lines = append(lines, short(o.Name, 40)+": "+strings.Join(labels, " | "))
	}
	return lines
}

func variantText(v ucp.Variant, d detail) string {
	var facts []string
	if d.variants > 1 {
		for _, o := range v.Options {
			facts = append(facts, short(o.Name, 40)+" "+short(o.Label, 60))
		}
		if len(facts) == 0 {
			facts = append(facts, short(v.Title, d.title))
		}
		facts = append(facts, moneyText(v.Price))
	}
	if v.ListPrice != nil && v.ListPrice.Amount > v.Price.Amount {
		facts = append(facts, "was "+moneyText(*v.ListPrice))
	}
	if u := v.Unit; u != nil {
		facts = append(facts, fmt.Sprintf("a quantity of %.0f is 1 %s", math.Pow10(min(u.Scale, 15)), short(u.DisplayText, 20)))
	}
	var perUnit struct {
		ucp.Money
		Reference struct {
			Value float64
			Scale int
			Unit  string
		}
	}
	if json.Unmarshal(v.Extra["unit_price"], &perUnit) == nil {
		measure := perUnit.Reference
		facts = append(facts, fmt.Sprintf("%s per %g %s", moneyText(perUnit.Money), measure.Value/math.Pow10(measure.Scale), short(measure.Unit, 20)))
	}
	if status := v.Availability.Status; !inStock(v) {
		facts = append(facts, "sold out")
	} else if status != "" && status != "in_stock" {
		facts = append(facts, short(status, 30))
	}
	if len(facts) == 0 {
		return named("variant_id", v.ID)
	}
	return named("variant_id", v.ID) + " (" + strings.Join(facts, ", ") + ")"
}
