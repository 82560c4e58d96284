package poppy

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/feed"
	"github.com/poppygo/poppy-go/internal/lifecycle/jobs"
	"github.com/poppygo/poppy-go/internal/lifecycle/observe"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/clock"
)

// pollInterval is how often the store is asked for what other instances have done.
const pollInterval = 500 * time.Millisecond

// Events yields all Users' events after a cursor, or with "" all that are kept, and
// ends at the newest. It needs no [Agent.Work]. Store an event's Cursor once it has
// been dealt with: none is ever skipped, and one that comes twice has the same ID.
//
// Events are kept for a week. A cursor that has missed some gives [ErrCursorExpired],
// and one of another feed [ErrNotFound].
func (a *Agent) Events(ctx context.Context, after string) iter.Seq2[*Event, error] {
	return func(yield func(*Event, error) bool) {
		if err := a.worker(jobs.Observe, a.observe).RunDue(ctx); err != nil {
			yield(nil, err)
			return
		}
		for cursor := after; ; {
			events, next, err := a.log.Read(ctx, cursor)
			for _, e := range events {
				if !yield(event(e), nil) {
					return
				}
			}
			if err != nil && (!yield(nil, err) || !errors.Is(err, ErrDamaged)) || next == cursor {
				return
			}
			cursor = next
		}
	}
}

// Events is [Agent.Events] for one User, with cursors of its own. Of a User who has
// more than 1,000 in a week, it keeps that many.
func (u *User) Events(ctx context.Context, after string) iter.Seq2[*Event, error] {
	return listed(func() ([]feed.Event, error) {
		folder, err := u.agent.vault.Known(ctx, u.name)
		if err == nil {
			err = u.agent.worker(jobs.Observe, u.agent.observe).CatchUp(ctx, u.name)
		}
		if err != nil {
			return nil, err
		}
		return feed.Of(ctx, folder, after)
	}, event)
}

// FollowEvents is [Agent.Events] that goes on with new events until ctx ends, which it
// does not report. If the loop goes on after [ErrStoreUnavailable], it tries again.
func (a *Agent) FollowEvents(ctx context.Context, after string) iter.Seq2[*Event, error] {
	return follow(ctx, after, a.Events)
}

// FollowEvents is [Agent.FollowEvents] for one User.
func (u *User) FollowEvents(ctx context.Context, after string) iter.Seq2[*Event, error] {
	return follow(ctx, after, u.Events)
}

func follow(ctx context.Context, after string, read func(context.Context, string) iter.Seq2[*Event, error]) iter.Seq2[*Event, error] {
	return func(yield func(*Event, error) bool) {
		for cursor := after; ; {
			for e, err := range read(ctx, cursor) {
				if ctx.Err() != nil || !yield(e, err) || errors.Is(err, ErrCursorExpired) || errors.Is(err, ErrNotFound) {
					return
				}
				if err == nil {
					cursor = e.Cursor
				}
			}
			if clock.Pause(ctx, pollInterval) != nil {
				return
			}
		}
	}
}

func (a *Agent) worker(lane jobs.Lane, do func(context.Context, vault.Path, *jobs.Job) error) *jobs.Worker {
	return &jobs.Worker{Lane: lane, Vault: a.vault, Lease: a.limits.Lease, Logger: a.logger, Do: do}
}

func (a *Agent) observe(ctx context.Context, folder vault.Path, job *jobs.Job) error {
	observed, err := userHook{a.User(folder.User())}.Observed(ctx)
	if err != nil {
		return err
	}
	return observed.Run(ctx, job, a.log, a.logger)
}

func (h userHook) Observed(ctx context.Context) (*observe.User, error) {
	folder, err := h.agent.vault.Known(ctx, h.name)
	if err != nil {
		return nil, err
	}
	ledger, err := h.ledger(vault.Bind(ctx, folder))
	return &observe.User{Folder: folder, Ledger: ledger, SignIns: h.agent.signIns}, err
}

// adoptFolder has what an earlier release stored for a User looked at.
func adoptFolder(ctx context.Context, folder vault.Path) error {
	return jobs.Observe.Add(ctx, folder, jobs.Mark{Subject: jobs.Subject{Kind: jobs.User}})
}
