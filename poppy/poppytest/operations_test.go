package poppytest_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

const (
	kettle = `{"sku":"kettle-steel","note":"a gift"}`
	byUser = `approver="user"`
)

// propose signs in and returns the terms of a purchase.
func (c *client) propose() reply {
	c.t.Helper()
	c.signIn()
	return c.want(c.post("/purchases", kettle), 403, "approval_required")
}

func (c *client) buy(terms reply) reply { return c.approve("/purchases", kettle, terms, byUser) }

func (c *client) wantPurchases(n int) {
	c.t.Helper()
	equal(c.t, "purchases", c.co.TimesPerformed("purchase"), n)
	equal(c.t, "new orders", len(c.co.Orders("alice"))-2, n)
}

func TestApprovalIsPerformedOnceInAnySession(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(c *client) {
		terms := c.propose()
		c.sid = rand.Text()
		members := fmt.Sprintf(`approver="user", approved_at=%d, input_type="nod", reference="r1", future=?1`, time.Now().Unix())
		first := c.want(c.approve("/purchases", kettle, terms, members), 200, "")
		equal(c.t, "the replay", c.approve("/purchases", kettle, terms, members).text, first.text)
		c.wantPurchases(1)
		done := c.co.Performed()[0]
		equal(c.t, "the record", fmt.Sprint(done.Terms["note"], ",", done.Caller.Account, ",", done.Approval.InputType, ",", len(c.co.Approvals())), "a gift,alice,nod,2")

		time.Sleep(16 * time.Minute)
		c.refresh()
		again := c.want(c.buy(terms), 403, "approval_required")
		equal(c.t, "whether the forgotten ID is reused", again.get("operation", "operation_id") == terms.get("operation", "operation_id"), false)
		c.wantPurchases(1)
	})
}

func TestConcurrentApprovalsPerformOnce(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(c *client) {
		c.co.HandleAPI(poppytest.Route{
			Method: "POST", Path: "/slow", Name: "slow",
			Terms:   func(*http.Request) (poppytest.Terms, error) { return poppytest.Terms{}, nil },
			Handler: func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) },
		})
		terms, statuses := c.post("/slow", ""), make(chan int, 8)
		var all sync.WaitGroup
		for range cap(statuses) {
			twin := *c
			all.Go(func() { statuses <- twin.approve("/slow", "", terms, byUser).status })
		}
		all.Wait()
		close(statuses)
		counts := map[int]int{}
		for status := range statuses {
			counts[status]++
		}
		equal(c.t, "the statuses", fmt.Sprint(counts), "map[200:1 503:7]")
		equal(c.t, "times performed", c.co.TimesPerformed("slow"), 1)
	})
}

func TestChangedTermsNeedANewApproval(t *testing.T) {
	for total, change := range map[string]func(*poppytest.Company){
		"40.00": func(co *poppytest.Company) { co.Inject(poppytest.Fault{Kind: poppytest.ChangeTerms}) },
		"45.00": func(co *poppytest.Company) { co.SetPrice("kettle-steel", 4500) },
	} {
		inBubble(t, poppytest.Options{}, func(c *client) {
			terms := c.propose()
			change(c.co)
			next := c.want(c.buy(terms), 403, "approval_required")
			equal(c.t, "the operation", next.get("operation", "operation_id"), terms.get("operation", "operation_id"))
			c.want(c.buy(terms), 403, "approval_required")
			c.wantPurchases(0)
			equal(c.t, "the total", c.want(c.buy(next), 200, "").get("total", "amount"), total)
			c.want(c.buy(terms), 200, "")
			c.wantPurchases(1)
		})
	}
}

func TestOperationsWorkSignedOutAndOnlyWhenDeclared(t *testing.T) {
	const body = `{"email":"a@mail.example"}`
	inBubble(t, poppytest.Options{}, func(c *client) {
		c.want(c.approve("/subscriptions", body, c.post("/subscriptions", body), `approver="agent"`), 200, "")

		c.signIn()
		terms := c.post("/subscriptions", body)
		c.access = ""
		c.want(c.approve("/subscriptions", body, terms, byUser), 401, "")

		c.sid, c.extensions = rand.Text(), ""
		c.want(c.post("/subscriptions", body), 200, "")
		c.co.Reconfigure(func(o *poppytest.Options) { o.RequireOperations = true })
		equal(c.t, "the extension", c.want(c.post("/subscriptions", body), 403, "extension_required").get("extension"), "operations")
		equal(c.t, "times performed", c.co.TimesPerformed("subscribe"), 2)
	})
}

