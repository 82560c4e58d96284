package grants

import (
	"maps"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/lease"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// A record is all that is stored for one account. Its strings hold secrets.
type record struct {
	Identifier string `json:"identifier"`
	Label      string `json:"label"`
	ClientID   string `json:"client_id,omitempty"`
	// Revision counts the writes.
	Revision uint64 `json:"revision"`
	// Grants are newest first. There are several only where an issuer wants a
	// sign-in for each service.
	Grants []*grant `json:"grants,omitempty"`
	// Retired are refresh tokens, out of use, that have yet to be revoked.
	Retired []string `json:"retired,omitempty"`
	// RevokesTogether means that the issuer has refused a grant that was AtRisk.
	RevokesTogether bool `json:"revokes_together,omitempty"`
	// Ended says why there is no grant, if there has been one.
	Ended Ending `json:"ended,omitempty"`
	// Withheld are scopes that the User did not grant when they were last asked.
	Withheld []string `json:"withheld,omitempty"`
	// AnsweredAt is when the User last signed in, declined to, or signed out.
	AnsweredAt time.Time    `json:"answered_at,omitzero"`
	Lease      *lease.Lease `json:"lease,omitempty"`
	// Changes are the latest sign-ins and their ends, for events.
	Changes []Change `json:"changes,omitempty"`
}

// maxChanges bounds those of one account.
const maxChanges = 16

// A Change is a sign-in, or with an Ending its end.
type Change struct {
	ID     string    `json:"id"`
	At     time.Time `json:"at"`
	Ending Ending    `json:"ending,omitempty"`
	Origin string    `json:"origin,omitempty"`
}

// An Ending says how a sign-in came to an end.
type Ending string

// The endings.
const (
	SignedOut Ending = "signed_out"
	Refused   Ending = "refused"
	// RefreshLost means that the issuer refused a token after an answer, which may
	// have held its successor, was lost.
	RefreshLost Ending = "refresh_lost"
)

// A grant is the result of one sign-in.
type grant struct {
	ID           string    `json:"id"`
	SignedInAt   time.Time `json:"signed_in_at"`
	RefreshToken string    `json:"refresh_token"`
	DPoPKey      string    `json:"dpop_key,omitempty"`
	Scopes       []string  `json:"scopes"`
	// Resources are those that the sign-in named. None means every service.
	Resources []string `json:"resources,omitempty"`
	// NamesDefault means that one of them is the domain's own, whose token is the default (§4.5).
	NamesDefault bool `json:"names_default,omitempty"`
	// RefusedAt is when the issuer last answered invalid_target, by resource.
	RefusedAt map[string]time.Time `json:"refused_at,omitempty"`
	// AtRisk means that another token was revoked since this one last worked.
	AtRisk bool `json:"at_risk,omitempty"`
	// Revision is that of the record in which it was first saved.
	Revision uint64 `json:"revision,omitempty"`
	// AnswerLost means that the answer to a refresh was lost since then.
	AnswerLost bool `json:"answer_lost,omitempty"`
	// Probes are by the keys of their targets.
	Probes map[string]probe `json:"probes,omitempty"`
	// Tokens are by the keys of their targets, with "" for the default token.
	Tokens map[string]token `json:"tokens,omitempty"`
}

type token struct {
	Type    string    `json:"type"`
	Value   string    `json:"value"`
	Scopes  []string  `json:"scopes,omitempty"`
	RenewAt time.Time `json:"renew_at"`
	Expires time.Time `json:"expires"`
	// Owned means that it serves one Session.
	Owned bool `json:"owned,omitempty"`
}

// grantFor returns the grant whose token goes to resource, or nil if that
// service is used signed out.
func (r *record) grantFor(resource string) *grant {
	var best *grant
	bestFit := unfit
	for _, g := range r.Grants {
		if fit := g.fitFor(resource); fit > bestFit {
			best, bestFit = g, fit
		}
	}
	return best
}

// refusalHolds is how long an invalid_target is believed. A grant also covers services
// that are added later (§4.5), and an issuer may hear of one after its Company lists it.
const refusalHolds = 10 * time.Minute

// A fit is how likely a grant is to give a token for a service. Higher is likelier.
type fit int

const (
	unfit fit = iota
	// forOthers named other services, to which the issuer may have limited it.
	forOthers
	// onceRefused is tried again only if no other grant is for the service.
	onceRefused
	forService
)

func (g *grant) fitFor(resource string) fit {
	at, refused := g.RefusedAt[resource]
	switch {
	case refused && time.Since(at) < refusalHolds && !clock.Ahead(at):
		return unfit
	case g.isFor(resource) && refused:
		return onceRefused
	case g.isFor(resource):
		return forService
	case resource == "":
		// An issuer could answer with the token of the service that was named (§4.5).
		return unfit
	}
	return forOthers
}

// isFor reports whether the sign-in named resource, or named none.
func (g *grant) isFor(resource string) bool {
	if resource != "" {
		return len(g.Resources) == 0 || slices.Contains(g.Resources, resource)
	}
	_, hasDefaultToken := g.Tokens[""] // A record may be older than NamesDefault.
	return len(g.Resources) == 0 || g.NamesDefault || hasDefaultToken
}

func (g *grant) refuse(resource string) {
	if g.RefusedAt == nil {
		g.RefusedAt = map[string]time.Time{}
	}
	g.RefusedAt[resource] = time.Now()
}

func (r *record) grantByID(id string) *grant {
	if i := slices.IndexFunc(r.Grants, func(g *grant) bool { return g.ID == id }); i >= 0 {
		return r.Grants[i]
	}
	return nil
}

// retire takes the grants that match out of use, and queues them for revocation.
func (r *record) retire(matches func(*grant) bool) {
	r.Grants = slices.DeleteFunc(r.Grants, func(g *grant) bool {
		if !matches(g) {
			return false
		}
		r.Retired = append(r.Retired, g.RefreshToken)
		return true
	})
}

// retireToken queues a refresh token for revocation, unless it is queued or in use.
func (r *record) retireToken(token string) {
	if !slices.Contains(r.Retired, token) && !slices.ContainsFunc(r.Grants, func(g *grant) bool { return g.RefreshToken == token }) {
		r.Retired = append(r.Retired, token)
	}
}

// replacedBy reports whether a sign-in that names resources takes g's place. One that
// names none may be limited to the default token, so it replaces a grant for another
// service only once it has served that: see [record.noteServed].
func (g *grant) replacedBy(resources []string) bool {
	if len(resources) == 0 {
		return len(g.Resources) <= 1 && g.isFor("")
	}
	return slices.ContainsFunc(g.Resources, func(r string) bool { return slices.Contains(resources, r) })
}

// noteServed records that g has given a token for resource. If g named none, it now
// replaces an older grant for that service alone.
func (r *record) noteServed(g *grant, resource string) {
	delete(g.RefusedAt, resource)
	if len(g.Resources) > 0 {
		return
	}
	older := slices.Clone(r.Grants[slices.Index(r.Grants, g)+1:])
	r.retire(func(old *grant) bool {
		return slices.Contains(older, old) && slices.Equal(old.Resources, []string{resource}) && old.RefreshToken != g.RefreshToken
	})
}

// keep stores an access token, unless one that lasts longer is there already.
func (g *grant) keep(t *signin.Token, owner string, force bool) {
	if t == nil {
		return
	}
	key := tokenTarget{t.Resource, owner}.key()
	if !force && g.Tokens[key].Expires.After(t.ExpiresAt) {
		return
	}
	// Sessions come and go, and their tokens must not pile up.
	maps.DeleteFunc(g.Tokens, func(_ string, old token) bool { return old.Owned && time.Now().After(old.Expires) })
	if g.Tokens == nil {
		g.Tokens = map[string]token{}
	}
	// Renewed a little early, so that it is still valid when it arrives.
	margin := min(time.Until(t.ExpiresAt)/5, 30*time.Second)
	g.Tokens[key] = token{
		Type: t.Access.Type(), Value: t.Access.Value().Reveal(), Scopes: t.Scopes,
		RenewAt: t.ExpiresAt.Add(-margin), Expires: t.ExpiresAt, Owned: owner != "",
	}
}

func newGrant(from *signin.Grant, owner string) *grant {
	g := &grant{
		ID: session.NewID(), SignedInAt: time.Now(), RefreshToken: from.RefreshToken.Reveal(),
		Scopes: from.Scopes, Resources: from.Resources, NamesDefault: len(from.Resources) > 0 && from.Token != nil && from.Token.Resource == "",
	}
	if from.DPoPKey != nil {
		g.DPoPKey = from.DPoPKey.Export().Reveal()
	}
	g.keep(from.Token, owner, true)
	return g
}

// missing returns those of wanted that held lacks.
func missing(held, wanted []string) []string {
	return slices.DeleteFunc(slices.Clone(wanted), func(scope string) bool { return slices.Contains(held, scope) })
}
