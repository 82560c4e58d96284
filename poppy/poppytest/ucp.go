package poppytest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"
)

// BadUCPRequest means that a call breaks UCP or Poppy's UCP extension, or that
// the agent's platform profile does.
const BadUCPRequest Rule = "bad UCP request"

// UCPOptions describe a Company's UCP store, which sells the shop's products and
// gift matches that are out of stock. It takes the discount code "TEA10", and
// through the payment handler "kettle_pay" any token but "declined".
//
// An order counts as the action "complete_checkout" in [Company.TimesPerformed].
type UCPOptions struct {
	// On offers UCP, with the profile at /.well-known/ucp, REST below /ucp/v1 and
	// MCP at /api/ucp/mcp.
	On bool
	// Versions are UCP's, the profile's own first. The default is "2026-08-25" and
	// "2026-04-08". Any other date is served by the rules of the first of those.
	Versions []string
	// NoREST and NoMCP each leave out a transport.
	NoREST, NoMCP bool
	// NoAsk leaves out Ask and the conversation entry for it.
	NoAsk bool
	// NoIdentityLinking lets anyone read the orders that they placed. Otherwise
	// that takes the scope "dev.ucp.shopping.order:read".
	NoIdentityLinking bool
	// HandoffOnly takes payment on the store's own page alone. A POST to a
	// checkout's continue_url pays, as the User would.
	HandoffOnly bool
	// CompletionTime is how long a completion stays in progress.
	CompletionTime time.Duration

	// Hosted makes it a store on a large platform. Its endpoint, its older profiles
	// and its payment page are on the platform's host, and its IDs hold that page's
	// key. It also sells shoes, in sizes and colours: a search for them answers with
	// 350 KB, and a product with only the selected variant. It gives its errors as
	// strings, and grants some consent by default.
	Hosted bool
	// NeedsCountry drops the lines of a cart or a checkout as sold out, unless its
	// context has a country.
	NeedsCountry bool
	// RefuseCheckout turns down every call about a checkout as unauthenticated.
	RefuseCheckout bool

	// TextResults puts every second MCP result only in its text content.
	TextResults bool
	// EventStreams answers MCP calls with an event stream.
	EventStreams bool
	// RefuseInside200 gives MCP's refusals about the Session the status 200.
	RefuseInside200 bool

	// EditProfile changes a profile before it is served.
	EditProfile func(profile map[string]any)
	// EditAnswer changes the payload that answers an operation, such as "get_cart".
	EditAnswer func(operation string, answer map[string]any)
	// OnCall is called, possibly at the same time, with each call that was answered.
	OnCall func(UCPCall)
}

// A UCPCall is one operation at the store, whichever transport carried it.
type UCPCall struct {
	// Operation is UCP's name, such as "create_cart". Transport is "rest" or "mcp".
	Operation, Transport, Version string
	// ID is that of the resource, and IdempotencyKey the request's. Either may be empty.
	ID, IdempotencyKey string
	// Request is the payload, or nil if there was none. Answer is the store's.
	Request, Answer json.RawMessage
}

// ShopifyLike returns the options of a store like those that Shopify hosts: Poppy
// 0.4 with a "ucp" conversation entry, no APIs and no browser join; an issuer with
// a path on the platform's host; UCP over MCP only, as [UCPOptions.Hosted]
// describes; and payment by hand-off.
func ShopifyLike() *Options {
	return &Options{
		Version: "0.4", NoAPI: true, NoOperations: true,
		Issuer:  IssuerOptions{URL: "https://platform.example/authentication/71042", NoMediated: true, DPoP: DPoPOff},
		Website: WebsiteOptions{NoJoin: true},
		Tasks:   TasksOptions{Off: true}, MCP: MCPOptions{Off: true}, Conversations: ConversationOptions{Off: true},
		UCP: UCPOptions{On: true, NoREST: true, HandoffOnly: true, Hosted: true},
	}
}

