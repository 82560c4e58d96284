package routes

import (
	"fmt"
	"net/url"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

var location = &url.URL{Scheme: "https", Host: "shop.example", Path: "/docs/openapi.yaml"}

func table(t testing.TB, description string) *Table {
	t.Helper()
	routes, err := Parse([]byte("openapi: 3.1.0\n"+description), location)
	if err != nil {
		t.Fatal(err)
	}
	return routes
}

func parseURL(t testing.TB, raw string) *url.URL {
	t.Helper()
	u, err := url.Parse(raw)
	if err != nil {
		t.Fatal(err)
	}
	return u
}

// check takes requests as "METHOD URL", each with its server, or "" if it must not match.
func check(t *testing.T, routes *Table, want map[string]string) {
	t.Helper()
	for request, wantServer := range want {
		method, raw, _ := strings.Cut(request, " ")
		if route, ok := routes.Match(method, parseURL(t, raw)); route.Server != wantServer || ok != (wantServer != "") {
			t.Errorf("%s: got %q, %v; want %q", request, route.Server, ok, wantServer)
		}
	}
}

const (
	api  = "https://api.shop.example/v1"
	shop = `
servers: [{url: "` + api + `"}]
paths:
  /orders: {get: {}, post: {}}
  /orders/{id}: {get: {}, delete: {}}
  /orders/latest/receipt: {get: {}}
  /orders/{id}/items: {put: {}}
  /files/{name}.json: {get: {}}
  /compare/{base}...{head}: {get: {}}
  /café/a%20b: {get: {}}
  /search?kind=book: {get: {}}
  /echo: {trace: {}}
  x-internal: {get: {}}
webhooks:
  /hook: {post: {}}
`
)

func TestOnlyListedMethodsAndPathsMatch(t *testing.T) {
	check(t, table(t, shop), map[string]string{
		"GET " + api + "/orders?page=2":                      api,
		" " + api + "/orders":                                api,
		"HEAD " + api + "/orders":                            api,
		"GET https://API.Shop.Example:443/v1/%6Frders":       api,
		"DELETE " + api + "/orders/7":                        api,
		"PUT " + api + "/orders/latest/items":                api,
		"GET " + api + "/orders/gid%3A%2F%2Fshop%2F1":        api,
		"PUT " + api + "/orders/gid%3A%2F%2Fshop%2F1/items":  api,
		"GET " + api + "/orders/100%25":                      api,
		"GET " + api + "/files/a.b.json":                     api,
		"GET " + api + "/compare/main...next":                api,
		"GET " + api + "/caf%C3%A9/a%20b":                    api,
		"GET " + api + "/search?kind=book":                   api,
		"DELETE " + api + "/orders":                          "",
		"get " + api + "/orders":                             "",
		"HEAD " + api + "/orders/7/items":                    "",
		"GET " + api:                                         "",
		"GET " + api + "/orders/":                            "",
		"GET " + api + "/Orders":                             "",
		"GET " + api + "/orders/7/8":                         "",
		"GET " + api + "/orders/latest%2Freceipt/x":          "",
		"GET " + api + "/files/.json":                        "",
		"GET " + api + "/files/a.jsonp":                      "",
		"GET " + api + "/compare/main...":                    "",
		"TRACE " + api + "/echo":                             "",
		"GET " + api + "/x-internal":                         "",
		"POST " + api + "/hook":                              "",
		"GET https://api.shop.example/v1%2Forders":           "",
		"GET https://api.shop.example/v1x/orders":            "",
		"GET https://api.shop.example/orders":                "",
		"GET https://api.shop.example/reviews?u=/v1/orders/": "",
	})
}

func TestLookAlikeHostsDoNotMatch(t *testing.T) {
	routes := table(t, "servers: [{url: 'https://kiosk.example'}]\npaths: {/a: {get: {}}}")
	want := map[string]string{"GET https://kiosk.example/a": "https://kiosk.example"}
	for _, origin := range []string{
		"http://kiosk.example", "https://kiosk.example:8443", "https://kiosk.example.", "https://kiosk.example.evil.example",
		"https://evilkiosk.example", "https://a.kiosk.example", "https://kiosk.example@evil.example",
		"https://user@kiosk.example", "https://\u212Aiosk.example", "https://ki\u043Esk.example", "//kiosk.example",
	} {
		want["GET "+origin+"/a"] = ""
	}
	check(t, routes, want)
}

var pathTricks = []string{
	"..", ".", "%2e%2e", ".%2E", "..%2fadmin", "a%2F..%2F..%2Fadmin", "..%5cadmin", `..\admin`, "..;", "..;x=1", "%2e%2e%3b",
	"%252e%252e", "%25252e%25252e%25252f", "..%3Fx", "..%23", "..%20", "%20..", "...", "a%00", ".%09.", "a%0d%0ab", "%c0%ae%c0%ae",
	"%e0%80%ae", "%25u002e%25u002e", "\uff0e\uff0e", "\u2025", "..\uff0fadmin", "%2525252525252e",
}

func TestPathTricksDoNotMatch(t *testing.T) {
	routes := table(t, shop)
	for _, trick := range pathTricks {
		u := parseURL(t, api+"/orders/"+trick)
		if _, ok := routes.Match("GET", u); ok || Plain(u) {
			t.Errorf("%s: Match is %v and Plain is %v", trick, ok, Plain(u))
		}
	}
	for _, u := range []*url.URL{
		parseURL(t, api+"//orders"),
		parseURL(t, api+"/x/../orders"),
		{Scheme: "https", Host: "api.shop.example", Path: "/v1/orders", Opaque: "//evil.example/"},
		{Scheme: "https", Host: "api.shop.example", Path: "v1/orders"},
		// net/http sends Path when RawPath is not a valid encoding of it.
		{Scheme: "https", Host: "api.shop.example", Path: "/v1/orders/a/b", RawPath: "/v1/orders/a%2Fc"},
		{Scheme: "https", Host: "api.shop.example", Path: "/v1/orders/a/b c", RawPath: "/v1/orders/a%2Fb c"},
	} {
		if _, ok := routes.Match("GET", u); ok {
			t.Errorf("%#v matches", u)
		}
	}
}

func TestHonestPathsArePlain(t *testing.T) {
	for _, path := range []string{"", "/", "/a/", "/.well-known/x", "/a..b", "/;id=5", "/50%25off", "/日本語", "/caf%E9", "/DOMAIN%5Cuser", "/a?next=../b"} {
		if !Plain(parseURL(t, "https://shop.example"+path)) {
			t.Errorf("%q is not plain", path)
		}
	}
}

func TestRelativeServersResolveAgainstTheDescription(t *testing.T) {
	for servers, want := range map[string]string{
		"":                                      "https://shop.example",
		"servers: []":                           "https://shop.example",
		"servers: [{url: /}]":                   "https://shop.example",
		"servers: [{url: /api/}]":               "https://shop.example/api/",
		"servers: [{url: v2}]":                  "https://shop.example/docs/v2",
		"servers: [{url: ../v2}]":               "https://shop.example/v2",
		"servers: [{url: //api.example}]":       "https://api.example",
		"servers: [{url: 'https://bücher.de'}]": "https://xn--bcher-kva.de",
	} {
		check(t, table(t, servers+"\npaths: {/a: {get: {}}}"), map[string]string{"GET " + strings.TrimSuffix(want, "/") + "/a": want})
	}
}

func TestServerVariablesTakeOnlyDefaultsAndEnums(t *testing.T) {
	check(t, table(t, `
servers:
  - url: https://{region}.shop.example:{port}/{version}
    variables:
      region: {default: eu, enum: [us, eu]}
      port: {default: 443, enum: [8443]}
      version: {default: v1}
  - url: https://{tenant}/free
    variables: {tenant: {default: demo.example}}
  - url: https://{undeclared}/none
  - url: http://plain.example
  - url: https://user:password@private.example
paths: {/a: {get: {}}}`), map[string]string{
		"GET https://eu.shop.example/v1/a":      "https://eu.shop.example:443/v1",
		"GET https://us.shop.example:8443/v1/a": "https://us.shop.example:8443/v1",
		"GET https://demo.example/free/a":       "https://demo.example/free",
		"GET https://evil.shop.example/v1/a":    "",
		"GET https://eu.shop.example/v2/a":      "",
		"GET https://evil.example/free/a":       "",
		"GET https://evil.example/none/a":       "",
		"GET http://plain.example/a":            "",
		"GET https://plain.example/a":           "",
		"GET https://private.example/a":         "",
	})
}

func TestNearerServersReplaceOuterOnes(t *testing.T) {
	check(t, table(t, `
servers: [{url: "https://root.example"}]
paths:
  /a:
    servers: [{url: "https://path.example"}]
    get: {}
    post: {servers: [{url: "https://operation.example"}]}
  /b: {$ref: "#/components/pathItems/b", put: {}}
  /c: {$ref: "#/paths/~1a"}
  /loop: {$ref: "#/paths/~1loop"}
  /file: {$ref: "file:///etc/passwd"}
  /{any}/{thing}: {get: {}}
  /cart: {get: {servers: [{url: "https://root.example/v2"}]}}
components: {pathItems: {b: {get: {}}}}`), map[string]string{
		"GET https://path.example/a":       "https://path.example",
		"POST https://operation.example/a": "https://operation.example",
		"GET https://root.example/b":       "https://root.example",
		"PUT https://root.example/b":       "https://root.example",
		"GET https://path.example/c":       "https://path.example",
		"GET https://root.example/v2/cart": "https://root.example/v2",
		"GET https://root.example/v2/x":    "https://root.example",
		"GET https://root.example/a":       "",
		"POST https://path.example/a":      "",
		"GET https://root.example/loop":    "",
		"GET https://root.example/file":    "",
	})
}

func TestMatchDoesNotAllocate(t *testing.T) {
	routes := table(t, shop)
	for _, path := range []string{"/orders", "/orders/gid%3A%2F%2Fshop%2F1", "/files/a.json", "/caf%C3%A9/a%20b", "/missing"} {
		u := parseURL(t, api+path)
		if n := testing.AllocsPerRun(20, func() { routes.Match("GET", u) }); n != 0 {
			t.Errorf("%s: %v allocations", path, n)
		}
	}
}

func BenchmarkMatch(b *testing.B) {
	for _, count := range []int{10, 10_000} {
		var paths strings.Builder
		for i := range count {
			fmt.Fprintf(&paths, "  /things%d/{id}/parts: {get: {}}\n", i)
		}
		routes, u := table(b, "paths:\n"+paths.String()), parseURL(b, "https://shop.example/things7/42/parts")
		b.Run(fmt.Sprint(count, "routes"), func(b *testing.B) {
			for b.Loop() {
				if _, ok := routes.Match("GET", u); !ok {
					b.Fatal("no match")
				}
			}
		})
	}
}

// The segments that Match judges must be those that net/http sends.
func FuzzSegmentsAreThoseSent(f *testing.F) {
	for _, seed := range append(pathTricks, "a/b", "a%2Fb/c", "a%2Fb c", "a%2Fb[]", "a%2F{b}", "a%2F|^`\"<>*") {
		f.Add("/"+seed, "")
	}
	f.Add("/a/b", "/a%2Fc")
	f.Fuzz(func(t *testing.T, raw, otherRaw string) {
		decoded, err := url.PathUnescape(raw)
		u := &url.URL{Path: decoded, RawPath: raw + otherRaw}
		if err != nil || !Plain(u) || decoded == "" {
			return
		}
		p := pathOf(u)
		for _, sent := range strings.Split(u.EscapedPath(), "/")[1:] {
			var got string
			got, p = p.next()
			if want, _ := url.PathUnescape(sent); got != want || got == ".." {
				t.Fatalf("got segment %q, and %q is sent", got, want)
			}
		}
		if !p.done() {
			t.Fatalf("%q is left over", p.decoded)
		}
	})
}

// A request is listed exactly if its path is the template with something in each variable.
func FuzzATemplateMatchesAsItsPatternDoes(f *testing.F) {
	f.Add("/a/*.b/*", "/a/x.b.b/y")
	f.Add("/*ab*a*", "/aababaa")
	f.Add("/a*a/", "/aa/")
	f.Add("/**", "/a/b")
	simple := regexp.MustCompile(`^/[\w/.*-]{0,200}$`)
	f.Fuzz(func(t *testing.T, template, path string) {
		u := &url.URL{Scheme: "https", Host: location.Host, Path: path}
		if !simple.MatchString(template) || !simple.MatchString(path) {
			return
		}
		routes := table(t, fmt.Sprintf("paths: {%q: {get: {}}}", strings.ReplaceAll(template, "*", "{v}")))
		pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(template), `\*`, "[^/]+") + "$")
		if _, listed := routes.Match("GET", u); listed != (pattern.MatchString(path) && Plain(u)) {
			t.Errorf("%s under %s: listed is %v", path, template, listed)
		}
	})
}

