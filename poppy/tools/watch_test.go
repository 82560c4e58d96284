package tools_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
)

// withWorkers runs test beside two instances' workers.
func withWorkers(t *testing.T, opts poppytest.Options, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		opts.InMemory = true
		w := newFixture(t, &opts)
		ctx, stop := context.WithCancel(t.Context())
		var workers sync.WaitGroup
		defer workers.Wait()
		defer stop()
		for range 2 {
			agent := w.Instance(func(c *poppy.Config) { c.Plugins = []poppy.Plugin{tools.Plugin(nil)} })
			workers.Go(func() { _ = agent.Work(ctx, &poppy.WorkOptions{Interval: 2 * time.Second}) })
		}
		test(w)
	})
}

func (w *fixture) inThread(c caller, name, args string) *tools.Result {
	return c.Call(poppy.WithOrigin(w.Context(), "thread"), name, json.RawMessage(args))
}

// wantEvents waits, and returns the User's events of a kind, which have to be that many and of the thread.
func (w *fixture) wantEvents(wait time.Duration, kind poppy.EventKind, want int) []*poppy.Event {
	w.Helper()
	time.Sleep(wait)
	events := slices.DeleteFunc(agenttest.All(w, w.user().Events(w.Context(), "")), func(e *poppy.Event) bool { return e.Kind != kind })
	if len(events) != want || slices.ContainsFunc(events, func(e *poppy.Event) bool { return e.Origin != "thread" }) {
		text, _ := json.Marshal(events)
		w.Fatalf("want %d of %s, got %s", want, kind, text)
	}
	return events
}

func (w *fixture) readEvent(e *poppy.Event) *tools.Result {
	w.Helper()
	r, err := w.companiesOf(w.user()).ReadEvent(w.Context(), e)
	if err != nil || r == nil || r.Err != nil {
		w.Fatalf("got %v, %v", r, err)
	}
	return r
}

func (w *fixture) requestsWithin(wait time.Duration) int {
	before := w.Company.Stats().Requests
	time.Sleep(wait)
	return w.Company.Stats().Requests - before
}

func (w *fixture) wantNoPolls() {
	w.Helper()
	time.Sleep(10 * time.Minute)
	if n := w.requestsWithin(time.Hour); n > 0 {
		w.Errorf("%d requests after the watch should have ended", n)
	}
}

func TestWatch_Conversation(t *testing.T) {
	withWorkers(t, poppytest.Options{Conversations: poppytest.ConversationOptions{Pace: 3 * time.Second}}, func(w *fixture) {
		set := w.signedIn(nil, nil)
		id := w.conversationOf(w.inThread(set, "poppy_send_message", `{"text":"Hello."}`))
		w.wantEvents(time.Minute, poppy.EventMessage, 0)

		desk := w.Company.Conversations()[0]
		desk.Say("It is refunded.")
		e := w.wantEvents(time.Minute, poppy.EventMessage, 1)[0]
		r, again := w.readEvent(e), w.readEvent(e)
		w.contains(r.Text, "<company-data", "It is refunded.")
		if r.News != "An AI: It is refunded." || r.Replayed || !again.Replayed || again.News != r.News || again.Text != r.Text {
			w.Errorf("got %+v, then %+v", *r, *again)
		}
		w.contains(w.succeed(set, "poppy_read_conversation", id+`}`).Text, "It is refunded.")

		desk.Say("Anything else?")
		e = w.wantEvents(time.Minute, poppy.EventMessage, 2)[1]
		w.contains(w.succeed(set, "poppy_read_conversation", id+`}`).Text, "Anything else?")
		if r, err := set.ReadEvent(w.Context(), e); r != nil || err != nil {
			w.Errorf("after the model has read it: %v, %v", r, err)
		}
		if _, err := w.companiesOf(w.Instance().User("bob")).ReadEvent(w.Context(), e); !errors.Is(err, poppy.ErrNotFound) {
			w.Errorf("for another User: %v", err)
		}

		desk.Invite("To check your address.")
		if w.readEvent(w.wantEvents(time.Minute, poppy.EventInvitation, 1)[0]).Invitation == nil {
			w.Error("the Result has no Invitation")
		}
		desk.Say("Goodbye.")
		desk.Close()
		w.contains(w.readEvent(w.wantEvents(time.Minute, poppy.EventMessage, 3)[2]).Text, "Goodbye.", "is closed")
		w.wantNoPolls()
	})
}

func TestWatch_TermsAndTheirAnswer(t *testing.T) {
	withWorkers(t, poppytest.Options{}, func(w *fixture) {
		set := w.signedIn(nil, nil)
		conv := w.onTerminal(w.inThread(set, "poppy_send_message", `{"text":"Hello again."}`))
		_, err := conv.Send(poppy.WithOrigin(w.Context(), "thread"), conversation.FromUser("Cancel order 1001."))
		w.Must(err)
		w.wantEvents(time.Minute, poppy.EventApprovalWaiting, 1)
		r := w.readEvent(w.wantEvents(0, poppy.EventMessage, 1)[0])
		if r.Approval == nil || r.Pending == "" || len(w.Company.Performed()) > 0 {
			w.Fatalf("the terms should wait: %s", r.Text)
		}
		w.approve(r.Approval)
		w.contains(w.readEvent(w.wantEvents(time.Minute, poppy.EventCallReady, 1)[0]).Text, "is cancelled")
		w.wantEvents(5*time.Minute, poppy.EventMessage, 1)
		w.Must(set.Session().SignOut(w.Context()))
		w.wantNoPolls()
		w.wantEvents(0, poppy.EventSignInNeeded, 0)
	})
}

