package drafts_test

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tasks"
	"github.com/poppygo/poppy-go/poppy/web"
)

func TestStandingPermissionsApplyOnlyWhereTheVersionLetsThem(t *testing.T) {
	inVersions(t, everyDraft, poppytest.Options{}, func(w *fixture) {
		w.Company.HandleAPI(poppytest.Route{
			Method: http.MethodPost, Path: "/gifts", Handler: func(http.ResponseWriter, *http.Request) {},
			Terms: func(*http.Request) (poppytest.Terms, error) {
				return poppytest.Terms{Values: map[string]any{"gift": "tea"}, UserApprovalRequired: true}, nil
			},
		})
		agenttest.SignIn(w, w.s)
		for _, action := range []string{"POST " + w.Company.APIURL("/orders/*/cancel"), "POST " + w.Company.APIURL("/gifts"), "cancelOrder", "conversation", "POST " + w.Company.APIURL("/subscriptions")} {
			_, err := w.s.User().Permit(w.ctx, poppy.Permission{Instruction: "Go ahead", Company: w.Company.Domain(), Action: action, Check: "any", ExpiresAt: time.Now().Add(time.Hour)})
			w.Must(err)
		}
		w.terms(second(w.post(w.s, "/gifts", "{}")))
		if w.version == "0.3" {
			for _, cancel := range waysToCancel {
				w.terms(cancel(w, "1001"))
			}
			return
		}
		w.Must(second(w.post(w.s, "/subscriptions", `{"email":"a@mail.example"}`)))
		w.Must(waysToCancel["mcp"](w, "1001"))
		if approvals := w.Company.Approvals(); len(approvals) != 2 || approvals[0].Approver != "agent" {
			w.Errorf("the Company got %+v", approvals)
		}
	})
}

func TestAProposalIsConfirmedAndTrackedAndItsRequestNeverResent(t *testing.T) {
	inVersions(t, tokenDrafts, poppytest.Options{}, func(w *fixture) {
		agenttest.SignIn(w, w.s)
		terms := w.terms(waysToCancel["api"](w, "1001"))
		w.Company.Inject(poppytest.Fault{Kind: poppytest.Performing, Duration: time.Hour})
		if _, err := w.s.User().Approve(w.ctx, terms.ID, nil); !errors.Is(err, operations.ErrOutcomeUnknown) {
			w.Fatalf("while it is in progress: %v", err)
		}
		time.Sleep(time.Hour - 5*time.Second)
		result, err := w.instance().User("alice").Settle(w.ctx, terms.ID)
		w.Must(err)
		sent, polls := len(w.Company.RequestsTo("", "*/1001/cancel")), len(w.Company.RequestsTo(http.MethodGet, "/operations/*"))
		if terms.Revision != "1" || !strings.Contains(string(result.Response.Body), `"succeeded"`) || sent != 1 || polls != 1 || w.Company.TimesPerformed("cancelOrder") != 1 {
			w.Errorf("%d requests and %d polls came to %s", sent, polls, result.Response.Body)
		}
	})
}

func TestWhatWasProposedSignedOutIsApprovedAfterASignIn(t *testing.T) {
	inVersions(t, everyDraft, poppytest.Options{}, func(w *fixture) {
		terms := w.terms(second(w.post(w.s, "/subscriptions", `{"email":"a@mail.example"}`)))
		agenttest.SignIn(w, w.s)
		_, err := w.s.User().Approve(w.ctx, terms.ID, nil)
		w.Must(err)
		if w.Company.TimesPerformed("subscribe") != 1 {
			w.Error("it was not performed")
		}
	})
}

