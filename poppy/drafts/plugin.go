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
	if r.Versions[all[0].number] != nil {
		return errors.New("Config.Plugins has the plugin of package drafts twice")
	}
	second, err := secondIdentity(r, p.ClientID)
	if err != nil {
		return fmt.Errorf("the client ID for drafts 0.1 and 0.2: %w", err)
	}
	for _, d := range all {
		v := &version{draft: d, identity: r.Identity, limits: registry.Limits()}
		if d.sessionTokens {
			v.identity = second
		}
		r.Versions[d.number] = v
	}
	r.Dialects = append(r.Dialects, Dialects()...)
	r.Vet = (&history{allow: p.AllowDowngrade}).vet

	// The drafts read an agent's extensions from its metadata, which later versions ignore (§3.3).
	name, own := operations.Extension().Name, r.Identity.ClientID()
	r.Documents[second.ClientID()] = declaring(second.Metadata(), []discovery.Extension{{Name: name, Version: confirmedOperations}})
	r.Finally = append(r.Finally, func() {
		r.Documents[own] = declaring(r.Documents[own], slices.Concat(r.Extensions, []discovery.Extension{
			{Name: name, Version: resentOperations}, {Name: mediatedSignIn, Version: "1"},
		}))
	})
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
	if config.ClientID = strings.TrimSpace(clientID); config.ClientID == "" {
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

// A version is a draft as one Agent speaks it.
type version struct {
	*draft
	identity *session.Identity
	limits   poppy.Limits
}

// Identity implements [sessions.Version].
func (v *version) Identity() *session.Identity { return v.identity }

// Issuer implements [sessions.Version].
func (v *version) Issuer(client *signin.Client) {
	if client.Identity = v.identity; v.sessionTokens {
		adaptIssuer(client, nil)
	}
}

// Open implements [sessions.Version].
func (v *version) Open(ctx context.Context, view *sessions.View) (sessions.Protocol, error) {
	t := translator{offer: offerOf(view.Company), company: view.Company, limits: v.limits}
	if !v.sessionTokens {
		return &headerSession{sessions.Standard{View: view}, t}, nil
	}
	s := &tokenSession{translator: t, view: view, identity: v.identity, turn: make(chan struct{}, 1)}
	if view.Company.Issuer == nil {
		return s, nil // It is only a website.
	}
	return s, s.load(ctx)
}
