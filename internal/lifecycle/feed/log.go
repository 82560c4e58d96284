package feed

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/poppy/store"
)

const (
	// period is the step in which the log forgets. Its records last two periods longer
	// than Retention, so none is gone before the head says so, whatever the clocks.
	period    = 6 * time.Hour
	batchKept = Retention + 2*period
	// maxTokens is how many batches may follow one before its writer has looked.
	maxTokens = 32
	maxTries  = 100
)

// A Log is every User's events in one order, which owes nothing to a clock.
//
// A writer creates the batch after the head's last, and then anyone moves the head on to
// it. Readers go no further than the head. A writer who was so slow as to fill a hole
// behind the head does not find its token there, and appends again.
type Log struct {
	vault *vault.Vault
	// turn keeps this instance's writers from racing each other.
	turn chan struct{}
}

// NewLog returns the Log in v.
func NewLog(v *vault.Vault) *Log { return &Log{vault: v, turn: make(chan struct{}, 1)} }

// A batch is some events of one User.
type batch struct {
	User   string  `json:"user"`
	Token  string  `json:"token"`
	Events []Event `json:"events"`
}

type head struct {
	Last int64 `json:"last"`
	// Tokens are those of the latest batches.
	Tokens []string `json:"tokens,omitempty"`
	// Floor is the last batch of the periods that have been dropped from Periods.
	Floor   int64       `json:"floor,omitempty"`
	Periods []logPeriod `json:"periods,omitempty"`
}

type logPeriod struct {
	Start time.Time `json:"start"`
	Last  int64     `json:"last"`
}

// asOfNow drops the periods that are past keeping. h may be nil.
func (h *head) asOfNow() *head {
	if h == nil {
		return &head{}
	}
	for len(h.Periods) > 0 && time.Since(h.Periods[0].Start) > Retention+period {
		h.Floor, h.Periods = h.Periods[0].Last, h.Periods[1:]
	}
	return h
}

func (h *head) advance(token string) {
	h.Last++
	h.Tokens = append(h.Tokens[max(len(h.Tokens)-maxTokens, 0):], token)
	if len(h.Periods) == 0 || time.Since(h.Periods[len(h.Periods)-1].Start) > period {
		h.Periods = append(h.Periods, logPeriod{Start: time.Now()})
	}
	h.Periods[len(h.Periods)-1].Last = h.Last
}

func batchName(n int64) string              { return fmt.Sprintf("%019d", n) }
func headPath(shared vault.Path) vault.Path { return shared.Kind("feed-head") }
func batches(shared vault.Path) vault.Path  { return shared.Kind("feed") }

// places has a record for each name in the log that a User's batch may have.
func places(user vault.Path) vault.Path { return user.Kind("feed").Kind("place") }

func (l *Log) append(ctx context.Context, user vault.Path, events []Event) error {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for try := range maxTries {
		appended, err := l.tryAppend(ctx, user.Remembering(), events)
		if appended || err != nil {
			return err
		}
		if err := clock.Pause(ctx, clock.Backoff(try, time.Millisecond, 50*time.Millisecond)); err != nil {
			return err
		}
	}
	return fmt.Errorf("%w: other writers kept adding to the feed", vault.ErrUnavailable)
}

func (l *Log) tryAppend(ctx context.Context, user vault.Path, events []Event) (appended bool, err error) {
	shared, err := l.vault.Shared(ctx)
	if err != nil {
		return false, err
	}
	shared = shared.Remembering()
	h, err := vault.Get[head](ctx, headPath(shared))
	if err != nil {
		return false, err
	}
	n := h.asOfNow().Last + 1
	ours, at := batch{user.User(), rand.Text()[:12], events}, batches(user.Shared()).Kind(batchName(n))
	user.Group(true)
	defer func() { err = errors.Join(err, user.EndGroup(ctx)) }()
	expires := time.Now().Add(batchKept)
	err = vault.Create(ctx, places(user).Kind(batchName(n)), struct{}{}, expires)
	if err == nil || errors.Is(err, store.ErrConflict) {
		err = vault.Create(ctx, at, &ours, expires)
	}
	token := ours.Token
	if errors.Is(err, store.ErrConflict) {
		// Its writer may have died, so the head is moved on for it.
		var theirs *batch
		theirs, err = vault.Get[batch](ctx, batches(shared).Kind(batchName(n)))
		token = ""
		if theirs != nil {
			token = theirs.Token
		}
	}
	if err != nil && !vault.Unreadable(err) {
		return false, err
	}
	h, err = vault.Update(ctx, headPath(shared), func(h *head) (*head, time.Time, error) {
		h = h.asOfNow()
		if h.Last != n-1 {
			return nil, time.Time{}, vault.ErrUnchanged
		}
		h.advance(token)
		return h, time.Time{}, nil
	})
	return err == nil && slices.Contains(h.asOfNow().Tokens, ours.Token), err
}

// Read returns some of the events after a cursor, and the cursor from which to go on,
// which is the same once there are no more. An unreadable batch gives its error beside
// a cursor past it.
func (l *Log) Read(ctx context.Context, cursor string) (events []Event, next string, err error) {
	n, skip := int64(0), 0
	if cursor != "" {
		if _, err := fmt.Sscanf(cursor, "a%d.%d", &n, &skip); err != nil || n < 1 || skip < 0 || cursor != logCursor(n, skip) {
			return nil, cursor, badCursor(cursor)
		}
	}
	shared, err := l.vault.Shared(ctx)
	if err != nil {
		return nil, cursor, err
	}
	h, err := vault.Get[head](ctx, headPath(shared))
	h = h.asOfNow()
	switch {
	case err != nil:
		return nil, cursor, err
	case cursor == "":
		n = h.Floor + 1
	case n <= h.Floor:
		return nil, cursor, ErrCursorExpired
	case n > h.Last+1:
		return nil, cursor, badCursor(cursor)
	}
	if n > h.Last {
		return nil, cursor, nil
	}
	page, err := vault.Page(ctx, batches(shared), batchName(n-1), 64)
	if err != nil {
		return nil, cursor, err
	}
	next = logCursor(h.Last+1, 0)
	for _, item := range page {
		at, _ := strconv.ParseInt(item.Name, 10, 64) // The names are ours.
		if at > h.Last {
			return events, logCursor(h.Last+1, 0), nil
		}
		next = logCursor(at+1, 0)
		var b batch
		if err := item.Decode(&b); err != nil {
			return events, next, err
		}
		for i, e := range b.Events {
			e.User, e.Cursor = b.User, logCursor(at, i+1)
			if i == len(b.Events)-1 {
				e.Cursor = next
			}
			if at > n || i >= skip {
				events = append(events, e)
			}
		}
	}
	return events, next, nil
}

// logCursor names the next event to read: a batch, and how many of it to skip.
func logCursor(batch int64, skip int) string { return fmt.Sprintf("a%d.%d", batch, skip) }

// Forget removes the User's batches from the log.
func Forget(ctx context.Context, user vault.Path) error {
	for place, err := range vault.Items(ctx, places(user)) {
		if err != nil {
			return err
		}
		at := batches(user.Shared()).Kind(place.Name)
		_, err = vault.Update(ctx, at, func(b *batch) (*batch, time.Time, error) {
			if b == nil || b.User != user.User() {
				return nil, time.Time{}, vault.ErrUnchanged
			}
			return nil, time.Time{}, nil
		})
		if errors.Is(err, vault.ErrDamaged) {
			err = vault.Discard(ctx, at)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
