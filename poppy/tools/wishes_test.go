package tools_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func defaultMock() *poppytest.Options { return &poppytest.Options{UCP: poppytest.UCPOptions{On: true}} }

func TestSearch_EverydayWishes(t *testing.T) {
	const (
		products = "searchProducts poppy_search_catalog"
		cart     = "getCart poppy_get_cart"
		orders   = "listOrders getOrder poppy_get_order"
		asking   = "poppy_ask_business poppy_send_message"
		booking  = "SearchSiteApiDocs CallWixSiteAPI"
	)
	// Each wish has the tools that may come first.
	atAnyStore := map[string]string{
		"buy kettle": products, "I want to buy running shoes": products, "order a teapot": products, "I want a kettle": products,
		"find a gift for my mother": products, "how much is the copper kettle": products, "do you sell coffee": products,
		"I need new socks": products, "looking for a lamp": products, "price of green tea": products, "kettle": products,
		"what is in my cart": cart, "what's in my basket?": cart, "show my cart": cart, "view bag": cart, "cart total": cart,
		"add to cart": "addToCart poppy_update_cart poppy_create_cart", "put two in my basket": "addToCart poppy_update_cart poppy_create_cart",
		"remove an item from my cart": "poppy_update_cart", "change the quantity": "poppy_update_cart poppy_update_checkout",
		"use a discount code": "poppy_update_cart poppy_update_checkout", "change the delivery address": "poppy_update_checkout",
		"checkout": "poppy_create_checkout poppy_get_checkout", "check out": "poppy_create_checkout poppy_get_checkout", "pay": "poppy_hand_off",
		"cancel my checkout": "poppy_cancel_checkout", "abandon the cart": "poppy_cancel_cart",
		"where is my order": orders, "track my parcel": orders, "order status": orders, "has my package shipped": orders, "get my latest order": orders,
		"what is the return policy": asking, "ask a question": asking, "what sizes does it come in": "poppy_get_product",
		"read the website": "poppy_read_page",
	}
	for name, tc := range map[string]struct {
		opts   *poppytest.Options
		wishes []map[string]string
	}{
		"Shopify": {poppytest.ShopifyLike(), []map[string]string{atAnyStore}},
		"mock": {defaultMock(), []map[string]string{atAnyStore, {
			"cancel my order": "cancelOrder", "refund": "cancelOrder", "I want my money back": "cancelOrder", "my orders": orders, "order history": "listOrders",
			"list orders": "listOrders", "sign up for the newsletter": "subscribe", "contact support": "poppy_send_message", "is it in stock": "checkStock",
		}}},
		"Wix": {poppytest.WixLike(), []map[string]string{{
			"opening hours": "GetBusinessDetails", "when are you open": "GetBusinessDetails", "phone number": "GetBusinessDetails", "where are you located": "GetBusinessDetails",
			"book a massage": booking, "make an appointment": booking, "reserve a table": booking, "what services are there": "SearchInSite SearchSiteApiDocs",
			"search the site": "SearchInSite SearchSiteApiDocs", "buy a gift card": "SearchInSite SearchSiteApiDocs",
		}}},
	} {
		w := newFixture(t, tc.opts)
		set := w.open(nil, nil)
		for _, wishes := range tc.wishes {
			for wish, first := range wishes {
				found := w.search(set, wish)
				undoes := slices.ContainsFunc(found[:min(len(found), 3)], func(tool string) bool { return strings.Contains(tool, "cancel") })
				if !slices.Contains(strings.Fields(first), found[0]) || undoes && strings.Contains(wish, "buy") {
					t.Errorf("%s: %q finds %v, want one of %s first", name, wish, found, first)
				}
			}
		}
	}
}

func TestSearch_NoMatchIsShort(t *testing.T) {
	w := newFixture(t, defaultMock())
	set := w.open(nil, nil)
	if r := w.succeed(set, "poppy_search_tools", `{"query":"zeppelin"}`); len(w.search(set, "zeppelin")) > 4 || len(r.Text) > 2000 {
		t.Error(r.Text)
	}
}

