package approvals

import (
	"context"
	"maps"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
)

// A directory lists the permissions for one domain, or for [AnyCompany], so that an approval
// reads no others. It may list some that are gone.
type directory struct {
	// Expiries are by ID.
	Expiries map[string]time.Time `json:"expiries"`
	// Complete, in that of AnyCompany, means that an earlier release's permissions are listed too.
	Complete bool `json:"complete,omitempty"`
}

func (l *Ledger) directoryPath(domain string) vault.Path {
	return l.folder.Kind("permitted").Named(domain)
}

func (l *Ledger) updateDirectory(ctx context.Context, domain string, change func(*directory)) error {
	_, err := vault.Update(ctx, l.directoryPath(domain), func(d *directory) (*directory, time.Time, error) {
		if d == nil {
			d = &directory{Expiries: map[string]time.Time{}}
		}
		change(d)
		maps.DeleteFunc(d.Expiries, func(_ string, at time.Time) bool { return !at.IsZero() && time.Since(at) > 24*time.Hour })
		if len(d.Expiries) == 0 && !d.Complete {
			return nil, time.Time{}, nil
		}
		return d, time.Time{}, nil
	})
	if vault.Unreadable(err) {
		return nil // Its readers go through all of the permissions.
	}
	return err
}

// enlist has to succeed before p is stored.
func (l *Ledger) enlist(ctx context.Context, p *Permission) error {
	first, err := vault.Page(ctx, l.folder.Kind("permission"), "", 1)
	if err == nil && len(first) == 0 {
		err = l.updateDirectory(ctx, AnyCompany, func(d *directory) { d.Complete = true })
	}
	if err != nil {
		return err
	}
	return l.updateDirectory(ctx, p.Domain, func(d *directory) { d.Expiries[p.ID] = p.ExpiresAt })
}

// permissionsAt returns those that may apply at a domain, oldest first, and perhaps others.
func (l *Ledger) permissionsAt(ctx context.Context, domain string) ([]*Permission, error) {
	if first, err := vault.Page(ctx, l.folder.Kind("permission"), "", 1); len(first) == 0 {
		return nil, err
	}
	var permissions []*Permission
	var unreadable error
	for _, name := range []string{AnyCompany, domain} {
		d, err := vault.Get[directory](ctx, l.directoryPath(name))
		switch {
		case vault.Unreadable(err):
			return l.Permissions(ctx)
		case err != nil:
			return nil, err
		case name == AnyCompany && (d == nil || !d.Complete):
			return l.completeDirectories(ctx)
		case d == nil:
			continue
		}
		for id := range d.Expiries {
			p, err := vault.Get[Permission](ctx, l.permissionPath(id))
			unreadable = vault.Join(unreadable, err)
			if p != nil {
				permissions = append(permissions, p)
			}
		}
	}
	return l.presented(permissions), unreadable
}

// completeDirectories lists and returns all of the permissions.
func (l *Ledger) completeDirectories(ctx context.Context) ([]*Permission, error) {
	permissions, err := l.Permissions(ctx)
	for i := 0; i < len(permissions) && err == nil; i++ {
		p := permissions[i]
		err = l.updateDirectory(ctx, p.Domain, func(d *directory) { d.Expiries[p.ID] = p.ExpiresAt })
	}
	if err == nil {
		err = l.updateDirectory(ctx, AnyCompany, func(d *directory) { d.Complete = true })
	}
	return permissions, err
}
