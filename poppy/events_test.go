package poppy_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/signin"
)

// told returns the kind, outcome and reason of each event about subject.
func told(events []*poppy.Event, subject string) string {
	var lines []string
	for _, e := range events {
		if e.Subject == subject {
			lines = append(lines, strings.Join(strings.Fields(fmt.Sprint(e.Kind, " ", e.Outcome, " ", e.Reason)), " "))
		}
	}
	return strings.Join(lines, ", ")
}

func (c *agentInstance) events() []*poppy.Event {
	c.t.Helper()
	return agenttest.All(c.t, c.alice.Events(c.t.Context(), ""))
}

func (c *agentInstance) wantTold(subject, want string) {
	c.t.Helper()
	for name, events := range map[string][]*poppy.Event{"the User's": c.events(), "the Agent's": agenttest.All(c.t, c.agent.Events(c.t.Context(), ""))} {
		if got := told(events, subject); got != want {
			c.t.Fatalf("%s feed has %q, want %q", name, got, want)
		}
	}
}

func firstError(events iter.Seq2[*poppy.Event, error]) error {
	for _, err := range events {
		if err != nil {
			return err
		}
	}
	return nil
}

func TestEvents_Approvals(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		reader := k.instance(t)
		_, _, err := agenttest.Do(poppy.WithOrigin(t.Context(), "thread 1"), k.s, http.MethodPost, k.Company.APIURL("/purchases"), `{"sku":"tea-green"}`)
		approved := k.terms(err)
		reader.wantTold(approved.ID, "approval_waiting pending")
		_, err = reader.alice.Result(t.Context(), approved.ID)
		k.terms(err)
		k.must(k.approve(approved.ID))
		reader.wantTold(approved.ID, "approval_waiting pending, approval_settled performed")
		events := reader.events()
		if e := events[len(events)-1]; e.Origin != "thread 1" || approved.Origin != e.Origin || e.User != "alice" || e.Company != "shop.example" {
			t.Errorf("got %+v", e)
		}
		if done, err := reader.alice.Result(t.Context(), approved.ID); err != nil || done.Response.Status != http.StatusOK {
			t.Errorf("reading the outcome: %v", err)
		}
		k.wantBought(1, 1)

		denied, expired := k.terms(k.subscribe(1)), k.terms(k.subscribe(2))
		k.must(k.alice.Deny(t.Context(), denied.ID))
		reader.wantTold(denied.ID, "approval_waiting pending, approval_settled not_performed denied")
		time.Sleep(time.Hour)
		reader.wantTold(expired.ID, "approval_waiting pending, approval_expired not_performed expired")

		k.permit(nil)
		k.must(k.buy("by permission"))
		ledger := agenttest.All(t, k.alice.Ledger(t.Context()))
		reader.wantTold(ledger[len(ledger)-1].ID, "approval_permitted, approval_settled performed")
	})
}

func TestEvents_SignIns(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		c := k.as("bob", &poppy.SessionOptions{Origin: "chat"})
		request := func(scopes ...string) string {
			r, err := c.s.RequestSignIn(t.Context(), signin.Request{Scopes: scopes})
			c.must(err)
			return r.ID
		}
		cancelled := request("orders:read")
		c.must(c.alice.CancelSignIn(t.Context(), cancelled))
		c.wantTold(cancelled, "sign_in_needed, sign_in_ended cancelled")
		expired := request("orders:read")
		time.Sleep(25 * time.Hour)
		c.wantTold(expired, "sign_in_needed, sign_in_ended expired")
		covered, finished := request("orders:read"), request("orders:read", "orders:write")
		c.must(c.alice.SignIn(t.Context(), finished, agenttest.Flow(poppytest.Alice)))
		c.wantTold(covered, "sign_in_needed, sign_in_ended done")
		c.wantTold(finished, "sign_in_needed, sign_in_ended done")
	})
}

