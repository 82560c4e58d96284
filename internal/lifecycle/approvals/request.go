package approvals

import (
	"context"
	"errors"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
)

const (
	// maxRequest leaves room for its terms within maxUnanswered, and in one of the store's records.
	maxRequest = 48 << 20
	// LargeRequest is the size past which a request's bytes are not encoded, nor read as JSON.
	LargeRequest = maxShownBody
)

var errRequestGone = errors.New("its request is no longer stored")

// A storedRequest has a Request, or else a large one as its attachment.
type storedRequest struct {
	Request []byte `json:"request"`
	vault.Attachment
}

// readRequest returns an entry's request, or errRequestGone.
func (l *Ledger) readRequest(ctx context.Context, id string) ([]byte, error) {
	stored, err := vault.Recall[storedRequest](ctx, l.requestPath(id))
	switch {
	case err != nil:
		return nil, err
	case stored == nil:
		return nil, errRequestGone
	case stored.Data != nil:
		return stored.Data, nil
	}
	return stored.Request, nil
}

func (l *Ledger) keepRequest(ctx context.Context, e *Entry, request []byte) error {
	record := &storedRequest{Request: request}
	if len(request) > LargeRequest {
		record = &storedRequest{Attachment: vault.Attach(request)}
	}
	until := e.ExpiresAt.Add(time.Minute)
	if !e.RenewBy.IsZero() {
		until = e.RenewBy
	}
	_, err := vault.Update(ctx, l.requestPath(e.ID).LikelyNew(), func(stored *storedRequest) (*storedRequest, time.Time, error) {
		if stored != nil {
			return nil, time.Time{}, vault.ErrUnchanged
		}
		return record, until, nil
	})
	return err
}

// dropRequest deletes a closed entry's request, or leaves it for as long as a renewal may need it.
func (l *Ledger) dropRequest(ctx context.Context, e *Entry) error {
	if !e.Renewable() {
		return vault.Delete(ctx, l.requestPath(e.ID))
	}
	_, err := vault.SetExpiry(ctx, l.requestPath(e.ID), e.RenewBy)
	return err
}
