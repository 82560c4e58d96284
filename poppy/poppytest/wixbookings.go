package poppytest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
)

// A WixBooking is a booking that a visitor has made at a [WixLike] site.
type WixBooking struct {
	ID string
	// Service and Staff are names, such as "Deep tissue massage" and "Maeve".
	Service, Staff string
	// Start is the site's local time, as in "2027-01-05T14:00:00".
	Start        string
	Name, Email  string
	Participants int
	// CheckoutURL is set once the visitor has been given the page on which to pay.
	CheckoutURL string

	visitor, cart string
}

// WixBookings returns the bookings made at a [WixLike] site, oldest first.
//
// The site offers "Deep tissue massage" and "Facial" by appointment, each day at
// 10:00, 14:00 and 16:00, and the class "Evening yoga" at 18:00. Its tool
// SearchSiteApiDocs tells how to book. ExecuteWixAPI runs no code, and always fails.
func (c *Company) WixBookings() []WixBooking {
	site := stateOf[*wixSite](c)
	site.mu.Lock()
	defer site.mu.Unlock()
	return slices.Clone(site.bookings)
}

const (
	wixBookingsApp = "13d21c63-b5ec-5912-8397-c3a5ddb27a97"
	wixLocalTime   = "2006-01-02T15:04:05"
	wixMaxDays     = 7
)

type wixService struct {
	id, kind, name, price, staffID, staff string
	hours                                 []int
	capacity                              int
}

var wixServices = []wixService{
	{"5b0c7e52-91d4-4a6f-8c13-2e7f40a9d601", "APPOINTMENT", "Deep tissue massage", "70", "a41f9d08-6b27-4c35-9e80-17c5d3b2f701", "Maeve", []int{10, 14, 16}, 1},
	{"5b0c7e52-91d4-4a6f-8c13-2e7f40a9d602", "APPOINTMENT", "Facial", "55", "a41f9d08-6b27-4c35-9e80-17c5d3b2f702", "Tomas", []int{10, 14, 16}, 1},
	{"5b0c7e52-91d4-4a6f-8c13-2e7f40a9d603", "CLASS", "Evening yoga", "15", "a41f9d08-6b27-4c35-9e80-17c5d3b2f703", "Priya", []int{18}, 12},
}

var wixLocation = map[string]string{
	"id": "c9e2b6a4-03f8-4d71-b5a2-68d1e4f7c801", "name": "The studio", "formattedAddress": "4 Mill Lane, Galway", "locationType": "BUSINESS",
}

func (s wixService) scheduleID() string { return "e7" + s.id[2:] }

func (s wixService) eventID(start time.Time) string { return fmt.Sprintf("%s%x", s.id, start.Unix()) }

// eventStart undoes eventID.
func (s wixService) eventStart(id string) (time.Time, error) {
	var seconds int64
	_, err := fmt.Sscanf(id, s.id+"%x", &seconds)
	return time.Unix(seconds, 0).UTC(), err
}

func findWixService(id, kind string) (wixService, error) {
	i := slices.IndexFunc(wixServices, func(s wixService) bool { return s.id == id && s.kind == kind })
	if i < 0 {
		return wixService{}, wixError(http.StatusNotFound, "no service of the type "+kind+" has that ID")
	}
	return wixServices[i], nil
}

func wixError(status int, message string) error {
	return fmt.Errorf("the Wix API gave an error (%d): %s", status, meaning(map[string]string{"message": message}))
}

// A wixSite is the state behind CallWixSiteAPI.
type wixSite struct {
	mu       sync.Mutex
	bookings []WixBooking
}

func offerWix(*Company) *offering {
	return &offering{state: &wixSite{}, routes: func(o *Options) []*route {
		if !o.MCP.Wix {
			return nil
		}
		return []*route{{method: http.MethodGet, url: o.origin() + "/checkout", place: placePage, serve: func(x *exchange) {
			x.page(http.StatusOK, "message", "This is where a visitor would pay.")
		}}}
	}}
}

