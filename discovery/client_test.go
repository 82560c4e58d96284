package discovery_test

import (
	"context"
	"encoding/binary"
	"errors"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf16"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/guard"
)

func TestDiscoverReadsEveryMember(t *testing.T) {
	w := newShop()
	c := mustDiscover(t, w.overTLS(t), " HTTPS://Shop.Example/cart?x=1 ")
	wrap, _ := c.Extension(discovery.Extension{Name: "shop.example/wrap", Version: "2"})
	_, hasOlder := c.Extension(discovery.Extension{Name: "operations", Version: "2"})
	for _, pair := range [][2]any{
		{[]string{c.Name, c.Domain, c.LogoURI, c.Identifier}, []string{"Kettle Shop", "shop.example", "https://shop.example/logo.png", "https://id.example/t1"}},
		{[]string{c.Version, c.Dialect.Version(), c.DocumentVersion, c.DocumentURL, string(c.Document)}, []string{"1.0", "1.0", "1.0", poppyURL, poppyJSON}},
		{c.Traits, discovery.Traits{}},
		{c.Scopes, map[string]discovery.Scope{
			"cart":                  {Description: "Edit the basket", Hints: &discovery.ScopeHints{Changes: discovery.ChangesReversible}},
			"poppy:browser-sign-in": {},
		}},
		{c.Protocols, []discovery.Protocol{{Type: "poppy", Endpoint: "https://api.shop.example/chat", Description: "Order help", Access: discovery.AccessSession}}},
		{c.APIs, []discovery.API{{Type: "mcp", URL: "https://mcp.shop.example/v1", Description: "Catalogue"}}},
		{c.Web, &discovery.Web{BrowserSessionEndpoint: "https://shop.example/join"}},
		{c.TasksEndpoint, "https://api.shop.example/tasks"},
		{[]any{len(c.Extensions), string(wrap.Fields), hasOlder}, []any{3, `{"version":"2","paper":"red"}`, false}},
		{c.Documents, []string{poppyURL, resourceURL, issuerURL}},
		{c.Issuer, &discovery.Issuer{
			URL: "https://id.example/t1", AuthorizationEndpoint: "https://id.example/authorize",
			TokenEndpoint: "https://id.example/token", RevocationEndpoint: "https://id.example/revoke",
			GrantTypes: []string{"authorization_code", "refresh_token"}, Scopes: []string{"poppy:browser-sign-in"}, DPoPAlgorithms: []string{"ES256"},
			ProtectedResources: []string{"https://other.example", "https://shop.example"}, Metadata: []byte(issuerJSON),
		}},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			t.Errorf("got %+v, want %+v", pair[0], pair[1])
		}
	}
}

func TestWhatCannotBeReadIsTakenForTheWorstCase(t *testing.T) {
	c := mustDiscover(t, newShop().serve(poppyURL, patch(poppyJSON, `{"organization":{"logo_uri":"http://shop.example/l"},
		"auth":{"scope_hints":{"cart":{"changes":"mild","personal_data":"no"}}},"apis":[{"type":"x","url":"ftp://shop.example"}],
		"agent":{"protocols":[{"type":"poppy","endpoint":"https://shop.example/c","description":"d","access":"vip"}]}}`)).client(), "shop.example")
	if hints := *c.Scopes["cart"].Hints; hints != (discovery.ScopeHints{Changes: discovery.ChangesIrreversible, PersonalData: true}) {
		t.Errorf("hints are %+v", hints)
	}
	if c.LogoURI != "" || c.APIs[0] != (discovery.API{Type: "x"}) || c.Protocols[0].Access != discovery.AccessSession {
		t.Errorf("got %q, %+v, %+v", c.LogoURI, c.APIs, c.Protocols)
	}
}

func TestAStoreOnTheReleaseCandidateIsJudgedByItsOwnVersion(t *testing.T) {
	c := mustDiscover(t, newWeb().serve(poppyURL, `{"protocol_version":"0.4","organization":{"name":"S","domain":"shop.example"},
		"agent":{"protocols":[{"type":"ucp","endpoint":"https://shop.example/ucp"}]}}`).client(), "shop.example")
	if c.Version != "0.4" || !c.Traits.MayRefusePS384 || c.Protocols[0].Type != "ucp" || c.Protocols[0].Endpoint != "https://shop.example/ucp" {
		t.Errorf("got %+v", c)
	}
	if c.Issuer != nil || c.Identifier != "https://shop.example" || c.Web != nil {
		t.Errorf("got %+v", c)
	}
}

