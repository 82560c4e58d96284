package conformance

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/tasks"
	"github.com/poppygo/poppy-go/poppy/web"
	"github.com/poppygo/poppy-go/signin"
)

// The two Agents differ only in their stores, so an ID that was derived from the
// name, with or without the agent's key, would come out the same.
func TestIDsAreStoredAndNeverDerivedFromTheUser(t *testing.T) {
	withFixture(t, poppytest.Options{}, func(x fixture) {
		as := func(user *poppy.User) *poppytest.Caller {
			return x.caller(agenttest.Open(x, user, x.Company, &poppy.SessionOptions{New: true, Agent: "travel"}), x.Company)
		}
		first, again, other := as(x.s.User()), as(x.s.User()), as(agenttest.New(x, x.Company).User("alice"))
		if again.UserID != first.UserID || again.AgentID != first.AgentID || again.SessionID == first.SessionID {
			x.Errorf("a new Session went from %+v to %+v", first, again)
		}
		if other.UserID == first.UserID || other.AgentID == first.AgentID {
			x.Errorf("with another store, %+v is still %+v", first, other)
		}
	})
}

func TestARedirectThatPutsASecretInAURLIsNotPassedOn(t *testing.T) {
	withFixture(t, poppytest.Options{}, func(x fixture) {
		agenttest.SignIn(x, x.s)
		for _, c := range [][2]string{
			{x.Company.WebsiteURL("/"), "Poppy-Session"}, {x.Company.APIURL("/orders"), "Poppy-Session"}, {x.Company.APIURL("/orders"), "Authorization"},
		} {
			x.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				words := strings.Fields(r.Header.Get(c[1]))
				http.Redirect(w, r, x.Company.WebsiteURL("/landing?from="+words[len(words)-1]), http.StatusFound)
			})})
			resp := must(x.s.Client().Get(c[0]))(x)
			_ = resp.Body.Close()
			if resp.StatusCode != http.StatusFound || resp.Header.Get("Location") != "" || len(x.Company.RequestsTo("", "/landing")) > 0 {
				x.Errorf("with %s, %s gave status %d and a Location of %d bytes", c[1], c[0], resp.StatusCode, len(resp.Header.Get("Location")))
			}
		}
	})
}

func TestAnUnknownAPIIsSkippedAndGetsNothing(t *testing.T) {
	const unknown = "https://rpc.shop.example/v1"
	opts := poppytest.Options{EditDocument: func(document map[string]any) {
		var apis []any
		_ = json.Unmarshal(must(json.Marshal(document["apis"]))(t), &apis)
		document["apis"] = slices.Insert(apis, 0, any(map[string]any{"type": "grpc", "url": unknown, "description": "Orders"}))
	}}
	withFixture(t, opts, func(x fixture) {
		x.caller(x.s, x.Company)
		if _, _, err := agenttest.Do(x.Context(), x.s, http.MethodGet, unknown, ""); !errors.Is(err, poppy.ErrNotListed) || x.s.Company().APIs[0].URL != unknown {
			x.Errorf("got %v", err)
		}
	})
}

func TestEachUserProvesWithAKeyOfTheirOwn(t *testing.T) {
	withFixture(t, poppytest.Options{}, func(x fixture) {
		agent, keys := agenttest.New(x, x.Company), map[string]bool{}
		tea := poppytest.Start(x, &poppytest.Options{Domain: "tea.example", Network: x.Company.Network()})
		for _, co := range []*poppytest.Company{x.Company, tea} {
			for _, name := range []string{"alice", "bob"} {
				s := agenttest.Open(x, agent.User(name), co, nil)
				agenttest.SignIn(x, s)
				x.caller(s, co)
				requests := co.RequestsTo(http.MethodGet, "/v1/cart")
				// Each of these headers holds its public key, or a delegation to it.
				for _, name := range []string{"DPoP", "Poppy-Session"} {
					header, _, _ := strings.Cut(requests[len(requests)-1].Header.Get(name), ".")
					keys[header] = true
				}
			}
		}
		if len(keys) != 8 {
			x.Errorf("four User IDs have %d DPoP and delegated keys", len(keys))
		}
	})
}

