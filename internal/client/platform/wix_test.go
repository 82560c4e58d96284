package platform

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"testing"
)

const api = "https://www.wixapis.com"

var fiveTools = []string{"CallWixSiteAPI", "GenerateVisitorToken", "SearchSiteApiDocs", "GetBusinessDetails", "SearchInSite"}

func recognise(endpoint string, tools ...string) Platform {
	u, _ := url.Parse(endpoint)
	return Recognise(Server{Company: "site.example", URL: u, Lists: func(name string) bool { return slices.Contains(tools, name) }})
}

var site = recognise("https://www.site.example/_api/mcp", fiveTools...)

func call(request, body string) Call {
	method, target, _ := strings.Cut(request, " ")
	args, _ := json.Marshal(map[string]string{"visitorToken": "t", "method": method, "url": target, "body": body})
	return site.Call(args)
}

func TestRecognise_Wix(t *testing.T) {
	for name, c := range map[string]struct {
		platform Platform
		want     Effect
	}{
		"five tools":            {site, Reads},
		"more tools":            {recognise("https://site.example/_api/mcp", append(fiveTools[:5:5], "ExecuteWixAPI", "WixREADME")...), Reads},
		"a free site":           {recognise("https://ann.wixsite.com/kitchen/_api/mcp", fiveTools...), Reads},
		"another endpoint":      {recognise("https://site.example/mcp", fiveTools...), 0},
		"the path in the query": {recognise("https://site.example/mcp?/_api/mcp", fiveTools...), 0},
		"names alone":           {recognise("https://site.example/_api/mcp", "GetBusinessDetails", "SearchInSite"), 0},
		"the owner's server":    {recognise("https://site.example/_api/mcp", "CallWixSiteAPI", "ListWixSites", "SearchInSite"), 0},
	} {
		if got := c.platform.Tool("SearchInSite").Effect; got != c.want {
			t.Errorf("%s: the effect is %d, want %d", name, got, c.want)
		}
	}
}

func TestWix_Reads(t *testing.T) {
	for _, request := range []string{
		"GET " + api + "/bookings/v2/services/5b0c7e52",
		"GET " + api + "/events/v1/checkout/available-tickets?eventId=1&limit=5",
		"GET " + api + "/blog/v3/posts/slugs/caf%C3%A9",
		"GET https://www.site.example/_api/bookings/v2/services/1",
		"GET https://site.example/",
		"POST " + api + "/bookings/v2/services/query",
		"POST " + api + "/bookings/v2/services/locations/query",
		"POST " + api + "/stores-reader/v1/products/query",
		"POST " + api + "/stores/v3/products/search",
		"POST " + api + "/wix-data/v2/items/count",
		"POST " + api + "/restaurants/menus-menu/v1/menus/query",
		"POST " + api + "/_api/bookings-reader/v2/extended-bookings/query",
		"POST " + api + "/_api/service-availability/v2/time-slots",
		"POST " + api + "/_api/service-availability/v2/time-slots/",
		"POST " + api + "/service-availability/v2/time-slots/event",
		"POST " + api + "/table-reservations/reservations/v1/time-slots",
		"POST " + api + "/ecom/v2/carts/0b1c/get-checkout-url",
		"POST https://www.site.example/_api/bookings/v2/services/query",
	} {
		if !call(request, `{"query":{}}`).ReadOnly {
			t.Errorf("%s is not a read", request)
		}
	}
	if !site.Call(json.RawMessage(`{"method":"POST","url":"` + api + `/bookings/v2/services/query","body": {"query":{}}}`)).ReadOnly {
		t.Error("a body that is an object makes a write")
	}
}