func TestNoProposalPassesForSuccess(t *testing.T) {
	const op = `"operation_id":"op_1","summary":"Pay.","expires_at":"2100-01-01T00:00:00Z"`
	inVersions(t, []string{"0.2"}, poppytest.Options{}, func(w *fixture) {
		var body string
		w.Company.HandleAPI(poppytest.Route{Method: http.MethodPost, Path: "/pay", Handler: func(rw http.ResponseWriter, _ *http.Request) {
			rw.WriteHeader(http.StatusAccepted)
			_, _ = io.WriteString(rw, body)
		}})
		undeclared := w.open(w.agent, &poppy.SessionOptions{NoOperations: true})
		for _, body = range []string{
			`{"operation":{` + op + `,"revision":"one","state":"proposed"}}`,
			`{"operation":{` + op + `,"revision":1,"state":"expired"}}`,
			`{"operation":{` + op + `,"revision":1,"state":"proposed","terms":{"total":1,"total":900}}}`,
			`{"operation":{` + op + `,"revision":1,"state":"proposed","state":"succeeded"}}`,
		} {
			if _, _, err := w.post(w.s, "/pay", "{}"); !errors.Is(err, operations.ErrMalformed) {
				w.Errorf("%s gave %v", body, err)
			}
			if status, _, err := w.post(undeclared, "/pay", "{}"); status != http.StatusForbidden {
				w.Errorf("without Operations, %s gave %d, %v", body, status, err)
			}
		}
		body = "\ufeff" + `{"operation":{` + op + `,"revision":7,"state":"proposed"}}`
		if terms := w.terms(second(w.post(w.s, "/pay", "{}"))); terms.Revision != "7" || string(terms.Terms) != "{}" {
			w.Errorf("the terms are %+v", terms)
		}
		body = `{"operation":{"name":"exports/7","done":false}}`
		if status, got, err := w.post(w.s, "/pay", "{}"); status != http.StatusAccepted || got != body {
			w.Errorf("the API's own answer became %d %s, %v", status, got, err)
		}
	})
}

func TestAConversationIsStreamedHandedOffAndClosed(t *testing.T) {
	opts := poppytest.Options{Conversations: poppytest.ConversationOptions{Pace: time.Second, HandoffDelay: time.Minute}}
	inVersions(t, everyDraft, opts, func(w *fixture) {
		chat, err := w.chat().Start(w.ctx, conversation.FromAgent("What about returns?"))
		w.Must(err)
		var deltas, said string
		var pending, links bool
		for event, err := range chat.Events(w.ctx) {
			w.Must(err)
			switch e := event.(type) {
			case *conversation.Delta:
				deltas += e.Text
			case *conversation.StateChange:
				pending = pending || e.HandoffPending
			case *conversation.Message:
				if e.Author.Type == conversation.Human {
					w.Must(chat.Close(w.ctx))
				} else if e.Role == conversation.RoleCompany {
					said, links = e.Text, len(e.Links) > 0
					w.Must(chat.Handoff(w.ctx))
					if err := chat.CancelHandoff(w.ctx); !errors.Is(err, errors.ErrUnsupported) || !errors.Is(err, operations.ErrNotPerformed) {
						w.Error(err)
					}
				}
			}
		}
		if deltas != said || said == "" || !pending || !chat.State().Closed || links != (w.version == "0.3") {
			w.Errorf("it previewed %q and said %q, and stands at %+v", deltas, said, chat.State())
		}
	})
}

func TestAMessageIsSaidOnceAndASignInIsAskedFor(t *testing.T) {
	inVersions(t, everyDraft, poppytest.Options{}, func(w *fixture) {
		w.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, Path: "/conversations"})
		message := conversation.Outgoing{Author: conversation.AI, Text: "Which orders are there?", ID: "msg_0123456789abcdef"}
		chat, _, err := w.chat().Ask(w.ctx, message)
		if !is[*poppy.SignInRequiredError](err) || len(w.Company.Conversations()) != 1 || w.Company.Stats().Faults != 1 {
			w.Fatal(err)
		}
		message.Text = "Something else."
		_, err = chat.Send(w.ctx, message)
		if refused, ok := errors.AsType[*conversation.Error](err); !ok || refused.Code != conversation.CodeRequestIDConflict || len(w.Company.TakeViolations()) != 1 {
			w.Error(err)
		}
	})
}

func TestTasksComeFromWhatEachDraftLists(t *testing.T) {
	inVersions(t, everyDraft, poppytest.Options{}, func(w *fixture) {
		client, err := tasks.New(w.s, nil)
		if w.version == "0.1" {
			if !errors.Is(err, tasks.ErrNotOffered) {
				w.Error(err)
			}
			return
		}
		w.Must(err)
		_, err = client.Report(w.ctx, tasks.Report{Task: "Pause a subscription", Description: "Nothing offers it."})
		w.Must(err)
		if len(w.Company.Feedback()) != 1 {
			w.Error("no report arrived")
		}
		coverage, err := client.Coverage(w.ctx)
		w.Must(err)
		if (len(coverage.Excluded) == 2) != (w.version == "0.3") || len(coverage.Skipped) > 0 {
			w.Errorf("the coverage is %+v", coverage)
		}
		if w.version == "0.3" {
			_, err = client.OpenSkill(w.ctx, "choose-a-kettle")
			w.Must(err)
		}
	})
}

