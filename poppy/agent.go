package poppy

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/activity"
	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/channel"
	"github.com/poppygo/poppy-go/internal/lifecycle/cooldown"
	"github.com/poppygo/poppy-go/internal/lifecycle/grants"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/internal/lifecycle/signins"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// An Agent is a Personal Agent: one identity, acting for any number of Users at
// any number of Companies. A program makes one and shares it.
type Agent struct {
	registry *channel.Registry
	routes   map[string]http.Handler
	hosted   hostedSignIn
	limits   Limits
	logger   *slog.Logger
	hasStore bool

	network   *guard.Network
	vault     *vault.Vault
	path      *pipeline.Path
	documents *http.Client
	sessions  *sessions.Manager
	approvals *approvals.Desk
	signIns   *signins.Desk

	prompts      cache.Shared[string, prompted] // by account
	refusedFlows cache.Shared[refusedFlow, struct{}]
}

// New checks config and returns an Agent. It does no I/O.
func New(config Config) (*Agent, error) {
	a, err := newAgent(config.contained())
	if err != nil {
		return nil, fmt.Errorf("poppy: %w", err)
	}
	return a, nil
}

func newAgent(config Config) (a *Agent, err error) {
	a = &Agent{logger: config.Logger, hasStore: config.Store != nil}
	if a.limits, err = config.Limits.withDefaults(); err != nil {
		return nil, err
	}
	if a.hosted, err = newHostedSignIn(config); err != nil {
		return nil, err
	}
	if a.registry, err = register(config, a.hosted, a.limits); err != nil {
		return nil, err
	}
	if err = a.publish(); err != nil {
		return nil, err
	}
	if a.vault, err = openVault(config); err != nil {
		return nil, err
	}
	a.path = pipeline.New(pipeline.Config{
		Observer: a.observer(config), Cooldowns: &cooldown.Table{Vault: a.vault, Logger: a.logger}, Operator: a.registry.Operator,
		MaxBody: a.limits.RequestBytes, MaxWait: a.limits.RetryAfter, ResponseTimeout: a.limits.ResponseTimeout, Retries: a.limits.Retries,
	})
	sites, err := a.connect(config)
	if err != nil {
		return nil, err
	}
	a.sessions = &sessions.Manager{
		Identity: a.registry.Identity, Vault: a.vault, Sites: sites, Cooldowns: a.path.Cooldowns, Logger: a.logger, Issuer: a.issuer,
		Grants: &grants.Manager{Lease: a.limits.Lease, Logger: a.logger}, DelegationLifetime: a.limits.Delegation,
		Versions: a.registry.Versions, Vet: a.registry.Vet,
	}
	a.approvals = &approvals.Desk{
		Vault: a.vault, Logger: a.logger, Checks: storedChecks(config.Checks),
		Lease: a.limits.Lease, MaxOpen: a.limits.Pending, MaxWait: a.limits.RetryAfter,
	}
	a.signIns = &signins.Desk{Vault: a.vault, Lease: a.limits.Lease, MaxOpen: a.limits.Pending}
	a.prompts.OnlyWhileFirstWaits = true
	return a, nil
}

// register makes the agent's identity, and lets the plugins add to it.
func register(config Config, hosted hostedSignIn, limits Limits) (r *channel.Registry, err error) {
	r = &channel.Registry{
		IdentityConfig: session.IdentityConfig{
			ClientID: config.ClientID, Name: config.Name, LogoURI: config.LogoURI,
			Keys: config.Keys, PublishedKeys: config.PublishedKeys, RedirectURIs: hosted.redirectURIs(config.RedirectURIs),
		},
		Senders:  map[string]channel.Sender{channel.API: channel.SendRequest},
		Versions: map[string]sessions.Version{},
		Limits:   limits.forChannels(),
	}
	if r.Identity, err = session.NewIdentity(r.IdentityConfig); err != nil {
		return nil, err
	}
	r.Documents = map[string][]byte{r.Identity.ClientID(): r.Identity.Metadata(), r.Identity.JWKSURI(): r.Identity.JWKS()}
	if config.Operator != nil {
		if r.Operator, err = session.NewOperator(*config.Operator); err != nil {
			return nil, err
		}
	}
	for i, plugin := range config.Plugins {
		if plugin == nil {
			return nil, fmt.Errorf("Config.Plugins[%d] is nil", i)
		}
		if err := plugin.Register(r); err != nil {
			return nil, err
		}
	}
	for _, finish := range r.Finally {
		if err := finish(); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (a *Agent) observer(config Config) *activity.Observer {
	observer := &activity.Observer{Logger: a.logger}
	if hook := config.OnExchange; hook != nil {
		observer.Hook = func(ctx context.Context, e activity.Exchange) { hook(ctx, Exchange(e)) }
	}
	if config.RecentActivity > 0 {
		observer.Recent = activity.NewRecent(a.vault, config.RecentActivity, a.logger)
	}
	return observer
}

func (a *Agent) issuer(user string, company *discovery.Company) *signin.Client {
	return &signin.Client{
		Identity: a.registry.Identity, Company: company, HTTPClient: a.path.IssuerClient(a.network, user, company.Domain),
		MaxBytes: a.limits.DocumentBytes, Timeout: a.limits.DocumentTimeout,
	}
}

// Format writes the client ID for every verb.
func (a *Agent) Format(f fmt.State, _ rune) {
	fmt.Fprintf(f, "poppy.Agent(%s)", a.registry.Identity.ClientID())
}
