package conformance

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tasks"
	"github.com/poppygo/poppy-go/poppy/ucp"
	"github.com/poppygo/poppy-go/poppy/web"
	"github.com/poppygo/poppy-go/session"
)

func TestAChannelsDocumentIsLeftAloneUntilItsRetryAfter(t *testing.T) {
	opts := poppytest.Options{
		UCP:   poppytest.ShopifyLike().UCP,
		Tasks: poppytest.TasksOptions{Skills: []poppytest.Skill{{Name: "guide", Files: map[string]string{"SKILL.md": "steps"}}}},
	}
	for path, fetch := range map[string]func(fixture) error{
		"/.well-known/ucp": func(x fixture) error {
			_, err := ucp.Connect(x.Context(), x.s, nil)
			return err
		},
		"*/SKILL.md": func(x fixture) error {
			_, err := must(tasks.New(x.s, nil))(x).OpenSkill(x.Context(), "guide")
			return err
		},
	} {
		withFixture(t, opts, func(x fixture) {
			x.Company.Inject(poppytest.Fault{Kind: poppytest.RateLimit, Path: path, Duration: time.Hour})
			if fetch(x) == nil {
				x.Fatalf("%s was not refused", path)
			}
			time.Sleep(50 * time.Minute)
			err := fetch(x)
			if limit, ok := errors.AsType[*session.RateLimitError](err); !ok || limit.RetryAfter != 10*time.Minute {
				x.Errorf("%s, during the wait: %v", path, err)
			}
			time.Sleep(10 * time.Minute)
			if err, sent := fetch(x), len(x.Company.RequestsTo("", path)); err != nil || sent != 2 {
				x.Errorf("%s, after the wait and %d requests: %v", path, sent, err)
			}
		}, ucp.Plugin(nil))
	}
}