func TestEvents_WhyASignInWasLost(t *testing.T) {
	for reason, lose := range map[poppy.Reason]func(*ledgerFixture){
		poppy.ReasonSignedOut: func(k *ledgerFixture) { k.must(k.s.SignOut(k.Context())) },
		poppy.ReasonRevoked:   func(k *ledgerFixture) { k.Company.Disconnect(poppytest.Alice.Name) },
		poppy.ReasonRefreshLost: func(k *ledgerFixture) {
			k.Company.ExpireTokens()
			k.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, Path: "*/token"})
		},
	} {
		t.Run(string(reason), func(t *testing.T) {
			withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
				defer k.Company.TakeViolations() // The lost refresh is sent again.
				lose(k)
				_, _, err := agenttest.Do(t.Context(), k.s, http.MethodGet, k.Company.APIURL("/orders"), "")
				required, ok := errors.AsType[*poppy.SignInRequiredError](err)
				if account, _ := k.s.Account(t.Context()); !ok || required.Reason != reason || !required.Disconnected || account.Ended != reason {
					t.Fatalf("got %v, and the account %+v", err, account)
				}
				k.wantTold("", "signed_in, sign_in_lost "+string(reason))
				k.wantTold(required.Request.ID, map[bool]string{true: "sign_in_needed"}[reason == poppy.ReasonRefreshLost])
			})
		})
	}
}

func TestEvents_Cursors(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		ctx := t.Context()
		k.terms(k.subscribe(1))
		k.terms(k.subscribe(2))
		all, own := agenttest.All(t, k.agent.Events(ctx, "")), k.events()
		for i := range own {
			if rest := agenttest.All(t, k.agent.Events(ctx, all[i].Cursor)); len(rest) != len(all)-i-1 {
				t.Errorf("%d of %d events follow number %d", len(rest), len(all), i)
			}
			if rest := agenttest.All(t, k.alice.Events(ctx, own[i].Cursor)); len(rest) != len(own)-i-1 {
				t.Errorf("%d of the User's %d events follow number %d", len(rest), len(own), i)
			}
		}
		for _, bad := range []string{"x", "a0.0", "a999.0", "a1.0 ", own[0].Cursor} {
			if err := firstError(k.agent.Events(ctx, bad)); !errors.Is(err, poppy.ErrNotFound) {
				t.Errorf("the cursor %q: %v", bad, err)
			}
		}

		// A hole that Forget leaves is no gap.
		bob := k.as("bob", nil)
		bob.terms(bob.subscribe(1))
		var export bytes.Buffer
		k.must(bob.alice.Export(ctx, &export))
		if !strings.Contains(export.String(), "approval_waiting") {
			t.Errorf("the export has no event: %s", &export)
		}
		k.must(bob.alice.Forget(ctx, nil))
		last := k.terms(k.subscribe(3))
		if rest := agenttest.All(t, k.agent.Events(ctx, all[len(all)-1].Cursor)); len(rest) != 1 || rest[0].Subject != last.ID {
			t.Errorf("after the hole: %v", rest)
		}

		time.Sleep(time.Hour)
		newest, ownNewest := agenttest.All(t, k.agent.Events(ctx, "")), k.events()
		time.Sleep(10 * 24 * time.Hour)
		for _, events := range []iter.Seq2[*poppy.Event, error]{k.agent.Events(ctx, all[0].Cursor), k.alice.Events(ctx, own[0].Cursor)} {
			if err := firstError(events); !errors.Is(err, poppy.ErrCursorExpired) {
				t.Errorf("a cursor that has missed events: %v", err)
			}
		}
		k.terms(k.subscribe(4))
		for _, events := range []iter.Seq2[*poppy.Event, error]{
			k.agent.Events(ctx, newest[len(newest)-1].Cursor), k.alice.Events(ctx, ownNewest[len(ownNewest)-1].Cursor),
		} {
			if rest := agenttest.All(t, events); len(rest) != 1 {
				t.Errorf("a cursor that has missed nothing gives %d events, want 1", len(rest))
			}
		}
	})
}

func TestEvents_SlowWriter(t *testing.T) {
	// Each store call in turn stalls for longer than any lease, in a writer and in a reader.
	for n, struck := 1, true; struck; n++ {
		withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
			slow, other := k.instance(t).as("slow", nil), k.as("other", nil)
			var calls int
			var mu sync.Mutex
			slow.line.set(func(_ string, _ bool, call func() error) error {
				mu.Lock()
				calls++
				stall := calls == n
				mu.Unlock()
				if stall {
					time.Sleep(4 * time.Second)
				}
				return call()
			})
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			var seen []*poppy.Event
			var both sync.WaitGroup
			both.Go(func() { seen = agenttest.All(t, k.agent.FollowEvents(ctx, "")) })
			both.Go(func() {
				time.Sleep(time.Second)
				other.terms(other.subscribe(1))
				other.events()
				other.must(other.alice.Forget(ctx, nil))
			})
			a := slow.terms(slow.subscribe(1))
			slow.events()
			both.Wait()
			if !strings.HasPrefix(told(seen, a.ID), "approval_waiting pending") {
				t.Fatalf("with call %d stalled, the follower saw %q", n, told(seen, a.ID))
			}
			struck = calls >= n
		})
	}
}

