package operations_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/session"
)

// answers are what a send can come to.
var answers = map[string]struct {
	reply operations.Reply
	err   error
}{
	"done":    {reply: operations.Reply{Outcome: operations.Performed}},
	"refused": {reply: operations.Reply{Outcome: operations.NotPerformed}},
	"absent":  {reply: operations.Reply{Outcome: operations.NotPerformed, Conclusive: true}},
	"terms":   {reply: operations.Reply{Outcome: operations.NotPerformed, Operation: &operations.Operation{}}},
	"decline": {reply: operations.Reply{Outcome: operations.NotPerformed, Decline: &operations.Decline{}}},
	"busy":    {reply: operations.Reply{Outcome: operations.Unknown, RetryAfter: 20 * time.Second}},
	"closed":  {reply: operations.Reply{Outcome: operations.Unknown, RetryAfter: time.Hour}},
	"lost":    {err: io.ErrUnexpectedEOF},
	"unsent":  {err: fmt.Errorf("no route: %w", operations.ErrNotPerformed)},
	"limited": {err: errors.Join(operations.ErrNotPerformed, &session.RateLimitError{RetryAfter: time.Second})},
}

func TestSettleWeighsEachAnswerAgainstTheSendsBeforeIt(t *testing.T) {
	for script, want := range map[string]operations.Outcome{
		"done": operations.Performed, "lost done": operations.Performed, "busy limited done": operations.Performed,

		"refused": operations.NotPerformed, "terms": operations.NotPerformed, "decline": operations.NotPerformed,
		"unsent": operations.NotPerformed, "limited refused": operations.NotPerformed, "limited limited limited limited": operations.NotPerformed,
		"lost decline": operations.NotPerformed, "lost absent": operations.NotPerformed,

		"lost refused": operations.Unknown, "lost terms": operations.Unknown, "lost unsent": operations.Unknown, "closed": operations.Unknown,
		"lost lost lost lost": operations.Unknown, "lost limited limited limited": operations.Unknown,
		"busy busy decline": operations.Unknown, // The terms have expired by then.
	} {
		synctest.Test(t, func(t *testing.T) {
			left := strings.Fields(script)
			reply, err := operations.Settle(t.Context(), func(context.Context, bool) (operations.Reply, error) {
				if len(left) == 0 {
					t.Fatalf("%s: one send too many", script)
				}
				answer := answers[left[0]]
				left = left[1:]
				return answer.reply, answer.err
			}, &operations.SettleOptions{ExpiresAt: time.Now().Add(30 * time.Second)})

			unknown := want == operations.Unknown
			if reply.Outcome != want || len(left) > 0 || errors.Is(err, operations.ErrOutcomeUnknown) != unknown ||
				errors.Is(err, operations.ErrNotPerformed) != (err != nil && !unknown) || unknown && reply.Operation != nil {
				t.Errorf("%s: %+v, %v, with %v unsent", script, reply, err, left)
			}
		})
	}
}

func TestSettleRemembersADoubtFromBeforeARestart(t *testing.T) {
	reply, err := operations.Settle(t.Context(), func(_ context.Context, inDoubt bool) (operations.Reply, error) {
		if !inDoubt {
			t.Error("send was not told of the doubt")
		}
		return answers["refused"].reply, nil
	}, &operations.SettleOptions{InDoubt: true})
	if reply.Outcome != operations.Unknown || !errors.Is(err, operations.ErrOutcomeUnknown) {
		t.Errorf("got %+v, %v", reply, err)
	}
}

func TestSettleStopsWaitingWhenItsCallerLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		began := time.Now()
		_, err := operations.Settle(ctx, func(context.Context, bool) (operations.Reply, error) { return answers["busy"].reply, nil }, nil)
		if !errors.Is(err, operations.ErrOutcomeUnknown) || !errors.Is(err, context.Canceled) || time.Since(began) != time.Second {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
	})
}
