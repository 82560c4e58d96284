// Package mcpconn keeps a connection to an MCP server on a Session's request
// path (§7), and carries approvals over it (Operations §6).
//
// The go-sdk speaks the protocol. But it ends a whole session, with every call
// in flight, over one bad response, and does not say whether a failed call was
// sent. So it is handed only well-formed answers: all else stops in a link's
// RoundTrip, which fails the one call and notes what is known about it.
package mcpconn

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Config describes a [Conn].
type Config struct {
	// URL is the endpoint of a listed server.
	URL string
	// Implementation names the client. The default names this module.
	Implementation *mcp.Implementation
	// Client holds the go-sdk's handlers. Nil Capabilities mean none beyond theirs.
	Client mcp.ClientOptions
	// ProtocolVersion is the newest to offer. The default is the go-sdk's.
	ProtocolVersion string
	// OnListChanged hears that the tools have changed. Unlike a handler, it opens no stream.
	OnListChanged func(context.Context)
}

// A Conn is a connection to one MCP server, made when first needed and again
// whenever it is out of date. It is safe for concurrent use.
type Conn struct {
	session *poppy.Session
	config  Config
	// attended may prompt the User. unattended is for what no caller waits on.
	attended, unattended http.RoundTripper
	// readOnlyPath is attended for a tool that changes nothing, and so passes the gate.
	readOnlyPath http.RoundTripper
	listings     cache.Shared[listState, *Listing]
	listChanges  atomic.Int64

	life    context.Context // ends at Close
	end     context.CancelFunc
	dialing chan struct{} // held while a link is made
	links   sync.WaitGroup

	mu      sync.Mutex
	current *link
	hello   *mcp.InitializeResult // of the newest link
	// legacy is the version of a server that is known to need initialize.
	legacy        string
	subscriptions map[string]bool
	// taskOnly has the digests of the names for [Conn.NeedsTask].
	taskOnly map[[sha256.Size]byte]bool
}

// orPlugin fills in what config leaves out from the options of the Agent's plugin.
func (config Config) orPlugin(s *poppy.Session) Config {
	plugin := poppy.PluginState[Config](s)
	if plugin == nil {
		return config
	}
	config.Implementation = cmp.Or(config.Implementation, plugin.Implementation)
	config.ProtocolVersion = cmp.Or(config.ProtocolVersion, plugin.ProtocolVersion)
	if config.Client.ProgressNotificationHandler == nil {
		config.Client.ProgressNotificationHandler = plugin.Client.ProgressNotificationHandler
	}
	if config.Client.ElicitationHandler == nil {
		config.Client.ElicitationHandler = plugin.Client.ElicitationHandler
		config.Client.Capabilities = plugin.Client.Capabilities
	}
	return config
}

// New returns a Conn, without any I/O. The caller closes it.
func New(s *poppy.Session, config Config) *Conn {
	c := &Conn{session: s, config: config.orPlugin(s).contained(hook.Of(s).Logger()), dialing: make(chan struct{}, 1), subscriptions: map[string]bool{}}
	c.life, c.end = context.WithCancel(context.Background())
	c.attended = newPath(s, poppy.ClientOptions{})
	c.readOnlyPath = newPath(s, poppy.ClientOptions{Unasked: true})
	c.listings.MaxWeight = 1
	c.taskOnly = map[[sha256.Size]byte]bool{}
	c.unattended = newPath(s, poppy.ClientOptions{Unattended: true, Unasked: true})
	return c
}

// URL returns the server's endpoint.
func (c *Conn) URL() string { return c.config.URL }

// Expect spares the first handshake the search for a version that the server is known to speak.
func (c *Conn) Expect(version string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hello == nil && version < statelessVersion && c.config.ProtocolVersion == "" {
		c.legacy = version
	}
}

// Connect connects now, unless c is connected.
func (c *Conn) Connect(ctx context.Context) error {
	l, err := c.acquire(ctx)
	if err != nil {
		return c.explain("connecting to the MCP server", err)
	}
	c.release(l)
	return nil
}

// InitializeResult returns what the server last said of itself, or nil if c has
// never connected.
func (c *Conn) InitializeResult() *mcp.InitializeResult {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.hello
}

// Close ends the calls in flight and the MCP session, and waits for them.
func (c *Conn) Close() {
	c.mu.Lock()
	c.end()
	c.retire(c.current)
	c.mu.Unlock()
	c.links.Wait()
}

// Read makes a request that changes nothing. what names it in errors.
func Read[R any](ctx context.Context, c *Conn, what string, read func(context.Context, *mcp.ClientSession) (R, error)) (result R, err error) {
	_, err = c.do(ctx, nil, func(ctx context.Context, cs *mcp.ClientSession) (err error) {
		result, err = read(ctx, cs)
		return err
	})
	if err != nil {
		err = c.explain(what, err)
	}
	return result, err
}

// Ping checks that the server answers. Versions without a session have no ping.
func (c *Conn) Ping(ctx context.Context, params *mcp.PingParams) error {
	_, err := Read(ctx, c, "pinging the MCP server", func(ctx context.Context, cs *mcp.ClientSession) (*mcp.DiscoverResult, error) {
		if cs.InitializeResult().ProtocolVersion >= statelessVersion {
			return cs.Discover(ctx, nil)
		}
		return nil, cs.Ping(ctx, params)
	})
	return err
}

