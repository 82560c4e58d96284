package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/ucp"
)

const mostProducts = 3

// market says where the User shops. Prices and stock depend on it.
var market = &ucp.Context{Country: "NL"}

// goShopping puts one each of the first few matches in a cart, and hands off.
func goShopping(ctx context.Context, out io.Writer, s *poppy.Session, query string) error {
	shop, err := ucp.Connect(ctx, s, nil)
	if err != nil {
		return err
	}

	fmt.Fprintf(out, "Searching %s for %q\n", s.Company().Domain, query)
	var lines []ucp.LineItem
	for product, err := range shop.Products(ctx, ucp.SearchRequest{Query: query, Context: market}) {
		if err != nil {
			return err
		}
		fmt.Fprintln(out, product.Text())
		if variant, ok := firstAvailable(product); ok {
			lines = append(lines, ucp.Line(variant.ID, 1))
		}
		if len(lines) == mostProducts {
			break
		}
	}
	if len(lines) == 0 {
		return errors.New("nothing that matches is in stock: try other words")
	}

	// An error that comes with the cart is among the messages that Text shows.
	cart, err := shop.CreateCart(ctx, ucp.CartRequest{LineItems: lines, Context: market})
	if cart == nil {
		return err
	}
	fmt.Fprintf(out, "\nCart\n%s\n", cart.Text())

	// Where a store gives agents no checkout, the User goes on from the cart.
	page := cart.ContinueURL
	checkout, err := shop.CreateCheckout(ctx, ucp.CheckoutRequest{CartID: cart.ID})
	if checkout != nil {
		fmt.Fprintf(out, "\nCheckout\n%s\n", checkout.Text())
		page = checkout.ContinueURL
	} else if !errors.Is(err, ucp.ErrNotOffered) {
		return err
	}

	link, err := shop.Handoff(page)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "\n%s\n", link)
	return nil
}

func firstAvailable(product ucp.Product) (ucp.Variant, bool) {
	for _, variant := range product.Variants {
		if available := variant.Availability.Available; available == nil || *available {
			return variant, true
		}
	}
	return ucp.Variant{}, false
}