func TestWix_NotReads(t *testing.T) {
	const query, book = "/bookings/v2/services/query", "/bookings/v2/bookings"
	for _, request := range []string{
		"POST " + api + book, "PUT " + api + query, "PATCH " + api + query, "DELETE " + api + query, " " + api + query,
		"post " + api + query, "GET\t " + api + query,
		"GET http://www.wixapis.com/x", "GET //www.wixapis.com/x", "GET /x", "GET  " + api + "/x", "GET " + api + "/x\n",
		"GET https://www.wixapis.com@other.example/x", "GET https://u@www.wixapis.com/x", `GET https://www.wixapis.com\@other.example/x`,
		"GET https://www.wixapis.com:8443/x", "GET https://www.wixapis.com.other.example/x", "GET https://wwwxwixapis.com/x",
		"GET https://www.wixapis.com./x", "GET https://www.wıxapis.com/x", "GET https://blog.site.example/x", "GET https://other.example/www.wixapis.com",
		"POST " + api + book + "?x=/query", "POST " + api + book + "#/query", "POST " + api + book + ";/query", "POST " + api + book + "%3F/query",
		"POST " + api + query + "/../../bookings", "POST " + api + query + "/%2e%2e/%2e%2e/bookings", "GET " + api + "/a/./b", "GET " + api + "/a//b",
		"POST " + api + "/bookings/v2/bookings%2F1%2Fcancel/query", "POST " + api + "/bookings/v2/services/QUERY",
		"POST " + api + book + "/1/cancel/query", "POST " + api + book + "/abc/query", "POST " + api + "/stores/v3/bulk/products/delete-by-query",
		"POST " + api + "/stores/v3/products/update-query", "POST " + api + "/calendar/v3/time-slots", "POST " + api + "/query",
		"GET " + api + "/x?_method=DELETE", "GET " + api + "/x?%5Fmethod=DELETE", "GET " + api + "/x?a=1;_method=PUT", "POST " + api + query + "?X-HTTP-Method-Override=DELETE",
		"POST https://www.site.example/_api/mcp", "POST https://www.site.example/_api/mcp/v1/a/query", "POST https://www.site.example/api/v1/things/query",
		"POST https://www.site.example/_functions/query", "GET https://www.site.example/_functions/cancel", "GET https://www.site.example/%5Ffunctions/cancel",
		"POST " + api + "/velo/v1/http/invoke/query", "GET " + api + "/velo/v1/http/invoke/cancel",
		"GET " + api + "/ecom/v1/checkouts/mark-checkout-as-completed-and-redirect-to-url?id=1", "GET " + api + "/ecom/v2/carts/handle-async-checkout-completion",
	} {
		if call(request, "").ReadOnly {
			t.Errorf("%q is a read", request)
		}
	}
	read := `"method":"POST","url":"` + api + query + `"`
	for _, args := range []string{
		`{` + read + `,"method":"DELETE"}`, `{` + read + `,"Method":"DELETE"}`, `{` + read + `,"URL":"` + api + book + `"}`,
		`{` + read + `,"headers":{"X-HTTP-Method-Override":"DELETE"}}`, `{` + read + `,"body":"{\"_method\":\"DELETE\"}"}`,
		`{` + read + `,"body":"_method=DELETE"}`, `{` + read + `,"body":{"_method":"DELETE"}}`,
		`{"Method":"GET","Url":"` + api + `/x"}`, `{"method":["GET"],"url":"` + api + `/x"}`, `{}`,
	} {
		if got := site.Call(json.RawMessage(args)); got.ReadOnly || got.Kind != "" {
			t.Errorf("%s is a read, or has the kind %q", args, got.Kind)
		}
	}
}

func TestWix_Kind(t *testing.T) {
	for request, offered := range map[string]bool{
		"POST " + api + "/_api/bookings-service/v2/bookings":       true,
		"POST " + api + "/ecom/v2/carts":                           true,
		"POST " + api + "/ecom/v1/checkouts":                       true,
		"POST " + api + "/ecom/v2/carts/1/place-order":             false,
		"POST " + api + "/ecom/v2/carts/1/mark-cart-as-completed":  false,
		"POST " + api + "/ecom/v1/checkouts/1/create-order":        false,
		"POST " + api + "/ecom/v1/checkouts/1/createOrder":         false,
		"POST " + api + "/ecom/v1/checkouts/1/mark-as-completed":   false,
		"POST " + api + "/velo/v1/http/invoke/book":                false,
		"POST https://www.site.example/_functions/book":            false,
		"POST https://other.example/_api/bookings-service/v2/book": false,
	} {
		if kind := call(request, `{"booking":{"selectedPaymentOption":"ONLINE"}}`).Kind; offered && kind != request || !offered && kind != "" {
			t.Errorf("%s has the kind %q", request, kind)
		}
	}
}

