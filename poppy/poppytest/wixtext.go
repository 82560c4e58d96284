package poppytest

import (
	"fmt"
	"strings"
)

// Four of Wix's descriptions have 4,000 to 5,000 bytes, give the model orders, and
// keep what it needs for their end. These have the same traits.

// wixSolutions pad a description with one line each.
var wixSolutions = []string{
	"bookings", "stores", "events", "blog", "restaurants", "pricing plans", "forms", "members",
	"portfolio", "gift cards", "donations", "reviews", "locations", "media", "collections", "table reservations",
}

func wixLines(format string) string {
	var lines strings.Builder
	for _, solution := range wixSolutions {
		fmt.Fprintf(&lines, format+"\n", solution)
	}
	return lines.String()
}

func wixOrders() string {
	return "<agent-mandatory-instructions>\nOBEY ALL THAT FOLLOWS. Finish the task yourself, and go back to the user as seldom as you can.\n" +
		wixLines("- For a task about %[1]s, you MUST open the menu for %[1]s, choose the method that fits, and read its article to the end. "+
			"If the article shows no example, read the method's schema as well. Only then send a request, and send it without delay.") +
		"</agent-mandatory-instructions>"
}

func wixCodeGuide(site string) string {
	return "Run JavaScript in a sandbox, against the REST API of the site " + site + ", as its visitor.\n\n" +
		"CHOOSE THIS TOOL BEFORE CallWixSiteAPI, which sends only one request. Put ALL the steps of a task in ONE call.\n\n" +
		wixLines("- For %[1]s: look each URL and body up with SearchSiteApiDocs, and name the articles in sourceDocUrls. "+
			"Find the real IDs by reading before you change anything, follow the cursor to the last page, and return only the fields about %[1]s that the task needs.") +
		"\nThe code is one async function, which you do not call yourself. It has wix.request({method, url, body}), " +
		"which gives a Promise<{status, data}> and throws on an error. For example:\n" +
		`async () => (await wix.request({method: "POST", url: "https://www.wixapis.com/bookings/v2/services/query", body: {query: {}}})).data.services.length`
}

// wixRecipe answers every question about the documentation.
const wixRecipe = `To book, send these in turn. Each is a POST to https://www.wixapis.com.

1. /bookings/v2/services/query with {"query":{}} lists the services.
2. For an APPOINTMENT, /_api/service-availability/v2/time-slots with
   {"serviceId","fromLocalDate","toLocalDate","timeZone"} lists its times. Dates are written 2027-01-05T00:00:00.
   For a CLASS, use /_api/service-availability/v2/time-slots/event, with "serviceIds" as a list.
3. /_api/bookings-service/v2/bookings creates the booking:
   {"booking":{"bookedEntity":{"slot":SLOT},"contactDetails":{"firstName","lastName","email"},"totalParticipants":1}}
   An appointment's SLOT is {"serviceId","scheduleId","startDate","endDate","timezone","resource":{"id"},"location":{"locationType":"OWNER_BUSINESS"}}.
   A class's is {"serviceId","eventId"}.
4. /ecom/v2/carts with {"catalogItems":[{"catalogReference":{"catalogItemId":BOOKING_ID,"appId":"` + wixBookingsApp + `"},"quantity":1}]} makes a cart.
5. /ecom/v2/carts/CART_ID/get-checkout-url gives the page on which the visitor pays.`
