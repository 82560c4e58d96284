package discovery_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/discovery"
)

func level(f discovery.Finding) string {
	if f.Fatal {
		return "fatal"
	}
	return string(f.Severity)
}

func summary(report *discovery.Report) []string {
	var lines []string
	for _, f := range report.Findings {
		lines = append(lines, level(f)+" "+f.Path)
	}
	return lines
}

// Each row changes a sound Company in one way. Discovery has to fail exactly
// when the validator has a fatal finding, and with that finding.
func TestDiscoveryAndTheValidatorShareTheirRules(t *testing.T) {
	const (
		noIssuer = `{"authorization_servers":[]}`
		noAuth   = `"auth":null`
		signedIn = `"agent":{"protocols":[{"type":"poppy","endpoint":"https://shop.example/c","description":"d","access":"signed_in"}]}`
	)
	for _, tt := range []struct{ name, poppy, resource, issuer, want string }{
		{name: "nothing wrong"},
		{name: "unknown members", poppy: `{"x":1,"organization":{"x":[]},"Web":5}`, resource: `{"x":1}`, issuer: `{"x":1}`},
		{name: "domain in another case", poppy: `{"organization":{"domain":"Shop.Example"}}`, resource: `{"resource":"https://Shop.Example"}`},
		{name: "protected resource in another case", issuer: `{"protected_resources":["https://SHOP.example"]}`},
		{name: "no version", poppy: `{"protocol_version":null}`, want: "fatal $.protocol_version"},
		{name: "version as a number", poppy: `{"protocol_version":1.0}`, want: "fatal $.protocol_version"},
		{name: "version with a patch level", poppy: `{"protocol_version":"1.0.0"}`, want: "fatal $.protocol_version"},
		{name: "no organization", poppy: `{"organization":null}`, want: "fatal $.organization"},
		{name: "no name", poppy: `{"organization":{"name":null}}`, want: "fatal $.organization.name"},
		{name: "name in another case", poppy: `{"organization":{"name":null,"Name":"K"}}`, want: "fatal $.organization.name"},
		{name: "blank name", poppy: `{"organization":{"name":" "}}`, want: "error $.organization.name"},
		{name: "domain with www", poppy: `{"organization":{"domain":"www.shop.example"}}`, want: "fatal $.organization.domain"},
		{name: "domain with a final dot", poppy: `{"organization":{"domain":"shop.example."}}`, want: "fatal $.organization.domain"},
		{name: "domain with port 443", poppy: `{"organization":{"domain":"shop.example:443"}}`, want: "fatal $.organization.domain"},
		{name: "domain that only folds to the host", poppy: `{"organization":{"domain":"ſhop.example"}}`, want: "fatal $.organization.domain"},
		{name: "logo over HTTP", poppy: `{"organization":{"logo_uri":"http://shop.example/l.png"}}`, want: "error $.organization.logo_uri"},
		{name: "no channel", poppy: `{"agent":null,"apis":null,"web":null}`, want: "fatal $"},
		{name: "agent with no protocols", poppy: `{"agent":{"protocols":null}}`, want: "fatal $.agent.protocols"},
		{name: "conversation over HTTP", poppy: `{"agent":{"protocols":[{"type":"poppy","endpoint":"http://shop.example/c","description":"d"}]}}`, want: "fatal $.agent.protocols[0].endpoint"},
		{name: "conversation with no description", poppy: `{"agent":{"protocols":[{"type":"poppy","endpoint":"https://shop.example/c"}]}}`, want: "fatal $.agent.protocols[0].description"},
		{name: "0.4 needs no description", poppy: `{"protocol_version":"0.4","agent":{"protocols":[{"type":"poppy","endpoint":"https://shop.example/c"}]}}`},
		{name: "unknown protocol", poppy: `{"agent":{"protocols":[{"type":"x","endpoint":"wss://shop.example/c","description":"d"}]}}`, want: "error $.agent.protocols[0].endpoint"},
		{name: "unknown access", poppy: "{" + strings.Replace(signedIn, "signed_in", "vip", 1) + "}", want: "error $.agent.protocols[0].access"},
		{name: "a newer minor may define that access", poppy: `{"protocol_version":"1.3",` + strings.Replace(signedIn, "signed_in", "vip", 1) + "}"},
		{name: "apis as an object", poppy: `{"apis":{}}`, want: "fatal $.apis"},
		{name: "null among apis", poppy: `{"apis":[null]}`, want: "fatal $.apis[0]"},
		{name: "relative API", poppy: `{"apis":[{"type":"openapi","url":"/api.json","description":"d"}]}`, want: "fatal $.apis[0].url"},
		{name: "API with a login", poppy: `{"apis":[{"type":"mcp","url":"https://u:hunter2@shop.example/","description":"d"}]}`, want: "fatal $.apis[0].url"},
		{name: "unknown API", poppy: `{"apis":[{"type":"grpc","description":"d"}]}`, want: "error $.apis[0].url"},
		{name: "join over HTTP", poppy: `{"web":{"browser_session_endpoint":"http://shop.example/j"}}`, want: "fatal $.web.browser_session_endpoint"},
		{name: "disabled site with join", poppy: `{"web":{"disabled":true}}`, want: "error $.web.disabled"},
		{name: "disabled site alone", poppy: `{"agent":null,"apis":null,"web":{"disabled":true,"browser_session_endpoint":null}}`, want: "error $.web.disabled"},
		{name: "unscoped with no join", poppy: `{"web":{"unscoped":true,"browser_session_endpoint":null}}`, want: "error $.web.unscoped"},
		{name: "join needs no scope without sign-in", issuer: `{"scopes_supported":null,"grant_types_supported":["refresh_token"]}`, want: "warning $.grant_types_supported"},
		{name: "join with no scope for it", issuer: `{"scopes_supported":null}`, want: "error $.web.browser_session_endpoint"},
		{name: "tasks with no endpoint", poppy: `{"tasks":{"endpoint":null}}`, want: "fatal $.tasks.endpoint"},
		{name: "disabled as a string", poppy: `{"auth":{"disabled":"true"}}`, want: "fatal $.auth.disabled"},
		{name: "half a hint", poppy: `{"auth":{"scope_hints":{"cart":{"personal_data":null}}}}`, want: "error $.auth.scope_hints.cart.personal_data"},
		{name: "scope not listed", poppy: `{"auth":{"scopes":{"a:b":"d"}}}`, want: `warning $.auth.scopes["a:b"]`},
		{name: "scope not described", resource: `{"scopes_supported":["cart","gifts"]}`, want: "warning $.auth.scopes.gifts"},
		{name: "protocol's extension as an object", poppy: `{"extensions":{"operations":{"version":"3"}}}`, want: "fatal $.extensions.operations"},
		{name: "another's extension as an object", poppy: `{"extensions":{"a.example/x":{"version":"3"}}}`, want: `error $.extensions["a.example/x"]`},
		{name: "extension's version as a number", poppy: `{"extensions":{"links":[{"version":1}]}}`, want: "fatal $.extensions.links[0].version"},
		{name: "extension's version twice", poppy: `{"extensions":{"links":[{"version":"1"},{"version":"1"}]}}`, want: "error $.extensions.links[1].version"},
		{name: "unknown version of an extension", poppy: `{"extensions":{"operations":[{"version":"9","endpoint":7}]}}`},
		{name: "extension with a reserved name", poppy: `{"extensions":{"wrap":[{"version":"1"}]}}`, want: "warning $.extensions.wrap"},
		{name: "extension over HTTP", poppy: `{"extensions":{"operations":[{"version":"3","endpoint":"http://shop.example/o"}]}}`, want: "error $.extensions.operations[0].endpoint"},
		{name: "older version on another host", poppy: `{"supported_versions":{"0.4":"https://cdn.example/p.json"}}`, want: `error $.supported_versions["0.4"]`},
		{name: "no issuer", poppy: "{" + noAuth + "}", resource: noIssuer},
		{name: "scopes with no issuer", resource: noIssuer, want: "warning $.auth.scopes"},
		{name: "signed_in with no issuer", poppy: "{" + noAuth + "," + signedIn + "}", resource: noIssuer, want: "fatal $.agent.protocols[0].access"},
		{name: "signed_in with sign-in off", poppy: `{"auth":{"disabled":true},` + signedIn + "}", want: "error $.agent.protocols[0].access"},
		{name: "mediated with sign-in off", poppy: `{"auth":{"disabled":true},"extensions":{"mediated-sign-in":[{"version":"1"}]}}`, want: `error $.extensions["mediated-sign-in"]`},
		{name: "auth.issuer with none listed", poppy: `{"auth":{"issuer":"https://id.example/t1"}}`, resource: noIssuer, want: "fatal $.auth.issuer"},
		{name: "auth.issuer is not the one listed", poppy: `{"auth":{"issuer":"https://id.example/t1"}}`, resource: `{"authorization_servers":["https://id.example/t1/"]}`, want: "fatal $.auth.issuer"},
		{name: "auth.issuer with a query", poppy: `{"auth":{"issuer":"https://id.example/t1?a"}}`, want: "fatal $.auth.issuer"},
		{name: "several servers and no choice", resource: `{"authorization_servers":["https://id.example/t1","https://staff.example"]}`, want: "fatal $.auth.issuer"},
		{name: "several servers and a choice", poppy: `{"auth":{"issuer":"https://id.example/t1"}}`, resource: `{"authorization_servers":["https://staff.example","https://id.example/t1"]}`},
		{name: "servers as a string", resource: `{"authorization_servers":"https://id.example/t1"}`, want: "fatal $.authorization_servers"},
		{name: "server over HTTP", resource: `{"authorization_servers":["http://id.example/t1"]}`, want: "fatal $.authorization_servers[0]"},
		{name: "resource with a slash", resource: `{"resource":"https://shop.example/"}`, want: "fatal $.resource"},
		{name: "no resource", resource: `{"resource":null}`, want: "fatal $.resource"},
		{name: "issuer does not list the domain", issuer: `{"protected_resources":["https://shop.example/","https://shop.example/mcp"]}`, want: "fatal $.protected_resources"},
		{name: "issuer lists nothing", issuer: `{"protected_resources":null}`, want: "fatal $.protected_resources"},
		{name: "token endpoint over HTTP", issuer: `{"token_endpoint":"http://id.example/token"}`, want: "fatal $.token_endpoint"},
		{name: "no revocation", issuer: `{"revocation_endpoint":null}`, want: "fatal $.revocation_endpoint"},
		{name: "no refresh", issuer: `{"grant_types_supported":["authorization_code"]}`, want: "fatal $.grant_types_supported"},
		{name: "grant with no endpoint", issuer: `{"authorization_endpoint":null}`, want: "fatal $.authorization_endpoint"},
		{name: "no Direct Sign-In", issuer: `{"grant_types_supported":["refresh_token"]}`, want: "warning $.grant_types_supported"},
		{name: "PAR required and not offered", issuer: `{"require_pushed_authorization_requests":true}`, want: "error $.pushed_authorization_request_endpoint"},
		{name: "no PS384 in 1.0", issuer: `{"token_endpoint_auth_signing_alg_values_supported":["ES256"]}`, want: "error $.token_endpoint_auth_signing_alg_values_supported"},
		{name: "no PS384 in 0.4", poppy: `{"protocol_version":"0.4"}`, issuer: `{"token_endpoint_auth_signing_alg_values_supported":["ES256"]}`, want: "warning $.token_endpoint_auth_signing_alg_values_supported"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			client := newWeb().serve(poppyURL, patch(poppyJSON, tt.poppy)).serve(resourceURL, patch(resourceJSON, tt.resource)).
				serve(issuerURL, patch(issuerJSON, tt.issuer)).client()
			report, err := client.Check(t.Context(), "shop.example")
			if err != nil {
				t.Fatal(err)
			}
			if got := strings.Join(summary(report), "; "); got != tt.want {
				t.Fatalf("found %q, want %q: %v", got, tt.want, report.Findings)
			}
			if report.Failed() != (tt.want != "" && !strings.HasPrefix(tt.want, "warning")) {
				t.Errorf("Failed is %v", report.Failed())
			}
			for _, f := range report.Findings {
				if slices.Contains([]string{f.Section, f.Message, f.Mend, f.Document}, "") || strings.Contains(f.String(), "hunter2") {
					t.Errorf("the finding is incomplete, or shows a password: %#v", f)
				}
			}

			_, err = client.Discover(t.Context(), "shop.example")
			if path, fatal := strings.CutPrefix(tt.want, "fatal "); fatal {
				if got := wantInvalid(t, err, path).Finding; got != report.Findings[0] {
					t.Errorf("discovery failed on %v, but the validator found %v", got, report.Findings[0])
				}
			} else if err != nil {
				t.Error(err)
			}
		})
	}
}

