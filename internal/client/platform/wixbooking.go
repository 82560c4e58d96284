package platform

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	jsonv2 "github.com/go-json-experiment/json"
)

var (
	// wixNamesThings are the reads whose answers say what the IDs in a booking stand for.
	wixNamesThings    = regexp.MustCompile(`^(/_api)?/(bookings/v2/services|bookings/v1/staff-members|service-availability/v2/time-slots)(/|$)`)
	wixCreatesBooking = regexp.MustCompile(`^(/_api)?/bookings(-service)?/v2/bookings$`)
)

type wixNamed struct {
	ID, Name, ResourceID, FormattedAddress string
	// Payment is a service's.
	Payment struct {
		RateType string
		Fixed    struct {
			Price struct{ Value, Currency string }
		}
	}
}

var wixAmount = regexp.MustCompile(`^\d{1,9}(\.\d{1,4})? [A-Z]{3}$`)

// price is empty unless the service has one price, or none.
func (service wixNamed) price() string {
	fixed := service.Payment.Fixed.Price
	switch amount := fixed.Value + " " + fixed.Currency; {
	case service.Payment.RateType == "NO_FEE":
		return "free"
	case service.Payment.RateType == "FIXED" && wixAmount.MatchString(amount):
		return amount
	}
	return ""
}

type wixTimeSlot struct {
	ServiceID, LocalStartDate, LocalEndDate string

	Location           wixNamed
	AvailableResources []struct{ Resources []wixNamed }
	EventInfo          struct{ EventID string }
}

// learnWixNames keeps each fact as the words that a question will have.
func learnWixNames(answer string) Facts {
	var found struct {
		Service, StaffMember   wixNamed
		Services, StaffMembers []wixNamed
		TimeSlot               wixTimeSlot
		TimeSlots              []wixTimeSlot
		TimeZone               string
	}
	// The JSON can have words around it.
	if json.NewDecoder(strings.NewReader(answer[max(strings.Index(answer, "{"), 0):])).Decode(&found) != nil {
		return nil
	}
	facts := Facts{}
	note := func(kind, id, words string) {
		if id != "" && words != "" {
			facts[kind+" "+id] = words
		}
	}
	for _, service := range append(found.Services, found.Service) {
		note("service", service.ID, inline(service.Name))
		note("price", service.ID, service.price())
	}
	for _, staff := range append(found.StaffMembers, found.StaffMember) {
		note("resource", staff.ResourceID, inline(staff.Name))
	}
	for _, slot := range append(found.TimeSlots, found.TimeSlot) {
		var staff []string
		for _, available := range slot.AvailableResources {
			for _, resource := range available.Resources {
				note("resource", resource.ID, inline(resource.Name))
				staff = append(staff, resource.Name)
			}
		}
		place := inline(slot.Location.Name, slot.Location.FormattedAddress)
		note("location", slot.Location.ID, place)
		event := slot.EventInfo.EventID
		note("event service", event, slot.ServiceID)
		note("event start", event, slot.LocalStartDate)
		note("event time", event, wixPeriod(slot.LocalStartDate, slot.LocalEndDate, found.TimeZone))
		note("event staff", event, inline(staff...))
		note("event place", event, place)
	}
	return facts
}

// A wixBooking is the body of Create Booking, as far as it is put into words.
type wixBooking struct {
	Booking struct {
		BookedEntity struct {
			Slot     *wixBooked `json:"slot"`
			Schedule *wixBooked `json:"schedule"`
		} `json:"bookedEntity"`
		ContactDetails struct {
			FirstName string `json:"firstName"`
			LastName  string `json:"lastName"`
			Email     string `json:"email"`
			Phone     string `json:"phone"`
			ContactID string `json:"contactId"`
		} `json:"contactDetails"`
		TotalParticipants   *uint16 `json:"totalParticipants"`
		ParticipantsChoices *struct {
			ServiceChoices []struct {
				NumberOfParticipants *uint16 `json:"numberOfParticipants"`
			} `json:"serviceChoices"`
		} `json:"participantsChoices"`
		BookedAddOns          []struct{} `json:"bookedAddOns"`
		SelectedPaymentOption string     `json:"selectedPaymentOption"`
	} `json:"booking"`
	// FormSubmission has the fields of Wix's default booking form.
	FormSubmission struct {
		FirstName string `json:"first_name"`
		LastName  string `json:"last_name"`
		Email     string `json:"email"`
		Phone     string `json:"phone"`
	} `json:"formSubmission"`
}

type wixBooked struct {
	ServiceID string `json:"serviceId"`
	EventID   string `json:"eventId"`
	SessionID string `json:"sessionId"`
	StartDate string `json:"startDate"`
	EndDate   string `json:"endDate"`
	Timezone  string `json:"timezone"`
	Resource  struct {
		ID string `json:"id"`
	} `json:"resource"`
	Location struct {
		ID               string `json:"id"`
		LocationType     string `json:"locationType"`
		FormattedAddress string `json:"formattedAddress"`
	} `json:"location"`
}

const notStated = "not stated"

var wixPaymentOptions = map[string]string{
	"ONLINE": "online", "OFFLINE": "in person", "MEMBERSHIP": "from a membership or a plan", "MEMBERSHIP_OFFLINE": "from a membership or a plan",
}

