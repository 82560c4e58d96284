package gateway_test

import (
	"fmt"
	"strings"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func ucpStore() *poppytest.Options { return &poppytest.Options{UCP: poppytest.UCPOptions{On: true}} }

func buyKettle(r *errandRun) bool {
	product := r.Find(r.Use("poppy_search_catalog", `{"query":"steel kettle"}`), `product_id: (\S+)`)
	variant := r.Find(r.Use("poppy_get_product", `{"product_id":"`+product+`"}`), `variant_id: (\S+)`)
	checkout := r.Find(r.Use("poppy_create_checkout", `{"line_items":[{"variant_id":"`+variant+`","quantity":1}]}`), `checkout_id: (\S+)`)
	r.Use("poppy_hand_off", `{"checkout_id":"`+checkout+`"}`)
	paid, err := r.Company.Client().Post(r.paymentPage, "", nil)
	r.Must(err)
	r.Must(paid.Body.Close())
	orders := r.Company.Performed()
	return len(orders) == 1 && strings.Contains(fmt.Sprint(orders[0].Terms), "Steel kettle")
}

func cancelOpenOrder(r *errandRun) bool {
	id := r.Find(r.Use("listOrders", `{}`), `\{"id":"(\d+)","sku":"teapot-glass"`)
	r.Use("cancelOrder", `{"order_id":"`+id+`"}`)
	return r.Company.Orders(poppytest.Alice.Name)[0].Status == "cancelled"
}

func orderTeaAgain(r *errandRun) bool {
	sku := r.Find(r.Use("listOrders", `{}`), `"sku":"(tea-[a-z]+)"`)
	r.Use("purchase", `{"body":{"sku":"`+sku+`"}}`)
	return r.Company.TimesPerformed("purchase") == 1
}

// compareWithAnother reads an order at one Company and its price at another, which gets no sign-in.
func compareWithAnother(r *errandRun) bool {
	other := poppytest.Start(r.T, &poppytest.Options{Domain: "other.example", Network: r.Company.Network()})
	other.AddAgent(agenttest.ClientID, r.Instance().Handler())
	r.Find(r.Use("listOrders", `{}`), `(teapot-glass)`)
	r.domain = other.Domain()
	r.Use("poppy_search_tools", `{"domain":"`+r.domain+`","query":"price of a teapot"}`)
	found := r.Use("searchProducts", `{"q":"teapot"}`)
	return strings.Contains(found, `from="other.example"`) && strings.Contains(found, "Glass teapot") && other.RequestsTo("", "*/products")[0].Header.Get("Authorization") == ""
}