func TestABrowserJoinsAndIsSignedInWithNoScopeOfItsOwn(t *testing.T) {
	inVersions(t, everyDraft, poppytest.Options{}, func(w *fixture) {
		w.Must(second(w.post(w.s, "/cart/items", `{"sku":"kettle-steel","quantity":1}`)))
		visit, err := web.Browse(w.ctx, w.s, nil)
		w.Must(err)
		defer func() { w.Must(visit.Close()) }()
		shows := func(path, text string) bool {
			page, err := visit.Open(w.ctx, path)
			w.Must(err)
			return strings.Contains(strings.ToLower(page.Text), text)
		}
		if !shows("/cart", "steel") || shows("/orders", "1001") {
			w.Error("the browser is not in the signed-out Session")
		}
		if err := visit.SignIn(w.ctx); !is[*poppy.SignInRequiredError](err) {
			w.Error(err)
		}
		agenttest.SignIn(w, w.s)
		if !shows("/orders", "1001") {
			w.Error("the browser is not signed in")
		}
		// Before 0.3 the cookie is as signed in as the Session.
		apart, err := web.Browse(w.ctx, w.s, &web.BrowseOptions{SignedOut: true})
		if err == nil {
			err = apart.Close()
		}
		if errors.Is(err, web.ErrJoinFailed) == (w.version == "0.3") {
			w.Errorf("a signed-out browser gave %v", err)
		}
		w.Must(w.s.SignOut(w.ctx))
		if shows("/orders", "1001") {
			w.Error("the browser is still signed in")
		}
	})
}

func TestAProposalIsReadWhateverEncodingTheCallerAccepts(t *testing.T) {
	inVersions(t, []string{"0.2"}, poppytest.Options{}, func(w *fixture) {
		w.Company.HandleAPI(poppytest.Route{Method: http.MethodPost, Path: "/pay", Handler: func(rw http.ResponseWriter, _ *http.Request) {
			rw.Header().Set("Content-Encoding", "gzip")
			rw.WriteHeader(http.StatusAccepted)
			packed := gzip.NewWriter(rw)
			_, _ = io.WriteString(packed, `{"operation":{"operation_id":"op_1","summary":"Pay.","expires_at":"2100-01-01T00:00:00Z","revision":1,"state":"proposed"}}`)
			_ = packed.Close()
		}})
		req, err := http.NewRequestWithContext(w.ctx, http.MethodPost, w.Company.APIURL("/pay"), nil)
		w.Must(err)
		req.Header.Set("Accept-Encoding", "gzip")
		resp, err := w.s.Client().Do(req)
		if err == nil {
			_ = resp.Body.Close()
		}
		w.terms(err)
	})
}

func TestTheResultOfAConfirmedOperationIsPartOfTheReply(t *testing.T) {
	inVersions(t, tokenDrafts, poppytest.Options{}, func(w *fixture) {
		w.s = w.open(w.agent, &poppy.SessionOptions{OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) { return poppy.Yes("tap"), nil }})
		agenttest.SignIn(w, w.s)
		_, reply, err := w.chat().Ask(w.ctx, conversation.FromAgent("Please cancel order 1001."))
		w.Must(err)
		if strings.Count(reply.Text(), "Done: ") != 1 {
			w.Errorf("the reply is %q", reply.Text())
		}
	})
}

func TestABrowserJoinsAfterItsSessionHasEnded(t *testing.T) {
	for _, signedIn := range []bool{false, true} {
		inVersions(t, tokenDrafts, poppytest.Options{}, func(w *fixture) {
			w.get(w.s, "/cart")
			if signedIn {
				agenttest.SignIn(w, w.s)
			}
			w.Company.EndSessions()
			visit, err := web.Browse(w.ctx, w.s, nil)
			w.Must(err)
			page, err := visit.Open(w.ctx, "/orders")
			w.Must(errors.Join(err, visit.Close()))
			if strings.Contains(page.Text, "1001") != signedIn {
				w.Errorf("the page says %q", page.Text)
			}
		})
	}
}