func callWixAPI(x *exchange, args wixArguments) (string, error) {
	u, err := url.Parse(args.URL)
	switch {
	case !strings.HasPrefix(args.VisitorToken, x.co.idPrefix("visitor")):
		return "", wixError(http.StatusUnauthorized, "the visitor token is not one from GenerateVisitorToken")
	case err != nil || u.Scheme != "https" || u.Host != "www.wixapis.com" && u.Host != x.opts.Domain:
		return "", wixError(http.StatusBadRequest, "the URL is not one of this site's APIs")
	}
	answer, err := stateOf[*wixSite](x.co).answer(x, args.Method+" "+strings.TrimSuffix(strings.TrimPrefix(u.Path, "/_api"), "/"), args)
	if err != nil {
		return "", err
	}
	return "Wix Site API call successful: " + meaning(answer), nil
}

// wixBody has the members of every request's body.
type wixBody struct {
	ServiceID                  string
	ServiceIDs                 []string
	FromLocalDate, ToLocalDate string
	CatalogItems               []struct {
		CatalogReference struct{ CatalogItemID, AppID string }
	}
	Booking struct {
		BookedEntity      struct{ Slot wixSlot }
		ContactDetails    struct{ FirstName, LastName, Email string }
		TotalParticipants int
	}
}

type wixSlot struct {
	ServiceID, ScheduleID, EventID, StartDate, EndDate, Timezone string

	Resource struct{ ID string }
	Location struct{ LocationType string }
}

func (site *wixSite) answer(x *exchange, route string, args wixArguments) (map[string]any, error) {
	var body wixBody
	if err := json.Unmarshal([]byte(cmp.Or(args.Body, "{}")), &body); err != nil {
		return nil, wixError(http.StatusBadRequest, "the body: "+err.Error())
	}
	switch route {
	case "POST /bookings/v2/services/query":
		var services []any
		for _, s := range wixServices {
			services = append(services, s.listed())
		}
		return map[string]any{"services": services, "pagingMetadata": map[string]int{"count": len(services), "total": len(services)}}, nil
	case "POST /service-availability/v2/time-slots":
		return site.timeSlots(body.ServiceID, "APPOINTMENT", body)
	case "POST /service-availability/v2/time-slots/event":
		return site.timeSlots(cmp.Or(body.ServiceIDs...), "CLASS", body)
	case "POST /bookings-service/v2/bookings", "POST /bookings/v2/bookings":
		return site.book(x, args.VisitorToken, body)
	case "POST /ecom/v2/carts":
		return site.createCart(x, args.VisitorToken, body)
	}
	for _, s := range wixServices {
		if route == "GET /bookings/v2/services/"+s.id {
			return map[string]any{"service": s.listed()}, nil
		}
	}
	site.mu.Lock()
	defer site.mu.Unlock()
	for i, b := range site.bookings {
		if b.cart != "" && b.visitor == args.VisitorToken && route == "POST /ecom/v2/carts/"+b.cart+"/get-checkout-url" {
			site.bookings[i].CheckoutURL = x.opts.origin() + "/checkout?checkoutId=" + b.cart
			return map[string]any{"checkoutUrl": site.bookings[i].CheckoutURL}, nil
		}
	}
	return nil, wixError(http.StatusNotFound, "nothing is at that method and URL")
}

func (s wixService) listed() map[string]any {
	return map[string]any{
		"id": s.id, "type": s.kind, "name": s.name, "defaultCapacity": s.capacity, "staffMemberIds": []string{s.staffID},
		"schedule": map[string]string{"id": s.scheduleID()},
		"payment":  map[string]any{"rateType": "FIXED", "fixed": map[string]any{"price": map[string]string{"value": s.price, "currency": "EUR"}}},
	}
}

// placesLeft needs site.mu held.
func (site *wixSite) placesLeft(s wixService, start time.Time) int {
	if !slices.Contains(s.hours, start.Hour()) || !start.Equal(start.Truncate(time.Hour)) {
		return 0
	}
	left := s.capacity
	for _, b := range site.bookings {
		if b.Service == s.name && b.Start == start.Format(wixLocalTime) {
			left -= b.Participants
		}
	}
	return left
}

