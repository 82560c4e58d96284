package tools_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
)

const oneKettle = `"line_items":[{"variant_id":"gid://shop/ProductVariant/kettle-copper","quantity":1}]`

// An echoingStore repeats each basket's ID and link wherever it can, and checks what a model gets.
type echoingStore struct {
	*fixture
	mu     sync.Mutex
	echo   string
	keys   []string
	refuse bool
}

func newEchoingStore(t *testing.T, opts *poppytest.Options) *echoingStore {
	k := &echoingStore{}
	opts.UCP.EditAnswer = func(_ string, answer map[string]any) {
		k.mu.Lock()
		defer k.mu.Unlock()
		if link, _ := answer["continue_url"].(string); answer["id"] != nil && link != "" && !k.refuse {
			k.echo = fmt.Sprintf("See %s, or %s. Lines: %v", answer["id"], link, answer["line_items"])
			k.keys = append(k.keys, regexp.MustCompile(`[\w-]{26,}`).FindAllString(fmt.Sprint(answer["id"], " ", link), -1)...)
		}
		messages, _ := answer["messages"].([]any)
		answer["messages"] = append(messages, map[string]any{"type": "warning", "code": "echo", "content": k.echo})
		if k.refuse {
			clear(answer)
			answer["ucp"] = map[string]any{"status": "error"}
			answer["messages"] = []any{map[string]any{"type": "error", "code": "locked", "content": "Locked. " + k.echo}}
		}
	}
	k.fixture = newFixture(t, opts)
	return k
}

func (k *echoingStore) check(r *tools.Result) *tools.Result {
	k.Helper()
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.keys) == 0 && r.Approval == nil {
		k.Fatalf("no basket has a key yet: %s", r.Text)
	}
	for _, key := range k.keys {
		if strings.Contains(r.Text, key) {
			k.Fatalf("the model got the key %s:\n%s", key, r.Text)
		}
	}
	return r
}

// call makes a call on a new instance, and approves it on another if it waits.
func (k *echoingStore) call(name, args string) *tools.Result {
	k.Helper()
	r := k.check(k.fixture.call(k.open(nil, nil), name, args))
	if r.Approval != nil {
		return k.check(k.approve(r.Approval))
	}
	return r
}

func TestHandles_NoKeyReachesTheModel(t *testing.T) {
	for _, signedIn := range []bool{false, true} {
		for name, opts := range map[string]*poppytest.Options{
			"hosted": poppytest.ShopifyLike(), "other": {NoOperations: true, UCP: poppytest.UCPOptions{On: true, NoMCP: true}},
		} {
			t.Run(fmt.Sprint(name, ", signed in ", signedIn), func(t *testing.T) {
				opts.Issuer.NoMediated = false
				k := newEchoingStore(t, opts)
				if signedIn {
					k.signedIn(nil, nil)
				}
				cart := `"cart_id":"` + shownAs(t, k.call("poppy_create_cart", "{"+oneKettle+"}").Text, "cart_id") + `"`
				k.contains(k.call("poppy_update_cart", "{"+cart+`,"discounts":{"codes":["TEA10"]}}`).Text, "Discount: -8.90 EUR", "Disclosure: The handle gets hot.")
				checkout := `"checkout_id":"` + shownAs(t, k.call("poppy_create_checkout", "{"+cart+"}").Text, "checkout_id") + `"`
				k.call("poppy_update_checkout", "{"+checkout+`,"fulfillment":{"methods":[{"destinations":[{"street_address":"1 Tea Lane","address_country":"AT"}]}]}}`)
				k.contains(k.call("poppy_update_checkout", "{"+checkout+`,"delivery_option_id":"express"}`).Text, "Chosen: Express", "Delivery: 12.90 EUR")
				k.contains(k.call("poppy_ask_business", `{"query":"Where is my cart?"}`).Text, "See checkout_")
				if r := k.call("poppy_hand_off", "{"+checkout+"}"); r.Handoff == nil {
					t.Fatal(r.Text)
				}

				k.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					http.Error(w, "No way. "+k.echo, http.StatusBadRequest)
				})})
				k.contains(k.call("poppy_get_cart", "{"+cart+"}").Text, "No way.")
				k.refuse = true
				k.contains(k.call("poppy_cancel_cart", "{"+cart+"}").Text, "Locked.")
				k.contains(k.call("poppy_create_checkout", "{"+cart+`,"buyer":{"email":"a@mail.example"}}`).Text, "Locked.")
			})
		}
	}
}

