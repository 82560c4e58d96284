package poppy_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/drafts"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/tools"
)

const buyKettle = "Please buy kettle-steel."

// An errand is a conversation in which the agent has asked for a kettle signed out,
// at a Company without Operations.
type errand struct {
	*testing.T
	co   *poppytest.Company
	s    *poppy.Session
	conv *conversation.Conversation
	need *conversation.Authorization
}

func inErrands(t *testing.T, name string, test func(*errand)) {
	for _, version := range []string{"1.0", "0.3", "0.2", "0.1"} {
		inBubble(t, name+"/"+version, func(t *testing.T) {
			e := &errand{T: t, co: poppytest.Start(t, &poppytest.Options{InMemory: true, NoOperations: true, Version: version})}
			user := agenttest.New(t, e.co, func(c *poppy.Config) {
				c.Store, c.Plugins = store.NewMemory(), []poppy.Plugin{tools.Plugin(nil), drafts.Plugin(nil)}
			}).User("alice")
			e.s = agenttest.Open(t, user, e.co, nil)
			client, _ := conversation.New(e.s, nil)
			conv, reply, err := client.Ask(t.Context(), conversation.FromAgent(buyKettle))
			if _, ok := errors.AsType[*poppy.SignInRequiredError](err); !ok {
				t.Fatal(err)
			}
			e.conv, e.need = conv, reply.Authorization
			test(e)
		})
	}
}

func (e *errand) ask(m conversation.Outgoing) error {
	_, err := e.conv.Ask(e.Context(), m)
	return err
}

func (e *errand) tell(text string) error {
	return byTool("poppy_send_message", fmt.Sprintf(`{"text":%q,"conversation_id":%q}`, text, e.conv.ID()))(e.Context(), e.s)
}

func (e *errand) approve(a *poppy.Approval) error {
	_, err := e.s.User().Approve(e.Context(), a.ID, nil)
	return err
}

func (e *errand) deny(a *poppy.Approval) {
	e.Helper()
	if err := e.s.User().Deny(e.Context(), a.ID); err != nil {
		e.Fatal(err)
	}
}

func (e *errand) bought(want int) {
	e.Helper()
	time.Sleep(time.Minute)
	if n := e.co.TimesPerformed("purchase"); n != want {
		e.Fatalf("bought %d times, want %d", n, want)
	}
}

func (e *errand) staysSignedOut() {
	e.Helper()
	_, _ = e.conv.Reply(e.Context()) // Only what it leads to matters.
	e.bought(0)
}

var waysToSpeak = map[string]func(*errand) error{
	"agent":     func(e *errand) error { return e.ask(conversation.FromAgent("Are you open?")) },
	"user":      func(e *errand) error { return e.ask(conversation.FromUser("Are you open?")) },
	"tool":      func(e *errand) error { return e.tell("Are you open?") },
	"authorize": func(e *errand) error { return e.conv.Authorize(e.Context(), e.need) },
}

func TestUnconfirmed_OneQuestionShowsThem(t *testing.T) {
	for name, speak := range waysToSpeak {
		inErrands(t, name, func(e *errand) {
			agenttest.SignIn(e, e.s)
			a := waiting(e.T, speak(e))
			if text := a.Text(); !strings.Contains(text, buyKettle) || !strings.Contains(text, "sent signed out") {
				e.Fatal(text)
			}
			e.bought(0)
			if err := errors.Join(e.approve(a), e.ask(conversation.FromUser("Thank you."))); err != nil {
				e.Fatal(err)
			}
			e.bought(1)
		})
	}
}

func TestUnconfirmed_NoIsFinal(t *testing.T) {
	for refused, first := range waysToSpeak {
		inErrands(t, refused, func(e *errand) {
			agenttest.SignIn(e, e.s)
			other := waiting(e.T, e.ask(conversation.FromAgent("Hello.")))
			otherByTool := waiting(e.T, e.tell("Good day."))
			e.deny(waiting(e.T, first(e)))
			if e.approve(other) == nil || e.approve(otherByTool) == nil {
				e.Error("a question from before the no was still sent")
			}
			for name, speak := range waysToSpeak {
				if err := speak(e); !errors.Is(err, conversation.ErrClosed) {
					e.Errorf("%s: %v", name, err)
				}
			}
			if _, err := e.conv.StartDirect(e.Context(), conversation.FromUser("Hello.")); !errors.Is(err, conversation.ErrClosed) {
				e.Errorf("direct: %v", err)
			}
			e.staysSignedOut()
		})
	}
}

