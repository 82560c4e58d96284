package poppytest

import (
	"bytes"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// A Rule names a kind of violation.
type Rule string

// The rules that an agent can break.
const (
	// UnknownAgent: the client ID was never added, or its documents cannot be fetched.
	UnknownAgent Rule = "unknown agent"
	// BadClientMetadata: the client metadata or its keys break §4.1.
	BadClientMetadata Rule = "bad client metadata"
	// BadSession: the Session JWT or its delegation is missing or breaks §5.2.
	BadSession Rule = "bad Session header"
	// BadVersion: Poppy-Version is missing or was never served.
	BadVersion Rule = "bad version"
	// BadExtensions: Poppy-Extensions is malformed or names what poppy.json does not.
	BadExtensions Rule = "bad extensions"
	// SessionChanged: a Session changed its User ID, Agent ID, version or extensions.
	SessionChanged Rule = "Session changed"
	// RepeatedJTI: a Session JWT, DPoP proof or client assertion came twice.
	RepeatedJTI Rule = "repeated jti"
	// SharedKey: a delegated or DPoP key served a second User ID or a second role.
	SharedKey Rule = "shared key"
	// Linkable: two Companies of one Network saw the same key or ID (§5.1).
	Linkable Rule = "linkable across Companies"
	// Misplaced: a token, Session header, proof or assertion went where it must not.
	Misplaced Rule = "misplaced credential"
	// BadToken: a token was never issued here, is another agent's or User's, or has the wrong scheme.
	BadToken Rule = "bad token"
	// WrongResource: a token went to a service that it is not for (§4.5).
	WrongResource Rule = "token for the wrong resource"
	// BadProof: a DPoP proof is missing, malformed or by the wrong key.
	BadProof Rule = "bad DPoP proof"
	// BadAssertion: a client assertion is missing or breaks §4.1.
	BadAssertion Rule = "bad client assertion"
	// BadOAuthRequest: a request to the issuer breaks §4.
	BadOAuthRequest Rule = "bad OAuth request"
	// BadOperatorSignature: a Web Bot Auth signature is wrong, or covers too little (§5.3).
	BadOperatorSignature Rule = "bad operator signature"
	// TooSoon: a request came before Retry-After or the polling interval was over.
	TooSoon Rule = "too soon"
	// BadApproval: an approval is malformed, is not for this request, User or channel, or
	// came in a Session that does not declare Operations.
	BadApproval Rule = "bad approval"
	// ApprovalAfterDecline: a declined approval came again (Operations §6).
	ApprovalAfterDecline Rule = "approval resent after a decline"
	// UserNotAsked: the agent approved by itself where it has to ask the User (Operations §5).
	UserNotAsked Rule = "User not asked"
	// ReusedIdempotencyKey: an approved request kept the key of the request that drew the terms.
	ReusedIdempotencyKey Rule = "reused Idempotency-Key"
	// HandlerPanic is no fault of the agent's: a handler of the Company panicked.
	HandlerPanic Rule = "handler panicked"
)

// maxViolations bounds those kept; Stats counts all.
const maxViolations = 1000

// A Violation is something that no correct agent sends.
type Violation struct {
	Rule Rule
	// Request is the method and the URL, without its query.
	Request string
	Detail  string
}

// String describes the violation.
func (v Violation) String() string { return fmt.Sprintf("%s: %s: %s", v.Rule, v.Request, v.Detail) }

// Violations returns the violations that have not been taken, oldest first.
func (c *Company) Violations() []Violation {
	c.record.violationsMu.Lock()
	defer c.record.violationsMu.Unlock()
	return slices.Clone(c.record.violations)
}

// TakeViolations returns and forgets the violations of the given rules, or of
// all rules if none is given. A test takes those that it expects.
func (c *Company) TakeViolations(rules ...Rule) []Violation {
	c.record.violationsMu.Lock()
	defer c.record.violationsMu.Unlock()
	var taken []Violation
	c.record.violations = slices.DeleteFunc(c.record.violations, func(v Violation) bool {
		take := len(rules) == 0 || slices.Contains(rules, v.Rule)
		if take {
			taken = append(taken, v)
		}
		return take
	})
	return taken
}

// violate can be called with or without c.mu.
func (c *Company) violate(r *http.Request, rule Rule, detail string) {
	v := Violation{Rule: rule, Request: r.Method + " https://" + r.Host + r.URL.EscapedPath(), Detail: detail}
	c.record.violationsMu.Lock()
	c.record.violationCount++
	if len(c.record.violations) < maxViolations {
		c.record.violations = append(c.record.violations, v)
	}
	c.record.violationsMu.Unlock()
	if report := c.options().OnViolation; report != nil {
		// In its own goroutine, which the Network waits for at Close, because c.mu may be held.
		c.network.running.Go(func() { report(v) })
	}
}

func (x *exchange) violate(rule Rule, format string, args ...any) {
	x.co.violate(x.r, rule, fmt.Sprintf(format, args...))
}

// reject records that f answers a violation, and returns f.
func (x *exchange) reject(rule Rule, f *refusal) *refusal {
	x.violate(rule, "%s", f.description)
	return f
}

// rejectUnlessStale is reject for what an agent with outdated documents could honestly send.
func (x *exchange) rejectUnlessStale(rule Rule, f *refusal) *refusal {
	if x.co.changed.Load() {
		return f
	}
	return x.reject(rule, f)
}

// refuseCredentials records the headers of a Session at a place outside any.
func (x *exchange) refuseCredentials() {
	for _, name := range []string{"Poppy-Session", "Poppy-Version", "Poppy-Extensions", "Poppy-Approval"} {
		if x.r.Header[name] != nil {
			x.violate(Misplaced, "%s went to a place that takes no Session (§5.2)", name)
			break
		}
	}
	if x.route.place != placePage {
		x.refuseToken()
	}
	if x.route.place < placeOAuth && x.co.ownsForm(x.body) {
		x.violate(Misplaced, "a client assertion or token went to a place that is no OAuth endpoint (§3)")
	}
}

func (x *exchange) refuseToken() {
	if x.r.Header.Get("Authorization") != "" {
		x.violate(Misplaced, "Authorization went to a place that takes no token (§5.2)")
	} else if x.r.Header.Get("DPoP") != "" && x.route.place != placeOAuth && x.route.place != placeUnchecked {
		x.violate(Misplaced, "a DPoP proof went to a place that takes no token (§5.2)")
	}
}

func (x *exchange) checkURL() {
	if x.co.holdsToken([]byte(x.r.RequestURI)) || x.r.URL.RawQuery != "" && x.co.ownsForm([]byte(x.r.URL.RawQuery)) {
		x.co.violate(withoutPath(x.r), Misplaced, "a token or JWT is in the URL (§5.6)")
	}
}

// withoutPath names a request whose path may hold a token.
func withoutPath(r *http.Request) *http.Request {
	return &http.Request{Method: r.Method, Host: r.Host, URL: &url.URL{}}
}

// checkForeign records the Company's credentials in a request to someone else.
func (c *Company) checkForeign(r *http.Request, body []byte) {
	proofTarget, _ := url.Parse(peekClaims(r.Header.Get("DPoP")).HTU)
	var what string
	switch {
	case peekClaims(r.Header.Get("Poppy-Session")).Audience == c.Identifier():
		what = "a Session JWT"
	case c.holdsToken([]byte(r.Header.Get("Authorization") + r.RequestURI)):
		what = "a token"
	case proofTarget != nil && c.routing.Load().hosts[hostname(proofTarget.Host)]:
		what = "a DPoP proof"
	case c.ownsForm(body) || c.ownsForm([]byte(r.URL.RawQuery)):
		what = "a JWT or token"
	default:
		return
	}
	c.violate(withoutPath(r), Misplaced, what+" for "+c.Domain()+" went to another host (§3, §5.2)")
}

func (c *Company) holdsToken(text []byte) bool {
	return bytes.Contains(text, []byte(c.idPrefix(accessTokenKind))) || bytes.Contains(text, []byte(c.idPrefix(refreshTokenKind)))
}

// ownsForm reports whether a form holds a token of the Company or a JWT for it.
func (c *Company) ownsForm(form []byte) bool {
	if c.holdsToken(form) {
		return true
	}
	if !bytes.Contains(form, []byte("=eyJ")) {
		return false
	}
	for field := range strings.SplitSeq(string(form), "&") {
		if _, value, _ := strings.Cut(field, "="); peekClaims(value).Audience == c.Identifier() {
			return true
		}
	}
	return false
}
