package cooldown

import (
	"context"
	"time"

	"github.com/poppygo/poppy-go/internal/vault"
)

// savePatience bounds what a slow store adds to a refusal.
const savePatience = time.Second

// A record holds one User's waits at one Company, for the next process that
// opens a Session there. It expires with the last of them.
type record struct {
	Own    time.Time `json:"own,omitzero"`
	Issuer time.Time `json:"issuer,omitzero"`
}

func recordPath(user vault.Path, company string) vault.Path { return user.Kind("wait").Named(company) }

// Recall takes up the waits that any instance has stored for user at company.
func (t *Table) Recall(ctx context.Context, user string, folder vault.Path, company string) error {
	r, err := vault.Get[record](ctx, recordPath(folder, company))
	if r != nil {
		t.hold(Server{company, Own}, user, r.Own)
		t.hold(Server{company, Issuer}, user, r.Issuer)
	}
	return err
}

func (t *Table) save(ctx context.Context, server Server, user string, until time.Time) {
	if server.Part != Own && server.Part != Issuer {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), savePatience)
	defer cancel()
	folder, err := t.Vault.User(ctx, user)
	if err == nil {
		_, err = vault.Update(ctx, recordPath(folder, server.Company), func(r *record) (*record, time.Time, error) {
			if r == nil {
				r = &record{}
			}
			if server.Part == Own {
				r.Own = later(r.Own, until)
			} else {
				r.Issuer = later(r.Issuer, until)
			}
			return r, later(r.Own, r.Issuer), nil
		})
	}
	if err != nil {
		t.Logger.WarnContext(ctx, "a Retry-After was not saved; only this process knows of it", "company", server.Company, "error", err)
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
