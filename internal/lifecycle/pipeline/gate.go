package pipeline

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/operations"
)

// The gate stands before each attempt at a write, on every channel, since the
// Company and the sign-in can both change within one call.

var (
	// ErrHeld means that a write was not sent, and waits for the User's confirmation.
	ErrHeld = problem.ApprovalRequired.New("it needs the User's confirmation")
	// ErrNoOperations stops a request that was meant for a Session with Operations.
	// A Company would ignore its approval, and act on whatever its terms are now.
	ErrNoOperations = errors.New("the Company no longer takes approvals")
)

// Held reports whether the gate has kept a write back, with no part of it sent.
func Held(err error) bool { return errors.Is(err, ErrHeld) && outcome.IsNotPerformed(err) }

// Gated reports whether writes in view may need a confirmation: the application
// wants the User asked, and the Company will not ask.
func Gated(view *sessions.View) bool {
	e := operations.Extension()
	return !view.Declares(e) && slices.Contains(view.Spec.Extensions, sessions.Extension(e))
}

// Reversible reports whether a write that needs these scopes can be undone, by
// the Company's hints. A scope without hints cannot (§4.7), and no scope says nothing.
func Reversible(company *discovery.Company, scopes []string) bool {
	return len(scopes) > 0 && !slices.ContainsFunc(scopes, func(name string) bool {
		hints := company.Scopes[name].Hints
		return hints == nil || hints.Changes == discovery.ChangesIrreversible
	})
}

// ReversibleRequest is [Reversible] for each of the lists of scopes that would allow a
// request. A POST can be a search, but any other write contradicts scopes that all
// change nothing, and so they do not vouch for it.
func ReversibleRequest(company *discovery.Company, method string, alternatives ...[]string) bool {
	changes := func(name string) bool { return company.Scopes[name].Hints.Changes != discovery.ChangesNone }
	return !slices.ContainsFunc(alternatives, func(scopes []string) bool {
		return !Reversible(company, scopes) || method != http.MethodPost && !slices.ContainsFunc(scopes, changes)
	})
}

type needsOperationsKey struct{}

// NeedOperations makes the writes of one Session with this context fail with
// [ErrNoOperations], unless it still declares that extension.
func NeedOperations(ctx context.Context, sessionID string) context.Context {
	return context.WithValue(ctx, needsOperationsKey{}, sessionID)
}

// A Hold makes every write of one Session wait for the User, wherever it goes.
type Hold struct {
	SessionID string
	// Earlier is for poppy.Proposal.Earlier.
	Earlier operations.Outcome
}

type holdKey struct{}

// WithHold applies h to the writes with this context.
func WithHold(ctx context.Context, h Hold) context.Context {
	return context.WithValue(ctx, holdKey{}, h)
}

// HoldOn returns the Hold that ctx has on a Session.
func HoldOn(ctx context.Context, sessionID string) (Hold, bool) {
	h, ok := ctx.Value(holdKey{}).(Hold)
	return h, ok && h.SessionID == sessionID
}

// admit returns nil if the attempt may be sent with the credential that it has.
func (c *call) admit() error {
	_, held := HoldOn(c.Context, c.view.Spec.ID)
	switch {
	case c.repeat == Read || c.Options.NoAction || c.to.NoAction:
		return nil
	case c.Confirmed != nil:
		return c.Confirmed(c.view)
	case held:
		return ErrHeld
	case c.view.Declares(operations.Extension()):
		return nil
	case c.to.Kind >= destination.Endpoint && c.carriesApproval(), c.Value(needsOperationsKey{}) == c.view.Spec.ID:
		return ErrNoOperations
	case !Gated(c.view) || c.isMCPHousekeeping():
		return nil
	case c.to.Effect.Consequential:
		return ErrHeld
	case ReversibleRequest(c.view.Company, c.method, slices.Concat(c.to.Effect.Scopes, c.challenged)) &&
		ReversibleRequest(c.view.Company, c.method, c.to.Effect.Alternatives...):
		return nil
	}
	signedIn, err := c.signedIn()
	if signedIn {
		return ErrHeld
	}
	return err
}

// signedIn reports whether the credential is an account's. Drafts 0.1 and 0.2 have
// tokens that are not, and a sign-in can land between the stamp and the credential.
func (c *call) signedIn() (bool, error) {
	if c.credential == nil || c.view.Account == nil {
		return false, nil
	}
	if c.stamp != "" {
		return true, nil
	}
	state, err := c.view.Account.State(c.Context)
	return err == nil && state.SignedIn(), err
}

// isMCPHousekeeping recognises what an application's own MCP client sends besides
// tool calls: the handshake, lists, and the end of its session.
func (c *call) isMCPHousekeeping() bool {
	if c.Options.Proposes || c.to.Purpose.Name != "mcp" {
		return false
	}
	var message struct {
		Method string `json:"method"`
	}
	unreadable := strictjson.Unmarshal(c.body, &message)
	return c.method == http.MethodDelete || unreadable == nil && message.Method != "" && message.Method != "tools/call"
}

// admitRedirect keeps a page from leading to an operation that the Company marks
// as consequential, which would arrive as a read.
func (c *call) admitRedirect() error {
	if c.request.Response == nil || !Gated(c.view) || !c.view.Consequential(c.Context, c.method, c.request.URL) {
		return nil
	}
	return fmt.Errorf("%s redirected to a URL that it marks as an action: call that operation, and the User will be asked", c.view.Company.Domain)
}
