package poppytest

import (
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"
)

// A Request is an entry in the Company's log.
type Request struct {
	Time   time.Time
	Method string
	// URL is absolute.
	URL    *url.URL
	Header http.Header
	// Body is cut at 64 KiB.
	Body []byte
	// Caller is nil unless the request had a valid Session JWT.
	Caller *Caller
	// Status is 0 while there is no answer. A lost answer has one.
	Status int
	// Faults are those that struck the request.
	Faults []FaultKind
}

// Stats count what happened at a Company, whatever [Options.MaxLog] is.
type Stats struct {
	Requests, Violations, Faults int
	// Sessions counts distinct sids.
	Sessions int
	// SignIns counts the grants made, and LiveGrants those not revoked since.
	SignIns, LiveGrants int
	// Refreshes counts those that succeeded.
	Refreshes int
	// RefreshReuses counts replaced refresh tokens that came again, each of
	// which revoked a grant. RefreshesAfterLoss counts them instead when a fault
	// had dropped the answer that held the replacement.
	RefreshReuses, RefreshesAfterLoss int
	// Revocations counts the grants that agents revoked.
	Revocations int
	// NonceChallenges counts use_dpop_nonce answers.
	NonceChallenges int
}

// A record is what a test can ask about. Company.mu guards all but the violations.
type record struct {
	stats     Stats
	requests  latest[*Request]
	approvals latest[Approval]
	performed latest[Performed]
	secrets   latest[string]
	times     map[string]int // performed, by action

	violationsMu   sync.Mutex
	violations     []Violation
	violationCount int
}

// latest is a list that keeps only its newest items.
type latest[T any] []T

func (l *latest[T]) add(item T, limit int) {
	*l = append(*l, item)
	if extra := len(*l) - max(limit, 0); extra > 0 {
		clear((*l)[:extra])
		*l = (*l)[extra:]
	}
}

func (x *exchange) logRequest() {
	u := *x.r.URL
	u.Scheme, u.Host = "https", x.r.Host
	x.entry = &Request{Time: x.arrived, Method: x.r.Method, URL: &u, Header: x.r.Header.Clone(), Body: slices.Clone(x.body[:min(len(x.body), 64<<10)])}
	c := x.co
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sweep(x.arrived)
	c.record.stats.Requests++
	c.record.requests.add(x.entry, x.opts.MaxLog)
}

// newSecret returns a new token or code, and records it. The caller holds c.mu.
func (c *Company) newSecret(kind string) string { return c.keepSecret(c.newID(kind)) }

func (c *Company) keepSecret(secret string) string {
	c.record.secrets.add(secret, c.options().MaxLog)
	return secret
}

// Requests returns the latest requests to the Company, in order of arrival.
func (c *Company) Requests() []Request {
	c.mu.Lock()
	defer c.mu.Unlock()
	requests := make([]Request, len(c.record.requests))
	for i, entry := range c.record.requests {
		requests[i] = *entry
	}
	return requests
}

// RequestsTo returns those of [Company.Requests] with the method ("" is any)
// and a path that matches, in which * stands for any text.
func (c *Company) RequestsTo(method, path string) []Request {
	return slices.DeleteFunc(c.Requests(), func(r Request) bool {
		return method != "" && r.Method != method || !wildcardMatch(path, r.URL.Path)
	})
}

// Stats returns the Company's counts.
func (c *Company) Stats() Stats {
	c.mu.Lock()
	stats := c.record.stats
	stats.LiveGrants = len(c.issuer.grants)
	c.mu.Unlock()
	c.record.violationsMu.Lock()
	defer c.record.violationsMu.Unlock()
	stats.Violations = c.record.violationCount
	return stats
}

// Secrets returns what a test should not find in an agent's logs and errors:
// the accounts' passwords and one-time codes, the latest tokens and codes that
// the Company issued, and the JWTs and PKCE verifiers that it accepted.
func (c *Company) Secrets() []string {
	c.mu.Lock()
	secrets := slices.Clone([]string(c.record.secrets))
	c.mu.Unlock()
	for _, a := range c.options().Accounts {
		secrets = append(secrets, a.Password, a.OneTimeCode)
	}
	return slices.DeleteFunc(secrets, func(s string) bool { return s == "" })
}
