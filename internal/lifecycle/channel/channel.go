// Package channel is what a Session offers to the typed clients that are made
// from it, beyond its public methods. None of those clients signs, refreshes or
// retries by itself.
package channel

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/apidoc/descriptions"
	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/session"
)

// Package poppy imports this one, so it supplies the ways in from its own types.
var (
	// Of returns the inside of a *poppy.Session.
	Of func(s interface{ Client() *http.Client }) Session
	// Public is the reverse, for a [Sender] that works through typed clients.
	Public func(Session) interface{ Client() *http.Client }
	// UserRecords returns the folder above [Session.Records] for all the Companies
	// of a *poppy.User.
	UserRecords func(ctx context.Context, user interface{ Name() string }, kind string) (vault.Path, error)
	// ApprovalSecrets is [Session.Secrets] for the account that one of a
	// *poppy.User's approvals was made under.
	ApprovalSecrets func(ctx context.Context, user interface{ Name() string }, id string) ([]session.Secret, error)
)

// Limits are those of poppy.Limits that channels apply, with defaults filled in.
type Limits struct {
	Document, Response, Event, Request   int64
	Timeout, ResponseTimeout, RetryAfter time.Duration
}

// A Session is the inside of a poppy.Session. It is safe for concurrent use.
type Session interface {
	// ID is the application's handle for the Session.
	ID() string
	// SID is the sid that the Company sees. It changes when the Session is replaced.
	SID() string
	// Spec is how the Session was opened: its account, and whether it is anonymous.
	Spec() sessions.Spec
	Company() *discovery.Company
	Declares(discovery.Extension) bool
	// Protocol is how the Session speaks now, for a channel to ask what more it can do.
	Protocol() sessions.Protocol
	Limits() Limits
	Logger() *slog.Logger
	// Plugin returns what was given to [Registry.Provide] under name, or nil.
	Plugin(name string) any

	// Client returns a client on the Session's request path. Its responses have
	// to be read within Limits.ResponseTimeout, as do those of Unsigned.
	Client(pipeline.Options) *http.Client
	// Unsigned returns a transport for a browser: it sends each request once, as it
	// is, under the Company's network rules, and adds nothing of the Session.
	Unsigned() http.RoundTripper
	// Fetch gets a public document, with nothing of the Session.
	Fetch(ctx context.Context, url string, opts guard.GetOptions) (*guard.Document, error)
	// Description returns a listed OpenAPI description, shared by all Users.
	Description(ctx context.Context, api discovery.API) (*descriptions.Description, error)
	// Replace starts a new sid, for a session_ended that the path cannot see.
	Replace(ctx context.Context, endedSID string) error

	// Stamp changes with every sign-in and sign-out. It is "" while signed out.
	Stamp(ctx context.Context) (string, error)
	// Secrets returns the tokens that the Session's account holds now, so that an
	// echo of one can be removed from what a model reads (§10.2).
	Secrets(ctx context.Context) ([]session.Secret, error)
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

	// Gated reports whether a write that is sent signed in now waits for the User's
	// confirmation, unless its scopes are [pipeline.Reversible].
	Gated() bool
	// Propose stores an action that needs a yes, and takes it as far as it can go
	// now: by a standing permission, else by the callback. send is the channel's one
	// sender, which its plugin puts in the [Registry] for a yes that comes later.
	// Unless the outcome is Performed or Sent, the error is one of poppy's three
	// about approvals, and the Verdict says what is known.
	Propose(ctx context.Context, p approvals.Proposal, send Sender) (Verdict, error)
	// Record only stores it, for a channel that reports terms and leaves the
	// answer to the application. The Verdict may be that of an earlier proposal.
	Record(ctx context.Context, p approvals.Proposal) (Verdict, error)
	// NoteDecline records a decline that came after its approval was Sent.
	NoteDecline(ctx context.Context, scope string, decline *operations.Decline) error

	// Records is the folder for a channel's records of one kind, for this User ID
	// at this Company. They are exported and erased with the User, so they hold
	// no secret. kind must be a fixed word.
	Records(kind string) vault.Path
}

// A Verdict is where a proposal stands.
type Verdict struct {
	// ID names the entry of the newest revision, for User.Approve.
	ID       string
	Outcome  operations.Outcome
	Reason   approvals.Reason
	Response *operations.Response
}
