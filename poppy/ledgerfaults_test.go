package poppy_test

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"pgregory.net/rapid"
)

// An auditor holds one User's ledger against what the Company really did. Their
// actions are subscriptions, which need no sign-in, so that Users are cheap.
type auditor struct {
	*agentInstance
	fatalf func(string, ...any)
}

func (c *agentInstance) address(action int) string {
	return fmt.Sprintf("%s@%d.example", c.alice.Name(), action)
}

func (c *agentInstance) subscribe(action int) error {
	return c.post("/subscriptions", fmt.Sprintf(`{"email":%q}`, c.address(action)))
}

// done counts the Company's actions that match.
func (a auditor) done(match func(poppytest.Performed) bool) int {
	return len(slices.DeleteFunc(a.company.Performed(), func(p poppytest.Performed) bool { return !match(p) }))
}

func (a auditor) doneFor(action int) int {
	address := a.address(action)
	return a.done(func(p poppytest.Performed) bool { return p.Terms["email"] == address })
}

func (a auditor) doneOn(id string) int {
	return a.done(func(p poppytest.Performed) bool { return p.Approval.Reference == id })
}

// report checks what a call said against how often its action was performed.
func (a auditor) report(err error, times int) {
	denied := errors.Is(err, operations.ErrNotPerformed)
	if times > 1 || err == nil && times == 0 || denied && (times > 0 || errors.Is(err, operations.ErrOutcomeUnknown)) {
		a.fatalf("performed %d times, and reported as: %v", times, err)
	}
}

// ledger checks every entry and cap, and returns the entries.
func (a auditor) ledger() []*poppy.Approval {
	entries, byAgent := agenttest.All(a.t, a.alice.Ledger(a.t.Context())), 0
	for _, e := range entries {
		times := a.doneOn(e.ID)
		if times > 1 || e.Outcome != operations.Unknown && (times == 1) != (e.Outcome == operations.Performed) {
			a.fatalf("performed %d times, and in the ledger as %s %s", times, e.Outcome, e.Reason)
		}
		if e.Approver == operations.ByAgent {
			byAgent += times
		}
	}
	for _, p := range agenttest.All(a.t, a.alice.Permissions(a.t.Context())) {
		if p.Count < byAgent || p.Count > p.MaxCount {
			a.fatalf("%d actions on a permission that counts %d of %d", byAgent, p.Count, p.MaxCount)
		}
	}
	return entries
}

// settleAll does what an application does after a restart, and leaves no doubt.
func (a auditor) settleAll() []*poppy.Approval {
	time.Sleep(6 * time.Second)
	for _, doubt := range agenttest.All(a.t, a.agent.InDoubt(a.t.Context())) {
		id := doubt.Approval.ID
		if err := a.settle(id); errors.Is(err, operations.ErrOutcomeUnknown) {
			found := []operations.Outcome{operations.NotPerformed, operations.Performed}[min(a.doneOn(id), 1)]
			a.must(a.alice.Resolve(a.t.Context(), id, found))
		}
	}
	entries := a.ledger()
	if slices.ContainsFunc(entries, func(e *poppy.Approval) bool { return e.Outcome == operations.Unknown }) {
		a.fatalf("an approval in doubt was not listed")
	}
	return entries
}

func TestNoOutcomeIsFalseWhicheverStoreCallFails(t *testing.T) {
	for _, story := range []struct {
		by    string
		fault poppytest.FaultKind
	}{
		{"callback", ""}, {"callback", poppytest.ChangeTerms}, {"stored", poppytest.LoseAnswer},
		{"permission", ""}, {"permission", poppytest.Decline}, {"permission", poppytest.ChangeTerms},
	} {
		t.Run(story.by+" "+string(story.fault), func(t *testing.T) {
			withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
				healthy := k.instance(t)
				// A failure that lasts to the end of the call is, to the others, a crash.
				for _, count := range []int{1, math.MaxInt} {
					for _, committed := range []bool{false, true} {
						for n := 1; ; n++ {
							user := fmt.Sprintf("call-%d-for-%d-committed-%v", n, count, committed)
							a := auditor{healthy.as(user, nil), func(format string, args ...any) { t.Fatalf(user+": "+format, args...) }}
							c := k.as(user, nil)
							switch story.by {
							case "callback":
								c = c.answering(poppy.Yes(""), nil)
							case "permission":
								c.permit(func(p *poppy.Permission) { p.MaxCount = 2 })
							}
							if story.fault != "" {
								k.Company.Inject(poppytest.Fault{Kind: story.fault, OnlyApproved: true})
							}

							struck := c.line.failAt(n, count, committed)
							err := c.subscribe(0)
							if terms, ok := errors.AsType[*poppy.ApprovalRequiredError](err); ok && story.by == "stored" {
								err = c.approve(terms.Approval.ID)
							}
							c.line.mend()
							k.Company.ClearFaults()
							time.Sleep(time.Second) // An outcome that the store refused is saved meanwhile.
							a.afterFailure(err)
							if v := k.Company.TakeViolations(); len(v) > 0 {
								a.fatalf("%v", v)
							}
							if !struck() {
								break
							}
						}
					}
				}
			})
		})
	}
}

