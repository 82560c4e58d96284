package grants

import (
	"fmt"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/session"
)

// withheldFor is how long a scope that the User left out is not asked for again.
const withheldFor = time.Hour

// A Credential is an access token, ready to send.
type Credential struct {
	Token *session.AccessToken
	// Key proves possession of a DPoP token.
	Key *session.DPoPKey

	scopes           []string
	renewAt, expires time.Time
}

func (c *Credential) is(other *Credential) bool {
	return other != nil && c.Token.Value().Equal(other.Token.Value())
}

// A State is an account as it was last read. It never changes.
type State struct {
	record  *record
	checked time.Time
	keys    map[string]*session.DPoPKey // by grant ID
	tokens  map[tokenKey]*Credential
}

type tokenKey struct{ grant, target string }

var noRecord = &record{}

// newState makes r ready for use. It carries keys over from earlier, since they
// hold the servers' nonces.
func newState(r *record, earlier *State) (*State, error) {
	if r == nil {
		return &State{record: noRecord}, nil
	}
	if earlier == nil {
		earlier = &State{}
	}
	s := &State{record: r, keys: map[string]*session.DPoPKey{}, tokens: map[tokenKey]*Credential{}}
	for _, g := range r.Grants {
		var err error
		key := earlier.keys[g.ID]
		if key == nil && g.DPoPKey != "" {
			if key, err = session.ImportDPoPKey(session.NewSecret(g.DPoPKey)); err != nil {
				return nil, fmt.Errorf("reading a stored sign-in: %w", err)
			}
		}
		s.keys[g.ID] = key
		for name, t := range g.Tokens {
			at := tokenKey{g.ID, name}
			if c := earlier.tokens[at]; c != nil && c.Token.Value().Reveal() == t.Value && c.expires.Equal(t.Expires) {
				s.tokens[at] = c
				continue
			}
			access, err := session.NewAccessToken(t.Type, session.NewSecret(t.Value))
			if err != nil {
				return nil, fmt.Errorf("reading a stored sign-in: %w", err)
			}
			s.tokens[at] = &Credential{Token: access, Key: key, scopes: t.Scopes, renewAt: t.RenewAt, expires: t.Expires}
		}
	}
	return s, nil
}

// credential returns the stored token for a target, if any, and whether that
// service is used signed in.
func (s *State) credential(at tokenTarget) (*Credential, bool) {
	g := s.record.grantFor(at.resource)
	if g == nil {
		return nil, false
	}
	return s.tokens[tokenKey{g.ID, at.key()}], true
}

// Identifier is the Company's identifier.
func (s *State) Identifier() string { return s.record.Identifier }

// Label is the application's name for the account.
func (s *State) Label() string { return s.record.Label }

// ClientID is the one that the sign-ins were made under, or "" for the agent's own.
func (s *State) ClientID() string { return s.record.ClientID }

// SignedIn reports whether the account has a grant.
func (s *State) SignedIn() bool { return len(s.record.Grants) > 0 }

// Ended says why the account has no grant, if it has had one.
func (s *State) Ended() Ending { return s.record.Ended }

// Changes returns the latest sign-ins and their ends, oldest first.
func (s *State) Changes() []Change { return s.record.Changes }

// NextRevision is the least revision that a later sign-in can have.
func (s *State) NextRevision() uint64 { return s.record.Revision + 1 }

// Answers reports whether a sign-in of a revision or later has scopes, and named just
// resources. None does for the revision zero, which is unknown.
func (s *State) Answers(revision uint64, scopes, resources []string) bool {
	return slices.ContainsFunc(s.record.Grants, func(g *grant) bool {
		return revision > 0 && g.Revision >= revision && len(missing(g.Scopes, scopes)) == 0 && slices.Equal(g.Resources, resources)
	})
}

// Secrets returns the account's tokens, to be looked for in what a Company sends back.
func (s *State) Secrets() []session.Secret {
	var secrets []session.Secret
	for _, g := range s.record.Grants {
		secrets = append(secrets, session.NewSecret(g.RefreshToken))
		for _, t := range g.Tokens {
			secrets = append(secrets, session.NewSecret(t.Value))
		}
	}
	return secrets
}

// Unrevoked reports whether the issuer may still honour one of our refresh tokens.
func (s *State) Unrevoked() bool { return s.SignedIn() || len(s.record.Retired) > 0 }

// Stamp changes with every sign-in and sign-out. It is "" when signed out.
func (s *State) Stamp() string {
	if !s.SignedIn() {
		return ""
	}
	return s.record.Grants[0].ID
}

// SignedInAt is the time of the newest sign-in.
func (s *State) SignedInAt() time.Time {
	if !s.SignedIn() {
		return time.Time{}
	}
	return s.record.Grants[0].SignedInAt
}

// Scopes returns, sorted, the scopes that a sign-in which names resources would
// replace. With none, that is every scope held.
func (s *State) Scopes(resources ...string) []string {
	var scopes []string
	for _, g := range s.record.Grants {
		if len(resources) == 0 || g.replacedBy(resources) {
			scopes = append(scopes, AccountScopes(g.Scopes)...)
		}
	}
	slices.Sort(scopes)
	return slices.Compact(scopes)
}

// offlineAccess asks an issuer for a refresh token. It is no access to an account.
const offlineAccess = "offline_access"

// AccountScopes returns those of scopes that are access to an account.
func AccountScopes(scopes []string) []string { return missing([]string{offlineAccess}, scopes) }

// Withheld returns the scopes that the User did not grant when last asked.
func (s *State) Withheld() []string { return slices.Clone(s.record.Withheld) }

// JustWithheld reports whether the User has lately refused one of scopes.
func (s *State) JustWithheld(scopes []string) bool {
	return time.Since(s.record.AnsweredAt) < withheldFor && len(missing(s.record.Withheld, scopes)) < len(scopes)
}

// Covers reports whether the grant for resource has all of scopes.
func (s *State) Covers(resource string, scopes []string) bool {
	g := s.record.grantFor(resource)
	return g != nil && len(missing(g.Scopes, scopes)) == 0
}

// ResourcesToName returns what a sign-in has to name to serve resource. That is
// nothing (§4.5), unless the issuer has shown that it wants a sign-in for each.
// defaultResource is the name of the resource "".
func (s *State) ResourcesToName(resource, defaultResource string) []string {
	if g := s.record.grantFor(resource); g != nil && g.isFor(resource) {
		return slices.Clone(g.Resources)
	}
	if s.SignedIn() && resource != "" {
		return []string{resource}
	}
	if slices.ContainsFunc(s.record.Grants, func(g *grant) bool { return !g.RefusedAt[""].IsZero() }) {
		return []string{defaultResource}
	}
	return nil
}
