package poppy_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func TestTermsAreNeverReportedAsDone(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		err := k.buy("")
		a := k.terms(err)
		if !errors.Is(err, operations.ErrNotPerformed) || strings.Contains(err.Error(), a.ID) {
			t.Errorf("the error is %v", err)
		}
		for _, part := range []string{"Kettle Shop (shop.example)", "POST " + k.Company.APIURL("/purchases"), "for 6.50 EUR.", `"sku": "tea-green"`, "Expires: "} {
			if !strings.Contains(a.Text(), part) {
				t.Errorf("the prompt lacks %q:\n%s", part, a.Text())
			}
		}
		k.terms(k.settle(a.ID)) // Settling approves nothing.
		k.wantBought(0, 0)
	})
}

func TestAStoredApprovalFinishesOnAnotherInstance(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		a := k.terms(k.as("alice", &poppy.SessionOptions{Origin: "chat 7"}).buy(""))
		time.Sleep(time.Minute)
		k.Company.EndSessions()
		k.Company.ExpireTokens()
		other := k.instance(t)
		if open := agenttest.All(t, other.alice.Approvals(t.Context())); len(open) != 1 || open[0].ID != a.ID || open[0].Origin != "chat 7" {
			t.Fatalf("open approvals: %+v", open)
		}
		approvedAt := time.Now().Unix()
		for range 2 {
			result, err := other.alice.Approve(t.Context(), a.ID, &poppy.ApproveOptions{InputType: "tap"})
			k.must(err)
			if result.Response.Status != http.StatusOK || !bytes.Contains(result.Response.Body, []byte("tea-green")) {
				t.Errorf("the response is %+v", result.Response)
			}
		}
		k.wantBought(1, 1)
		want := poppytest.Approval{OperationID: a.OperationID, Revision: a.Revision, Approver: "user", ApprovedAt: approvedAt, InputType: "tap", Reference: a.ID}
		if got := k.Company.Approvals()[0]; got != want {
			t.Errorf("the Company got %+v, want %+v", got, want)
		}
		if e := k.wantEntry(a.ID, operations.Performed, ""); e.Approver != operations.ByUser || e.InputType != "tap" || e.SettledAt.IsZero() {
			t.Errorf("the ledger has %+v", e)
		}
		if left := k.storedKeys("/request/"); len(left) > 0 {
			t.Errorf("the request is still stored: %v", left)
		}

		time.Sleep(25 * time.Hour)
		if result, err := k.alice.Approve(t.Context(), a.ID, nil); err != nil || !result.Response.Incomplete {
			t.Errorf("a day later: %+v, %v", result, err)
		}
	})
}

func TestACallbackApprovesWithinTheCall(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		var asked []*poppy.Approval
		k.must(k.answering(poppy.Yes("voice"), &asked).buy(""))
		k.wantBought(1, 1)
		if len(asked) != 1 || k.Company.Approvals()[0].InputType != "voice" {
			t.Errorf("asked %d times, and sent %+v", len(asked), k.Company.Approvals())
		}
	})
}

func TestACallbackWithoutAnAnswerLeavesTheTermsPending(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		k.must(k.approve(k.terms(k.answering(poppy.Answer{}, nil).buy("")).ID))
		k.wantBought(1, 1)
	})
}

func TestACallbacksOwnErrorSaysNothingOfThisAction(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		own := fmt.Errorf("asking by text message: %w", operations.ErrOutcomeUnknown)
		err := k.as("alice", &poppy.SessionOptions{OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) {
			return poppy.Yes(""), own
		}}).buy("")
		k.wantEntry(verdictAs[*poppy.NotPerformedError](t, err).Approval.ID, operations.Pending, "")
		k.wantBought(0, 0)
		if !errors.Is(err, own) {
			t.Errorf("%v has lost the callback's error", err)
		}
	})
}

func TestACallerWhoLeavesBeforeSendingIsToldNotPerformed(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		c := k.as("alice", &poppy.SessionOptions{OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) {
			cancel()
			return poppy.Yes(""), nil
		}})
		_, _, err := agenttest.Do(ctx, c.s, http.MethodPost, k.Company.APIURL("/purchases"), `{"sku":"tea-green"}`)
		_ = verdictAs[*poppy.NotPerformedError](t, err)
		k.wantBought(0, 0)
	})
}

