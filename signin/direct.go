package signin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/session"
)

// Direct is Direct Sign-In (§4.2) for a program on the User's own computer. It
// receives the result on loopback, so the agent must publish a loopback
// redirect URI, such as http://127.0.0.1/callback. A hosted agent uses
// [Client.StartDirect] instead.
type Direct struct {
	// Open shows url in the User's own browser. It may return at once, or block
	// until its context ends, which is soon after the sign-in does.
	Open func(ctx context.Context, url string) error
	// Listen opens the loopback listener, which is closed when the sign-in ends.
	// It is asked for the redirect URI's port if that names one, and else (or if
	// that fails) for port 0. The default is [net.ListenConfig.Listen].
	Listen func(ctx context.Context, network, address string) (net.Listener, error)
	// Timeout is how long the User has. The default is [Client.DirectLifetime].
	Timeout time.Duration
}

func (d Direct) choices() []singleFlow { return []singleFlow{d} }

func (Direct) kind() Kind { return KindDirect }

func (Direct) offered(company *discovery.Company, scopes []string) error {
	if issuer := company.Issuer; !slices.Contains(issuer.GrantTypes, "authorization_code") || issuer.AuthorizationEndpoint == "" {
		return errors.New("the Company doesn't offer Direct Sign-In")
	}
	return withinGrant(company, "authorization_code", "Direct", scopes)
}

// StartDirect begins a Direct Sign-In that returns to redirectURI, which the
// agent must publish. Send the User's browser to the result's URL at once, and
// pass the query that it comes back with to [Client.FinishDirect].
//
// state comes back in that query. It must be unguessable and used once; ""
// picks one. Record who the User is with it, and check that the returning
// browser is theirs: otherwise a forwarded link hands one person's account to
// another (§10.8).
//
// Without pushed requests, an issuer that wants a resource says so only in that
// query. On [ErrInvalidTarget] from FinishDirect, start again and name one.
func (c *Client) StartDirect(ctx context.Context, redirectURI, state string, req Request) (*Pending, error) {
	state, verifier := cmp.Or(state, rand.Text()), oauth2.GenerateVerifier()
	p, err := c.startDirect(ctx, redirectURI, state, verifier, req)
	if named, ok := req.fallback(c.Company, err); ok {
		return c.startDirect(ctx, redirectURI, state, verifier, named)
	}
	return p, err
}

func (c *Client) startDirect(ctx context.Context, redirectURI, state, verifier string, req Request) (*Pending, error) {
	p, err := c.begin(directOffered(), req)
	if err != nil {
		return nil, err
	}
	if !isPublished(redirectURI, c.Identity.RedirectURIs()) {
		return nil, c.fail(stepSignIn, nil, "the agent does not publish the redirect URI %s (§4.2): add it to the agent's RedirectURIs", plaintext.Quote(redirectURI))
	}
	endpoint, err := guard.ParseHTTPS(c.Company.Issuer.AuthorizationEndpoint)
	if err != nil {
		return nil, c.interrupted("the issuer's authorization endpoint is unusable, so report it to the Company", err)
	}
	p.redirectURI, p.state, p.code = redirectURI, session.NewSecret(state), session.NewSecret(verifier)
	params, err := c.authorizationParams(p)
	if err != nil {
		return nil, err
	}
	if issuer := c.Company.Issuer; issuer.PushedAuthorizationEndpoint != "" || issuer.RequirePushedAuthorization {
		if params, err = c.push(ctx, p, params); err != nil {
			return nil, err
		}
	}
	p.link = session.NewSecret(withParams(endpoint, params))
	p.expires = time.Now().Add(positive(c.DirectLifetime, defaultDirectLifetime))
	return p, nil
}

func (c *Client) authorizationParams(p *Pending) (url.Values, error) {
	config := c.config()
	config.RedirectURL, config.Scopes = p.redirectURI, p.asked.wireScopes()
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(p.code.Reveal())}
	// §4.2 excuses a loopback redirect, but OpenID providers ignore
	// offline_access without it (OpenID Connect Core §11).
	if loopbackURL(p.redirectURI) == nil || p.asked.Offline {
		options = append(options, oauth2.SetAuthURLParam("prompt", "consent"))
	}
	// With no endpoint in config, the URL is a bare query.
	params, err := url.ParseQuery(strings.TrimPrefix(config.AuthCodeURL(p.state.Reveal(), options...), "?"))
	if err != nil {
		return nil, c.interrupted("the authorization request could not be built", err)
	}
	if len(p.asked.Resources) > 0 {
		params["resource"] = p.asked.Resources
	}
	return params, nil
}

