package tools

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/poppy/ucp"
)

// A store's search can be 350 KB, as each variant repeats its product's description.
// A model gets a few lines for each product.

const (
	// bytesPerProduct keeps ten products, with the cursor and our own words, within 6,000 bytes.
	bytesPerProduct = 550
	shortestPage    = 10
)

// A detail says how much of a product is shown: characters of its title and its
// description, values of each option, and variants. Messages are always whole.
type detail struct{ title, description, values, variants int }

var (
	// searchDetails are tried in turn, until a page fits.
	searchDetails = []detail{{160, 160, 30, 1}, {120, 80, 24, 1}, {120, 0, 24, 1}, {100, 0, 12, 1}, {80, 0, 6, 1}, {50, 0, 3, 1}, {40, 0, 1, 1}}
	lookupDetails = []detail{{160, 300, 30, 12}, {120, 80, 12, 6}, {80, 0, 3, 3}}
	productDetail = detail{300, 1200, 100, 30}
)

func searchCatalog(ctx context.Context, s *shopper, req ucp.SearchRequest) (output, error) {
	page, err := s.Search(ctx, req)
	if page == nil {
		return output{}, err
	}
	room := min(s.limit, bytesPerProduct*max(len(page.Products), shortestPage))
	return pageOutput(page, searchDetails, room), err
}

func lookupCatalog(ctx context.Context, s *shopper, req ucp.LookupRequest) (output, error) {
	page, err := s.Lookup(ctx, req)
	if page == nil {
		return output{}, err
	}
	return pageOutput(page, lookupDetails, s.limit), err
}

func pageOutput(page *ucp.Page, details []detail, room int) output {
	note := "A cart takes a variant_id. For a product with options, get it from " + ownPrefix + "get_product, with selected. Pass on every warning."
	var head []string
	if page.Pagination.HasNextPage {
		head = append(head, named("cursor", page.Pagination.Cursor))
		note += " For more, search again with pagination.cursor."
	}
	if len(page.Products) == 0 {
		note = "No product was found."
	}
	head = append(head, (&ucp.Cart{Messages: page.Messages, Policies: page.Policies}).Text())

	var lines []string
	for _, d := range details {
		lines = slices.Clone(head)
		for i, p := range page.Products {
			lines = append(lines, strconv.Itoa(i+1)+". "+productText(p, d))
		}
		text := strings.Join(lines, "\n")
		if _, used := fit(text, room); used == len(text) {
			break
		}
	}
	return compact(page, note, lines...)
}

func getProduct(ctx context.Context, s *shopper, args struct {
	ID               string               `json:"product_id"`
	Selected         []ucp.SelectedOption `json:"selected"`
	WholeDescription bool                 `json:"whole_description"`
	Context          *ucp.Context         `json:"context"`
}) (output, error) {
	req := ucp.ProductRequest{ID: args.ID, Selected: args.Selected, Context: args.Context}
	product, err := s.Product(ctx, req)
	if product == nil {
		return output{}, err
	}
	// A store passes over a name or a label that is spelled otherwise than its own.
	req.Selected = respelled(args.Selected, product.Options)
	if !slices.Equal(req.Selected, args.Selected) && len(matching(product, req.Selected)) == 0 {
		product, err = s.Product(ctx, req)
		if product == nil {
			return output{}, err
		}
	}

	shown, d := *product, productDetail
	notes := []string{"A cart takes a variant_id. Pass on every warning."}
	if matches := matching(product, req.Selected); len(matches) > 0 {
		shown.Variants = matches
	} else if len(req.Selected) > 0 {
		notes[0] = "No variant has the options that you selected: any below is another. Choose from the options listed, or tell the user."
	}
	if slices.ContainsFunc(product.Options, func(o ucp.Option) bool { return len(o.Values) > 1 && !selects(req.Selected, o.Name) }) {
		notes = append(notes, "Some options are not selected yet. Ask the user, or tell them which you chose. For another variant, call again with selected.")
	}
	if description := product.Description.String(); args.WholeDescription {
		d.description = len(description)
	} else if utf8.RuneCountInString(description) > d.description {
		notes = append(notes, "The description is cut: whole_description gives all of it.")
	}
	var image string
	if len(product.Media) > 0 {
		image = product.Media[0].URL
	}
	return compact(product, strings.Join(notes, " "), productText(shown, d), named("page", product.URL), named("image", image)), err
}

