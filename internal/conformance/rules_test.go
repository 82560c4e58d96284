package conformance

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/agenttest"
	"github.com/poppygo/poppy-go/internal/approvals"
	"github.com/poppygo/poppy-go/internal/channel"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tasks"
	"github.com/poppygo/poppy-go/poppy/ucp"
	"github.com/poppygo/poppy-go/poppy/web"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// A scene is Alice's Session at a Company, in memory and in fake time.
type scene struct {
	*testing.T
	co *poppytest.Company
	s  *poppy.Session
}

func inScene(t *testing.T, opts poppytest.Options, test func(scene), plugins ...poppy.Plugin) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		opts.InMemory = true
		co := poppytest.Start(t, &opts)
		agent := agenttest.New(t, co, func(c *poppy.Config) { c.Plugins = plugins })
		test(scene{t, co, agenttest.Open(t, agent.User("alice"), co, nil)})
	})
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// caller returns who the Company at co takes s for.
func (x scene) caller(s *poppy.Session, co *poppytest.Company) *poppytest.Caller {
	x.Helper()
	agenttest.Get(x, s, co.APIURL("/cart"))
	requests := co.RequestsTo(http.MethodGet, "/v1/cart")
	return requests[len(requests)-1].Caller
}

// The two Agents differ only in their stores, so an ID that was derived from the
// name, with or without the agent's key, would come out the same.
func TestIDsAreStoredAndNeverDerivedFromTheUser(t *testing.T) {
	inScene(t, poppytest.Options{}, func(x scene) {
		as := func(user *poppy.User) *poppytest.Caller {
			return x.caller(agenttest.Open(x, user, x.co, &poppy.SessionOptions{New: true, Agent: "travel"}), x.co)
		}
		first, again, other := as(x.s.User()), as(x.s.User()), as(agenttest.New(x, x.co).User("alice"))
		if again.UserID != first.UserID || again.AgentID != first.AgentID || again.SessionID == first.SessionID {
			x.Errorf("a new Session went from %+v to %+v", first, again)
		}
		if other.UserID == first.UserID || other.AgentID == first.AgentID {
			x.Errorf("with another store, %+v is still %+v", first, other)
		}
	})
}

func TestARedirectThatPutsASecretInAURLIsNotPassedOn(t *testing.T) {
	inScene(t, poppytest.Options{}, func(x scene) {
		agenttest.SignIn(x, x.s)
		for _, c := range [][2]string{
			{x.co.WebsiteURL("/"), "Poppy-Session"}, {x.co.APIURL("/orders"), "Poppy-Session"}, {x.co.APIURL("/orders"), "Authorization"},
		} {
			x.co.Inject(poppytest.Fault{Kind: poppytest.Replace, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				words := strings.Fields(r.Header.Get(c[1]))
				http.Redirect(w, r, x.co.WebsiteURL("/landing?from="+words[len(words)-1]), http.StatusFound)
			})})
			resp := must(x.s.Client().Get(c[0]))(x)
			_ = resp.Body.Close()
			if resp.StatusCode != http.StatusFound || resp.Header.Get("Location") != "" || len(x.co.RequestsTo("", "/landing")) > 0 {
				x.Errorf("with %s, %s gave status %d and a Location of %d bytes", c[1], c[0], resp.StatusCode, len(resp.Header.Get("Location")))
			}
		}
	})
}

func TestAChannelsDocumentIsLeftAloneUntilItsRetryAfter(t *testing.T) {
	opts := poppytest.Options{
		UCP:   poppytest.ShopifyLike().UCP,
		Tasks: poppytest.TasksOptions{Skills: []poppytest.Skill{{Name: "guide", Files: map[string]string{"SKILL.md": "steps"}}}},
	}
	for path, fetch := range map[string]func(scene) error{
		"/.well-known/ucp": func(x scene) error {
			_, err := ucp.Connect(x.Context(), x.s, nil)
			return err
		},
		"*/SKILL.md": func(x scene) error {
			_, err := must(tasks.New(x.s, nil))(x).OpenSkill(x.Context(), "guide")
			return err
		},
	} {
		inScene(t, opts, func(x scene) {
			x.co.Inject(poppytest.Fault{Kind: poppytest.RateLimit, Path: path, Duration: time.Hour})
			if fetch(x) == nil {
				x.Fatalf("%s was not refused", path)
			}
			time.Sleep(50 * time.Minute)
			err := fetch(x)
			if limit, ok := errors.AsType[*session.RateLimitError](err); !ok || limit.RetryAfter != 10*time.Minute {
				x.Errorf("%s, during the wait: %v", path, err)
			}
			time.Sleep(10 * time.Minute)
			if err, sent := fetch(x), len(x.co.RequestsTo("", path)); err != nil || sent != 2 {
				x.Errorf("%s, after the wait and %d requests: %v", path, sent, err)
			}
		}, ucp.Plugin(nil))
	}
}

