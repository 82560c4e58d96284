package sessions

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/session"
)

// How long a Session can be resumed after its last use. An anonymous one's User
// ID goes with it (§5.1).
const (
	idleLifetime          = 30 * 24 * time.Hour
	anonymousIdleLifetime = 24 * time.Hour
	touchEvery            = time.Hour
)

// A Relation is what a User is to one Company identifier. It is stored, and
// never expires: a User ID is stable (§5.1).
type Relation struct {
	Identifier string    `json:"identifier"`
	Domains    []string  `json:"domains"`
	Name       string    `json:"name"`
	Since      time.Time `json:"since"`
	UserID     string    `json:"user_id"`
	// ClientID is the one by which the Company knows the agent, if not by its own.
	ClientID string `json:"client_id,omitempty"`
	// AgentIDs are by the application's names for its agents.
	AgentIDs map[string]string `json:"agent_ids,omitempty"`
	// Current holds the ID of the current Session of each kind.
	Current map[string]string `json:"current,omitempty"`
}

// UnmarshalJSON refuses a Relation with no domain, which only damage can leave.
func (r *Relation) UnmarshalJSON(text []byte) error {
	type plain Relation
	err := json.Unmarshal(text, (*plain)(r))
	if err == nil && len(r.Domains) == 0 {
		return errors.New("it names no domain")
	}
	return err
}

// Relations yields the Companies that a User has dealt with under a lasting ID.
func Relations(ctx context.Context, user vault.Path) iter.Seq2[*Relation, error] {
	return vault.List[Relation](ctx, user.Kind("company"))
}

// A Spec says which Session is meant. It is stored, and is enough to open that
// Session on any instance, or one like it once it has expired.
type Spec struct {
	ID         string      `json:"id"`
	Domain     string      `json:"domain"`
	Account    string      `json:"account,omitempty"`
	Agent      string      `json:"agent,omitempty"`
	Anonymous  bool        `json:"anonymous,omitempty"`
	Extensions []Extension `json:"extensions,omitempty"` // wanted; those listed are declared
}

// An Extension is a [discovery.Extension] in its stored form.
type Extension struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// declaration returns the Poppy-Extensions header at company (§3.4).
func (s Spec) declaration(company *discovery.Company) (string, error) {
	var listed []discovery.Extension
	for _, wanted := range s.Extensions {
		if s.declares(company, discovery.Extension(wanted)) {
			listed = append(listed, discovery.Extension(wanted))
		}
	}
	return session.FormatExtensions(listed)
}

// declares reports whether e is the first version of its name that is both
// wanted and listed.
func (s Spec) declares(company *discovery.Company, e discovery.Extension) bool {
	for _, wanted := range s.Extensions {
		if _, listed := company.Extension(discovery.Extension(wanted)); listed && wanted.Name == e.Name {
			return wanted.Version == e.Version
		}
	}
	return false
}

// declaredIdentity is what a Company sees of a Session. Only SID may differ between two
// Sessions that are otherwise alike, and none of it changes within one (§5.2, §3.4).
type declaredIdentity struct {
	Identifier  string `json:"identifier"`
	UserID      string `json:"user_id"`
	AgentID     string `json:"agent_id,omitempty"`
	Version     string `json:"version"`
	Declaration string `json:"declaration,omitempty"`
}

type record struct {
	Spec    Spec             `json:"spec"`
	Wire    declaredIdentity `json:"wire"`
	SID     string           `json:"sid"`
	Touched time.Time        `json:"touched"`
}

func relationPath(user vault.Path, identifier string) vault.Path {
	return user.Kind("company").Named(identifier)
}

func recordPath(user vault.Path, id string) vault.Path { return user.Kind("session").Named(id) }

// relate returns the User's Relation with company, and fills in spec.ID if it is
// empty: with the current Session's, or with a new one that becomes current.
// Instances that race agree, because one swap decides.
func relate(ctx context.Context, user vault.Path, company *discovery.Company, clientID string, spec *Spec, declaration string, fresh bool) (*Relation, error) {
	kind := strconv.Quote(spec.Account) + " " + strconv.Quote(spec.Agent) + " " + declaration
	relation, err := vault.Update(ctx, relationPath(user, company.Identifier), func(r *Relation) (*Relation, time.Time, error) {
		changed := r == nil
		if r == nil {
			r = &Relation{Identifier: company.Identifier, Since: time.Now(), UserID: session.NewID()}
		}
		if !slices.Contains(r.Domains, company.Domain) {
			r.Domains, changed = append(r.Domains, company.Domain), true
		}
		if r.ClientID != clientID {
			r.ClientID, changed = clientID, true
		}
		if r.Name != company.Name && r.Domains[0] == company.Domain {
			r.Name, changed = company.Name, true
		}
		if spec.Agent != "" && r.AgentIDs[spec.Agent] == "" {
			r.AgentIDs, changed = with(r.AgentIDs, spec.Agent, session.NewID()), true
		}
		if spec.ID == "" && (fresh || r.Current[kind] == "") {
			r.Current, changed = with(r.Current, kind, session.NewID()), true
		}
		if !changed {
			return nil, time.Time{}, vault.ErrUnchanged
		}
		return r, time.Time{}, nil
	})
	if err == nil && spec.ID == "" {
		spec.ID = relation.Current[kind]
	}
	return relation, err
}

func with(m map[string]string, key, value string) map[string]string {
	if m == nil {
		m = map[string]string{}
	}
	m[key] = value
	return m
}

// bind returns the stored Session for spec. It gets a new sid if it has none,
// if its sid is ended, or if anything else that the Company sees has changed.
func bind(ctx context.Context, user vault.Path, spec Spec, want declaredIdentity, ended string) (*record, error) {
	return vault.Update(ctx, recordPath(user, spec.ID), func(r *record) (*record, time.Time, error) {
		want, lifetime := want, idleLifetime
		if spec.Anonymous {
			want.UserID, lifetime = session.NewID(), anonymousIdleLifetime
			if r != nil && r.Wire.Identifier == want.Identifier {
				want.UserID = r.Wire.UserID
			}
		}
		switch {
		case r == nil || r.Wire != want || r.SID == ended:
			r = &record{Spec: spec, Wire: want, SID: session.NewID()}
		case time.Since(r.Touched) < touchEvery:
			return nil, time.Time{}, vault.ErrUnchanged
		}
		r.Touched = time.Now()
		return r, r.Touched.Add(lifetime), nil
	})
}
