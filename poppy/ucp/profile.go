package ucp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/internal/wire/copies"
	"github.com/poppygo/poppy-go/internal/wire/footprint"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/poppy"
)

// A profile is kept for as long as HTTP caching says, within these bounds.
const (
	profileFloor   = time.Minute
	profileCeiling = time.Hour
	// profileGrace is how much longer it stands in for one that cannot be reached.
	profileGrace = time.Hour
)

// profileBytes is how much of a profile's memory counts as one entry of the cache.
const profileBytes = 16 << 10

// A profile is the "ucp" member of a Company's profile.
type profile struct {
	Version           string                       `json:"version"`
	SupportedVersions map[string]string            `json:"supported_versions"`
	Services          map[string][]serviceEntry    `json:"services"`
	Capabilities      map[string][]capabilityEntry `json:"capabilities"`

	lifetime time.Duration
	// hosts are those of the endpoints that it lists.
	hosts []string
}

type serviceEntry struct {
	Version   string    `json:"version"`
	Transport Transport `json:"transport"`
	Endpoint  string    `json:"endpoint"`
	Schema    string    `json:"schema"`
}

type capabilityEntry struct {
	Version string          `json:"version"`
	Schema  string          `json:"schema"`
	Extends parents         `json:"extends"`
	Config  json.RawMessage `json:"config"`
}

// parents is one name or a list of them.
type parents []Capability

func (p *parents) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		*p = parents{""}
		return json.Unmarshal(data, &(*p)[0])
	}
	return json.Unmarshal(data, (*[]Capability)(p))
}

// profileURL returns where the Company's profile is, or "" if it lists no UCP.
func profileURL(company *discovery.Company) string {
	if _, listed := company.Extension(Extension()); listed {
		return "https://" + company.Domain + "/.well-known/ucp"
	}
	// A conversation entry names the profile too (UCP §5).
	for _, protocol := range company.Protocols {
		if protocol.Type == name {
			return protocol.Endpoint
		}
	}
	return ""
}

// agree returns what was negotiated with the Session's Company, for all Users.
func (p *platform) agree(ctx context.Context, s *poppy.Session) (*agreement, error) {
	domain, location := s.Company().Domain, profileURL(s.Company())
	if location == "" {
		return nil, errNotListed(s.Company())
	}
	type entry = cache.Entry[*agreement]
	return p.agreements.Get(ctx, domain, func(ctx context.Context, stale *entry) (entry, error) {
		from := fromOrigin // The Company has refused an agreement that is still fresh.
		if stale == nil || !time.Now().Before(stale.Value.expires) {
			from = fromAnywhere
			stored, err := p.loadAgreement(ctx, s, location, fromStore)
			if err == nil && time.Now().Before(stored.Expires) {
				return stored, nil
			}
			if err == nil && (stale == nil || stored.Expires.After(stale.Value.expires)) {
				stale = &stored
			}
			if stale != nil {
				cache.Offer(ctx, copies.Of(hook.Of(s).DocumentClient()).Lifetime(), stale.Value, stale.Value.expires.Add(profileGrace))
			}
		}
		loaded, err := p.loadAgreement(ctx, s, location, from)
		if err == nil {
			return loaded, nil
		}
		passing := !errors.Is(err, ErrBadProfile) && !errors.Is(err, ErrUnsupportedVersion)
		if passing && stale != nil && time.Since(stale.Value.expires) < profileGrace {
			hook.Of(s).Logger().WarnContext(ctx, "using a stale UCP profile", "company", domain, "error", err)
			return entry{Value: stale.Value, Expires: time.Now().Add(profileFloor), Weight: stale.Weight}, nil
		}
		return entry{}, problem.Errorf(domain, "cannot use UCP at %s: %w", domain, err)
	})
}

// A profileSource says where a profile may come from.
type profileSource int

const (
	fromAnywhere profileSource = iota
	fromStore                  // even if it has expired
	fromOrigin                 // past every cache
)

func (p *platform) loadAgreement(ctx context.Context, s *poppy.Session, location string, from profileSource) (entry cache.Entry[*agreement], err error) {
	chosen, e, err := p.chooseProfile(ctx, s, location, from)
	if err != nil {
		return entry, err
	}
	a, err := p.negotiate(chosen, e)
	if err != nil {
		return entry, err
	}
	return cache.Entry[*agreement]{Value: a, Expires: a.expires, Weight: 1 + footprint.Of(chosen)/profileBytes}, nil
}

