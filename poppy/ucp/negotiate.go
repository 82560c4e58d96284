package ucp

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

// An agreement is what the two profiles have in common. It does not change.
type agreement struct {
	*edition
	// platformURL names our profile in every request.
	platformURL string
	services    map[string]service
	// unavailable says why each capability that is not active is not.
	unavailable map[Capability]string
	active      map[Capability]capabilityEntry
	// scopes are those that identity linking requires.
	scopes []string
	// expires is when the Company's profile goes stale.
	expires time.Time
}

// A service is where one group of calls goes.
type service struct {
	transport Transport
	endpoint  string
	url       *url.URL
}

// negotiate intersects the profiles (UCP's Overview, Intersection Algorithm).
func (p *platform) negotiate(theirs *profile, e *edition) (*agreement, error) {
	a := &agreement{
		edition: e, platformURL: p.profileURLs[e.version], expires: time.Now().Add(theirs.lifetime),
		services: map[string]service{}, unavailable: map[Capability]string{}, active: map[Capability]capabilityEntry{},
	}
	problems := map[string]error{}
	for _, id := range []string{serviceShopping, serviceCommon} {
		if found, err := chooseService(id, theirs.Services[id], e.version, p.Prefer); err != nil {
			problems[id] = err
		} else {
			a.services[id] = found
		}
	}
	if len(a.services) == 0 {
		return nil, fmt.Errorf("%w: %w", ErrBadProfile, problems[serviceShopping])
	}

	for _, ours := range spoken {
		entry, err := chooseCapability(ours.name, theirs.Capabilities[string(ours.name)], e)
		if err == nil && ours.name != CapabilityIdentity {
			err = problems[serviceOf(ours.name)]
		}
		if err != nil {
			a.unavailable[ours.name] = err.Error()
		} else {
			a.active[ours.name] = entry
		}
	}
	a.pruneOrphans()

	if linking := a.active[CapabilityIdentity]; linking.Config != nil {
		var config struct {
			Scopes map[string]json.RawMessage `json:"scopes"`
		}
		if err := strictjson.Unmarshal(linking.Config, &config); err != nil {
			return nil, fmt.Errorf("%w: the config of %s is malformed: %s", ErrBadProfile, CapabilityIdentity, explain(err))
		}
		a.scopes = slices.Sorted(maps.Keys(config.Scopes))
	}
	return a, nil
}

func serviceOf(c Capability) string {
	if strings.HasPrefix(string(c), serviceCommon+".") {
		return serviceCommon
	}
	return serviceShopping
}

func chooseService(id string, entries []serviceEntry, version string, prefer Transport) (service, error) {
	var chosen service
	problem := fmt.Errorf("it lists no %s service over REST or MCP for %s", id, version)
	for _, entry := range entries {
		if entry.Version != version || entry.Transport != REST && entry.Transport != MCP {
			continue
		}
		switch u, err := guard.ParseHTTPS(entry.Endpoint); {
		case err != nil:
			problem = fmt.Errorf("the endpoint of its %s service is not an HTTPS URL", id)
		case entry.Schema != "" && !ownsName(entry.Schema, id):
			problem = fmt.Errorf("the schema of its %s service, %s, is not on ucp.dev", id, plaintext.Quote(entry.Schema))
		case chosen.url == nil || entry.Transport == prefer && chosen.transport != prefer:
			chosen = service{transport: entry.Transport, endpoint: entry.Endpoint, url: u}
		}
	}
	if chosen.url == nil {
		return chosen, problem
	}
	return chosen, nil
}

func chooseCapability(c Capability, entries []capabilityEntry, e *edition) (capabilityEntry, error) {
	version := e.version
	i := slices.IndexFunc(entries, func(entry capabilityEntry) bool { return entry.Version == version })
	switch {
	case len(entries) == 0:
		return capabilityEntry{}, errors.New("its UCP profile does not list it")
	case i < 0:
		return capabilityEntry{}, fmt.Errorf("its UCP profile has it in the version %s, not %s", plaintext.Quote(entries[0].Version), version)
	case entries[i].Schema == "" && !e.optionalSchemas:
		return capabilityEntry{}, fmt.Errorf(`its UCP profile gives it no "schema", which %s requires`, version)
	case entries[i].Schema != "" && !ownsName(entries[i].Schema, string(c)):
		return capabilityEntry{}, fmt.Errorf("its UCP profile gives it the schema %s, which is not on ucp.dev", plaintext.Quote(entries[i].Schema))
	}
	return entries[i], nil
}

func (a *agreement) pruneOrphans() {
	for pruned := true; pruned; {
		pruned = false
		for c, entry := range a.active {
			if len(entry.Extends) > 0 && !slices.ContainsFunc(entry.Extends, a.has) {
				delete(a.active, c)
				a.unavailable[c], pruned = "it extends nothing that is in use", true
			}
		}
	}
}

func (a *agreement) has(c Capability) bool {
	_, active := a.active[c]
	return active
}

// scopesFor returns what to sign in for when a challenge names nothing (UCP §4).
func (a *agreement) scopesFor(c Capability) []string {
	if own := a.ownScopes(c); len(own) > 0 {
		return own
	}
	return a.scopes
}

// ownScopes returns those that the Company names for a capability.
func (a *agreement) ownScopes(c Capability) []string {
	return slices.DeleteFunc(slices.Clone(a.scopes), func(scope string) bool { return !strings.HasPrefix(scope, string(c)+":") })
}

// ownsName reports whether a schema's host, reversed, is a reverse-domain name
// or its first labels (UCP's Overview, Authority Binding).
func ownsName(schema, reverseName string) bool {
	u, err := guard.ParseHTTPS(schema)
	if err != nil {
		return false
	}
	labels := strings.Split(strings.TrimSuffix(strings.ToLower(u.Hostname()), "."), ".")
	slices.Reverse(labels)
	return len(labels) > 1 && strings.HasPrefix(reverseName+".", strings.Join(labels, ".")+".")
}