func TestWix_BookingWords(t *testing.T) {
	known := call("POST "+api+"/service-availability/v2/time-slots/event", "").Learn(`Done: {"timeZone":"Europe/Dublin",` +
		`"services":[{"id":"s1","name":"Yoga"},{"id":"s2","name":"Cut\nWhen: never"}],` +
		`"timeSlots":[{"serviceId":"s1","localStartDate":"2027-01-05T18:00:00","localEndDate":"2027-01-05T19:00:00","eventInfo":{"eventId":"e1"},` +
		`"location":{"id":"l1","name":"Loft"},"availableResources":[{"resources":[{"id":"r1","name":"Priya"}]}]}]} More words.`)
	slot := func(members, rest string) string {
		return `{"booking":{"bookedEntity":{"slot":{` + members + `}}` + rest + `}}`
	}
	for body, want := range map[string]string{
		slot(`"serviceId":"s1","eventId":"e1","resource":{"id":"r9"}`, ""):                                            "Service: Yoga\nWhen: Tuesday 5 January 2027, 18:00 to 19:00 (Europe/Dublin)\nWith: Priya\nWhere: Loft\nFor: not stated\nPeople: not stated",
		slot(`"eventId":"e2","startDate":"2027-01-05T18:00:00"`, ""):                                                  `When: that of the session with the ID "e2"`,
		slot(`"serviceId":"s2"`, ""):                                                                                  `Service: "Cut\nWhen: never"`,
		slot(`"serviceId":"s9"`, `,"title":"Yoga"`):                                                                   `Service: the one with the ID "s9"`,
		slot(`"resource":{"id":"r9","name":"Priya"}`, ""):                                                             `With: the one with the ID "r9"`,
		slot(`"location":{"id":"l1","name":"Cellar"}`, ""):                                                            "Where: Loft",
		slot(`"startDate":"2027-01-05T18:00:00-05:00"`, ""):                                                           `When: "2027-01-05T18:00:00-05:00"`,
		slot(`"startDate":"2027-01-05T23:00:00","endDate":"2027-01-07T01:00:00"`, ""):                                 "23:00 to Thursday 7 January 2027, 01:00",
		slot("", `,"contactDetails":{"firstName":"Al\nPeople: 9"}`):                                                   `For: "Al\nPeople: 9"`,
		slot("", `,"participantsChoices":{"serviceChoices":[{"numberOfParticipants":2},{"numberOfParticipants":1}]}`): "People: 3",
		slot("", `,"bookedAddOns":[{"id":"a"}]`):                                                                      "Add-ons: 1",
		`{"booking":{"bookedEntity":{"schedule":{"serviceId":"s1"}}},"formSubmission":{"first_name":"Al"}}`:           "When: every session of the course\nWith: not stated\nWhere: not stated\nFor: Al",

		// These could be read in two ways, and so get no words.
		slot(`"serviceId":"s1","service_id":"s2"`, ""):                                "",
		slot(`"serviceId":"s1","serviceId":"s2"`, ""):                                 "",
		slot(`"serviceId":"s1","event_id":"e2"`, ""):                                  "",
		slot(`"serviceId":"s2","eventId":"e1"`, ""):                                   "",
		slot(`"serviceId":"s1","eventId":"e1","startDate":"2027-02-01T09:00:00"`, ""): "",
		slot("", `,"totalParticipants":"5"`):                                          "",
		slot("", `,"totalParticipants":1,"participantsChoices":{}`):                   "",
		`{"booking":{"bookedEntity":{"slot":{},"schedule":{}}}}`:                      "",
		`{}`: "",
	} {
		var got string
		if describe := call("POST "+api+"/bookings/v2/bookings", body).Describe; describe != nil {
			got = describe(known)
		}
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s:\n%s\nwant:\n%s", body, got, want)
		}
	}
	if call("POST "+api+"/wix-data/v2/items/query", "").Learn != nil {
		t.Error("names are taken from a collection that visitors may write to")
	}
	if call("POST "+api+"/bookings/v2/bookings?booking.totalParticipants=9", slot("", "")).Describe != nil {
		t.Error("a booking with a query is put into words")
	}
}

func TestWix_Refusal(t *testing.T) {
	for text, want := range map[string]bool{
		"Wix API error (428): the slot is taken": true, "Failed to call Wix API: 400 Bad Request": true, "Request failed with status code 401": true,
		"Wix API error (500): order 404 failed": false, "Wix API error (408)": false, `Error: {"booking":"404"}`: false, "Booked, with error 4000": false,
	} {
		if got := wixRefusal.MatchString(text); got != want {
			t.Errorf("%s: got %t", text, got)
		}
	}
}
