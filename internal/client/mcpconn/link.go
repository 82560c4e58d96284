package mcpconn

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// MCP versions are dates, so they sort as text.
const (
	// oldestVersion is the first that §7 allows.
	oldestVersion = "2025-06-18"
	// statelessVersion is the first with no handshake and no session.
	statelessVersion = "2026-07-28"
)

// listenWait is how long a handshake waits for the stream of notifications.
const listenWait = 500 * time.Millisecond

// A link is one session of the go-sdk, and the transport beneath it.
type link struct {
	conn    *Conn
	state   sessionState
	session *mcp.ClientSession
	// life has none of a caller's values, and ends when the link closes.
	life context.Context
	end  context.CancelFunc
	// expired is set once the server has forgotten the session.
	expired atomic.Bool
	// listening, if a stream of notifications was asked for, is closed once that
	// has opened or failed to.
	listening chan struct{}
	// questions holds, by ID, the stream that each open request of the server's came on.
	questions sync.Map
	// abandoned holds the IDs of tool calls that were given up, until the server
	// is told. The go-sdk's own notice is lost if the link closes first.
	abandoned sync.Map

	// Guarded by Conn.mu:
	users   int
	retired bool
}

func (c *Conn) newLink(ctx context.Context, now sessionState) *link {
	l, life := &link{conn: c, state: now}, c.life
	if pipeline.IsSignedOut(ctx) {
		life = pipeline.SignedOut(life)
	}
	l.life, l.end = context.WithCancel(life)
	return l
}

func (l *link) matches(now sessionState) bool { return l.state == now && !l.expired.Load() }

// dial makes the handshake. known is the server's version, if it is known.
func (l *link) dial(ctx context.Context, known string, subscriptions []string) error {
	config := l.conn.config
	if offered := config.ProtocolVersion; offered != "" && offered < oldestVersion {
		return fmt.Errorf("%w: %s was asked for, and a Company's server speaks %s or later", ErrUnsupportedVersion, plaintext.Quote(offered), oldestVersion)
	}
	opts := config.Client
	// Given none, the go-sdk offers to list the client's files.
	opts.Capabilities = cmp.Or(opts.Capabilities, &mcp.ClientCapabilities{})
	client := mcp.NewClient(cmp.Or(config.Implementation, thisModule()), &opts)
	client.AddReceivingMiddleware(l.confine, l.conn.noteListChanges)
	transport := &mcp.StreamableClientTransport{
		Endpoint: config.URL, HTTPClient: &http.Client{Transport: l},
		DisableStandaloneSSE: !listens(&opts),
		// A stream resumes itself, and limits its own events.
		MaxRetries: -1, MaxEventSize: -1,
	}

	// The go-sdk would otherwise wait to tell a silent server that the caller has left.
	keepLink := context.AfterFunc(ctx, l.end)
	_, err := l.run(ctx, nil, func(ctx context.Context, _ *mcp.ClientSession) (err error) {
		l.session, err = client.Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: cmp.Or(known, config.ProtocolVersion)})
		return err
	})
	if !keepLink() {
		return ctx.Err()
	}
	if err != nil {
		return err
	}
	if spoken := l.session.InitializeResult().ProtocolVersion; spoken < oldestVersion {
		return fmt.Errorf("%w: the server speaks %s, and has to speak %s or later (§7)", ErrUnsupportedVersion, spoken, oldestVersion)
	}
	if l.listening != nil {
		// What the server says before then is lost, but some servers never answer.
		select {
		case <-l.listening:
		case <-time.After(listenWait):
		case <-ctx.Done():
		}
	}
	for _, uri := range subscriptions {
		// The resource may be one that this sign-in cannot see. Calls go on without it.
		if err := l.session.Subscribe(ctx, &mcp.SubscribeParams{URI: uri}); err != nil {
			l.warn("an MCP subscription was not renewed", err)
		}
	}
	return nil
}

// listens reports whether any handler waits for what a server says between
// calls. A server that answers in JSON can ask its questions only there.
func listens(opts *mcp.ClientOptions) bool {
	return opts.ToolListChangedHandler != nil || opts.PromptListChangedHandler != nil || opts.ResourceListChangedHandler != nil ||
		opts.ResourceUpdatedHandler != nil || opts.ElicitationHandler != nil || opts.ElicitationCompleteHandler != nil
}

// confine ends a handler's context with the link, since closing waits for
// handlers, and keeps what a handler sends from passing for the caller's request.
func (l *link) confine(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		ctx, release := either(context.WithValue(ctx, observationLogKey{}, nil), l.life)
		defer release(nil)
		return next(ctx, method, req)
	}
}

func (l *link) close() {
	defer l.conn.links.Done()
	l.end()
	if l.session != nil {
		_ = l.session.Close() // A server that misses the DELETE lets the session expire.
	}
}

func (l *link) warn(message string, err error) {
	text := err.Error()
	text = l.conn.session.Redact(l.life, text)
	hook.Of(l.conn.session).Logger().Warn(message, "company", l.conn.session.Company().Domain, "error", untrusted{errors.New(text)})
}

// observations are what the transport saw of one use of a go-sdk method.
type observations struct {
	// inDoubt means that a tool may have run.
	inDoubt bool
	// refused means that the server answered the last request by refusing it.
	refused bool
	// outdated means that the link was out of date, so a refusal may not be about the request.
	outdated bool
	// cancelled means that the server was told to stop.
	cancelled bool
	// failure is why the last request failed. The go-sdk would keep only its text.
	failure error
	// final is a failure that the handshake is not to try again after.
	final error
	// id and result are the last tool call's, as they were on the wire.
	id       jsonrpc.ID
	result   json.RawMessage
	requests int
}

// An observationLog collects observations. It travels in the method's context.
type observationLog struct {
	// toolPath carries the method's tool call. It is nil for a read.
	toolPath http.RoundTripper
	mu       sync.Mutex
	observations
}

type observationLogKey struct{}

func (t *observationLog) note(change func(*observations)) observations {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.observations)
	return t.observations
}

func (l *link) run(ctx context.Context, toolPath http.RoundTripper, method func(context.Context, *mcp.ClientSession) error) (observations, error) {
	t := &observationLog{toolPath: toolPath}
	err := method(context.WithValue(ctx, observationLogKey{}, t), l.session)
	gaveUp := err != nil && cmp.Or(ctx.Err(), l.life.Err()) != nil
	found := t.note(func(f *observations) {
		if gaveUp && f.inDoubt && !f.cancelled && l.session.ID() != "" {
			l.abandoned.Store(f.id, nil)
		}
	})
	switch {
	case err == nil:
	case l.life.Err() != nil:
		err = mcp.ErrConnectionClosed
	case found.failure != nil:
		err = found.failure
	}
	return found, err
}

// either returns a context like ctx that also ends with other.
func either(ctx, other context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if other.Err() != nil {
		cancel(nil)
	}
	stop := context.AfterFunc(other, func() { cancel(nil) })
	return ctx, func(cause error) {
		stop()
		cancel(cause)
	}
}

var thisModule = sync.OnceValue(func() *mcp.Implementation {
	module := &mcp.Implementation{Name: "poppy-go", Version: "(devel)"}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range info.Deps {
			if dep.Path == "github.com/poppygo/poppy-go" {
				module.Version = dep.Version
			}
		}
	}
	return module
})
