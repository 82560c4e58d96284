package channel

import (
	"context"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/approvals"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/session"
)

// API is the channel of HTTP requests, whose stored request is the JSON of an
// [operations.Request]. Its sender is built in.
const API = "api"

// A Sender sends an approved request on a Session that was opened for it,
// perhaps on another instance, hours later. See [approvals.Send].
type Sender func(ctx context.Context, s Session, d approvals.Delivery) (operations.Reply, error)

// A Registry collects what the plugins in poppy.Config add to an Agent. It is
// complete when poppy.New returns.
type Registry struct {
	// IdentityConfig made Identity. Operator may be nil. Plugins only read them.
	IdentityConfig session.IdentityConfig
	Identity       *session.Identity
	Operator       *session.Operator

	// Senders are by channel.
	Senders map[string]Sender
	// Documents are JSON files for the agent to publish, by URL.
	Documents map[string][]byte
	// Extensions are declared by every Session whose Company lists them.
	Extensions []discovery.Extension
	// Dialects are further protocol versions.
	Dialects []discovery.Dialect

	provided map[string]any
}

// Provide keeps a plugin's own settings, for its client to find by [Session.Plugin].
func (r *Registry) Provide(name string, value any) {
	if r.provided == nil {
		r.provided = map[string]any{}
	}
	r.provided[name] = value
}

// Provided returns what Provide was given under name, or nil.
func (r *Registry) Provided(name string) any { return r.provided[name] }
