package sessions

import (
	"context"
	"fmt"
	"net/url"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/session"
)

const (
	// arrivalMargin keeps a delegation valid until its request has arrived (§5.2).
	arrivalMargin = 30 * time.Second
	// renewalTime bounds one try at renewing, and so the time until the next.
	renewalTime = 30 * time.Second
)

// signing is a View's signer under one delegation.
type signing struct {
	signer          *session.Signer
	renewAt, usable time.Time
}

func (v *View) signer(ctx context.Context) (*session.Signer, error) {
	current, now := v.signing.Load(), time.Now()
	if current == nil || now.After(current.usable) {
		return v.renew(ctx)
	}
	if now.After(current.renewAt) {
		// The next delegation is made beside the requests, so that a slow KMS
		// delays none of them.
		postponed := *current
		postponed.renewAt = now.Add(renewalTime)
		if v.signing.CompareAndSwap(current, &postponed) {
			go v.renewAside(context.WithoutCancel(ctx))
		}
	}
	return current.signer, nil
}

// Find is [destination.Site.Find]. While that waits for a description, the Session's
// first delegation is got beside it.
func (v *View) Find(ctx context.Context, method string, u *url.URL, learned *destination.Listed) (destination.Destination, error) {
	if v.signing.Load() == nil && v.Tokens == nil && v.NeedsLoad(u, learned) {
		go func() { _, _ = v.renew(ctx) }() // Signing tries again, and reports a failure.
	}
	return v.Site.Find(ctx, method, u, learned)
}

func (v *View) renewAside(ctx context.Context) {
	if _, err := v.renew(ctx); err != nil {
		v.session.manager.Logger.WarnContext(ctx, "a delegation was not renewed; the current one is still valid", "error", err)
	}
}

func (v *View) renew(ctx context.Context) (*session.Signer, error) {
	delegation, err := v.session.manager.delegations.Get(ctx, v.wire.UserID,
		func(ctx context.Context, _ *cache.Entry[*session.Delegation]) (cache.Entry[*session.Delegation], error) {
			// Callers who keep arriving would otherwise keep a lost call alive for ever.
			ctx, cancel := context.WithTimeout(ctx, renewalTime)
			defer cancel()
			d, err := v.delegate(ctx)
			if err != nil {
				return cache.Entry[*session.Delegation]{}, err
			}
			return cache.Entry[*session.Delegation]{Value: d, Expires: d.RenewAt()}, nil
		})
	if err != nil {
		return nil, fmt.Errorf("delegating a key for %s: %w", v.Company.Domain, err)
	}
	signer, err := delegation.Signer(session.Claims{
		Audience: v.wire.Identifier, SID: v.SID, AgentID: v.wire.AgentID, Version: v.wire.Version, Extensions: v.wire.Declaration,
	})
	if err != nil {
		return nil, err
	}
	v.signing.Store(&signing{signer: signer, renewAt: delegation.RenewAt(), usable: delegation.ExpiresAt().Add(-arrivalMargin)})
	return signer, nil
}

type storedDelegation struct {
	Delegation string `json:"delegation"`
}

// delegate returns the stored delegation, or makes one. The store only saves a
// call to the signer, so its failures stop nothing.
func (v *View) delegate(ctx context.Context) (*session.Delegation, error) {
	m, path := v.session.manager, v.session.folder.Kind("delegation").Named(v.wire.UserID)
	stored, storeErr := vault.Get[storedDelegation](ctx, path)
	if stored != nil {
		d, err := m.Identity.ImportDelegation(session.NewSecret(stored.Delegation))
		// One that an instance with a fast clock made is not valid yet.
		now := time.Now()
		if err == nil && d.UserID() == v.wire.UserID && !now.Before(d.IssuedAt()) && now.Before(d.RenewAt()) {
			return d, nil
		}
	}
	d, err := m.Identity.Delegate(ctx, v.wire.UserID, &session.DelegationOptions{
		Lifetime: m.DelegationLifetime, PreferES256: v.Company.Traits.MayRefusePS384,
	})
	if err != nil {
		return nil, err
	}
	if storeErr == nil {
		storeErr = vault.Put(ctx, path, &storedDelegation{d.Export().Reveal()}, d.RenewAt())
	}
	if storeErr != nil {
		m.Logger.WarnContext(ctx, "a delegation was not saved", "error", storeErr)
	}
	return d, nil
}