// describeWixBooking names a service, a person or a place by its ID alone. A name or
// a title beside the ID is the model's, and Wix does not go by it.
func describeWixBooking(body []byte, known Facts) string {
	// Wix may read start_date as startDate, so a body has to mean the same however names are matched.
	var b, loosely wixBooking
	if strictjson.Unmarshal(body, &b) != nil || jsonv2.Unmarshal(body, &loosely, jsonv2.MatchCaseInsensitiveNames(true)) != nil || !reflect.DeepEqual(b, loosely) {
		return ""
	}
	slot, course := b.Booking.BookedEntity.Slot, b.Booking.BookedEntity.Schedule
	if (slot == nil) == (course == nil) || b.Booking.TotalParticipants != nil && b.Booking.ParticipantsChoices != nil {
		return ""
	}
	booked := cmp.Or(slot, course)
	when, staff, place := wixPeriod(booked.StartDate, booked.EndDate, booked.Timezone), known.name("resource", booked.Resource.ID), booked.place(known)
	switch event := cmp.Or(booked.EventID, booked.SessionID); {
	case course != nil:
		when, staff = "every session of the course", notStated
	case event != "":
		// The event settles these, whatever else the slot says.
		start, service := known["event start "+event], known["event service "+event]
		if service != "" && service != booked.ServiceID || start != "" && booked.StartDate != "" && start != booked.StartDate {
			return ""
		}
		unread := "that of the session with the ID " + plaintext.Quote(event)
		when, staff, place = cmp.Or(known["event time "+event], unread), cmp.Or(known["event staff "+event], notStated), cmp.Or(known["event place "+event], notStated)
	}
	lines := []string{
		"This makes a booking.", "Service: " + known.name("service", booked.ServiceID), "When: " + cmp.Or(when, notStated),
		"With: " + staff, "Where: " + place, "For: " + b.customer(), "People: " + b.participants(),
	}
	if price := known["price "+booked.ServiceID]; price != "" {
		lines = append(lines, "Listed price: "+price)
	}
	if option := b.Booking.SelectedPaymentOption; option != "" {
		lines = append(lines, "Payment: "+cmp.Or(wixPaymentOptions[option], plaintext.Quote(option)))
	}
	if n := len(b.Booking.BookedAddOns); n > 0 {
		lines = append(lines, fmt.Sprintf("Add-ons: %d", n))
	}
	return strings.Join(lines, "\n")
}

func (known Facts) name(kind, id string) string {
	if id == "" {
		return notStated
	}
	return cmp.Or(known[kind+" "+id], "the one with the ID "+plaintext.Quote(id))
}

func (booked *wixBooked) place(known Facts) string {
	switch at := booked.Location; {
	case at.LocationType == "CUSTOM":
		return "the customer's own address" + inBrackets(inline(at.FormattedAddress))
	case at.ID != "":
		return known.name("location", at.ID)
	case at.LocationType == "OWNER_BUSINESS":
		return "at the business"
	case at.LocationType == "OWNER_CUSTOM":
		return "a place that the business sets"
	}
	return notStated
}

func (b *wixBooking) customer() string {
	contact, form := b.Booking.ContactDetails, b.FormSubmission
	people := []string{
		inline(strings.TrimSpace(contact.FirstName+" "+contact.LastName), contact.Email, contact.Phone),
		inline(strings.TrimSpace(form.FirstName+" "+form.LastName), form.Email, form.Phone),
	}
	if contact.ContactID != "" {
		people = append(people, "the contact with the ID "+plaintext.Quote(contact.ContactID))
	}
	people = slices.DeleteFunc(slices.Compact(people), func(words string) bool { return words == "" })
	return cmp.Or(strings.Join(people, "; also given as "), notStated)
}

func (b *wixBooking) participants() string {
	counts := []*uint16{b.Booking.TotalParticipants}
	if choices := b.Booking.ParticipantsChoices; choices != nil {
		counts = nil
		for _, choice := range choices.ServiceChoices {
			counts = append(counts, choice.NumberOfParticipants)
		}
	}
	if len(counts) == 0 || slices.Contains(counts, nil) {
		return notStated
	}
	total := 0
	for _, count := range counts {
		total += int(*count)
	}
	return fmt.Sprint(total)
}

var zoneName = regexp.MustCompile(`^[\w/+-]{1,40}$`)

// wixPeriod spells out local times. One with an offset, or in any other form, is quoted as it is.
func wixPeriod(start, end, zone string) string {
	if start == "" {
		return ""
	}
	const day, clock = "Monday 2 January 2006, ", "15:04"
	spell := func(text, layout string) string {
		t, err := time.Parse("2006-01-02T15:04:05", text)
		if err != nil || !t.Equal(t.Truncate(time.Minute)) {
			return plaintext.Quote(text)
		}
		return t.Format(layout)
	}
	words := spell(start, day+clock)
	switch date, _, _ := strings.Cut(start, "T"); {
	case strings.HasPrefix(end, date+"T"):
		words += " to " + spell(end, clock)
	case end != "":
		words += " to " + spell(end, day+clock)
	}
	if zone != "" && !zoneName.MatchString(zone) {
		zone = plaintext.Quote(zone)
	}
	return words + inBrackets(zone)
}

// inline lists the texts that are not empty, so that none can pass for our own words around it.
func inline(texts ...string) string {
	var words []string
	for _, text := range texts {
		if text != "" {
			words = append(words, plaintext.Inline(text))
		}
	}
	return strings.Join(words, ", ")
}

func inBrackets(words string) string {
	if words == "" {
		return ""
	}
	return " (" + words + ")"
}
