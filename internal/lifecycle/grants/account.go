package grants

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/jobs"
	"github.com/poppygo/poppy-go/internal/lifecycle/parked"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// A sign-out reaches other instances within recheckEvery and recheckTimeout
// together, while their store answers.
const (
	recheckEvery   = 3 * time.Second
	recheckTimeout = time.Second
)

// An Account is one User's sign-in at one Company, under one label. It is safe
// for concurrent use.
type Account struct {
	manager                     *Manager
	path                        vault.Path
	identifier, label, clientID string

	state   atomic.Pointer[State]
	backlog backlog
	// askedAt is when the refresh that awaits the issuer's answer was sent, or nil.
	askedAt atomic.Pointer[time.Time]
}

// An Issuer is the way to an account's issuer.
type Issuer interface {
	// Issuer makes the client, when one is needed.
	Issuer() *signin.Client
	// TokenOwner names the one Session that the client's access tokens serve. It is
	// "" where they serve all of the account's Sessions.
	TokenOwner() string
}

// A tokenTarget is what an access token is good for.
type tokenTarget struct{ resource, owner string }

// key names the target among a grant's tokens.
func (t tokenTarget) key() string {
	if t.owner == "" {
		return t.resource
	}
	return t.resource + " " + t.owner
}

// Key identifies the account among all of an Agent's.
func (a *Account) Key() string { return a.path.Key() }

