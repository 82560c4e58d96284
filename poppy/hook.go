package poppy

import (
	"context"
	"iter"
	"log/slog"
	"net/http"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/apidoc/descriptions"
	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/grants"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/guard"
)

// The aliases keep the embedded fields unexported. Package hook documents the methods.
type (
	sessionHandle = hook.Handle[hook.Session]
	userHandle    = hook.Handle[hook.User]

	sessionHook struct{ *Session }
	userHook    struct{ *User }
)

func (h userHook) DiscoveryClient() *discovery.Client { return h.agent.DiscoveryClient() }

func (h userHook) Begin(ctx context.Context) (vault.Path, error) {
	return h.agent.vault.Begin(ctx, h.name)
}

func (h userHook) Shared(ctx context.Context) (vault.Path, error) { return h.agent.vault.Shared(ctx) }

func (h userHook) Records(ctx context.Context, kind string) (vault.Path, error) {
	folder, err := h.folder(ctx)
	if err != nil {
		return vault.Path{}, err
	}
	return channelRecords(folder).Kind(kind), nil
}

func (h userHook) OpenApprovals(ctx context.Context) iter.Seq2[*approvals.Entry, error] {
	return fromLedger(ctx, h.User, (*approvals.Ledger).Open, func(e *approvals.Entry) *approvals.Entry { return e })
}

func secretRecords(user vault.Path, kind string) vault.Path { return user.Kind("secret").Kind(kind) }

func (h userHook) SecretRecords(ctx context.Context, kind string) (vault.Path, error) {
	folder, err := h.folder(ctx)
	if err != nil {
		return vault.Path{}, err
	}
	return secretRecords(folder, kind), nil
}

func (h sessionHook) SecretRecord(kind string) vault.Path {
	return secretRecords(h.core.Folder(), kind).Named(h.core.View().UserID())
}

func (h sessionHook) Origin() string       { return h.origin }
func (h sessionHook) Logger() *slog.Logger { return h.agent.logger }
func (h sessionHook) Spec() sessions.Spec  { return h.core.View().Spec }
func (h sessionHook) View() *sessions.View { return h.core.View() }

func (h sessionHook) Client(opts pipeline.Options) *http.Client {
	transport := *h.transport()
	transport.Options = opts
	transport.Timed = true
	return transport.Client()
}

func (h sessionHook) Unsigned() http.RoundTripper {
	return h.core.Scoped(h.agent.path.BrowserTransport(h.agent.network, h.core.User(), destination.PartyOf(h.Company())))
}

func (h sessionHook) Fetch(ctx context.Context, url string, opts guard.GetOptions) (*guard.Document, error) {
	return guard.Get(guard.WithCompany(ctx, h.Company().Domain), h.agent.documents, url, opts)
}

func (h sessionHook) DocumentClient() *http.Client { return h.agent.documents }

func (h sessionHook) Description(ctx context.Context, url string) (*descriptions.Description, error) {
	return h.agent.sessions.Sites.Descriptions.Get(ctx, h.Company().Domain, url)
}

func (h sessionHook) Replace(ctx context.Context, endedSID string) error {
	return h.core.Replace(ctx, endedSID)
}

func (h sessionHook) Stamp(ctx context.Context) (string, error) {
	account := h.core.View().Account
	if account == nil {
		return "", nil
	}
	state, err := account.State(ctx)
	if err != nil {
		return "", err
	}
	return state.Stamp(), nil
}

func (h sessionHook) RequireSignIn(ctx context.Context, url string, scopes []string, anew bool, opts pipeline.Options) error {
	u, err := guard.ParseHTTPS(url)
	if err != nil {
		return err
	}
	to, err := h.core.View().Find(ctx, http.MethodPost, u, opts.Endpoint)
	if err != nil {
		return err
	}
	return h.requireSignIn(ctx, to, pipeline.Need{Scopes: scopes, Unattended: opts.Unattended}, anew)
}

func (h sessionHook) requireSignIn(ctx context.Context, to destination.Destination, need pipeline.Need, anew bool) (err error) {
	view := h.core.View()
	need.Scopes = grants.AccountScopes(view.SplitScopes(need.Scopes))
	if need.Stamp, err = h.Stamp(ctx); err != nil {
		return err
	}
	if view.Account != nil {
		if need.Resource, err = view.Resource(ctx, to); err != nil {
			return err
		}
		if !anew {
			if covered, err := view.Account.Cover(ctx, view, need.Resource, need.Scopes, nil); covered || err != nil {
				return err
			}
		}
	}
	return prompter{h.Session}.SignIn(ctx, view, need)
}
