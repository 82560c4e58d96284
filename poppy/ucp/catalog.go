package ucp

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/poppy"
)

// Context hints at the User's market and wishes. It holds nothing that identifies them.
type Context struct {
	// Country is an ISO 3166-1 alpha-2 code.
	Country    string `json:"address_country,omitempty"`
	Region     string `json:"address_region,omitempty"`
	PostalCode string `json:"postal_code,omitempty"`
	// Language is a BCP 47 tag, and Currency an ISO 4217 code.
	Language string `json:"language,omitempty"`
	Currency string `json:"currency,omitempty"`
	// Intent says what the User is after, such as "a gift for a tea drinker".
	Intent string `json:"intent,omitempty"`
	Extra  Extra  `json:"-"`
}

// Filters narrow the products returned.
type Filters struct {
	Categories []string     `json:"categories,omitempty"`
	Price      *PriceFilter `json:"price,omitempty"`
	Extra      Extra        `json:"-"`
}

// A PriceFilter bounds prices, in the minor unit of [Context.Currency]. Zero is no bound.
type PriceFilter struct {
	Min int64 `json:"min,omitempty"`
	Max int64 `json:"max,omitempty"`
}

// A SearchRequest searches the catalog.
type SearchRequest struct {
	Query      string      `json:"query,omitempty"`
	Filters    *Filters    `json:"filters,omitempty"`
	Context    *Context    `json:"context,omitempty"`
	Pagination PageRequest `json:"pagination,omitzero"`
}

// A PageRequest picks a page of results.
type PageRequest struct {
	// Cursor is an earlier page's. Empty means the first page.
	Cursor string `json:"cursor,omitempty"`
	// Limit is the most products on a page. Zero leaves it to the Company.
	Limit int `json:"limit,omitempty"`
}

// A LookupRequest asks for products by their IDs, or by those of their variants.
type LookupRequest struct {
	IDs     []string `json:"ids"`
	Filters *Filters `json:"filters,omitempty"`
	Context *Context `json:"context,omitempty"`
}

// A ProductRequest asks for one product in full.
type ProductRequest struct {
	// ID is a product's or a variant's.
	ID string `json:"id"`
	// Selected narrows the variants to those with these options.
	Selected []SelectedOption `json:"selected,omitempty"`
	Context  *Context         `json:"context,omitempty"`
}

// A Page is the result of a search or a lookup.
type Page struct {
	Products   []Product  `json:"products"`
	Pagination Pagination `json:"pagination,omitzero"`
	// Messages are those about no single product. The rest are with their products.
	Messages []Message `json:"messages,omitempty"`
	Policies []Policy  `json:"policies,omitempty"`
}

// Pagination says whether more results follow.
type Pagination struct {
	HasNextPage bool   `json:"has_next_page"`
	Cursor      string `json:"cursor,omitempty"`
	TotalCount  int    `json:"total_count,omitempty"`
}

// A Product is something for sale. What goes in a cart is one of its Variants.
type Product struct {
	ID          string      `json:"id"`
	Title       string      `json:"title"`
	Description Description `json:"description,omitzero"`
	URL         string      `json:"url,omitempty"`
	PriceRange  PriceRange  `json:"price_range"`
	Options     []Option    `json:"options,omitempty"`
	Variants    []Variant   `json:"variants"`
	Media       []Media     `json:"media,omitempty"`
	// Messages are the answer's messages about this product.
	Messages []Message `json:"messages,omitempty"`
	// Policies are those that came with [Client.Product]. A [Page] has its products'.
	Policies []Policy `json:"policies,omitempty"`
	Extra    Extra    `json:"-"`
}

// A PriceRange spans the prices of a product's variants.
type PriceRange struct {
	Min Money `json:"min"`
	Max Money `json:"max"`
}

// A Variant is one form of a product that can be bought.
type Variant struct {
	ID          string      `json:"id"`
	SKU         string      `json:"sku,omitempty"`
	Title       string      `json:"title"`
	Description Description `json:"description,omitzero"`
	URL         string      `json:"url,omitempty"`
	Price       Money       `json:"price"`
	// ListPrice is the price before a reduction.
	ListPrice    *Money           `json:"list_price,omitempty"`
	Unit         *Unit            `json:"quantity_unit,omitempty"`
	Availability Availability     `json:"availability,omitzero"`
	Options      []SelectedOption `json:"options,omitempty"`
	Media        []Media          `json:"media,omitempty"`
	Extra        Extra            `json:"-"`
}

// Availability says whether a variant can be bought.
type Availability struct {
	// Available is nil if the Company does not say.
	Available *bool  `json:"available,omitempty"`
	Status    string `json:"status,omitempty"`
}

