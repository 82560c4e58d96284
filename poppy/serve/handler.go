package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/pages"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

const (
	mcpPath       = "/mcp"
	metadataPath  = "/.well-known/oauth-protected-resource" + mcpPath
	pagesPath     = "/poppy/"
	questionsPath = "/questions/"

	healthTimeout = 3 * time.Second
)

// A Handler is one instance of the service. Mount it at the root of [Options.URL].
type Handler struct {
	opts   Options
	logger *slog.Logger
	agent  *poppy.Agent
	issuer *issuer
	pages  *pages.Handler
	tools  *toolPool
	mux    *http.ServeMux
	// agentRoutes come before mux, since a client ID can have any path.
	agentRoutes map[string]http.Handler

	tokens, browsers, strangers *limiter
	cookieKeys                  cache.Shared[string, []byte]
	healthy                     cache.Shared[string, bool]

	// life ends when Shutdown begins. mu orders that with the start of a request.
	life    context.Context
	end     context.CancelFunc
	mu      sync.Mutex
	running sync.WaitGroup
}

// New makes an Agent of config, reads the issuer's metadata and keys, and starts the worker,
// which runs until [Handler.Shutdown]. It sets config.HostedSignIn. If config has no
// Plugins, it gets [tools.Plugin], which any others have to include.
func New(ctx context.Context, config poppy.Config, opts Options) (*Handler, error) {
	opts, err := opts.checked(config)
	if err != nil {
		return nil, err
	}
	h := &Handler{
		opts: opts, logger: appcode.Logger(config.Logger), tools: newToolPool(opts.Allow),
		tokens: newLimiter(opts.Rate), browsers: newLimiter(opts.Rate), strangers: newLimiter(opts.Rate),
	}
	if h.issuer, err = discoverIssuer(ctx, opts.Issuer, opts.IssuerClient, h.logger); err != nil {
		return nil, err
	}
	if h.hasOwnLogin() {
		if !isSafeURL(h.issuer.AuthorizeURL) || !isSafeURL(h.issuer.TokenURL) {
			return nil, errors.New("the issuer's metadata has no https authorization_endpoint and token_endpoint, which the login needs")
		}
		if opts.UserClaim == "sub" && slices.Equal(h.issuer.SubjectTypes, []string{"pairwise"}) {
			h.logger.WarnContext(ctx, "the issuer's subjects are pairwise, so people will find nothing on their pages unless all clients are in one sector, or another claim names the User")
		}
		h.opts.Pages.LoginURL = h.ownLoginURL
	}
	site := h.opts.Pages
	site.URL, site.IdentifyUser, site.Logger = opts.URL+pagesPath, h.identify, cmp.Or(site.Logger, config.Logger)
	site.HomeURL, site.Name = cmp.Or(site.HomeURL, questionsPath), cmp.Or(site.Name, config.Name)
	site.AlsoWaiting = h.alsoWaiting
	h.opts.Pages.Name = site.Name
	config.HostedSignIn = site.HostedSignIn()
	if len(config.Plugins) == 0 {
		config.Plugins = []poppy.Plugin{tools.Plugin(nil)}
	}
	if h.agent, err = poppy.New(config); err != nil {
		return nil, err
	}
	if err := h.prepare(ctx, site, config.ClientID); err != nil {
		return nil, errors.Join(err, h.agent.Close(ctx))
	}
	h.life, h.end = context.WithCancel(context.Background())
	h.running.Go(func() { _ = h.agent.Work(h.life, &h.opts.Work) }) // With a store, it ends only when life does.
	return h, nil
}