// Companies at one provider can have the same endpoint, and count their IDs alike.
func TestTwoCompaniesNeverShareAReference(t *testing.T) {
	withFixture(t, poppytest.Options{}, func(x fixture) {
		tea := poppytest.Start(x, &poppytest.Options{Domain: "tea.example", Network: x.Company.Network()})
		for _, s := range []*poppy.Session{x.s, agenttest.Open(x, x.s.User(), tea, nil)} {
			for i, scope := range []string{"", "conversation https://provider.example/chat c1"} {
				id := must(s.Record(x.Context(), poppy.Proposal{
					Channel: "conversation", Action: "conversation", Scope: scope,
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
	withFixture(t, poppytest.Options{}, func(x fixture) {
		client, ctx := must(conversation.New(x.s, nil))(x), x.Context()
		for range 2 {
			conv := must(client.Start(ctx, conversation.FromAgent("Hello")))(x)
			must(conv.Reply(ctx))(x)
			must(conv.Send(ctx, conversation.FromUser("Hello")))(x)
			must(conv.Send(ctx, conversation.FromAgent("Hello")))(x)
			if err := errors.Join(conv.Handoff(ctx), conv.CancelHandoff(ctx), conv.Close(ctx)); err != nil {
				x.Fatal(err)
			}
			got := x.Company.Conversation(conv.ID()).Received()
			if human, agent := got[1], got[2]; human.Author.Type != "human" || human.AsOfCursor != "" || agent.Author.Type != "agent" || agent.AsOfCursor == "" {
				x.Errorf("the Company received %+v and %+v", human, agent)
			}
		}
		ids := map[string]bool{}
		for _, request := range x.Company.RequestsTo(http.MethodPost, "*") {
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
	withFixture(t, poppytest.Options{Conversations: poppytest.ConversationOptions{HandoffDelay: time.Hour}}, func(x fixture) {
		conv := must(must(conversation.New(x.s, nil))(x).Start(x.Context(), conversation.FromAgent("Hello")))(x)
		if err := conv.Handoff(x.Context()); err != nil {
			x.Fatal(err)
		}
		must(conv.Reply(x.Context()))(x)
		x.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: "*/cancel", Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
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
		Conversations: poppytest.ConversationOptions{Script: func(v *poppytest.Conversation, _ poppytest.Message) bool {
			v.Emit("message", map[string]any{"message": json.RawMessage(`{"id":"m","role":"company","author":{"type":"agent"},"text":"See","extensions":{
				"links":{"items":[{"url":"http://shop.example/"},{"url":"javascript:pay()"},{"url":"https://other.example/","title":"shop.example\u001b[2J"}]},
				"disclosures":{"items":[{"text":"Hot\u001b[2J"}]},"shop.example/gifts":{"wrap":true},"shop.example/unlisted":{}}}`)})
			return true
		}},
	}
	withFixture(t, opts, func(x fixture) {
		client := must(conversation.New(x.s, nil))(x)
		gifts := func(version string) conversation.Outgoing {
			content := map[discovery.Extension]any{{Name: "shop.example/gifts", Version: version}: map[string]bool{"wrap": true}}
			return conversation.Outgoing{Author: conversation.AI, Extensions: content}
		}
		if _, err := client.Start(x.Context(), gifts("2")); !errors.Is(err, operations.ErrNotPerformed) || len(x.Company.Conversations()) > 0 {
			x.Errorf("at a version that is not listed: %v", err)
		}

		m := must(must(client.Start(x.Context(), conversation.FromAgent("Hello")))(x).Reply(x.Context()))(x).Messages[0]
		if len(m.Links) != 1 || len(m.Disclosures) != 1 || len(m.Extensions) > 0 || !strings.Contains(m.String(), "(other.example)") ||
			strings.Contains(m.Links[0].Title+m.Disclosures[0], escape) {
			x.Errorf("got %q, %q and %q, shown as %q", m.Links, m.Disclosures, m.Extensions, m.String())
		}
	}, conversation.Plugin(&conversation.PluginOptions{ShowsLinks: true, ShowsDisclosures: true}))
}

// The two Agents differ only in their stores, as in the test of User IDs.
func TestAReferenceSaysNothingOfItsUser(t *testing.T) {
	withFixture(t, poppytest.Options{}, func(x fixture) {
		references := map[string]bool{}
		for _, s := range []*poppy.Session{x.s, agenttest.Open(x, agenttest.New(x, x.Company).User("alice"), x.Company, nil)} {
			id := must(s.Record(x.Context(), poppy.Proposal{
				Channel: "conversation", Action: "conversation", Scope: "conversation https://provider.example/chat c1",
				Operation: &operations.Operation{ID: "op", Revision: "r1", Terms: []byte("{}"), ExpiresAt: time.Now().Add(time.Hour)},
			}))(x).ID
			if references[id] || strings.Contains(id, "alice") || strings.Contains(id, x.caller(s, x.Company).UserID) {
				x.Errorf("the reference %s follows from who the User is", id)
			}
			references[id] = true
		}
	})
}

func TestAConversationsIDCanHaveAnyForm(t *testing.T) {
	withFixture(t, poppytest.Options{}, func(x fixture) {
		for _, id := range []string{"-", "0", "events", strings.Repeat("_Z", 128)} {
			x.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Times: 2, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				w.WriteHeader(http.StatusCreated)
				fmt.Fprintf(w, `{"conversation_id":%q}`, id)
			})})
			conv := must(must(conversation.New(x.s, nil))(x).Start(x.Context(), conversation.FromAgent("Hello")))(x)
			must(conv.Send(x.Context(), conversation.FromAgent("Hello")))(x)
			if conv.ID() != id || len(x.Company.RequestsTo(http.MethodPost, "/conversations/"+id+"/messages")) != 1 {
				x.Errorf("%q became %q", id, conv.ID())
			}
		}
	})
}

// A lendableBrowser notes who has it.
type lendableBrowser struct {
	web.Browser
	controller web.Controller
}

func (b *lendableBrowser) SetController(_ context.Context, controller web.Controller, _ string) error {
	b.controller = controller
	return nil
}

func (*lendableBrowser) Fill(context.Context, int, url.Values) error { return errors.ErrUnsupported }

func TestNeitherTimeNorTheCompanyTakesTheBrowserFromTheUser(t *testing.T) {
	withFixture(t, poppytest.Options{}, func(x fixture) {
		browser := &lendableBrowser{Browser: web.NewHTTPBrowser()}
		opts := &web.BrowseOptions{Browser: browser, OfferControl: func(context.Context, *web.Visit, *web.UserStepError) error { return nil }}
		s := agenttest.Open(x, x.s.User(), x.Company, &poppy.SessionOptions{Extensions: opts.Extensions()})
		visit := must(web.Browse(x.Context(), s, opts))(x)
		defer func() { _ = visit.Close() }()
		ctx, cancel := context.WithCancel(x.Context())
		defer cancel()
		if err := visit.HandOver(ctx); err != nil {
			x.Fatal(err)
		}

		cancel()
		time.Sleep(7 * 24 * time.Hour)
		x.Company.EndSessions()
		agenttest.SignIn(x, s)
		x.caller(s, x.Company)
		if _, err := visit.Open(x.Context(), "/cart"); !errors.Is(err, web.ErrUserInControl) || browser.controller != web.ControllerUser {
			x.Errorf("the controller is %q, and the agent's step gave %v", browser.controller, err)
		}
		must(visit.HandBack(x.Context()))(x)
		if browser.controller != web.ControllerAgent {
			x.Errorf("after the hand-back the controller is %q", browser.controller)
		}
	}, web.Plugin(nil))
}

func TestThePlatformProfileIsTheSameForEveryUserAndAfterThem(t *testing.T) {
	withFixture(t, poppytest.Options{UCP: poppytest.UCPOptions{On: true}}, func(x fixture) {
		agent := agenttest.New(x, x.Company, func(c *poppy.Config) { c.Plugins = []poppy.Plugin{ucp.Plugin(nil)} })
		before, named := agent.Documents(), map[string]bool{}
		for _, name := range []string{"alice", "bob"} {
			client := must(ucp.Connect(x.Context(), agenttest.Open(x, agent.User(name), x.Company, nil), nil))(x)
			must(client.CreateCart(x.Context(), ucp.CartRequest{}))(x)
		}
		for _, request := range x.Company.RequestsTo(http.MethodPost, "*") {
			named[strings.Trim(strings.TrimPrefix(request.Header.Get("UCP-Agent"), "profile="), `"`)] = true
		}
		if len(named) != 1 {
			x.Fatalf("the Users named the profiles %v", named)
		}
		for location := range named {
			resp := must(x.Company.Client().Get(location))(x)
			served := must(io.ReadAll(resp.Body))(x)
			_ = resp.Body.Close()
			if !bytes.Equal(served, before[location]) {
				x.Errorf("%s was %s before any User came, and is now %s", location, before[location], served)
			}
		}
	})
}
