package ucp_test

import (
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/ucp"
)

// recording returns what a real store served, and skips the test without it.
func recording(t *testing.T, name string) []byte {
	t.Helper()
	return ok(os.ReadFile(testenv.SharedData(t, "field/platforms/"+name)))(t)
}

// replay makes the store answer the next call with a recorded JSON-RPC response.
func (r *fixture) replay(status int, name string) {
	var response map[string]json.RawMessage
	r.Must(json.Unmarshal(recording(r.T, name), &response))
	r.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		var request struct{ ID json.RawMessage }
		_ = json.NewDecoder(req.Body).Decode(&request)
		response["id"] = request.ID
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(response)
	})})
}

func (r *fixture) serveProfile(pattern string, body []byte) {
	r.Company.Handle("GET "+pattern, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }))
}

var oneKettle = ucp.CheckoutRequest{LineItems: []ucp.LineItem{ucp.Line(steel, 1)}}

func TestRecordings_Profiles(t *testing.T) {
	for name, version := range map[string]string{
		"shopify-allbirds-2026-08-25.ucp.json": august, "shopify/well_known_ucp.json": august,
		"shopify-allbirds-2026-04-08.ucp.json": april, "shopify-brooklinen-2026-04-08.ucp.json": april,
		"ucp-profile-capability-without-schema.json": april,
	} {
		r := setup{}.open(t)
		r.serveProfile("shop.example/.well-known/ucp", recording(t, name))
		c := ok(ucp.Connect(t.Context(), r.session, nil))(t)
		hasConsent := name == "shopify-allbirds-2026-08-25.ucp.json"
		if c.Version() != version || !c.Has(ucp.CapabilityCheckout) || hasConsent && !c.Has(ucp.CapabilityConsent) {
			t.Errorf("%s: %s, %v, %v", name, c.Version(), hook.Of(c).Check(ucp.CapabilityCheckout), hook.Of(c).Check(ucp.CapabilityConsent))
		}
	}

	r := setup{}.open(t)
	r.serveProfile("shop.example/.well-known/ucp", recording(t, "ucp-profile-2026-01-11.json"))
	_, err := ucp.Connect(t.Context(), r.session, nil)
	wantError(t, err, ucp.ErrUnsupportedVersion, "2026-01-11")
}

func TestRecordings_Checkouts(t *testing.T) {
	for name, total := range map[string]string{"shopify-create-checkout-no-address.answer.json": "111.56 USD", "shopify/create_checkout.json": "112.61 USD"} {
		r := setup{store: poppytest.ShopifyLike()}.start(t)
		r.replay(http.StatusOK, name)
		checkout := ok(r.CreateCheckout(t.Context(), oneKettle))(t)
		for _, want := range []string{"\nTotal: " + total, "Needs you: ", "Allowed unless you refuse: Sale or sharing of personal data"} {
			if !strings.Contains(checkout.Text(), want) {
				t.Errorf("%s lacks %q:\n%s", name, want, checkout.Text())
			}
		}
		ok(r.Handoff(checkout.ContinueURL))(t)
	}
}

func TestRecordings_Product(t *testing.T) {
	r := setup{store: poppytest.ShopifyLike()}.start(t)
	r.replay(http.StatusOK, "shopify-global-catalog-get-product.answer.json")
	if text := ok(r.Product(t.Context(), ucp.ProductRequest{ID: "1"}))(t).Text(); !strings.Contains(text, "110.00 USD") {
		t.Error(text)
	}
}

func TestRecordings_Refusals(t *testing.T) {
	for _, c := range []struct {
		status      int
		name, words string
	}{
		{http.StatusOK, "shopify-invalid-arguments.answer.json", "`/checkout` is missing required properties: line_items"},
		{http.StatusOK, "shopify/create_checkout_bad_variant.json", "does not exist"},
		{http.StatusUnauthorized, "shopify-token-rejected.answer.json", "Invalid global access token."},
	} {
		r := setup{store: poppytest.ShopifyLike()}.start(t)
		r.replay(c.status, c.name)
		_, err := r.CreateCheckout(t.Context(), oneKettle)
		wantError(t, err, operations.ErrNotPerformed, c.words)
	}

	var exchanges []struct {
		Status   int
		Response json.RawMessage
	}
	r := setup{}.start(t)
	r.Must(json.Unmarshal(recording(t, "ucp-error-detail.json"), &exchanges))
	r.answerWith(exchanges[0].Status, "application/json", string(exchanges[0].Response))
	_, err := r.CreateCheckout(t.Context(), oneKettle)
	wantError(t, err, operations.ErrNotPerformed, "Unknown item id: nope")

	checkout := r.ready()
	approval := r.pending(checkout, cardToken)
	r.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: "*/complete", Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, string(exchanges[1].Response), exchanges[1].Status)
	})})
	_, err = r.user.Approve(t.Context(), approval.ID, nil)
	wantError(t, err, operations.ErrNotPerformed, "payment declined by the payment handler")
}
