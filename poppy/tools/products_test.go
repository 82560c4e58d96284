package tools_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// hostedStore returns a store whose answers edit changes.
func hostedStore(t *testing.T, edit func(operation string, answer map[string]any)) *fixture {
	opts := poppytest.ShopifyLike()
	opts.UCP.EditAnswer = edit
	return newFixture(t, opts)
}

// shownAs returns the first ID that a model is given under a name.
func shownAs(t testing.TB, text, name string) string {
	t.Helper()
	match := regexp.MustCompile(`(?m)^ *` + name + `: (\S+)`).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("no %s in:\n%s", name, text)
	}
	return match[1]
}

func eachObject(list any, edit func(map[string]any)) {
	items, _ := list.([]any)
	for _, item := range items {
		edit(item.(map[string]any))
	}
}

func TestSearch_TenProductsInSixKilobytes(t *testing.T) {
	manyValues := func(name string) map[string]any {
		var values []any
		for i := range 100 {
			values = append(values, map[string]any{"label": fmt.Sprintf("%s <number %d> of a long list", name, i)})
		}
		return map[string]any{"name": name, "values": values}
	}
	for name, edit := range map[string]func(map[string]any){
		"as it is":    func(map[string]any) {},
		"long titles": func(p map[string]any) { p["title"] = strings.Repeat("靴", 255) },
		"many options": func(p map[string]any) {
			p["options"] = []any{manyValues("Color"), manyValues("Size"), manyValues("Width")}
		},
		"no range": func(p map[string]any) { delete(p, "price_range") },
	} {
		t.Run(name, func(t *testing.T) {
			w := hostedStore(t, func(_ string, answer map[string]any) {
				eachObject(answer["products"], edit)
				answer["pagination"].(map[string]any)["cursor"] = strings.Repeat("c", 300)
				answer["messages"] = []any{map[string]any{"type": "warning", "code": "x", "path": "$.products[9]", "content": "The last is recalled."}}
			})
			r := w.succeed(w.open(nil, nil), "poppy_search_catalog", `{"query":"shoes"}`)
			w.contains(r.Text, "cursor: "+strings.Repeat("c", 300)+"\n", "Warning: The last is recalled.")
			for _, each := range []string{"product_id: ", ".00 EUR\n", "Color: ", "Size: "} {
				if n := strings.Count(r.Text, each); n != 10 {
					t.Errorf("%q comes %d times", each, n)
				}
			}
			if len(r.Text) > 6000 || len(r.Value) < 340_000 {
				t.Errorf("%d bytes for a search of %d:\n%s", len(r.Text), len(r.Value), r.Text)
			}
		})
	}
}

func TestSearch_CursorLeadsToTheRest(t *testing.T) {
	w := hostedStore(t, nil)
	set := w.open(nil, nil)
	first := w.succeed(set, "poppy_search_catalog", `{"query":"shoes","pagination":{"limit":20}}`)
	rest := w.succeed(set, "poppy_search_catalog", `{"query":"shoes","pagination":{"cursor":"`+shownAs(t, first.Text, "cursor")+`"}}`)
	if strings.Count(first.Text, "product_id: ") != 20 || strings.Count(rest.Text, "product_id: ") != 4 || strings.Contains(rest.Text, "cursor") {
		t.Errorf("%s\n%s", first.Text, rest.Text)
	}
}

func TestGetProduct_Selected(t *testing.T) {
	w := hostedStore(t, nil)
	set := w.open(nil, nil)
	id := shownAs(t, w.succeed(set, "poppy_search_catalog", `{"query":"shoes"}`).Text, "product_id")
	for selected, want := range map[string][]string{
		`{"name":"Size","label":"10"}`:                                       {"(Color Slate Grey, Size 10, 95.00 EUR)", "not selected yet", "whole_description"},
		`{"name":"size","label":" 9"},{"name":"COLOR","label":"moss green"}`: {"(Color Moss Green, Size 9, 95.00 EUR)", "12 (sold out)"},
		`{"name":"Size","label":"12"},{"name":"Color","label":"Moss Green"}`: {"Size 12, 95.00 EUR, sold out)"},
		`{"name":"Size","label":"15"}`:                                       {"No variant has the options", "Size: 7 | 8 | 9 | 10 | 11 | 12"},
	} {
		w.contains(w.succeed(set, "poppy_get_product", `{"product_id":"`+id+`","selected":[`+selected+`]}`).Text, want...)
	}
	if whole := w.succeed(set, "poppy_get_product", `{"product_id":"`+id+`","whole_description":true}`).Text; strings.Count(whole, "laces & insoles") != 15 {
		t.Error(whole)
	}
}

func TestGetProduct_StoreThatDoesNotNarrow(t *testing.T) {
	var all any
	w := hostedStore(t, func(operation string, answer map[string]any) {
		if operation == "search_catalog" {
			all = answer["products"].([]any)[0]
		} else {
			answer["product"] = all
		}
	})
	set := w.open(nil, nil)
	id := shownAs(t, w.succeed(set, "poppy_search_catalog", `{"query":"shoes"}`).Text, "product_id")
	text := w.succeed(set, "poppy_get_product", `{"product_id":"`+id+`","selected":[{"name":"Size","label":"10"}]}`).Text
	if strings.Count(text, "variant_id: ") != 2 || strings.Count(text, "Size 10, ") != 2 {
		t.Error(text)
	}
}

func TestShopping_MissingToolsHaveAReason(t *testing.T) {
	w := newFixture(t, &poppytest.Options{UCP: poppytest.UCPOptions{On: true, EditProfile: func(profile map[string]any) {
		for _, entries := range profile["ucp"].(map[string]any)["capabilities"].(map[string]any) {
			eachObject(entries, func(entry map[string]any) { delete(entry, "schema") })
		}
	}}})
	skipped := w.catalog(w.open(nil, nil)).Skipped
	if len(skipped) != 14 || skipped[0].Name != "poppy_search_catalog" || !strings.Contains(skipped[0].Reason, `no "schema"`) {
		t.Errorf("got %+v", skipped)
	}
}

func TestProduct_TermsKeepTheirSubject(t *testing.T) {
	w := hostedStore(t, func(operation string, answer map[string]any) {
		_ = json.Unmarshal([]byte(map[string]string{
			"search_catalog": `{"policies":[{"type":"returns","description":{"plain":"No returns."},"applies_to":["$.products[1]"]}]}`,
			"get_product": `{"policies":[{"type":"returns","description":{"plain":"Final sale."}}],
				"messages":[{"type":"warning","presentation":"disclosure","content":"Has nickel.","path":"$.product.variants[0]"}],
				"product":{"id":"p","title":"Boots","selected":[{"name":"Size","label":"10"}],
					"options":[{"name":"Size","values":[{"label":"10"},{"label":"11","exists":false}]}],
					"variants":[{"id":"v","title":"Ten","price":{"amount":500,"currency":"JPY"},"availability":{"status":"preorder"},
						"unit_price":{"amount":250,"currency":"JPY","reference":{"value":15,"scale":1,"unit":"kg"}}}]}}`,
		}[operation]), &answer)
	})
	set := w.open(nil, nil)
	w.contains(w.succeed(set, "poppy_search_catalog", `{"query":"shoes"}`).Text, "Policy: No returns. (about product 2)")
	text := w.succeed(set, "poppy_get_product", `{"product_id":"p","selected":[{"name":"Size","label":"10"}]}`).Text
	w.contains(text, "A cart takes", "Policy: Final sale.", "Has nickel. (about the variant Ten)", "11 (not with the other options)", "(Ten, 500 JPY, 250 JPY per 1.5 kg, preorder)")
}