func TestAnUnsupportedVersionIsNamedAndNeverADecodingError(t *testing.T) {
	const line = "`Plugins: []poppy.Plugin{drafts.Plugin(nil)}` in poppy.Config"
	for version, isDraft := range map[string]bool{"0.1": true, "0.3": true, "0.5": false, "2.0": false} {
		_, err := newWeb().serve(poppyURL, `{"protocol_version":"`+version+`","organization":7,"extensions":{"operations":{}}}`).client().Discover(t.Context(), "shop.example")
		wantOutcome(t, err, discovery.ErrUnsupportedVersion)
		wantText(t, err, "shop.example", version)
		if strings.Contains(err.Error(), line) != isDraft {
			t.Errorf("for %s: %v", version, err)
		}
	}
}

func TestTheNewestCompatibleVersionIsChosen(t *testing.T) {
	const link = "https://shop.example/v/"
	for _, tt := range []struct {
		own             string
		others          []string
		document, speak string
	}{
		{"1.0", []string{"0.4", "0.3"}, "1.0", "1.0"},
		{"1.7", nil, "1.7", "1.0"},
		{"0.4", []string{"1.0"}, "1.0", "1.0"},
		{"1.0", []string{"1.9", "1.10", "2.0"}, "1.10", "1.0"},
		{"2.0", []string{"0.4", "0.5"}, "0.4", "0.4"},
		{"0.3", []string{"0.4"}, "0.4", "0.4"},
	} {
		w, root := newShop(), patch(poppyJSON, `{"protocol_version":"`+tt.own+`"}`)
		for _, v := range tt.others {
			root = patch(root, `{"supported_versions":{"`+v+`":"`+link+v+`"}}`)
			w.serve(link+v, patch(poppyJSON, `{"protocol_version":"`+v+`","tasks":{"endpoint":"`+link+v+`/tasks"}}`))
		}
		c := mustDiscover(t, w.serve(poppyURL, root).client(), "shop.example")
		linked := tt.document != tt.own
		if c.DocumentVersion != tt.document || c.Version != tt.speak || (w.hits(link) == 1) != linked || w.hits(link) > 1 || strings.HasPrefix(c.TasksEndpoint, link) != linked {
			t.Errorf("%v: read %s, speaking %s, after %d more fetches", tt, c.DocumentVersion, c.Version, w.hits(link))
		}
	}
}

func TestAVersionDocumentHasToBeTheCompanysOwn(t *testing.T) {
	const link = "https://shop.example/1.0.json"
	root := patch(poppyJSON, `{"protocol_version":"2.0","supported_versions":{"1.0":"`+link+`"}}`)
	for name, tt := range map[string]struct {
		change func(*web) *web
		path   string
	}{
		"on another host": {func(w *web) *web {
			return w.serve(poppyURL, strings.Replace(root, link, "https://cdn.example/1.0.json", 1))
		}, `$.supported_versions["1.0"]`},
		"redirected":       {func(w *web) *web { return w.redirect(link, "https://cdn.example/1.0.json") }, "$"},
		"missing":          {func(w *web) *web { return w.answer(link, 404, "") }, `$.supported_versions["1.0"]`},
		"of other version": {func(w *web) *web { return w.serve(link, patch(poppyJSON, `{"protocol_version":"1.1"}`)) }, "$.protocol_version"},
		"of other domain": {func(w *web) *web {
			return w.serve(poppyURL, patch(root, `{"organization":{"domain":"x.example"}}`))
		}, "$.organization.domain"},
		"of other issuer": {func(w *web) *web { return w.serve(poppyURL, patch(root, `{"auth":{"issuer":"https://x.example"}}`)) }, "$.auth.issuer"},
		"linked from an upload": {func(w *web) *web {
			return w.redirect(poppyURL, "/uploads/a").serve("https://shop.example/uploads/a", root)
		}, "$"},
	} {
		t.Run(name, func(t *testing.T) {
			w := tt.change(newShop().serve(poppyURL, root).serve(link, poppyJSON).serve("https://cdn.example/1.0.json", poppyJSON))
			_, err := w.client().Discover(t.Context(), "shop.example")
			_ = wantInvalid(t, err, tt.path)
			if w.hits("https://cdn.example") != 0 {
				t.Error("the other host was contacted")
			}
		})
	}
}