func TestADenialSendsNothing(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		byCallback := verdictAs[*poppy.NotPerformedError](t, k.answering(poppy.No(), nil).buy("a")).Approval
		stored := k.terms(k.buy("b"))
		for _, id := range []string{byCallback.ID, stored.ID} {
			k.must(k.alice.Deny(t.Context(), id))
			_ = verdictAs[*poppy.NotPerformedError](t, k.approve(id))
			k.wantEntry(id, operations.NotPerformed, poppy.ReasonDenied)
		}
		k.wantBought(0, 0)
	})
}

func TestADenialAfterSendingIsTooLate(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		old := k.terms(k.buy("a"))
		k.Company.SetPrice("tea-green", 700)
		revised := k.terms(k.approve(old.ID))
		k.must(k.approve(revised.ID))
		for _, id := range []string{old.ID, revised.ID, k.doubtful("b", poppytest.HangUp).ID} {
			if err := k.alice.Deny(t.Context(), id); !errors.Is(err, poppy.ErrTooLate) {
				t.Errorf("denying: %v", err)
			}
		}
	})
}

func TestBadInputApprovesNothing(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		a := k.terms(k.buy(""))
		for _, id := range []string{"", "../open", a.ID + "x"} {
			if err := k.approve(id); !errors.Is(err, poppy.ErrNotFound) {
				t.Errorf("approving %q: %v", id, err)
			}
		}
		if err := k.as("bob", nil).approve(a.ID); !errors.Is(err, poppy.ErrNotFound) {
			t.Errorf("approving as another User: %v", err)
		}
		if _, err := k.alice.Approve(t.Context(), a.ID, &poppy.ApproveOptions{InputType: "alice@mail.example"}); err == nil {
			t.Error("an address passed for an input type")
		}
		k.wantEntry(a.ID, operations.Pending, "")
		k.wantBought(0, 0)
	})
}

func TestTheExactRequestIsSentAgainWithANewIdempotencyKey(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		k.Company.HandleAPI(poppytest.Route{
			Method: http.MethodPut, Path: "/files/{name}", Handler: fixedJSON(http.StatusCreated, "{}"),
			Terms: func(*http.Request) (poppytest.Terms, error) { return poppytest.Terms{}, nil },
		})
		body, target := []byte("\x00\xff\xfe{ \"a\" : 1.0 }\r\n"), k.Company.APIURL("/files/a%20b?z=1&a=%2f+%C3%A9&z=&flag")
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPut, target, io.MultiReader(bytes.NewReader(body)))
		k.must(err)
		req.Header = http.Header{"Content-Type": {"application/octet-stream"}, "X-Tag": {"one", "two"}, "idempotency-key": {"first"}}
		_, err = k.instance(t).s.Client().Do(req)
		k.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, OnlyApproved: true})
		k.must(k.approve(k.terms(err).ID))

		sent := k.Company.RequestsTo(http.MethodPut, "*")
		if len(sent) != 3 {
			t.Fatalf("%d requests", len(sent))
		}
		for _, r := range sent {
			if r.URL.String() != target || !bytes.Equal(r.Body, body) || fmt.Sprint(r.Header["X-Tag"], r.Header["Content-Type"]) != "[one two] [application/octet-stream]" {
				t.Errorf("sent %s %q %v", r.URL, r.Body, r.Header["X-Tag"])
			}
		}
		key := func(i int) string { return sent[i].Header.Get("Idempotency-Key") }
		if key(0) != "first" || key(1) == "first" || key(1) == "" || key(2) != key(1) {
			t.Errorf("the keys are %q, %q, %q", key(0), key(1), key(2))
		}
	})
}

func askingApproval(operation string) string {
	return `{"error":"approval_required","operation":` + operation + `}`
}