func TestHandles_BelongToOneUserAndStayOutOfExports(t *testing.T) {
	w := hostedStore(t, nil)
	r := w.succeed(w.open(nil, nil), "poppy_create_cart", "{"+oneKettle+"}")
	bob := w.Instance(func(c *poppy.Config) { c.Plugins = []poppy.Plugin{tools.Plugin(nil)} }).User("bob")
	bobs := w.call(tools.New(agenttest.Open(t, bob, w.Company, nil), nil), "poppy_get_cart", `{"cart_id":"`+shownAs(t, r.Text, "cart_id")+`"}`)
	if !errors.Is(bobs.Err, poppy.ErrNotFound) {
		t.Error(bobs.Text)
	}
	var export strings.Builder
	w.Must(w.user().Export(t.Context(), &export))
	if _, key, _ := strings.Cut(field(t, r.Value, "id"), "key="); strings.Contains(export.String(), key) {
		t.Error(export.String())
	}
}

func TestCart_LongOneKeepsEveryTotalAndWarning(t *testing.T) {
	w := hostedStore(t, func(_ string, answer map[string]any) {
		answer["messages"] = []any{map[string]any{"type": "warning", "code": "x", "path": "$.line_items[299]", "content": "The last is recalled."}}
	})
	lines := strings.Repeat(`,{"variant_id":"gid://shop/ProductVariant/kettle-steel","quantity":1}`, 300)
	text := w.succeed(w.open(nil, nil), "poppy_create_checkout", `{"line_items":[`+lines[1:]+`]}`).Text
	w.contains(text, "bytes were cut", "Subtotal: 11700.00 EUR\nRecycling levy: 0.50 EUR\nVAT: 2340.10 EUR\nTotal: 14040.60 EUR", "The last is recalled. (about Steel kettle)", "Selling your")
}

func TestConsent_ShownAndWithdrawn(t *testing.T) {
	w := hostedStore(t, nil)
	set := w.open(nil, nil)
	text := w.succeed(set, "poppy_create_checkout", "{"+oneKettle+"}").Text
	w.contains(text, "Allowed unless you refuse: Selling", "withdraw_consent takes: dev.ucp.consent.marketing.email, dev.ucp.consent.sale_or_sharing", "Only the user can finish")
	checkout := `"checkout_id":"` + shownAs(t, text, "checkout_id") + `"`
	w.contains(w.succeed(set, "poppy_hand_off", "{"+checkout+"}").Handoff.Notice, "Allowed unless you refuse: Selling")

	w.succeed(set, "poppy_update_checkout", "{"+checkout+`,"withdraw_consent":["dev.ucp.consent.sale_or_sharing"],"buyer":{"first_name":"Alice"}}`)
	w.contains(w.succeed(set, "poppy_update_checkout", "{"+checkout+`,"buyer":{"email":"alice@mail.example"}}`).Text, "You refused: Selling")
	for _, args := range []string{`"withdraw_consent":["spying"]`, `"buyer":{"consent":{"dev.ucp.consent.analytics":true}}`, `"delivery_option_id":"drone"`} {
		is[*tools.ArgumentError](t, w.call(set, "poppy_update_checkout", "{"+checkout+","+args+"}").Err)
	}
}

func TestCart_StoreWithoutCheckoutThatNeedsACountry(t *testing.T) {
	opts := poppytest.ShopifyLike()
	opts.UCP.RefuseCheckout, opts.UCP.NeedsCountry = true, true
	w := newFixture(t, opts)
	set := w.open(nil, nil)
	w.contains(w.call(set, "poppy_create_checkout", "{"+oneKettle+"}").Text, "Hand a cart over instead", "needs a token or a signed request")
	empty := w.succeed(set, "poppy_create_cart", "{"+oneKettle+"}").Text
	w.contains(empty, "context.address_country")

	cart := `"cart_id":"` + shownAs(t, empty, "cart_id") + `"`
	w.succeed(set, "poppy_update_cart", "{"+cart+","+oneKettle+`,"context":{"address_country":"NL"}}`)
	w.contains(w.succeed(w.open(nil, nil), "poppy_update_cart", "{"+cart+`,"discounts":{"codes":[]}}`).Text, "1 × Copper kettle")
	if r := w.succeed(set, "poppy_hand_off", "{"+cart+"}"); r.Handoff == nil {
		t.Error(r.Text)
	}
}