func TestTheOutcomesAreToldApartAndNoErrorQuotesAPage(t *testing.T) {
	const page = "<!doctype html><p>PLANTED</p>"
	for _, tt := range []struct {
		url    string
		status int
		body   string
		want   error
	}{
		{poppyURL, 404, page, discovery.ErrNotFound},
		{poppyURL, 410, page, discovery.ErrNotFound},
		{poppyURL, 200, page, discovery.ErrNotFound},
		{poppyURL, 200, page + `{"protocol_version":"1.0"}`, discovery.ErrNotFound},
		{poppyURL, 200, "", discovery.ErrNotFound},
		{poppyURL, 200, `{"error":"PLANTED"}`, discovery.ErrNotFound},
		{poppyURL, 200, `["PLANTED"]`, discovery.ErrNotFound},
		{poppyURL, 200, `{"protocol_version":"2025-06-18","name":"PLANTED"}`, discovery.ErrNotFound},
		{poppyURL, 200, issuerJSON, discovery.ErrNotFound},
		{poppyURL, 200, `{"protocol_version":"1.0", PLANTED`, discovery.ErrInvalid},
		{poppyURL, 200, `{"web":{},` + poppyJSON[1:], discovery.ErrInvalid},
		{poppyURL, 200, strings.Replace(poppyJSON, "Kettle", "Caf\xe9", 1), discovery.ErrInvalid},
		{poppyURL, 202, page, discovery.ErrUndetermined},
		{poppyURL, 302, page, discovery.ErrUndetermined},
		{poppyURL, 403, page, discovery.ErrUndetermined},
		{poppyURL, 406, page, discovery.ErrUndetermined},
		{poppyURL, 429, page, discovery.ErrUndetermined},
		{poppyURL, 503, page, discovery.ErrUndetermined},
		// Only a 404 or sound metadata means "no issuer".
		{resourceURL, 200, page, discovery.ErrInvalid},
		{resourceURL, 200, `{"error":"PLANTED"}`, discovery.ErrInvalid},
		{resourceURL, 200, `null`, discovery.ErrInvalid},
		{resourceURL, 403, page, discovery.ErrUndetermined},
		{resourceURL, 410, page, discovery.ErrUndetermined},
		{resourceURL, 500, page, discovery.ErrUndetermined},
		{issuerURL, 404, page, discovery.ErrInvalid},
		{issuerURL, 200, page, discovery.ErrInvalid},
		{issuerURL, 502, page, discovery.ErrUndetermined},
	} {
		_, err := newShop().answer(tt.url, tt.status, tt.body).client().Discover(t.Context(), "shop.example")
		t.Log(err)
		wantOutcome(t, err, tt.want)
		wantText(t, err, "shop.example")
		if strings.Contains(err.Error(), "PLANTED") {
			t.Errorf("the body is quoted: %v", err)
		}
	}
}

func TestAnUndeterminedErrorKeepsItsCause(t *testing.T) {
	t.Run("timeout", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			slowLoop := func(w http.ResponseWriter, r *http.Request) {
				select {
				case <-r.Context().Done():
				case <-time.After(3 * time.Second):
					http.Redirect(w, r, poppyURL, http.StatusFound)
				}
			}
			_, err := newWeb().handle(poppyURL, slowLoop).client().Discover(t.Context(), "shop.example")
			wantOutcome(t, err, discovery.ErrUndetermined)
			wantText(t, err, "10s")
			if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != 10*time.Second {
				t.Errorf("after %v: %v", time.Since(start), err)
			}
		})
	})
	t.Run("dropped connection", func(t *testing.T) {
		_, err := newWeb().handle(poppyURL, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }).overTLS(t).Discover(t.Context(), "shop.example")
		wantOutcome(t, err, discovery.ErrUndetermined)
	})
	t.Run("loopback is refused by default", func(t *testing.T) {
		w := newWeb()
		server := httptest.NewTLSServer(w)
		defer server.Close()
		_, err := (&discovery.Client{AllowPort: func(string) bool { return true }}).Discover(t.Context(), server.URL)
		wantOutcome(t, err, discovery.ErrUndetermined)
		if !errors.Is(err, guard.ErrAddressRefused) || w.hits("") != 0 {
			t.Error(err)
		}
	})
}

