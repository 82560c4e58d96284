package conversation_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/session"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A setup is what a test changes of the usual fixture.
type setup struct {
	company poppytest.Options
	chat    poppytest.ConversationOptions
	session poppy.SessionOptions
	client  conversation.Options
	config  func(*poppy.Config)
}

// A fixture is a Company, and one instance of an agent in a Session there.
type fixture struct {
	agenttest.Fixture
	setup
	user   *poppy.User
	s      *poppy.Session
	client *conversation.Client
}

// run runs a test in fake time.
func run(t *testing.T, with setup, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		with.company.InMemory, with.company.Conversations = true, with.chat
		test((&fixture{setup: with, Fixture: agenttest.Start(t, &with.company)}).instance())
	})
}

// instance returns another instance of the agent, over the same store.
func (w *fixture) instance() *fixture {
	w.Helper()
	next := *w
	next.user = w.Instance(func(c *poppy.Config) {
		c.Plugins = []poppy.Plugin{conversation.Plugin(nil)}
		if w.config != nil {
			w.config(c)
		}
	}).User("alice")
	next.s = agenttest.Open(w, next.user, w.Company, &w.session)
	next.client = must(conversation.New(next.s, &w.setup.client))(w)
	return &next
}

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func (w *fixture) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// ask starts a conversation, and returns both of its sides.
func (w *fixture) ask(text string) (*conversation.Conversation, *poppytest.Conversation, *conversation.Reply) {
	w.Helper()
	conv, reply, err := w.client.Ask(w.Context(), conversation.FromAgent(text))
	w.ok(err)
	return conv, w.Company.Conversation(conv.ID()), reply
}

func (w *fixture) says(reply *conversation.Reply, want string) {
	w.Helper()
	if got := reply.Text(); strings.Count(got, want) != 1 {
		w.Fatalf("the reply is %q, want %q in it once", got, want)
	}
}

func (w *fixture) fails(err, want error) {
	w.Helper()
	if !errors.Is(err, want) {
		w.Fatalf("the error is %v, want %v", err, want)
	}
}

func as[E error](w *fixture, err error) E {
	w.Helper()
	found, ok := errors.AsType[E](err)
	if !ok {
		w.Fatalf("the error is %v, want a %T", err, found)
	}
	return found
}

func (w *fixture) reads() (n int) {
	for _, r := range w.Company.Requests() {
		if strings.HasSuffix(r.URL.Path, "/events") {
			n++
		}
	}
	return n
}

// script answers every message with f.
func script(f func(*poppytest.Conversation)) poppytest.ConversationOptions {
	return poppytest.ConversationOptions{Script: func(v *poppytest.Conversation, _ poppytest.Message) bool {
		f(v)
		return true
	}}
}

func TestAskReturnsTheWholeReply(t *testing.T) {
	for _, version := range []string{"1.0", "0.4"} {
		chat := script(func(v *poppytest.Conversation) {
			v.Say("One moment.")
			v.Pause(time.Second)
			v.Say("Two.")
			v.Say("Three.")
		})
		chat.PageSize, chat.Pace = 1, 100*time.Millisecond
		run(t, setup{chat: chat, company: poppytest.Options{Version: version}}, func(w *fixture) {
			conv, there, reply := w.ask("Hello")
			again := must(conv.Ask(w.Context(), conversation.FromAgent("Again")))(w)
			for _, r := range []*conversation.Reply{reply, again} {
				if r.Text() != "One moment.\n\nTwo.\n\nThree." || r.Incomplete || r.Messages[0].Author.Type != conversation.AI {
					w.Errorf("%s: reply = %+v", version, r)
				}
			}
			if got := there.Received()[1].AsOfCursor; got != reply.Messages[2].EventID {
				w.Errorf("as_of_cursor = %q", got)
			}
		})
	}
}

