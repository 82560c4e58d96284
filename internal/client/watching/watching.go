// Package watching has what the channels' watchers share.
package watching

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/poppy"
)

// Grace is how long a watcher holds news back, for a call that has just had the same
// from the Company to say so.
const Grace = 2 * time.Second

// Start begins or renews a watch on behalf of a call, which succeeds whatever comes of that.
func Start(ctx context.Context, s *poppy.Session, w poppy.Watch) {
	err := s.Watch(context.WithoutCancel(ctx), w)
	if err != nil && !errors.Is(err, poppy.ErrNoPlugin) && !errors.Is(err, poppy.ErrNoStore) && !errors.Is(err, poppy.ErrForgotten) {
		hook.Of(s).Logger().WarnContext(ctx, "a watch was not stored", "company", s.Company().Domain, "channel", w.Channel, "error", err)
	}
}

// Quietly returns the context for a poll's requests. No one has asked for them, so
// one that is refused leaves no sign-in waiting for the User.
func Quietly(ctx context.Context) context.Context { return pipeline.Unrequested(ctx) }

// NeedsUser reports whether a poll cannot succeed until the User signs in.
func NeedsUser(err error) bool {
	_, needed := errors.AsType[*poppy.SignInRequiredError](err)
	return needed
}

// Digest returns a short name for text, by which to tell that it has changed.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}
