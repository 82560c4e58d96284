package observe

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/feed"
	"github.com/poppygo/poppy-go/internal/lifecycle/grants"
	"github.com/poppygo/poppy-go/internal/lifecycle/jobs"
	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/internal/lifecycle/signins"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
)

// Revoked is the public name of [grants.Refused], which an approval's reason has already.
const Revoked = "revoked"

// Reason returns why a sign-in ended, as the application is told it.
func Reason(ending grants.Ending) string {
	if ending == grants.Refused {
		return Revoked
	}
	return string(ending)
}

func (u *User) lookAtSignIn(ctx context.Context, t *jobs.Task) (finding, error) {
	r, err := u.SignIns.Find(ctx, u.Folder.User(), t.ID)
	if r == nil {
		return finding{open: time.Now().Before(t.Until)}, err
	}
	f := finding{open: r.Ending == "", by: r.ExpiresAt}
	if r.Unprompted {
		return f, nil
	}
	add := func(kind string, round int, at time.Time, ending signins.Ending) {
		f.events = append(f.events, feed.Event{
			ID: feed.ID(r.ID, kind, strconv.Itoa(round), string(ending)), Kind: kind, At: at, Company: r.Domain, Account: r.Account,
			Subject: r.ID, Origin: r.Origin, Reason: string(ending),
		})
	}
	asked := r.CreatedAt
	for round := 0; round <= r.Asks; round++ {
		add(SignInNeeded, round, asked, "")
		if round < len(r.Declines) {
			asked = r.Declines[round]
			add(SignInEnded, round, asked, signins.Declined)
		}
	}
	if r.Ending == signins.Done || r.Ending != "" && !r.Declined() {
		add(SignInEnded, r.Asks, r.EndedAt, r.Ending)
	}
	return f, nil
}

func (u *User) lookAtAccounts(ctx context.Context, t *jobs.Task) (f finding, err error) {
	states, err := vault.Collect(grants.List(ctx, u.Folder, t.ID))
	if err != nil && !vault.Unreadable(err) {
		return f, err
	}
	domain, err := sessions.DomainOf(ctx, u.Folder, t.ID)
	if err != nil {
		return f, err
	}
	for _, state := range states {
		for _, change := range state.Changes() {
			e := feed.Event{ID: feed.ID(change.ID), Kind: SignedIn, At: change.At, Company: domain, Account: state.Label(), Origin: change.Origin}
			if change.Ending != "" {
				e.Kind, e.Reason = SignInLost, Reason(change.Ending)
			}
			// An older one has been told, and may have left the feed that would know it again.
			if time.Since(change.At) < feed.Retention {
				f.events = append(f.events, e)
			}
		}
	}
	// Whoever saved a sign-in may have died before ending the requests that it answers.
	_, err = u.SignIns.End(ctx, u.Folder.User(), signins.Done, func(r *signins.Request) bool {
		return r.Identifier == t.ID && slices.ContainsFunc(states, func(s *grants.State) bool {
			return s.Label() == r.Account && s.Answers(r.NextRevision, r.Wanted.Scopes, r.Wanted.Resources)
		})
	})
	if vault.Unreadable(err) {
		err = nil
	}
	return f, err
}
