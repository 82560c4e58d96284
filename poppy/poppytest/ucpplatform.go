package poppytest

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/dunglas/httpsfv"
)

// A ucpPlatform is an agent's UCP profile. It does not change.
type ucpPlatform struct {
	UCP struct {
		Version      string
		Services     map[string][]ucpEntry
		Capabilities map[string][]ucpEntry
		Handlers     map[string][]ucpEntry `json:"payment_handlers"`
	}
	Keys        []ucpKey
	SigningKeys []ucpKey `json:"signing_keys"`

	fetched time.Time
}

type ucpEntry struct{ Version, Spec, Schema string }

type ucpKey struct{ Kid, D string }

// platform fetches and checks the profile that a request names (UCP's Overview,
// Business Requirements).
func (s *ucpStore) platform(q *ucpCall) (*ucpPlatform, *refusal) {
	s.mu.Lock()
	p := s.platforms[q.profile]
	s.mu.Unlock()
	if p != nil && time.Since(p.fetched) < agentCacheTime {
		return p, nil
	}

	u, err := url.Parse(q.profile)
	if err != nil || u.Scheme != "https" || u.Host == "" {
		return nil, q.bad(http.StatusBadRequest, "invalid_profile_url", "the profile URL %q is not HTTPS", q.profile)
	}
	data, err := q.fetchFromAgent(q.caller.ClientID, u)
	if err != nil {
		return nil, q.bad(http.StatusFailedDependency, "profile_unreachable", "the request %v", err)
	}
	p = &ucpPlatform{fetched: time.Now()}
	if err = json.Unmarshal(data, p); err == nil {
		err = p.check()
	}
	if err != nil {
		return nil, q.bad(http.StatusUnprocessableEntity, "profile_malformed", "the platform profile is malformed: %v", err)
	}
	s.mu.Lock()
	s.platforms[q.profile] = p
	s.mu.Unlock()
	return p, nil
}

func (p *ucpPlatform) check() error {
	if p.UCP.Version == "" || p.UCP.Services == nil || p.UCP.Handlers == nil {
		return errors.New("it lacks a version, services or payment_handlers")
	}
	if slices.ContainsFunc(slices.Concat(p.Keys, p.SigningKeys), func(k ucpKey) bool { return k.Kid == "" || k.D != "" }) {
		return errors.New("a key has no kid, or is private")
	}
	for _, registry := range []map[string][]ucpEntry{p.UCP.Services, p.UCP.Capabilities, p.UCP.Handlers} {
		for name, entries := range registry {
			for _, e := range entries {
				if e.Version == "" || e.Spec == "" || e.Schema == "" {
					return fmt.Errorf("%s lacks a version, a spec or a schema", name)
				}
				if strings.HasPrefix(name, "dev.ucp.") && !strings.HasPrefix(e.Schema, "https://ucp.dev/") {
					return fmt.Errorf("the schema of %s is not on ucp.dev", name)
				}
			}
		}
	}
	return nil
}

// negotiate sets the call's version and its active capabilities.
func (s *ucpStore) negotiate(q *ucpCall) *refusal {
	p, f := s.platform(q)
	if f != nil {
		return f
	}
	q.version = p.UCP.Version
	if !slices.Contains(q.opts.UCP.versions(), q.version) {
		return q.rejectUnlessStale(BadUCPRequest, &refusal{
			status: http.StatusUnprocessableEntity, code: "version_unsupported",
			description: fmt.Sprintf("UCP %s is not served here", q.version),
		})
	}
	shared := func(name string) bool {
		return slices.ContainsFunc(p.UCP.Capabilities[name], func(e ucpEntry) bool { return e.Version == q.version })
	}
	q.active = map[string]bool{}
	for name, extends := range ucpCapabilities(q.opts, q.version) {
		if shared(name) && (extends == nil || slices.ContainsFunc(extends, shared)) {
			q.active[name] = true
		}
	}
	return q.checkSignature(p)
}

// checkSignature checks what UCP asks of a signature beyond what Poppy does (UCP §4).
func (q *ucpCall) checkSignature(p *ucpPlatform) *refusal {
	if q.r.Header.Get("Content-Digest") != "" {
		sum := sha256.Sum256(q.body)
		if got, _ := q.dictionaryItem("Content-Digest", "sha-256").Value.([]byte); !slices.Equal(got, sum[:]) {
			return q.bad(http.StatusBadRequest, "digest_mismatch", "Content-Digest is not the body's SHA-256")
		}
	}
	inputs, err := httpsfv.UnmarshalDictionary(q.r.Header.Values("Signature-Input"))
	if err != nil || len(inputs.Names()) == 0 {
		return nil
	}
	member, _ := inputs.Get(inputs.Names()[0])
	input, ok := member.(httpsfv.InnerList)
	if !ok {
		return q.bad(http.StatusUnauthorized, "signature_invalid", "Signature-Input lists no components")
	}
	required := []string{"@method", "@authority", "@path"}
	if len(q.body) > 0 {
		required = append(required, "content-digest", "content-type")
	}
	for _, name := range []string{"ucp-agent", "idempotency-key"} {
		if q.r.Header.Get(name) != "" {
			required = append(required, name)
		}
	}
	if _, covered, _ := q.signatureBase(input); !containsAll(covered, required) {
		return q.bad(http.StatusUnauthorized, "signature_invalid", "the signature covers %v, but has to cover %v", covered, required)
	}
	keys := p.Keys
	if p.UCP.Version == ucpApril {
		keys = p.SigningKeys
	}
	if id := parameter[string](input.Params, "keyid"); !slices.ContainsFunc(keys, func(k ucpKey) bool { return k.Kid == id }) {
		return q.bad(http.StatusUnauthorized, "key_not_found", "the platform profile has no key %q", id)
	}
	return nil
}
