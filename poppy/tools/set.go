package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/poppygo/poppy-go/internal/client/baskets"
	"github.com/poppygo/poppy-go/internal/lifecycle/activity"
	"github.com/poppygo/poppy-go/internal/lifecycle/parked"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tasks"
	"github.com/poppygo/poppy-go/poppy/ucp"
)

// A Set is one Company's tools, in one User's Session. It is safe for concurrent use.
type Set struct {
	session *poppy.Session
	opts    Options

	// catalogs has every channel. The other two serve calls that need no MCP server.
	catalogs, apiCatalogs, ownCatalogs catalogs

	// live means that no stored list of MCP tools will do any more. changes counts the times
	// that the lists were known to have changed.
	live    atomic.Bool
	changes atomic.Int64

	servers servers
	tasks   func() (*tasks.Client, error)
	closed  atomic.Bool
}

// New returns the tools of the Session's Company, and sends nothing. opts may be
// nil. The Agent needs [Plugin] for a call that is approved later.
func New(s *poppy.Session, opts *Options) *Set {
	set := &Set{session: s, opts: opts.withDefaults().contained()}
	set.catalogs.MaxWeight, set.apiCatalogs.MaxWeight, set.ownCatalogs.MaxWeight = 1, 1, 1
	set.tasks = sync.OnceValues(func() (*tasks.Client, error) { return tasks.New(s, nil) })
	return set
}

// Session returns the Session that the tools act in.
func (s *Set) Session() *poppy.Session { return s.session }

// Close ends the connections to MCP servers. Later calls fail with [ErrClosed].
// The Session goes on, and so do the approvals that wait.
func (s *Set) Close() error {
	s.closed.Store(true)
	s.servers.close()
	return nil
}

func (s *Set) domain() string { return s.session.Company().Domain }

// Call calls a tool by a name that [Set.Tools] lists or [Catalog.Find] finds.
// args is one JSON object, or empty for none: an operation's parameters by name
// and "body", or an MCP tool's own arguments. The Result is never nil, and has
// the error if there is one. The call of an operation, or of one of this
// package's tools but the search, does not connect to MCP servers.
func (s *Set) Call(ctx context.Context, name string, args json.RawMessage) *Result {
	return s.run(ctx, parked.NewID(), toolCall{Domain: s.domain(), Name: name, Arguments: args})
}

// report makes the Result of call.
func (s *Set) report(ctx context.Context, call func() (output, error)) *Result {
	w := &writer{user: s.session.User(), company: s.domain(), limit: s.opts.MaxResultBytes}
	if s.closed.Load() {
		return w.failure(outcome.NotPerformed(ErrClosed))
	}
	if err := w.learn(ctx, s.session); err != nil {
		return w.failure(outcome.NotPerformed(err))
	}
	out, err := call()
	unread := w.learn(context.WithoutCancel(ctx), s.session)
	if unread == nil && ucp.Offered(s.session.Company()) {
		w.baskets, unread = baskets.At(context.WithoutCancel(ctx), s.session)
	}
	w.blind = unread != nil
	return w.result(ctx, out, err)
}

func (s *Set) call(ctx context.Context, name string, args json.RawMessage) (output, error) {
	catalog, entry, err := s.find(ctx, name)
	if err != nil {
		return output{}, outcome.NotPerformed(err)
	}
	ctx = activity.WithTool(ctx, entry.Name)
	args, req, err := entry.request(ctx, catalog, args)
	if err != nil {
		return output{}, outcome.NotPerformed(err)
	}
	return s.perform(ctx, entry, args, req)
}

// checkArguments refuses all but one JSON object without duplicate names, so that
// what a policy and the User are shown is what any reader of it gets.
func checkArguments(args json.RawMessage, limit int) (json.RawMessage, error) {
	if len(args) > limit {
		return nil, outcome.NotPerformed(errors.Join(badArgument("", "are too long"), bounded.Exceeded("the arguments' text", int64(limit))))
	}
	// Models and hosts often send an object as the text of one.
	var text string
	if json.Unmarshal(args, &text) == nil {
		args = json.RawMessage(text)
	}
	args, err := strictjson.Clean(args)
	args = bytes.TrimSpace(args)
	if err == nil && (len(args) == 0 || string(args) == "null") {
		return json.RawMessage("{}"), nil
	}
	if err == nil {
		err = strictjson.Check(args)
	}
	switch {
	case err != nil:
		return nil, outcome.NotPerformed(badArgument("", fmt.Sprintf("must be one JSON object: %v", err)))
	case args[0] != '{':
		return nil, outcome.NotPerformed(badArgument("", "must be one JSON object"))
	}
	return args, nil
}
