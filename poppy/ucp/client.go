package ucp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/poppy"
)

// Options configure a [Client].
type Options struct {
	// MaxPages bounds the pages that [Client.Products] reads. The default is 100.
	MaxPages int
}

// A Client shops for one User at one Company. It is safe for concurrent use,
// holds nothing that needs closing, and follows the Company's profile as that changes.
//
// It takes only the IDs of carts, checkouts and conversations that this User was
// given at this Company, in any Session; see [Client.Order] for orders. Any other
// fails with [poppy.ErrNotFound], and is not sent (UCP §8).
type Client struct {
	clientHandle
	session  *poppy.Session
	platform *platform
	maxPages int
	// polling marks the watcher's Client. No caller sees what that reads.
	polling bool

	latest atomic.Pointer[agreement]
	// handshakes holds the handshake with each MCP endpoint that insists on one.
	handshakes sync.Map
	lastRPC    atomic.Int64
}

// Offered reports whether a Company's poppy.json lists UCP.
func Offered(company *discovery.Company) bool { return profileURL(company) != "" }

// Connect reads the Company's UCP profile, which all Users share, and agrees on
// a version and capabilities. opts may be nil. The error may match
// [ErrNotOffered], [poppy.ErrNoPlugin], [ErrBadProfile] or [ErrUnsupportedVersion].
func Connect(ctx context.Context, s *poppy.Session, opts *Options) (*Client, error) {
	opts = cmp.Or(opts, &Options{})
	shared := poppy.PluginState[platform](s)
	switch {
	case opts.MaxPages < 0:
		return nil, errors.New("ucp.Options.MaxPages is negative")
	case !Offered(s.Company()):
		return nil, errNotListed(s.Company())
	case shared == nil:
		return nil, problem.Errorf(s.Company().Domain, "cannot use UCP at %s: %w: add Plugins: []poppy.Plugin{ucp.Plugin(nil)} to poppy.Config", s.Company().Domain, poppy.ErrNoPlugin)
	}
	c := &Client{session: s, platform: shared, maxPages: cmp.Or(opts.MaxPages, 100)}
	c.clientHandle = hook.New(clientHook{c})
	if _, err := c.agreement(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Client) agreement(ctx context.Context) (*agreement, error) {
	a, err := c.platform.agree(ctx, c.session)
	if err == nil {
		c.latest.Store(a)
	}
	return a, err
}

func (c *Client) domain() string { return c.session.Company().Domain }

// Version returns the UCP version in use, such as "2026-08-25".
func (c *Client) Version() string { return c.latest.Load().version }

// Transport returns how shopping calls travel, or "" at a Company with only Ask.
func (c *Client) Transport() Transport { return c.latest.Load().services[serviceShopping].transport }

// Has reports whether both sides speak a capability. A call that needs one that
// they don't fails with [ErrNotOffered].
func (c *Client) Has(capability Capability) bool { return c.latest.Load().has(capability) }

// clientHook is the private side of a [Client], for package tools.
type (
	clientHook   struct{ c *Client }
	clientHandle = hook.Handle[clientHook]
)

// Check returns nil if [Client.Has] a capability, and otherwise an error that matches
// [ErrNotOffered] and says why not.
func (h clientHook) Check(capability Capability) error {
	return h.c.need(h.c.latest.Load(), capability)
}

// Scopes returns the scopes that the Company's UCP calls can require. Each is
// asked for when a call first needs it; pass them to [poppy.Session.SignIn] to ask at once.
func (c *Client) Scopes() []string { return slices.Clone(c.latest.Load().scopes) }

// A Handoff is a page where the User goes on by themselves, usually to pay.
// Open it in the User's own browser, never the agent's, and name the Company (UCP §7).
type Handoff struct {
	// URL is HTTPS. It can be on another host than the Company's, and whoever has
	// it can see the checkout.
	URL string `json:"url"`
	// CompanyName is the Company's own word. Company is its verified domain.
	CompanyName string `json:"company_name"`
	Company     string `json:"company"`
}

// String returns a line to show the User.
func (h Handoff) String() string {
	return plaintext.Line(fmt.Sprintf("Continue at %s: %s", plaintext.Company(h.CompanyName, h.Company), h.URL))
}

// Handoff checks the ContinueURL of a cart, a checkout or an error, and names
// the Company beside it. Afterwards, read the checkout again to learn the outcome.
func (c *Client) Handoff(continueURL string) (Handoff, error) {
	company := c.session.Company()
	continueURL = httpsOnly(continueURL)
	if continueURL == "" {
		return Handoff{}, fmt.Errorf("%s gave no HTTPS page to continue at: send the User to its website instead", company.Domain)
	}
	return Handoff{URL: continueURL, CompanyName: plaintext.Line(company.Name), Company: company.Domain}, nil
}

// httpsOnly returns a URL that is fit to show and to open, or "".
func httpsOnly(raw string) string {
	if _, err := guard.ParseHTTPS(raw); err != nil || plaintext.Line(raw) != raw {
		return ""
	}
	return raw
}