func TestDomainsWithOneIssuerAreOneCompany(t *testing.T) {
	withFixture(t, poppytest.Options{}, func(x fixture) {
		agenttest.SignIn(x, x.s)
		issuer := x.s.Company().Issuer
		var metadata map[string]any
		if err := json.Unmarshal(issuer.Metadata, &metadata); err != nil {
			x.Fatal(err)
		}
		metadata["protected_resources"] = append(metadata["protected_resources"].([]any), "https://outlet.example")
		serve := func(document any) http.HandlerFunc {
			return func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(document) }
		}
		x.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: "/.well-known/oauth-authorization-server", Handler: serve(metadata)})
		outlet := http.NewServeMux()
		outlet.Handle("/.well-known/poppy.json", serve(json.RawMessage(`{"protocol_version":"1.0","organization":{"name":"Outlet","domain":"outlet.example"},
			"web":{},"extensions":{"operations":[{"version":"3"}]}}`)))
		outlet.Handle("/.well-known/oauth-protected-resource", serve(map[string]any{"resource": "https://outlet.example", "authorization_servers": []string{issuer.URL}}))
		x.Company.Network().Handle("outlet.example", outlet)

		s := must(x.s.User().Open(x.Context(), "outlet.example", nil))(x)
		connections := agenttest.All(x, s.User().Connections(x.Context()))
		if len(connections) != 1 || len(connections[0].Domains) != 2 || s.SID() != x.s.SID() || !must(s.Account(x.Context()))(x).SignedIn {
			x.Errorf("the domains do not share a User ID, a Session and a sign-in: %+v", connections[0])
		}
		if _, _, err := agenttest.Do(x.Context(), s, http.MethodGet, x.Company.APIURL("/orders"), ""); !errors.Is(err, poppy.ErrNotListed) {
			x.Errorf("an API that only the other domain lists: %v", err)
		}
	})
}

func TestANewIssuerMeetsANewAgentID(t *testing.T) {
	withFixture(t, poppytest.Options{}, func(x fixture) {
		as := func() *poppytest.Caller {
			return x.caller(agenttest.Open(x, x.s.User(), x.Company, &poppy.SessionOptions{Agent: "travel"}), x.Company)
		}
		before := as()
		x.Company.Reconfigure(func(o *poppytest.Options) { o.Issuer.URL = "https://login.example" })
		time.Sleep(24 * time.Hour)
		if after := as(); after.AgentID == "" || after.AgentID == before.AgentID {
			x.Errorf("from %+v to %+v", before, after)
		}
	})
}

func TestADeclarationOutlastsAChangeOfTheDocumentOrEndsWithItsSession(t *testing.T) {
	for _, listed := range []bool{true, false} {
		withFixture(t, poppytest.Options{NoOperations: !listed}, func(x fixture) {
			callers := []*poppytest.Caller{x.caller(x.s, x.Company)}
			x.Company.Reconfigure(func(o *poppytest.Options) { o.NoOperations = listed })
			time.Sleep(24 * time.Hour)
			current := x.caller(agenttest.Open(x, x.s.User(), x.Company, nil), x.Company)
			if maps.Equal(current.Extensions, callers[0].Extensions) {
				x.Errorf("the new document was never read: %+v", current)
			}
			resumed := agenttest.Open(x, x.s.User(), x.Company, &poppy.SessionOptions{ID: x.s.ID()})
			declared := map[string]map[string]string{}
			for _, c := range append(callers, current, x.caller(x.s, x.Company), x.caller(resumed, x.Company)) {
				if first, seen := declared[c.SessionID]; seen && !maps.Equal(first, c.Extensions) {
					x.Errorf("one Session declared %v and then %v", first, c.Extensions)
				}
				declared[c.SessionID] = c.Extensions
			}
		})
	}
}

