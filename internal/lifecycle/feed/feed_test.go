package feed

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/poppy/store"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// instance returns a Log of its own on s, and a User's folder there.
func instance(t *testing.T, s store.Store, user string) (*Log, vault.Path) {
	v, err := vault.New(s, vault.Options{Unsealed: true, Timeout: time.Minute})
	check(t, err)
	folder, err := v.Begin(t.Context(), user)
	check(t, err)
	return NewLog(v), folder
}

func TestPublish_WaitsForASlowHandler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, user := instance(t, store.NewMemory(), "alice")
		var events []Event
		for i := range maxEvents + 10 {
			events = append(events, Event{ID: fmt.Sprint(i), Company: fmt.Sprint(i % 3)})
		}
		_, err := log.Publish(t.Context(), user, events)
		check(t, err)
		time.Sleep(2 * shortestStay)
		ctx, cancel := context.WithCancel(t.Context())
		_, _ = Deliver(ctx, user, func(Event) error {
			cancel()
			return nil
		})
		if held, err := log.Publish(t.Context(), user, events[maxEvents:]); err != nil || len(held) != 9 {
			t.Errorf("%d were held after the handler took one: %v", len(held), err)
		}
	})
}

func TestPublish_Bounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, user := instance(t, store.NewMemory(), "alice")
		publish := func(company string, from, count int) (held int) {
			var events []Event
			for i := range count {
				events = append(events, Event{ID: fmt.Sprint(company, from+i), Company: company})
			}
			ids, err := log.Publish(t.Context(), user, events)
			check(t, err)
			return len(ids)
		}
		if flood, other, third := publish("a", 0, 600), publish("b", 0, 500), publish("c", 0, 1); flood != 100 || other != 0 || third != 1 {
			t.Fatalf("%d, %d and %d were held", flood, other, third)
		}
		events, err := Of(t.Context(), user, "")
		check(t, err)
		time.Sleep(shortestStay)
		_, _ = Deliver(t.Context(), user, func(Event) error { return errors.New("not now") })
		if publish("a", 500, 100) != 100 {
			t.Error("an event made way while its handler was failing")
		}
		time.Sleep(shortestStay)
		if publish("a", 500, 100) != 0 {
			t.Error("events are still held")
		}
		if _, err := Of(t.Context(), user, events[0].Cursor); !errors.Is(err, ErrCursorExpired) {
			t.Errorf("a cursor that has missed events: %v", err)
		}
		if kept, _ := Of(t.Context(), user, ""); len(kept) != maxEvents {
			t.Errorf("%d are kept", len(kept))
		}
	})
}
