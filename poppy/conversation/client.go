package conversation

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/poppy"
)

// Options configure a [Client].
type Options struct {
	// Endpoint chooses among a Company's several agents, whose descriptions are in
	// [discovery.Company.Protocols]. The default is the first of type poppy.
	Endpoint string
	// NoStreaming makes [Conversation.Events] long-poll, and so yield no deltas.
	NoStreaming bool
	// ReplyTimeout bounds the wait for the Company to finish one reply. The
	// default is 2 minutes.
	ReplyTimeout time.Duration
	// IdleTimeout is how long an answer that has begun can bring nothing before its
	// connection is replaced. A long poll asks to be held for half of it, which should
	// be less than [poppy.Limits.ResponseHeaderTimeout]. The default is one minute.
	IdleTimeout time.Duration
	// MaxFailures is how many reads in a row can fail, or get nowhere, before
	// [ErrStalled]. The default is 6.
	MaxFailures int
	// AfterSignIn is what the agent says when a sign-in alone has not made the
	// Company go on. The default is "The user has signed in. Please continue."
	AfterSignIn string
}

func (o Options) withDefaults() (Options, error) {
	if o.ReplyTimeout < 0 || o.IdleTimeout < 0 || o.MaxFailures < 0 {
		return o, errors.New("none of conversation.Options can be negative")
	}
	o.ReplyTimeout = cmp.Or(o.ReplyTimeout, 2*time.Minute)
	o.IdleTimeout = cmp.Or(o.IdleTimeout, time.Minute)
	o.MaxFailures = cmp.Or(o.MaxFailures, 6)
	o.AfterSignIn = cmp.Or(o.AfterSignIn, "The user has signed in. Please continue.")
	return o, nil
}

// A Client starts and resumes conversations in one Session. It is safe for
// concurrent use.
type Client struct {
	clientHandle
	session *poppy.Session
	user    *poppy.User
	opts    Options
	// shown is nil except after [clientHook.Confirmed].
	shown []string
	// polling marks the watcher's Client.
	polling bool
}

// New returns a Client, or [ErrNotOffered]. It does no I/O. opts may be nil, for
// those given to [Plugin] or else the defaults.
func New(s *poppy.Session, opts *Options) (*Client, error) {
	plugin := cmp.Or(poppy.PluginState[pluginState](s), &pluginState{})
	complete, err := cmp.Or(opts, &plugin.opts).withDefaults()
	if err != nil {
		return nil, err
	}
	c := &Client{session: s, user: s.User(), opts: complete}
	c.clientHandle = hook.New(clientHook{c})
	c.opts.Endpoint, err = c.listed(c.opts.Endpoint)
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Client) domain() string { return c.session.Company().Domain }

// listed returns endpoint if the Company lists it, or its first for "".
func (c *Client) listed(endpoint string) (string, error) {
	protocols := c.session.Company().Protocols
	i := slices.IndexFunc(protocols, func(p discovery.Protocol) bool {
		return p.Type == discovery.TypePoppy && p.Endpoint != "" && (endpoint == "" || p.Endpoint == endpoint)
	})
	switch {
	case i >= 0:
		return protocols[i].Endpoint, nil
	case endpoint != "":
		return "", problem.Errorf(c.domain(), "%s %w at %s", c.domain(), ErrNotOffered, plaintext.Quote(endpoint))
	}
	return "", problem.Errorf(c.domain(), "%s %w: use its APIs or its website", c.domain(), ErrNotOffered)
}

// Start starts a conversation with a message, and returns once the Company has
// accepted it. Errors are those of [Conversation.Send].
func (c *Client) Start(ctx context.Context, m Outgoing) (*Conversation, error) {
	req, err := c.messageRequest(Request{Endpoint: c.opts.Endpoint}, m, "")
	if err != nil {
		return nil, err
	}
	return c.open(ctx, req)
}

// Ask is [Client.Start] and then [Conversation.Reply]. If the conversation has
// started, it and the reply so far are returned beside any error.
func (c *Client) Ask(ctx context.Context, m Outgoing) (*Conversation, *Reply, error) {
	conv, err := c.Start(ctx, m)
	if err != nil {
		return nil, nil, err
	}
	reply, err := conv.Reply(ctx)
	return conv, reply, err
}

// Resend repeats the request of an [*UnconfirmedError], which the Company acts on
// once however often it comes (§8.3). It returns the conversation that the
// request starts or belongs to, as [Client.Resume] would.
func (c *Client) Resend(ctx context.Context, req *Request) (*Conversation, error) {
	if err := req.check(); err != nil {
		return nil, err
	}
	if _, err := c.listed(req.Endpoint); err != nil {
		return nil, err
	}
	again := *req
	again.inDoubt = true
	if req.ConversationID == "" {
		return c.open(ctx, &again)
	}
	conv, err := c.resumeOrAdopt(ctx, req.Endpoint, req.ConversationID, "")
	if err != nil {
		return nil, err
	}
	again.directOf = conv.parentID
	if err := conv.post(ctx, &again); err != nil {
		return nil, err
	}
	return conv, nil
}

// open sends a request that starts a conversation. The Company may answer with
// one that is known already (§8.3, §8.10).
func (c *Client) open(ctx context.Context, req *Request) (*Conversation, error) {
	id, err := c.submit(ctx, req)
	if err != nil {
		return nil, err
	}
	return c.opened(ctx, req, id), nil
}

// opened stores the conversation that req has started. A failing store does not lose it.
func (c *Client) opened(ctx context.Context, req *Request, id string) *Conversation {
	ctx = context.WithoutCancel(ctx)
	conv, err := c.resumeOrAdopt(ctx, req.Endpoint, id, req.ParentID)
	if err != nil {
		conv = c.adopt(req.Endpoint, id, req.ParentID)
	}
	conv.place.noteSent(req.ID)
	conv.place.unanswered = conv.place.cursor == ""
	conv.isNew = err == nil
	conv.save(ctx)
	conv.watch(ctx)
	return conv
}
