package ucp

import (
	"cmp"
	"slices"
	"strconv"
	"time"
)

// Fulfillment says how the goods reach the User.
type Fulfillment struct {
	Methods []FulfillmentMethod `json:"methods,omitempty"`
	Extra   Extra               `json:"-"`
}

// ShipTo returns the Fulfillment that sends everything to one address.
func ShipTo(address Destination) *Fulfillment {
	return &Fulfillment{Methods: []FulfillmentMethod{{Type: methodShipping, Destinations: []Destination{address}}}}
}

const (
	methodShipping = "shipping"
	methodPickup   = "pickup"
)

// A FulfillmentMethod is one way for some of the lines.
type FulfillmentMethod struct {
	ID string `json:"id,omitempty"`
	// Type is "shipping", which is the default for a new method, or "pickup".
	Type string `json:"type,omitempty"`
	// LineItemIDs are the lines that go this way. The default is all.
	LineItemIDs []string `json:"line_item_ids,omitzero"`
	// Destinations are the User's addresses or, for pickup, the Company's places.
	Destinations []Destination `json:"destinations,omitempty"`
	// SelectedDestinationID picks one. The default is the only new address.
	SelectedDestinationID string             `json:"selected_destination_id,omitempty"`
	Groups                []FulfillmentGroup `json:"groups,omitempty"`
	Extra                 Extra              `json:"-"`
}

// A Destination is a postal address, or a place to collect from.
type Destination struct {
	ID              string `json:"id,omitempty"`
	FirstName       string `json:"first_name,omitempty"`
	LastName        string `json:"last_name,omitempty"`
	StreetAddress   string `json:"street_address,omitempty"`
	ExtendedAddress string `json:"extended_address,omitempty"`
	Locality        string `json:"address_locality,omitempty"`
	Region          string `json:"address_region,omitempty"`
	PostalCode      string `json:"postal_code,omitempty"`
	// Country is an ISO 3166-1 alpha-2 code.
	Country string `json:"address_country,omitempty"`
	Phone   string `json:"phone_number,omitempty"`
	// Name and Address describe a place to collect from.
	Name    string   `json:"name,omitempty"`
	Address *Address `json:"address,omitempty"`
	Extra   Extra    `json:"-"`
}

// An Address is a postal address alone: that of a shop, or for billing.
type Address struct {
	FirstName       string `json:"first_name,omitempty"`
	LastName        string `json:"last_name,omitempty"`
	StreetAddress   string `json:"street_address,omitempty"`
	ExtendedAddress string `json:"extended_address,omitempty"`
	Locality        string `json:"address_locality,omitempty"`
	Region          string `json:"address_region,omitempty"`
	PostalCode      string `json:"postal_code,omitempty"`
	Country         string `json:"address_country,omitempty"`
	Phone           string `json:"phone_number,omitempty"`
}

// A FulfillmentGroup is one parcel, with the Company's options for it.
type FulfillmentGroup struct {
	ID               string              `json:"id,omitempty"`
	LineItemIDs      []string            `json:"line_item_ids,omitempty"`
	Options          []FulfillmentOption `json:"options,omitempty"`
	SelectedOptionID string              `json:"selected_option_id,omitempty"`
	Extra            Extra               `json:"-"`
}

// A FulfillmentOption is a speed of delivery and its cost.
type FulfillmentOption struct {
	ID          string      `json:"id"`
	Title       string      `json:"title"`
	Description Description `json:"description,omitzero"`
	Carrier     string      `json:"carrier,omitempty"`
	Earliest    time.Time   `json:"earliest_fulfillment_time,omitzero"`
	Latest      time.Time   `json:"latest_fulfillment_time,omitzero"`
	Totals      []Total     `json:"totals,omitempty"`
}

// filledIn returns a copy of f with its defaults.
func (f *Fulfillment) filledIn(lines []LineItem) *Fulfillment {
	all, known := []string{}, map[string]bool{}
	for _, line := range lines {
		if line.ID != "" {
			all, known[line.ID] = append(all, line.ID), true
		}
	}
	filled := &Fulfillment{Methods: slices.Clone(f.Methods), Extra: f.Extra}
	for i := range filled.Methods {
		m := &filled.Methods[i]
		if m.ID == "" || len(m.Destinations) > 0 {
			m.Type = cmp.Or(m.Type, methodShipping)
		}
		// A method may not name a line that the update removes.
		m.LineItemIDs = slices.DeleteFunc(append([]string{}, m.LineItemIDs...), func(id string) bool { return !known[id] })
		if len(m.LineItemIDs) == 0 && len(f.Methods) == 1 {
			m.LineItemIDs = all
		}
		if m.Type == methodPickup {
			m.Destinations = nil // They are the Company's to list.
		}
		m.nameDestinations()
	}
	return filled
}

// nameDestinations gives each new address an ID, and selects it if it is the only
// one. Some stores drop an address that is not selected by its ID.
func (m *FulfillmentMethod) nameDestinations() {
	m.Destinations = slices.Clone(m.Destinations)
	taken := map[string]bool{"": true}
	for _, d := range m.Destinations {
		taken[d.ID] = true
	}
	stale := m.SelectedDestinationID == "" || !taken[m.SelectedDestinationID]
	var added []string
	for i, n := 0, 1; i < len(m.Destinations); i++ {
		if d := &m.Destinations[i]; d.ID == "" {
			for ; taken[d.ID]; n++ {
				d.ID = "address_" + strconv.Itoa(n)
			}
			added = append(added, d.ID)
		}
	}
	if stale && len(added) == 1 {
		m.SelectedDestinationID = added[0]
	}
}