func TestWatch_NeedForTheAccount(t *testing.T) {
	withWorkers(t, poppytest.Options{}, func(w *fixture) {
		conv := w.onTerminal(w.inThread(w.open(nil, nil), "poppy_send_message", `{"text":"Hello."}`))
		_, err := conv.Send(poppy.WithOrigin(w.Context(), "thread"), conversation.FromUser("Cancel order 1001."))
		w.Must(err)
		asked := w.wantEvents(time.Minute, poppy.EventSignInNeeded, 1)[0]
		if r := w.readEvent(w.wantEvents(0, poppy.EventMessage, 1)[0]); r.SignIn == nil || r.SignIn.ID != asked.Subject || r.Pending == "" {
			w.Errorf("the same sign-in should wait: %s", r.Text)
		}
	})
}

func TestWatch_LeavesMessagesToACallThatWaitsForTheUser(t *testing.T) {
	withWorkers(t, poppytest.Options{}, func(w *fixture) {
		set := w.signedIn(&poppy.SessionOptions{OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) {
			time.Sleep(5 * time.Minute)
			return poppy.Yes("button"), nil
		}}, nil)
		w.contains(w.inThread(set, "poppy_send_message", `{"text":"Please cancel order 1001."}`).Text, "is cancelled")
		w.wantEvents(10*time.Minute, poppy.EventMessage, 0)
	})
}

func TestWatch_IsGentle(t *testing.T) {
	withWorkers(t, poppytest.Options{}, func(w *fixture) {
		w.inThread(w.open(nil, nil), "poppy_send_message", `{"text":"Hello."}`)
		polls := func() int { return len(w.Company.RequestsTo("GET", "*/events")) }
		for _, kind := range []poppytest.FaultKind{poppytest.RateLimit, poppytest.Unavailable} {
			before := polls()
			w.Company.Inject(poppytest.Fault{Kind: kind, Path: "*/events", Duration: 20 * time.Minute})
			time.Sleep(19 * time.Minute)
			if n := polls() - before; n != 1 {
				w.Errorf("%d polls within the Retry-After of %s", n, kind)
			}
			time.Sleep(11 * time.Minute)
		}
		time.Sleep(2 * time.Hour)
		before := polls()
		w.Company.Conversations()[0].Say("It is refunded.")
		w.wantEvents(2*time.Hour, poppy.EventMessage, 1)
		if n := polls() - before; n > 70 {
			w.Errorf("%d polls in two hours", n)
		}
	})
}

// payInBrowser hands off a checkout, pays for it a minute later, and returns its ID.
func (w *fixture) payInBrowser(set *tools.Set) string {
	var found struct {
		Products []struct{ Variants []struct{ ID string } }
	}
	w.Must(json.Unmarshal(w.succeed(set, "poppy_search_catalog", `{"query":"copper"}`).Value, &found))
	line := `{"line_items":[{"variant_id":"` + found.Products[0].Variants[0].ID + `","quantity":1}]}`
	id := field(w, w.inThread(set, "poppy_create_checkout", line).Value, "id")
	page := w.inThread(set, "poppy_hand_off", `{"checkout_id":"`+id+`"}`).Handoff
	w.wantEvents(time.Minute, poppy.EventOrderChanged, 0)
	pay, err := http.NewRequestWithContext(w.Context(), http.MethodPost, page.URL, nil)
	w.Must(err)
	resp, err := w.Company.Client().Do(pay)
	w.Must(err)
	w.Must(resp.Body.Close())
	return id
}

func TestWatch_CheckoutPaidInTheBrowser(t *testing.T) {
	for name, opts := range map[string]poppytest.Options{"orders": {UCP: poppytest.UCPOptions{On: true}}, "hosted": *poppytest.ShopifyLike()} {
		t.Run(name, func(t *testing.T) {
			withWorkers(t, opts, func(w *fixture) {
				set := w.open(nil, nil)
				id := w.payInBrowser(set)
				e := w.wantEvents(10*time.Minute, poppy.EventOrderChanged, 1)[0]
				w.contains(w.readEvent(e).News, "Copper kettle")
				if strings.Contains(e.Subject, id) {
					w.Errorf("the event has the checkout's ID: %s", e.Subject)
				}
				w.wantEvents(0, poppy.EventSignInNeeded, 0)
			})
		})
	}
}