func TestFaultsOnAnApprovedRequest(t *testing.T) {
	for _, tc := range []struct {
		kind      poppytest.FaultKind
		status    int
		code      string
		performed int
		mend      func(*client)
	}{
		{kind: poppytest.LoseAnswer, performed: 1},
		{kind: poppytest.HangUp},
		{kind: poppytest.RateLimit, status: 429, code: "rate_limited"},
		{kind: poppytest.Unavailable, status: 503, code: "temporarily_unavailable"},
		{kind: poppytest.Performing, status: 503, code: "in_progress", performed: 1},
		{kind: poppytest.Redirect, status: 307},
		{kind: poppytest.Conflict, status: 409, code: "conflict"},
		{kind: poppytest.Delay, status: 200, performed: 1},
		{kind: poppytest.ClockSkew, status: 400, code: "invalid_session"},
		{kind: poppytest.EndSession, status: 400, code: "session_ended", mend: func(c *client) { c.sid = rand.Text() }},
		{kind: poppytest.ExpireToken, status: 401, code: "invalid_token", mend: func(c *client) { c.refresh() }},
	} {
		for _, http1 := range []bool{false, true} {
			t.Run(fmt.Sprint(tc.kind, " HTTP1=", http1), func(t *testing.T) {
				inBubble(t, poppytest.Options{HTTP1: http1}, func(c *client) {
					c.co.Inject(poppytest.Fault{Kind: tc.kind, OnlyApproved: true, Duration: 2 * time.Minute})
					terms := c.propose()
					c.want(c.buy(terms), tc.status, tc.code)
					c.wantPurchases(tc.performed)
					time.Sleep(2 * time.Minute)
					if tc.mend != nil {
						tc.mend(c)
					}
					c.want(c.buy(terms), 200, "")
					c.wantPurchases(1)
				})
			})
		}
	}
}

func TestPerformedOperationIsNeverReportedAsFailed(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(c *client) {
		terms := c.propose()
		c.co.Inject(poppytest.Fault{Kind: poppytest.Performing, Duration: 3 * time.Second})
		equal(c.t, "Retry-After", c.buy(terms).header.Get("Retry-After"), "3")
		c.co.Inject(poppytest.Fault{Kind: poppytest.Conflict}, poppytest.Fault{Kind: poppytest.Decline}, poppytest.Fault{Kind: poppytest.ChangeTerms})
		time.Sleep(time.Second)
		equal(c.t, "the next Retry-After", c.buy(terms).header.Get("Retry-After"), "2")
		time.Sleep(2 * time.Second)
		c.want(c.buy(terms), 200, "")
	})
}

func TestResendingAfterALostDeclineIsHonest(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(c *client) {
		terms := c.propose()
		c.co.Inject(poppytest.Fault{Kind: poppytest.Decline}, poppytest.Fault{Kind: poppytest.LoseAnswer})
		c.want(c.buy(terms), 0, "")
		equal(c.t, "the revision", c.want(c.buy(terms), 403, "approval_declined").get("revision"), terms.get("operation", "revision"))
		c.wantPurchases(0)
	})
}

func TestFaultsAreAimedAndSeeded(t *testing.T) {
	pattern := func(f poppytest.Fault, n int) (struck string) {
		inBubble(t, poppytest.Options{}, func(c *client) {
			f.Kind = poppytest.Unavailable
			c.co.Inject(f)
			for range n {
				for _, r := range []reply{c.fetch(c.co.DescriptionURL()), c.get("/products"), c.post("/cart/items", kettle)} {
					struck += map[int]string{200: ".", 503: "x"}[r.status]
				}
			}
		})
		return struck
	}
	equal(t, "the default", pattern(poppytest.Fault{}, 2), ".x....")
	equal(t, "everywhere", pattern(poppytest.Fault{Path: "*", Skip: 2, Times: 2}, 2), "..xx..")
	equal(t, "by method", pattern(poppytest.Fault{Method: "POST", Times: poppytest.Always}, 2), "..x..x")
	equal(t, "by path", pattern(poppytest.Fault{Path: "/v1/*.json"}, 1), "x..")
	equal(t, "by host", pattern(poppytest.Fault{Host: "shop.example"}, 1), "...")
	random := pattern(poppytest.Fault{Probability: 0.5, Seed: 1}, 10)
	equal(t, "the same seed", pattern(poppytest.Fault{Probability: 0.5, Seed: 1}, 10), random)
	equal(t, "whether another seed agrees", pattern(poppytest.Fault{Probability: 0.5, Seed: 2}, 10) == random, false)
}

func TestRequestsUnderWayDoNotIgnoreARateLimit(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(c *client) {
		c.co.Inject(poppytest.Fault{Kind: poppytest.RateLimit, Duration: time.Minute})
		var all sync.WaitGroup
		for i := range 8 {
			twin := *c
			all.Go(func() {
				time.Sleep(time.Duration(i) * 10 * time.Millisecond)
				twin.get("/products")
			})
		}
		all.Wait()
		time.Sleep(5 * time.Second)
		c.want(c.otherUser().get("/products"), 200, "")
		equal(c.t, "violations", len(c.co.Violations()), 0)
	})
}