const (
	ucpShopping = "dev.ucp.shopping"
	ucpCommon   = "dev.ucp.common"

	ucpSearch      = ucpShopping + ".catalog.search"
	ucpLookup      = ucpShopping + ".catalog.lookup"
	ucpCart        = ucpShopping + ".cart"
	ucpCheckout    = ucpShopping + ".checkout"
	ucpOrder       = ucpShopping + ".order"
	ucpFulfillment = ucpShopping + ".fulfillment"
	ucpDiscount    = ucpShopping + ".discount"
	ucpConsent     = ucpShopping + ".buyer_consent"
	ucpIdentity    = ucpCommon + ".identity_linking"
	ucpAsk         = ucpCommon + ".ask"

	ucpOrderScope = ucpOrder + ":read"
	ucpHandlerID  = "kettle_pay"

	ucpProfilePath = "/.well-known/ucp"
	ucpRESTPath    = "/ucp/v1"
	ucpMCPPath     = "/api/ucp/mcp"

	// ucpApril differs in the name of a profile's keys, and in a cart's update.
	ucpApril = "2026-04-08"
)

// ucpObject is a JSON object on UCP's wire.
type ucpObject = map[string]any

// A ucpStore is the state of a Company's UCP offering.
type ucpStore struct {
	mu         sync.Mutex
	platforms  map[string]*ucpPlatform // by URL
	baskets    map[string]*ucpBasket   // carts and checkouts, by ID
	orders     map[string]*ucpBasket
	chats      map[string]*ucpChat
	replays    map[string]*ucpReplay // by platform and idempotency key
	mcpResults int
	sweptAt    time.Time
}

// ucpKept is how long the store remembers anything.
const ucpKept = 48 * time.Hour

// sweep keeps memory flat in a long run. The caller holds s.mu.
func (s *ucpStore) sweep(now time.Time) {
	if now.Sub(s.sweptAt) < time.Minute {
		return
	}
	s.sweptAt = now
	basket := func(b *ucpBasket) time.Time { return b.expires.Add(ucpKept) }
	dropExpired(s.baskets, now, basket)
	dropExpired(s.orders, now, basket)
	dropExpired(s.chats, now, func(c *ucpChat) time.Time { return c.expires })
	dropExpired(s.replays, now, func(r *ucpReplay) time.Time { return r.expires })
}

func offerUCP(*Company) *offering {
	store := &ucpStore{
		platforms: map[string]*ucpPlatform{}, baskets: map[string]*ucpBasket{}, orders: map[string]*ucpBasket{},
		chats: map[string]*ucpChat{}, replays: map[string]*ucpReplay{},
	}
	return &offering{
		routes: store.routes,
		describe: func(o *Options, d document) {
			if !o.UCP.On {
				return
			}
			d.addExtension("ucp", "1")
			if !o.UCP.NoAsk {
				appendTo(d.section("agent"), "protocols", ucpObject{
					"type": "ucp", "endpoint": o.origin() + ucpProfilePath, "description": "Answers questions about products and policies.",
				})
			}
		},
		scopes: func(o *Options) map[string]scope {
			if !o.linksIdentities() {
				return nil
			}
			return map[string]scope{ucpOrderScope: {description: "See your orders", changes: "none", personalData: true}}
		},
	}
}

func (s *ucpStore) routes(o *Options) []*route {
	if !o.UCP.On {
		return nil
	}
	routes := []*route{{url: o.ucpPaymentPages() + "{id}", place: placeBrowser, serve: s.serveContinue}}
	for i, version := range o.UCP.versions() {
		location := o.origin() + ucpProfilePath
		if i > 0 {
			location = o.ucpOrigin() + ucpProfilePath + "/" + version
		}
		routes = append(routes, documentRoute(location, func(o *Options) any { return ucpProfile(o, version) }))
	}
	if !o.UCP.NoMCP {
		routes = append(routes, &route{method: http.MethodPost, url: o.ucpOrigin() + ucpMCPPath, place: placeUnchecked, refuse: refuseUCPOverMCP, serve: s.serveMCP})
	}
	if !o.UCP.NoREST {
		for _, op := range ucpOperations() {
			routes = append(routes, &route{
				method: op.method, url: o.ucpOrigin() + ucpRESTPath + op.path, place: placeUnchecked, refuse: refuseUCPOverREST,
				serve: func(x *exchange) { s.serveREST(x, op) },
			})
		}
	}
	return routes
}