// prepare sets up the routes, and finds out at once if the store or its keys are wrong.
func (h *Handler) prepare(ctx context.Context, site pages.Options, clientID string) (err error) {
	if h.pages, err = pages.New(h.agent, site); err != nil {
		return err
	}
	gateway, err := h.gateway()
	if err != nil {
		return err
	}
	h.mux = http.NewServeMux()
	for _, end := range []string{"", "/{$}"} { // Few clients follow a redirect with their token.
		h.mux.Handle(mcpPath+end, h.requireToken(userScope, gateway))
		h.mux.Handle("GET /events"+end, h.requireToken(userScope, http.HandlerFunc(h.serveUserEvents)))
		h.mux.Handle("GET /events/all"+end, h.requireToken(operatorScope, http.HandlerFunc(h.serveAllEvents)))
	}
	h.mux.Handle("/operator/", h.requireToken(operatorScope, h.operatorRoutes()))
	// Clients ask for every scope that is listed, so the operator's is not.
	h.mux.Handle(metadataPath, auth.ProtectedResourceMetadataHandler(&oauthex.ProtectedResourceMetadata{
		Resource: h.opts.URL + mcpPath, AuthorizationServers: []string{h.issuer.ID},
		ScopesSupported: []string{userScope}, BearerMethodsSupported: []string{"header"},
	}))
	h.mux.Handle("/", h.agent.Handler())
	h.mux.Handle("GET /{$}", http.RedirectHandler(questionsPath, http.StatusSeeOther))
	h.mux.HandleFunc("GET /healthz", h.serveHealth)
	if err := h.routePages(); err != nil {
		return err
	}

	h.agentRoutes = map[string]http.Handler{}
	for location := range h.agent.Documents() {
		u, err := url.Parse(location)
		if err != nil {
			return err
		}
		h.agentRoutes[u.Path] = h.agent.Handler()
		if location == clientID {
			folder, _ := path.Split(u.Path)
			h.agentRoutes[folder+"signin/start"] = h.limitBrowsers(h.agent.Handler())
			h.agentRoutes[folder+"signin/callback"] = h.limitBrowsers(h.agent.Handler())
		}
	}
	if _, err := h.cookieKey(ctx); err != nil {
		return fmt.Errorf("using the store: %w", err)
	}
	return nil
}

// Agent returns the Agent, on which Go code can do all that /operator/ does.
func (h *Handler) Agent() *poppy.Agent { return h.agent }

// ServeHTTP serves the paths that the package's overview lists.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !h.admit() {
		tryLater(w, http.StatusServiceUnavailable, "this instance is shutting down")
		return
	}
	defer h.running.Done()
	if r.ContentLength > maxBodyBytes {
		refuseSize(w)
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	if r.Method == http.MethodGet && wantsStream(r) || r.Header.Get("Mcp-Method") == "subscriptions/listen" {
		defer context.AfterFunc(h.life, cancel)()
	}
	r = r.WithContext(ctx)
	r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
	if route := h.agentRoutes[r.URL.Path]; route != nil {
		route.ServeHTTP(w, r)
		return
	}
	h.mux.ServeHTTP(w, r)
}

func (h *Handler) admit() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.life.Err() != nil {
		return false
	}
	h.running.Add(1)
	return true
}

// serveHealth asks the store at most once a second, so it needs no limit.
func (h *Handler) serveHealth(w http.ResponseWriter, r *http.Request) {
	healthy, _ := h.healthy.Get(r.Context(), "", func(ctx context.Context, _ *cache.Entry[bool]) (cache.Entry[bool], error) {
		ctx, cancel := context.WithTimeout(ctx, healthTimeout)
		defer cancel()
		at, err := h.cookieKeyPath(ctx)
		if err == nil {
			_, err = vault.Get[storedCookieKey](ctx, at)
		}
		if err != nil {
			h.logger.WarnContext(ctx, "the health check failed", "error", err)
		}
		return cache.Entry[bool]{Value: err == nil, Expires: time.Now().Add(time.Second)}, nil
	})
	w.Header().Set("Cache-Control", "no-store")
	if !healthy {
		tryLater(w, http.StatusServiceUnavailable, "the store cannot be read")
		return
	}
	fmt.Fprintln(w, "ok")
}

// Shutdown refuses new requests, ends the streams and the worker, waits for the calls and
// approvals that are under way, and closes the Agent. Give ctx a deadline. Call it before or
// beside [http.Server.Shutdown], which would wait for the streams, and close the store afterwards.
func (h *Handler) Shutdown(ctx context.Context) error {
	h.mu.Lock()
	h.end()
	h.mu.Unlock()
	idle := make(chan struct{})
	go func() {
		h.running.Wait()
		close(idle)
	}()
	var unfinished error
	select {
	case <-idle:
	case <-ctx.Done():
		unfinished = fmt.Errorf("waiting for requests to end: %w", ctx.Err())
	}
	h.tools.close()
	return errors.Join(unfinished, h.agent.Close(ctx))
}
