package ucp_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/ucp"
	"github.com/poppygo/poppy-go/session"
)

// onBothInFakeTime runs a test over each transport, with one store for all its Agents.
func onBothInFakeTime(t *testing.T, test func(*testing.T, setup)) {
	onBoth(t, func(t *testing.T, s setup) {
		synctest.Test(t, func(t *testing.T) {
			shared := store.NewMemory()
			s.config = func(c *poppy.Config) { c.Store = shared }
			test(t, s)
		})
	})
}

func TestCompletionWaitsForTheUserAndIsSentByAnyInstance(t *testing.T) {
	onBothInFakeTime(t, func(t *testing.T, s setup) {
		r := s.start(t)
		checkout := r.ready()
		approval := r.pending(checkout, cardToken)
		r.wantOrders(0)
		if !strings.HasPrefix(approval.Summary, checkout.Text()) || !strings.Contains(approval.Summary, "4242") || approval.Channel != "ucp" {
			t.Fatalf("the User is shown:\n%s", approval.Text())
		}

		other := s.agent(t, r.Company).User("alice")
		var wg sync.WaitGroup
		for _, user := range []*poppy.User{r.user, other, other} {
			wg.Go(func() {
				result, err := user.Approve(t.Context(), approval.ID, nil)
				if err != nil {
					t.Error(err)
				} else if placed, err := ucp.ReadResponse(result.Response); err != nil || placed.Order == nil {
					t.Errorf("got %+v, %v", placed, err)
				}
			})
		}
		wg.Wait()
		r.wantOrders(1)
		if len(r.made("complete_checkout")) != 1 {
			t.Error("the completion was sent twice")
		}
	})
}

func TestDeniedCompletionSendsNothing(t *testing.T) {
	r := setup{session: &poppy.SessionOptions{OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) { return poppy.No(), nil }}}.start(t)
	_, err := r.Complete(t.Context(), r.ready(), card(cardToken))
	wantError(t, err, operations.ErrNotPerformed, "the User said no")
	r.wantOrders(0)
}

func TestChangedCheckoutIsNotCompleted(t *testing.T) {
	onBoth(t, func(t *testing.T, s setup) {
		var r *fixture
		s.session = &poppy.SessionOptions{OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) {
			r.Company.SetPrice("kettle-copper", 12900)
			return poppy.Yes(""), nil
		}}
		r = s.start(t)
		checkout := r.ready()

		r.Company.SetPrice("kettle-copper", 9900)
		for _, price := range []int64{9900, 12900} { // before the User is asked, then while they are
			now, err := r.Complete(t.Context(), checkout, card(cardToken))
			wantError(t, err, operations.ErrNotPerformed, "has changed since it was shown")
			checkout = as[*ucp.CheckoutError](t, err).Checkout
			if checkout.LineItems[0].Item.Price != price || now.Text() != checkout.Text() {
				t.Fatalf("the error has:\n%s", checkout.Text())
			}
			r.wantOrders(0)
		}
		ok(r.Complete(t.Context(), checkout, card(cardToken)))(t)
		r.wantOrders(1)
	})
}

func TestWhatCountsAsAChange(t *testing.T) {
	for name, c := range map[string]struct {
		edit    func(map[string]any)
		changed bool
	}{
		"address":       {func(a map[string]any) { dig(a, "fulfillment", "methods", 0, "destinations", 0)["postal_code"] = "9999" }, true},
		"warning":       {func(a map[string]any) { dig(a, "messages", 0)["content"] = "Contains lead." }, true},
		"unknown terms": {func(a map[string]any) { a["example.subscription"] = "monthly" }, true},
		"continue_url":  {func(a map[string]any) { a["continue_url"] = "https://shop.example/other" }, false},
		"expiry":        {func(a map[string]any) { a["expires_at"] = "2099-01-01T00:00:00Z" }, false},
		"other option": {func(a map[string]any) {
			dig(a, "fulfillment", "methods", 0, "groups", 0, "options", 1)["title"] = "Fast"
		}, false},
	} {
		r := setup{}.start(t)
		approval := r.pending(r.ready(), cardToken)
		r.Company.Reconfigure(func(o *poppytest.Options) { o.UCP.EditAnswer = func(_ string, a map[string]any) { c.edit(a) } })
		if _, err := r.user.Approve(t.Context(), approval.ID, nil); errors.Is(err, operations.ErrNotPerformed) != c.changed || (r.orders() == 0) != c.changed {
			t.Errorf("%s: got %v and %d orders", name, err, r.orders())
		}
	}
}

