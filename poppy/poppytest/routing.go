package poppytest

import (
	"maps"
	"net/http"
	"net/url"
	"strings"
)

// A place decides what a request must and must not carry (§5.2).
type place int

const (
	placeDocument  place = iota // no credentials at all
	placeBrowser                // no credentials at all; spared by faults that are not aimed at it
	placeOAuth                  // a client assertion, which the route verifies; no Session header or token
	placePage                   // perhaps the Session headers; never a token
	placeService                // the Session headers; perhaps a token
	placeTokenless              // the Session headers; never a token
	placeUnchecked              // the route calls exchange.admit itself, if it wants to
)

// A route is one endpoint of an offering.
type route struct {
	method string // "" is any
	url    string // absolute; the path is an http.ServeMux pattern
	place  place
	// resource is the one whose tokens a service takes; "" is the default token.
	resource string
	// refuse, if set, writes a refusal in the channel's own form.
	refuse func(*exchange, *refusal)
	serve  func(*exchange)
}

// ServeHTTP is called by the mux, which has by then set the path's values.
func (rt *route) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	x := exchangeOf(r)
	x.r = r
	if x.admit() {
		rt.serve(x)
	}
}

func (rt *route) pattern() (pattern, host string) {
	host, path, _ := strings.Cut(strings.TrimPrefix(rt.url, "https://"), "/")
	host = hostname(host)
	return strings.TrimSpace(rt.method + " " + host + "/" + path), host
}

// A routing is an unchanging table of all that a Company serves.
type routing struct {
	offered, raw *http.ServeMux
	hosts        map[string]bool
	// extensions are those of poppy.json, as "name;version".
	extensions map[string]bool
}

// A match is what serves a request: a caller's raw handler, an offering's
// route, or the first in place of the second.
type match struct {
	table *routing
	route *route
	raw   bool
}

func (m match) found() bool { return m.raw || m.route != nil }

// rawHandler marks a caller's handler, to tell it from the mux's own redirects and errors.
type rawHandler struct{ http.Handler }

func (t *routing) match(r *http.Request) match {
	m := match{table: t}
	if !t.hosts[hostname(r.Host)] {
		return m
	}
	h, _ := t.offered.Handler(r)
	m.route, _ = h.(*route)
	h, _ = t.raw.Handler(r)
	_, m.raw = h.(rawHandler)
	return m
}

// publish rebuilds what follows from the options and the caller's routes.
func (c *Company) publish() {
	c.publishing.Lock()
	defer c.publishing.Unlock()
	o := c.options()
	table := &routing{offered: http.NewServeMux(), raw: http.NewServeMux(), hosts: map[string]bool{}, extensions: map[string]bool{}}
	for _, version := range o.versions() {
		maps.Copy(table.extensions, c.document(o, version).extensions())
	}
	routes := map[string]*route{} // a later offering's route replaces an earlier one's
	for _, offered := range c.offerings {
		if offered.routes == nil {
			continue
		}
		for _, rt := range offered.routes(o) {
			pattern, host := rt.pattern()
			routes[pattern], table.hosts[host] = rt, true
		}
	}
	for pattern, rt := range routes {
		table.offered.Handle(pattern, rt)
	}

	c.mu.Lock()
	raw := maps.Clone(c.rawRoutes)
	c.mu.Unlock()
	for pattern, h := range raw {
		table.raw.Handle(pattern, rawHandler{h})
		if host, _, _ := strings.Cut(pattern[strings.LastIndex(pattern, " ")+1:], "/"); host != "" {
			table.hosts[host] = true
		}
	}
	c.routing.Store(table)
}

// Handle serves an [http.ServeMux] pattern with h, ahead of all that the Company
// serves itself: "GET shop.example/.well-known/poppy.json" replaces that
// document. A pattern without a host applies to all the Company's hosts. A nil
// h removes the pattern.
//
// Requests are logged and faults apply. Where h replaces a document or an OAuth
// endpoint, a token or Session header is still a violation. Nothing else is
// checked unless h calls [Verify].
func (c *Company) Handle(pattern string, h http.Handler) {
	pattern = strings.Replace(pattern, "https://", "", 1)
	c.mu.Lock()
	if h == nil {
		delete(c.rawRoutes, pattern)
	} else {
		c.rawRoutes[pattern] = h
	}
	c.mu.Unlock()
	c.publish()
}

// wellKnown returns where the metadata of a URL lives: the well-known segment
// goes before the path (RFC 8414 §3.1, RFC 9728 §3.1).
func wellKnown(name, of string) string {
	u, _ := url.Parse(of)
	return "https://" + u.Host + "/.well-known/" + name + strings.TrimSuffix(u.EscapedPath(), "/")
}
