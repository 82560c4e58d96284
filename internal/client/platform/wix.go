package platform

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/operations"
)

// wix is Wix's Site MCP, whose tools for the site itself have no annotations.
// See https://dev.wix.com/docs/overview/ai-the-wix-platform/about-the-wix-site-mcp.
type wix struct{ Server }

// isWix goes by the endpoint and the visitor's token, which lists of five, seven and
// nine tools all have. Wix's server for owners has a CallWixSiteAPI too, but neither.
func isWix(s Server) bool {
	return strings.HasSuffix(s.URL.Path, "/_api/mcp") && s.Lists("GenerateVisitorToken") && (s.Lists("CallWixSiteAPI") || s.Lists("ExecuteWixAPI"))
}

func (w wix) Tool(name string) Tool {
	switch name {
	case "GetBusinessDetails", "SearchInSite", "SearchSiteApiDocs", "GenerateVisitorToken":
		return Tool{Effect: Reads}
	case "CallWixSiteAPI":
		return Tool{ByArguments, "Use this rather than ExecuteWixAPI: its reads (GET, query, search, time slots) need no question to the user."}
	case "ExecuteWixAPI":
		if !w.Lists("CallWixSiteAPI") {
			return Tool{Effect: Writes}
		}
		return Tool{Writes, "The user is asked about every call of this, even a read. Use CallWixSiteAPI, whose reads need no question."}
	}
	return Tool{}
}

const wixAPIHost = "www.wixapis.com"

var (
	// wixURL takes only what every parser reads alike: no userinfo, port, fragment, backslash,
	// semicolon, empty or dot segment, and no escape of an ASCII character but the space and plain punctuation.
	wixURL = regexp.MustCompile(`^https://([a-z0-9.-]+)((?:/(?:[\w~:@,=+-]|%(?:2[0-246-9A-Ca-c]|[89A-Fa-f][[:xdigit:]]))(?:[\w~:@,=+.-]|%(?:2[0-246-9A-Ca-c]|[89A-Fa-f][[:xdigit:]]))*)*)/?(?:\?([^#[:cntrl:]]*))?$`)

	// wixUnbounded are paths at which any method can do anything: the site's own code,
	// this server, and the two GETs that end a checkout.
	wixUnbounded = regexp.MustCompile(`(?i)/(_functions|_serverless|_webmethods|_api/mcp|velo/|wix-code|mark-checkout-as-completed|handle-async-checkout)`)

	// wixReadPOST are the POSTs that Wix's REST reference gives as reads. The first row is its
	// convention for a collection, which has no room for an ID before the verb.
	wixReadPOST = regexp.MustCompile(`^(/_api)?(` + strings.Join([]string{
		`(/[a-z][a-z-]*){1,2}/v\d+/[a-z][a-zA-Z-]*/(query|search|count)`,
		`/bookings/v2/services/((policies|booking-forms|locations|categories)/query|add-on-groups/list-add-on-groups-by-service-id)`,
		`/bookings/v2/pricing/preview`,
		`/stores/v3/products/(query|search)-variants|/stores(-reader)?/v1/products/[\w-]+/variants/query`,
		`/events/v1/checkout/available-tickets/query`,
		`/ecom/v1/carts/[\w-]+/estimate-totals`,
		`/service-availability/v2/(time-slots(/get|/event|/end-options)?|multi-service-time-slots(/get)?)`,
		`/table-reservations/reservations/v1/(time-slots|scheduled-time-slots|check-time-slot)`,
		`/ecom/v2/carts/[\w-]+/get-checkout-url`,
	}, "|") + `)$`)

	// wixRefusal starts a failure that gives a 4xx of the one request, as in "Wix API error (428): …".
	wixRefusal = regexp.MustCompile(`(?i)^[^\d{\n]{0,80}\b(error|status|failed)\b[^\d{\n]{0,40}\b4(0[0-79]|[1-5]\d)\b`)

	// wixOnSite are the paths that are Wix's at a site's own host, where others can be the site's code.
	wixOnSite = regexp.MustCompile(`^/(_api|bookings|stores|stores-reader|ecom|events|blog|service-availability|table-reservations)/`)
)

// Call reads the arguments of CallWixSiteAPI.
func (w wix) Call(arguments json.RawMessage) Call {
	method, target, body, ok := wixRequest(arguments)
	if !ok {
		return Call{}
	}
	// A new token, or other spacing in the body, makes no other action.
	request := &operations.Request{Method: method, URL: target, Body: body}
	call := Call{Identity: approvals.RequestIdentity(request), Refused: wixRefusal.MatchString}
	parts := wixURL.FindStringSubmatch(target)
	if parts == nil {
		return call
	}
	host, path, query := parts[1], parts[2], parts[3]
	if host != wixAPIHost && host != w.URL.Host && host != w.Company || wixUnbounded.MatchString(path) || overridesMethod(query, body) {
		return call
	}
	isAPI := host == wixAPIHost || wixOnSite.MatchString(path)
	call.ReadOnly = method == http.MethodGet || method == http.MethodPost && isAPI && wixReadPOST.MatchString(path)
	switch {
	case call.ReadOnly && wixNamesThings.MatchString(path):
		call.Learn = learnWixNames
	case method == http.MethodPost && query == "" && wixCreatesBooking.MatchString(path):
		call.Describe = func(known Facts) string { return describeWixBooking(body, known) }
	}
	if isAPI {
		call.Kind = approvals.RequestKind(request)
	}
	return call
}

// wixRequest fails for any argument that it does not know, such as a second URL or a header.
func wixRequest(arguments json.RawMessage) (method, target string, body []byte, ok bool) {
	var given strictjson.Object
	if strictjson.Unmarshal(arguments, &given) != nil {
		return "", "", nil, false
	}
	method, target, body = given.Text("method"), given.Text("url"), given["body"]
	// The body is meant to be the text of an object, but models also send the object.
	if bytes.HasPrefix(body, []byte(`"`)) {
		body = []byte(given.Text("body"))
	}
	for _, name := range []string{"visitorToken", "method", "url", "body"} {
		delete(given, name)
	}
	return method, target, body, method != "" && len(given) == 0 && (len(body) == 0 || strictjson.Check(body) == nil)
}

var methodOverride = regexp.MustCompile(`(?i)^\W*_*method|http.?method|override`)

func overridesMethod(query string, body []byte) bool {
	fields, err := url.ParseQuery(query)
	for name := range strictjson.Members(body) {
		fields[name] = nil
	}
	for name := range fields {
		if methodOverride.MatchString(name) {
			return true
		}
	}
	return err != nil
}