func TestSearch_TwinsAreListedOnce(t *testing.T) {
	w := newFixture(t, nil)
	reads := &mcp.ToolAnnotations{ReadOnlyHint: true}
	w.route(poppytest.Route{Path: "/stores", Name: "listStores", Summary: "Lists the stores"}, "")
	w.mcpTool(mcp.Tool{Name: "list_stores", Description: "All our stores", Annotations: reads}, "")
	w.route(poppytest.Route{Path: "/news", Name: "news", Summary: "Press releases"}, "")
	w.mcpTool(mcp.Tool{Name: "news", Description: "New arrivals", Annotations: reads, InputSchema: json.RawMessage(members(`"since":{}`))}, "")
	set := w.open(nil, nil)
	all := w.search(set, "")
	for name, want := range map[string]bool{"cancelOrder": true, "mcp_cancelOrder": false, "listStores": true, "list_stores": false, "news": true, "mcp_news": true} {
		if slices.Contains(all, name) != want {
			t.Errorf("%s is listed: %t, in %v", name, !want, all)
		}
	}
	w.succeed(set, "list_stores", "")
}

func TestSearch_GivesTheArguments(t *testing.T) {
	w := newFixture(t, defaultMock())
	var many []string
	for _, letter := range "abcdefghijklmnopqrstuvwxyz" {
		many = append(many, `"optional_`+string(letter)+`":{"type":"string"}`)
	}
	w.echoing("small", `{"type":"object","required":["size"],"properties":{"size":{"enum":["S","M"]},"on":{"type":"string","format":"date"},"n":{"type":["integer","null"]}}}`)
	w.echoing("wide", `{"type":"object","required":["id"],"properties":{`+strings.Join(many, ",")+`,"id":{"type":"integer"}}}`)
	set := w.open(nil, nil)
	for query, want := range map[string]string{
		"small":        `{body?: {size: 'S'|'M', on?: date string, n?: integer|null}}`,
		"wide":         `{body?: {id: integer, …}}`,
		"create cart":  `{line_items: [{variant_id: string, quantity: integer}]`,
		"list orders":  `"arguments":"{}"`,
		"buy a kettle": `{q?: string}`,
	} {
		text := w.succeed(set, "poppy_search_tools", `{"query":"`+query+`"}`).Text
		w.contains(text, want)
		if len(text) > 3000 {
			t.Errorf("%q takes %d bytes", query, len(text))
		}
	}
}

func TestSearch_ErrandBeforeProducts(t *testing.T) {
	w := newFixture(t, &poppytest.Options{UCP: poppytest.UCPOptions{On: true}})
	for name, method := range map[string]string{
		"listReservations": "GET", "createReservation": "POST", "updateReservation": "PATCH", "deleteReservation": "DELETE",
		"createReturn": "POST", "getInvoice": "GET", "listInvoices": "GET", "cancelSubscription": "DELETE",
	} {
		w.route(poppytest.Route{Method: method, Path: "/" + name, Name: name}, "{}")
	}
	set := w.open(nil, nil)
	for wish, first := range map[string]string{
		"I need my invoice for March":       "Invoice",
		"I need a receipt":                  "Invoice",
		"my invoices":                       "listInvoices",
		"I want to book a massage":          "createReservation",
		"find my reservation for tomorrow":  "listReservations",
		"reschedule my appointment":         "updateReservation",
		"I need to return a broken teapot":  "createReturn",
		"I want to talk to a manager":       "poppy_ask_for_person",
		"stop my subscription":              "cancelSubscription",
		"Check out":                         "checkout",
		"I need a new kettle":               "search",
		"buy a book about Japanese gardens": "search",
	} {
		var found struct{ Tools []struct{ Name string } }
		r := w.succeed(set, "poppy_search_tools", `{"query":"`+wish+`"}`)
		if err := json.Unmarshal(r.Value, &found); err != nil || !strings.Contains(found.Tools[0].Name, first) {
			t.Errorf("%q finds %v first, want %s: %v", wish, found.Tools, first, err)
		}
	}
}
