package ucp_test

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/ucp"
)

func hosted(edit func(*poppytest.UCPOptions)) setup {
	opts := poppytest.ShopifyLike()
	if edit != nil {
		edit(&opts.UCP)
	}
	return setup{store: opts}
}

func TestProfile_NextRelease(t *testing.T) {
	r := hosted(func(o *poppytest.UCPOptions) { o.Versions = []string{"2027-01-15", august, april} }).start(t)
	ok(r.CreateCheckout(t.Context(), oneKettle))(t)
	if r.Version() != august {
		t.Errorf("got %s", r.Version())
	}

	const platform = "shop-example.platform.example"
	for services, works := range map[string]bool{
		`{"dev.ucp.shopping":{"bindings":{"mcp":{"endpoint":"https://` + platform + `/v2"}}}}`: true,
		`{"dev.ucp.shopping":[{"endpoint":"https://other.platform.example/mcp"}]}`:             false,
		`{"dev.ucp.shopping":[{"endpoint":"https://` + platform + `:8443/mcp"}]}`:              false,
		`{"dev.ucp.shopping":[{"endpoint":"http://` + platform + `/mcp"}]}`:                    false,
		`{"dev.ucp.shopping":[{"schema":"https://` + platform + `/mcp"}]}`:                     false,
		`{}`: false,
	} {
		r := hosted(nil).open(t)
		r.serveProfile("shop.example/.well-known/ucp", []byte(`{"ucp":{"version":"2027-01-15","capabilities":["a new form"],"services":`+services+
			`,"supported_versions":{"2026-04-08":"https://`+platform+`/.well-known/ucp/2026-04-08"}}}`))
		_, err := ucp.Connect(t.Context(), r.session, nil)
		if fetched := len(r.Company.RequestsTo("GET", "/.well-known/ucp/*")) > 0; (err == nil) != works || fetched != works {
			t.Errorf("%s: fetched %t, %v", services, fetched, err)
		}
	}
}

func TestProfile_CapabilityWithoutASchema(t *testing.T) {
	dropSchema := func(profile map[string]any) {
		delete(dig(profile, "ucp", "capabilities", string(ucp.CapabilityCart), 0), "schema")
	}
	r := setup{ucp: poppytest.UCPOptions{EditProfile: dropSchema}}.start(t)
	wantError(t, hook.Of(r.Client).Check(ucp.CapabilityCart), ucp.ErrNotOffered, `gives it no "schema"`)
	r = setup{ucp: poppytest.UCPOptions{EditProfile: dropSchema, Versions: []string{april}}}.start(t)
	r.Must(hook.Of(r.Client).Check(ucp.CapabilityCart))
}

func TestPlatformProfile_EndpointsAndConsent(t *testing.T) {
	var profiles int
	for location, data := range (setup{}).open(t).agent.Documents() {
		var doc struct {
			UCP struct {
				Services     map[string][]struct{ Endpoint string }
				Capabilities map[ucp.Capability]json.RawMessage
			}
		}
		if !strings.Contains(location, "ucp-") {
			continue
		}
		profiles++
		if err := json.Unmarshal(data, &doc); err != nil || doc.UCP.Capabilities[ucp.CapabilityConsent] == nil {
			t.Errorf("%s declares no consent: %v", location, err)
		}
		for _, entry := range slices.Concat(slices.Collect(maps.Values(doc.UCP.Services))...) {
			if !strings.HasPrefix(entry.Endpoint, "https://") {
				t.Errorf("%s has a service without an endpoint", location)
			}
		}
	}
	if profiles != 2 {
		t.Errorf("%d profiles", profiles)
	}
}