// A Unit is what goods that are sold by measure are counted in. With a Scale of
// 2 and the unit kg, a quantity of 150 is 1.50 kg.
type Unit struct {
	Unit        string `json:"unit"`
	DisplayText string `json:"display_text"`
	Scale       int    `json:"scale,omitempty"`
	Increment   int64  `json:"increment,omitempty"`
}

// An Option is a way in which a product's variants differ, such as colour.
type Option struct {
	Name   string        `json:"name"`
	Values []OptionValue `json:"values"`
}

// An OptionValue is one choice of an [Option].
type OptionValue struct {
	ID    string `json:"id,omitempty"`
	Label string `json:"label"`
	// Available is nil if the Company does not say.
	Available *bool `json:"available,omitempty"`
	// Exists is false if no variant has it together with the other options selected.
	Exists *bool `json:"exists,omitempty"`
}

// A SelectedOption is an [Option] with its choice made.
type SelectedOption struct {
	Name  string `json:"name"`
	Label string `json:"label"`
	ID    string `json:"id,omitempty"`
}

// Media is a picture or a video.
type Media struct {
	Type    string `json:"type"`
	URL     string `json:"url"`
	AltText string `json:"alt_text,omitempty"`
}

func (p *Page) finish(a *answer) error {
	if p.Products == nil {
		return errors.New(`it has no "products"`)
	}
	var each [][]Message
	each, p.Messages = sortMessages(a.Messages, "products", len(p.Products))
	for i := range p.Products {
		p.Products[i].Messages = each[i]
	}
	return nil
}

type productAnswer struct {
	Product  *Product `json:"product"`
	Policies []Policy `json:"policies"`
}

func (p *productAnswer) finish(a *answer) error {
	if p.Product == nil || p.Product.ID == "" {
		return errors.New(`it has no "product" with an "id"`)
	}
	p.Product.Messages, p.Product.Policies = a.Messages, append(p.Product.Policies, p.Policies...)
	return nil
}

// Search returns one page of the products that match.
func (c *Client) Search(ctx context.Context, req SearchRequest) (*Page, error) {
	if req.Pagination.Limit < 0 {
		return nil, c.invalid(opSearch, "pagination.limit is negative")
	}
	if err := c.checkFilters(opSearch, req.Filters); err != nil {
		return nil, err
	}
	return fetch[Page](ctx, c, call{operation: opSearch, payload: req})
}

// Products yields the products that match, reading each page when it is needed.
// A page's own messages come with its first product. It ends at the first error,
// which is [poppy.ErrTooLarge] after [Options.MaxPages].
func (c *Client) Products(ctx context.Context, req SearchRequest) iter.Seq2[Product, error] {
	return func(yield func(Product, error) bool) {
		req, seen := req, map[string]bool{"": true, req.Pagination.Cursor: true}
		var general []Message
		for range c.maxPages {
			page, err := c.Search(ctx, req)
			if page != nil {
				general = append(general, page.Messages...)
				for _, product := range page.Products {
					product.Messages, general = slices.Concat(product.Messages, general), nil
					if !yield(product, nil) {
						return
					}
				}
			}
			if err == nil && page.Pagination.HasNextPage && seen[page.Pagination.Cursor] {
				err = c.malformed(opSearch, errors.New("the cursor for the next page is missing, or was given before"))
			}
			if err != nil {
				yield(Product{}, err)
				return
			}
			if !page.Pagination.HasNextPage {
				return
			}
			req.Pagination.Cursor, seen[page.Pagination.Cursor] = page.Pagination.Cursor, true
		}
		yield(Product{}, problem.Errorf(c.domain(), "the search at %s is %w: narrow it, or raise ucp.Options.MaxPages from %d", c.domain(), poppy.ErrTooLarge, c.maxPages))
	}
}

// Lookup returns the products with the given IDs. One that is unknown is left
// out, perhaps with a message.
func (c *Client) Lookup(ctx context.Context, req LookupRequest) (*Page, error) {
	if len(req.IDs) == 0 {
		return nil, c.invalid(opLookup, "ids is empty")
	}
	if err := c.checkFilters(opLookup, req.Filters); err != nil {
		return nil, err
	}
	return fetch[Page](ctx, c, call{operation: opLookup, payload: req})
}

// Product returns one product in full.
func (c *Client) Product(ctx context.Context, req ProductRequest) (*Product, error) {
	if req.ID == "" {
		return nil, c.invalid(opProduct, "id is empty")
	}
	found, err := fetch[productAnswer](ctx, c, call{operation: opProduct, payload: req})
	if found == nil {
		return nil, err
	}
	return found.Product, err
}

func (c *Client) checkFilters(op *operation, f *Filters) error {
	if f != nil && f.Price != nil && min(f.Price.Min, f.Price.Max) < 0 {
		return c.invalid(op, "filters.price is negative")
	}
	return nil
}
