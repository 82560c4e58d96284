package drafts

import (
	"context"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/reading"
	"github.com/poppygo/poppy-go/operations"
)

// findIssuer reads the sign-in of 0.3, which is 1.0's unless the Company was built
// on the Session Keys text that had that number before it was frozen.
func (o *offer) findIssuer(ctx context.Context, r *reading.Of[discovery.Company]) {
	r.ReadAuth()
	sign := o.findUnfinished(ctx, r)
	if o.unfinished == "" {
		r.FindIssuer(ctx)
		r.CheckSignIn()
		r.CheckScopes()
		return
	}
	sign.Report(must("3.1"), o.unfinished+", as in the unfinished Session Keys text of 0.3, so agents can use only the website", "move to 1.0, or to 0.3 as it was frozen")

	// That text has no resource metadata: the issuer alone vouches for the domain.
	r.Company.SignInDisabled = true
	issuer := r.Root.Get("auth").Get("issuer").URL(fatal("3.1"))
	if issuer == "" {
		return
	}
	metadata, origin := r.ReadIssuer(ctx, issuer), "https://"+r.Company.Domain
	listed := r.Company.Issuer.ProtectedResources
	if metadata.Exists() && !slices.ContainsFunc(listed, func(resource string) bool { return equalASCII(resource, origin) }) {
		metadata.Get("protected_resources").Mismatch(fatal("3.2"), strings.Join(listed, " "), origin, "the entry that it lacks", "add exactly that")
	}
}

// findUnfinished sets o.unfinished if there is a sign of that text, and returns where.
func (o *offer) findUnfinished(ctx context.Context, r *reading.Of[discovery.Company]) reading.Value {
	auth := r.Root.Get("auth")
	for _, name := range []string{"direct", "device", "mediated"} {
		if auth.Get(name).Exists() {
			o.unfinished = "poppy.json has auth." + name
			return auth.Get(name)
		}
	}
	if version := r.Root.Get("extensions").Get(operations.Extension().Name).Get("version"); textOf(version) == confirmedOperations {
		o.unfinished = "poppy.json lists Operations 1"
		return version
	}
	// General-purpose issuers list that grant too, so it counts only without resource metadata.
	named := auth.Get("issuer")
	issuer := named.URL(fatal("3.2"))
	if issuer == "" {
		return named
	}
	if _, absent := r.Fetch(ctx, "3.2", "the resource metadata", "https://"+r.Company.Domain+"/.well-known/oauth-protected-resource"); !absent {
		return named
	}
	metadata := r.ReadIssuer(ctx, issuer)
	if slices.Contains(r.Company.Issuer.GrantTypes, grantSession) {
		o.unfinished = "the issuer starts Sessions by the JWT bearer grant"
	}
	return metadata.Get("grant_types_supported")
}
