package poppy

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/apidoc/descriptions"
	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/guard"
)

// companyBytes is the share of Limits.DocumentCacheBytes for each entry of discovery's
// cache, which takes up to 32 KiB. The rest is for the Sites and the services.
const companyBytes = 40 << 10

// connect sets up all that reaches Companies outside a Session.
func (a *Agent) connect(config Config) (*destination.Sites, error) {
	allowed, err := destination.ParseAllowList(config.Companies)
	if err != nil {
		return nil, fmt.Errorf("in Config.Companies: %w", err)
	}
	network, private, err := config.Network.guarded(a.limits, a.blocks)
	if err != nil {
		return nil, err
	}
	a.network, a.documents = network, a.path.PacedDocumentClient(network, guard.Purpose{Name: "document", Section: "§3"})
	var dialects []discovery.Dialect
	if drafts := hook.Of(a.registry).Drafts; drafts != nil {
		dialects = drafts.Dialects()
	}
	allow := func(domain string) error {
		if len(allowed) > 0 && !allowed.Has(domain) {
			return errors.New("it is not among the Companies that this agent may use")
		}
		return a.refuseBlocked(domain)
	}
	anyPort := config.Network.InsecureAllowAnyAddress
	source := a.documentSource(config.Network, private)
	source.Attach(a.documents)
	sites := &destination.Sites{
		Network: network, Source: source,
		Discovery: &discovery.Cache{MaxEntries: int(a.limits.DocumentCacheBytes / companyBytes), Client: &discovery.Client{
			HTTPClient: source.Attach(a.path.DocumentClient(network, guard.Purpose{Name: "discovery", Section: "§3"})),
			Dialects:   dialects,
			Allow:      allow,
			AllowPort:  func(domain string) bool { return anyPort || allowed.Has(domain) || private[domain] != nil },
			MaxBytes:   a.limits.DocumentBytes, MaxRedirects: a.limits.Redirects, Timeout: a.limits.DocumentTimeout,
		}},
		Descriptions: &descriptions.Cache{
			HTTPClient: source.Attach(a.path.DocumentClient(network, guard.Purpose{Name: "description", Section: "§7"})),
			MaxBytes:   a.limits.DescriptionBytes, Room: a.limits.DescriptionCacheBytes,
		},
	}
	sites.SetRoom(a.limits.DocumentCacheBytes / 8)
	source.OnListing = sites.LoadAhead
	return sites, nil
}

// Discover returns what the Company at domain offers, under the Agent's network
// rules and from its cache. It names the agent, and no User. Its errors are those of
// package discovery.
func (a *Agent) Discover(ctx context.Context, domain string) (*discovery.Company, error) {
	if err := a.admitTyped(ctx, domain); err != nil {
		return nil, err
	}
	company, err := a.sessions.Sites.Discovery.Discover(ctx, domain)
	if err != nil {
		return nil, err
	}
	if err := a.blocks.Refusal(destination.PartyOf(company)); err != nil {
		return nil, err
	}
	return company, nil
}

// DiscoveryClient returns a client with the Agent's network rules, limits and
// protocol versions, and without its cache. Use it for the validator, as by
// [discovery.Client.Check].
func (a *Agent) DiscoveryClient() *discovery.Client {
	client := *a.sessions.Sites.Discovery.Client
	client.HTTPClient, client.Dialects = new(*client.HTTPClient), slices.Clone(client.Dialects)
	return &client
}
