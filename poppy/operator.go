package poppy

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/jobs"
	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
)

// Users yields every User of whom something is stored, in no order.
//
// Earlier releases stored a User's name only beside a doubt or a sign-in link. Their other
// Users are listed once they have been used, as by [User.Open] or [User.Events].
func (a *Agent) Users(ctx context.Context) iter.Seq2[*User, error] {
	return a.usersIn(ctx, a.vault.Users(ctx))
}

func (a *Agent) usersIn(ctx context.Context, names iter.Seq2[string, error]) iter.Seq2[*User, error] {
	return func(yield func(*User, error) bool) {
		if err := a.adoptNamedUsers(ctx); err != nil {
			yield(nil, err)
			return
		}
		for name, err := range names {
			var u *User
			if err == nil {
				u = a.User(name)
			}
			if !yield(u, err) {
				return
			}
		}
	}
}

// UsersAt yields those of [Agent.Users] who have dealt with the Company on domain, as
// [Connection.Domains] names it. It reads every User's connections, and contacts no one.
func (a *Agent) UsersAt(ctx context.Context, domain string) iter.Seq2[*User, error] {
	return func(yield func(*User, error) bool) {
		domain, err := discovery.ParseDomain(domain)
		if err != nil {
			yield(nil, err)
			return
		}
		for u, err := range a.Users(ctx) {
			var known bool
			if err == nil {
				known, err = u.knows(ctx, domain)
			}
			if known && !yield(u, nil) || err != nil && (!yield(nil, err) || !vault.Unreadable(err)) {
				return
			}
		}
	}
}

func (u *User) knows(ctx context.Context, domain string) (bool, error) {
	folder, err := u.folder(ctx)
	if err != nil {
		return false, err
	}
	relations, err := vault.Collect(sessions.Relations(ctx, folder))
	return slices.ContainsFunc(relations, func(r *sessions.Relation) bool { return slices.Contains(r.Domains, domain) }), err
}

// A Waiting is an approval or a sign-in that waits, and whose it is. One of the two is set.
type Waiting struct {
	User     *User
	Approval *Approval
	SignIn   *SignInRequest
}

// Waiting yields what [User.Approvals] and [User.SignIns] would, for all of [Agent.Users].
// Its cost follows how many have something waiting.
func (a *Agent) Waiting(ctx context.Context) iter.Seq2[Waiting, error] {
	return func(yield func(Waiting, error) bool) {
		goOn := func(w Waiting, err error) bool {
			if err != nil {
				return yield(Waiting{}, err) && vault.Unreadable(err)
			}
			return yield(w, nil)
		}
		for u, err := range a.usersIn(ctx, a.busyUsers(ctx)) {
			if err != nil {
				if !goOn(Waiting{}, err) {
					return
				}
				continue
			}
			for approval, err := range u.Approvals(ctx) {
				if !goOn(Waiting{User: u, Approval: approval}, err) {
					return
				}
			}
			for request, err := range u.SignIns(ctx) {
				if !goOn(Waiting{User: u, SignIn: request}, err) {
					return
				}
			}
		}
	}
}

// busyUsers yields, once each, those who have a doubt, or anything else to be observed.
func (a *Agent) busyUsers(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		seen := map[string]bool{}
		for _, names := range []iter.Seq2[string, error]{a.worker(jobs.Observe, nil).Users(ctx), a.approvals.Doubters(ctx)} {
			for name, err := range names {
				if (err != nil || !seen[name]) && !yield(name, err) {
					return
				}
				seen[name] = true
			}
		}
	}
}

// adoptNamedUsers gives a generation, and so a name and a mark, to the Users whom an
// earlier release named outside their folders.
func (a *Agent) adoptNamedUsers(ctx context.Context) (failure error) {
	for _, names := range []iter.Seq2[string, error]{a.approvals.Doubters(ctx), a.signIns.TicketHolders(ctx)} {
		for name, err := range names {
			if err == nil {
				_, err = a.vault.Known(ctx, name)
			}
			if !vault.Unreadable(err) {
				failure = cmp.Or(failure, err)
			}
			if failure != nil {
				return failure
			}
		}
	}
	return nil
}
