package pipeline

import (
	"context"
	"errors"
)

// ErrNotARead stops a call that was made as a read, and turns out to be an action.
var ErrNotARead = errors.New("it is not a read")

type readsOnlyKey struct{}

// ReadsOnly makes a request with this context fail with [ErrNotARead] if the Company
// marks its URL as consequential, or if it would need an approval.
func ReadsOnly(ctx context.Context) context.Context {
	return context.WithValue(ctx, readsOnlyKey{}, true)
}

// IsReadsOnly reports whether ctx comes from [ReadsOnly].
func IsReadsOnly(ctx context.Context) bool { return ctx.Value(readsOnlyKey{}) != nil }

// admitAsRead looks at every URL of a call, since a page can be, or redirect to, an operation.
func (c *call) admitAsRead() error {
	if IsReadsOnly(c.Context) && (c.to.Effect.Consequential || c.view.Consequential(c.Context, c.method, c.request.URL)) {
		return ErrNotARead
	}
	return nil
}
