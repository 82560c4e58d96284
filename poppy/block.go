package poppy

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/blocklist"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/internal/wire/guard"
)

// ErrBlocked means that the application has blocked the Company, by [Agent.Block].
// Such an error also matches [discovery.ErrNotAllowed].
var ErrBlocked = guard.ErrBlocked

// A Block is one domain that [Agent.Block] was given.
type Block struct {
	Domain string
	// Company is the domain of the Company that was found there, which is blocked too.
	// It differs from Domain after a redirect, and is empty if none was found.
	Company string
	Since   time.Time
}

// Block closes the Company at a domain, for all Users, until [Agent.Unblock]. It holds
// here at once. It returns after three seconds or more, and by then holds on every instance
// that can reach the store. Calls then fail with [ErrBlocked], in open Sessions too, and
// streams and responses that are being read are cut off.
//
// The domain is blocked with and without "www.", and so are the Company to which it
// redirects and the other domains of its issuer. To learn those, Block reads the
// domain's public documents once more, unless they are cached. If it cannot, a
// redirect's target stays open: see [Block.Company].
//
// A write that has already been sent, such as an approval or a refresh, has a minute
// for its answer. Pending approvals and sign-ins are kept. Signing out,
// [User.Disconnect] and [User.Forget] still reach the Company, to revoke its tokens.
//
// After an error the Company may or may not be blocked. It is safe to call again.
func (a *Agent) Block(ctx context.Context, domain string) error {
	domain, err := discovery.ParseDomain(domain)
	if err != nil {
		return err
	}
	if err := a.block(ctx, domain); err != nil {
		return fmt.Errorf("blocking %s: %w", domain, err)
	}
	return nil
}

func (a *Agent) block(ctx context.Context, domain string) error {
	var storedAt time.Time
	store := func(company *discovery.Company) error {
		entry := blocklist.Entry{Domain: domain, Since: time.Now().UTC()}
		if company != nil {
			entry.Company, entry.Identifier = company.Domain, company.Identifier
		}
		if err := a.blocks.Add(ctx, entry); err != nil {
			return err
		}
		storedAt = time.Now()
		a.network.EnforceBlocks()
		return nil
	}
	// The block does not wait for a Company that may never answer.
	company := a.cachedCompany(ctx, domain)
	if err := store(company); err != nil {
		return err
	}
	if company == nil {
		if company = a.discoverBlocked(ctx, domain); company != nil {
			if err := store(company); err != nil {
				return err
			}
		}
	}
	return a.awaitInstances(ctx, storedAt)
}

// cachedCompany returns the Company at domain if that takes no request, or else nil.
func (a *Agent) cachedCompany(ctx context.Context, domain string) *discovery.Company {
	ended, cancel := context.WithCancel(ctx)
	cancel()
	company, _ := a.sessions.Sites.Discovery.Discover(ended, domain)
	return company
}

// discoverBlocked returns the Company at a domain that is blocked, or nil.
func (a *Agent) discoverBlocked(ctx context.Context, domain string) *discovery.Company {
	client := a.DiscoveryClient()
	allow := client.Allow
	client.Allow = func(domain string) error {
		if err := allow(domain); !errors.Is(err, ErrBlocked) {
			return err
		}
		return nil
	}
	ctx, cancel := context.WithTimeout(guard.DespiteBlock(ctx), blocklist.Delay)
	defer cancel()
	company, _ := client.Discover(ctx, domain)
	return company
}

// awaitInstances returns once every instance has seen a change to the list.
func (a *Agent) awaitInstances(ctx context.Context, changedAt time.Time) error {
	if !a.hasStore {
		return ctx.Err()
	}
	if err := clock.Pause(ctx, blocklist.Delay-time.Since(changedAt)); err != nil {
		return fmt.Errorf("the change is stored, but other instances may not have seen it yet: %w", err)
	}
	return nil
}

// Unblock opens a Company again, by the Domain or the Company of a [Block], and
// removes all the Blocks of that Company. Like [Agent.Block], it returns when that
// holds on every instance. A domain that is not blocked is no error.
func (a *Agent) Unblock(ctx context.Context, domain string) error {
	domain, err := discovery.ParseDomain(domain)
	if err != nil {
		return err
	}
	err = a.blocks.Remove(ctx, domain)
	if err == nil {
		err = a.awaitInstances(ctx, time.Now())
	}
	if err != nil {
		return fmt.Errorf("unblocking %s: %w", domain, err)
	}
	return nil
}

// Blocked yields the domains that are blocked, the oldest first.
func (a *Agent) Blocked(ctx context.Context) iter.Seq2[*Block, error] {
	return func(yield func(*Block, error) bool) {
		entries, err := a.blocks.Entries(ctx)
		if err != nil {
			yield(nil, err)
		}
		for _, e := range entries {
			if !yield(&Block{Domain: e.Domain, Company: e.Company, Since: e.Since}, nil) {
				return
			}
		}
	}
}

// admitTyped returns nil unless a domain, as a person types it, is blocked.
func (a *Agent) admitTyped(ctx context.Context, typed string) error {
	domain, err := discovery.ParseDomain(typed)
	if err != nil {
		return err
	}
	return a.blocks.Admit(ctx, guard.Party{Domain: domain})
}

// refuseBlocked is for [discovery.Client.Allow], which has no context, and so goes to
// the store only to confirm a refusal. Each request is checked again as it is sent.
func (a *Agent) refuseBlocked(domain string) error {
	party := guard.Party{Domain: domain}
	if a.blocks.Refusal(party) != nil && a.blocks.Admit(context.Background(), party) != nil {
		return ErrBlocked
	}
	return nil
}
