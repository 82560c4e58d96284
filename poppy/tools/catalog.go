package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/apidoc/schema"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/openapi"
)

// A catalog is listed anew after this long, and sooner if a channel had failed.
const (
	catalogLifetime = 5 * time.Minute
	failureLifetime = 15 * time.Second
	// A failure is kept for this many times as long as it took, if that is longer,
	// so that a server which hangs does not hold up every turn of a model.
	slowFailureFactor = 12
)

// Hints say what a tool does. For its own tools they are the Company's claims,
// and approve nothing. The zero value is a write that can be undone.
type Hints struct {
	// ReadOnly means that it changes nothing.
	ReadOnly bool
	// Destructive is true of every write, unless the Company says that it can be
	// undone, as by the hints of all its scopes (§4.7). MCP has no way to say so.
	Destructive bool
	// Idempotent means that a repeat changes nothing more.
	Idempotent bool
}

// An Entry is a tool as a program or a person wants it. Its text is free of
// control characters, but is neither capped nor marked: a model gets a [Tool].
// It is shared, and must not be changed.
type Entry struct {
	// Name is unique in the Catalog, and matches ^[A-Za-z_][A-Za-z0-9_-]{0,63}$. It is ID
	// where that can be, and "mcp_" and ID for an MCP tool that is named like an
	// operation. Names that start with "poppy_" are this package's.
	Name string
	// ID is the operationId or the MCP name, as the Company spells it.
	ID          string
	Channel     poppy.Channel
	Description string
	Hints       Hints

	// origin tells the entry from another with its ID. keywords and tags help a search.
	origin, keywords string
	tags             []string
	deprecated, own  bool
	schema           func() json.RawMessage
	prepare          func(ctx context.Context, in *Catalog, args json.RawMessage) (*request, error)
	// charge is set if all Users share the entry, and counts the memory that it comes to hold.
	charge func(bytes int64)
	// unverified means that only a stored list, which may be stale, says that the tool can be a read.
	unverified bool

	// note is our own advice about a Company's tool, for a model.
	note string
	// sometimesReads marks a write of which some calls, by their arguments, only read.
	sometimesReads bool
	// uncut, if set, returns all of a Description that its channel may have shortened.
	uncut func() string

	// proposesItself marks an extension's write. The User confirms the extension's own
	// Proposal, which shows what is really sent, and not the call's arguments.
	proposesItself bool

	// writtenSchema is an MCP tool's schema as the server wrote it.
	writtenSchema json.RawMessage

	once  sync.Once
	shown shownSchema

	compile   sync.Once
	validator *schema.Validator
}

// InputSchema returns the JSON Schema of the arguments: an object, with no $ref,
// of at most 64 KiB.
func (e *Entry) InputSchema() json.RawMessage { return slices.Clone(e.schema()) }

// A Skipped is an operation or an MCP tool that is not offered, or a whole
// channel that could not be listed.
type Skipped struct {
	// Name is the operation's or tool's, or for a channel its URL.
	Name    string
	Channel poppy.Channel
	// Reason is for a programmer, and not for a model: it may hold the text of the
	// application's own error.
	Reason string
	// Err is set for a whole channel. It is a [*poppy.SignInRequiredError] for
	// one that lists its tools only to a signed-in User.
	Err error

	// ask lists the channel again, with the User asked to sign in.
	ask func(context.Context) error
}

func (s Skipped) needsSignIn() bool {
	_, ok := errors.AsType[*poppy.SignInRequiredError](s.Err)
	return ok && s.ask != nil
}

// failed reports a channel that could not be listed, for a reason other than sign-in.
func (s Skipped) failed() bool { return s.Err != nil && !s.needsSignIn() }

// A Catalog is all of a Company's tools at one time, however many. It is shared,
// and must not be changed.
type Catalog struct {
	// Entries are the API's operations, then the MCP tools, then this package's.
	Entries []*Entry
	Skipped []Skipped

	// Within this package Entries is nil, and Skipped lacks those of api: see [Catalog.published].
	set     *Set
	company string
	client  *openapi.Client
	api     *apiTools
	// others are the entries that are no operations, and byName has only them.
	others []*Entry
	byName map[string]*Entry
	index  func() *index
	// published returns a copy with the exported fields filled in.
	published func() *Catalog
	// stored means that some MCP server's list came from the store, and expires is when the first list does.
	stored  bool
	expires time.Time
}

func (c *Catalog) size() int { return len(c.api.entries) + len(c.others) }

func (c *Catalog) all() []*Entry { return slices.Concat(c.api.entries, c.others) }

// A listing is what one channel adds to a Catalog. The rest is as there, or zero.
type listing struct {
	entries []*Entry
	skipped []Skipped

	client  *openapi.Client
	api     *apiTools
	stored  bool
	expires time.Time
}

func (l *listing) skip(channel poppy.Channel, name, reason string) {
	l.skipped = append(l.skipped, Skipped{Name: plaintext.Line(name), Channel: channel, Reason: plaintext.Line(reason)})
}

func failedListing(channel poppy.Channel, url string, err error) listing {
	return listing{skipped: []Skipped{{Name: plaintext.Line(url), Channel: channel, Reason: plaintext.Line(err.Error()), Err: err}}}
}