func TestFailure_ReasonInAnyForm(t *testing.T) {
	rpc := func(member string) string { return `{"jsonrpc":"2.0","id":1,` + member + `}` }
	toolError := func(text string) string {
		return rpc(`"result":{"isError":true,"content":[{"type":"text","text":"` + text + `"}]}`)
	}
	long := strings.Repeat("and ", 100) + "last"
	refused, unknown := operations.ErrNotPerformed, operations.ErrOutcomeUnknown
	for _, c := range []struct {
		transport   ucp.Transport
		status      int
		body, words string
		outcome     error
	}{
		{ucp.REST, 400, `{"detail":"no such item"}`, "no such item", refused},
		{ucp.REST, 422, `{"errors":[{"field":"zip","message":"too short"}]}`, "too short", refused},
		{ucp.REST, 400, `{"error":{"message":"closed today"}}`, "closed today", refused},
		{ucp.REST, 400, `{"error":"closed today"}`, "closed today", refused},
		{ucp.REST, 400, `{"code":"bad","message":"closed today"}`, "closed today", refused},
		{ucp.REST, 400, `{"messages":[{"type":"error","code":"a","content":"one"},{"type":"error","code":"b","content":"two"}]}`, "one, two", refused},
		{ucp.REST, 402, "declined " + long, long, refused},
		{ucp.REST, 403, "<html><style>p{}</style><h1>Bots</h1><p>not welcome", `"Bots\nnot welcome"`, refused},
		{ucp.REST, 500, "the database is down", "the database is down", unknown},
		{ucp.REST, 200, `{"detail":"closed today"}`, "closed today", unknown},
		{ucp.MCP, 200, rpc(`"error":{"code":-32602,"message":"Invalid params","data":"Tool not found: create_cart"}`), "Invalid params: Tool not found", refused},
		{ucp.MCP, 200, rpc(`"error":{"code":-32000,"message":"AuthenticationFailed","data":"No buyer IP."}`), "No buyer IP.", refused},
		{ucp.MCP, 200, rpc(`"error":{"code":-32000,"message":"AuthenticationRequired"}`), "AuthenticationRequired", refused},
		{ucp.MCP, 200, rpc(`"error":{"code":-32000,"message":"Failed","data":{"why":["it broke"]}}`), "it broke", unknown},
		{ucp.MCP, 429, `{"errors":"two a second"}`, "two a second", refused},
		{ucp.MCP, 200, "<html><p>closed today", "closed today", unknown},
		{ucp.MCP, 200, `{"errors":"Unavailable Shop"}`, "Unavailable Shop", unknown},
		{ucp.MCP, 200, rpc(`"error":"closed today"`), "closed today", unknown},
		{ucp.MCP, 200, rpc(`"result":{"isError":true,"structuredContent":{"ucp":{"status":"error"}},"content":[{"type":"text","text":"closed today"}]}`), "closed today", refused},
		{ucp.REST, 200, `{"ucp":{"status":"error"},"errors":["closed today"]}`, "closed today", refused},
		{ucp.MCP, 200, toolError("Invalid arguments: " + long), long, refused},
		{ucp.MCP, 200, toolError("MCP error -32602: Input validation error: no lines"), "no lines", refused},
		{ucp.MCP, 200, toolError("MCP error -32602: Output validation error"), "Output validation", unknown},
		{ucp.MCP, 200, toolError(`{\"detail\":\"closed today\"}`), "closed today", unknown},
		{ucp.MCP, 200, rpc(`"result":{"content":[{"type":"text","text":"closed today"}]}`), "closed today", unknown},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := setup{plugin: ucp.PluginOptions{Prefer: c.transport}}.start(t)
			r.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Times: poppytest.Always, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(c.status)
				_, _ = w.Write([]byte(c.body))
			})})
			_, err := r.CreateCart(t.Context(), ucp.CartRequest{})
			wantError(t, err, c.outcome, c.words)
		})
	}
}

func TestFailure_RepeatsNoCredentialOrKey(t *testing.T) {
	r := setup{session: saysYes()}.start(t)
	checkout := r.ready()
	const token = `{"signature":"MEUCIQ0123456789abcdef"}`
	r.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: "*/complete", Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusUnprocessableEntity)
		_ = json.NewEncoder(w).Encode(map[string]any{"detail": "declined for " + checkout.ID, "input": map[string]string{"token": token}})
	})})
	_, err := r.Complete(t.Context(), checkout, card(token))
	wantError(t, err, operations.ErrNotPerformed, "declined for checkout_")
	if strings.Contains(err.Error(), "MEUCIQ") || strings.Contains(err.Error(), "key=") {
		t.Error(err)
	}
}

func TestError_OnlyTheUserCanFinish(t *testing.T) {
	r := hosted(nil).start(t)
	_, err := r.CreateCheckout(t.Context(), ucp.CheckoutRequest{LineItems: []ucp.LineItem{ucp.Line(soldOut, 1)}})
	wantError(t, err, nil, "only the User can finish it")
	if e := as[*ucp.Error](t, err); !e.NeedsUser() || !e.Has("out_of_stock") {
		t.Error(e)
	}
}

func TestCreateCheckout_Refused(t *testing.T) {
	r := hosted(func(o *poppytest.UCPOptions) { o.RefuseCheckout = true }).start(t)
	_, err := r.CreateCheckout(t.Context(), oneKettle)
	wantError(t, err, ucp.ErrNotOffered, "needs a token or a signed request")
	wantError(t, err, operations.ErrNotPerformed, "hand off a cart")
}

func TestMCP_ResultOnlyAsText(t *testing.T) {
	r := hosted(func(o *poppytest.UCPOptions) { o.TextResults = true }).start(t)
	for range 2 {
		ok(r.CreateCheckout(t.Context(), oneKettle))(t)
	}
}

// lastRequest returns the payload of the store's latest call of an operation.
func (r *fixture) lastRequest(operation string) string {
	calls := r.made(operation)
	return string(calls[len(calls)-1].Request)
}

