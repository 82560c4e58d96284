package serve_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func TestFirstContact_MakesEachCallOnce(t *testing.T) {
	inService(t, nil, askFirst, func(f *fixture) {
		var made atomic.Int64
		f.Company.HandleAPI(poppytest.Route{Path: "/slow", Name: "slow", Handler: func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(5 * time.Second)
			fmt.Fprint(w, "answer number ", made.Add(1))
		}})
		alice, browser := f.assistant("alice", withRequests, nil), f.browser("alice")
		slow := alice.waits(alice.call("slow", "{}", "Do not make the call again"), "first_contact")
		for i := range 8 { // They are one question to the User, so none is too many.
			alice.waits(alice.use("poppy_search_tools", fmt.Sprintf(`{"domain":"shop.example","query":"cart %d"}`, i)), "first_contact")
		}
		subscribe := alice.waits(alice.call("subscribe", newsletter), "first_contact")
		if events, _ := alice.events("/events"); events[0].Kind != "question_waiting" || events[0].Origin != "thread" || !strings.HasPrefix(events[0].URL, origin+"/questions/qst_") || events[0].Ticket != "" {
			f.Errorf("got %+v", events)
		}
		waiting := browser.do(http.StatusOK, "/poppy/", "").text
		if strings.Count(waiting, "Allow shop.example?") != 1 || strings.Contains(waiting, "Nothing is waiting") {
			f.Errorf("got %s", waiting)
		}
		browser.answer(slow.url, "answer=yes")

		var all sync.WaitGroup
		var fresh atomic.Int64
		for range 6 {
			all.Go(func() {
				if !alice.outcome(slow, "answer number 1").replayed {
					fresh.Add(1)
				}
			})
		}
		all.Wait()
		if made.Load() != 1 || fresh.Load() != 1 {
			f.Errorf("made %d times, and %d results are no replay", made.Load(), fresh.Load())
		}
		approval := alice.waits(alice.resume(subscribe), "approval")
		if again := alice.outcome(subscribe); again.pending != approval.pending || !again.replayed {
			f.Errorf("got %+v", again)
		}
		browser.answer(approval.url, "answer=yes")
		alice.resume(approval, "it was done")
	})
}

func TestFirstContact_LostResultIsNotMadeAgain(t *testing.T) {
	inService(t, nil, askFirst, func(f *fixture) {
		var made atomic.Int64
		f.Company.HandleAPI(poppytest.Route{Path: "/once", Name: "once", Handler: func(http.ResponseWriter, *http.Request) {
			made.Add(1)
			f.storeDown.Store(true)
		}})
		alice := f.assistant("alice", withRequests, nil)
		contact := alice.call("once", "{}")
		f.browser("alice").answer(contact.url, "answer=yes")
		alice.outcome(contact)
		f.storeDown.Store(false)
		alice.outcome(contact, "may have been made")
		if made.Load() != 1 {
			f.Errorf("made %d times", made.Load())
		}
	})
}

func TestFirstContact_TakenBackBeforeTheOutcome(t *testing.T) {
	inService(t, nil, askFirst, func(f *fixture) {
		alice, browser := f.assistant("alice", withRequests, nil), f.browser("alice")
		contact := alice.call("getCart", "{}")
		browser.answer(contact.url, "answer=yes")
		browser.answer("/questions/", "disallow=shop.example")
		anew := alice.waits(alice.resume(contact), "first_contact")
		if sent := f.Company.Stats().Requests; sent != 0 {
			f.Errorf("%d requests to the Company", sent)
		}
		browser.answer(anew.url, "answer=yes")
		alice.resume(anew, `from="shop.example"`)
	})
}
