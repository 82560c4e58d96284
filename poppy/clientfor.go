package poppy

import (
	"cmp"
	"net/http"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
)

// ErrConfirmationNeeded means that a client from [Session.ClientFor] did not send a
// write, because the User has to confirm it first. Pass it to [Session.Propose].
var ErrConfirmationNeeded = pipeline.ErrHeld

// An Effect says what a request does, and so whether it is retried and confirmed.
type Effect int

const (
	// EffectByMethod takes GET, HEAD and OPTIONS for reads, and all else for writes.
	EffectByMethod = Effect(pipeline.ByMethod)
	// EffectRead changes nothing, whatever its method. It is retried.
	EffectRead = Effect(pipeline.Read)
	// EffectWrite is a write, even by GET. It is not sent again once it may have arrived.
	EffectWrite = Effect(pipeline.Write)
	// EffectIdempotent is a write that the Company performs once however often it
	// comes, as by a key in it. It is retried.
	EffectIdempotent = Effect(pipeline.Idempotent)
)

// ClientOptions describe a channel's requests, for [Session.ClientFor].
type ClientOptions struct {
	// Extension and Endpoint make the client one for that URL and the paths below
	// it, and for no other. At each attempt the Session has to declare Extension, and
	// the Company's entry for it has to hold Endpoint, exactly, as a string. Otherwise
	// the error matches [ErrNotListed]. Without them, the destinations are those of
	// [Session.Client].
	Extension discovery.Extension
	Endpoint  string
	// Scopes are those that the requests need. They are asked for when a challenge
	// names none. A write to Endpoint needs no confirmation if the Company hints that
	// all of them are reversible.
	Scopes []string
	Effect Effect

	// Unasked sends a write without a confirmation. It is only for one that does
	// nothing in the User's name, or that the User has written themselves.
	Unasked bool
	// Unattended returns a [*SignInRequiredError] in place of calling [SessionOptions.OnSignIn].
	Unattended bool
	// Streams spares a stream of events [Limits.ResponseTimeout].
	Streams bool
	// OnDoubt is called before a response is returned to a request that may have been
	// acted on, by that attempt or an earlier one. A refusal then proves nothing.
	OnDoubt func()
}

// ClientFor is [Session.Client] for the code of a channel or an extension, which
// puts its actions to the User in a form of its own. So a write that has to be
// confirmed fails with [ErrConfirmationNeeded], and the Company's terms come back as
// its response, for [operations.ReadReply]. Pass either to [Session.Propose].
//
// A response has to be read within [Limits.ResponseTimeout]. opts may be nil.
func (s *Session) ClientFor(opts *ClientOptions) *http.Client {
	opts = cmp.Or(opts, &ClientOptions{})
	return sessionHook{s}.Client(pipeline.Options{
		Extension: opts.Extension, ExtensionURL: opts.Endpoint, Scopes: opts.Scopes, Repeat: pipeline.Repeat(opts.Effect),
		Proposes: true, NoAction: opts.Unasked, Unattended: opts.Unattended, Streams: opts.Streams, OnDoubt: opts.OnDoubt,
	})
}
