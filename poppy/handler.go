package poppy

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
)

// Handler serves what the agent publishes, each at its URL's path: the client
// metadata, jwks.json beside it, the operator's key directory, the plugins'
// documents and, with [Config.HostedSignIn], signin/start and signin/callback
// beside the client metadata. Any other path is a 404, so mount it without
// stripping a prefix.
func (a *Agent) Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handler := a.routes[r.URL.Path]
		switch {
		case a.hosted.on() && r.URL.Path == a.hosted.start.Path:
			a.serveSignInStart(w, r)
		case a.hosted.on() && r.URL.Path == a.hosted.callback.Path:
			a.serveSignInCallback(w, r)
		case handler == nil:
			http.NotFound(w, r)
		default:
			handler.ServeHTTP(w, r)
		}
	})
}

// Documents returns the content of each file that [Agent.Handler] serves, by its
// URL, for publishing on a static host instead. The operator's key directory is
// not among them, since its responses are signed.
func (a *Agent) Documents() map[string][]byte {
	documents := maps.Clone(hook.Of(a.registry).Documents)
	for location, content := range documents {
		documents[location] = slices.Clone(content)
	}
	return documents
}

// publish routes the agent's own documents, and those of its plugins.
func (a *Agent) publish() error {
	r := hook.Of(a.registry)
	a.routes = map[string]http.Handler{}
	for location, content := range r.Documents {
		if err := a.route(location, jsonFile(content)); err != nil {
			return err
		}
	}
	if r.Operator != nil {
		return a.route(r.Operator.DirectoryURL(), r.Operator)
	}
	return nil
}

func (a *Agent) route(location string, handler http.Handler) error {
	u, err := url.Parse(location)
	if err != nil {
		return err
	}
	if a.routes[u.Path] != nil {
		return fmt.Errorf("two of the agent's documents have the path %s", u.Path)
	}
	a.routes[u.Path] = handler
	return nil
}

type jsonFile []byte

func (f jsonFile) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !allowMethods(w, r, http.MethodGet, http.MethodHead) {
		return
	}
	w.Header().Set("Content-Type", "application/json")
	// Short, so that a new key reaches Companies soon, and a removed one leaves.
	w.Header().Set("Cache-Control", "public, max-age=300")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = w.Write(f)
}

func allowMethods(w http.ResponseWriter, r *http.Request, methods ...string) bool {
	if slices.Contains(methods, r.Method) {
		return true
	}
	w.Header()["Allow"] = methods
	http.Error(w, http.StatusText(http.StatusMethodNotAllowed), http.StatusMethodNotAllowed)
	return false
}
