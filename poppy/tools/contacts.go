package tools

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/poppy"
)

// A FirstContactError means that a model named a Company which the User has not
// allowed, under [CompaniesOptions.AskFirst]. Nothing was looked up or sent there.
// Ask the User, pass a yes to [AllowCompany], and make the call again. It matches
// [discovery.ErrNotAllowed].
type FirstContactError struct {
	// Domain is the one to ask about: that which the model named, or one that it redirects to.
	Domain string
	// Named is the domain that the model named.
	Named string
}

// Error names the domain.
func (e *FirstContactError) Error() string { return "the User has not allowed " + e.Domain }

// As serves poppy.Explain.
func (e *FirstContactError) As(target any) bool { return problem.FirstContact.Note(target, e.Domain) }

// Unwrap returns [discovery.ErrNotAllowed].
func (e *FirstContactError) Unwrap() error { return discovery.ErrNotAllowed }

// A contact is the User's stored word on one domain. That a Session was opened
// there says nothing, since a model can open one.
type contact struct {
	Domain  string    `json:"domain"`
	Allowed bool      `json:"allowed"`
	At      time.Time `json:"at"`
}

// AllowCompany stores the User's yes to a model's use of the Company at domain,
// for [CompaniesOptions.AskFirst]. It contacts no one.
func AllowCompany(ctx context.Context, user *poppy.User, domain string) error {
	return storeContact(ctx, user, domain, true)
}

// DisallowCompany takes back that yes, and that of any sign-in so far. The next
// call that names domain is a first contact again.
func DisallowCompany(ctx context.Context, user *poppy.User, domain string) error {
	return storeContact(ctx, user, domain, false)
}

func contacts(ctx context.Context, user *poppy.User) (vault.Path, error) {
	return hook.Of(user).Records(ctx, "contact")
}

func storeContact(ctx context.Context, user *poppy.User, domain string, allowed bool) error {
	domain, err := discovery.ParseDomain(domain)
	if err != nil {
		return err
	}
	if _, err := hook.Of(user).Begin(ctx); err != nil {
		return err
	}
	folder, err := contacts(ctx, user)
	if err != nil {
		return err
	}
	_, err = vault.Update(ctx, folder.Named(domain), func(c *contact) (*contact, time.Time, error) {
		if c != nil && c.Allowed && allowed {
			return nil, time.Time{}, vault.ErrUnchanged
		}
		return &contact{Domain: domain, Allowed: allowed, At: time.Now()}, time.Time{}, nil
	})
	return err
}

// AllowedCompanies returns, sorted, the domains that are no first contact: those
// that the User has allowed, and those of each Company that they are signed in to.
// If some records cannot be read, it returns what the others say, and the error.
func AllowedCompanies(ctx context.Context, user *poppy.User) ([]string, error) {
	folder, err := contacts(ctx, user)
	if err != nil {
		return nil, err
	}
	var unread error
	allowed := map[string]bool{}
	withdrawn := map[string]time.Time{}
	for c, err := range vault.List[contact](ctx, folder) {
		switch {
		case err != nil:
			unread = errors.Join(unread, err)
		case c.Allowed:
			allowed[c.Domain] = true
		default:
			withdrawn[c.Domain] = c.At
		}
	}
	for connection, err := range user.Connections(ctx) {
		if err != nil {
			unread = errors.Join(unread, err)
			continue
		}
		for _, domain := range connection.Domains {
			counts := func(a poppy.Account) bool { return a.SignedIn && !a.SignedInAt.Before(withdrawn[domain]) }
			if slices.ContainsFunc(connection.Accounts, counts) {
				allowed[domain] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(allowed)), unread
}

// isAllowed reads the store each time, so that a yes that was taken back on
// another instance holds at once.
func isAllowed(ctx context.Context, user *poppy.User, domain string) (bool, error) {
	folder, err := contacts(ctx, user)
	if err != nil {
		return false, err
	}
	c, err := vault.Get[contact](ctx, folder.Named(domain))
	if err != nil {
		return false, err
	}
	if c != nil && c.Allowed {
		return true, nil
	}
	all, _ := AllowedCompanies(ctx, user) // A sign-in that cannot be read costs only a question.
	return slices.Contains(all, domain), nil
}