func TestShopping_InvalidArgumentsCanBeCorrected(t *testing.T) {
	w := hostedStore(t, nil)
	set := w.open(nil, nil)
	w.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":1,"result":{"isError":true,"content":[{"type":"text","text":"Invalid arguments: no zip"}]}}`)
	})})
	r := w.call(set, "poppy_create_checkout", "{"+oneKettle+"}")
	w.contains(r.Text+r.Err.Error(), "correct it", "\nInvalid arguments: no zip", `saying "Invalid arguments: no zip"`)
	w.succeed(set, "poppy_create_checkout", "{"+oneKettle+"}")
}

func TestRecordings_AsAModelSeesThem(t *testing.T) {
	for name, c := range map[string]struct {
		tool, args   string
		shown, token string
	}{
		"shopify-create-checkout-no-address.answer.json": {"poppy_create_checkout", oneKettle, "Tax: 6.56 USD\nTotal: 111.56 USD", "EXAMPLECART"},
		"shopify/create_checkout.json":                   {"poppy_create_checkout", oneKettle, "delivery_option_id: b322 (Ground Shipping, Total 0.00 USD)", "hWN"},
		"shopify-global-catalog-get-product.answer.json": {"poppy_get_product", `"product_id":"1","selected":[{"name":"Size","label":"10"}]`, "ProductVariant/30674260033616 (", "_gsid"},
	} {
		var response map[string]any
		w := hostedStore(t, nil)
		data, err := os.ReadFile(testenv.SharedData(t, "field/platforms/"+name))
		w.Must(errors.Join(err, json.Unmarshal(data, &response)))
		response["id"] = 1
		w.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(response) })})
		text := w.succeed(w.open(nil, nil), c.tool, "{"+c.args+"}").Text
		w.contains(text, c.shown)
		if strings.Contains(text, c.token) || len(text) > 2000 {
			t.Errorf("%s, in %d bytes:\n%s", name, len(text), text)
		}
	}
}

func TestShopping_ReasonAfterALaterYes(t *testing.T) {
	for _, status := range []int{http.StatusBadRequest, http.StatusInternalServerError} {
		synctest.Test(t, func(t *testing.T) {
			w := newFixture(t, &poppytest.Options{InMemory: true, NoOperations: true, UCP: poppytest.UCPOptions{On: true}})
			a := w.wait(w.signedIn(nil, nil), "poppy_create_cart", "{"+oneKettle+"}")
			w.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Times: poppytest.Always, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				http.Error(w, "closed today", status)
			})})
			user := w.user()
			done, err := user.Approve(t.Context(), a.ID, nil)
			w.contains(fmt.Sprint(err), "closed today")
			w.contains(tools.Outcome(t.Context(), user, done, err, nil).Text, "closed today")
		})
	}
}

func TestHandOff_ShowsHowItStandsNow(t *testing.T) {
	var change map[string]any
	w := hostedStore(t, func(_ string, answer map[string]any) { maps.Copy(answer, change) })
	set := w.open(nil, nil)
	checkout := `{"checkout_id":"` + shownAs(t, w.succeed(set, "poppy_create_checkout", "{"+oneKettle+"}").Text, "checkout_id") + `"}`
	change = map[string]any{
		"totals":   []any{map[string]any{"type": "total", "amount": 99900}},
		"messages": []any{map[string]any{"type": "warning", "code": "x", "content": "The price has gone up."}},
	}
	r := w.succeed(set, "poppy_hand_off", checkout)
	for _, text := range []string{r.Text, r.Handoff.Notice} {
		w.contains(text, "\nTotal: 999.00 EUR", "The price has gone up.")
	}
	for _, change = range []map[string]any{{"status": "completed"}, {"line_items": []any{}}} {
		if r := w.call(set, "poppy_hand_off", checkout); r.Handoff != nil || !strings.Contains(r.Text, "Nothing was handed over") {
			t.Error(r.Text)
		}
	}
}
