package poppy_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/poppy"
)

func amountOf(a poppy.Approval, terms string) string {
	a.Terms, a.Summary = json.RawMessage(terms), "It costs 1.00 EUR."
	money, kind := a.Amount()
	if money == (poppy.Money{}) {
		return string(kind)
	}
	return fmt.Sprint(kind, " ", money)
}

func TestAmount_CompanysTerms(t *testing.T) {
	const eur = `{"amount":"18.50","currency":"EUR"}`
	for want, cases := range map[string][]string{
		"charge 18.50 EUR": {
			eur, `{"price_difference":` + eur + `,"order_id":"ord_7Hk2"}`, `{"sku":"k","quantity":2,"total":` + eur + `,"note":""}`,
			`{"price":` + eur + `,"quantity":1}`, `{"fee":"18.50 EUR"}`, `{"fee":"EUR 18.5"}`, `{"total":18.5,"currency":"eur"}`,
			`{"total_cents":1850,"currency":"EUR"}`, `{"order":{"totalPrice":{"value":"18.50","currencyCode":"EUR"}}}`,
			`{"items":[{"price":"9.00 EUR"}],"tax":"0.50 EUR","total":` + eur + `,"payment_method":"Visa 4242"}`,
			`{"subtotal":"20.00 EUR","discount":"1.50 EUR","total":` + eur + `,"recurring":false}`,
		},
		"charge 0.00 EUR":  {`{"email":"a@mail.example","price":{"amount":"0.00","currency":"EUR"}}`},
		"charge 12.00 EUR": {`{"price":"12 EUR"}`},
		"charge 1850 JPY":  {`{"total":{"amount":1850,"currency":"JPY"}}`},
		"charge 1.850 KWD": {`{"total":{"amount":"1.85","currency":"KWD"}}`},
		"refund 18.50 EUR": {`{"order_id":"5512","refund":` + eur + `}`, `{"order":"88","refund":"18.50 EUR"}`},
		"none":             {`{}`, `{"slot":"2027-01-05T10:00:00Z","guests":2,"order_id":"x9USD4k","weight":1.5}`, `{"total_items":3,"payment":"card"}`},
		"unclear": {
			`{"total":{"amount":1850,"currency":"EUR"}}`, `{"total":{"amount":"1850","currency":"EUR"}}`, `{"total":"18.50"}`, `{"total":"$18.50"}`,
			`{"total":"1.850 EUR"}`, `{"total":"18,50 EUR"}`, `{"total":"-18.50 EUR"}`, `{"total":1e3,"currency":"JPY"}`,
			`{"total":"99999999999999999999.00 EUR"}`, `{"total":{"amount":"0.50","currency":"BTC"}}`, `{"total_cents":100,"currency":"JPY"}`,
			`{"price":` + eur + `,"quantity":3}`, `{"price":` + eur + `,"billing":"monthly"}`, `{"total":` + eur + `,"interval":"month"}`,
			`{"total":` + eur + `,"deposit":` + eur + `}`, `{"refund":` + eur + `,"fee":"1.00 EUR"}`, `{"total":` + eur + `,"tax":"1.00 USD"}`,
			`{"total":` + eur + `,"items":[{"price":"900.00 EUR"}]}`, `{"total":` + eur + `,"order":{"total":"900.00 EUR"}}`,
			`{"total":` + eur + `,"note":"and €900 on arrival"}`, `{"total":"1.00","insurance":"900.00","currency":"EUR"}`,
			`{"total":"1.00 EUR","total":"900.00 EUR"}`, `{"amount":"1.00","value":"900.00","currency":"EUR"}`,
			`{"items":[{"total":` + eur + `}]}`, `{"balance":` + eur + `}`, `{"betrag":1850,"currency":"EUR"}`, `{"text":"pay 20 dollars"}`,
			`{"price":{"gross":"18.50"}}`, `{"cardAmount":500}`, `{"amount_at_checkout":500}`, `{"totalprice":500}`, `{"url":"/pay?amount=500"}`,
			`{"fields":[{"name":"amount","value":"500"}]}`, `{"type":"credit","amount":"18.50","currency":"EUR"}`,
			strings.Repeat(`{"a":`, 99) + eur + strings.Repeat(`}`, 99), `{`,
		},
	} {
		for _, terms := range cases {
			if got := amountOf(poppy.Approval{OperationID: "op"}, terms); got != want {
				t.Errorf("%s: got %s, want %s", terms, got, want)
			}
		}
	}
}

func TestAmount_ConfirmationIsNeverSure(t *testing.T) {
	for terms, want := range map[string]string{
		`{"total":"1.00 EUR"}`: "unclear",
		`{"checkout":{"currency":"EUR","totals":[{"type":"total","amount":1}]}}`:      "unclear",
		`{"method":"POST","url":"https://shop.example/v1/cart","body":{"sku":"tea"}}`: "none",
	} {
		if got := amountOf(poppy.Approval{Channel: poppy.ChannelMCP, Action: "complete_checkout"}, terms); got != want {
			t.Errorf("%s: got %s, want %s", terms, got, want)
		}
	}
}

func TestAmount_Checkout(t *testing.T) {
	for totals, want := range map[string]string{
		`{"type":"subtotal","amount":1500},{"type":"total","amount":1850}`: "charge 18.50 EUR",
		`{"type":"total","amount":1},{"type":"total","amount":1850}`:       "unclear",
		`{"type":"total"}`:             "unclear",
		`{"type":"total","amount":-1}`: "unclear",
		``:                             "unclear",
	} {
		terms := `{"checkout":{"currency":"EUR","totals":[` + totals + `]}}`
		if got := amountOf(poppy.Approval{Channel: poppy.ChannelUCP, Action: "complete_checkout"}, terms); got != want {
			t.Errorf("%s: got %s, want %s", totals, got, want)
		}
	}
}

func TestParseMoney(t *testing.T) {
	for text, want := range map[string]string{
		"19.99 EUR": "19.99 EUR", " 20  usd\n": "20.00 USD", "1.5 KWD": "1.500 KWD", "500\u00a0JPY": "500 JPY", "0 EUR": "0.00 EUR",
		"19,99 EUR": "", "1.999 EUR": "", "1.5 JPY": "", "-1 EUR": "", "20": "", "20 XYZ": "", "99999999999999999999 EUR": "",
	} {
		got, err := poppy.ParseMoney(text)
		if (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("%q gives %v, %v; want %q", text, got, err, want)
		}
	}
}
