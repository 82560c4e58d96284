package conversation

import (
	"context"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/poppy"
)

// A record is a conversation in the store.
type record struct {
	Saved
	// Directs are the IDs of all its Direct Conversations. It is nil if they are not
	// known, as in a record of the first release.
	Directs []string `json:"directs,omitzero"`
}

func (c *Client) records() poppy.Records[record] {
	return poppy.RecordsOf[record](c.session, channelName)
}

// directs returns the stored Direct Conversations of a parent, closed ones too. It
// returns those that it could read beside an error.
func (c *Client) directs(ctx context.Context, parentID string) (directs []Saved, failure error) {
	keep := func(r *record, err error) {
		switch {
		case err != nil:
			failure = err
		case r != nil && r.ParentID == parentID:
			directs = append(directs, r.Saved)
		}
	}
	parent, err := c.records().Get(ctx, parentID)
	if err == nil && parent != nil && parent.Directs != nil {
		for _, id := range parent.Directs {
			keep(c.records().Get(ctx, id))
		}
		return directs, failure
	}
	for r, err := range c.records().All(ctx) {
		keep(r, err)
	}
	return directs, failure
}

// listInParent comes before a Direct Conversation is stored, so that no crash leaves it unlisted.
func (c *Conversation) listInParent(ctx context.Context) error {
	if c.parentID == "" || c.listed {
		return nil
	}
	_, err := c.client.records().Update(ctx, c.parentID, func(parent *record) (*record, time.Time, error) {
		if parent == nil || parent.Directs == nil || slices.Contains(parent.Directs, c.id) {
			return nil, time.Time{}, poppy.ErrUnchanged
		}
		parent.Directs = append(parent.Directs, c.id)
		return parent, parent.expires(), nil
	})
	c.listed = err == nil
	return err
}

// closeDirects follows the parent's close, which closes them too (§8.10).
func (c *Conversation) closeDirects(ctx context.Context) error {
	directs, failure := c.client.directs(ctx, c.id)
	for _, direct := range directs {
		if direct.State.Closed {
			continue
		}
		if err := c.client.noteClosed(ctx, direct.ID); err != nil {
			return err
		}
	}
	return failure
}

func (c *Client) noteClosed(ctx context.Context, id string) error {
	_, err := c.records().Update(ctx, id, func(stored *record) (*record, time.Time, error) {
		if stored == nil || stored.State.Closed {
			return nil, time.Time{}, poppy.ErrUnchanged
		}
		stored.State.Closed, stored.State.HandoffPending, stored.UpdatedAt = true, false, time.Now()
		return stored, stored.expires(), nil
	})
	return err
}