// Catalog lists every tool. It asks no one to sign in, and a channel that fails
// costs only its own tools. The list is kept for five minutes, or until the User
// signs in or out. An MCP server's is stored with the Session, for as long or for
// the server's own ttlMs, so a new Set on any instance connects only to make a call.
func (s *Set) Catalog(ctx context.Context) (*Catalog, error) {
	catalog, err := s.wholeCatalog(ctx)
	if err != nil {
		return nil, err
	}
	return catalog.published(), nil
}

// liveCatalog returns one that has no stored list.
func (s *Set) liveCatalog(ctx context.Context) (*Catalog, error) {
	s.live.Store(true)
	return s.wholeCatalog(ctx)
}

func (s *Set) wholeCatalog(ctx context.Context) (*Catalog, error) {
	return s.catalog(ctx, &s.catalogs, func() []lister {
		return slices.Concat([]lister{s.listAPI}, s.mcpListers(), []lister{s.listOwn})
	})
}

// A lister lists one channel.
type lister = func(context.Context) listing

// catalogs keeps the Catalog of some channels.
type catalogs = cache.Shared[catalogKey, *Catalog]

// A catalogKey has the stamp of the sign-in, and the Set's fields of the other names.
type catalogKey struct {
	stamp   string
	live    bool
	changes int64
}

func (s *Set) catalogKey(ctx context.Context) (catalogKey, error) {
	stamp, err := hook.Of(s.session).Stamp(ctx)
	return catalogKey{stamp, s.live.Load(), s.changes.Load()}, err
}

func (s *Set) catalog(ctx context.Context, kept *catalogs, listers func() []lister) (*Catalog, error) {
	if s.closed.Load() {
		return nil, ErrClosed
	}
	key, err := s.catalogKey(ctx)
	if err != nil {
		return nil, err
	}
	return kept.Get(ctx, key, func(ctx context.Context, _ *cache.Entry[*Catalog]) (cache.Entry[*Catalog], error) {
		began := time.Now()
		catalog, lifetime := s.list(ctx, listers()), catalogLifetime
		if slices.ContainsFunc(catalog.Skipped, Skipped.failed) {
			lifetime = min(max(failureLifetime, slowFailureFactor*time.Since(began)), catalogLifetime)
		}
		if slices.ContainsFunc(catalog.Skipped, func(s Skipped) bool { return errors.Is(s.Err, appcode.ErrReentered) }) {
			lifetime = 0 // The failure is this caller's alone.
		}
		return cache.Entry[*Catalog]{Value: catalog, Expires: firstOf(time.Now().Add(lifetime), catalog.expires)}, ctx.Err()
	})
}

// nearbyCatalog returns the tools among which name may be found without asking
// an MCP server: this package's, or else the API's. Where the whole Catalog is
// at hand, it returns that.
func (s *Set) nearbyCatalog(ctx context.Context, name string) (*Catalog, error) {
	key, err := s.catalogKey(ctx)
	if err != nil {
		return nil, err
	}
	if whole, ok := s.catalogs.Fresh(key); ok {
		return whole, nil
	}
	switch {
	case len(s.mcpListers()) == 0 || strings.HasPrefix(name, twinPrefix):
		return s.wholeCatalog(ctx)
	case strings.HasPrefix(name, ownPrefix):
		return s.catalog(ctx, &s.ownCatalogs, func() []lister { return []lister{s.listOwn} })
	}
	return s.catalog(ctx, &s.apiCatalogs, func() []lister { return []lister{s.listAPI} })
}

func (s *Set) list(ctx context.Context, listers []lister) *Catalog {
	listings := make([]listing, len(listers))
	var wg sync.WaitGroup
	for i, list := range listers {
		wg.Go(func() { listings[i] = list(ctx) })
	}
	wg.Wait()

	return newCatalog(s, s.domain(), listings)
}

func newCatalog(s *Set, company string, listings []listing) *Catalog {
	c := &Catalog{set: s, company: company, api: noAPITools}
	for _, l := range listings {
		c.others, c.Skipped = append(c.others, l.entries...), append(c.Skipped, l.skipped...)
		c.client, c.api = cmp.Or(l.client, c.client), cmp.Or(l.api, c.api)
		c.stored, c.expires = c.stored || l.stored, firstOf(c.expires, l.expires)
	}
	if c.needsSignIn() {
		c.others = append(c.others, accountTools.entry(s))
	}
	c.byName = assignNames(c.others, c.api)
	c.index = sync.OnceValue(func() *index { return newIndex(c.others, c.api.index()) })
	c.published = sync.OnceValue(func() *Catalog {
		whole := *c
		whole.Entries, whole.Skipped = c.all(), slices.Concat(c.api.skipped, c.Skipped)
		return &whole
	})
	return c
}

// firstOf returns the earlier time. It takes the zero time for never.
func firstOf(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func (c *Catalog) needsSignIn() bool { return slices.ContainsFunc(c.Skipped, Skipped.needsSignIn) }

// signedInCatalog lists the tools again, after meeting the sign-in that kept some back.
func (s *Set) signedInCatalog(ctx context.Context) (*Catalog, error) {
	catalog, err := s.wholeCatalog(ctx)
	if err != nil {
		return nil, err
	}
	for _, skipped := range catalog.Skipped {
		if skipped.needsSignIn() {
			if err := skipped.ask(ctx); err != nil {
				return nil, err
			}
		}
	}
	s.changes.Add(1)
	return s.liveCatalog(ctx)
}