func TestCheckoutThatWasStoredAsJSONCanBeCompleted(t *testing.T) {
	r := setup{session: saysYes()}.start(t)
	var stored ucp.Checkout
	if err := json.Unmarshal(ok(json.MarshalIndent(r.ready(), "", " "))(t), &stored); err != nil {
		t.Fatal(err)
	}
	ok(r.Complete(t.Context(), &stored, card(cardToken)))(t)
}

func TestTotalsThatDoNotAddUpAreLeftToTheUser(t *testing.T) {
	r := setup{session: saysYes(), ucp: poppytest.UCPOptions{EditAnswer: func(_ string, a map[string]any) { dig(a, "totals", 0)["amount"] = 1 }}}.start(t)
	_, err := r.Complete(t.Context(), r.ready(), card(cardToken))
	wantError(t, err, operations.ErrNotPerformed, "do not add up")
	r.wantOrders(0)
}

func TestBadInstrumentsAreRefusedBeforeTheUserIsAsked(t *testing.T) {
	r := setup{}.start(t)
	checkout := r.ready()
	for words, instruments := range map[string][]ucp.Instrument{
		"no instrument to pay with": nil,
		`takes "[kettle_pay]"`:      {{HandlerID: "other", Type: "card"}},
		"without a Type":            {{HandlerID: "kettle_pay", Type: "card", Credential: ucp.Credential{Token: session.NewSecret("t")}}},
		"is not a JSON object":      {{HandlerID: "kettle_pay", Type: "card", Credential: ucp.Credential{Type: "t", Members: session.NewSecret("4242")}}},
	} {
		_, err := r.Complete(t.Context(), checkout, instruments...)
		wantError(t, err, operations.ErrNotPerformed, words)
	}
}

func TestDeclinedPaymentIsTriedAgainUnderANewKey(t *testing.T) {
	onBoth(t, func(t *testing.T, s setup) {
		s.session = saysYes()
		r := s.start(t)
		checkout := r.ready()
		_, err := r.Complete(t.Context(), checkout, card("declined"))
		wantError(t, err, operations.ErrNotPerformed, "payment_failed")
		if as[*ucp.Error](t, err).Checkout == nil {
			t.Fatal("the error has no checkout")
		}
		ok(r.Complete(t.Context(), checkout, card(cardToken)))(t)
		if calls := r.made("complete_checkout"); len(calls) != 2 || calls[0].IdempotencyKey == calls[1].IdempotencyKey {
			t.Errorf("got %+v", calls)
		}
	})
}

func TestSecondProposalReplacesTheFirstWithItsCredential(t *testing.T) {
	r := setup{}.start(t)
	checkout := r.ready()
	first, second := r.pending(checkout, "declined"), r.pending(checkout, cardToken)
	_, err := r.user.Approve(t.Context(), first.ID, nil)
	wantError(t, err, operations.ErrNotPerformed, "the new terms")
	ok(r.user.Approve(t.Context(), second.ID, nil))(t)
	r.wantOrders(1)
}

func TestLostAnswerToACompletionIsSettledByReading(t *testing.T) {
	onBothInFakeTime(t, func(t *testing.T, s setup) {
		s.session = saysYes()
		r := s.start(t)
		checkout := r.ready()
		r.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, Skip: 2})
		if placed := ok(r.Complete(t.Context(), checkout, card(cardToken)))(t); placed.Order == nil || r.Company.Stats().Faults != 1 {
			t.Fatalf("got %+v", placed)
		}
		ok(r.Complete(t.Context(), checkout, card(cardToken)))(t)
		r.wantOrders(1)
		if len(r.made("complete_checkout")) != 1 {
			t.Error("the completion was sent again")
		}
	})
}

func TestLostCompletionIsResentIdenticallyAfterPolling(t *testing.T) {
	onBothInFakeTime(t, func(t *testing.T, s setup) {
		r := s.start(t)
		approval := r.pending(r.ready(), cardToken)
		before := len(r.Company.Requests())
		r.Company.Inject(poppytest.Fault{Kind: poppytest.HangUp, Skip: 1})
		ok(r.user.Approve(t.Context(), approval.ID, nil))(t)

		var keys []string
		for _, request := range r.Company.Requests()[before:] {
			keys = append(keys, request.Header.Get("Idempotency-Key"))
		}
		key := r.made("complete_checkout")[0].IdempotencyKey
		r.wantOrders(1)
		if strings.Join(keys, ",") != ","+key+",,,,"+key {
			t.Errorf("the requests had the keys %q", keys)
		}
	})
}