func TestCheckReportsEveryFindingAtOnce(t *testing.T) {
	w := newWeb().
		serve(poppyURL, patch(poppyJSON, `{"organization":{"domain":"x.example"},"tasks":5,"extensions":{"wrap":[]},
			"supported_versions":{"0.4":"https://shop.example/0.4.json","0.3":"https://shop.example/0.3.json"}}`)).
		serve("https://shop.example/0.4.json", patch(poppyJSON, `{"protocol_version":"0.4","apis":1}`)).
		serve(resourceURL, patch(resourceJSON, `{"resource":"https://x.example"}`)).
		serve(issuerURL, patch(issuerJSON, `{"token_endpoint":null}`))
	report, err := w.client().Check(t.Context(), "shop.example")
	want := []string{
		"fatal $.organization.domain", "fatal $.tasks", "fatal $.resource", "fatal $.token_endpoint",
		"error $.apis", "error $.organization.domain", "warning $.extensions.wrap",
	}
	if got := summary(report); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
	if !slices.Equal(report.Versions, []string{"1.0", "0.4"}) || w.hits(issuerURL) != 1 || w.hits("https://x.example") != 0 {
		t.Errorf("checked %v, with %d requests to the issuer", report.Versions, w.hits(issuerURL))
	}
}

func TestCheckTellsAMissingDocumentFromAnUnfinishedCheck(t *testing.T) {
	report, err := newWeb().client().Check(t.Context(), "shop.example")
	if err != nil || !slices.Equal(summary(report), []string{"fatal $"}) {
		t.Errorf("with no document: %v, %v", report, err)
	}
	report, err = newShop().serve(poppyURL, patch(poppyJSON, `{"tasks":5}`)).answer(resourceURL, 503, "").client().Check(t.Context(), "shop.example")
	wantOutcome(t, err, discovery.ErrUndetermined)
	if !slices.Equal(summary(report), []string{"fatal $.tasks"}) {
		t.Errorf("before the failure: %v", report.Findings)
	}
}

