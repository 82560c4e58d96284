package conversation_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func TestAResumedConversationHasOnlyTheNewMessages(t *testing.T) {
	run(t, setup{}, func(w *fixture) {
		stale, there, _ := w.ask("Hello")
		kept := must(json.Marshal(stale.Saved()))(w)
		for _, text := range []string{"1", "2"} {
			there.Say(text)
			if got := must(must(w.instance().client.Resume(w.Context(), stale.ID()))(w).Reply(w.Context()))(w).Text(); got != text {
				w.Errorf("got %q, want %q", got, text)
			}
		}
		// An instance that is behind does not take the stored place back.
		w.ok(stale.Close(w.Context()))
		w.hears(must(w.client.Resume(w.Context(), stale.ID()))(w))

		var saved conversation.Saved
		w.ok(json.Unmarshal(kept, &saved))
		w.hears(must(w.instance().client.Restore(saved))(w), "1", "2")
	})
}

func TestBreakingOutKeepsThePlaceAfterTheEventInHand(t *testing.T) {
	run(t, setup{}, func(w *fixture) {
		conv, there, _ := w.ask("Hello")
		there.Say("1")
		there.Say("2")
		there.Close()
		for range conv.Events(w.Context()) {
			break
		}
		w.hears(must(w.instance().client.Resume(w.Context(), conv.ID()))(w), "2")
	})
}

func TestThePlaceIsStoredWithinASecondButNotForEveryEvent(t *testing.T) {
	run(t, setup{}, func(w *fixture) {
		conv, there, _ := w.ask("Hello")
		for n := range 200 {
			there.Pause(10 * time.Millisecond)
			there.Say(fmt.Sprint(n))
		}
		there.Pause(3 * time.Second)
		there.Close()
		stored := func() conversation.Saved { return must(w.client.Resume(w.Context(), conv.ID()))(w).Saved() }
		places := map[string]bool{}
		must(heard(w.Context(), conv, func(event conversation.Event) {
			places[stored().Cursor] = true
			if _, closing := event.(*conversation.StateChange); closing && stored().Handled != 202 {
				w.Errorf("after a quiet spell, the store has %d events", stored().Handled)
			}
		}))(w)
		if len(places) > 7 {
			w.Errorf("%d writes for 200 events", len(places))
		}
	})
}

func TestOpenConversationsAreListedForAUserAndForASession(t *testing.T) {
	run(t, setup{}, func(w *fixture) {
		other := poppytest.Start(w, &poppytest.Options{Domain: "tea.example", Network: w.Company.Network()})
		start := func(user *poppy.User, co *poppytest.Company, opts *poppy.SessionOptions) *conversation.Conversation {
			time.Sleep(time.Second)
			return must(must(conversation.New(agenttest.Open(w, user, co, opts), nil))(w).Start(w.Context(), conversation.FromAgent("secret plans")))(w)
		}
		other.AddAgent(agenttest.ClientID, agenttest.New(w, w.Company).Handler())
		here := start(w.user, w.Company, nil)
		w.ok(start(w.user, w.Company, nil).Close(w.Context()))
		start(w.user, w.Company, &poppy.SessionOptions{Account: "work"})
		start(w.user, w.Company, &poppy.SessionOptions{Anonymous: true})
		start(w.user, other, nil)

		var got []string
		for _, s := range agenttest.All(w, conversation.List(w.Context(), w.instance().user)) {
			got = append(got, fmt.Sprint(s.Company, " ", s.Account, s.Anonymous))
		}
		if want := []string{"tea.example false", "shop.example true", "shop.example workfalse", "shop.example false"}; !slices.Equal(got, want) {
			w.Errorf("got %q, want %q", got, want)
		}
		if own := agenttest.All(w, w.client.List(w.Context())); len(own) != 1 || own[0].ID != here.ID() {
			w.Errorf("the Session lists %v", own)
		}
		if _, err := must(conversation.New(agenttest.Open(w, w.user, other, nil), nil))(w).Restore(here.Saved()); err == nil {
			w.Error("one Company's conversation was restored at another")
		}
		var export strings.Builder
		w.ok(w.user.Export(w.Context(), &export))
		if !strings.Contains(export.String(), here.ID()) || strings.Contains(export.String(), "secret plans") {
			w.Error(export.String())
		}
	})
}

func TestRecordsExpire(t *testing.T) {
	const day = 24 * time.Hour
	for _, c := range []struct {
		anonymous, closed bool
		kept              time.Duration
	}{{false, false, 30 * day}, {false, true, 7 * day}, {true, false, day}} {
		run(t, setup{session: poppy.SessionOptions{Anonymous: c.anonymous}}, func(w *fixture) {
			conv, _, _ := w.ask("Hello")
			if c.closed {
				w.ok(conv.Close(w.Context()))
			}
			time.Sleep(c.kept - time.Minute)
			must(w.client.Resume(w.Context(), conv.ID()))(w)
			time.Sleep(2 * time.Minute)
			_, err := w.client.Resume(w.Context(), conv.ID())
			w.fails(err, poppy.ErrNotFound)
		})
	}
}
