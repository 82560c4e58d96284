package main

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/internal/testing/testpg"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

const (
	buyTea  = "Buy green tea"
	wasDone = "it was done"
)

func yesAndNo(f fixture) {
	f.say(buyTea)
	f.answer("no")
	f.hear("the user said no")
	f.say(buyTea)
	f.answer("yes")
	if p := f.hear(wasDone); p.Spent.Amount != 650 || len(f.as("bob").thread().Messages) > 0 {
		f.Errorf("%v was spent, or the thread is shared", p.Spent)
	}
	f.wantPurchases(1)
}

func TestPurchase_OnSQLite(t *testing.T) { inBubble(t, yesAndNo) }

func TestPurchase_OnPostgreSQL(t *testing.T) { yesAndNo(newFixture(t, testpg.Postgres(t), nil).work()) }

func TestPurchase_Unanswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "", func(o *poppytest.Options) { o.OperationLifetime = 20 * time.Second }).work()
		f.say(buyTea)
		f.signIn()
		f.hear("expired unanswered")
		f.wantPurchases(0)
	})
}

func TestPurchase_OverTheCap(t *testing.T) {
	inBubble(t, func(f fixture) {
		f.say("Buy two copper kettles")
		f.answer("yes")
		f.hear("spending")
		f.wantPurchases(0)
	})
}

func TestDoubt_SettledByTheWorker(t *testing.T) {
	inBubble(t, func(f fixture) {
		f.post("/demo/stall")
		f.say(buyTea)
		f.answer("yes")
		if p := f.thread(); len(p.Approvals) != 1 || timesTold(p, wasDone) > 0 {
			f.Errorf("there is no doubt: %+v", p.Messages)
		}
		f.hear(wasDone)
		f.wantPurchases(1)
	})
}

func TestDoubt_ResolvedByTheUser(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "", func(o *poppytest.Options) { o.NoOperations = true }).work()
		f.say("Cancel order 1001")
		f.signIn()
		f.await("a confirmation", func(p page) bool { return len(p.Approvals) > 0 })
		f.company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, Path: "*/cancel"})
		f.answer("yes")
		f.hear("not known whether")
		f.answer("performed")
		if n, p := f.company.TimesPerformed("cancelOrder"), f.thread(); n != 1 || len(p.Approvals) > 0 {
			t.Errorf("cancelled %d times, and %d cards are left", n, len(p.Approvals))
		}
	})
}

func TestWatch_PersonAndOrder(t *testing.T) {
	inBubble(t, func(f fixture) {
		f.say("Ask the shop for a person")
		if p := f.hear(personsReply); p.Messages[len(p.Messages)-2].News != "A person: "+personsReply {
			f.Errorf("the User is not shown the reply: %+v", p.Messages)
		}
		f.say("Show my orders")
		f.signIn()
		f.hear("1002")
		f.post("/threads/main/watch", "order", "1001")
		f.say("Cancel order 1001")
		f.answer("yes")
		f.hear("is watching has changed")
	})
}

func TestBlock_ForTheOperatorOnly(t *testing.T) {
	inBubble(t, func(f fixture) {
		if status, _ := f.send(http.MethodPost, "/operator/block", "company", shop); status != http.StatusForbidden {
			f.Errorf("a User got %d", status)
		}
		f.as(operator).post("/operator/block", "company", shop)
		before := f.company.Stats().Requests
		f.say(buyTea)
		f.await("a refusal", func(p page) bool { return len(p.Messages) == 4 })
		if n := f.company.Stats().Requests - before; n > 0 {
			f.Errorf("%d requests reached a closed Company", n)
		}
		f.as(operator).post("/operator/unblock", "company", shop)
		f.say(buyTea)
		f.signIn()
	})
}

func TestErase_LeavesNothing(t *testing.T) {
	inBubble(t, func(f fixture) {
		yesAndNo(f)
		f.say("Ask the shop for a person")
		f.hear("Someone will write")
		f.post("/erase")
		time.Sleep(time.Minute)
		stored := slices.ContainsFunc(agenttest.All(f, f.instances[0].agent.Users(f.Context())), func(u *poppy.User) bool { return u.Name() == "alice" })
		if threads := f.thread().Threads; stored || len(f.company.Grants())+len(threads) > 0 {
			f.Errorf("left are the threads %v, the grants %v, and records: %v", threads, f.company.Grants(), stored)
		}
	})
}

func TestThread_TakesEachMessageOnce(t *testing.T) {
	inBubble(t, func(f fixture) {
		for range 2 {
			f.post("/threads/main", "text", buyTea, "key", "one tap")
		}
		f.answer("yes")
		before := len(f.hear(wasDone).Messages)
		for _, e := range agenttest.All(f, f.instances[0].agent.Events(f.Context(), "")) {
			must(f.T, f.instances[1].onEvent(f.Context(), e))
		}
		if after := f.thread().Messages; before != 6 || len(after) != before {
			f.Errorf("there were %d messages, and then %+v", before, after)
		}
	})
}

func TestThread_CrashWhileTheModelReplies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "", nil)
		f.say(buyTea)
		threads, id := f.instances[0].threads, threadID{"alice", "main"}
		must(t, threads.receive(t.Context(), id, message{Key: "late", Role: fromTool, Waits: true}))
		_, err := threads.hold(t.Context(), id)
		must(t, err)
		time.Sleep(holdTime - 5*time.Second)
		f.work().answer("yes")
		f.hear(wasDone)
		f.wantPurchases(1)
	})
}

func TestThread_CrashBeforeACallsResultIsStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "", nil)
		f.say(buyTea)
		a, id := f.instances[0], threadID{"alice", "main"}
		must(t, a.step(t.Context(), id))
		_, err := a.threads.update(t.Context(), id, func(t *thread) bool {
			t.Messages, t.HeldUntil = t.Messages[:2], time.Now().Add(holdTime).Unix()
			return true
		})
		must(t, err)
		time.Sleep(holdTime - 5*time.Second)
		f.work().answer("yes")
		if p := f.hear(wasDone); timesTold(p, interrupted) != 1 || len(p.Approvals) > 0 {
			t.Errorf("got %+v", p.Messages)
		}
		f.wantPurchases(1)
	})
}

func TestLogIn_StaysOnTheSite(t *testing.T) {
	for next, want := range map[string]string{"/poppy/history": "/poppy/history", "//elsewhere.example": "/", `/\elsewhere.example`: "/", "https://elsewhere.example": "/"} {
		w := httptest.NewRecorder()
		logins{}.logIn(w, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/login?name=a&next="+url.QueryEscape(next), nil))
		if got := w.Header().Get("Location"); got != want {
			t.Errorf("%s leads to %s", next, got)
		}
	}
}

func TestPage_ShowsACompanysWordsAsText(t *testing.T) {
	var html strings.Builder
	const hostile = `<img src=x onerror=alert(1)>`
	must(t, pageTemplate.Execute(&html, page{User: "alice", Key: "ABCDEF", Messages: []message{{Role: fromTool, Text: hostile, News: hostile}, {Role: fromModel, Text: hostile}}}))
	if strings.Contains(html.String(), "<img") || strings.Count(html.String(), "&lt;img") != 3 {
		t.Errorf("got %s", &html)
	}
}