func TestTheIssuersPagesAreTheUsersWithoutDirectSignInToo(t *testing.T) {
	inScene(t, poppytest.Options{Issuer: poppytest.IssuerOptions{NoDirect: true}}, func(x scene) {
		x.co.Handle("GET id.shop.example/ask", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `<html><form method=post action=/allow><button>Allow</button></form>`)
		}))
		client := web.New(x.s, nil)
		page := must(client.Fetch(x.Context(), "https://id.shop.example/ask"))(x)
		_, err := client.Submit(x.Context(), page.Forms[0], web.Input{})
		if _, ok := errors.AsType[*web.UserStepError](err); !ok {
			x.Errorf("got %v", err)
		}
	})
}

// Companies at one provider can have the same endpoint, and count their IDs alike.
func TestTwoCompaniesNeverShareAReference(t *testing.T) {
	inScene(t, poppytest.Options{}, func(x scene) {
		tea := poppytest.Start(x, &poppytest.Options{Domain: "tea.example", Network: x.co.Network()})
		for _, s := range []*poppy.Session{x.s, agenttest.Open(x, x.s.User(), tea, nil)} {
			for i, scope := range []string{"", "conversation https://provider.example/chat c1"} {
				id := must(channel.Of(s).Record(x.Context(), approvals.Proposal{
					Channel: "conversation", Scope: scope,
					Operation: &operations.Operation{ID: fmt.Sprint("op", i), Revision: "r1", Terms: []byte("{}"), ExpiresAt: time.Now().Add(time.Hour)},
				}))(x).ID
				if company := must(s.User().Approval(x.Context(), id))(x).Company; company != s.Company().Domain {
					x.Errorf("terms from %s have the reference of terms from %s", s.Company().Domain, company)
				}
			}
		}
	})
}

func TestEveryPOSTHasItsOwnIDAndOnlyTheAgentsMessagesACursor(t *testing.T) {
	inScene(t, poppytest.Options{}, func(x scene) {
		client, ctx := must(conversation.New(x.s, nil))(x), x.Context()
		for range 2 {
			conv := must(client.Start(ctx, conversation.FromAgent("Hello")))(x)
			must(conv.Reply(ctx))(x)
			must(conv.Send(ctx, conversation.FromUser("Hello")))(x)
			must(conv.Send(ctx, conversation.FromAgent("Hello")))(x)
			if err := errors.Join(conv.Handoff(ctx), conv.CancelHandoff(ctx), conv.Close(ctx)); err != nil {
				x.Fatal(err)
			}
			got := x.co.Conversation(conv.ID()).Received()
			if human, agent := got[1], got[2]; human.Author.Type != "human" || human.AsOfCursor != "" || agent.Author.Type != "agent" || agent.AsOfCursor == "" {
				x.Errorf("the Company received %+v and %+v", human, agent)
			}
		}
		ids := map[string]bool{}
		for _, request := range x.co.RequestsTo(http.MethodPost, "*") {
			var body struct{ ID string }
			if err := json.Unmarshal(request.Body, &body); err != nil || bytes.Contains(request.Body, []byte("as_of_request")) {
				x.Errorf("%s: %v", request.Body, err)
			}
			ids[body.ID] = true
		}
		if len(ids) != 12 || ids[""] {
			x.Errorf("12 requests had the IDs %v", ids)
		}
	})
}

func TestOnlyTheCompanySaysThatAHandoffIsOver(t *testing.T) {
	inScene(t, poppytest.Options{Conversations: poppytest.ConversationOptions{HandoffDelay: time.Hour}}, func(x scene) {
		conv := must(must(conversation.New(x.s, nil))(x).Start(x.Context(), conversation.FromAgent("Hello")))(x)
		if err := conv.Handoff(x.Context()); err != nil {
			x.Fatal(err)
		}
		must(conv.Reply(x.Context()))(x)
		x.co.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: "*/cancel", Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusAccepted)
		})})
		if err := conv.CancelHandoff(x.Context()); err != nil || !conv.State().HandoffPending || !must(conv.Reply(x.Context()))(x).State.HandoffPending {
			x.Errorf("after a cancel that did nothing: %+v, %v", conv.State(), err)
		}
	})
}

