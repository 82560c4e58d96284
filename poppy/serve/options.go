package serve

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/pages"
	"github.com/poppygo/poppy-go/session"
)

// Options configure a [Handler]. Issuer is required, and so is LoginClientID or Pages.IdentifyUser.
type Options struct {
	// Issuer is the URL of the authorization server whose JWT access tokens say which User
	// a caller acts for. Their audience has to be the URL of /mcp. It may be http on loopback.
	Issuer string
	// IssuerClient reaches the issuer. The default is [http.DefaultClient].
	IssuerClient *http.Client
	// UserClaim is the claim whose value is the User's name, in access tokens and ID tokens
	// alike. The default is "sub". Name another if the issuer gives each client its own subjects.
	UserClaim string
	// Operators are the subjects that may use /events/all and /operator/, if their token has the scope
	// poppy:operator. That alone is not enough, since many issuers grant any scope that is asked for.
	Operators []string

	// LoginClientID is the OpenID Connect client at Issuer by which people log in to the
	// pages. Its redirect URI is /login/callback. LoginSecret is empty for a public client.
	LoginClientID string
	LoginSecret   session.Secret
	// Pages restyle the pages. Their IdentifyUser and LoginURL put the application's
	// own login in place of LoginClientID. Their URL is ignored.
	Pages pages.Options
	// Render writes the service's own pages in place of [Templates], as Pages.Render does the others.
	Render func(io.Writer, *http.Request, *Page) error

	// URL is the origin at which callers and browsers reach the Handler. The default is that
	// of the client ID, to which Companies send browsers back. It may be http on loopback.
	URL string
	// Allow are the only domains that a model may name, as in [tools.CompaniesOptions].
	// If there are none, each User is asked before their model first uses a Company.
	Allow []string
	// Rate is how many requests a second an instance takes from one User's tokens, from their
	// browsers, and from one address with neither. Ten times as many can come at once. The
	// default is 10. The address is the request's RemoteAddr, so behind a proxy set that first.
	Rate int
	// Work configures the worker. Its OnEvent can notify, but resume through /mcp: package
	// tools does not know the calls that wait for a first contact, an invitation or a hand-off.
	Work poppy.WorkOptions
}

// chosenClaims are those that a person can change, or that two can share (OpenID Connect Core §5.7).
var chosenClaims = []string{"email", "phone_number", "preferred_username", "name", "nickname", "given_name", "family_name", "upn"}

// checked returns o with its defaults, and its URL as a bare origin.
func (o Options) checked(config poppy.Config) (Options, error) {
	ownLogin := o.Pages.IdentifyUser == nil
	switch {
	case o.Issuer == "":
		return o, errors.New("Options.Issuer is empty: without an issuer's tokens, any caller could act for any User")
	case !isSafeURL(o.Issuer):
		return o, errors.New("the issuer has to be an https URL, or http on loopback")
	case ownLogin == (o.LoginClientID == ""):
		return o, errors.New("set either Options.LoginClientID or Options.Pages.IdentifyUser: only a person's own login can approve, and no token")
	case slices.Contains(chosenClaims, o.UserClaim):
		return o, fmt.Errorf("the claim %s cannot name a User, since one person could take another's", o.UserClaim)
	case slices.Contains(o.Operators, ""):
		return o, errors.New("an operator's subject is empty")
	case o.Rate < 0:
		return o, errors.New("the rate is negative")
	case config.Store == nil:
		return o, poppy.ErrNoStore
	}
	clientID, err := url.Parse(config.ClientID)
	if err != nil || clientID.Host == "" {
		return o, errors.New("Config.ClientID is not a URL")
	}
	o.URL = cmp.Or(strings.TrimSuffix(o.URL, "/"), "https://"+clientID.Host)
	base, err := url.Parse(o.URL)
	if err != nil || !isSafeURL(o.URL) || base.Path != "" || strings.ContainsAny(o.URL, "?#") {
		return o, errors.New("the service's URL has to be an https origin with no path, or http on loopback")
	}
	if ownLogin && !isLoopback(base) && !strings.EqualFold(base.Hostname(), clientID.Hostname()) {
		return o, fmt.Errorf("the service's URL has to be on %s: Companies send browsers back to the client ID's host, which needs the login's cookie", clientID.Hostname())
	}
	o.URL = base.Scheme + "://" + strings.ToLower(base.Host)
	if base.Scheme == "https" {
		o.URL = strings.TrimSuffix(o.URL, ":443") // A browser leaves it out of Origin.
	}
	if o.LoginClientID == o.URL+mcpPath {
		return o, errors.New("the login's client ID is the audience of the access tokens, so one kind of token could pass for the other")
	}
	o.UserClaim, o.Rate = cmp.Or(o.UserClaim, "sub"), cmp.Or(o.Rate, 10)
	return o, nil
}

func isSafeURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && u.User == nil && (u.Scheme == "https" || u.Scheme == "http" && isLoopback(u))
}

func isLoopback(u *url.URL) bool {
	address, err := netip.ParseAddr(u.Hostname())
	return u.Hostname() == "localhost" || err == nil && address.IsLoopback()
}
