package poppy

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/apidoc/descriptions"
	"github.com/poppygo/poppy-go/internal/lifecycle/channel"
	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/session"
)

func init() {
	channel.Of = func(s interface{ Client() *http.Client }) channel.Session { return inside{s.(*Session)} }
	channel.Public = func(s channel.Session) interface{ Client() *http.Client } { return s.(inside).Session }
	channel.UserRecords = func(ctx context.Context, user interface{ Name() string }, kind string) (vault.Path, error) {
		folder, err := user.(*User).folder(ctx)
		if err != nil {
			return vault.Path{}, err
		}
		return channelRecords(folder).Kind(kind), nil
	}
	channel.ApprovalSecrets = func(ctx context.Context, user interface{ Name() string }, id string) ([]session.Secret, error) {
		return user.(*User).approvalSecrets(ctx, id)
	}
}

func channelRecords(user vault.Path) vault.Path { return user.Kind("channel") }

// inside is a Session as this module's typed clients see it. Package channel
// documents its methods.
type inside struct{ *Session }

func (in inside) Logger() *slog.Logger   { return in.agent.logger }
func (in inside) Spec() sessions.Spec    { return in.core.View().Spec }
func (in inside) Plugin(name string) any { return in.agent.registry.Provided(name) }

func (in inside) Protocol() sessions.Protocol { return in.core.View().Protocol }

func (in inside) Limits() channel.Limits { return in.agent.limits.forChannels() }

func (in inside) Client(opts pipeline.Options) *http.Client {
	transport := in.transport
	transport.Options, transport.Timed = opts, true
	return transport.Client()
}

func (in inside) Unsigned() http.RoundTripper {
	return in.core.Scoped(in.agent.path.BrowserTransport(in.agent.network, in.core.User(), in.Company().Domain))
}

func (in inside) Fetch(ctx context.Context, url string, opts guard.GetOptions) (*guard.Document, error) {
	return guard.Get(guard.WithCompany(ctx, in.Company().Domain), in.agent.documents, url, opts)
}

func (in inside) Description(ctx context.Context, api discovery.API) (*descriptions.Description, error) {
	return in.agent.sessions.Sites.Descriptions.Get(ctx, in.Company().Domain, api.URL)
}

func (in inside) Replace(ctx context.Context, endedSID string) error {
	return in.core.Replace(ctx, endedSID)
}

func (in inside) Records(kind string) vault.Path {
	return channelRecords(in.core.Folder()).Kind(kind).Named(in.core.View().UserID())
}

func (in inside) Stamp(ctx context.Context) (string, error) {
	account := in.core.View().Account
	if account == nil {
		return "", nil
	}
	state, err := account.State(ctx)
	if err != nil {
		return "", err
	}
	return state.Stamp(), nil
}

func (in inside) RequireSignIn(ctx context.Context, url string, scopes []string, anew bool, opts pipeline.Options) error {
	u, err := guard.ParseHTTPS(url)
	if err != nil {
		return err
	}
	to, err := in.core.View().Find(ctx, http.MethodPost, u, opts.Endpoint)
	if err != nil {
		return err
	}
	return in.requireSignIn(ctx, to, pipeline.Need{Scopes: scopes, Unattended: opts.Unattended}, anew)
}

func (in inside) requireSignIn(ctx context.Context, to destination.Destination, need pipeline.Need, anew bool) (err error) {
	view := in.core.View()
	if need.Stamp, err = in.Stamp(ctx); err != nil {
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
	return person{in.Session}.SignIn(ctx, view, need)
}