func TestADocumentNamingAnotherHostIsRefusedWithBoth(t *testing.T) {
	w := newWeb().serve("https://bank.example/.well-known/poppy.json", patch(poppyJSON, `{"organization":{"domain":"app.bank.example"}}`))
	_, err := w.client().Discover(t.Context(), "bank.example")
	if invalid := wantInvalid(t, err, "$.organization.domain"); invalid.Got != "app.bank.example" || invalid.Want != "bank.example" || w.hits("") != 1 {
		t.Errorf("got %+v after %d requests", invalid.Finding, w.hits(""))
	}
	wantText(t, err, `"app.bank.example"`, `"bank.example"`, "§3.1")
}

func TestAfterARedirectTheCompanyIsTheFinalHost(t *testing.T) {
	const start = "https://www.shop.example/.well-known/poppy.json"
	w := newShop().redirect(start, "/hop").redirect("https://www.shop.example/hop", "https://SHOP.example:443/.well-known/poppy.json#top")
	if c := mustDiscover(t, w.client(), "www.shop.example"); c.Domain != "shop.example" || c.DocumentURL != poppyURL {
		t.Errorf("got %s from %s", c.Domain, c.DocumentURL)
	}
	for _, target := range []string{
		"http://shop.example/.well-known/poppy.json", "https://u:p@shop.example/.well-known/poppy.json", start,
		"https://shop.example/uploads/poppy.json", poppyURL + "?v=1", poppyURL + "?", poppyURL + "/", "https://shop.example/.well-known%2Fpoppy.json",
	} {
		_, err := newShop().serve(target, poppyJSON).redirect(start, target).client().Discover(t.Context(), "www.shop.example")
		_ = wantInvalid(t, err, "$")
	}
}

func TestAnIssuerIsKeptAndComparedExactly(t *testing.T) {
	for issuer, location := range map[string]string{
		"https://login.example/":    "https://login.example/.well-known/oauth-authorization-server",
		"https://login.example/a/b": "https://login.example/.well-known/oauth-authorization-server/a/b",
		"https://login.example/a/":  "https://login.example/.well-known/oauth-authorization-server/a",
	} {
		w := newShop().serve(resourceURL, patch(resourceJSON, `{"authorization_servers":["`+issuer+`"]}`))
		w.serve(location, patch(issuerJSON, `{"issuer":"`+issuer+`"}`))
		if c := mustDiscover(t, w.client(), "shop.example"); c.Identifier != issuer || c.Issuer.URL != issuer {
			t.Errorf("%s became %s", issuer, c.Identifier)
		}
		other := issuer[:len(issuer)-1]
		_, err := w.serve(location, patch(issuerJSON, `{"issuer":"`+other+`"}`)).client().Discover(t.Context(), "shop.example")
		if invalid := wantInvalid(t, err, "$.issuer"); invalid.Got != other || invalid.Want != issuer {
			t.Errorf("got %+v", invalid.Finding)
		}
		wantText(t, err, `"`+issuer+`"`, `"`+other+`"`)
	}
}

func TestDocumentsReadAlikeHoweverTheyWereSaved(t *testing.T) {
	encode := func(order binary.AppendByteOrder, s string) string {
		var data []byte
		for _, unit := range utf16.Encode([]rune(s)) {
			data = order.AppendUint16(data, unit)
		}
		return string(data)
	}
	for name, save := range map[string]func(string) string{
		"byte-order mark": func(s string) string { return "\ufeff" + s },
		"CRLF":            func(s string) string { return "\r\n" + strings.ReplaceAll(s, "\n", "\r\n") + "\r\n" },
		"UTF-16LE":        func(s string) string { return encode(binary.LittleEndian, "\ufeff"+s) },
		"UTF-16BE":        func(s string) string { return encode(binary.BigEndian, "\ufeff"+s) },
	} {
		document := save(strings.Replace(poppyJSON, "Kettle", "Café", 1))
		client := newWeb().serve(poppyURL, document).serve(resourceURL, save(resourceJSON)).serve(issuerURL, save(issuerJSON)).client()
		if c := mustDiscover(t, client, "shop.example"); c.Name != "Café Shop" || c.Document[0] != '{' || c.Issuer == nil {
			t.Errorf("%s: got %+v", name, c)
		}
		if report, err := client.CheckFile(t.Context(), []byte(document)); err != nil || len(report.Findings) != 0 {
			t.Errorf("%s: found %v, %v", name, report.Findings, err)
		}
	}
}

