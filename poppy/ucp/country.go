package ucp

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/client/baskets"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"golang.org/x/text/currency"
	"golang.org/x/text/language"
)

// Some stores choose their stock by the request's country. Without one they go by the
// agent's address, and may drop every line as sold out.

var countrySyntax = regexp.MustCompile(`^[A-Za-z]{2}$`)

func (m *Context) country() string { return cmp.Or(m, &Context{}).Country }

// in returns a copy of m, which may be nil, with a country.
func (m *Context) in(country string) *Context {
	if country == "" {
		return m
	}
	market := *cmp.Or(m, &Context{})
	market.Country = strings.ToUpper(country)
	return &market
}

// country returns that of the selected address, or "". f may be nil.
func (f *Fulfillment) country() string {
	for _, m := range cmp.Or(f, &Fulfillment{}).Methods {
		for _, d := range m.chosen().Destinations {
			if countrySyntax.MatchString(d.Country) {
				return d.Country
			}
		}
	}
	return ""
}

// withCountry gives a request's context a country, if it has none: that of its
// address, else the one that the basket was last sent with, else the plugin's.
func (c *Client) withCountry(ctx context.Context, market *Context, to *Fulfillment, basketID string) (*Context, error) {
	country := cmp.Or(market.country(), to.country())
	if country == "" && basketID != "" {
		known, err := baskets.At(ctx, c.session)
		if err != nil {
			return nil, outcome.NotPerformed(err)
		}
		b, _ := known.Find(basketID)
		country = b.Country
	}
	return market.in(cmp.Or(country, c.platform.Country)), nil
}

// countryIn returns the country that a request's payload has.
func countryIn(payload any) string {
	tree, _ := payload.(object)
	market, _ := tree["context"].(object)
	country, _ := market["address_country"].(string)
	return country
}

// A filling is what a write to a basket asked for, and what came of it.
type filling struct {
	market     *Context
	asked, got []LineItem
	messages   []Message
	currency   string
}

// countryToTry returns the store's home country if a write without any lost lines as
// sold out, and otherwise "". The store's catalog was priced for that country too. A
// signed-in write is not tried again, as the User would be asked twice.
func (c *Client) countryToTry(ctx context.Context, f filling) string {
	soldOut := slices.ContainsFunc(f.messages, func(m Message) bool { return strings.HasSuffix(m.Code, "out_of_stock") })
	if f.market.country() != "" || len(f.got) >= len(f.asked) || !soldOut {
		return ""
	}
	if stamp, err := hook.Of(c.session).Stamp(ctx); err != nil || stamp != "" {
		return ""
	}
	// A currency's code starts with its country's, unless several share it.
	for _, code := range []string{c.domain()[strings.LastIndex(c.domain(), ".")+1:], f.currency[:min(2, len(f.currency))]} {
		region, err := language.ParseRegion(code)
		unit, _ := currency.FromRegion(region)
		if err == nil && countrySyntax.MatchString(code) && region.IsCountry() && unit.String() == f.currency {
			return region.Canonicalize().String()
		}
	}
	return ""
}
