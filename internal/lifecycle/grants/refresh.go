package grants

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/lease"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// A swap protects the store, not the issuer: if a slow holder and its successor
// both send one refresh token, the issuer takes it for theft and revokes the
// grant. So the lease is marked as sent just before the token leaves, and a
// successor gives a holder that has sent a grace period to save its answer.

var errLeaseLost = errors.New("another instance took over the refresh")

// A refreshAttempt is one instance's attempt to refresh a token while it holds the lease.
type refreshAttempt struct {
	account *Account
	holder  lease.Holder
	tokenTarget
	grant   *grant // as it was when the lease was taken
	dpopKey *session.DPoPKey
	lost    bool
	// answerLost means that the issuer may have acted on a request whose answer never came.
	answerLost bool
}

// refresh returns once the account has a usable token for a target, whoever got
// it, or is signed out there.
func (a *Account) refresh(ctx context.Context, client *signin.Client, at tokenTarget, rejected *Credential) error {
	if err := a.flush(ctx); err != nil {
		return err
	}
	// Long enough to outwait several holders that die in turn.
	waiting, cancel := context.WithTimeout(ctx, 12*a.manager.Lease)
	defer cancel()
	for {
		t := &refreshAttempt{account: a, holder: lease.NewHolder(a.manager.Lease), tokenTarget: at}
		if err := t.acquire(waiting, rejected); err != nil {
			return fmt.Errorf("refreshing the sign-in at %s: %w", client.Company.Domain, err)
		}
		if t.grant == nil {
			return nil
		}
		if again, err := t.run(ctx, client); !again {
			return err
		}
	}
}

// acquire takes the lease, and leaves t.grant nil if no refresh is needed by then.
func (t *refreshAttempt) acquire(ctx context.Context, rejected *Credential) error {
	term := t.account.manager.Lease
	// The lease has been seen to end at until since the time unchangedSince.
	var until, unchangedSince time.Time
	for range lease.Attempts(ctx) {
		var busy bool
		s, err := t.account.update(ctx, func(r *record) bool {
			t.grant, busy = nil, false
			g := r.grantFor(t.resource)
			if g == nil || g.serves(t.tokenTarget, rejected) {
				return false
			}
			if r.Lease != nil && !r.Lease.Until.Equal(until) {
				until, unchangedSince = r.Lease.Until, time.Now()
			}
			// After an outage of the store, or by a fast clock here, the grace period is
			// long over though the holder is alive. It gets time for one more heartbeat.
			busy = r.Lease.Live() || r.Lease != nil && r.Lease.Sent &&
				(time.Since(r.Lease.End()) < 2*term || time.Since(unchangedSince) < term/2)
			if !busy {
				g.AnswerLost = g.AnswerLost || r.Lease != nil && r.Lease.Sent
				t.grant, r.Lease = g, t.holder.NewLease()
			}
			return !busy
		})
		if err != nil {
			return err
		}
		if !busy {
			if t.grant != nil {
				t.dpopKey = s.keys[t.grant.ID]
			}
			return nil
		}
	}
	return errors.New("other instances have held the refresh for too long; try again")
}

func (g *grant) serves(at tokenTarget, rejected *Credential) bool {
	t, ok := g.Tokens[at.key()]
	return ok && time.Now().Before(t.RenewAt) && (rejected == nil || rejected.Token.Value().Reveal() != t.Value)
}

