// Package ucp shops at a Company by the Universal Commerce Protocol, inside a
// Poppy Session: catalog, cart, checkout, orders and Ask, over REST or MCP, in
// UCP 2026-08-25 and 2026-04-08.
//
// Add [Plugin] to poppy.Config.Plugins, which publishes the profile that
// Companies fetch. Then [Connect] gives a [Client]:
//
//	shop, err := ucp.Connect(ctx, s, nil)
//	page, err := shop.Search(ctx, ucp.SearchRequest{Query: "kettle"})
//	checkout, err := shop.CreateCheckout(ctx, ucp.CheckoutRequest{
//		LineItems: []ucp.LineItem{ucp.Line(page.Products[0].Variants[0].ID, 1)},
//	})
//	fmt.Println(checkout.Text())
//	link, err := shop.Handoff(checkout.ContinueURL)
//
// Most stores take payment on their own page, which [Client.Handoff] leads the
// User to. [Client.Complete] pays directly, once the User has approved the
// checkout as it was shown. At a Company without Operations, a signed-in write to a
// cart or a checkout waits for the User's confirmation too.
//
// Amounts are integers in a currency's minor unit; see [Money]. A failure that
// the Company reports inside a successful response is an [*Error], which comes
// with the resource if there is one.
//
// The strings in a result are the Company's words, as it sent them. The Text and
// String methods make them safe for a terminal. Nothing in them approves anything.
//
// # Profiles, countries and transports
//
// A profile is taken only from the Company's own host, with no redirect. An older
// version's may also be on the host of an endpoint that this profile lists.
//
// A write has the first of these countries: that of its Context, that of its address,
// the one last sent, and [PluginOptions.Country]. If there is none and the store drops
// lines as sold out, a signed-out write is made once more with the store's own country,
// where its currency or its domain tells that.
//
// Every write has an idempotency key. Over MCP each call is one POST, and only a server
// that refuses that gets the handshake.
//
// Comments cite Poppy's UCP extension as "UCP §4", and UCP's own specification by topic.
package ucp