// chooseProfile returns the Company's profile for the newest shared version.
func (p *platform) chooseProfile(ctx context.Context, s *poppy.Session, location string, from profileSource) (*profile, *edition, error) {
	current, err := fetchProfile(ctx, s, location, nil, from)
	if err != nil {
		return nil, nil, err
	}
	var unusable error
	for _, e := range p.editions {
		if current.Version == e.version {
			return current, e, nil
		}
		other, listed := current.SupportedVersions[e.version]
		if !listed {
			continue
		}
		found, err := fetchProfile(ctx, s, other, current.hosts, from)
		if err == nil && found.Version != e.version {
			err = fmt.Errorf("%w: the one for %s, at %s, has the version %s", ErrBadProfile, e.version, plaintext.Quote(other), found.Version)
		}
		if err == nil {
			found.lifetime = min(found.lifetime, current.lifetime)
			return found, e, nil
		}
		if !errors.Is(err, ErrBadProfile) {
			return nil, nil, err // A passing failure is no reason to settle for an older version.
		}
		unusable = errors.Join(unusable, err)
	}
	if unusable != nil {
		return nil, nil, unusable
	}
	theirs := append([]string{current.Version}, slices.Sorted(maps.Keys(current.SupportedVersions))...)
	return nil, nil, fmt.Errorf("%w: it speaks %s, and this agent %s",
		ErrUnsupportedVersion, plaintext.Quote(strings.Join(theirs, ", ")), strings.Join(versionsOf(p.editions), ", "))
}

// fetchProfile gets a profile from the Company's own host, with no redirect (UCP §3).
// An older version's may also be on one of trusted, the hosts to which the Company's own
// profile sends its calls: a platform keeps them there, for all its stores.
func fetchProfile(ctx context.Context, s *poppy.Session, location string, trusted []string, from profileSource) (*profile, error) {
	bad := func(format string, args ...any) error {
		return fmt.Errorf("%w: %s %w", ErrBadProfile, plaintext.Quote(location), fmt.Errorf(format, args...))
	}
	if u, err := guard.ParseHTTPS(location); err != nil || guard.Authority(u) != s.Company().Domain && !slices.Contains(trusted, guard.Authority(u)) {
		return nil, bad("is not an HTTPS URL on the Company's own host, or on that of one of its endpoints")
	}
	ctx = guard.WithPurpose(ctx, guard.Purpose{Name: "ucp profile", Section: "UCP §3"})
	key := copies.Key{Kind: "ucp profile", Company: s.Company().Domain, URL: location}
	opts := guard.GetOptions{
		What: "the UCP profile", Accept: "application/json", MaxRedirects: -1, MaxBytes: s.Limits().DocumentBytes, Timeout: s.Limits().DocumentTimeout, Fresh: from == fromOrigin,
	}
	read := copies.Read
	if from == fromStore {
		read = copies.ReadStored
	}
	var found *profile
	left, err := read(ctx, hook.Of(s).DocumentClient(), key, opts, func(doc *guard.Document) (_ time.Duration, err error) {
		switch {
		case doc.Status/100 == 3:
			return 0, bad("redirects, which a profile may not")
		case doc.Status >= http.StatusInternalServerError || doc.Status == http.StatusTooManyRequests:
			return 0, fmt.Errorf("its profile at %s answered with status %d; try again later", plaintext.Quote(location), doc.Status)
		case doc.Status != http.StatusOK:
			return 0, bad("answered with status %d", doc.Status)
		}
		if found, err = parseProfile(doc.Body); err != nil {
			return 0, bad("%w", err)
		}
		return cache.Lifetime(doc.Header, profileFloor, profileCeiling), nil
	})
	if err != nil {
		return nil, err
	}
	found.lifetime = left
	return found, nil
}

// parseProfile reads the version first, since it decides the form of the rest. Of a
// version that this package does not speak, it reads only the way to the others.
func parseProfile(data []byte) (*profile, error) {
	var head struct {
		UCP *struct {
			Version           string            `json:"version"`
			SupportedVersions map[string]string `json:"supported_versions"`
			Services          any               `json:"services"`
		} `json:"ucp"`
	}
	switch err := strictjson.Unmarshal(data, &head); {
	case err != nil:
		return nil, fmt.Errorf("is malformed: %s", explain(err))
	case head.UCP == nil:
		return nil, errors.New(`has no "ucp" member`)
	case !versionSyntax.MatchString(head.UCP.Version):
		return nil, fmt.Errorf("has the ucp.version %s, which is not a date", plaintext.Quote(head.UCP.Version))
	}
	var doc struct {
		UCP profile `json:"ucp"`
	}
	if !slices.Contains(versionsOf(editions), head.UCP.Version) {
		doc.UCP = profile{Version: head.UCP.Version, SupportedVersions: head.UCP.SupportedVersions}
	} else if err := strictjson.Unmarshal(data, &doc); err != nil {
		return nil, fmt.Errorf("is malformed: %s", explain(err))
	}
	doc.UCP.hosts = endpointHosts(head.UCP.Services)
	return &doc.UCP, nil
}

// endpointHosts returns the host of each "endpoint" in services, however they are nested.
func endpointHosts(services any) (hosts []string) {
	switch services := services.(type) {
	case []any:
		for _, inner := range services {
			hosts = append(hosts, endpointHosts(inner)...)
		}
	case object:
		endpoint, _ := services["endpoint"].(string)
		if u, err := guard.ParseHTTPS(endpoint); err == nil {
			return []string{guard.Authority(u)}
		}
		return endpointHosts(slices.Collect(maps.Values(services)))
	}
	return hosts
}