func TestAReplyThatNeverEndsIsReturnedSoFar(t *testing.T) {
	chat := script(func(v *poppytest.Conversation) {
		v.Say("Looking.")
		v.Pause(3 * time.Minute)
		v.Say("Found.")
	})
	run(t, setup{chat: chat}, func(w *fixture) {
		conv, reply, err := w.client.Ask(w.Context(), conversation.FromAgent("Hello"))
		w.fails(err, conversation.ErrStillWorking)
		rest := must(conv.Reply(w.Context()))(w)
		if reply.Text() != "Looking." || !reply.Incomplete || rest.Text() != "Found." {
			w.Errorf("replies = %+v, then %+v", reply, rest)
		}
	})
	// In 0.4, working also covers what the Company does in the background.
	run(t, setup{chat: chat, company: poppytest.Options{Version: "0.4"}}, func(w *fixture) {
		began := time.Now()
		if _, _, reply := w.ask("Hello"); reply.Text() != "Looking." || time.Since(began) > 10*time.Second {
			w.Errorf("after %v, the reply is %q", time.Since(began), reply.Text())
		}
	})
}

func TestACompanyWithoutConversationsIsNamed(t *testing.T) {
	co := poppytest.Start(t, &poppytest.Options{InMemory: true, Conversations: poppytest.ConversationOptions{Off: true}})
	_, err := conversation.New(agenttest.Open(t, agenttest.New(t, co).User("alice"), co, nil), nil)
	if !errors.Is(err, conversation.ErrNotOffered) || !strings.Contains(err.Error(), co.Domain()) {
		t.Fatal(err)
	}
}

func TestAMessageWhoseAnswerIsLostIsStoredOnce(t *testing.T) {
	run(t, setup{}, func(w *fixture) {
		w.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, Method: http.MethodPost, Times: 2})
		conv, there, _ := w.ask("kettle")
		w.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, Method: http.MethodPost})
		w.says(must(conv.Ask(w.Context(), conversation.FromUser("teapot")))(w), "Glass teapot")
		if len(w.Company.Conversations()) != 1 || len(there.Received()) != 2 {
			w.Errorf("%d conversations, with %v", len(w.Company.Conversations()), there.Received())
		}
	})
}

func TestAnUnconfirmedMessageIsResentUnderItsIDOnAnotherInstance(t *testing.T) {
	run(t, setup{}, func(w *fixture) {
		resend := func(err error) *conversation.Conversation {
			w.fails(err, operations.ErrOutcomeUnknown)
			var kept conversation.Request
			w.ok(json.Unmarshal(must(json.Marshal(as[*conversation.UnconfirmedError](w, err).Request))(w), &kept))
			w.Company.ClearFaults()
			w.Company.Inject(poppytest.Fault{Kind: poppytest.Conflict})
			other := w.instance()
			if _, err := other.client.Resend(w.Context(), &kept); !errors.Is(err, operations.ErrOutcomeUnknown) || errors.Is(err, operations.ErrNotPerformed) {
				w.Fatalf("a refused resend gave %v, but says nothing of the first send", err)
			}
			return must(other.client.Resend(w.Context(), &kept))(w)
		}
		lose := poppytest.Fault{Kind: poppytest.LoseAnswer, Times: poppytest.Always}
		w.Company.Inject(lose)
		_, err := w.client.Start(w.Context(), conversation.FromAgent("steel"))
		conv := resend(err)
		w.says(must(conv.Reply(w.Context()))(w), "Steel kettle")

		w.Company.Inject(lose)
		_, err = conv.Send(w.Context(), conversation.FromAgent("teapot"))
		if got := must(resend(err).Reply(w.Context()))(w); len(got.Messages) != 1 || len(w.Company.Conversations()[0].Received()) != 2 {
			w.Errorf("reply = %q", got.Text())
		}
	})
}

func TestARefusalAfterALostAnswerLeavesTheMessageInDoubt(t *testing.T) {
	run(t, setup{}, func(w *fixture) {
		conv, _, _ := w.ask("Hello")
		w.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer}, poppytest.Fault{Kind: poppytest.Conflict})
		_, err := conv.Send(w.Context(), conversation.FromAgent("teapot"))
		_ = as[*conversation.UnconfirmedError](w, err)
		if errors.Is(err, operations.ErrNotPerformed) {
			w.Fatal(err)
		}
	})
}

