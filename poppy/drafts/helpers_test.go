package drafts_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/drafts"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/signin"
)

const draftClientID = "https://agent.example/agent-drafts.json"

var (
	everyVersion = []string{"0.1", "0.2", "0.3", "0.4", "1.0"}
	everyDraft   = everyVersion[:3]
	tokenDrafts  = everyVersion[:2]
	orderScopes  = signin.Request{Scopes: []string{"orders:read", "orders:write"}}
)

// A fixture is a Company, and Alice's Session there, in fake time.
type fixture struct {
	agenttest.Fixture
	ctx     context.Context
	version string
	agent   *poppy.Agent
	s       *poppy.Session
}

func inVersions(t *testing.T, versions []string, opts poppytest.Options, test func(*fixture)) {
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				opts.Version, opts.InMemory = version, true
				w := &fixture{ctx: t.Context(), version: version, Fixture: agenttest.Start(t, &opts)}
				w.agent = w.instance()
				w.s = w.open(w.agent, nil)
				test(w)
			})
		})
	}
}

// instance starts another instance of the agent, which sees the Company's documents as they are now.
func (w *fixture) instance(edits ...func(*poppy.Config)) *poppy.Agent {
	return w.Instance(append([]func(*poppy.Config){func(c *poppy.Config) {
		c.Plugins = []poppy.Plugin{drafts.Plugin(nil), mcpclient.Plugin(nil), conversation.Plugin(&conversation.PluginOptions{ShowsLinks: true})}
		c.HostedSignIn.IdentifyUser = func(*http.Request) (string, error) { return "alice", nil }
		c.Checks = map[string]poppy.Check{"any": func(context.Context, *poppy.Approval, *poppy.Permission) (poppy.CheckResult, error) {
			return poppy.CheckResult{Covered: true}, nil
		}}
	}, agenttest.FetchDocuments}, edits...)...)
}

func (w *fixture) open(agent *poppy.Agent, opts *poppy.SessionOptions) *poppy.Session {
	w.Helper()
	return agenttest.Open(w, agent.User("alice"), w.Company, opts)
}

func (w *fixture) get(s *poppy.Session, path string) string {
	w.Helper()
	return agenttest.Get(w, s, w.Company.APIURL(path))
}

func (w *fixture) post(s *poppy.Session, path, body string) (int, string, error) {
	return agenttest.Do(w.ctx, s, http.MethodPost, w.Company.APIURL(path), body)
}

func (w *fixture) needsSignIn(s *poppy.Session) {
	w.Helper()
	if _, _, err := agenttest.Do(w.ctx, s, http.MethodGet, w.Company.APIURL("/orders"), ""); !is[*poppy.SignInRequiredError](err) {
		w.Fatalf("reading the orders signed out: %v", err)
	}
}

func (w *fixture) terms(err error) *poppy.Approval {
	w.Helper()
	required, ok := errors.AsType[*poppy.ApprovalRequiredError](err)
	if !ok {
		w.Fatalf("no approval was asked for: %v", err)
	}
	return required.Approval
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// signInDirectly signs in by a link that returns to the agent's own host.
func (w *fixture) signInDirectly(person poppytest.Person) error {
	request, err := w.s.RequestSignIn(w.ctx, orderScopes)
	w.Must(err)
	link, err := w.s.User().SignInLink(w.ctx, request.ID)
	w.Must(err)
	visit := func(link string) *httptest.ResponseRecorder {
		page := httptest.NewRecorder()
		w.agent.Handler().ServeHTTP(page, httptest.NewRequestWithContext(w.ctx, http.MethodGet, link, nil))
		return page
	}
	person.Company = w.Company
	callback, err := person.Callback(w.ctx, visit(link).Header().Get("Location"))
	w.Must(err)
	if page := visit(callback.String()); page.Code != http.StatusOK {
		return errors.New(page.Body.String())
	}
	return nil
}

// waysToCancel ask for one action on each channel.
var waysToCancel = map[string]func(w *fixture, order string) error{
	"api": func(w *fixture, order string) error {
		_, _, err := w.post(w.s, "/orders/"+order+"/cancel", "{}")
		return err
	},
	"mcp": func(w *fixture, order string) error {
		client, err := mcpclient.Connect(w.ctx, w.s, nil)
		w.Must(err)
		_, err = mcpclient.Call[map[string]any](w.ctx, client, "cancelOrder", map[string]string{"order_id": order})
		return errors.Join(err, client.Close())
	},
	"conversation": func(w *fixture, order string) error {
		_, _, err := w.chat().Ask(w.ctx, conversation.FromAgent("Please cancel order "+order+"."))
		return err
	},
}

func (w *fixture) chat() *conversation.Client {
	w.Helper()
	client, err := conversation.New(w.s, nil)
	w.Must(err)
	return client
}