func TestCheckFetchesABoundedNumberOfVersions(t *testing.T) {
	var links []string
	for minor := 1; minor <= 500; minor++ {
		links = append(links, fmt.Sprintf(`"1.%d":"https://shop.example/v/%[1]d"`, minor))
	}
	w := newShop().serve(poppyURL, patch(poppyJSON, `{"supported_versions":{`+strings.Join(links, ",")+`}}`))
	if _, err := w.client().Check(t.Context(), "shop.example"); err != nil || w.hits("https://shop.example/v/") != 16 {
		t.Errorf("%d fetches, %v", w.hits("https://shop.example/v/"), err)
	}
}

func TestAReportIsBoundedAndStillHasItsFatalError(t *testing.T) {
	document := patch(poppyJSON, `{"agent":{"protocols":[`+strings.Repeat(`{"type":"x"},`, 2000)+`{"type":"x"}]},"tasks":7}`)
	report, err := new(discovery.Client).CheckFile(t.Context(), []byte(document))
	if err != nil || len(report.Findings) != 1002 {
		t.Fatalf("%d findings, %v", len(report.Findings), err)
	}
	if fatal, last := report.Findings[1000], report.Findings[1001]; !fatal.Fatal || !strings.Contains(last.Message, "more findings") {
		t.Errorf("it ends with %v and %v", fatal, last)
	}
}

