package tools_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/poppy/tools"
)

const (
	wixAPI      = "https://www.wixapis.com"
	wixServices = wixAPI + "/bookings/v2/services/query"
	wixSlots    = wixAPI + "/_api/service-availability/v2/time-slots"
	wixBookings = wixAPI + "/_api/bookings-service/v2/bookings"
)

// A wixVisitor is a scripted model at a Wix site. It takes every ID from the text of a result.
type wixVisitor struct {
	testing.TB
	// call makes a tool call, and returns its result once any question is answered.
	call  func(name, args string) *tools.Result
	token string
}

// wixAnswer has what the script reads of any answer.
type wixAnswer struct {
	VisitorToken, TimeZone, CheckoutURL string

	Services  []struct{ ID, Name string }
	TimeSlots []struct {
		ScheduleID, LocalStartDate, LocalEndDate string
		AvailableResources                       []struct{ Resources []struct{ ID string } }
		EventInfo                                struct{ EventID string }
	}
	Booking, Cart struct{ ID string }
}

func (v *wixVisitor) read(name, args string) (answer wixAnswer) {
	v.Helper()
	r := v.call(name, args)
	if r.Err != nil {
		v.Fatalf("%s %s: %v\n%s", name, args, r.Err, r.Text)
	}
	if err := json.NewDecoder(strings.NewReader(r.Text[max(strings.Index(r.Text, "{"), 0):])).Decode(&answer); err != nil {
		v.Fatalf("%s: %v\n%s", name, err, r.Text)
	}
	return answer
}

// request returns the arguments of CallWixSiteAPI.
func (v *wixVisitor) request(method, url, body string) string {
	args, _ := json.Marshal(map[string]string{"visitorToken": v.token, "method": method, "url": url, "body": body})
	return string(args)
}

func (v *wixVisitor) post(url, body string) wixAnswer {
	v.Helper()
	return v.read("CallWixSiteAPI", v.request("POST", url, body))
}

// chooseMassage reads its way to a massage on 5 January at 14:00, and returns the body that books it.
func (v *wixVisitor) chooseMassage() string {
	v.Helper()
	zone := v.read("GetBusinessDetails", `{}`).TimeZone
	v.read("SearchSiteApiDocs", `{"searchTerm":"book an appointment"}`)
	v.token = v.read("GenerateVisitorToken", `{}`).VisitorToken
	service := v.post(wixServices, `{"query":{}}`).Services[0].ID
	slot := v.post(wixSlots, fmt.Sprintf(`{"serviceId":%q,"fromLocalDate":"2027-01-05T12:00:00","toLocalDate":"2027-01-06T00:00:00","timeZone":%q}`, service, zone)).TimeSlots[0]
	return fmt.Sprintf(`{"booking":{"bookedEntity":{"slot":{"serviceId":%q,"scheduleId":%q,"startDate":%q,"endDate":%q,"timezone":%q,`+
		`"resource":{"id":%q},"location":{"locationType":"OWNER_BUSINESS"}}},`+
		`"contactDetails":{"firstName":"Alice","lastName":"Byrne","email":"alice@mail.example"},"totalParticipants":1}}`,
		service, slot.ScheduleID, slot.LocalStartDate, slot.LocalEndDate, zone, slot.AvailableResources[0].Resources[0].ID)
}

// bookMassage is the errand up to Create Booking. It returns the booking's ID.
func (v *wixVisitor) bookMassage() string {
	v.Helper()
	body := v.chooseMassage()
	return v.post(wixBookings, body).Booking.ID
}

// paymentLink is the rest of the errand.
func (v *wixVisitor) paymentLink(booking string) string {
	v.Helper()
	item := fmt.Sprintf(`{"catalogReference":{"catalogItemId":%q,"appId":"13d21c63-b5ec-5912-8397-c3a5ddb27a97"},"quantity":1}`, booking)
	cart := v.post(wixAPI+"/ecom/v2/carts", `{"catalogItems":[`+item+`]}`).Cart.ID
	return v.post(wixAPI+"/ecom/v2/carts/"+cart+"/get-checkout-url", `{}`).CheckoutURL
}
