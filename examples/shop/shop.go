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

// goShopping puts one each of the first few matches in a cart, and hands off.
func goShopping(ctx context.Context, out io.Writer, s *poppy.Session, query string) error {
	shop, err := ucp.Connect(ctx, s, nil)
	if err != nil {
		return err
	}

	fmt.Fprintf(out, "Searching %s for %q\n", s.Company().Domain, query)
	var lines []ucp.LineItem
	for product, err := range shop.Products(ctx, ucp.SearchRequest{Query: query}) {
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
	cart, err := shop.CreateCart(ctx, ucp.CartRequest{LineItems: lines})
	if cart == nil {
		return err
	}
	fmt.Fprintf(out, "\nCart\n%s\n", cart.Text())

	checkout, err := shop.CreateCheckout(ctx, ucp.CheckoutRequest{CartID: cart.ID})
	if checkout == nil {
		return err
	}
	fmt.Fprintf(out, "\nCheckout\n%s\n", checkout.Text())

	link, err := shop.Handoff(checkout.ContinueURL)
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
