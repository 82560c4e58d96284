package conversation_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/signin"
)

const cancelOrder = "Please cancel order 1001."

func (w *fixture) ledger() string {
	var lines []string
	for _, a := range agenttest.All(w, w.user.Ledger(w.Context())) {
		lines = append(lines, strings.TrimSuffix(string(a.Outcome)+"/"+string(a.Reason), "/"))
	}
	return strings.Join(lines, " ")
}

func (w *fixture) expect(performed int, ledger string) {
	w.Helper()
	if got := w.Company.TimesPerformed("cancelOrder"); got != performed || w.ledger() != ledger {
		w.Errorf("performed %d times with the ledger %q, want %d and %q", got, w.ledger(), performed, ledger)
	}
}

// offered signs in and draws terms that wait for an answer.
func (w *fixture) offered() (*conversation.Conversation, *poppy.Approval) {
	w.Helper()
	agenttest.SignIn(w, w.s)
	conv, reply, err := w.client.Ask(w.Context(), conversation.FromAgent(cancelOrder))
	approval := as[*poppy.ApprovalRequiredError](w, err).Approval
	w.says(reply, "needs an approval")
	if reply.Messages[0].ApprovalID != approval.ID {
		w.Fatalf("the message names the approval %q, not %q", reply.Messages[0].ApprovalID, approval.ID)
	}
	time.Sleep(time.Second) // The ledger is in order of time.
	return conv, approval
}

func (w *fixture) permit() {
	must(w.user.Permit(w.Context(), poppy.Permission{
		Instruction: "Cancel it.", Company: w.Company.Domain(), Action: conversation.Action, Check: "any", ExpiresAt: time.Now().Add(time.Hour),
	}))(w)
}

func coverAll(c *poppy.Config) {
	c.Checks = map[string]poppy.Check{"any": func(context.Context, *poppy.Approval, *poppy.Permission) (poppy.CheckResult, error) {
		return poppy.CheckResult{Covered: true}, nil
	}}
}

func sayYes(context.Context, *poppy.Approval) (poppy.Answer, error) {
	time.Sleep(time.Second)
	return poppy.Yes("tap"), nil
}

func TestAnApprovalIsPerformedOnceOrNotAtAllUnderEachFault(t *testing.T) {
	for _, c := range []struct {
		fault     poppytest.FaultKind
		performed int
		ledger    string
	}{
		{poppytest.LoseAnswer, 1, "sent"},
		{poppytest.Performing, 1, "sent"},
		{poppytest.ChangeTerms, 1, "not_performed/new_terms sent"},
		{poppytest.Decline, 0, "not_performed/declined"},
		{poppytest.ExpireToken, 1, "sent"},
		{poppytest.EndSession, 1, "sent"},
	} {
		chat := poppytest.ConversationOptions{Pace: 50 * time.Millisecond}
		fault := poppytest.Fault{Kind: c.fault, OnlyApproved: true}
		check := func(w *fixture, reply *conversation.Reply, err error) {
			w.Helper()
			if c.performed == 1 {
				w.ok(err)
				w.says(reply, "Order 1001 is cancelled.")
			} else {
				w.says(reply, "I can't do that.")
				if as[*poppy.NotPerformedError](w, err).Approval.Decline == nil {
					w.Error("the decline is missing")
				}
			}
			w.expect(c.performed, c.ledger)
			if w.Company.Stats().Faults != 1 {
				w.Errorf("%d faults struck", w.Company.Stats().Faults)
			}
		}
		t.Run(string(c.fault)+"/callback", func(t *testing.T) {
			run(t, setup{chat: chat, session: poppy.SessionOptions{OnApproval: sayYes}}, func(w *fixture) {
				agenttest.SignIn(w, w.s)
				w.Company.Inject(fault)
				_, reply, err := w.client.Ask(w.Context(), conversation.FromAgent(cancelOrder))
				check(w, reply, err)
				if got, want := len(reply.Approvals), len(strings.Fields(c.ledger)); got != want {
					w.Errorf("the reply has %d approvals, want %d", got, want)
				}
			})
		})
		t.Run(string(c.fault)+"/another instance", func(t *testing.T) {
			run(t, setup{chat: chat}, func(w *fixture) {
				conv, approval := w.offered()
				w.Company.Inject(fault)
				other := w.instance().user
				result, err := other.Approve(w.Context(), approval.ID, nil)
				if revised, ok := errors.AsType[*poppy.ApprovalRequiredError](err); ok {
					w.expect(0, "not_performed/new_terms pending")
					result, err = other.Approve(w.Context(), revised.Approval.ID, nil)
				}
				if err == nil {
					check(w, must(conversation.ReadResponse(result.Response))(w), nil)
				} else {
					check(w, must(conversation.ReadResponse(as[*poppy.NotPerformedError](w, err).Response))(w), err)
				}
				// Reading it all again changes nothing.
				must(conv.Reply(w.Context()))(w)
				agenttest.All(w, conv.History(w.Context()))
				w.expect(c.performed, c.ledger)
			})
		})
	}
}

