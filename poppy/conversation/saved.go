package conversation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/poppy"
)

// How long a record outlasts its last change. An anonymous Session can itself be
// resumed for only a day.
const (
	keptOpen      = 30 * 24 * time.Hour
	keptClosed    = 7 * 24 * time.Hour
	keptAnonymous = 24 * time.Hour
)

// Saved is a conversation as a plain value. It holds no message and no secret.
type Saved struct {
	ID string `json:"id"`
	// ParentID is set for a Direct Conversation.
	ParentID string `json:"parent_id,omitempty"`
	// Company is the domain, and Endpoint the agent there.
	Company  string `json:"company"`
	Endpoint string `json:"endpoint"`
	// Account, Anonymous and SessionID are those of the Session that last used it.
	// Any Session of that account can continue it; an anonymous one has to be
	// resumed by [poppy.SessionOptions.ID].
	Account   string `json:"account,omitempty"`
	Anonymous bool   `json:"anonymous,omitempty"`
	SessionID string `json:"session_id,omitempty"`

	State     State     `json:"state"`
	StartedAt time.Time `json:"started_at,omitzero"`
	UpdatedAt time.Time `json:"updated_at,omitzero"`

	// Cursor is the last event that was handled; without one, reading starts at the
	// beginning. Handled counts the events, and Recent has the latest IDs.
	Cursor  string   `json:"cursor,omitempty"`
	Handled int64    `json:"handled,omitempty"`
	Recent  []string `json:"recent,omitempty"`
	// Readers has the last event that each reader of [Conversation.ReadAs] was shown.
	Readers map[string]string `json:"readers,omitempty"`

	// Authorization is a need for the account that has not been met, and Invitation one
	// that has been neither accepted nor declined. They must not be changed.
	Authorization *Authorization `json:"authorization,omitempty"`
	Invitation    *Invitation    `json:"invitation,omitempty"`
}

// Saved returns the conversation as it is now. Within a loop over
// [Conversation.Events], the event in hand counts as handled.
func (c *Conversation) Saved() Saved { return c.snapshot().Saved }

func (c *Conversation) snapshot() snapshot {
	s, spec := c.place.snapshot(), hook.Of(c.client.session).Spec()
	s.ID, s.ParentID, s.Company, s.Endpoint = c.id, c.parentID, c.client.domain(), c.endpoint
	s.Account, s.Anonymous, s.SessionID = spec.Account, spec.Anonymous, spec.ID
	s.StartedAt, s.UpdatedAt = c.startedAt, time.Now()
	return s
}

// Restore continues a conversation from a value that the application kept, of
// which only the ID is required. It does no I/O.
func (c *Client) Restore(saved Saved) (*Conversation, error) {
	switch {
	case !plaintext.IsID(saved.ID):
		return nil, fmt.Errorf("%s is not the ID of a conversation", plaintext.Quote(saved.ID))
	case saved.Cursor != "" && !plaintext.IsID(saved.Cursor):
		return nil, fmt.Errorf("the cursor %s of conversation %s is not an event's ID", plaintext.Quote(saved.Cursor), saved.ID)
	case saved.Endpoint == "" && saved.Company != "" && saved.Company != c.domain():
		return nil, fmt.Errorf("conversation %s is with %s, not %s", saved.ID, plaintext.Quote(saved.Company), c.domain())
	}
	endpoint, err := c.listed(cmp.Or(saved.Endpoint, c.opts.Endpoint))
	if err != nil {
		return nil, fmt.Errorf("conversation %s cannot be continued: %w", saved.ID, err)
	}
	return &Conversation{
		client: c, id: saved.ID, endpoint: endpoint, parentID: saved.ParentID,
		startedAt: cmp.Or(saved.StartedAt, time.Now()), place: newPlace(saved),
	}, nil
}

// Resume continues a conversation of this User from the store, after the last
// event that any instance has read. A conversation is kept for 30 days after its
// last event, 7 once it is closed, and one day in an anonymous Session; then the
// error is [poppy.ErrNotFound].
func (c *Client) Resume(ctx context.Context, id string) (*Conversation, error) {
	saved, err := c.stored(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case saved == nil:
		return nil, vault.NotFound("conversation", id)
	}
	return c.Restore(*saved)
}

func (c *Client) resumeOrAdopt(ctx context.Context, endpoint, id, parentID string) (*Conversation, error) {
	saved, err := c.stored(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case saved == nil || saved.Endpoint != endpoint: // Two agents of a Company may choose one ID.
		return c.adopt(endpoint, id, parentID), nil
	}
	return c.Restore(*saved)
}

