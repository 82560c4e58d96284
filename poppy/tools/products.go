package tools

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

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
// description, bytes of each option's values, and variants. Messages are always whole.
type detail struct{ title, description, values, variants int }

var (
	// searchDetails are tried in turn, until a page fits.
	searchDetails = []detail{{160, 160, 300, 1}, {120, 80, 240, 1}, {120, 0, 240, 1}, {100, 0, 160, 1}, {80, 0, 110, 1}, {50, 0, 60, 1}, {40, 0, 1, 1}}
	lookupDetails = []detail{{160, 300, 300, 12}, {120, 80, 160, 6}, {80, 0, 60, 3}}
	productDetail = detail{300, 1200, 2500, 30}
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
	number := func(i int) string { return "product " + strconv.Itoa(i+1) }
	head = append(head, termLines(page.Messages, page.Policies, func(path string) string { return about(path, "products", number, len(page.Products)) })...)

	var lines []string
	for _, d := range details {
		lines = slices.Clone(head)
		for i, p := range page.Products {
			lines = append(lines, strconv.Itoa(i+1)+". "+productText(p, p.Variants, d))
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

	shown, d := product.Variants, productDetail
	notes := []string{"A cart takes a variant_id. Pass on every warning."}
	if matches := matching(product, req.Selected); len(matches) > 0 {
		shown = matches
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
	return compact(product, strings.Join(notes, " "), productText(*product, shown, d), named("page", product.URL), named("image", image)), err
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
	// A variant need not list its options. The first has those that the store says it selected.
	var effective []ucp.SelectedOption
	_ = json.Unmarshal(p.Extra["selected"], &effective)
	return slices.DeleteFunc(slices.Clone(p.Variants), func(v ucp.Variant) bool {
		options := v.Options
		if len(options) == 0 && v.ID == p.Variants[0].ID {
			options = effective
		}
		return slices.ContainsFunc(selected, func(s ucp.SelectedOption) bool {
			if len(options) == 0 {
				return !slices.ContainsFunc(strings.Split(v.Title, "/"), func(label string) bool { return sameWords(label, s.Label) })
			}
			return !slices.ContainsFunc(options, func(o ucp.SelectedOption) bool { return sameWords(o.Name, s.Name) && sameWords(o.Label, s.Label) })
		})
	})
}
