package drafts

import (
	"context"
	"fmt"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/internal/wire/problem"
)

// A DowngradeError means that a Company serves 0.1 or 0.2 although a Session of
// this store, for any User, has met it on a newer version. Those drafts prove
// less: under 0.1, one open redirect lets another site speak for the Company.
//
// It matches [discovery.ErrUnsupportedVersion]. [PluginOptions.AllowDowngrade] follows
// the Company all the same.
type DowngradeError struct {
	// Company is the Company's domain.
	Company string
	// Seen is the newest version that it has served, and Offered what it serves now.
	Seen, Offered string
}

// Error names both versions, and how to go on.
func (e *DowngradeError) Error() string {
	return fmt.Sprintf("%s has gone back from Poppy %s to %s, which proves less about who is speaking; if the Company meant that, allow it with drafts.PluginOptions.AllowDowngrade",
		e.Company, e.Seen, e.Offered)
}

// As serves poppy.Explain.
func (e *DowngradeError) As(target any) bool { return problem.Downgraded.Note(target, e.Company) }

// Is matches [discovery.ErrUnsupportedVersion].
func (*DowngradeError) Is(target error) bool { return target == discovery.ErrUnsupportedVersion }

// A versionHistory keeps the newest version of each Company, for all Users and instances.
type versionHistory struct {
	allow func(context.Context, DowngradeError) bool
	// noted spares the store for versions that are never refused.
	noted cache.Shared[[2]string, struct{}]
}

type seenVersion struct {
	Version string `json:"version"`
}

func (*versionHistory) HasSessionTokens(company *discovery.Company) bool {
	o, ok := company.Dialect.(*offer)
	return ok && o.sessionTokens
}

func (h *versionHistory) Vet(ctx context.Context, shared vault.Path, company *discovery.Company) error {
	if !h.HasSessionTokens(company) {
		_, err := h.noted.Get(ctx, [2]string{company.Domain, company.Version}, func(ctx context.Context, _ *cache.Entry[struct{}]) (cache.Entry[struct{}], error) {
			_, err := newestSeen(ctx, shared, company)
			return cache.Entry[struct{}]{Expires: time.Now().Add(24 * time.Hour)}, err
		})
		return err
	}
	seen, err := newestSeen(ctx, shared, company)
	if err != nil || seen == company.Version {
		return err
	}
	downgrade := DowngradeError{Company: company.Domain, Seen: seen, Offered: company.Version}
	if h.allow != nil && h.allow(ctx, downgrade) {
		return nil
	}
	return &downgrade
}

// newestSeen notes the Company's version, and returns its newest ever. 0.1 takes
// a domain with and without www for one, so both share a record.
func newestSeen(ctx context.Context, shared vault.Path, company *discovery.Company) (string, error) {
	newest, err := vault.Update(ctx, shared.Kind("version").Named(withoutWWW(company.Domain)), func(s *seenVersion) (*seenVersion, time.Time, error) {
		if s != nil && discovery.CompareVersions(s.Version, company.Version) >= 0 {
			return nil, time.Time{}, vault.ErrUnchanged
		}
		return &seenVersion{company.Version}, time.Time{}, nil
	})
	if err != nil {
		return "", err
	}
	return newest.Version, nil
}