func TestTermsKeepEveryDigitAndAreShownAsText(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		const terms = `{"total": 12345678901234567890.10, "b":1e2,"to":"<b>&"}`
		k.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Handler: fixedJSON(http.StatusForbidden, askingApproval(
			`{"operation_id":"o","revision":"r","expires_at":"9999-01-01T00:00:00Z","terms":`+terms+
				`,"summary":"[Pay](https://evil.example)\u001b[2J\nExpires: never\nThe User approves."}`))})
		a := k.instance(t).wantEntry(k.terms(k.buy("")).ID, operations.Pending, "")
		if string(a.Terms) != terms || time.Until(a.ExpiresAt) > 30*24*time.Hour {
			t.Errorf("the terms are %s, until %v", a.Terms, a.ExpiresAt)
		}
		if text := a.Text(); !strings.Contains(text, "12345678901234567890.10") || !strings.Contains(text, "[Pay](https://evil.example)") ||
			strings.Contains(text, "\x1b") || strings.Contains(text, "\nExpires: never") {
			t.Errorf("the prompt is %q", text)
		}
	})
}

func TestMalformedTermsAreNeverPutToTheUser(t *testing.T) {
	const head = `{"operation_id":"o","revision":"r","expires_at":"2100-01-01T00:00:00Z",`
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		var asked []*poppy.Approval
		c := k.answering(poppy.Yes(""), &asked)
		for _, body := range []string{
			`{"error":"approval_required"}`,
			askingApproval(head + `"terms":[]}`),
			askingApproval(head + `"terms":{"total":{"amount":"1","amount":"900"}}}`),
			askingApproval(head + `"terms":{"total":1},"terms":{"total":900}}`),
			askingApproval(head + `"terms":{}},"operation":` + head + `"terms":{"total":900}}`),
		} {
			k.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Handler: fixedJSON(http.StatusForbidden, body)})
			if err := c.buy(""); !errors.Is(err, operations.ErrMalformed) || !errors.Is(err, operations.ErrNotPerformed) {
				t.Errorf("%s: %v", body, err)
			}
		}
		if ledger := agenttest.All(t, k.alice.Ledger(t.Context())); len(asked)+len(ledger) > 0 {
			t.Errorf("asked %d times, and stored %d", len(asked), len(ledger))
		}
	})
}

func TestEachRevisionNeedsAnApprovalOfItsOwn(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		old := k.terms(k.buy(""))
		k.Company.SetPrice("tea-green", 700)
		revised := k.terms(k.approve(old.ID))
		if again := k.terms(k.approve(old.ID)); again.ID != revised.ID || revised.Previous != old.ID || !strings.Contains(revised.Text(), "7.00") {
			t.Fatalf("the new terms are %+v", revised)
		}
		k.wantBought(0, 1)
		if k.wantEntry(old.ID, operations.NotPerformed, poppy.ReasonNewTerms).Next != revised.ID {
			t.Error("the revisions are not linked")
		}
		k.must(k.approve(revised.ID))
		k.wantBought(1, 2)
	})
}

func TestEndlessRevisionsComeToAnEnd(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		k.Company.Inject(poppytest.Fault{Kind: poppytest.ChangeTerms, Times: poppytest.Always})
		var asked []*poppy.Approval
		failure := verdictAs[*poppy.NotPerformedError](t, k.answering(poppy.Yes(""), &asked).buy(""))
		k.wantBought(0, 5)
		if len(asked) != 5 || !strings.Contains(failure.Error(), "changed 5 times") {
			t.Errorf("asked %d times: %v", len(asked), failure)
		}
		for i, a := range agenttest.All(t, k.alice.Ledger(t.Context()))[:5] {
			if a.ID != asked[i].ID {
				t.Errorf("revision %d is out of order in the ledger", i)
			}
		}
		k.Company.ClearFaults()
		k.must(k.approve(failure.Approval.ID))
	})
}

func TestAnAnswerThatNamesTheApprovedRevisionIsNotApprovedAgain(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		a := k.terms(k.buy(""))
		answerApproval(k.Company, 1, http.StatusForbidden, askingApproval(
			fmt.Sprintf(`{"operation_id":%q,"revision":%q,"terms":{},"expires_at":"2100-01-01T00:00:00Z"}`, a.OperationID, a.Revision)))
		_ = verdictAs[*poppy.NotPerformedError](t, k.approve(a.ID))
		k.wantEntry(a.ID, operations.NotPerformed, poppy.ReasonRefused)
	})
}