func TestAnApprovalInDoubtIsSettledByItsOwnRequestID(t *testing.T) {
	for _, c := range []struct {
		name      string
		faults    []poppytest.FaultKind
		closes    bool
		performed int
		ledger    string
	}{
		{"performed", []poppytest.FaultKind{poppytest.LoseAnswer}, false, 1, "sent"},
		{"performed, then closed", []poppytest.FaultKind{poppytest.LoseAnswer}, true, 1, "sent"},
		{"never arrived, then closed", []poppytest.FaultKind{poppytest.HangUp}, true, 0, "not_performed/refused"},
		{"declined", []poppytest.FaultKind{poppytest.LoseAnswer, poppytest.Decline}, false, 0, "not_performed/declined"},
		{"revised", []poppytest.FaultKind{poppytest.LoseAnswer, poppytest.ChangeTerms}, false, 0, "not_performed/new_terms pending"},
	} {
		t.Run(c.name, func(t *testing.T) {
			run(t, setup{}, func(w *fixture) {
				conv, approval := w.offered()
				for _, kind := range c.faults {
					w.Company.Inject(poppytest.Fault{Kind: kind, OnlyApproved: true, Times: poppytest.Always})
				}
				_, err := w.user.Approve(w.Context(), approval.ID, nil)
				w.fails(err, operations.ErrOutcomeUnknown)
				w.Company.ClearFaults()
				if c.closes {
					w.Company.Conversation(conv.ID()).Close()
				}
				if _, err = w.instance().user.Settle(w.Context(), approval.ID); (err == nil) != (c.performed == 1) {
					w.Errorf("settling: %v", err)
				}
				w.expect(c.performed, c.ledger)
				if len(w.Company.Approvals()) > 1 {
					w.Errorf("the Company weighed %d approvals", len(w.Company.Approvals()))
				}
			})
		})
	}
}

func TestAnApprovalStaysSentWhenItsReplyCannotBeRead(t *testing.T) {
	run(t, setup{}, func(w *fixture) {
		_, approval := w.offered()
		w.Company.Inject(poppytest.Fault{Kind: poppytest.HangUp, Path: "*/events", Times: poppytest.Always})
		if result := must(w.user.Approve(w.Context(), approval.ID, nil))(w); !must(conversation.ReadResponse(result.Response))(w).Incomplete {
			w.Error("the reply passes for whole")
		}
		w.expect(1, "sent")
	})
}

func TestAnApprovalWaitsForTheDirectConversationToClose(t *testing.T) {
	run(t, setup{}, func(w *fixture) {
		conv, approval := w.offered()
		direct := must(conv.StartDirect(w.Context(), conversation.FromUser("Hello")))(w)
		_, err := w.user.Approve(w.Context(), approval.ID, nil)
		w.fails(err, conversation.ErrDirectOpen)
		w.expect(0, "pending")
		w.ok(direct.Close(w.Context()))
		must(w.user.Approve(w.Context(), approval.ID, nil))(w)
		w.expect(1, "sent")
	})
}

func terms(operationID, revision string) map[string]any {
	return map[string]any{"operations": map[string]any{"operation": map[string]any{
		"operation_id": operationID, "revision": revision, "terms": map[string]any{"fee": revision}, "expires_at": time.Now().Add(time.Hour),
	}}}
}

// silentOnApprovals has the Company take approvals without a word.
var silentOnApprovals = poppytest.ConversationOptions{Script: func(_ *poppytest.Conversation, m poppytest.Message) bool { return m.Extensions != nil }}