func TestAMessageWithItsOwnIDCanBeSentAgainAfterReading(t *testing.T) {
	run(t, setup{}, func(w *fixture) {
		conv, there, _ := w.ask("Hello")
		m := conversation.FromAgent("teapot")
		m.ID = session.NewID()
		must(conv.Ask(w.Context(), m))(w)
		if id := must(conv.Send(w.Context(), m))(w); id != m.ID || len(there.Received()) != 2 {
			w.Errorf("ID %q, stored %v", id, there.Received())
		}
	})
}

func TestBadMessagesAreRefusedUnsent(t *testing.T) {
	with := func(c conversation.Context) conversation.Outgoing {
		return conversation.Outgoing{Author: conversation.AI, Context: &c}
	}
	extension := func(e discovery.Extension) conversation.Outgoing {
		return conversation.Outgoing{Author: conversation.AI, Extensions: map[discovery.Extension]any{e: map[string]int{"a": 1}}}
	}
	run(t, setup{company: poppytest.Options{Version: "0.4"}}, func(w *fixture) {
		for want, m := range map[string]conversation.Outgoing{
			"who wrote it":      {Text: "Hello"},
			"is empty":          conversation.FromUser(" \n"),
			"its ID":            {Author: conversation.AI, Text: "Hello", ID: "a/b"},
			"not a JSON object": {Author: conversation.AI, Data: []int{1}},
			"language tag":      with(conversation.Context{Locale: "Austrian German"}),
			"IANA name":         with(conversation.Context{TimeZone: "Local"}),
			"field of its own":  with(conversation.Context{Other: map[string]any{"locale": 1}}),
			"0.4 cannot clear":  with(conversation.Context{Clear: []string{"locale"}}),
			"cannot be put":     extension(operations.Extension()),
			"does not list":     extension(discovery.Extension{Name: "gifts", Version: "1"}),
		} {
			if _, err := w.client.Start(w.Context(), m); !errors.Is(err, operations.ErrNotPerformed) || !strings.Contains(err.Error(), want) {
				w.Errorf("got %v, want %q", err, want)
			}
		}
		if len(w.Company.Conversations()) > 0 {
			w.Error("one was sent")
		}
	})
}

func TestContextAccumulatesAndCanBeCleared(t *testing.T) {
	run(t, setup{}, func(w *fixture) {
		conv := must(w.client.Start(w.Context(), conversation.Outgoing{Author: conversation.AI, Context: &conversation.Context{
			Locale: "de_AT.UTF-8", TimeZone: "Europe/Vienna", UserAvailable: new(true),
		}}))(w)
		must(conv.Send(w.Context(), conversation.Outgoing{Author: conversation.AI, Context: &conversation.Context{
			UserAvailable: new(false), Clear: []string{"time_zone"},
		}}))(w)
		if got := string(must(json.Marshal(w.Company.Conversation(conv.ID()).Context()))(w)); got != `{"locale":"de-AT","user_available":false}` {
			w.Error(got)
		}
	})
}

func TestLinksAndDisclosuresComeOnlyWhenDeclared(t *testing.T) {
	run(t, setup{}, func(w *fixture) {
		conv, _, reply := w.ask("copper")
		links := must(conv.Ask(w.Context(), conversation.FromAgent("returns")))(w).Messages[0].Links
		if m := reply.Messages[0]; m.Disclosures != nil || !strings.Contains(m.Text, "gets hot") || links != nil {
			w.Errorf("undeclared: %+v, %v", m, links)
		}
	})
	shows := func(c *poppy.Config) {
		c.Plugins = []poppy.Plugin{conversation.Plugin(&conversation.PluginOptions{ShowsLinks: true, ShowsDisclosures: true})}
	}
	run(t, setup{config: shows}, func(w *fixture) {
		conv, _, reply := w.ask("copper")
		w.says(reply, "Notice: A copper handle gets hot.")
		w.says(must(conv.Ask(w.Context(), conversation.FromAgent("returns")))(w), "Link: Return policy (shop.example)")
	})
}

