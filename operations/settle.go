package operations

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/session"
)

// SettleOptions configure [Settle].
type SettleOptions struct {
	// InDoubt says that this approval was sent before, with an unknown outcome.
	InDoubt bool
	// ExpiresAt is the approved revision's expiry. After it a Company may have
	// forgotten the action, so a decline no longer shows that an earlier send
	// did nothing.
	ExpiresAt time.Time
	// MaxAttempts is the most sends to make. Zero means 4.
	MaxAttempts int
	// MaxWait is the longest Retry-After to wait out. Zero means 30 seconds.
	MaxWait time.Duration
}

// Settle sends one approval until its outcome is known or the attempts run out
// (§7). send makes one attempt, always with the same request and approval, and
// is told whether an earlier one is in doubt.
//
// The Reply's Outcome accounts for every attempt. While one is in doubt, only
// the action's own response or a decline settles it: new terms or a refusal
// prove nothing. The error is nil if the Company's answer settled it, and
// otherwise matches [ErrOutcomeUnknown] or [ErrNotPerformed].
func Settle(ctx context.Context, send func(ctx context.Context, inDoubt bool) (Reply, error), opts *SettleOptions) (Reply, error) {
	opts = cmp.Or(opts, &SettleOptions{})
	inDoubt := opts.InDoubt
	for attempt := 0; ; attempt++ {
		reply, err := send(ctx, inDoubt)
		if err != nil {
			reply.Outcome = Unknown
			if outcome.IsNotPerformed(err) {
				reply.Outcome = NotPerformed
			}
		}
		limit, limited := errors.AsType[*session.RateLimitError](err)
		if limited {
			reply.RetryAfter = limit.RetryAfter
		}

		again := limited
		switch reply.Outcome {
		case Performed, Sent:
			return reply, nil
		case NotPerformed:
			if err == nil && (!inDoubt || reply.settlesDoubt(opts.ExpiresAt)) {
				return reply, nil
			}
		default:
			inDoubt, again = true, true
		}

		wait := max(clock.AtLeast(reply.RetryAfter), clock.Backoff(attempt, 200*time.Millisecond, 5*time.Second))
		again = again && attempt+1 < cmp.Or(opts.MaxAttempts, 4) && clock.Fits(ctx, reply.RetryAfter, cmp.Or(opts.MaxWait, 30*time.Second))
		if again && clock.Pause(ctx, wait) == nil {
			continue
		}
		if !inDoubt {
			return reply, err
		}
		if err == nil {
			err = reply.inconclusive()
		}
		if ended := ctx.Err(); ended != nil && !errors.Is(err, ended) {
			err = fmt.Errorf("%w, and then %w", outcome.Cause(err), ended)
		}
		return Reply{Outcome: Unknown, Response: reply.Response, RetryAfter: reply.RetryAfter}, outcome.Unknown(err)
	}
}

// settlesDoubt reports whether r shows that no earlier send was performed. A
// Company declines only what it has found not to be performed or running (§6).
func (r Reply) settlesDoubt(expiresAt time.Time) bool {
	return r.Conclusive || r.Decline != nil && time.Now().Before(expiresAt)
}

func (r Reply) inconclusive() error {
	switch {
	case r.Operation != nil:
		return errors.New("the Company answered a resend with new terms, which says nothing of the first send")
	case r.Response != nil && r.Response.Status != 0:
		return fmt.Errorf("the Company's last answer, with status %d, does not say whether it acted", r.Response.Status)
	}
	return errors.New("the Company's last answer does not say whether it acted")
}
