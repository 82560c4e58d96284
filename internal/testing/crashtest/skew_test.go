package crashtest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/signin"
)

// Instances take turns on one set of records, each in a bubble with a clock of its own. Each
// cancels its predecessor's sign-in request, makes one, and dies while it handles that event.
func TestSkewedClocks_FeedAndWorker(t *testing.T) {
	var records []store.Record
	var cursor, request string
	var want, read, handled []string
	key := poppy.NewSealingKey()
	for turn, skew := range []time.Duration{0, 7 * time.Minute, -7 * time.Minute, 3 * time.Minute, 0, -3 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Hour + time.Duration(turn)*time.Minute + skew)
			f, ctx := agenttest.Start(t, &poppytest.Options{InMemory: true}), t.Context()
			for _, r := range records {
				_, err := f.Store.Swap(ctx, r.Key, 0, r.Value, r.Expires)
				f.Must(err)
			}
			agent := f.Instance(func(c *poppy.Config) { c.SealingKeys = []poppy.SealingKey{key} })
			thread, user := fmt.Sprint(turn), agent.User("alice")
			var mu sync.Mutex
			var working sync.WaitGroup
			t.Cleanup(working.Wait)
			working.Go(func() {
				_ = agent.Work(ctx, &poppy.WorkOptions{OnEvent: func(ctx context.Context, e *poppy.Event) error {
					if e.Origin == thread {
						<-ctx.Done()
						return ctx.Err()
					}
					mu.Lock()
					defer mu.Unlock()
					handled = append(handled, fmt.Sprint(e.Kind, " ", e.Origin))
					return nil
				}})
			})
			if request != "" {
				f.Must(user.CancelSignIn(ctx, request))
				want = append(want, fmt.Sprint("sign_in_needed ", turn-1), fmt.Sprint("sign_in_ended ", turn-1))
			}
			time.Sleep(30 * time.Second)
			for _, e := range agenttest.All(t, agent.Events(ctx, cursor)) {
				cursor, read = e.Cursor, append(read, fmt.Sprint(e.Kind, " ", e.Origin))
			}
			mu.Lock()
			if !slices.Equal(read, want) || !slices.Equal(handled, want) {
				t.Errorf("with a clock %v off, a cursor has had %q and OnEvent %q, want %q", skew, read, handled, want)
			}
			mu.Unlock()

			asked, err := agenttest.Open(t, user, f.Company, nil).RequestSignIn(poppy.WithOrigin(ctx, thread), signin.Request{Scopes: []string{"orders:read"}})
			f.Must(err)
			request = asked.ID
			time.Sleep(2200 * time.Millisecond)
			records, err = f.Store.List(ctx, "", "", 10_000)
			f.Must(err)
		})
	}
}