func TestHandoffAndItsCancel(t *testing.T) {
	run(t, setup{chat: poppytest.ConversationOptions{HandoffDelay: 5 * time.Minute}}, func(w *fixture) {
		conv, _, _ := w.ask("Hello")
		pending := func() bool { return must(conv.Reply(w.Context()))(w).State.HandoffPending }
		w.ok(conv.Handoff(w.Context()))
		asked := pending()
		w.ok(conv.CancelHandoff(w.Context()))
		if cancelled := !pending(); !asked || !cancelled {
			w.Fatalf("pending after asking: %v; cancelled: %v", asked, cancelled)
		}
		w.ok(conv.Handoff(w.Context()))
		reply := must(conv.Await(w.Context()))(w)
		if a := reply.Messages[0].Author; a.Type != conversation.Human || a.Name == "" || reply.State != (conversation.State{Responder: conversation.Human}) {
			w.Errorf("reply = %+v from %+v", reply, a)
		}
	})
}

func TestTheCompanyInvitesAndSpeaksFirst(t *testing.T) {
	run(t, setup{chat: poppytest.ConversationOptions{Pace: time.Second}}, func(w *fixture) {
		parent, _, reply := w.ask("A specialist, please")
		direct := must(parent.Accept(w.Context(), reply.Invitation))(w)
		w.says(must(direct.Await(w.Context()))(w), "help desk")
		again := must(parent.Accept(w.Context(), reply.Invitation))(w)
		if again.ID() != direct.ID() || again.ParentID() != parent.ID() || len(must(again.Reply(w.Context()))(w).Messages) > 0 {
			w.Errorf("accepting again gave %v, unread", again)
		}

		_, err := parent.Send(w.Context(), conversation.FromAgent("teapot"))
		w.fails(err, conversation.ErrDirectOpen)
		w.fails(err, operations.ErrNotPerformed)
		direct = must(parent.Direct(w.Context(), as[*conversation.Error](w, err).DirectID))(w)
		must(direct.Ask(w.Context(), conversation.FromUser("It's me.")))(w)
		if got := w.Company.Conversation(direct.ID()).Received(); got[0].Author.Type != "human" {
			w.Errorf("received %+v", got)
		}
		w.ok(direct.Close(w.Context()))
		w.says(must(parent.Ask(w.Context(), conversation.FromAgent("teapot")))(w), "Glass teapot")
	})
}

func TestClosingAParentClosesItsDirectConversation(t *testing.T) {
	run(t, setup{}, func(w *fixture) {
		parent, _, _ := w.ask("Hello")
		direct := must(parent.StartDirect(w.Context(), conversation.FromUser("teapot")))(w)
		w.ok(parent.Close(w.Context()))
		w.ok(parent.Close(w.Context()))
		if open := agenttest.All(w, w.client.List(w.Context())); len(open) > 0 {
			w.Errorf("still open: %v", open)
		}
		_, err := direct.Send(w.Context(), conversation.FromUser("Hello?"))
		w.fails(err, conversation.ErrClosed)
		events := agenttest.All(w, direct.Events(w.Context()))
		if !slices.ContainsFunc(events, func(e conversation.Event) bool { s, ok := e.(*conversation.StateChange); return ok && s.Closed }) {
			w.Errorf("events = %v", events)
		}
	})
}

func TestAConversationOfAnotherVersionIsRefusedClearly(t *testing.T) {
	run(t, setup{company: poppytest.Options{Version: "0.4"}}, func(w *fixture) {
		conv, _, _ := w.ask("Hello")
		w.Company.SetVersion("1.0")
		time.Sleep(time.Minute)
		_, err := conv.Send(w.Context(), conversation.FromAgent("teapot"))
		if refused := as[*conversation.Error](w, err); refused.Code != conversation.CodeVersionMismatch || refused.ProtocolVersion != "0.4" {
			w.Fatal(err)
		}
	})
}
