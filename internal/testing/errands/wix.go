package errands

import (
	"encoding/json"
	"fmt"
	"strings"
)

// Where Wix's booking flow goes.
const (
	WixAPI      = "https://www.wixapis.com"
	WixServices = WixAPI + "/bookings/v2/services/query"
	WixSlots    = WixAPI + "/_api/service-availability/v2/time-slots"
	WixBookings = WixAPI + "/_api/bookings-service/v2/bookings"
)

// A WixVisitor is a [Model] at a Wix site.
type WixVisitor struct {
	*Model
	Token string
}

// WixAnswer has what the script reads of any answer.
type WixAnswer struct {
	VisitorToken, TimeZone, CheckoutURL string

	Services  []struct{ ID, Name string }
	TimeSlots []struct {
		ScheduleID, LocalStartDate, LocalEndDate string
		AvailableResources                       []struct{ Resources []struct{ ID string } }
		EventInfo                                struct{ EventID string }
	}
	Booking, Cart struct{ ID string }
}

// Read makes a call, and reads the JSON in its result.
func (v *WixVisitor) Read(name, args string) (answer WixAnswer) {
	v.Helper()
	text := v.Use(name, args)
	if err := json.NewDecoder(strings.NewReader(text[max(strings.Index(text, "{"), 0):])).Decode(&answer); err != nil {
		v.Fatalf("%s: %v\n%s", name, err, text)
	}
	return answer
}

// Request returns the arguments of CallWixSiteAPI.
func (v *WixVisitor) Request(method, url, body string) string {
	args, _ := json.Marshal(map[string]string{"visitorToken": v.Token, "method": method, "url": url, "body": body})
	return string(args)
}

// Post calls one of the site's APIs.
func (v *WixVisitor) Post(url, body string) WixAnswer {
	v.Helper()
	return v.Read("CallWixSiteAPI", v.Request("POST", url, body))
}

// ChooseMassage reads its way to a massage on 5 January at 14:00, and returns the body that books it.
func (v *WixVisitor) ChooseMassage() string {
	v.Helper()
	zone := v.Read("GetBusinessDetails", `{}`).TimeZone
	v.Read("SearchSiteApiDocs", `{"searchTerm":"book an appointment"}`)
	v.Token = v.Read("GenerateVisitorToken", `{}`).VisitorToken
	service := v.Post(WixServices, `{"query":{}}`).Services[0].ID
	slot := v.Post(WixSlots, fmt.Sprintf(`{"serviceId":%q,"fromLocalDate":"2027-01-05T12:00:00","toLocalDate":"2027-01-06T00:00:00","timeZone":%q}`, service, zone)).TimeSlots[0]
	return fmt.Sprintf(`{"booking":{"bookedEntity":{"slot":{"serviceId":%q,"scheduleId":%q,"startDate":%q,"endDate":%q,"timezone":%q,`+
		`"resource":{"id":%q},"location":{"locationType":"OWNER_BUSINESS"}}},`+
		`"contactDetails":{"firstName":"Alice","lastName":"Byrne","email":"alice@mail.example"},"totalParticipants":1}}`,
		service, slot.ScheduleID, slot.LocalStartDate, slot.LocalEndDate, zone, slot.AvailableResources[0].Resources[0].ID)
}

// BookMassage is the errand up to Create Booking. It returns the booking's ID.
func (v *WixVisitor) BookMassage() string {
	v.Helper()
	body := v.ChooseMassage()
	return v.Post(WixBookings, body).Booking.ID
}

// PaymentLink is the rest of the errand.
func (v *WixVisitor) PaymentLink(booking string) string {
	v.Helper()
	item := fmt.Sprintf(`{"catalogReference":{"catalogItemId":%q,"appId":"13d21c63-b5ec-5912-8397-c3a5ddb27a97"},"quantity":1}`, booking)
	cart := v.Post(WixAPI+"/ecom/v2/carts", `{"catalogItems":[`+item+`]}`).Cart.ID
	return v.Post(WixAPI+"/ecom/v2/carts/"+cart+"/get-checkout-url", `{}`).CheckoutURL
}
