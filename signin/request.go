package signin

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// offlineAccess asks for a refresh token. It is no access to the account.
const offlineAccess = "offline_access"

// A Request says what a sign-in asks for.
type Request struct {
	// Scopes is the access wanted; at least one is required. To add to an earlier
	// sign-in, name the scopes already held too (§4.7).
	Scopes []string
	// Resources names the services that the sign-in is for (RFC 8707). Leave it
	// empty, which covers every service (§4.5), unless the Company needs it.
	// The first token is then for the first of them, or is the default token if
	// https://{domain} is among them.
	Resources []string
	// FallbackResource is named if Resources is empty, and the issuer refuses a sign-in
	// that names none (invalid_target). The default is https://{domain}.
	FallbackResource string
	// NoOfflineAccess leaves out the offline_access scope. By default it is added
	// when the issuer lists it, as many give no refresh token otherwise.
	NoOfflineAccess bool
	// NoDPoP asks for bearer tokens. By default, tokens are bound to a new key
	// whenever the issuer supports that (§4.5).
	NoDPoP bool
}

// preparedRequest is a Request as it goes to one Company.
type preparedRequest struct {
	Scopes    []string `json:"scopes"` // without offline_access
	Offline   bool     `json:"offline,omitempty"`
	Resources []string `json:"resources,omitempty"`
	Resource  string   `json:"resource,omitempty"` // of the token that ends the sign-in
}

// fallback returns the request to make in r's place after err, if there is one.
func (r Request) fallback(company *discovery.Company, err error) (Request, bool) {
	if len(r.Resources) > 0 || !errors.Is(err, ErrInvalidTarget) {
		return r, false
	}
	r.Resources = []string{cmp.Or(r.FallbackResource, defaultResource(company))}
	return r, true
}

// defaultResource names the services that take the default token (§4.5).
func defaultResource(company *discovery.Company) string { return "https://" + company.Domain }

func (r Request) resolve(company *discovery.Company) (preparedRequest, error) {
	scopes, offline, err := accountScopes(r.Scopes)
	if err == nil && len(scopes) == 0 {
		err = errors.New("the request names no access to the account: put the scopes that the task needs in Request.Scopes")
	}
	for _, resource := range r.Resources {
		if err == nil {
			err = checkResource(resource)
		}
	}
	if err != nil {
		return preparedRequest{}, newError(company, stepSignIn, nil, "%v", err)
	}
	a := preparedRequest{
		Scopes:    scopes,
		Offline:   offline || !r.NoOfflineAccess && slices.Contains(company.Issuer.Scopes, offlineAccess),
		Resources: distinct(r.Resources),
	}
	if len(a.Resources) > 0 && !slices.Contains(a.Resources, defaultResource(company)) {
		a.Resource = a.Resources[0]
	}
	return a, nil
}

// wireScopes is the value of the scope parameter.
func (a preparedRequest) wireScopes() []string {
	if a.Offline && len(a.Scopes) > 0 {
		return append(slices.Clip(a.Scopes), offlineAccess)
	}
	return a.Scopes
}

// tokenParams is what a token request adds to name its one service (§4.5). Where the
// sign-in named only one, the issuer may want it for the default token too.
func (a preparedRequest) tokenParams() url.Values {
	switch {
	case a.Resource != "":
		return url.Values{"resource": {a.Resource}}
	case len(a.Resources) == 1:
		return url.Values{"resource": {a.Resources[0]}}
	}
	return url.Values{}
}

// accountScopes returns the distinct scopes in list, offline_access apart. An
// entry may hold several, as a challenge's scope parameter does.
func accountScopes(list []string) (scopes []string, offline bool, err error) {
	for _, scope := range distinct(strings.Fields(strings.Join(list, " "))) {
		switch {
		case strings.ContainsFunc(scope, func(r rune) bool { return r < '!' || r > '~' || r == '"' || r == '\\' }):
			return nil, false, fmt.Errorf("the scope %s has a character that RFC 6749 §3.3 does not allow", plaintext.Quote(scope))
		case scope == offlineAccess:
			offline = true
		default:
			scopes = append(scopes, scope)
		}
	}
	return scopes, offline, nil
}

func checkResource(resource string) error {
	if u, err := url.Parse(resource); err != nil || !u.IsAbs() || strings.Contains(resource, "#") {
		return fmt.Errorf("the resource %s is not an absolute URI without a fragment (RFC 8707 §2)", plaintext.Quote(resource))
	}
	return nil
}

func distinct(list []string) []string {
	var out []string
	seen := make(map[string]bool, len(list))
	for _, item := range list {
		if !seen[item] {
			seen[item] = true
			out = append(out, item)
		}
	}
	return out
}

// split divides list into the items that are in allowed and those that are not.
func split(list, allowed []string) (inside, outside []string) {
	set := make(map[string]bool, len(allowed))
	for _, item := range allowed {
		set[item] = true
	}
	for _, item := range list {
		if set[item] {
			inside = append(inside, item)
		} else {
			outside = append(outside, item)
		}
	}
	return inside, outside
}