func sameWords(a, b string) bool {
	return strings.EqualFold(strings.TrimSpace(a), strings.TrimSpace(b))
}

func selects(selected []ucp.SelectedOption, name string) bool {
	return slices.ContainsFunc(selected, func(s ucp.SelectedOption) bool { return sameWords(s.Name, name) })
}

// respelled returns selected with the names and labels that options give them.
func respelled(selected []ucp.SelectedOption, options []ucp.Option) []ucp.SelectedOption {
	selected = slices.Clone(selected)
	for i, s := range selected {
		for _, o := range options {
			j := slices.IndexFunc(o.Values, func(v ucp.OptionValue) bool { return sameWords(v.Label, s.Label) })
			if sameWords(o.Name, s.Name) && j >= 0 {
				selected[i].Name, selected[i].Label = o.Name, o.Values[j].Label
			}
		}
	}
	return selected
}

// matching returns the variants that have all of selected. A store may answer with others.
func matching(p *ucp.Product, selected []ucp.SelectedOption) []ucp.Variant {
	return slices.DeleteFunc(slices.Clone(p.Variants), func(v ucp.Variant) bool {
		return slices.ContainsFunc(selected, func(s ucp.SelectedOption) bool {
			return !slices.ContainsFunc(v.Options, func(o ucp.SelectedOption) bool { return sameWords(o.Name, s.Name) && sameWords(o.Label, s.Label) })
		})
	})
}

// productText returns a product's lines. Each of the Company's texts stays on its own.
func productText(p ucp.Product, d detail) string {
	lines := []string{short(p.Title, d.title) + ", " + priceText(p), named("product_id", p.ID)}
	for _, m := range p.Messages {
		lines = append(lines, m.String())
	}
	combinations := 1
	for _, o := range p.Options {
		combinations = min(combinations*len(o.Values), len(p.Variants)+1)
	}
	lines = append(lines, optionLines(p, combinations == len(p.Variants), d.values)...)

	// A search names a variant only if there is no choice to make.
	if d.variants > 1 || combinations <= 1 && len(p.Variants) == 1 {
		for _, v := range p.Variants[:min(len(p.Variants), d.variants)] {
			lines = append(lines, variantText(v, d))
		}
		if more := len(p.Variants) - d.variants; more > 0 {
			lines = append(lines, fmt.Sprintf("%d more variants", more))
		}
	} else if len(p.Options) == 0 {
		lines = append(lines, fmt.Sprintf("%d variants", len(p.Variants)))
	}
	if description := p.Description.String(); d.description > 0 && description != "" {
		lines = append(lines, "About: "+short(description, d.description))
	}
	return strings.Join(lines, "\n  ")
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

// optionLines lists each option's values. complete means that p has every variant, so
// that they tell what is sold out.
func optionLines(p ucp.Product, complete bool, most int) (lines []string) {
	listed, inStock := map[[2]string]bool{}, map[[2]string]bool{}
	for _, v := range p.Variants {
		for _, o := range v.Options {
			key := [2]string{o.Name, o.Label}
			listed[key], inStock[key] = true, inStock[key] || !isFalse(v.Availability.Available)
		}
	}
	for _, o := range p.Options {
		if len(o.Values) == 1 && o.Values[0].Label == "Default Title" { // Shopify's way to say that there is no option
			continue
		}
		var labels []string
		for _, v := range o.Values[:min(len(o.Values), most)] {
			label, key := short(v.Label, 60), [2]string{o.Name, v.Label}
			if isFalse(v.Available) || complete && listed[key] && !inStock[key] {
				label += " (sold out)"
			}
			labels = append(labels, label)
		}
		if more := len(o.Values) - most; more > 0 {
			labels = append(labels, fmt.Sprintf("%d more", more))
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
	if isFalse(v.Availability.Available) {
		facts = append(facts, "sold out")
	}
	if len(facts) == 0 {
		return named("variant_id", v.ID)
	}
	return named("variant_id", v.ID) + " (" + strings.Join(facts, ", ") + ")"
}
