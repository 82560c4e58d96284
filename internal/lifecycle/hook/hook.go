// Package hook is the one way by which this module's channels reach what package
// poppy keeps private. All else that they need is its public API.
package hook

import (
	"context"
	"iter"
	"log/slog"
	"net/http"
	"net/url"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/apidoc/descriptions"
	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/observe"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/session"
)

// A Handle holds the private side of the public type that embeds it. It adds no
// exported name to that type.
type Handle[T any] struct{ side T }

// New returns a Handle on side.
func New[T any](side T) Handle[T] { return Handle[T]{side} }

func (h Handle[T]) private() T { return h.side }

// Of returns the [Session] of a *poppy.Session, the [User] of a *poppy.User, or the
// [*Registry] of a *poppy.Registry.
func Of[T any](public interface{ private() T }) T { return public.private() }

// A Session is the private side of a poppy.Session. It is safe for concurrent use.
type Session interface {
	// Origin is poppy.SessionOptions.Origin.
	Origin() string
	// Spec is how the Session was opened: its account, and whether it is anonymous.
	Spec() sessions.Spec
	// View is the Session as it is now.
	View() *sessions.View
	Logger() *slog.Logger

	// Client is poppy.Session.ClientFor for what that cannot vouch for: pages, and
	// endpoints that come from another document than poppy.json.
	Client(pipeline.Options) *http.Client
	// Unsigned returns a transport for a browser: it sends each request once, under
	// the Company's network rules, with the agent's User-Agent and nothing of the Session.
	Unsigned() http.RoundTripper
	// Fetch gets a public document, with nothing of the Session.
	Fetch(ctx context.Context, url string, opts guard.GetOptions) (*guard.Document, error)
	// DocumentClient is the client of Fetch, for copies.Read.
	DocumentClient() *http.Client
	// Description returns a listed OpenAPI description, shared by all Users.
	Description(ctx context.Context, url string) (*descriptions.Description, error)
	// Replace starts a new sid, for a session_ended that the path cannot see.
	Replace(ctx context.Context, endedSID string) error

	// Stamp changes with every sign-in and sign-out. It is "" while signed out.
	Stamp(ctx context.Context) (string, error)
	// Secrets returns the tokens that the Session's account holds now, so that an
	// echo of one can be removed from what a model reads (§10.2).
	Secrets(ctx context.Context) ([]session.Secret, error)
	// SecretRecord returns the User's one record of a kind at the Company. Unlike
	// poppy.Records it is in no export.
	SecretRecord(kind string) vault.Path
	// DevicePages returns a test for the pages to which any instance has sent any
	// User for a Device Sign-In at the Company. No metadata names them.
	DevicePages(ctx context.Context) (func(*url.URL) bool, error)
	// Review looks at the Company again if that is due. Each write of the Session
	// does so by itself, but a browser's do not.
	Review(ctx context.Context)
	// Consequential reports whether one of the Company's API descriptions marks a request so.
	Consequential(ctx context.Context, method string, u *url.URL) bool
	// RequireSignIn meets a challenge that came other than as a refusal, from the
	// service at url: by the stored grant, else by the callback, else with a
	// *poppy.SignInRequiredError. opts are those of its client. If anew is set,
	// the stored grant does not count.
	RequireSignIn(ctx context.Context, url string, scopes []string, anew bool, opts pipeline.Options) error
	// StepUp is RequireSignIn for the scopes that a request's operation cannot do
	// without, if the User is signed in. It comes before a confirmation, which holds
	// for one sign-in and would otherwise be asked for again.
	StepUp(ctx context.Context, request *operations.Request) error
	// StepUpAt is StepUp for another service, which endpoint lists if poppy.json does not.
	// scopes is called only if the User is signed in.
	StepUpAt(ctx context.Context, url string, endpoint *destination.Listed, scopes func() []string) error

	// Gated reports whether a write that is sent signed in now waits for the User's
	// confirmation, unless its scopes are [pipeline.Reversible].
	Gated() bool
	// NoteDecline records a decline that came after its approval was Sent.
	NoteDecline(ctx context.Context, scope string, decline *operations.Decline) error
}

// A User is the private side of a poppy.User.
type User interface {
	// Records returns the folder above those of poppy.Records of one kind, for all Companies.
	Records(ctx context.Context, kind string) (vault.Path, error)
	// SecretRecords returns the folder of each Company's [Session.SecretRecord].
	SecretRecords(ctx context.Context, kind string) (vault.Path, error)
	// Secrets is [Session.Secrets] for the account that an approval was made under.
	Secrets(ctx context.Context, approvalID string) ([]session.Secret, error)
	// SecretsAt is the same for the account with a label, at the Company with an identifier.
	SecretsAt(ctx context.Context, identifier, account string) ([]session.Secret, error)
	// OpenApprovals yields the ledger's entries that are pending or in doubt, the oldest first.
	OpenApprovals(ctx context.Context) iter.Seq2[*approvals.Entry, error]
	// Observed returns what parked calls are read from.
	Observed(ctx context.Context) (*observe.User, error)
	// Begin returns the User's folder, as [vault.Vault.Begin] does.
	Begin(ctx context.Context) (vault.Path, error)
	// Shared returns the folder of the records that are no User's.
	Shared(ctx context.Context) (vault.Path, error)
	// DiscoveryClient is that of the User's Agent.
	DiscoveryClient() *discovery.Client
}

// A Registry is the private side of a poppy.Registry.
type Registry struct {
	// IdentityConfig made Identity. Operator may be nil. Plugins only read them.
	IdentityConfig session.IdentityConfig
	Identity       *session.Identity
	Operator       *session.Operator

	// Documents are JSON files for the agent to publish, by URL. They start as its
	// client metadata and keys.
	Documents map[string][]byte
	// Extensions are declared by every Session whose Company lists them.
	Extensions []discovery.Extension
	Drafts     sessions.Drafts
	// Handles reports whether a plugin has given the channel a sender.
	Handles func(channel string) bool
}