func TestUnconfirmed_RequestsWithNoMessage(t *testing.T) {
	inErrands(t, "", func(e *errand) {
		agenttest.SignIn(e, e.s)
		ctx, cancel := context.WithTimeout(e.Context(), time.Minute)
		defer cancel()
		for range e.conv.History(ctx) {
		}
		_ = e.conv.Handoff(ctx)
		for range e.conv.Events(ctx) {
		}
		e.bought(0)

		_, err := e.conv.Reply(e.Context())
		e.bought(0)
		if version := e.s.Company().Version; version > "0.2" {
			return
		}
		if err := e.approve(waiting(e.T, err)); err != nil {
			e.Fatal(err)
		}
		if _, err := e.conv.Reply(e.Context()); err != nil {
			e.Fatal(err)
		}
	})
}

func TestUnconfirmed_LaterMessagesConfirmNothing(t *testing.T) {
	for _, m := range []conversation.Outgoing{conversation.FromUser("Show my orders."), conversation.FromAgent("Show my orders.")} {
		inErrands(t, string(m.Author), func(e *errand) {
			reply, _ := e.conv.Ask(e.Context(), m)
			agenttest.SignIn(e, e.s)
			if text := waiting(e.T, e.conv.Authorize(e.Context(), reply.Authorization)).Text(); !strings.Contains(text, buyKettle) {
				e.Error(text)
			}
		})
	}
}

func TestUnconfirmed_YesCoversOnlyWhatWasShown(t *testing.T) {
	inErrands(t, "added", func(e *errand) {
		a := waiting(e.T, e.tell("Are you open?"))
		_ = e.ask(conversation.FromAgent("Please buy tea-green."))
		if e.approve(a) == nil {
			e.Error("the yes was sent")
		}
		agenttest.SignIn(e, e.s)
		e.staysSignedOut()
	})
	inErrands(t, "too many", func(e *errand) {
		for range 20 {
			_ = e.ask(conversation.FromAgent("Hello."))
		}
		agenttest.SignIn(e, e.s)
		if err := e.ask(conversation.FromUser("Hello.")); !errors.Is(err, conversation.ErrClosed) {
			e.Error(err)
		}
		e.staysSignedOut()
	})
}

func TestRepeat_MessageByClientAndByTool(t *testing.T) {
	inErrands(t, "", func(e *errand) {
		agenttest.SignIn(e, e.s)
		if err := e.approve(waiting(e.T, e.ask(conversation.FromAgent("Please buy tea-green.")))); err != nil {
			e.Fatal(err)
		}
		if second := waiting(e.T, e.tell("Please buy tea-green.")); !isMarked(second) {
			e.Error(second.Summary)
		}
	})
}

func TestAfterSignIn_EveryVersionGoesOnOnce(t *testing.T) {
	for _, version := range []string{"1.0", "0.4", "0.3", "0.2", "0.1"} {
		inBubble(t, version, func(t *testing.T) {
			co := startShop(t, poppytest.Options{Version: version, Conversations: poppytest.ConversationOptions{WaitsAfterSignIn: true}})
			s := agenttest.Open(t, co.instance(), co.Company, nil)
			client, _ := conversation.New(s, nil)
			conv, _, err := client.Ask(t.Context(), conversation.FromUser("Show my orders."))
			if _, ok := errors.AsType[*poppy.SignInRequiredError](err); !ok {
				t.Fatal(err)
			}
			agenttest.SignIn(t, s)
			var heard string
			for range 2 {
				set := tools.New(agenttest.Open(t, co.instance(), co.Company, nil), nil)
				heard += set.Call(t.Context(), "poppy_read_conversation", []byte(`{"conversation_id":"`+conv.ID()+`"}`)).Text
				_ = set.Close()
			}
			if got := co.Conversation(conv.ID()).Received(); len(got) != 2 || strings.Count(heard, "Order 1001 is open.") != 1 {
				t.Errorf("the Company got %+v, and the model:\n%s", got, heard)
			}
		})
	}
}