func TestLostAnswerNeverPlacesTwoOrdersAcrossARestart(t *testing.T) {
	for _, fault := range []poppytest.FaultKind{poppytest.LoseAnswer, poppytest.HangUp} {
		t.Run(string(fault), func(t *testing.T) {
			onBothInFakeTime(t, func(t *testing.T, s setup) {
				s.session = saysYes()
				r, ctx := s.start(t), t.Context()
				checkout := r.ready()
				r.Company.Inject(poppytest.Fault{Kind: fault, Skip: 2, Times: poppytest.Always})
				_, err := r.Complete(ctx, checkout, card(cardToken))
				doubt := as[*poppy.OutcomeUnknownError](t, err).Approval
				if err := r.agent.Close(ctx); err != nil {
					t.Fatal(err)
				}

				r.Company.ClearFaults()
				user := s.agent(t, r.Company).User("alice")
				// Asking afresh finds the order, or is held back by the doubt.
				_, err = ok(ucp.Connect(ctx, agenttest.Open(t, user, r.Company, saysYes()), nil))(t).Complete(ctx, checkout, card("tok_another_card"))
				if fault == poppytest.HangUp && !as[*poppy.OutcomeUnknownError](t, err).Earlier || fault == poppytest.LoseAnswer && err != nil {
					t.Fatalf("got %v", err)
				}
				if result := ok(user.Settle(ctx, doubt.ID))(t); result.Approval.Outcome != operations.Performed {
					t.Errorf("the ledger says %s", result.Approval.Outcome)
				}
				r.wantOrders(1)
				if len(r.made("complete_checkout")) != 1 {
					t.Error("the store got a second completion")
				}
			})
		})
	}
}

func TestCompletionUnderRandomFaultsIsReportedTruly(t *testing.T) {
	onBothInFakeTime(t, func(t *testing.T, s setup) {
		s.ucp.CompletionTime = time.Second
		r := s.start(t)
		for seed := range uint64(12) {
			approval := r.pending(r.ready(), cardToken)
			for _, kind := range []poppytest.FaultKind{poppytest.LoseAnswer, poppytest.HangUp, poppytest.Unavailable, poppytest.EndSession} {
				r.Company.Inject(poppytest.Fault{Kind: kind, Probability: 0.2, Seed: seed})
			}
			_, err := r.user.Approve(t.Context(), approval.ID, nil)
			if err == nil {
				r.wantOrders(int(seed) + 1)
			} else if errors.Is(err, operations.ErrNotPerformed) {
				r.wantOrders(int(seed))
			}
			r.Company.ClearFaults()
			ok(r.user.Approve(t.Context(), approval.ID, nil))(t)
			r.wantOrders(int(seed) + 1)
		}
	})
}

func TestCompletionInDoubtIsNotResentOnceTheCheckoutHasChanged(t *testing.T) {
	onBothInFakeTime(t, func(t *testing.T, s setup) {
		r, ctx := s.start(t), t.Context()
		checkout := r.ready()
		approval := r.pending(checkout, cardToken)
		r.Company.Inject(poppytest.Fault{Kind: poppytest.HangUp, Skip: 1, Times: poppytest.Always})
		_, err := r.user.Approve(ctx, approval.ID, nil)
		wantError(t, err, operations.ErrOutcomeUnknown, "")

		r.Company.ClearFaults()
		r.Company.SetPrice("kettle-copper", 12900)
		_, err = r.user.Settle(ctx, approval.ID)
		wantError(t, err, operations.ErrOutcomeUnknown, "cancel it, and settle again")
		ok(r.CancelCheckout(ctx, checkout.ID))(t)
		_, err = r.user.Settle(ctx, approval.ID)
		wantError(t, err, operations.ErrNotPerformed, "")
		r.wantOrders(0)
	})
}

func TestCompletionInProgressIsWatchedAndLeftAlone(t *testing.T) {
	onBothInFakeTime(t, func(t *testing.T, s setup) {
		s.session, s.ucp.CompletionTime = saysYes(), 10*time.Minute
		r, ctx, start := s.start(t), t.Context(), time.Now()
		checkout := r.ready()
		_, err := r.Complete(ctx, checkout, card(cardToken))
		doubt := as[*poppy.OutcomeUnknownError](t, err).Approval
		if waited := time.Since(start); as[*ucp.CheckoutError](t, err).Checkout.Status != ucp.StatusCompleteInProgress || waited < 45*time.Second || waited > 61*time.Second {
			t.Fatalf("got %v after %v", err, waited)
		}

		_, err = r.UpdateCheckout(ctx, checkout.ID, func(*ucp.CheckoutRequest) error { return nil })
		wantError(t, err, operations.ErrNotPerformed, "is being completed")
		_, err = r.Complete(ctx, checkout, card(cardToken))
		wantError(t, err, operations.ErrOutcomeUnknown, "is being completed")

		time.Sleep(10 * time.Minute)
		ok(r.user.Settle(ctx, doubt.ID))(t)
		r.wantOrders(1)
		if len(r.made("complete_checkout")) != 1 || len(r.made("update_checkout")) != 0 {
			t.Error("the checkout was not left alone")
		}
	})
}

