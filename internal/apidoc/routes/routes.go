// Package routes decides whether a request is for an operation of a listed
// API, and so may carry a User's Session and token. Sharing a host with the
// API is not enough (§5.2).
package routes

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/poppygo/poppy-go/internal/apidoc"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// A Table holds the routes of one description. It is safe for concurrent use.
type Table struct {
	// Servers are the default URLs of the lists of servers, in the order written.
	Servers []string

	hosts map[string]*node // by authority: the servers' paths, on which routes are mounted
	// writes are by operationId.
	writes map[string]Effect
}

// A mount puts the paths that share a list of servers below one of them.
type mount struct {
	server string
	paths  *node
}

// Parse reads the servers, paths and methods of an OpenAPI description that
// was fetched from location. An operation with no HTTPS server has no route.
func Parse(description []byte, location *url.URL) (*Table, error) {
	doc, err := apidoc.Parse(description, location)
	if err != nil {
		return nil, err
	}
	endpoints, err := doc.Endpoints()
	if err != nil {
		return nil, err
	}
	t := &Table{hosts: map[string]*node{}, writes: map[string]Effect{}}
	// Lists that are equal share a tree, even if each operation has its own copy.
	byList, byURLs := map[*apidoc.ServerList]*node{}, map[string]*node{}
	effects := map[*apidoc.Node]Effect{} // Many operations can share one long list.
	answerHeaders := doc.AnswerHeaders(endpoints)
	for _, e := range endpoints {
		if e.Err != nil {
			continue
		}
		paths := byList[e.Servers]
		if paths == nil {
			var urls strings.Builder
			for _, s := range e.Servers.Servers {
				urls.WriteString(s.URL + " ")
			}
			paths = byURLs[urls.String()]
			if paths == nil {
				paths = t.mount(e.Servers.Servers)
				t.Servers = append(t.Servers, e.Servers.Servers[0].URL)
			}
			byList[e.Servers], byURLs[urls.String()] = paths, paths
		}
		for _, segment := range e.Segments {
			paths = paths.child(segment)
		}
		requirements := doc.Requirements(&e)
		if _, read := effects[requirements]; !read {
			effects[requirements] = effectOf(requirements)
		}
		effect := effects[requirements]
		effect.Consequential, effect.AnswerHeaders = e.Consequential().True(), answerHeaders
		if e.Method != http.MethodGet || effect.Consequential { // No other is ever confirmed.
			summary := cmp.Or(e.Operation.Get("summary").Text(), e.Operation.Get("description").Text())
			effect.Summary = strings.Clone(plaintext.Shorten(summary, maxSummary))
		}
		paths.add(e.Method, effect)
		if e.Method == http.MethodGet {
			paths.add(http.MethodHead, effect)
		} else if id := e.Operation.Get("operationId").Text(); id != "" {
			t.writes[strings.Clone(foldName(id))] = effect
		}
	}
	return t, nil
}

var separators = strings.NewReplacer("_", "", "-", "")

func foldName(name string) string { return strings.ToLower(separators.Replace(name)) }

// WriteScopes returns the scopes that the write with that operationId cannot do without.
// "cancel_order" finds "cancelOrder".
func (t *Table) WriteScopes(id string) []string {
	if effect := t.writes[foldName(id)]; effect.Required {
		return effect.Scopes
	}
	return nil
}

// mount returns a new tree of paths that hangs below each of the servers.
func (t *Table) mount(servers []apidoc.Server) *node {
	paths := &node{}
	for _, s := range servers {
		n := entry(&t.hosts, s.Authority)
		for _, segment := range strings.Split(s.Path, "/")[1:] {
			decoded, _ := url.PathUnescape(segment) // net/url escaped it
			n = entry(&n.literals, decoded)
		}
		if len(n.mounts) == 0 || n.mounts[len(n.mounts)-1].paths != paths {
			n.mounts = append(n.mounts, mount{server: s.URL, paths: paths})
		}
	}
	return paths
}

// A Route is the operation that a request is for.
type Route struct {
	// Server is the "servers" URL that it is listed under (§4.5).
	Server string
	Effect
}

// Match reports whether the description lists the request. HEAD is listed wherever
// GET is. Of several routes that fit, the one with the longest literal start wins.
func (t *Table) Match(method string, u *url.URL) (route Route, ok bool) {
	// Lower-casing could turn a look-alike letter into the real one.
	if u.Scheme != "https" || !apidoc.IsASCII(u.Host) || !Plain(u) {
		return Route{}, false
	}
	method = cmp.Or(method, http.MethodGet)
	best := noMatch
	n, rest := t.hosts[guard.Authority(u)], pathOf(u)
	for depth := 0; n != nil && !rest.done(); depth++ {
		for _, m := range n.mounts {
			switch literal, effect := m.paths.match(rest, method); {
			case literal == noMatch:
			case depth+literal > best:
				route, best = Route{m.server, effect}, depth+literal
			case depth+literal == best:
				route.Effect = route.or(effect)
			}
		}
		var segment string
		segment, rest = rest.next()
		n = n.literals[segment]
	}
	return route, best != noMatch
}
