package poppytest

import (
	"maps"
	"net/http"
	"slices"
	"time"
)

// WebsiteOptions describe a Company's website. It has these pages:
//
//	/                   the products, and a search form (GET /search)
//	/products/{sku}     a form that adds to the cart, and one that buys (an operation)
//	/cart               the Session's cart, which the API shares
//	/orders             the account's orders, each open one with a form that cancels it (an operation)
//	/newsletter         a form that subscribes (an operation that needs no account)
//	/warranty           a form marked for the User, performed as "signWarranty"
//	/login              a form with a password, which no agent may send
//
// Only a joined browser meets operations. For any other caller, a form acts at once.
type WebsiteOptions struct {
	// Off leaves the website out of poppy.json, and serves only a bare home page.
	Off bool
	// Disabled sets web.disabled. The pages can still be fetched, but there is no
	// browser join.
	Disabled bool
	// NoJoin lists the website without browser join, and so without website
	// operations and Browser Control.
	NoJoin bool
	// Unscoped sets web.unscoped: a signed-in browser needs no other scope.
	Unscoped bool
	// Booking serves a barber's pages in place of the shop's: / has prices, /terms.pdf is
	// a PDF, and /book has a form that is performed as "book" and leads to /booked. As on
	// most sites, the form's token belongs to a cookie, and it acts at once.
	Booking bool
}

func (o WebsiteOptions) joins() bool { return !o.Off && !o.Disabled && !o.NoJoin }

// The rules that an agent can break on the website.
const (
	// BadJoin: a join's code is not from this browser's step 1, or its steps are out of order (§6).
	BadJoin Rule = "bad browser join"
	// UserStepTaken: the agent took a step that is the User's (Browser Control §5).
	UserStepTaken Rule = "User's step taken"
)

const (
	joinPath              = "/poppy/browser-session"
	websiteOperationsPath = "/poppy/operations"
	browserSignIn         = "poppy:browser-sign-in"
)

// A website is guarded by Company.mu.
type website struct {
	joins      map[string]*join             // by code
	browsers   map[string]*Caller           // by the Session's cookie
	operations map[string]*websiteOperation // by reference
	recorded   []*websiteOperation          // with an unused approval, oldest first
	bookings   map[string]string            // the visitor, by slot
	sweptAt    time.Time
}

func (w *website) sweep(now time.Time) {
	if now.Sub(w.sweptAt) < 30*time.Second {
		return
	}
	w.sweptAt = now
	dropExpired(w.joins, now, func(j *join) time.Time { return j.expires })
	dropExpired(w.browsers, now, func(c *Caller) time.Time { return c.session.lastUsed.Add(sessionIdleTime) })
	maps.DeleteFunc(w.operations, func(_ string, op *websiteOperation) bool { return op.forgotten(now) })
	w.recorded = slices.DeleteFunc(w.recorded, func(op *websiteOperation) bool { return now.After(op.approved.ExpiresAt) })
}

// WebsiteURL returns the URL of a path of the website, such as "/orders".
func (c *Company) WebsiteURL(path string) string { return c.options().origin() + path }

func offerWebsite(*Company) *offering {
	w := &website{joins: map[string]*join{}, browsers: map[string]*Caller{}, operations: map[string]*websiteOperation{}, bookings: map[string]string{}}
	return &offering{state: w, describe: describeWebsite, routes: w.routes, scopes: func(o *Options) map[string]scope {
		switch {
		case !o.Website.joins() || !o.anyEdition(func(e edition) bool { return !e.draft }):
			return nil
		case o.Website.Unscoped:
			return map[string]scope{browserSignIn: {"Browse the website, and see and do anything that your account can there", "irreversible", true}}
		}
		return map[string]scope{browserSignIn: {description: "Use the website with the access above", changes: "none"}}
	}}
}

func describeWebsite(o *Options, d document) {
	if o.Website.Off {
		return
	}
	web := d.section("web")
	if o.Website.Disabled {
		web["disabled"] = true
	}
	if !o.Website.joins() {
		return
	}
	web["browser_session_endpoint"] = o.origin() + joinPath
	if o.Website.Unscoped {
		web["unscoped"] = true
	}
	d.addExtension("browser-control", "1")
	if !o.NoOperations {
		d.addExtension("operations", "3")["endpoint"] = o.origin() + websiteOperationsPath
	}
}

func (w *website) routes(o *Options) []*route {
	if o.Website.Off {
		return nil
	}
	page := func(method, path string, serve func(*visit)) *route {
		return &route{method: method, url: o.origin() + path, place: placePage, serve: func(x *exchange) {
			if v := w.visit(x); method == http.MethodGet || v.checkForm() {
				serve(v)
			}
		}}
	}
	routes := []*route{
		page(http.MethodGet, "/{$}", (*visit).products),
		page(http.MethodGet, "/search", (*visit).products),
		page(http.MethodGet, "/products/{sku}", (*visit).product),
		page(http.MethodGet, "/cart", (*visit).cart),
		page(http.MethodPost, "/cart", acting("addToCart", "/cart")),
		page(http.MethodPost, "/buy", acting("purchase", "/orders")),
		page(http.MethodGet, "/orders", (*visit).orders),
		page(http.MethodPost, "/orders/{order_id}/cancel", acting("cancelOrder", "/orders")),
		page(http.MethodGet, "/newsletter", func(v *visit) { v.show(http.StatusOK, "newsletter", "Newsletter", v.r.URL.Query().Has("done")) }),
		page(http.MethodPost, "/newsletter", acting("subscribe", "/newsletter?done")),
		page(http.MethodGet, "/warranty", func(v *visit) { v.show(http.StatusOK, "warranty", "Warranty", nil) }),
		page(http.MethodPost, "/warranty", (*visit).signWarranty),
		page(http.MethodGet, "/login", func(v *visit) { v.show(http.StatusOK, "login", "Log in", nil) }),
		page(http.MethodPost, "/login", (*visit).logIn),
	}
	if o.Website.Booking {
		routes = w.bookingRoutes(o)
	}
	if o.Website.joins() {
		routes = append(routes,
			&route{method: http.MethodGet, url: o.origin() + joinPath, place: placeBrowser, serve: w.offerCode},
			&route{method: http.MethodPost, url: o.origin() + joinPath + "/authorize", place: placeService, serve: w.authorizeCode},
			&route{method: http.MethodPost, url: o.origin() + joinPath, place: placeBrowser, serve: w.redeemCode},
			&route{method: http.MethodPost, url: o.origin() + websiteOperationsPath, place: placeService, serve: w.serveOperation},
		)
	}
	return routes
}
