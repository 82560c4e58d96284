package signin

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/session"
)

const (
	defaultMaxBytes       = 1 << 20
	defaultTimeout        = 10 * time.Second
	defaultDirectLifetime = 15 * time.Minute
)

// A Client talks to one Company's issuer as one agent. It holds no state, so it
// is cheap to make for each use, and safe for concurrent use.
type Client struct {
	// Identity signs the client assertions. Required.
	Identity *session.Identity
	// Company is where to sign in. Required.
	Company *discovery.Company
	// HTTPClient sends the requests. Its redirect policy and cookie jar are never
	// used. The default refuses private addresses.
	HTTPClient *http.Client
	// MaxBytes limits each answer of the issuer. The default is 1 MiB.
	MaxBytes int64
	// Timeout limits each request to the issuer. The default is 10 seconds. One that
	// can complete a sign-in spends a code, so its answer is read for a minute more,
	// and for up to 3 seconds after its context has ended.
	Timeout time.Duration
	// DirectLifetime is how long the User has to finish a Direct Sign-In. The
	// default is 15 minutes.
	DirectLifetime time.Duration
	// DPoPKey, if set, binds the tokens of every sign-in, whatever the Request and
	// the issuer say. It must serve one User ID. By default each sign-in has its own.
	DPoPKey *session.DPoPKey
}

// SignIn signs the User in, and blocks until that has succeeded or failed.
// Given [BestOf], it moves on to the next flow if the Company refuses this
// agent a better one.
func (c *Client) SignIn(ctx context.Context, flow Flow, req Request) (*Grant, error) {
	if err := c.check(stepSignIn); err != nil {
		return nil, err
	}
	flows, err := supported(c.Company, req, []Flow{flow})
	if err != nil {
		return nil, err
	}
	for _, flow := range flows {
		var grant *Grant
		grant, err = flow.run(ctx, c, req)
		if !errors.Is(err, ErrFlowRefused) && !errors.Is(err, errNoLoopback) {
			return grant, err
		}
	}
	return nil, err
}

// check reports what keeps c from talking to an issuer at all.
func (c *Client) check(s step) error {
	switch {
	case c.Identity == nil:
		return errors.New("signin: Client.Identity is nil: make one with session.NewIdentity")
	case c.Company == nil:
		return errors.New("signin: Client.Company is nil: get one with discovery.Discover")
	case c.Company.Issuer == nil:
		return c.fail(s, ErrUnavailable, noIssuer)
	}
	return nil
}

// begin checks that flow can start, and returns the sign-in's first state.
func (c *Client) begin(flow singleFlow, req Request) (*Pending, error) {
	if err := c.check(stepSignIn); err != nil {
		return nil, err
	}
	if _, err := supported(c.Company, req, []Flow{flow}); err != nil {
		return nil, err
	}
	issuer := c.Company.Issuer
	p := &Pending{kind: flow.kind(), issuer: issuer.URL, clientID: c.Identity.ClientID(), key: c.DPoPKey}
	var err error
	if p.asked, err = req.resolve(c.Company); err != nil {
		return nil, err
	}
	// Our proofs are ES256, so an issuer that lists only others would refuse them.
	if p.key == nil && !req.NoDPoP && slices.Contains(issuer.DPoPAlgorithms, "ES256") {
		if p.key, err = session.NewDPoPKey(); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// resume checks that c may finish p. Its codes and verifier must never reach
// another issuer (RFC 9700 §4.4).
func (c *Client) resume(p *Pending, kind Kind) error {
	if err := c.check(stepSignIn); err != nil {
		return err
	}
	switch {
	case p == nil || p.kind != kind:
		return c.fail(stepSignIn, ErrMismatch, "this is not a pending %s sign-in: finish it with the method for its Kind", kind)
	case p.issuer != c.Company.Issuer.URL:
		return c.fail(stepSignIn, ErrMismatch, "it was started with the issuer %q, but the Company's is %q: start a new sign-in", p.issuer, c.Company.Issuer.URL)
	case p.clientID != c.Identity.ClientID():
		return c.fail(stepSignIn, ErrMismatch, "it was started by the agent %q, not %q: start a new sign-in", p.clientID, c.Identity.ClientID())
	case !time.Now().Before(p.expires):
		return c.expired()
	}
	return nil
}

// positive returns value, or fallback if value is zero or negative.
func positive[T ~int | ~int64](value, fallback T) T {
	return cmp.Or(max(value, 0), fallback)
}