func TestDiscover_OtherEncodingIsNamed(t *testing.T) {
	in16, _ := binary.Append(nil, binary.BigEndian, utf16.Encode([]rune(poppyJSON)))
	in32, _ := binary.Append(nil, binary.LittleEndian, []rune("\ufeff"+poppyJSON))
	for cause, document := range map[string]string{
		"UTF-16 with no byte-order mark": string(in16),
		"UTF-32":                         string(in32),
		"Windows-1252":                   strings.Replace(poppyJSON, "Kettle", "Caf\xe9", 1),
		"extra byte-order mark":          "\ufeff\ufeff" + poppyJSON,
	} {
		_, err := newShop().serve(poppyURL, document).client().Discover(t.Context(), "shop.example")
		wantOutcome(t, err, discovery.ErrInvalid)
		wantText(t, err, cause)
	}
}

func TestLimitsAreNamedAndCanBeChanged(t *testing.T) {
	large := poppyJSON + strings.Repeat(" ", 1<<20)
	client := newShop().serve(poppyURL, large).client()
	_, err := client.Discover(t.Context(), "shop.example")
	wantOutcome(t, err, discovery.ErrInvalid)
	wantText(t, err, "1 MiB")
	if !errors.Is(err, bounded.ErrTooLarge) {
		t.Error(err)
	}
	client.MaxBytes = 2 << 20
	mustDiscover(t, client, "shop.example")

	_, err = newShop().serve(poppyURL, "<html>"+large, "Content-Type", "text/html").client().Discover(t.Context(), "shop.example")
	wantOutcome(t, err, discovery.ErrNotFound)

	_, err = newWeb().redirect(poppyURL, "/"+strings.Repeat("a", 8<<10)).client().Discover(t.Context(), "shop.example")
	wantOutcome(t, err, discovery.ErrInvalid)
	wantText(t, err, "8 KiB")

	for limit, requests := range map[int]int{0: 11, 2: 3, -1: 1} {
		w := newWeb().redirect(poppyURL, poppyURL)
		client = w.client()
		client.MaxRedirects = limit
		_, err = client.Discover(t.Context(), "shop.example")
		wantOutcome(t, err, discovery.ErrInvalid)
		wantText(t, err, "redirects")
		if w.hits("") != requests {
			t.Errorf("MaxRedirects %d made %d requests", limit, w.hits(""))
		}
	}
}

func TestAllowIsAskedBeforeEachDomainIsContacted(t *testing.T) {
	refusal := errors.New("not on the list")
	all := []string{"a.example", "xn--bcher-kva.example", "shop.example"}
	for i, refused := range append(all, "") {
		w := newShop().redirect("https://a.example/.well-known/poppy.json", "https://Bücher.example/x").redirect("https://xn--bcher-kva.example/x", poppyURL)
		var asked []string
		client := w.client()
		client.Allow = func(domain string) error {
			asked = append(asked, domain)
			if domain == refused {
				return refusal
			}
			return nil
		}
		_, err := client.Discover(t.Context(), "A.example")
		if refused == "" {
			if err != nil || !slices.Equal(asked, all) {
				t.Errorf("asked about %v: %v", asked, err)
			}
			continue
		}
		wantOutcome(t, err, discovery.ErrNotAllowed)
		if !errors.Is(err, refusal) || w.hits("") != i {
			t.Errorf("refusing %s: %v after %d requests", refused, err, w.hits(""))
		}
	}
}

func TestAnotherPortIsUsedOnlyOnPurpose(t *testing.T) {
	const onPort = "https://shop.example:8443/.well-known/poppy.json"
	w := newWeb().redirect(poppyURL, onPort).serve(onPort, patch(poppyJSON, `{"organization":{"domain":"shop.example:8443"}}`))
	client := w.client()
	for _, input := range []string{"shop.example:8443", "shop.example"} {
		_, err := client.Discover(t.Context(), input)
		wantOutcome(t, err, discovery.ErrNotAllowed)
		if w.hits(onPort) != 0 {
			t.Error("the port was contacted")
		}
	}
	client.AllowPort = func(domain string) bool { return domain == "shop.example:8443" }
	if c := mustDiscover(t, client, "shop.example:8443"); c.Identifier != "https://shop.example:8443" {
		t.Errorf("the identifier is %s", c.Identifier)
	}
	w.serve(onPort, poppyJSON)
	_, err := client.Discover(t.Context(), "shop.example:8443")
	_ = wantInvalid(t, err, "$.organization.domain")
}