// run refreshes and saves. It reports whether the account has to be looked at again.
func (t *refreshAttempt) run(ctx context.Context, client *signin.Client) (again bool, err error) {
	a := t.account
	stop := t.holder.Heartbeat(ctx, func(ctx context.Context) { _ = t.extend(ctx, false) })
	defer stop()

	answer, err := t.ask(ctx, client)
	if answer != nil {
		if saveErr := t.commit(ctx, client, answer); saveErr != nil {
			return false, saveErr
		}
		return false, err
	}
	dead, unserved := errors.Is(err, signin.ErrInvalidGrant), errors.Is(err, signin.ErrInvalidTarget)
	s, saveErr := a.update(ctx, func(r *record) bool {
		released := t.holder.Release(&r.Lease)
		g := r.grantByID(t.grant.ID)
		switch {
		case g == nil:
			return released
		case unserved:
			g.refuse(t.resource)
			return true
		case dead && g.RefreshToken == t.grant.RefreshToken: // Otherwise the store has a newer, good one.
			r.RevokesTogether = r.RevokesTogether || g.AtRisk
			r.Grants = slices.DeleteFunc(r.Grants, func(other *grant) bool { return other == g })
			if len(r.Grants) == 0 {
				r.Ended = Refused
				if g.AnswerLost || t.answerLost {
					r.Ended = RefreshLost
				}
			}
			return true
		case t.answerLost:
			g.AnswerLost = true
			return true
		}
		return released
	})
	if !dead && !unserved && !t.lost {
		return false, err
	}
	a.manager.Logger.InfoContext(ctx, "a refresh was not granted", "company", client.Company.Domain, "error", err)
	if saveErr == nil && dead && !s.SignedIn() {
		a.revokeReplaced(ctx, client, s.record.Retired)
	}
	return saveErr == nil, saveErr
}

// ask sends the refresh, and once more at once if its answer is lost: an issuer
// that takes a rotated token again does so only for some seconds. At any other,
// the stored token would be refused whenever it was next sent.
func (t *refreshAttempt) ask(ctx context.Context, client *signin.Client) (*signin.Grant, error) {
	defer t.account.askedAt.Store(nil)
	transport := &refreshTransport{attempt: t, next: client.HTTPClient.Transport, timeout: client.Timeout + lateAnswerTime}
	marking := *client
	marking.HTTPClient = &http.Client{Transport: transport}
	stored := &signin.Grant{
		Issuer: t.account.identifier, RefreshToken: session.NewSecret(t.grant.RefreshToken), Scopes: t.grant.Scopes,
		Resources: t.grant.Resources, DPoPKey: t.dpopKey,
	}
	answer, err := marking.Refresh(ctx, stored, signin.RefreshRequest{Resource: t.resource})
	if answer == nil && transport.answerLost {
		t.answerLost = true
		return marking.Refresh(ctx, stored, signin.RefreshRequest{Resource: t.resource})
	}
	return answer, err
}

// extend renews the lease, if it is still this attempt's and its token still the
// stored one.
func (t *refreshAttempt) extend(ctx context.Context, sending bool) error {
	var held bool
	_, err := t.account.update(ctx, func(r *record) bool {
		g := r.grantByID(t.grant.ID)
		held = g != nil && g.RefreshToken == t.grant.RefreshToken && t.holder.Extend(r.Lease)
		if held {
			r.Lease.Sent = r.Lease.Sent || sending
		}
		return held
	})
	if err == nil && !held {
		return errLeaseLost
	}
	return err
}

// commit saves the issuer's answer, provided that the stored refresh token is
// still the one that was sent. The lease may have passed on by now.
func (t *refreshAttempt) commit(ctx context.Context, client *signin.Client, answer *signin.Grant) error {
	a, successor := t.account, answer.RefreshToken.Reveal()
	return a.saveInOrder(ctx, client, func(ctx context.Context) error {
		var orphaned bool
		_, err := a.update(ctx, func(r *record) bool {
			held := t.holder.Release(&r.Lease)
			g := r.grantByID(t.grant.ID)
			orphaned = g == nil && successor != t.grant.RefreshToken
			if orphaned && (len(r.Grants) > 0 || r.Ended != "") {
				r.retireToken(successor)
				return true
			}
			if g == nil || g.RefreshToken != t.grant.RefreshToken {
				return held
			}
			g.RefreshToken, g.Scopes, g.AtRisk = successor, answer.Scopes, false
			g.AnswerLost = false
			g.keep(answer.Token, t.owner, held)
			if answer.Token != nil {
				r.noteServed(g, t.resource)
			}
			return true
		})
		if err == nil && orphaned {
			// The User signed out or in meanwhile, and no one else knows this token.
			a.revokeReplaced(ctx, client, []string{successor})
		}
		return err
	})
}