func TestMatch_Effect(t *testing.T) {
	table, err := Parse([]byte(`{"openapi":"3.1.0","servers":[{"url":"https://api.example"}],"security":[{"o":["all"]}],"paths":{
		"/lists/{id}":        {"post":{"security":[{},{"o":["lists"]},{"o":["all"]}]}, "delete":{}},
		"/lists/{id}:buy":    {"post":{"security":[{"o":["orders"]}]}},
		"/lists/default":     {"post":{"security":[]}},
		"/points":            {"get":{}},
		"/points?op=redeem":  {"get":{"x-openai-isConsequential":true}}}}`), parseURL(t, "https://api.example/openapi.json"))
	if err != nil {
		t.Fatal(err)
	}
	for request, want := range map[string]Effect{
		"POST /lists/7":       {Scopes: []string{"lists"}, Alternatives: [][]string{nil, {"lists"}, {"all"}}},
		"DELETE /lists/7":     {Scopes: []string{"all"}, Required: true},
		"POST /lists/7:buy":   {Alternatives: [][]string{nil}},
		"POST /lists/default": {},
		"GET /points":         {Scopes: []string{"all"}, Required: true, Consequential: true},
		"HEAD /points":        {Scopes: []string{"all"}, Required: true, Consequential: true},
	} {
		method, path, _ := strings.Cut(request, " ")
		if route, ok := table.Match(method, parseURL(t, "https://api.example"+path)); !ok || !reflect.DeepEqual(route.Effect, want) {
			t.Errorf("%s: got %+v, want %+v", request, route.Effect, want)
		}
	}
}
