package destination

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/apidoc/descriptions"
	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/internal/wire/copies"
	"github.com/poppygo/poppy-go/internal/wire/footprint"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/operations"
)

// Sites makes the Site of each Company once, for all its Users.
type Sites struct {
	Network      *guard.Network
	Discovery    *discovery.Cache
	Descriptions *descriptions.Cache

	// Source is attached to the clients of both caches.
	Source *copies.Source

	made cache.Shared[string, *Site]
}

// SetRoom bounds the memory of the Sites that are kept for later Sessions, their Companies included.
func (s *Sites) SetRoom(bytes int64) { s.made.MaxWeight = bytes }

// maxAhead is how many documents of each kind are loaded before a request needs them.
const maxAhead = 4

// LoadAhead gets ready, side by side, those of the listed documents that have been used before.
func (s *Sites) LoadAhead(ctx context.Context, listing copies.Listing) {
	// A request that needs a document gets its error.
	for _, url := range listing.Descriptions[:min(len(listing.Descriptions), maxAhead)] {
		s.Source.Ahead(ctx, func(ctx context.Context) { _, _ = s.Descriptions.Get(ctx, listing.Company, url) })
	}
	for _, url := range listing.Services[:min(len(listing.Services), maxAhead)] {
		s.Source.Ahead(ctx, func(ctx context.Context) {
			_, _ = s.Discovery.Resource(ctx, &discovery.Company{Domain: listing.Company}, url)
		})
	}
}

// A Site is a Company with the destinations that its poppy.json lists.
type Site struct {
	Company *discovery.Company
	// Transport sends one request, unsigned, under the Company's network rules.
	Transport http.RoundTripper

	sites        *Sites
	endpoints    []*Listed
	documents    []*Listed
	descriptions []string
	services     usedServices

	// waits is the time that requests have spent on descriptions in this period.
	waits struct {
		sync.Mutex
		periodEnd, counted time.Time
		spent              time.Duration
	}
}

// Of returns the Site of company.
func (s *Sites) Of(ctx context.Context, company *discovery.Company) (*Site, error) {
	if site, ok := s.made.Fresh(company.Domain); ok {
		if site.Company == company {
			return site, nil
		}
		s.made.Invalidate(company.Domain)
	}
	site, err := s.made.Get(ctx, company.Domain, func(context.Context, *cache.Entry[*Site]) (cache.Entry[*Site], error) {
		site := s.build(company)
		return cache.Entry[*Site]{Value: site, Expires: time.Now().Add(24 * time.Hour), Weight: site.weight()}, nil
	})
	if err == nil && site.Company != company {
		site = s.build(company) // Another caller holds another copy of the document.
	}
	return site, err
}

// weight counts the Company too, which discovery may have dropped.
func (s *Site) weight() int64 {
	company := *s.Company
	company.Dialect = nil
	return 1<<10 + footprint.Of(&company, s.endpoints, s.documents, s.descriptions)
}

var conversationRoutes = regexp.MustCompile(`^/[A-Za-z0-9_-]+/(messages|events|close|handoff|handoff/cancel)$`)

func (s *Sites) build(company *discovery.Company) *Site {
	site := &Site{Company: company, Transport: s.Network.ForParty(PartyOf(company)), sites: s}
	endpoint := func(rawURL, name, section string, d Destination, below *regexp.Regexp) {
		d.Kind, d.Listing, d.Purpose = Endpoint, rawURL, guard.Purpose{Name: name, Section: section}
		if listed, err := List(rawURL, d, below); err == nil {
			site.endpoints = append(site.endpoints, listed)
		}
	}

	endpoint(company.TasksEndpoint, "tasks", "§9", Destination{NoToken: true}, nil)
	for _, api := range company.APIs {
		switch api.Type {
		case discovery.TypeOpenAPI:
			site.descriptions = append(site.descriptions, api.URL)
		case discovery.TypeMCP:
			endpoint(api.URL, "mcp", "§7", Destination{Resource: api.URL}, nil)
		}
	}
	for _, protocol := range company.Protocols {
		if protocol.Type == discovery.TypePoppy {
			endpoint(protocol.Endpoint, "conversation", "§8", Destination{Service: protocol.Endpoint}, conversationRoutes)
		}
	}
	if company.Web != nil {
		if join, err := guard.ParseHTTPS(company.Web.BrowserSessionEndpoint); err == nil {
			endpoint(join.JoinPath("authorize").String(), "browser join", "§6", Destination{NoAction: true}, nil)
		}
	}
	if entry, ok := company.Extension(operations.Extension()); ok {
		var fields struct {
			Endpoint string `json:"endpoint"`
		}
		if strictjson.Unmarshal(entry.Fields, &fields) == nil {
			endpoint(fields.Endpoint, "website operation", "Operations §4", Destination{}, nil)
		}
	}

	documents := slices.Concat(company.Documents, site.descriptions, []string{company.LogoURI})
	if issuer := company.Issuer; issuer != nil {
		documents = append(documents, issuer.AuthorizationEndpoint, issuer.TokenEndpoint, issuer.RevocationEndpoint,
			issuer.DeviceAuthorizationEndpoint, issuer.PushedAuthorizationEndpoint)
	}
	for _, rawURL := range documents {
		if listed, err := List(rawURL, public, nil); err == nil {
			site.documents = append(site.documents, listed)
		}
	}
	return site
}

// isDocument reports whether u is a discovery document, an API description or
// an OAuth endpoint, none of which gets a Session header.
func (s *Site) isDocument(host string, u *url.URL) bool {
	return slices.ContainsFunc(s.documents, func(d *Listed) bool { return d.matches(host, u) })
}

// A Listed is one URL that a Company has named, with what requests to it carry.
type Listed struct {
	Destination
	host, path string
	query      url.Values
	below      *regexp.Regexp
}

// List describes the endpoint at rawURL. If below is not nil, the endpoint also
// has each longer path whose remainder, from its slash on, below matches.
func List(rawURL string, d Destination, below *regexp.Regexp) (*Listed, error) {
	u, err := guard.ParseHTTPS(rawURL)
	if err != nil {
		return nil, err
	}
	return &Listed{Destination: d, host: guard.Authority(u), path: escapedPath(u), query: u.Query(), below: below}, nil
}

func (l *Listed) matches(host string, u *url.URL) bool {
	if host != l.host {
		return false
	}
	if path := escapedPath(u); path != l.path {
		rest, ok := strings.CutPrefix(path, strings.TrimSuffix(l.path, "/"))
		if !ok || l.below == nil || !strings.HasPrefix(rest, "/") || !l.below.MatchString(rest) {
			return false
		}
	}
	// On a provider's host, the query may be all that tells one Company from another.
	for name, values := range l.query {
		if !slices.Equal(u.Query()[name], values) {
			return false
		}
	}
	return true
}

func escapedPath(u *url.URL) string { return cmp.Or(u.EscapedPath(), "/") }
