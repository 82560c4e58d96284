package poppy

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/signin"
)

// A User is a person whom the Agent acts for.
type User struct {
	userHandle
	agent *Agent
	name  string
}

// User returns the User with the application's own name for them. No Company
// sees that name: each is given a random ID of its own (§5.1). Names are compared
// exactly. It does no I/O.
func (a *Agent) User(name string) *User {
	u := &User{agent: a, name: name}
	u.userHandle = hook.New[hook.User](userHook{u})
	return u
}

// Name returns the application's name for the User.
func (u *User) Name() string { return u.name }

// SessionOptions say which Session to open, and who answers for the User in it.
// With none set, that is the User's current Session.
type SessionOptions struct {
	// New starts another Session, with an empty cart, which becomes the current one.
	New bool
	// Anonymous starts a Session under a throwaway User ID (§5.1). It cannot sign
	// in, and never becomes the current one.
	Anonymous bool
	// ID resumes the Session that had this [Session.ID], with the account, agent
	// and extensions that it was opened with. A Session can be resumed for 30
	// days after its last use, and an anonymous one for a day.
	ID string

	// Account is the application's label for one of the User's accounts at the
	// Company, such as "work". Each label has its own sign-in and its own current
	// Session (§5.4).
	Account string
	// Agent is the application's name for one of its several agents, which the
	// Company then tells apart by a random Agent ID (§5.1).
	Agent string
	// Extensions are declared if the Company lists them, besides Operations and
	// those of the plugins. A declaration cannot change, so each set has its own
	// current Session (§3.4).
	Extensions []discovery.Extension
	// NoOperations leaves Operations undeclared, and has no write wait for a
	// confirmation in its place. The Company then acts on a request as it comes, or
	// asks for approval in some way of its own.
	NoOperations bool

	// OnSignIn is called when a request needs more access than the User has given.
	// It returns the flow by which to sign in, after which the request goes on;
	// or nil, to have the call return a [*SignInRequiredError]. It may edit the
	// request's Scopes. Calls that need the same thing share one sign-in. It is
	// not called in the cases that [SignInRequiredError] lists. A call waits ten
	// minutes at most for a prompt that another began.
	OnSignIn func(context.Context, *SignInRequest) (signin.Flow, error)
	// ExpectedScopes are those that the User's task is known to need later. Any sign-in
	// that a request needs asks for them too, which spares the User a second one. Those
	// that the Company does not list, or that the User has withheld, are left out.
	ExpectedScopes []string
	// OnApproval is called when terms or a confirmation need the User's answer, and
	// again for each new revision. It shows them with the Company's name and domain, and takes
	// the answer through the application's own interface (Operations §5).
	OnApproval func(context.Context, *Approval) (Answer, error)
	// Origin is the application's label for what opened the Session. It is
	// recorded on each [Approval], and no Company sees it.
	Origin string
}

// Open discovers the Company at domain, which may be typed as people do, and
// resumes the User's Session and sign-in there, or starts a Session. It sends
// the Company nothing about the User. opts may be nil. The Session outlives ctx,
// and needs no closing.
func (u *User) Open(ctx context.Context, domain string, opts *SessionOptions) (*Session, error) {
	opts = cmp.Or(opts, &SessionOptions{})
	if err := u.checkOpen(opts); err != nil {
		return nil, err
	}
	if err := u.agent.admitTyped(ctx, domain); err != nil {
		return nil, err
	}
	var core *sessions.Session
	var err error
	if opts.ID != "" {
		core, err = u.agent.sessions.Resume(ctx, u.name, domain, opts.ID)
	} else {
		core, err = u.agent.sessions.Open(ctx, u.name, u.agent.spec(domain, opts), opts.New)
	}
	if err != nil {
		company, _ := discovery.ParseDomain(domain) // It is empty for what is no domain.
		return nil, problem.At(company, err)
	}
	return u.agent.newSession(core, opts), nil
}

func (u *User) checkOpen(opts *SessionOptions) error {
	switch {
	case u.name == "":
		return errors.New("the User's name is empty: every nameless caller would share one set of accounts")
	case opts.ID != "" && (opts.New || opts.Anonymous || opts.Account != "" || opts.Agent != "" || len(opts.Extensions) > 0 || opts.NoOperations):
		return errors.New("SessionOptions.ID resumes a Session as it was opened; give it no options but callbacks and Origin")
	case opts.Anonymous && (opts.Account != "" || opts.Agent != ""):
		return errors.New("an anonymous Session has no Account and no Agent")
	}
	return nil
}

func (a *Agent) spec(domain string, opts *SessionOptions) sessions.Spec {
	spec := sessions.Spec{Domain: domain, Account: opts.Account, Agent: opts.Agent, Anonymous: opts.Anonymous}
	for _, e := range slices.Concat([]discovery.Extension{operations.Extension()}, opts.Extensions, hook.Of(a.registry).Extensions) {
		if !slices.Contains(spec.Extensions, sessions.Extension(e)) && (!opts.NoOperations || e.Name != operations.Extension().Name) {
			spec.Extensions = append(spec.Extensions, sessions.Extension(e))
		}
	}
	return spec
}

func (u *User) folder(ctx context.Context) (vault.Path, error) {
	return u.agent.vault.User(ctx, u.name)
}
