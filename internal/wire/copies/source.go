// Package copies records the answers that public documents came in, and plays them
// back. A copy is thus read by the same code, within the same limits, as a fetch.
package copies

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/internal/wire/clock"
)

// A Key names what one [Set] was fetched for.
type Key struct{ Kind, Company, URL string }

// A Store keeps Sets. It has no errors, since any Set can be fetched again.
type Store interface {
	// Load returns nil if it has none to give.
	Load(ctx context.Context, key Key) *Set
	// Save does not wait. A nil Set removes the one that is there.
	Save(key Key, set *Set)
}

// A Listing is what a document that has passed its checks leads to.
type Listing struct {
	Company                string
	Descriptions, Services []string
}

// A Source is what an Agent adds to the caches of documents. A nil one adds nothing.
type Source struct {
	// Store may be nil.
	Store Store
	// Vet is asked about the host of each answer that is played back.
	Vet func(ctx context.Context, host string) error
	// OnListing is told of an earlier document, as soon as it is known. It does not wait.
	OnListing func(context.Context, Listing)

	mu       sync.Mutex
	lifetime context.Context
	end      context.CancelFunc
}

type transport struct {
	http.RoundTripper
	source *Source
}

// Attach returns c, changed so that [Of] finds s. That keeps s out of the public API.
func (s *Source) Attach(c *http.Client) *http.Client {
	c.Transport = &transport{c.Transport, s}
	return c
}

// Of returns the Source that is attached to c, or nil.
func Of(c *http.Client) *Source {
	if c != nil {
		if t, ok := c.Transport.(*transport); ok {
			return t.source
		}
	}
	return nil
}

// Load returns the stored Set, or nil. One that is dated ahead has no known age.
func (s *Source) Load(ctx context.Context, key Key) *Set {
	if s == nil || s.Store == nil {
		return nil
	}
	set := s.Store.Load(ctx, key)
	if set == nil || clock.Ahead(set.Fetched) {
		return nil
	}
	if now := time.Now(); set.Fetched.After(now) {
		return &Set{Fetched: now, Answers: set.Answers}
	}
	return set
}

// Save stores what f has fetched. If f is nil, or must not be stored, it removes the earlier Set.
func (s *Source) Save(key Key, f *Fetch) {
	if s != nil && s.Store != nil {
		s.Store.Save(key, f.storable())
	}
}

// Announce calls OnListing.
func (s *Source) Announce(ctx context.Context, listing Listing) {
	if s != nil && s.OnListing != nil {
		s.OnListing(ctx, listing)
	}
}

// Lifetime returns the context that ends the work that no caller waits for.
func (s *Source) Lifetime() context.Context {
	if s == nil {
		return context.Background()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lifetime == nil {
		s.lifetime, s.end = context.WithCancel(context.Background())
	}
	return s.lifetime
}

// Stop ends the current [Source.Lifetime]. The Source can still be used.
func (s *Source) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lifetime != nil {
		s.end()
		s.lifetime = nil
	}
}

// ErrNotAhead is the result of a load under [Source.Ahead] that finds no earlier copy,
// or a redirect to another host.
// Any other caller who has joined that load starts its own.
var ErrNotAhead = errors.New("the document is fetched only when it is needed")

type aheadKey struct{}

// Ahead runs load on a goroutine of its own, for a document that may soon be needed.
func (s *Source) Ahead(ctx context.Context, load func(context.Context)) {
	ctx, cancel := context.WithCancel(WithAhead(context.WithoutCancel(ctx)))
	stop := context.AfterFunc(s.Lifetime(), cancel)
	go func() {
		defer cancel()
		defer stop()
		load(appcode.Within(ctx, &stop)) // The work that ctx came from does not wait for this.
	}()
}

// WithAhead marks fetches that nothing needs yet.
func WithAhead(ctx context.Context) context.Context { return context.WithValue(ctx, aheadKey{}, true) }

// IsAhead reports whether ctx comes from [Source.Ahead] or [WithAhead].
func IsAhead(ctx context.Context) bool {
	ahead, _ := ctx.Value(aheadKey{}).(bool)
	return ahead
}

// Retry reports whether a caller's error was only that of a load under [Source.Ahead].
func Retry(ctx context.Context, err error) bool { return errors.Is(err, ErrNotAhead) && !IsAhead(ctx) }

type sessionKey struct{}

// ForSession marks a discovery that a Session's requests will follow.
func ForSession(ctx context.Context) context.Context {
	return context.WithValue(ctx, sessionKey{}, true)
}

// IsForSession reports whether ctx comes from [ForSession].
func IsForSession(ctx context.Context) bool { return ctx.Value(sessionKey{}) != nil }