func (o *UCPOptions) versions() []string {
	if len(o.Versions) == 0 {
		return []string{"2026-08-25", ucpApril}
	}
	return o.Versions
}

func (o *Options) linksIdentities() bool { return o.UCP.On && !o.UCP.NoIdentityLinking && !o.NoIssuer }

// ucpCapabilities returns the store's capabilities, each with those that it extends.
func ucpCapabilities(o *Options, version string) map[string][]string {
	all := map[string][]string{
		ucpSearch: nil, ucpLookup: nil, ucpCart: nil, ucpCheckout: nil, ucpOrder: nil,
		ucpFulfillment: {ucpCheckout}, ucpDiscount: {ucpCheckout, ucpCart},
	}
	if o.linksIdentities() {
		all[ucpIdentity] = nil
	}
	if !o.UCP.NoAsk {
		all[ucpAsk] = nil
	}
	if o.UCP.Hosted && version != ucpApril {
		all[ucpConsent] = []string{ucpCart, ucpCheckout}
	}
	return all
}

func ucpProfile(o *Options, version string) ucpObject {
	site := "https://ucp.dev/" + version
	services := ucpObject{}
	for _, service := range []string{ucpShopping, ucpCommon} {
		add := func(transport, path, schema string) {
			appendTo(services, service, ucpObject{
				"version": version, "transport": transport, "endpoint": o.ucpOrigin() + path, "spec": site + "/specification/overview",
				"schema": fmt.Sprintf("%s/services/%s/%s", site, strings.TrimPrefix(service, "dev.ucp."), schema),
			})
		}
		if !o.UCP.NoREST {
			add("rest", ucpRESTPath, "rest.openapi.json")
		}
		if !o.UCP.NoMCP {
			add("mcp", ucpMCPPath, "mcp.openrpc.json")
		}
	}
	capabilities := ucpObject{}
	for name, extends := range ucpCapabilities(o, version) {
		folder, file, _ := strings.Cut(strings.TrimPrefix(name, "dev.ucp."), ".")
		entry := ucpObject{"version": version, "schema": fmt.Sprintf("%s/schemas/%s/%s.json", site, folder, strings.ReplaceAll(file, ".", "_"))}
		switch {
		case len(extends) == 1:
			entry["extends"] = extends[0]
		case len(extends) > 1:
			entry["extends"] = extends
		case name == ucpIdentity:
			entry["config"] = ucpObject{"scopes": ucpObject{ucpOrderScope: ucpObject{}}}
		}
		appendTo(capabilities, name, entry)
	}

	ucp := ucpObject{"version": version, "services": services, "capabilities": capabilities, "payment_handlers": ucpHandlers(version)}
	if versions := o.UCP.versions(); version == versions[0] && len(versions) > 1 {
		others := ucpObject{}
		for _, other := range versions[1:] {
			others[other] = o.ucpOrigin() + ucpProfilePath + "/" + other
		}
		ucp["supported_versions"] = others
	}
	profile := ucpObject{"ucp": ucp}
	if o.UCP.EditProfile != nil {
		o.UCP.EditProfile(profile)
	}
	return profile
}

func ucpHandlers(version string) ucpObject {
	return ucpObject{"example.kettle.pay": []any{ucpObject{"id": ucpHandlerID, "version": version, "config": ucpObject{"merchant": "kettle-shop"}}}}
}
