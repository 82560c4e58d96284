package cooldown

import (
	"cmp"
	"context"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/internal/wire/headers"
)

const (
	// saveTimeout bounds what a slow store adds to a refusal.
	saveTimeout = time.Second
	// assumedWait is for a wait that a fast clock stored without its length.
	assumedWait = 5 * time.Minute
)

// A record holds one User's waits at one Company, for the next process that
// opens a Session there. It expires with the last of them.
type record struct {
	Own         time.Time     `json:"own,omitzero"`
	OwnAsked    time.Duration `json:"own_asked,omitempty"`
	Issuer      time.Time     `json:"issuer,omitzero"`
	IssuerAsked time.Duration `json:"issuer_asked,omitempty"`
}

func recordPath(user vault.Path, company string) vault.Path { return user.Kind("wait").Named(company) }

// waits returns the waits of r, which may be nil, by this clock. One that began in
// the future was dated by a fast clock, and begins now instead.
func (r *record) waits() (own, issuer wait) {
	if r == nil {
		return wait{}, wait{}
	}
	return wait{r.Own, r.OwnAsked}.redated(), wait{r.Issuer, r.IssuerAsked}.redated()
}

func (w wait) redated() wait {
	length := min(w.asked, headers.LongestHold)
	if !clock.Ahead(w.until.Add(-cmp.Or(length, headers.LongestHold))) {
		return w
	}
	return wait{until: time.Now().Add(cmp.Or(length, assumedWait)), asked: w.asked}
}

// Recall takes up the waits that any instance has stored for user at company.
func (t *Table) Recall(ctx context.Context, user string, folder vault.Path, company string) error {
	r, err := vault.Get[record](ctx, recordPath(folder, company))
	if r == nil {
		return err
	}
	own, issuer := r.waits()
	t.hold(Server{company, Own}, user, own)
	t.hold(Server{company, Issuer}, user, issuer)
	if !own.until.Equal(r.Own) || !issuer.until.Equal(r.Issuer) {
		// Otherwise it would begin again at each reading.
		t.save(ctx, Server{company, Own}, user, own)
	}
	return nil
}

func (t *Table) save(ctx context.Context, server Server, user string, w wait) {
	if server.Part != Own && server.Part != Issuer {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
	defer cancel()
	folder, err := t.Vault.Known(ctx, user)
	if err == nil {
		_, err = vault.Update(ctx, recordPath(folder, server.Company), func(r *record) (*record, time.Time, error) {
			own, issuer := r.waits()
			if server.Part == Own {
				own = later(own, w)
			} else {
				issuer = later(issuer, w)
			}
			return &record{Own: own.until, OwnAsked: own.asked, Issuer: issuer.until, IssuerAsked: issuer.asked}, later(own, issuer).until, nil
		})
	}
	if err != nil {
		t.Logger.WarnContext(ctx, "a Retry-After was not saved; only this process knows of it", "company", server.Company, "error", err)
	}
}

func later(a, b wait) wait {
	if a.until.After(b.until) {
		return a
	}
	return b
}