// push sends params to the issuer (RFC 9126), and returns those that the browser
// takes in their place.
func (c *Client) push(ctx context.Context, p *Pending, params url.Values) (url.Values, error) {
	x := c.newExchange(ctx, stepSignIn, "§4.2", p.key)
	a, err := x.post(c.Company.Issuer.PushedAuthorizationEndpoint, params)
	switch {
	case err != nil:
		return nil, err
	case !a.succeeded():
		return nil, x.refusal()
	case a.malformed != nil:
		return nil, x.malformed()
	case a.text("request_uri") == "":
		return nil, x.fail("the issuer's answer to the pushed request has no request_uri: report it to the Company")
	}
	return url.Values{"client_id": {p.clientID}, "request_uri": {a.text("request_uri")}}, nil
}

// withParams adds params to endpoint. The query that it has is kept, but no
// name may appear twice (RFC 6749 §3.1).
func withParams(endpoint *url.URL, params url.Values) string {
	var pairs []string
	for pair := range strings.SplitSeq(endpoint.RawQuery, "&") {
		escaped, _, _ := strings.Cut(pair, "=")
		if name, _ := url.QueryUnescape(escaped); pair != "" && !params.Has(name) {
			pairs = append(pairs, pair)
		}
	}
	link := *endpoint
	link.RawQuery = strings.Join(append(pairs, params.Encode()), "&")
	link.Fragment = ""
	return printableURL(&link)
}

// FinishDirect ends a Direct Sign-In with the query of the request that came to
// its redirect URI. If the error matches [ErrMismatch], that request was not
// this sign-in's answer and nothing was sent. Otherwise p is spent.
func (c *Client) FinishDirect(ctx context.Context, p *Pending, callback url.Values) (*Grant, error) {
	if err := c.resume(p, KindDirect); err != nil {
		return nil, err
	}
	x := c.newCompletion(ctx, "§4.2", p)
	x.secrets.add(p.state.Reveal(), p.code.Reveal())
	x.secrets.add(callback["code"]...)
	switch iss := callback["iss"]; {
	case !p.answeredBy(callback):
		return nil, c.fail(stepSignIn, ErrMismatch, "the callback's state is not this sign-in's: ignore that callback")
	case len(iss) != 1:
		return nil, c.fail(stepSignIn, ErrMismatch, "the callback does not name one issuer in iss, as §4.2 requires: report it to the Company")
	case iss[0] != p.issuer:
		return nil, c.fail(stepSignIn, ErrMismatch, "the callback is from the issuer %s, not %q (§4.2): start a new sign-in", plaintext.Quote(x.secrets.filter(iss[0])), p.issuer)
	case callback.Has("error"):
		return nil, c.refused(stepSignIn, 0, callback.Get("error"), callback.Get("error_description"), &x.secrets)
	case len(callback["code"]) != 1 || callback.Get("code") == "":
		return nil, c.fail(stepSignIn, nil, "the callback has neither one code nor an error: start a new sign-in")
	}
	config := c.config()
	config.RedirectURL = p.redirectURI
	issued, err := config.Exchange(through(x.ctx, x), callback.Get("code"), oauth2.VerifierOption(p.code.Reveal()))
	return x.grant(p, issued, err)
}

func (p *Pending) answeredBy(callback url.Values) bool {
	return len(callback["state"]) == 1 && p.state.Equal(session.NewSecret(callback.Get("state")))
}

// isPublished reports whether uri is among published. Only the port of a
// loopback URI may differ (§4.2).
func isPublished(uri string, published []string) bool {
	portless := func(uri string) string {
		u := loopbackURL(uri)
		if u == nil {
			return uri
		}
		u.Host = strings.TrimSuffix(u.Host, ":"+u.Port())
		return u.String()
	}
	return slices.ContainsFunc(published, func(entry string) bool { return portless(entry) == portless(uri) })
}
