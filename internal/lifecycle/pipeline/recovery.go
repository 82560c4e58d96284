package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/grants"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/internal/wire/headers"
	"github.com/poppygo/poppy-go/session"
)

// recovery counts what has been tried for one call, so that each remedy is bounded.
type recovery struct {
	rejected                                         *grants.Credential
	refreshes, nonces, replacements, versions, waits int
	covered                                          bool
	// withoutSession means that a page has refused the Session headers.
	withoutSession bool
	asked          [][]string
	// challenged are all the scopes that the service has said the request needs.
	challenged []string
}

// countTry reports whether a remedy may be tried once more.
func countTry(tries *int, limit int) bool {
	*tries++
	return *tries <= limit
}

// readRefusal returns the error that resp reports, or nil if it is the
// server's own answer.
func (c *call) readRefusal(resp *http.Response) error {
	domain := c.view.Company.Domain
	noteAskedWait(c.Context, resp)
	if resp.StatusCode == http.StatusTooManyRequests {
		wait, _ := headers.RetryAfter(resp.Header)
		limit := &session.RateLimitError{Company: domain, RetryAfter: wait}
		if c.Options.Refusal != nil {
			limit.Description = cmp.Or(c.Options.Refusal(resp), &session.RefusalError{}).Description
		}
		return limit
	}
	if c.to.Kind == destination.Public || resp.StatusCode >= http.StatusInternalServerError {
		return nil
	}
	refusal := c.view.Protocol.Refusal(c.to, resp)
	if refusal == nil && c.Options.Refusal != nil {
		refusal = c.Options.Refusal(resp)
	}
	if refusal == nil {
		return nil
	}
	if aboutToken(refusal.Code) {
		if c.to.Unsure != nil {
			return fmt.Errorf("%s wants a token for a URL that is not known to be one of its APIs: %w", domain, c.to.Unsure)
		}
		// With no issuer, or where no token goes, a challenge is about some other login.
		if !c.to.TakesToken() || c.view.Company.Issuer == nil {
			return nil
		}
	}
	c.removeEchoes(refusal)
	refusal.Scopes = c.view.SplitScopes(refusal.Scopes)
	return refusal
}

func aboutToken(code string) bool {
	switch code {
	case session.CodeInvalidToken, session.CodeInsufficientScope, session.CodeUseDPoPNonce, session.CodeInvalidDPoPProof:
		return true
	}
	return false
}

// recoverFrom returns nil if the request is worth sending again. A refused request
// was not acted on, so that goes for writes too (§7).
func (c *call) recoverFrom(err error, header http.Header) error {
	refusal, ok := errors.AsType[*session.RefusalError](err)
	if !ok {
		return err
	}
	switch refusal.Code {
	case session.CodeSessionEnded:
		// Replaced even when this call gives up, so that the next starts afresh.
		if err := c.Session.Replace(c.Context, c.view.SID); err != nil || countTry(&c.replacements, 1) {
			return err
		}
	case session.CodeInvalidSession:
		c.view.RecheckSoon()
		// The User-Agent still says who asks (§5.2, §5.6).
		if c.to.Kind == destination.Page && c.repeat == Read && !c.withoutSession {
			c.Path.Observer.Logger.WarnContext(c.Context, "a page refused the Session's headers, and is fetched without them", "company", c.view.Company.Domain)
			c.withoutSession = true
			return nil
		}
	case session.CodeVersionUnsupported:
		if countTry(&c.versions, 1) {
			if changed, err := c.Session.Rediscover(c.Context, c.view); changed || err != nil {
				return err
			}
		}
	case session.CodeUseDPoPNonce:
		if c.credential != nil && header.Get("DPoP-Nonce") != "" && countTry(&c.nonces, 3) {
			return nil
		}
	case session.CodeInvalidToken:
		if c.credential == nil {
			return c.signIn(refusal)
		}
		if countTry(&c.refreshes, 2) {
			// The token may be sound, but meant for another service (§4.5).
			if refusal.ResourceMetadata != "" && c.refreshes == 1 {
				c.view.ForgetResource(c.to)
			}
			c.rejected = c.credential
			return nil
		}
	case session.CodeInsufficientScope:
		return c.signIn(refusal)
	}
	return refusal
}

// signIn meets a challenge from the stored grant if that covers it, and asks
// the User otherwise.
func (c *call) signIn(refusal *session.RefusalError) (err error) {
	need := Need{Scopes: grants.AccountScopes(refusal.Scopes), Stamp: c.stamp, Unattended: c.Options.Unattended || IsSignedOut(c.Context) || c.Value(unattendedKey{}) != nil}
	if len(need.Scopes) == 0 {
		need.Scopes = c.Options.Scopes
	}
	c.challenged = append(c.challenged, refusal.Scopes...)
	if account := c.view.Account; account != nil && !IsSignedOut(c.Context) {
		if need.Resource, err = c.view.Resource(c.Context, c.to); err != nil {
			return err
		}
		if !c.covered {
			if c.covered, err = account.Cover(c.Context, c.view, need.Resource, need.Scopes, c.credential); c.covered || err != nil {
				return err
			}
		}
	}
	// The User is asked once for the same scopes, and twice in all.
	again := slices.ContainsFunc(c.asked, func(scopes []string) bool { return slices.Equal(scopes, need.Scopes) }) && !c.grantedElsewhere(need)
	need.Unattended = need.Unattended || again || len(c.asked) == 2
	c.asked = append(c.asked, need.Scopes)
	if err := c.Prompter.SignIn(c.Context, c.view, need); err != nil || !need.Unattended {
		return err
	}
	return refusal
}

// grantedElsewhere reports that the User has given the scopes, but that the issuer
// wants a grant of its own for this service.
func (c *call) grantedElsewhere(need Need) bool {
	if c.view.Account == nil || need.Resource == "" {
		return false
	}
	state, err := c.view.Account.State(c.Context)
	return err == nil && state.Covers("", need.Scopes) && !state.Covers(need.Resource, need.Scopes)
}

// waitOutIssuer waits once if a refresh was put off by a short Retry-After.
func (c *call) waitOutIssuer(err error) bool {
	limit, ok := errors.AsType[*session.RateLimitError](err)
	return ok && limit.RetryAfter > 0 && countTry(&c.waits, 1) &&
		clock.Fits(c, limit.RetryAfter, c.Path.MaxWait) && clock.Pause(c, clock.AtLeast(limit.RetryAfter)) == nil
}