func TestConsent_DefaultsAreShownAndNeverSentAsChoices(t *testing.T) {
	r, ctx := hosted(nil).start(t), t.Context()
	cart := ok(r.CreateCart(ctx, ucp.CartRequest{LineItems: oneKettle.LineItems}))(t)
	checkout := ok(r.CreateCheckout(ctx, ucp.CheckoutRequest{CartID: cart.ID, Buyer: cart.Buyer}))(t)
	update := func(change func(*ucp.CheckoutRequest) error) string {
		return ok(r.UpdateCheckout(ctx, checkout.ID, change))(t).Text()
	}
	text := update(func(*ucp.CheckoutRequest) error { return nil })
	if sent := r.lastRequest("create_checkout") + r.lastRequest("update_checkout"); strings.Contains(sent, "consent") || !strings.Contains(text, "Allowed unless you refuse: Selling") {
		t.Fatalf("sent %s, and showed:\n%s", sent, text)
	}

	// The store checks that every purpose comes, and that no default is changed.
	update(func(req *ucp.CheckoutRequest) error { return req.Buyer.SetConsent(ucp.ConsentSaleOrSharing, false) })
	if sent := r.lastRequest("update_checkout"); strings.Count(sent, `"platform"`) != 1 {
		t.Errorf("sent %s", sent)
	}
	text = update(func(req *ucp.CheckoutRequest) error {
		return json.Unmarshal([]byte(`{"buyer":{"email":"alice@mail.example","consent":{"dev.ucp.consent.marketing":{"granted":false,"source":"platform"}}}}`), req)
	})
	if strings.Contains(text, "Allowed") || !strings.Contains(text, "You refused: Selling") || !strings.Contains(text, "You refused: Offers by email") {
		t.Errorf("after both refusals:\n%s", text)
	}
	_, err := r.UpdateCheckout(ctx, checkout.ID, func(req *ucp.CheckoutRequest) error { return req.Buyer.SetConsent("com.example.spying", false) })
	wantError(t, err, operations.ErrNotPerformed, `lists no consent "com.example.spying"`)
}

func TestConsent_Booleans(t *testing.T) {
	r := setup{ucp: poppytest.UCPOptions{Versions: []string{april}, EditAnswer: func(_ string, answer map[string]any) {
		answer["buyer"] = map[string]any{"consent": map[string]any{"sale_of_data": true, "marketing": true, "analytics": false}}
	}}}.start(t)
	cart := ok(r.CreateCart(t.Context(), ucp.CartRequest{LineItems: oneKettle.LineItems}))(t)
	ok(r.UpdateCart(t.Context(), cart.ID, func(req *ucp.CartRequest) error { return req.Buyer.SetConsent("sale_of_data", false) }))(t)
	if sent := r.lastRequest("update_cart"); !strings.Contains(sent, `"consent":{"analytics":false,"sale_of_data":false}`) || !strings.Contains(cart.Text(), "Allowed unless you refuse: sale_of_data") {
		t.Errorf("sent %s, and showed:\n%s", sent, cart.Text())
	}
}

func TestCountry_SentWhereNeeded(t *testing.T) {
	for name, c := range map[string]struct {
		domain, currency, plugin string
		request                  ucp.CheckoutRequest
		want                     string
	}{
		"the request's":     {plugin: "FR", request: ucp.CheckoutRequest{Context: &ucp.Context{Country: "at"}, Fulfillment: ucp.ShipTo(home)}, want: "AT"},
		"the address's":     {plugin: "FR", request: ucp.CheckoutRequest{Fulfillment: ucp.ShipTo(home)}, want: "NL"},
		"the plugin's":      {plugin: "fr", want: "FR"},
		"the currency's":    {currency: "GBP", want: "GB"},
		"the domain's":      {domain: "shop.example.de", want: "DE"},
		"not a vanity name": {domain: "shop.example.co", currency: "USD", want: "US"},
		"none is known":     {},
	} {
		t.Run(name, func(t *testing.T) {
			s := hosted(func(o *poppytest.UCPOptions) {
				o.NeedsCountry = true
				o.EditAnswer = func(_ string, answer map[string]any) { answer["currency"] = cmp.Or(c.currency, "EUR") }
			})
			s.store.Domain, s.plugin.Country, c.request.LineItems = c.domain, c.plugin, oneKettle.LineItems
			r := s.start(t)
			checkout := ok(r.CreateCheckout(t.Context(), c.request))(t)
			if c.want == "" {
				if len(r.made("create_checkout")) != 1 {
					t.Error("a country was made up")
				}
				return
			}
			checkout = ok(r.UpdateCheckout(t.Context(), checkout.ID, func(req *ucp.CheckoutRequest) error {
				req.Fulfillment = nil
				return nil
			}))(t)
			if sent := r.lastRequest("update_checkout"); len(checkout.LineItems) != 1 || !strings.Contains(sent, `"address_country":"`+c.want+`"`) {
				t.Errorf("sent %s, and got:\n%s", sent, checkout.Text())
			}
		})
	}
}

func TestDescription_HTML(t *testing.T) {
	d := ucp.Description{HTML: "<p>Soft &amp; <b>li</b>ght\nwool</p><script>alert(1)</script><ul><li>One</li><li>Two\x1b[2J</li></ul>"}
	if got := d.String(); !strings.HasPrefix(got, "Soft & light wool\nOne\nTwo") || strings.Contains(got, "\x1b") {
		t.Errorf("got %q", got)
	}
}