func TestAResumedSessionKeepsItsAgentID(t *testing.T) {
	withFixture(t, poppytest.Options{}, func(x fixture) {
		s := agenttest.Open(x, x.s.User(), x.Company, &poppy.SessionOptions{Agent: "travel"})
		before := x.caller(s, x.Company)
		after := x.caller(agenttest.Open(x, x.s.User(), x.Company, &poppy.SessionOptions{ID: s.ID()}), x.Company)
		if after.SessionID != before.SessionID || after.UserID != before.UserID || after.AgentID != before.AgentID {
			x.Errorf("from %+v to %+v", before, after)
		}
	})
}

// A watchedStore keeps all that was ever written to it.
type watchedStore struct {
	store.Store
	mu      sync.Mutex
	written []byte
}

func (s *watchedStore) Swap(ctx context.Context, key string, old store.Version, value []byte, expires time.Time) (store.Version, error) {
	s.mu.Lock()
	s.written = append(append(s.written, key...), value...)
	s.mu.Unlock()
	return s.Store.Swap(ctx, key, old, value, expires)
}

func (s *watchedStore) saw(text string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return bytes.Contains(s.written, []byte(text))
}

// The unsealed store shows that the search finds what is there.
func TestIDsAreStoredOnlySealedAndCredentialsNever(t *testing.T) {
	for _, sealed := range []bool{true, false} {
		withFixture(t, poppytest.Options{}, func(x fixture) {
			watched := &watchedStore{Store: store.NewMemory()}
			agent := agenttest.New(x, x.Company, func(c *poppy.Config) {
				c.Store, c.InsecureUnsealedStore = watched, !sealed
				if sealed {
					c.SealingKeys = []poppy.SealingKey{poppy.NewSealingKey()}
				}
			})
			s := agenttest.Open(x, agent.User("customer-1"), x.Company, &poppy.SessionOptions{Agent: "travel"})
			// A stored sign-in is written between its two steps.
			pending := must(s.RequestSignIn(x.Context(), signin.Request{Scopes: []string{"orders:read"}}))(x)
			if err := s.User().SignIn(x.Context(), pending.ID, agenttest.Flow(poppytest.Bob)); err != nil {
				x.Fatal(err)
			}
			caller := x.caller(s, x.Company)
			for _, id := range []string{caller.UserID, caller.AgentID} {
				if watched.saw(id) == sealed {
					x.Errorf("sealed is %v, and so is the finding of %s", sealed, id)
				}
			}
			if watched.saw(poppytest.Bob.Password) || watched.saw(poppytest.Bob.Email) || watched.saw(poppytest.Bob.OneTimeCode) {
				x.Error("a credential was stored")
			}
		})
	}
}

// Most of these are on the Company's own domain, where a page's redirect is followed.
func TestNoProtocolEndpointsRedirectIsFollowed(t *testing.T) {
	withFixture(t, poppytest.Options{}, func(x fixture) {
		agenttest.SignIn(x, x.s)
		redirect := poppytest.Fault{Kind: poppytest.Redirect, Location: x.Company.WebsiteURL("/landing")}
		for _, c := range [][2]string{
			{http.MethodGet, x.Company.TasksURL()},
			{http.MethodPost, x.Company.WebsiteURL("/poppy/browser-session/authorize")},
			{http.MethodPost, x.Company.WebsiteURL("/poppy/operations")},
			{http.MethodPost, x.Company.ConversationURL()},
			{http.MethodGet, x.Company.ConversationURL() + "/c1/events"},
			{http.MethodPost, x.Company.MCPURL()},
		} {
			x.Company.Inject(redirect)
			if status, _, err := agenttest.Do(x.Context(), x.s, c[0], c[1], ""); status != http.StatusTemporaryRedirect {
				x.Errorf("%s gave status %d, %v", c, status, err)
			}
		}
		redirect.Path = "*/feedback"
		x.Company.Inject(redirect)
		_, err := must(tasks.New(x.s, nil))(x).Report(x.Context(), tasks.Report{Task: "Engrave a kettle", Description: "No channel does it."})
		if followed := x.Company.RequestsTo("", "/landing"); err == nil || len(x.Company.RequestsTo("", redirect.Path)) != 1 || len(followed) > 0 {
			x.Errorf("%d redirects were followed, and the report gave %v", len(followed), err)
		}
	}, web.Plugin(nil))
}