func TestTheValidatorsWorkIsLinearInTheDocument(t *testing.T) {
	allocations := func(n int) float64 {
		var links, members string
		for i := range n {
			links += fmt.Sprintf(`"2.%d":"https://shop.example/v",`, i)
			members += fmt.Sprintf(`"m%d":0,`, i)
		}
		document := []byte(`{"protocol_version":"1.0","web":{},"supported_versions":{` + strings.TrimSuffix(links, ",") +
			`},"organization":{` + members + `"name":"S","domain":"shop.example"}}`)
		return testing.AllocsPerRun(1, func() { _, _ = new(discovery.Client).CheckFile(t.Context(), document) })
	}
	if small, large := allocations(100), allocations(400); large > 8*small {
		t.Errorf("%v allocations, and %v for four times the size", small, large)
	}
}

func TestCheckFileTellsTheKindAndFetchesNothing(t *testing.T) {
	for _, tt := range []struct {
		name, data string
		kind       discovery.Kind
		want       string
	}{
		{"poppy.json", patch(poppyJSON, `{"supported_versions":{"1.1":"https://shop.example/1.1"}}`), discovery.KindPoppy, ""},
		{"domain as a URL", patch(poppyJSON, `{"organization":{"domain":"https://shop.example"}}`), discovery.KindPoppy, "fatal $.organization.domain"},
		{"no version", `{"organization":{"name":"S"},"web":{}}`, discovery.KindPoppy, "fatal $.protocol_version; fatal $.organization.domain"},
		{"null for none", `{"protocol_version":"1.0","organization":{"name":"S","domain":"s.example"},"web":{},"apis":null}`, discovery.KindPoppy, "error $.apis"},
		{"resource", resourceJSON, discovery.KindResourceMetadata, ""},
		{"issuer", patch(issuerJSON, `{"jwks_uri":"https://id.example/k","token_endpoint":null}`), discovery.KindIssuerMetadata, "fatal $.token_endpoint"},
		{"agent", agentJSON, discovery.KindClientMetadata, ""},
		{"keys", keySet(publicKey(t, `{}`)), discovery.KindKeys, ""},
		{"something else", `[1]`, "", "fatal $"},
		{"not JSON", `{"protocol_version":"1.0",}`, "", "fatal $"},
		{"empty", ``, "", "fatal $"},
		{"too large", poppyJSON + strings.Repeat(" ", 1<<20), "", "fatal $"},
	} {
		w := newWeb()
		report, err := w.client().CheckFile(t.Context(), []byte(tt.data))
		if got := strings.Join(summary(report), "; "); err != nil || report.Kind != tt.kind || got != tt.want || w.hits("") != 0 {
			t.Errorf("%s: got %q with %v, %v after %d requests; want %q with %s", tt.name, report.Kind, report.Findings, err, w.hits(""), tt.kind, cmp.Or(tt.want, "nothing"))
		}
	}
	_, err := new(discovery.Client).CheckFile(t.Context(), []byte(`{"protocol_version":"0.2"}`))
	wantOutcome(t, err, discovery.ErrUnsupportedVersion)
}

func FuzzCheckFile(f *testing.F) {
	for _, seed := range []string{
		poppyJSON, resourceJSON, issuerJSON, agentJSON, keySet(publicKey(f, `{}`)), "\xff\xfe{\x00}\x00",
		`{"protocol_version":"1.0","extensions":{"\u001b[2J":[{"version":"\u202e"}]},"supported_versions":{"\n":1}}`,
		`{"issuer":"x","grant_types_supported":[{},[]]}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		report, _ := newWeb().client().CheckFile(t.Context(), data)
		for _, finding := range report.Findings {
			if strings.ContainsAny(finding.String(), "\x1b\n\r\u202e") {
				t.Errorf("not safe to print: %q", finding)
			}
		}
		company, err := newShop().serve(poppyURL, string(data)).client().Discover(t.Context(), "shop.example")
		if (company == nil) == (err == nil) || company != nil && company.Domain != "shop.example" {
			t.Errorf("got %v, %v", company, err)
		}
	})
}
