package ucp

import (
	"encoding/json"
	"regexp"
)

// A Capability names one part of UCP that both sides can speak.
type Capability string

// The capabilities that a [Client] speaks.
const (
	CapabilitySearch      Capability = "dev.ucp.shopping.catalog.search"
	CapabilityLookup      Capability = "dev.ucp.shopping.catalog.lookup"
	CapabilityCart        Capability = "dev.ucp.shopping.cart"
	CapabilityCheckout    Capability = "dev.ucp.shopping.checkout"
	CapabilityOrder       Capability = "dev.ucp.shopping.order"
	CapabilityFulfillment Capability = "dev.ucp.shopping.fulfillment"
	CapabilityDiscount    Capability = "dev.ucp.shopping.discount"
	CapabilityConsent     Capability = "dev.ucp.shopping.buyer_consent"
	CapabilityIdentity    Capability = "dev.ucp.common.identity_linking"
	CapabilityAsk         Capability = "dev.ucp.common.ask"
)

const (
	serviceShopping = "dev.ucp.shopping"
	serviceCommon   = "dev.ucp.common"
)

// spoken says where ucp.dev keeps each capability's page and schema.
var spoken = []struct {
	name                 Capability
	folder, page, schema string
	extends              []Capability
}{
	{CapabilitySearch, "shopping/", "catalog/search", "shopping/catalog_search", nil},
	{CapabilityLookup, "shopping/", "catalog/lookup", "shopping/catalog_lookup", nil},
	{CapabilityCart, "shopping/", "cart", "shopping/cart", nil},
	{CapabilityCheckout, "shopping/", "checkout", "shopping/checkout", nil},
	{CapabilityOrder, "shopping/", "order", "shopping/order", nil},
	{CapabilityFulfillment, "", "fulfillment", "shopping/fulfillment", []Capability{CapabilityCheckout}},
	{CapabilityDiscount, "", "discount", "shopping/discount", []Capability{CapabilityCheckout, CapabilityCart}},
	{CapabilityConsent, "shopping/extensions/", "buyer-consent", "shopping/buyer_consent", []Capability{CapabilityCheckout, CapabilityCart}},
	{CapabilityIdentity, "common/", "identity-linking", "common/identity_linking", nil},
	{CapabilityAsk, "common/", "ask", "common/ask", nil},
}

var versionSyntax = regexp.MustCompile(`^\d{4}-\d{2}-\d{2}$`)

// An edition holds all that differs between UCP's versions.
type edition struct {
	version string
	// keysMember is the profile's member for public keys.
	keysMember string
	// flatPages means that the specification's pages are in no folders.
	flatPages bool
	// cartIDInBody means that a REST update of a cart repeats the cart's ID.
	cartIDInBody bool
	// flatConsent means that consent is one boolean for each purpose.
	flatConsent bool
	// optionalSchemas means that a Company's capability need not name its schema.
	optionalSchemas bool
}

var editions = []*edition{
	{version: "2026-08-25", keysMember: "keys"},
	{version: "2026-04-08", keysMember: "signing_keys", flatPages: true, cartIDInBody: true, flatConsent: true, optionalSchemas: true},
}

func versionsOf(list []*edition) []string {
	versions := make([]string, len(list))
	for i, e := range list {
		versions[i] = e.version
	}
	return versions
}

// platformProfile returns the profile to publish. UCP asks no endpoint of a platform,
// but its PHP SDK refuses a service without one, so each names the client ID.
func (e *edition) platformProfile(clientID string, handlers []PaymentHandler, keys []json.RawMessage) ([]byte, error) {
	type entry struct {
		Version   string       `json:"version"`
		Transport Transport    `json:"transport,omitempty"`
		Endpoint  string       `json:"endpoint,omitempty"`
		Spec      string       `json:"spec"`
		Schema    string       `json:"schema"`
		Extends   []Capability `json:"extends,omitempty"`
	}
	site := "https://ucp.dev/" + e.version

	services := map[string][]entry{}
	for service, folder := range map[string]string{serviceShopping: "/services/shopping/", serviceCommon: "/services/common/"} {
		services[service] = []entry{
			{Version: e.version, Transport: MCP, Endpoint: clientID, Spec: site + "/specification/overview", Schema: site + folder + "mcp.openrpc.json"},
			{Version: e.version, Transport: REST, Endpoint: clientID, Spec: site + "/specification/overview", Schema: site + folder + "rest.openapi.json"},
		}
	}
	capabilities := map[Capability][]entry{}
	for _, c := range spoken {
		if e.flatPages {
			c.folder = ""
		}
		capabilities[c.name] = []entry{{
			Version: e.version, Spec: site + "/specification/" + c.folder + c.page, Schema: site + "/schemas/" + c.schema + ".json", Extends: c.extends,
		}}
	}
	byName := map[string][]PaymentHandler{}
	for _, h := range handlers {
		key := h.Name
		h.Name = ""
		byName[key] = append(byName[key], h)
	}

	profile := map[string]any{"ucp": map[string]any{
		"version": e.version, "services": services, "capabilities": capabilities, "payment_handlers": byName,
	}}
	if len(keys) > 0 {
		profile[e.keysMember] = keys
	}
	return json.MarshalIndent(profile, "", "  ")
}