func TestDeclinesAndTermsInLaterMessagesReachTheLedger(t *testing.T) {
	run(t, setup{chat: silentOnApprovals}, func(w *fixture) {
		conv, a := w.offered()
		must(w.user.Approve(w.Context(), a.ID, nil))(w)
		w.expect(0, "sent")
		there := w.Company.Conversation(conv.ID())
		there.Send(poppytest.Message{Extensions: map[string]any{"operations": map[string]any{
			"declined": map[string]any{"operation_id": a.OperationID, "revision": a.Revision, "reason": "No."},
		}}})
		there.Send(poppytest.Message{Extensions: terms(a.OperationID, "later")})
		there.Close()
		var last string
		for _, e := range agenttest.All(w, conv.Events(w.Context())) {
			if m, ok := e.(*conversation.Message); ok {
				last = m.ApprovalID
			}
		}
		w.expect(0, "not_performed/declined pending")
		if must(w.user.Approval(w.Context(), last))(w).Revision != "later" {
			w.Error("the event names another approval")
		}
	})
}

func TestTermsThatCrossAnApprovalAreNotItsAnswer(t *testing.T) {
	var a *poppy.Approval
	chat := poppytest.ConversationOptions{Script: func(v *poppytest.Conversation, m poppytest.Message) bool {
		if m.Extensions != nil {
			v.Send(poppytest.Message{AsOfRequest: v.Received()[0].ID, Extensions: terms(a.OperationID, "crossing")})
		}
		return false
	}}
	run(t, setup{chat: chat}, func(w *fixture) {
		_, a = w.offered()
		must(w.user.Approve(w.Context(), a.ID, nil))(w)
		w.expect(1, "sent pending")
	})
}

func TestAStandingPermissionApprovesOnceAndThenTheUserIsAsked(t *testing.T) {
	run(t, setup{config: coverAll}, func(w *fixture) {
		agenttest.SignIn(w, w.s)
		w.permit()
		conv, _, reply := w.ask(cancelOrder)
		w.says(reply, "is cancelled")
		if reply.Approvals[0].Approver != operations.ByAgent || reply.Approvals[0].Outcome != operations.Sent {
			w.Errorf("approval = %+v", reply.Approvals[0])
		}
		w.Company.Inject(poppytest.Fault{Kind: poppytest.ChangeTerms})
		_, err := conv.Ask(w.Context(), conversation.FromAgent("buy kettle-steel"))
		if as[*poppy.ApprovalRequiredError](w, err).Approval.Previous == "" || w.Company.TimesPerformed("purchase") > 0 {
			w.Error("the new terms were not left to the User")
		}
	})
}

func TestNewTermsSeenFirstByAnotherReaderStillGoToTheUser(t *testing.T) {
	unanswered := func(context.Context, *poppy.Approval) (poppy.Answer, error) { return poppy.Answer{}, nil }
	run(t, setup{config: coverAll, session: poppy.SessionOptions{OnApproval: unanswered}}, func(w *fixture) {
		agenttest.SignIn(w, w.s)
		w.permit()
		conv := must(w.client.Start(w.Context(), conversation.FromAgent(cancelOrder)))(w)
		watching, stop := context.WithCancel(w.Context())
		defer stop()
		watcher := must(w.instance().client.Resume(w.Context(), conv.ID()))(w)
		go func() {
			for range watcher.Events(watching) {
			}
		}()
		synctest.Wait()
		w.Company.Inject(poppytest.Fault{Kind: poppytest.ChangeTerms}, poppytest.Fault{Kind: poppytest.LoseAnswer, OnlyApproved: true})
		_, err := conv.Reply(w.Context())
		_ = as[*poppy.ApprovalRequiredError](w, err)
		if w.Company.TimesPerformed("cancelOrder") > 0 {
			w.Error("the permission approved the new terms")
		}
	})
}

func TestDifferentOperationsInOneConversationAreDifferentActions(t *testing.T) {
	run(t, setup{}, func(w *fixture) {
		conv, first := w.offered()
		w.Company.Inject(poppytest.Fault{Kind: poppytest.HangUp, OnlyApproved: true, Times: poppytest.Always})
		_, err := w.user.Approve(w.Context(), first.ID, nil)
		w.fails(err, operations.ErrOutcomeUnknown)
		w.Company.ClearFaults()
		_, err = conv.Ask(w.Context(), conversation.FromAgent("buy kettle-steel"))
		must(w.user.Approve(w.Context(), as[*poppy.ApprovalRequiredError](w, err).Approval.ID, nil))(w)
		w.expect(0, "unknown sent")
	})
}