func TestExtensionContentIsKeptToWhatIsListedAndSafeToShow(t *testing.T) {
	const escape = "\x1b[2J"
	opts := poppytest.Options{
		EditDocument: func(document map[string]any) {
			one := []any{map[string]any{"version": "1"}}
			document["extensions"] = map[string]any{"links": one, "disclosures": one, "shop.example/gifts": one}
		},
		Conversations: poppytest.ConversationOptions{Script: func(v *poppytest.Conversation, _ poppytest.ChatMessage) bool {
			v.Emit("message", map[string]any{"message": json.RawMessage(`{"id":"m","role":"company","author":{"type":"agent"},"text":"See","extensions":{
				"links":{"items":[{"url":"http://shop.example/"},{"url":"javascript:pay()"},{"url":"https://other.example/","title":"shop.example\u001b[2J"}]},
				"disclosures":{"items":[{"text":"Hot\u001b[2J"}]},"shop.example/gifts":{"wrap":true},"shop.example/unlisted":{}}}`)})
			return true
		}},
	}
	inScene(t, opts, func(x scene) {
		client := must(conversation.New(x.s, nil))(x)
		gifts := func(version string) conversation.Outgoing {
			content := map[discovery.Extension]any{{Name: "shop.example/gifts", Version: version}: map[string]bool{"wrap": true}}
			return conversation.Outgoing{Author: conversation.AI, Extensions: content}
		}
		if _, err := client.Start(x.Context(), gifts("2")); !errors.Is(err, operations.ErrNotPerformed) || len(x.co.Conversations()) > 0 {
			x.Errorf("at a version that is not listed: %v", err)
		}

		m := must(must(client.Start(x.Context(), conversation.FromAgent("Hello")))(x).Reply(x.Context()))(x).Messages[0]
		if len(m.Links) != 1 || len(m.Disclosures) != 1 || len(m.Extensions) > 0 || !strings.Contains(m.String(), "(other.example)") ||
			strings.Contains(m.Links[0].Title+m.Disclosures[0], escape) {
			x.Errorf("got %q, %q and %q, shown as %q", m.Links, m.Disclosures, m.Extensions, m.String())
		}
	}, conversation.Plugin(&conversation.PluginOptions{ShowsLinks: true, ShowsDisclosures: true}))
}

func TestAChallengeCannotNameAnotherIssuer(t *testing.T) {
	inScene(t, poppytest.Options{UCP: poppytest.ShopifyLike().UCP}, func(x scene) {
		x.co.Network().Handle("other.example", http.HandlerFunc(func(http.ResponseWriter, *http.Request) { x.Error("another issuer was contacted") }))
		s := agenttest.Open(x, x.s.User(), x.co, &poppy.SessionOptions{OnSignIn: func(context.Context, *poppy.SignInRequest) (signin.Flow, error) {
			return agenttest.Flow(poppytest.Alice), nil
		}})
		client := must(ucp.Connect(x.Context(), s, nil))(x)
		x.co.Inject(poppytest.Fault{Kind: poppytest.Replace, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("WWW-Authenticate", `Bearer scope="orders:read", realm="https://other.example", resource_metadata="https://other.example/metadata"`)
			w.WriteHeader(http.StatusUnauthorized)
		})})
		must(client.Search(x.Context(), ucp.SearchRequest{}))(x)
		if grants := x.co.Grants(); len(grants) != 1 {
			x.Errorf("the Company's own issuer has the grants %+v", grants)
		}
	}, ucp.Plugin(nil))
}

func TestAnUnknownAPIIsSkippedAndGetsNothing(t *testing.T) {
	const unknown = "https://rpc.shop.example/v1"
	opts := poppytest.Options{EditDocument: func(document map[string]any) {
		var apis []any
		_ = json.Unmarshal(must(json.Marshal(document["apis"]))(t), &apis)
		document["apis"] = slices.Insert(apis, 0, any(map[string]any{"type": "grpc", "url": unknown, "description": "Orders"}))
	}}
	inScene(t, opts, func(x scene) {
		x.caller(x.s, x.co)
		if _, _, err := agenttest.Do(x.Context(), x.s, http.MethodGet, unknown, ""); !errors.Is(err, poppy.ErrNotListed) || x.s.Company().APIs[0].URL != unknown {
			x.Errorf("got %v", err)
		}
	})
}

func TestEachUserProvesWithAKeyOfTheirOwn(t *testing.T) {
	inScene(t, poppytest.Options{}, func(x scene) {
		agent, keys := agenttest.New(x, x.co), map[string]bool{}
		tea := poppytest.Start(x, &poppytest.Options{Domain: "tea.example", Network: x.co.Network()})
		for _, co := range []*poppytest.Company{x.co, tea} {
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
	inScene(t, poppytest.Options{}, func(x scene) {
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
		x.co.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: "/.well-known/oauth-authorization-server", Handler: serve(metadata)})
		outlet := http.NewServeMux()
		outlet.Handle("/.well-known/poppy.json", serve(json.RawMessage(`{"protocol_version":"1.0","organization":{"name":"Outlet","domain":"outlet.example"},
			"web":{},"extensions":{"operations":[{"version":"3"}]}}`)))
		outlet.Handle("/.well-known/oauth-protected-resource", serve(map[string]any{"resource": "https://outlet.example", "authorization_servers": []string{issuer.URL}}))
		x.co.Network().Handle("outlet.example", outlet)

		s := must(x.s.User().Open(x.Context(), "outlet.example", nil))(x)
		connections := agenttest.All(x, s.User().Connections(x.Context()))
		if len(connections) != 1 || len(connections[0].Domains) != 2 || s.SID() != x.s.SID() || !must(s.Account(x.Context()))(x).SignedIn {
			x.Errorf("the domains do not share a User ID, a Session and a sign-in: %+v", connections[0])
		}
		if _, _, err := agenttest.Do(x.Context(), s, http.MethodGet, x.co.APIURL("/orders"), ""); !errors.Is(err, poppy.ErrNotListed) {
			x.Errorf("an API that only the other domain lists: %v", err)
		}
	})
}
