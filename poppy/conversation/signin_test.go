package conversation_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// needingSignIn returns the Company's side of a conversation that waits for the account.
func (w *fixture) needingSignIn() *poppytest.Conversation {
	w.Helper()
	conv, _, err := w.client.Ask(w.Context(), conversation.FromUser("My orders?"))
	_ = as[*poppy.SignInRequiredError](w, err)
	return w.Company.Conversation(conv.ID())
}

func (w *fixture) elsewhere(id string) *conversation.Conversation {
	w.Helper()
	return must(w.instance().client.Resume(w.Context(), id))(w)
}

func (w *fixture) received(v *poppytest.Conversation, want int) {
	w.Helper()
	if got := v.Received(); len(got) != want {
		w.Fatalf("the Company received %+v, want %d messages", got, want)
	}
}

func TestAfterSignIn_NextReaderGoesOn(t *testing.T) {
	reads := map[string]func(*conversation.Conversation, context.Context) (*conversation.Reply, error){
		"Reply": (*conversation.Conversation).Reply, "Await": (*conversation.Conversation).Await,
	}
	for name, read := range reads {
		for waits, messages := range map[bool]int{false: 1, true: 2} {
			t.Run(fmt.Sprint(name, "/", waits), func(t *testing.T) {
				run(t, setup{chat: poppytest.ConversationOptions{WaitsAfterSignIn: waits}}, func(w *fixture) {
					v := w.needingSignIn()
					_, err := w.elsewhere(v.ID()).Reply(w.Context())
					_ = as[*poppy.SignInRequiredError](w, err)
					v.Say("Are you still there?")

					agenttest.SignIn(w, w.s)
					w.says(must(read(w.elsewhere(v.ID()), w.Context()))(w), "Order 1001 is open.")
					if again := must(w.elsewhere(v.ID()).Reply(w.Context()))(w); again.Text() != "" {
						w.Errorf("it went on again: %s", again.Text())
					}
					w.received(v, messages)
				})
			})
		}
	}
}

func TestAfterSignIn_OnceAmongReaders(t *testing.T) {
	run(t, setup{chat: poppytest.ConversationOptions{WaitsAfterSignIn: true}}, func(w *fixture) {
		v := w.needingSignIn()
		agenttest.SignIn(w, w.s)
		var readers sync.WaitGroup
		for _, conv := range []*conversation.Conversation{w.elsewhere(v.ID()), w.elsewhere(v.ID()), w.elsewhere(v.ID()), w.elsewhere(v.ID())} {
			readers.Go(func() {
				if _, err := conv.Reply(w.Context()); err != nil {
					w.Error(err)
				}
			})
		}
		readers.Wait()
		w.received(v, 2)
		if left := agenttest.All(w, w.user.SignIns(w.Context())); len(left) != 0 {
			w.Errorf("sign-ins wait: %+v", left[0])
		}
	})
}

func TestAfterSignIn_DuringAwait(t *testing.T) {
	run(t, setup{chat: poppytest.ConversationOptions{WaitsAfterSignIn: true}}, func(w *fixture) {
		conv := w.elsewhere(w.needingSignIn().ID())
		time.AfterFunc(time.Minute, func() { agenttest.SignIn(w, w.s) })
		w.says(must(conv.Await(w.Context()))(w), "Order 1001 is open.")
	})
}

func TestAfterSignIn_EventsBringsTheNeed(t *testing.T) {
	run(t, setup{chat: poppytest.ConversationOptions{WaitsAfterSignIn: true}}, func(w *fixture) {
		v := w.needingSignIn()
		agenttest.SignIn(w, w.s)
		conv := w.elsewhere(v.ID())
		for event, err := range conv.Events(w.Context()) {
			w.ok(err)
			need, _ := event.(*conversation.Authorization)
			w.ok(conv.Authorize(w.Context(), need))
			break
		}
		w.received(v, 2)
	})
}

func TestAfterSignIn_NewMessageIsEnough(t *testing.T) {
	run(t, setup{chat: poppytest.ConversationOptions{WaitsAfterSignIn: true}}, func(w *fixture) {
		v := w.needingSignIn()
		agenttest.SignIn(w, w.s)
		w.says(must(w.elsewhere(v.ID()).Ask(w.Context(), conversation.FromUser("Done.")))(w), "Order 1001 is open.")
		w.received(v, 2)
	})
}

func TestInvitation_KeptUntilAnswered(t *testing.T) {
	run(t, setup{chat: poppytest.ConversationOptions{InsistsOnDirect: true}}, func(w *fixture) {
		conv, v, _ := w.ask("subscribe a@mail.example")
		stale, invitation := w.elsewhere(conv.ID()), w.elsewhere(conv.ID()).Saved().Invitation
		w.ok(w.elsewhere(conv.ID()).Decline(w.Context(), invitation))
		w.ok(stale.Decline(w.Context(), invitation))
		w.received(v, 2)
		must(conv.Reply(w.Context()))(w)
		if conv.Saved().Invitation != nil || w.elsewhere(conv.ID()).Saved().Invitation != nil {
			w.Error("a declined invitation is still open")
		}

		must(conv.Ask(w.Context(), conversation.FromUser("subscribe a@mail.example")))(w)
		later := w.elsewhere(conv.ID())
		direct := must(later.Accept(w.Context(), later.Saved().Invitation))(w)
		w.says(must(direct.Await(w.Context()))(w), "Say yes")
		_, err := direct.Ask(w.Context(), conversation.FromUser("Yes."))
		_ = as[*poppy.ApprovalRequiredError](w, err)
		if w.elsewhere(conv.ID()).Saved().Invitation != nil {
			w.Error("an accepted invitation is still open")
		}
	})
}

func TestReadAs_EachReaderGetsEveryMessageOnce(t *testing.T) {
	run(t, setup{}, func(w *fixture) {
		conv, v, _ := w.ask("kettle")
		read := func(reader string, missed, fresh int) {
			w.Helper()
			own := w.elsewhere(conv.ID())
			own.ReadAs(reader)
			if reply := must(own.Reply(w.Context()))(w); len(reply.Missed) != missed || len(reply.Messages) != fresh {
				w.Fatalf("%s missed %d and got %d, want %d and %d", reader, len(reply.Missed), len(reply.Messages), missed, fresh)
			}
		}
		read("model", 2, 0)
		v.Say("One.")
		read("terminal", 2, 1)
		v.Say("Two.")
		read("model", 1, 1)
		read("model", 0, 0)
		read("terminal", 1, 0)
		read("terminal", 0, 0)
	})
}
