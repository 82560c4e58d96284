package poppy

import (
	"context"
	"crypto"
	"encoding/json"
	"fmt"
	"log/slog"

	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/session"
)

// Config describes an [Agent]. ClientID and Keys are required, and a Store for more
// than signed-out use. It prints,
// logs and marshals without its keys.
type Config struct {
	// ClientID is the HTTPS URL at which Companies fetch the agent's description
	// (§4.1). [Agent.Handler] serves it.
	ClientID string
	// Name is shown to Users on consent pages. The default is ClientID's host.
	Name string
	// LogoURI is the HTTPS URL of a logo to show beside Name.
	LogoURI string
	// Keys are P-256 or RSA. All are published, and the first that an issuer
	// accepts signs. For a KMS, see [session.ExternalKey].
	Keys []crypto.Signer
	// PublishedKeys are published but never sign: a new key before it is used,
	// and an old one until all that it signed has expired.
	PublishedKeys []crypto.PublicKey
	// RedirectURIs are where Direct Sign-In may return, besides the callback that
	// HostedSignIn adds. Nil means http://127.0.0.1/callback; a hosted agent can
	// give an empty list to publish its callback alone.
	RedirectURIs []string
	// UserAgent is the User-Agent of every request that has none of its own. It must
	// say nothing of a User. The default is "poppy-go (+ClientID)".
	UserAgent string
	// Operator, if set, adds a Web Bot Auth signature to each request of a Session, for
	// a document or to an issuer (§5.3). [Agent.Handler] serves its key directory.
	Operator *session.OperatorConfig
	// HostedSignIn is for an agent that runs on a server. See [User.SignInLink].
	HostedSignIn HostedSignIn

	// Store keeps all state, for this one ClientID. Without it the Agent serves only
	// signed-out use, and a sign-in or an approval fails with [ErrNoStore]. Package
	// local sets one up in a folder. [store.NewMemory] suits a test.
	Store store.Store
	// SealingKeys encrypt what is stored. The first seals, and all open. Any store
	// but the memory one needs them.
	SealingKeys []SealingKey
	// InsecureUnsealedStore allows a durable store without SealingKeys. Whoever
	// can read that store can then act in every User's accounts.
	InsecureUnsealedStore bool

	// Companies, if not empty, are the only domains at which Sessions are opened.
	// "*.shop.example" matches the names below shop.example. A Company that
	// redirects to another domain needs both listed. Listing a domain with a
	// port allows that port (§3.1). [User.Disconnect] and [User.Forget] still revoke
	// at a Company that has been taken off.
	Companies []string
	// Network says how Companies are reached. Its zero value is safe.
	Network Network
	// Limits bound what a Company can cost. Each has a default.
	Limits Limits

	// Checks test terms for standing permissions, which name them. See [Permission].
	Checks map[string]Check
	// BeforeApprove is called before any approval is first sent, whoever gave it and on
	// whichever channel, with its Approver set. Any error ends the approval with
	// [ReasonVetoed]. It is not called to settle a doubt, and may be called twice for one approval.
	BeforeApprove func(context.Context, *User, *Approval) error
	// SpendingCap returns a User's cap, before each approval. After an error nothing is sent,
	// and the approval still waits.
	SpendingCap func(context.Context, *User) (Cap, error)
	// Plugins add what other packages need of the Agent, such as the way to
	// resend an MCP call that is approved later.
	Plugins []Plugin

	// Logger gets each exchange at level Debug, sign-ins and approvals at Info, and
	// failures that were recovered from at Warn, and a panic in the application's code at
	// Error. No secret is logged. Nil is silent.
	Logger *slog.Logger
	// OnExchange is called after each request to a Company, except those that it
	// makes itself. The request waits for it, so it has to be quick.
	OnExchange func(context.Context, Exchange)
	// RecentActivity is how many exchanges to store for each User, for
	// [User.Activity]. They are written in batches. Zero stores none.
	RecentActivity int
}

// Format writes the client ID for every verb.
func (c Config) Format(f fmt.State, _ rune) { fmt.Fprintf(f, "poppy.Config(%s)", c.ClientID) }

// LogValue returns the client ID.
func (c Config) LogValue() slog.Value { return slog.StringValue(c.ClientID) }

// MarshalJSON writes the client ID and the name.
func (c Config) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct{ ClientID, Name string }{c.ClientID, c.Name})
}