// Subscribe asks for updates of a resource, on this link and on later ones.
func (c *Conn) Subscribe(ctx context.Context, params *mcp.SubscribeParams) error {
	if params == nil || params.URI == "" {
		return errors.New("a subscription needs the resource's URI")
	}
	_, err := Read(ctx, c, "subscribing to an MCP resource", func(ctx context.Context, cs *mcp.ClientSession) (struct{}, error) {
		return struct{}{}, cs.Subscribe(ctx, params)
	})
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.subscriptions[params.URI] = true
	}
	return err
}

// Unsubscribe undoes [Conn.Subscribe].
func (c *Conn) Unsubscribe(ctx context.Context, params *mcp.UnsubscribeParams) error {
	if params == nil || params.URI == "" {
		return errors.New("ending a subscription needs the resource's URI")
	}
	c.mu.Lock()
	delete(c.subscriptions, params.URI)
	c.mu.Unlock()
	_, err := Read(ctx, c, "unsubscribing from an MCP resource", func(ctx context.Context, cs *mcp.ClientSession) (struct{}, error) {
		return struct{}{}, cs.Unsubscribe(ctx, params)
	})
	return err
}

// do runs one of the go-sdk's methods. If the server refuses it on a link that
// turns out to be out of date, it is run once more on a new one. toolPath is
// that of a tool call, and nil for a read.
func (c *Conn) do(ctx context.Context, toolPath http.RoundTripper, method func(context.Context, *mcp.ClientSession) error) (observations, error) {
	for again := true; ; again = false {
		l, err := c.acquire(ctx)
		if err != nil {
			return observations{}, err
		}
		found, err := l.run(ctx, toolPath, method)
		// A sign-in during a read must not leave its result in the old link's cache.
		found.outdated = (err != nil || toolPath == nil) && c.outdated(ctx, l)
		c.release(l)
		if err == nil || !again || !found.outdated || !found.refused || found.inDoubt {
			return found, err
		}
	}
}

// outdated retires l if a new call would no longer use it.
func (c *Conn) outdated(ctx context.Context, l *link) bool {
	now, err := c.sessionState(ctx)
	if err == nil && l.matches(now) {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.retire(l)
	return true
}

// A sessionState is who the server takes the caller for. Servers tie sessions and
// lists to it, and the go-sdk caches lists for each session.
type sessionState struct{ sid, stamp string }

func (c *Conn) sessionState(ctx context.Context) (now sessionState, err error) {
	now.sid = c.session.SID()
	if !pipeline.IsSignedOut(ctx) {
		now.stamp, err = hook.Of(c.session).Stamp(ctx)
	}
	return now, err
}

// acquire returns a link that is up to date, to be released.
func (c *Conn) acquire(ctx context.Context) (*link, error) {
	if l, _, err := c.existing(ctx); l != nil || err != nil {
		return l, err
	}
	ctx, leave, err := appcode.Enter(ctx, c.dialing)
	if err != nil {
		return nil, err
	}
	defer leave()
	select {
	case c.dialing <- struct{}{}:
		defer func() { <-c.dialing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	l, now, err := c.existing(ctx)
	if l != nil || err != nil {
		return l, err
	}

	c.mu.Lock()
	if c.life.Err() != nil {
		c.mu.Unlock()
		return nil, mcp.ErrConnectionClosed
	}
	c.links.Add(1)
	version, subscriptions := c.legacy, slices.Sorted(maps.Keys(c.subscriptions))
	c.mu.Unlock()

	l = c.newLink(ctx, now)
	err = l.dial(ctx, version, subscriptions)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.legacy = ""
	if err == nil && c.life.Err() != nil {
		err = mcp.ErrConnectionClosed
	}
	if err != nil {
		c.retire(l)
		return nil, err
	}
	l.users++
	c.current, c.hello = l, l.session.InitializeResult()
	if c.hello.ProtocolVersion < statelessVersion {
		c.legacy = c.hello.ProtocolVersion
	}
	return l, nil
}

// existing acquires the current link, or returns nil if it will not do.
func (c *Conn) existing(ctx context.Context) (*link, sessionState, error) {
	if err := ctx.Err(); err != nil {
		return nil, sessionState{}, err
	}
	now, err := c.sessionState(ctx)
	if err != nil {
		return nil, now, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.current; l != nil && l.matches(now) {
		l.users++
		return l, now, nil
	}
	c.retire(c.current)
	return nil, now, nil
}

func (c *Conn) release(l *link) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l.users--
	if l.users == 0 && l.retired {
		go l.close()
	}
}

// retire keeps new calls from l, and closes it once those in flight are done.
// The caller holds c.mu.
func (c *Conn) retire(l *link) {
	if l == nil || l.retired {
		return
	}
	l.retired = true
	if c.current == l {
		c.current = nil
	}
	if l.users == 0 {
		go l.close()
	}
}

// explain says what failed and where. It drops err's mark.
func (c *Conn) explain(what string, err error) error {
	return problem.Errorf(c.session.Company().Domain, "%s at %s: %w", what, c.session.Company().Domain, untrusted{outcome.Cause(err)})
}
