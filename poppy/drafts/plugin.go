package drafts

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// PluginOptions configure [Plugin].
type PluginOptions struct {
	// ClientID is the agent's client ID at Companies on 0.1 and 0.2. It has to be on
	// the host of the agent's own. The default is that one with "-drafts" before
	// its extension, such as https://agent.example/agent-drafts.json.
	ClientID string
	// AllowDowngrade is asked before a Session opens at a Company that has gone back
	// to 0.1 or 0.2. It may be called concurrently. By default none is allowed.
	AllowDowngrade func(ctx context.Context, d DowngradeError) bool
}

// Plugin turns on 0.1, 0.2 and 0.3, for [poppy.Config.Plugins]. opts may be nil.
func Plugin(opts *PluginOptions) poppy.Plugin { return plugin(*cmp.Or(opts, &PluginOptions{})) }

type plugin PluginOptions

// Register implements [poppy.Plugin].
func (p plugin) Register(registry *poppy.Registry) error {
	r := hook.Of(registry)
	if r.Drafts != nil {
		return errors.New("Config.Plugins has the plugin of package drafts twice")
	}
	second, err := secondIdentity(r, p.ClientID)
	if err != nil {
		return fmt.Errorf("the client ID for drafts 0.1 and 0.2: %w", err)
	}
	r.Drafts = &speaker{versionHistory: versionHistory{allow: p.AllowDowngrade}, second: second, limits: registry.Limits()}
	r.Documents[second.ClientID()] = declaring(second.Metadata(), []discovery.Extension{{Name: operations.Extension().Name, Version: confirmedOperations}})
	return nil
}

// secondIdentity has the agent's keys, and only the redirect URIs that 0.1 and 0.2
// allow: none on loopback (§4.1).
func secondIdentity(r *hook.Registry, clientID string) (*session.Identity, error) {
	own, err := url.Parse(r.Identity.ClientID())
	if err != nil {
		return nil, err
	}
	config := r.IdentityConfig
	config.JWKSURI, config.GrantTypes = r.Identity.JWKSURI(), []string{grantSession, grantDirect, grantRefresh, grantDevice}
	config.ClientID = strings.TrimSpace(clientID)
	if config.ClientID == "" {
		beside, extension := *own, path.Ext(own.Path)
		beside.Path, beside.RawPath = strings.TrimSuffix(own.Path, extension)+"-drafts"+extension, ""
		config.ClientID = beside.String()
	}
	if r.Documents[config.ClientID] != nil {
		return nil, fmt.Errorf("%s is another of the agent's documents: give it a URL of its own", config.ClientID)
	}
	config.RedirectURIs = slices.DeleteFunc(r.Identity.RedirectURIs(), func(uri string) bool { return !strings.HasPrefix(uri, "https:") })
	if len(config.RedirectURIs) == 0 {
		// Issuers want at least one. This is where hosted sign-in would return.
		config.RedirectURIs = []string{own.ResolveReference(&url.URL{Path: "signin/callback"}).String()}
	}
	return session.NewIdentity(config)
}

// declaring adds extensions to client metadata, which is a JSON object with members.
func declaring(metadata []byte, extensions []discovery.Extension) []byte {
	listed := map[string]map[string]string{}
	for _, e := range extensions {
		listed[e.Name] = map[string]string{"version": e.Version}
	}
	members := bytes.TrimSuffix(bytes.TrimSpace(metadata), []byte("}"))
	var document bytes.Buffer
	_ = json.Indent(&document, fmt.Appendf(nil, `%s,"extensions":%s}`, members, encode(listed)), "", "  ") // Both parts are JSON.
	return append(document.Bytes(), '\n')
}

// A speaker implements [sessions.Drafts] for one Agent.
type speaker struct {
	versionHistory
	second *session.Identity
	limits poppy.Limits
}

func (*speaker) Dialects() []discovery.Dialect       { return Dialects() }
func (p *speaker) SecondIdentity() *session.Identity { return p.second }
func (*speaker) AdaptIssuer(client *signin.Client)   { adaptIssuer(client, nil) }

// Declare writes what later versions ignore (§3.3).
func (*speaker) Declare(metadata []byte, extensions []discovery.Extension) []byte {
	return declaring(metadata, slices.Concat(extensions, []discovery.Extension{
		{Name: operations.Extension().Name, Version: resentOperations}, {Name: mediatedSignIn, Version: "1"},
	}))
}

func (p *speaker) Open(ctx context.Context, view *sessions.View) error {
	o, ok := view.Company.Dialect.(*offer)
	if !ok {
		return nil
	}
	t := translator{offer: o, company: view.Company, limits: p.limits}
	if !o.sessionTokens {
		view.Protocol = &headerSession{sessions.Standard{View: view}, t}
		return nil
	}
	s := &tokenSession{translator: t, view: view, identity: p.second, renewing: make(chan struct{}, 1)}
	view.Protocol, view.Tokens = s, s
	if view.Company.Issuer == nil {
		return nil // It is only a website.
	}
	return s.load(ctx)
}