func TestApprovalOfACheckoutThatIsBeingPaidElsewhereIsNotReportedAsUnpaid(t *testing.T) {
	onBothInFakeTime(t, func(t *testing.T, s setup) {
		r := s.start(t)
		approval := r.pending(r.ready(), cardToken)
		r.Company.Reconfigure(func(o *poppytest.Options) {
			o.UCP.EditAnswer = func(_ string, a map[string]any) { a["status"] = "complete_in_progress" }
		})
		_, err := r.user.Approve(t.Context(), approval.ID, nil)
		wantError(t, err, operations.ErrOutcomeUnknown, "is being completed")
		if len(r.made("complete_checkout")) > 0 {
			t.Error("a completion was sent")
		}
	})
}

func TestCredentialThatHoldsWordsOfTheCheckoutDoesNotChangeIt(t *testing.T) {
	r := setup{session: saysYes()}.start(t)
	checkout, instrument := r.ready(), card(cardToken)
	instrument.Credential.Members = session.NewSecret(fmt.Sprintf(`{"email":%q,"binding":{"checkout_id":%q},"cvc":%q}`,
		checkout.Buyer.Email, checkout.ID, checkout.Messages[0].Content[:3]))
	if placed := ok(r.Complete(t.Context(), checkout, instrument))(t); placed.ID != checkout.ID || placed.Buyer.Email != checkout.Buyer.Email {
		t.Errorf("got:\n%s", placed.Text())
	}
	r.wantOrders(1)
}

func TestPollingStopsAtTheCheckoutsExpiry(t *testing.T) {
	onBothInFakeTime(t, func(t *testing.T, s setup) {
		s.ucp.CompletionTime = time.Hour
		r := s.start(t)
		checkout := r.ready()
		approval := r.pending(checkout, cardToken)
		time.Sleep(time.Until(checkout.ExpiresAt) - 2*time.Second)
		_, err := r.user.Approve(t.Context(), approval.ID, nil)
		wantError(t, err, operations.ErrOutcomeUnknown, "is being completed")
		if late := time.Since(checkout.ExpiresAt); late > time.Second {
			t.Errorf("polling went on for %v", late)
		}
	})
}

func TestPaymentCredentialsReachOnlyTheStore(t *testing.T) {
	onBoth(t, func(t *testing.T, s setup) {
		const cryptogram = "AgAAAAAABk4DWZ4C28yUQAAAAAA"
		var seen bytes.Buffer
		s.config = func(c *poppy.Config) {
			c.Logger, c.RecentActivity = slog.New(slog.NewJSONHandler(&seen, &slog.HandlerOptions{Level: slog.LevelDebug})), 100
		}
		// The store repeats the credential, as it should not.
		s.ucp.EditAnswer = func(operation string, a map[string]any) {
			if operation == "complete_checkout" {
				a["payment"] = map[string]any{"instruments": []any{map[string]any{"credential": map[string]any{"token": cardToken}}}}
				a["messages"] = []any{map[string]any{"type": "info", "content": "Charged " + cardToken + " " + cryptogram[:20] + "…"}}
			}
		}
		r, ctx := s.start(t), t.Context()
		instrument := card(cardToken)
		instrument.Credential.Members = session.NewSecret(`{"cryptogram":"` + cryptogram + `","expiry_month":4}`)
		show := func(values ...any) {
			for _, v := range values {
				fmt.Fprintf(&seen, "%v %+v %#v %s\n", v, v, v, ok(json.Marshal(v))(t))
			}
			seen.Write(ok(json.Marshal(agenttest.All(t, r.user.Ledger(ctx))))(t))
			if err := r.user.Export(ctx, &seen); err != nil {
				t.Fatal(err)
			}
		}

		_, err := r.Complete(ctx, r.ready(), instrument)
		approval := as[*poppy.ApprovalRequiredError](t, err).Approval
		show(instrument, instrument.Credential, err, approval.Text())

		r.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Skip: 1, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"code":"invalid_request","content":"Bad token `+cardToken+`"}`, http.StatusBadRequest)
		})})
		_, err = r.user.Approve(ctx, approval.ID, nil)
		wantError(t, err, operations.ErrNotPerformed, "Bad token [redacted]")
		show(err)

		result := ok(r.user.Approve(ctx, approval.ID, nil))(t)
		show(string(result.Response.Body), ok(ucp.ReadResponse(result.Response))(t))
		sent := string(r.made("complete_checkout")[0].Request)
		for _, secret := range []string{cardToken, cryptogram[:20]} {
			if !strings.Contains(sent, secret) || strings.Contains(seen.String(), secret) {
				t.Errorf("%s was not sent, or was shown", secret)
			}
		}
	})
}
