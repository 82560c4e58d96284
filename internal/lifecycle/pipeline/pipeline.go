// Package pipeline is the path of every request in a Session. In order:
//
//  1. Destination: what the URL is to the Company decides what is sent. A
//     version that differs from 1.0 then translates the request and its answer.
//  2. Recovery: a refusal's cause is fixed and the request resent, a bounded number of times.
//  3. Gate: a write that needs the User's confirmation goes no further.
//  4. Retry: only what is safe to repeat.
//  5. Sign: anew for every attempt, and so beneath every layer that resends.
//  6. Send once, through package guard.
package pipeline

import (
	"context"
	"net/http"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/activity"
	"github.com/poppygo/poppy-go/internal/lifecycle/blocklist"
	"github.com/poppygo/poppy-go/internal/lifecycle/cooldown"
	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/session"
)

// Config is what all of an Agent's requests share.
type Config struct {
	Observer  *activity.Observer
	Cooldowns *cooldown.Table
	Blocks    *blocklist.List
	Operator  *session.Operator // may be nil
	UserAgent string
	// MaxBody bounds a request's body, and MaxWait a Retry-After that is waited out.
	MaxBody int64
	MaxWait time.Duration
	// ResponseTimeout bounds reading a body that is not the application's own to read.
	ResponseTimeout time.Duration
	// Retries is how often a request that is safe to repeat is sent again.
	Retries int
}

// A Path sends the requests of one Agent.
type Path struct {
	Config
	userAgent []string // Config.UserAgent, which all requests share as their header
}

// New returns a Path.
func New(config Config) *Path {
	return &Path{Config: config, userAgent: []string{config.UserAgent}}
}

// A Prompter asks the User when a request cannot go on without them.
type Prompter interface {
	// SignIn returns nil once the need is met.
	SignIn(ctx context.Context, view *sessions.View, need Need) error
	// Approve takes over a request that an API has answered with terms or, if terms
	// is nil, that the gate holds. req is the caller's own, and its body has been read.
	Approve(req *http.Request, kept *operations.Request, terms *operations.Operation) (*http.Response, error)
}

// A Need is access that a service has asked for and no stored grant gives.
type Need struct {
	Resource string
	Scopes   []string
	// Stamp is the account's when the request was sent, to tell a sign-in since.
	Stamp string
	// Unattended means that no one is to be prompted now.
	Unattended bool
}

// A Repeat says what sending a request twice would do.
type Repeat int

const (
	// ByMethod leaves it to the method: only GET, HEAD and OPTIONS are repeated.
	ByMethod Repeat = iota
	// Read changes nothing, whatever its method.
	Read
	// Idempotent is a write that the protocol performs once however often it comes.
	Idempotent
	// Write is never repeated, even if it is a GET.
	Write
)

// Options adapt the path to one channel. The zero value suits an API.
type Options struct {
	// Endpoint is a destination that the channel has learned of from the Company.
	Endpoint *destination.Listed
	// ExtensionURL, if it or Extension is set, is the one destination. See
	// [destination.Site.FindExtension].
	Extension    discovery.Extension
	ExtensionURL string
	// Pages treats every URL as a page: no description is read, no token sent.
	Pages  bool
	Repeat Repeat
	// Proposes returns [ErrHeld] for a write that the gate holds, and terms as a response,
	// for the channel to propose in its own form. Otherwise both are proposed as HTTP requests.
	Proposes bool
	// NoAction lets requests pass the gate that do nothing in the User's name, or
	// that the User has made themselves.
	NoAction bool
	// Refusal, if set, reads a protocol refusal that comes in the channel's own
	// form, from a 4xx that has none in the usual one. See [bounded.Peek].
	Refusal func(resp *http.Response) *session.RefusalError
	// OnDoubt, if set, is called before a response is returned to a request that
	// may have been acted on, by that attempt or an earlier one, whatever it says.
	// A channel that repeats writes needs it: a refusal then proves nothing.
	OnDoubt func()
	// Scopes are what to sign in for when a challenge names none.
	Scopes []string
	// Streams spares a stream of events the time limit: the channel keeps time itself.
	Streams bool
	// Unattended returns a needed sign-in as an error, even if there is a callback.
	Unattended bool
}

type signedOutKey struct{}

// SignedOut keeps the token from requests with this context. An operation that
// was issued signed out has to be approved so (Operations §3).
func SignedOut(ctx context.Context) context.Context {
	return context.WithValue(ctx, signedOutKey{}, true)
}

// IsSignedOut reports whether ctx comes from [SignedOut].
func IsSignedOut(ctx context.Context) bool { return ctx.Value(signedOutKey{}) != nil }

type unattendedKey struct{}

// Unattended is [Options.Unattended] for the requests with this context.
func Unattended(ctx context.Context) context.Context {
	return context.WithValue(ctx, unattendedKey{}, true)
}

// A Transport is the [http.RoundTripper] of one Session. Every error about a
// write that it returns is marked by package outcome.
type Transport struct {
	Path     *Path
	Session  *sessions.Session
	Prompter Prompter
	Options  Options
	// Timed holds responses to Config.ResponseTimeout, as this module reads them.
	Timed bool
	// Confirmed is set while the ledger sends what the User has said yes to. It
	// stands in for the gate, and says whether the yes holds in an attempt's View.
	Confirmed func(*sessions.View) error
}

// Client returns a new client over t.
func (t *Transport) Client() *http.Client {
	return &http.Client{Transport: t, CheckRedirect: checkRedirect}
}
