package channel

import (
	"context"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/session"
)

// API is the channel of HTTP requests, whose stored request is the JSON of an
// [operations.Request]. Its sender is built in.
const API = "api"

// A Sender sends an approved request, within the call that proposed it or on
// another instance, hours later. Writes through s pass the gate, for as long as
// the yes holds. See [approvals.Send].
type Sender func(ctx context.Context, s Session, d approvals.Delivery) (operations.Reply, error)

// A Confirmer is a sessions.Protocol that takes the approval of an operation in a
// call of its own, whichever channel the terms came by. No request is sent again.
type Confirmer interface {
	// Confirm stands in for a channel's [Sender], and answers as that would.
	Confirm(ctx context.Context, s Session, channel string, d approvals.Delivery) (operations.Reply, error)
}

// A Registry collects what the plugins in poppy.Config add to an Agent. It is
// complete when poppy.New returns.
type Registry struct {
	// IdentityConfig made Identity. Operator may be nil. Plugins only read them.
	IdentityConfig session.IdentityConfig
	Identity       *session.Identity
	Operator       *session.Operator
	Limits         Limits

	// Senders are by channel.
	Senders map[string]Sender
	// Documents are JSON files for the agent to publish, by URL. They start as its
	// client metadata and keys.
	Documents map[string][]byte
	// Extensions are declared by every Session whose Company lists them.
	Extensions []discovery.Extension
	// Dialects read further protocol versions, and Versions speak them.
	Dialects []discovery.Dialect
	Versions map[string]sessions.Version
	// Vet is that of [sessions.Manager].
	Vet func(ctx context.Context, shared vault.Path, company *discovery.Company) error
	// Finally are run when every plugin has registered.
	Finally []func() error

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