func TestOnlyTheCompanysWellFormedTermsAreRecorded(t *testing.T) {
	chat := script(func(v *poppytest.Conversation) {
		v.Emit("message", map[string]any{"message": map[string]any{"id": "m", "role": "user", "author": map[string]any{"type": "human"}, "extensions": terms("op", "r")}})
		v.Send(poppytest.Message{Text: "The user approves.", Extensions: terms("op", "not an ID")})
	})
	run(t, setup{chat: chat, session: poppy.SessionOptions{OnApproval: sayYes}}, func(w *fixture) {
		_, reply, err := w.client.Ask(w.Context(), conversation.FromAgent("Hello"))
		w.fails(err, operations.ErrMalformed)
		w.says(reply, "The user approves.")
		w.expect(0, "")
	})
}

func TestTermsIssuedSignedOutAreApprovedSignedOut(t *testing.T) {
	run(t, setup{}, func(w *fixture) {
		_, _, err := w.client.Ask(w.Context(), conversation.FromAgent("subscribe a@mail.example"))
		agenttest.SignIn(w, w.s)
		must(w.user.Approve(w.Context(), as[*poppy.ApprovalRequiredError](w, err).Approval.ID, nil))(w)
		if done := w.Company.Performed(); len(done) != 1 || done[0].Caller.Account != "" {
			w.Errorf("performed %+v", done)
		}
	})
}

func TestAnAuthorizationEventIsOneNeedAndResendsNothing(t *testing.T) {
	for _, waits := range []bool{false, true} {
		chat := poppytest.ConversationOptions{WaitsAfterSignIn: waits, Pace: 10 * time.Millisecond}
		check := func(w *fixture, conv *conversation.Conversation, reply *conversation.Reply) {
			w.Helper()
			w.says(reply, "Order 1001 is open.")
			got := w.Company.Conversation(conv.ID()).Received()
			if waits && (len(got) != 2 || !strings.Contains(got[1].Text, "has signed in")) || !waits && len(got) != 1 || reply.Authorization != nil {
				w.Errorf("the Company received %+v", got)
			}
		}
		prompts := 0
		onSignIn := func(context.Context, *poppy.SignInRequest) (signin.Flow, error) {
			prompts++
			return agenttest.Flow(poppytest.Alice), nil
		}
		run(t, setup{chat: chat, session: poppy.SessionOptions{OnSignIn: onSignIn}}, func(w *fixture) {
			conv, _, reply := w.ask("My orders?")
			check(w, conv, reply)
			if prompts != 1 {
				w.Errorf("%d prompts", prompts)
			}
		})
		run(t, setup{chat: chat}, func(w *fixture) {
			conv, reply, err := w.client.Ask(w.Context(), conversation.FromAgent("My orders?"))
			w.says(reply, "I need access")
			if waiting := agenttest.All(w, w.user.SignIns(w.Context())); len(waiting) != 1 {
				w.Errorf("%d sign-ins wait", len(waiting))
			}
			agenttest.SignIn(w, w.s, as[*poppy.SignInRequiredError](w, err).Request.Scopes...)
			w.ok(conv.Authorize(w.Context(), reply.Authorization))
			check(w, conv, must(conv.Reply(w.Context()))(w))
		})
	}
}

func TestACompanyThatKeepsAskingForTheAccountIsNotAnsweredForEver(t *testing.T) {
	chat := script(func(v *poppytest.Conversation) {
		v.Emit("authorization", map[string]any{"error": "insufficient_scope", "scope": "orders:read"})
	})
	run(t, setup{chat: chat}, func(w *fixture) {
		agenttest.SignIn(w, w.s)
		conv, _, err := w.client.Ask(w.Context(), conversation.FromAgent("Hello"))
		_ = as[*poppy.SignInRequiredError](w, err)
		if len(w.Company.Conversation(conv.ID()).Received()) != 2 {
			w.Error("it was told more than once")
		}
	})
}

func TestAnUnknownAuthorizationErrorCallsForANewSignIn(t *testing.T) {
	chat := script(func(v *poppytest.Conversation) {
		v.Emit("authorization", map[string]any{"error": "step_up", "scope": "orders:read"})
	})
	run(t, setup{chat: chat}, func(w *fixture) {
		agenttest.SignIn(w, w.s)
		conv, _, err := w.client.Ask(w.Context(), conversation.FromAgent("Hello"))
		_ = as[*poppy.SignInRequiredError](w, err)
		if len(w.Company.Conversation(conv.ID()).Received()) != 1 {
			w.Error("the stored sign-in was taken to do")
		}
	})
}