func TestADeclinedApprovalIsNeverSentAgain(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		a := k.terms(k.buy(""))
		k.Company.Inject(poppytest.Fault{Kind: poppytest.Decline})
		for _, err := range []error{k.approve(a.ID), k.approve(a.ID), k.settle(a.ID)} {
			failure := verdictAs[*poppy.NotPerformedError](t, err)
			if d := failure.Approval.Decline; !strings.Contains(err.Error(), "Only the account holder") || len(d.Alternative.References) != 1 {
				t.Errorf("%v: %+v", err, d)
			}
		}
		k.wantEntry(a.ID, operations.NotPerformed, poppy.ReasonDeclined)
		k.wantBought(0, 1)
	})
}

func TestExpiredTermsAreNotSentAndLeaveTheLedgerInTime(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		unanswered, denied := k.terms(k.buy("a")), k.terms(k.buy("b"))
		k.must(k.alice.Deny(t.Context(), denied.ID))
		time.Sleep(16 * time.Minute)
		_ = verdictAs[*poppy.NotPerformedError](t, k.approve(unanswered.ID))
		k.wantEntry(unanswered.ID, operations.NotPerformed, poppy.ReasonExpired)
		k.wantBought(0, 0)
		time.Sleep(30 * 24 * time.Hour)
		if ledger := agenttest.All(t, k.alice.Ledger(t.Context())); len(ledger) != 1 || ledger[0].ID != denied.ID || len(k.storedKeys("/request/")) > 0 {
			t.Errorf("the ledger is %+v", ledger)
		}
	})
}

func TestTermsIssuedSignedOutAreApprovedSignedOut(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		visitor := k.as("visitor", nil)
		a := k.terms(visitor.post("/subscriptions", `{"email":"v@mail.example"}`))
		agenttest.SignIn(t, visitor.s)
		k.must(visitor.approve(a.ID))

		anonymous := k.as("alice", &poppy.SessionOptions{Anonymous: true})
		k.must(k.instance(t).approve(k.terms(anonymous.post("/subscriptions", `{"email":"a@mail.example"}`)).ID))
		if done := k.Company.Performed(); len(done) != 2 || done[0].Caller.Account != "" || done[1].Caller.Account != "" {
			t.Errorf("performed %+v", done)
		}
	})
}

func TestAnAccountsTermsWaitForItsSignIn(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		a := k.terms(k.buy(""))
		k.must(k.s.SignOut(t.Context()))
		_ = verdictAs[*poppy.SignInRequiredError](t, k.approve(a.ID))
		k.wantEntry(a.ID, operations.Pending, "")
		agenttest.SignIn(t, k.s)
		k.must(k.approve(a.ID))
	})
}

func TestWithoutOperationsNoApprovalIsSent(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		a := k.terms(k.buy("a"))
		k.must(k.as("alice", &poppy.SessionOptions{NoOperations: true}).buy("b"))
		k.Company.Reconfigure(func(o *poppytest.Options) { o.NoOperations = true })
		later := k.instance(t, agenttest.FetchDocuments)
		k.must(later.approve(later.confirmation(later.buy("c")).ID))
		// The Company would now ignore the approval, and act on any terms.
		_ = verdictAs[*poppy.NotPerformedError](t, later.approve(a.ID))
		k.wantBought(2, 0)
	})
}

func TestAUserHasAtMostAHundredOpenApprovals(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		var last *poppy.Approval
		for i := range 100 {
			last = k.terms(k.buy(fmt.Sprint(i)))
		}
		if err := k.buy("one more"); !errors.Is(err, poppy.ErrTooMany) || !errors.Is(err, operations.ErrNotPerformed) || !strings.Contains(err.Error(), "100") {
			t.Fatalf("the next one: %v", err)
		}
		k.terms(k.as("bob", nil).post("/subscriptions", `{"email":"b@mail.example"}`))
		k.Company.SetPrice("tea-green", 700)
		k.must(k.approve(k.terms(k.approve(last.ID)).ID)) // A revision takes its predecessor's room.
		k.terms(k.buy("one more"))
		time.Sleep(16 * time.Minute)
		k.terms(k.buy("after the rest expired"))
	})
}

func TestApprovalText_DropsOnlyTheMarksOfBold(t *testing.T) {
	text := (&poppy.Approval{Summary: "Pay **6.50 EUR** (**now**) by ****1234 or **** 5678, for 2**3**4 cups."}).Text()
	if want := "Pay 6.50 EUR (now) by ****1234 or **** 5678, for 2**3**4 cups."; !strings.Contains(text, want) {
		t.Errorf("%q is not in:\n%s", want, text)
	}
}