func TestEvents_NothingOutlastsItsUse(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		k.must(k.answering(poppy.Yes(""), nil).buy("unread"))
		k.terms(k.buy("unanswered"))
		time.Sleep(8 * 24 * time.Hour)
		if left := k.storedKeys("shared/mark"); len(left) > 0 {
			t.Errorf("an Agent that reads no events keeps %v", left)
		}
	})
	withStoreFixture(t, func(d storeFixture) {
		u := d.alice()
		d.fill(u)
		agenttest.All(d, u.Events(d.Context(), ""))
		d.propose(d.open(u), "unread")
		d.check(u.Forget(d.Context(), nil))
		if left := d.stored(""); len(left) != 1 || left[0].Key != "shared/feed-head" {
			d.Errorf("left in the store: %d records", len(left))
		}
	})
}

func TestEvents_NoneMissingWhicheverStoreCallFails(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		healthy := k.instance(t)
		for _, count := range []int{1, 1 << 30} {
			for _, committed := range []bool{false, true} {
				for n, struck := 1, true; struck; n++ {
					user := fmt.Sprint("user-", n, "-", count, "-", committed)
					c, auditor := k.as(user, nil).answering(poppy.Yes(""), nil), healthy.as(user, nil)
					didStrike := c.line.failAt(n, count, committed)
					_ = c.subscribe(0)
					synctest.Wait()
					_ = firstError(c.alice.Events(t.Context(), "")) // The reader fails too.
					c.line.mend()
					struck = didStrike()
					time.Sleep(6 * time.Second)
					events := auditor.events()
					for _, a := range agenttest.All(t, auditor.alice.Ledger(t.Context())) {
						want := "approval_waiting pending"
						if a.Outcome == operations.Performed {
							want += ", approval_settled performed"
						}
						if got := told(events, a.ID); got != want {
							t.Fatalf("%s: the feed has %q, want %q", user, got, want)
						}
					}
				}
			}
		}
		logged := map[string]bool{}
		time.Sleep(time.Hour)
		for _, e := range agenttest.All(t, healthy.agent.Events(t.Context(), "")) {
			logged[e.ID] = true
		}
		for _, u := range agenttest.All(t, healthy.agent.Users(t.Context())) {
			if slices.ContainsFunc(agenttest.All(t, u.Events(t.Context(), "")), func(e *poppy.Event) bool { return !logged[e.ID] }) {
				t.Errorf("an event of %s is not in the Agent's feed", u.Name())
			}
		}
	})
}

func TestApproval_WarmBudget(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		c := k.answering(poppy.Yes(""), nil)
		c.must(c.buy("warm-up"))
		synctest.Wait()
		var mu sync.Mutex
		var calls []string
		c.line.set(func(key string, _ bool, call func() error) error {
			time.Sleep(time.Millisecond)
			mu.Lock()
			defer mu.Unlock()
			calls = append(calls, key)
			return call()
		})
		k.Company.Inject(poppytest.Fault{Kind: poppytest.Delay, Duration: 50 * time.Millisecond, Times: poppytest.Always})
		began := time.Now()
		c.must(c.subscribe(1))
		mu.Lock()
		if took := time.Since(began); took < 100*time.Millisecond || took > 116*time.Millisecond || len(calls) > 16 {
			t.Errorf("it took %v and %d store calls, want 100 to 116 ms and at most 16:\n%s", took, len(calls), strings.Join(calls, "\n"))
		}
		t.Log(time.Since(began), len(calls))
		mu.Unlock()
		c.must(c.agent.Close(t.Context()))
		if left := slices.Concat(k.storedKeys("/request/"), k.storedKeys("/doubt/")); len(left) > 0 {
			t.Errorf("Close did not wait for %v to be cleared up", left)
		}
	})
}