func TestWatch_Tool(t *testing.T) {
	withWorkers(t, poppytest.Options{}, func(w *fixture) {
		var step atomic.Int32
		w.Company.HandleAPI(poppytest.Route{Method: "GET", Path: "/parcel", Name: "getParcel", Handler: http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
			if step.Load() == 2 {
				rw.WriteHeader(http.StatusNotFound)
			}
			fmt.Fprintf(rw, `{"step":%d}`, step.Load())
		})})
		ctx, companies := poppy.WithOrigin(w.Context(), "thread"), w.companiesOf(w.user())
		if r := companies.Watch(ctx, w.Company.Domain(), "purchase", json.RawMessage(buyTea), nil); !errors.Is(r.Err, operations.ErrNotPerformed) || len(w.Company.RequestsTo("POST", "*/purchases")) > 0 {
			w.Fatalf("a write: %s", r.Text)
		}
		w.Must(companies.Watch(ctx, w.Company.Domain(), "getParcel", nil, nil).Err)
		w.wantEvents(5*time.Minute, poppy.EventOrderChanged, 0)
		step.Store(1)
		w.contains(w.readEvent(w.wantEvents(10*time.Minute, poppy.EventOrderChanged, 1)[0]).News, `"step":1`)
		step.Store(2)
		w.wantNoPolls()
		w.wantEvents(0, poppy.EventOrderChanged, 1)
	})
}

func TestWatch_OrderUntilDelivered(t *testing.T) {
	withWorkers(t, poppytest.Options{UCP: poppytest.UCPOptions{On: true}}, func(w *fixture) {
		var events atomic.Value
		events.Store("")
		w.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: "*/orders/*", Times: poppytest.Always, Handler: http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			status := "fulfilled"
			if events.Load() == "" {
				status = "processing"
			}
			rw.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(rw, `{"ucp":{"version":"2026-08-25"},"id":%q,"currency":"EUR","permalink_url":"https://shop.example/?at=%d","line_items":[{"status":%q}],"fulfillment":{"events":[%s]}}`,
				path.Base(r.URL.Path), time.Now().Unix(), status, events.Load())
		})})
		set := w.open(nil, nil)
		w.payInBrowser(set)
		order := w.wantEvents(20*time.Minute, poppy.EventOrderChanged, 1)[0].Subject
		const first, second = `{"type":"shipped","tracking_number":"A"}`, `,{"type":"shipped","tracking_number":"B"},{"type":"delivered","tracking_number":"A"}`
		events.Store(first)
		w.Must(w.inThread(set, "poppy_get_order", `{"order_id":"`+order+`"}`).Err)
		w.wantEvents(10*time.Minute, poppy.EventOrderChanged, 1)
		events.Store(first + second)
		w.contains(w.readEvent(w.wantEvents(10*time.Minute, poppy.EventOrderChanged, 2)[1]).News, "delivered")
		events.Store(first + second + `,{"type":"delivered","tracking_number":"B"}`)
		w.wantEvents(10*time.Minute, poppy.EventOrderChanged, 3)
		w.wantNoPolls()
	})
}

func TestWatch_NewestTakesTheRoom(t *testing.T) {
	withWorkers(t, poppytest.Options{}, func(w *fixture) {
		agent := w.Instance(func(c *poppy.Config) { c.Plugins, c.Limits.Pending = []poppy.Plugin{tools.Plugin(nil)}, 2 })
		companies := w.companiesOf(agent.User("alice"))
		for i := range 3 {
			w.Must(w.inThread(companies, "poppy_call_tool", fmt.Sprintf(`{"domain":"shop.example","name":"poppy_send_message","arguments":{"text":"Hello %d."}}`, i)).Err)
			time.Sleep(time.Second)
		}
		desks := w.Company.Conversations()
		for _, desk := range desks {
			desk.Say("It is refunded.")
		}
		for _, e := range w.wantEvents(time.Minute, poppy.EventMessage, 2) {
			if e.Subject == desks[0].ID() {
				w.Error("the oldest is still watched")
			}
		}
	})
}

func TestWatch_LastWordsOfADirectConversation(t *testing.T) {
	withWorkers(t, poppytest.Options{}, func(w *fixture) {
		ctx := poppy.WithOrigin(w.Context(), "thread")
		parent := w.onTerminal(w.inThread(w.open(nil, nil), "poppy_send_message", `{"text":"Hello."}`))
		direct, err := parent.StartDirect(ctx, conversation.FromUser("Hello."))
		w.Must(err)
		_, err = direct.Reply(ctx)
		w.Must(err)
		time.Sleep(20 * time.Minute)
		w.Must(w.open(nil, nil).Session().Watch(ctx, poppy.Watch{Channel: poppy.ChannelConversation, Subject: parent.ID()})) // It is polled first.
		desk := w.Company.Conversation(direct.ID())
		desk.Say("Goodbye.")
		desk.Close()
		time.Sleep(10 * time.Minute)
		if !slices.ContainsFunc(agenttest.All(w, w.user().Events(ctx, "")), func(e *poppy.Event) bool { return e.Subject == direct.ID() }) {
			w.Error("no event came")
		}
	})
}