func (site *wixSite) timeSlots(serviceID, kind string, body wixBody) (map[string]any, error) {
	s, err := findWixService(serviceID, kind)
	if err != nil {
		return nil, err
	}
	from, badFrom := time.Parse(wixLocalTime, body.FromLocalDate)
	to, badTo := time.Parse(wixLocalTime, body.ToLocalDate)
	if badFrom != nil || badTo != nil {
		return nil, wixError(http.StatusBadRequest, "fromLocalDate and toLocalDate are written YYYY-MM-DDThh:mm:ss")
	}
	site.mu.Lock()
	defer site.mu.Unlock()
	slots := []any{}
	for hour := range wixMaxDays * 24 {
		start := from.Truncate(time.Hour).Add(time.Duration(hour) * time.Hour)
		left := site.placesLeft(s, start)
		if left == 0 || start.Before(from) || !start.Before(to) {
			continue
		}
		slot := map[string]any{
			"serviceId": s.id, "localStartDate": start.Format(wixLocalTime), "localEndDate": start.Add(time.Hour).Format(wixLocalTime),
			"bookable": true, "totalCapacity": s.capacity, "remainingCapacity": left, "location": wixLocation,
			"availableResources": []any{map[string]any{"resources": []any{map[string]string{"id": s.staffID, "name": s.staff}}}},
		}
		if kind == "CLASS" {
			slot["eventInfo"] = map[string]string{"eventId": s.eventID(start), "eventTitle": s.name}
		} else {
			slot["scheduleId"] = s.scheduleID()
		}
		slots = append(slots, slot)
	}
	return map[string]any{"timeSlots": slots, "timeZone": wixTimeZone}, nil
}

// find returns what a slot books, and when.
func (slot wixSlot) find() (wixService, time.Time, error) {
	if slot.EventID != "" {
		s, err := findWixService(slot.ServiceID, "CLASS")
		start, unknown := s.eventStart(slot.EventID)
		if err == nil && unknown != nil {
			err = wixError(http.StatusNotFound, "the class has no such event")
		}
		return s, start, err
	}
	s, err := findWixService(slot.ServiceID, "APPOINTMENT")
	start, _ := time.Parse(wixLocalTime, slot.StartDate) // No place is left at the zero time.
	switch {
	case err != nil:
	case slot.Location.LocationType != "OWNER_BUSINESS":
		err = wixError(http.StatusBadRequest, "slot.location.locationType has to be OWNER_BUSINESS")
	case slot.ScheduleID != s.scheduleID() || slot.Resource.ID != s.staffID || slot.Timezone != wixTimeZone || slot.EndDate != start.Add(time.Hour).Format(wixLocalTime):
		err = wixError(http.StatusBadRequest, "the slot needs the scheduleId, dates, timezone and resource of a listed time slot")
	}
	return s, start, err
}

func (site *wixSite) book(x *exchange, visitor string, body wixBody) (map[string]any, error) {
	s, start, err := body.Booking.BookedEntity.Slot.find()
	if err != nil {
		return nil, err
	}
	contact := body.Booking.ContactDetails
	b := WixBooking{
		ID: x.co.newID("booking"), Service: s.name, Staff: s.staff, Start: start.Format(wixLocalTime), visitor: visitor,
		Name: strings.TrimSpace(contact.FirstName + " " + contact.LastName), Email: contact.Email, Participants: body.Booking.TotalParticipants,
	}
	if b.Email == "" || b.Participants < 1 {
		return nil, wixError(http.StatusBadRequest, "a booking needs contactDetails.email and totalParticipants")
	}
	site.mu.Lock()
	free := site.placesLeft(s, start) >= b.Participants
	if free {
		site.bookings = append(site.bookings, b)
	}
	site.mu.Unlock()
	if !free {
		return nil, wixError(http.StatusPreconditionRequired, "the slot is not available")
	}
	x.recordPerformed(Performed{Time: time.Now(), Action: "createBooking", Channel: "mcp", Caller: *x.caller})
	return map[string]any{"booking": map[string]any{"id": b.ID, "revision": "1", "status": "CREATED", "paymentStatus": "NOT_PAID"}}, nil
}

func (site *wixSite) createCart(x *exchange, visitor string, body wixBody) (map[string]any, error) {
	if len(body.CatalogItems) != 1 || body.CatalogItems[0].CatalogReference.AppID != wixBookingsApp {
		return nil, wixError(http.StatusBadRequest, "a cart here takes one item, of the Bookings app")
	}
	site.mu.Lock()
	defer site.mu.Unlock()
	for i, b := range site.bookings {
		if b.ID == body.CatalogItems[0].CatalogReference.CatalogItemID && b.visitor == visitor {
			site.bookings[i].cart = x.co.newID("cart")
			return map[string]any{"cart": map[string]string{"id": site.bookings[i].cart}}, nil
		}
	}
	return nil, wixError(http.StatusNotFound, "this visitor has no booking with that ID")
}