func (c *Client) stored(ctx context.Context, id string) (*Saved, error) {
	r, err := c.records().Get(ctx, id)
	switch {
	case err != nil:
		return nil, problem.Errorf(c.domain(), "resuming a conversation with %s: %w", c.domain(), err)
	case r == nil:
		return nil, nil
	}
	return &r.Saved, nil
}

// adopt returns a conversation of which nothing has been read or stored.
func (c *Client) adopt(endpoint, id, parentID string) *Conversation {
	return &Conversation{
		client: c, id: id, endpoint: endpoint, parentID: parentID, startedAt: time.Now(),
		place: newPlace(Saved{}), savedChanges: -1,
	}
}

// List yields a User's open conversations with all Companies, the latest first.
// It contacts none of them, so one that a Company has closed since it was last
// read is still among them.
func List(ctx context.Context, user *poppy.User) iter.Seq2[Saved, error] {
	return func(yield func(Saved, error) bool) {
		folder, err := hook.Of(user).Records(ctx, channelName)
		if err != nil {
			yield(Saved{}, err)
			return
		}
		listOpen(vault.List[record](ctx, folder), func(*record) bool { return true })(yield)
	}
}

// List is [List] for the Session's Company and account.
func (c *Client) List(ctx context.Context) iter.Seq2[Saved, error] {
	account := hook.Of(c.session).Spec().Account
	return listOpen(c.records().All(ctx), func(s *record) bool { return s.Account == account })
}

func listOpen(records iter.Seq2[*record, error], wanted func(*record) bool) iter.Seq2[Saved, error] {
	return func(yield func(Saved, error) bool) {
		all, err := vault.Collect(records)
		slices.SortFunc(all, func(a, b *record) int { return cmp.Or(b.UpdatedAt.Compare(a.UpdatedAt), cmp.Compare(a.ID, b.ID)) })
		for _, saved := range all {
			if !saved.State.Closed && wanted(saved) && !yield(saved.Saved, nil) {
				return
			}
		}
		for _, err := range vault.Split(err) {
			if !yield(Saved{}, fmt.Errorf("listing conversations: %w", err)) {
				return
			}
		}
	}
}

func (s *Saved) expires() time.Time {
	switch {
	case s.Anonymous:
		return s.UpdatedAt.Add(keptAnonymous)
	case s.State.Closed:
		return s.UpdatedAt.Add(keptClosed)
	}
	return s.UpdatedAt.Add(keptOpen)
}

// save stores the conversation if it has changed, even when ctx has ended. If the
// store fails, the conversation goes on from memory and the next save makes up for it.
func (c *Conversation) save(ctx context.Context) {
	c.saving.Lock()
	defer c.saving.Unlock()
	now := c.snapshot()
	if now.changes == c.savedChanges {
		return
	}
	err := c.store(context.WithoutCancel(ctx), now)
	if errors.Is(err, poppy.ErrForgotten) {
		c.place.forgotten.Store(true)
	} else if err != nil {
		hook.Of(c.client.session).Logger().WarnContext(ctx, "a conversation's place was not saved", "company", c.client.domain(), "error", err)
		return
	}
	c.savedChanges = now.changes
}

func (c *Conversation) store(ctx context.Context, now snapshot) error {
	if err := c.listInParent(ctx); err != nil && !errors.Is(err, poppy.ErrDamaged) {
		return err
	}
	var closing bool
	_, err := c.client.records().Update(ctx, c.id, func(stored *record) (*record, time.Time, error) {
		next := record{Saved: now.Saved}
		if c.isNew {
			next.Directs = []string{}
		}
		if stored != nil && stored.Endpoint != next.Endpoint {
			stored = nil
		}
		closing = next.State.Closed && (stored == nil || !stored.State.Closed)
		if stored != nil {
			if stored.Handled > next.Handled { // Another instance has read further.
				next.Cursor, next.Handled, next.Recent, next.State = stored.Cursor, stored.Handled, stored.Recent, stored.State
				next.Authorization, next.Invitation = stored.Authorization, stored.Invitation
			}
			next.Readers, next.Directs = stored.Readers, stored.Directs
			if cursor := now.Readers[c.readerName]; cursor != "" {
				next.Readers = map[string]string{}
				maps.Copy(next.Readers, stored.Readers)
				next.Readers[c.readerName] = cursor
			}
			next.State.Closed = now.State.Closed || stored.State.Closed
			next.StartedAt, next.ParentID = stored.StartedAt, cmp.Or(next.ParentID, stored.ParentID)
		}
		return &next, next.expires(), nil
	})
	if err == nil && closing && c.parentID == "" {
		err = c.closeDirects(ctx)
	}
	return err
}
