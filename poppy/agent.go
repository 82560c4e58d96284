package poppy

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/activity"
	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/blocklist"
	"github.com/poppygo/poppy-go/internal/lifecycle/cooldown"
	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/documents"
	"github.com/poppygo/poppy-go/internal/lifecycle/feed"
	"github.com/poppygo/poppy-go/internal/lifecycle/grants"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/internal/lifecycle/signins"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/signin"
)

// An Agent is a Personal Agent: one identity, acting for any number of Users at
// any number of Companies. A program makes one and shares it.
type Agent struct {
	registry *Registry
	routes   map[string]http.Handler
	hosted   hostedSignIn
	limits   Limits
	logger   *slog.Logger
	hasStore bool

	spendingCap func(context.Context, *User) (Cap, error) // may be nil

	network   *guard.Network
	vault     *vault.Vault
	blocks    *blocklist.List
	path      *pipeline.Path
	documents *http.Client
	sessions  *sessions.Manager
	approvals *approvals.Manager
	signIns   *signins.Manager
	log       *feed.Log

	storedDocuments *documents.Store // nil without a store

	prompts      cache.Shared[string, promptResult] // by account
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
	a.blocks = &blocklist.List{Vault: a.vault, Logger: a.logger}
	a.path = pipeline.New(pipeline.Config{
		Observer: a.observer(config), Blocks: a.blocks,
		Cooldowns: &cooldown.Table{Vault: a.vault, Logger: a.logger, SharedWait: a.limits.SharedWait},
		Operator:  hook.Of(a.registry).Operator, UserAgent: hook.Of(a.registry).Identity.UserAgent(),
		MaxBody: a.limits.RequestBytes, MaxWait: a.limits.RetryAfter, ResponseTimeout: a.limits.ResponseTimeout, Retries: max(a.limits.Retries, 0),
	})
	sites, err := a.connect(config)
	if err != nil {
		return nil, err
	}
	a.sessions = &sessions.Manager{
		Identity: hook.Of(a.registry).Identity, Vault: a.vault, Sites: sites, Cooldowns: a.path.Cooldowns, Logger: a.logger, Issuer: a.issuer,
		Grants: &grants.Manager{Lease: a.limits.Lease, Logger: a.logger}, DelegationLifetime: a.limits.Delegation,
		Blocks: a.blocks, Drafts: hook.Of(a.registry).Drafts,
	}
	a.approvals = &approvals.Manager{
		Vault: a.vault, Logger: a.logger, Checks: storedChecks(config.Checks),
		Lease: a.limits.Lease, MaxOpen: a.limits.Pending, MaxWait: a.limits.RetryAfter, Retention: a.limits.LedgerRetention,
	}
	a.applyPolicy(config)
	a.signIns = &signins.Manager{Vault: a.vault, Lease: a.limits.Lease, MaxOpen: a.limits.Pending}
	a.log = feed.NewLog(a.vault)
	a.prompts.OnlyWhileFirstWaits = true
	return a, nil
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
		Identity: hook.Of(a.registry).Identity, Company: company, HTTPClient: a.path.IssuerClient(a.network, user, destination.PartyOf(company)),
		MaxBytes: a.limits.DocumentBytes, Timeout: a.limits.DocumentTimeout,
	}
}

// Format writes the client ID for every verb.
func (a *Agent) Format(f fmt.State, _ rune) {
	fmt.Fprintf(f, "poppy.Agent(%s)", hook.Of(a.registry).Identity.ClientID())
}