func (a auditor) afterFailure(err error) {
	a.report(err, a.doneFor(0))
	a.ledger()
	entries := a.settleAll()
	a.report(errors.Join(errLineDown, err), a.doneFor(0)) // What was called not performed stays so.

	turnedDown := slices.ContainsFunc(entries, func(e *poppy.Approval) bool {
		return e.Approver == operations.ByAgent && e.Outcome == operations.NotPerformed
	})
	if _, asked := errors.AsType[*poppy.ApprovalRequiredError](a.subscribe(0)); turnedDown && !asked {
		a.fatalf("the User was not asked after the Company turned down the agent's approval")
	}
}

func TestApprovalsOnTwoInstancesStayTrueUnderRandomFaults(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "4", "rapid.checks": "60", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			_ = f.Value.Set(value)
			t.Cleanup(func() { _ = f.Value.Set(f.DefValue) })
		}
	}
	type step struct {
		Do, Instance, Target int
		Fault                poppytest.FaultKind
		Times, FailAt, Fails int
		Committed            bool
	}
	const ask, askAndAnswer, approve, approveOnBoth, deny, settle, wait = 0, 1, 2, 3, 4, 5, 6
	steps := rapid.SliceOfN(rapid.Custom(func(r *rapid.T) step {
		return step{
			Do: rapid.IntRange(ask, wait).Draw(r, "do"), Instance: rapid.IntRange(0, 1).Draw(r, "instance"), Target: rapid.IntRange(0, 5).Draw(r, "target"),
			Fault: rapid.SampledFrom([]poppytest.FaultKind{
				poppytest.LoseAnswer, poppytest.Delay, poppytest.HangUp, poppytest.ChangeTerms, poppytest.Decline, poppytest.Conflict,
				poppytest.Performing, poppytest.Unavailable, poppytest.EndSession, poppytest.Redirect,
			}).Draw(r, "fault"),
			Times:  rapid.SampledFrom([]int{1, poppytest.Always}).Draw(r, "times"),
			FailAt: 40 - rapid.IntRange(0, 39).Draw(r, "failAt"), Fails: rapid.SampledFrom([]int{0, 1, 3, 1000}).Draw(r, "fails"),
			Committed: rapid.Bool().Draw(r, "committed"),
		}
	}), 8, 24)

	rapid.Check(t, func(r *rapid.T) {
		plan := steps.Draw(r, "steps")
		var untrue []string
		withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
			instances := []*agentInstance{k.as("u", nil), k.instance(t).as("u", nil)}
			a := auditor{instances[0], func(format string, args ...any) { untrue = append(untrue, fmt.Sprintf(format, args...)) }}
			a.permit(func(p *poppy.Permission) { p.MaxCount = 2 })
			for _, s := range plan {
				c, entries := instances[s.Instance], a.ledger()
				if s.Do == askAndAnswer {
					c = c.answering(poppy.Yes(""), nil)
				}
				k.Company.Inject(poppytest.Fault{Kind: s.Fault, OnlyApproved: true, Times: s.Times})
				c.line.failAt(s.FailAt, s.Fails, s.Committed)
				var id string
				if len(entries) > 0 {
					id = entries[len(entries)-1-s.Target%len(entries)].ID
				}
				// An answer about one revision speaks for those after it too.
				times := func() (n int) {
					c.line.mend()
					for next := id; next != ""; {
						e, err := a.alice.Approval(t.Context(), next)
						a.must(err)
						n, next = n+a.doneOn(e.ID), e.Next
					}
					return n
				}
				switch {
				case s.Do <= askAndAnswer || id == "":
					action := s.Target % 3
					doubted := slices.ContainsFunc(entries, func(e *poppy.Approval) bool {
						return e.Outcome == operations.Unknown && strings.Contains(string(e.Terms), c.address(action))
					})
					before := a.doneFor(action)
					a.report(c.subscribe(action), a.doneFor(action)-before)
					if doubted && a.doneFor(action) > before {
						a.fatalf("an action in doubt was performed afresh")
					}
				case s.Do == approve:
					a.report(c.approve(id), times())
				case s.Do == approveOnBoth:
					var both sync.WaitGroup
					var errs [2]error
					for i, c := range instances {
						both.Go(func() { errs[i] = c.approve(id) })
					}
					both.Wait()
					for _, err := range errs {
						// One can have been put off a moment before the other succeeded.
						if failure, ok := errors.AsType[*poppy.NotPerformedError](err); !ok || failure.Approval.Outcome != operations.Pending {
							a.report(err, times())
						}
					}
				case s.Do == deny:
					if c.alice.Deny(t.Context(), id) == nil && times() > 0 {
						a.fatalf("a performed action was denied")
					}
				case s.Do == settle:
					a.report(c.settle(id), times())
				default:
					time.Sleep(time.Duration(s.Target) * 4 * time.Minute)
				}
				c.line.mend()
				k.Company.ClearFaults()
				time.Sleep(time.Second) // An outcome that the store refused is saved meanwhile.
			}
			a.settleAll()
			for _, v := range k.Company.TakeViolations() {
				a.fatalf("%v", v)
			}
		})
		if len(untrue) > 0 {
			r.Fatal(untrue)
		}
	})
}