// State returns the account as the store had it at most a few seconds ago. While
// the store fails, it returns what was read last.
func (a *Account) State(ctx context.Context) (*State, error) {
	s := a.state.Load()
	if s != nil && time.Since(s.checked) < recheckEvery {
		return s, nil
	}
	if s == nil { // Otherwise the wait below has a limit.
		_, leave, err := appcode.Enter(ctx, a.jobKey("read"))
		if err != nil {
			return nil, err
		}
		defer leave()
	}
	flight := a.detached(ctx, "read", func(ctx context.Context) error {
		_, err := a.Reload(ctx)
		if err != nil {
			a.manager.noteStoreFailure()
		}
		return err
	})
	if s == nil {
		err := await(ctx, flight)
		return a.state.Load(), err
	}
	if a.manager.storeRecentlyFailed() {
		return s, nil
	}
	timeout := time.NewTimer(recheckTimeout)
	defer timeout.Stop()
	select {
	case result := <-flight:
		if result.Err != nil {
			a.manager.Logger.WarnContext(ctx, "a sign-in could not be rechecked; using it as last read", "error", result.Err)
		}
	case <-timeout.C:
		a.manager.noteStoreFailure()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	return a.state.Load(), nil
}

// Reload reads the account from the store now.
func (a *Account) Reload(ctx context.Context) (*State, error) {
	before, started := a.state.Load(), time.Now()
	r, err := vault.Get[record](ctx, a.path)
	if err != nil {
		return nil, err
	}
	if r != nil && clock.Ahead(r.AnsweredAt) {
		// A failure leaves it to the next reading.
		if s, err := a.update(ctx, (*record).redateAnswer); err == nil {
			return s, nil
		}
	}
	return a.publish(r, before, started)
}

// redateAnswer moves an answer that a fast clock dated to now. Until its date, it
// would keep the User from being asked, and outrank a sign-in that is saved late.
func (r *record) redateAnswer() bool {
	ahead := clock.Ahead(r.AnsweredAt)
	if ahead {
		r.AnsweredAt = time.Now()
	}
	return ahead
}

// update changes the record, which is blank if there is none. change reports
// whether it changed anything, and may run more than once.
func (a *Account) update(ctx context.Context, change func(*record) bool) (*State, error) {
	before, started := a.state.Load(), time.Now()
	var announced jobs.Announcement
	defer announced.After(ctx, a.path)
	r, err := vault.Update(ctx, a.path, func(r *record) (*record, time.Time, error) {
		if r == nil {
			r = &record{Identifier: a.identifier, Label: a.label, ClientID: a.clientID}
		}
		held := slices.Clone(r.Grants)
		if !change(r) {
			return nil, time.Time{}, vault.ErrUnchanged
		}
		r.Revision++
		signedIn := len(r.Grants) > 0 && !slices.Contains(held, r.Grants[0])
		if !signedIn && (len(held) == 0 || len(r.Grants) > 0) {
			return r, time.Time{}, nil
		}
		r.Changes = append(r.Changes[max(len(r.Changes)-maxChanges+1, 0):], Change{session.NewID(), time.Now(), r.Ended, parked.Origin(ctx)})
		return r, time.Time{}, announced.Before(ctx, a.path, jobs.Mark{Subject: jobs.Subject{Kind: jobs.Accounts, ID: a.identifier}})
	})
	if err != nil {
		return nil, err
	}
	return a.publish(r, before, started)
}

// publish makes r the current state unless a later one is, and returns r's. r is
// no older than before, which was current when it was asked for, even if the
// record has been erased since. Against any other state, the revision decides.
func (a *Account) publish(r *record, before *State, checked time.Time) (*State, error) {
	for {
		current := a.state.Load()
		next, err := newState(r, current)
		if err != nil {
			return nil, err
		}
		next.checked = checked
		if current != before && current.record.Revision > next.record.Revision || a.state.CompareAndSwap(current, next) {
			return next, nil
		}
	}
}

// Credential returns a token for resource other than rejected, which may be nil.
// It refreshes if need be, and returns nil if that service is used signed out.
func (a *Account) Credential(ctx context.Context, issuer Issuer, resource string, rejected *Credential) (*Credential, error) {
	s, err := a.State(ctx)
	if err != nil {
		return nil, err
	}
	at := tokenTarget{resource, issuer.TokenOwner()}
	held, signedIn := s.credential(at)
	if held != nil && held.is(rejected) {
		held = nil
	}
	if !signedIn || held != nil && time.Now().Before(held.renewAt) {
		return held, nil
	}
	return a.renewed(ctx, issuer, at, held, rejected)
}

func (a *Account) renewed(ctx context.Context, issuer Issuer, at tokenTarget, held, rejected *Credential) (*Credential, error) {
	a.manager.resumeRetries()
	client := issuer.Issuer()
	ctx, leave, err := appcode.Enter(ctx, a.jobKey("refresh "+at.key()))
	if err != nil {
		return nil, err
	}
	defer leave()
	// A refresh that this caller merely joins may end with the token that it
	// rejected, or be overtaken by a sign-in. The next one is its own.
	for try := range 3 {
		flight := a.detached(ctx, "refresh "+at.key(), func(ctx context.Context) error {
			return a.refresh(ctx, client, at, rejected)
		})
		if err := a.awaitRefresh(ctx, flight, client, held); err != nil {
			if _, unsaved := errors.AsType[*unsavedError](err); held == nil || unsaved || ctx.Err() != nil || !time.Now().Before(held.expires) {
				return nil, err
			}
			a.manager.Logger.WarnContext(ctx, "a refresh failed; using the token that has yet to expire", "error", err)
			return held, nil
		}
		if c, signedIn := a.state.Load().credential(at); !signedIn || c != nil && (try > 0 || !c.is(rejected)) {
			return c, nil
		}
	}
	return nil, errors.New("the sign-in kept changing while its token was refreshed; try again")
}

// Cover gets a token for resource with scopes if the grant has them (§7), and
// reports whether it does. used is the token that fell short, or nil.
func (a *Account) Cover(ctx context.Context, issuer Issuer, resource string, scopes []string, used *Credential) (bool, error) {
	// The User may have signed in on another instance a moment ago.
	s, err := a.Reload(ctx)
	if err != nil || !s.Covers(resource, scopes) {
		return false, err
	}
	if held, _ := s.credential(tokenTarget{resource, issuer.TokenOwner()}); held != nil && len(missing(held.scopes, scopes)) > 0 {
		used = held
	}
	c, err := a.Credential(ctx, issuer, resource, used)
	return c != nil, err
}
