package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/gateway"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/spf13/cobra"
)

func (a *app) approvalsCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:     "approvals",
		Short:   "List the approvals that wait for you, or are in doubt",
		Example: "  poppy approvals\n  poppy approvals --all --json",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withUser(cmd.Context(), func(user *poppy.User) error {
				list := user.Approvals
				if all {
					list = user.Ledger
				}
				approvals, err := collect(list(cmd.Context()))
				if err := a.unlessDamaged(err); err != nil {
					return err
				}
				a.printApprovals(approvals)
				return nil
			})
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "list those that have ended too")
	return cmd
}

func (a *app) printApprovals(approvals []*poppy.Approval) {
	entries, rows := []object{}, []console.Row{}
	for _, p := range approvals {
		entries = append(entries, object{
			"id": p.ID, "domain": p.Company, "name": p.CompanyName, "channel": p.Channel, "action": p.Action, "origin": p.Origin,
			"outcome": p.Outcome, "reason": p.Reason, "created_at": p.CreatedAt.UTC(), "operation": operationOf(p),
		})
		rows = append(rows, console.Row{p.ID, p.Company, approvalStatus(p), console.Prose(whatOf(p))})
	}
	if len(rows) == 0 {
		a.console.Printf("Nothing waits for your approval.\n")
	} else {
		a.console.Table(rows, "ID", "COMPANY", "STATE", "WHAT")
	}
	if slices.ContainsFunc(approvals, isOpen) {
		a.console.Printf("\nTo see the terms and answer: `%s`\nTo say no: `%s`\nThe start of an ID is enough.\n", a.suggest("approve", "ID"), a.suggest("deny", "ID"))
	}
	a.console.Emit(object{"approvals": entries})
}

func isOpen(p *poppy.Approval) bool { return isPending(p) || isInDoubt(p) }

func approvalStatus(p *poppy.Approval) any {
	if p.Renewable {
		return "expired (approve renews it)"
	}
	switch p.Outcome {
	case operations.Unknown:
		return console.Yellow("in doubt")
	case operations.NotPerformed:
		return "not performed (" + strings.ReplaceAll(string(p.Reason), "_", " ") + ")"
	}
	return p.Outcome
}

func (a *app) approveCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "approve [ID]",
		Short: "See the terms of an action, and approve them",
		Long: `approve shows the terms and asks. The start of an ID is enough, and with none a
terminal offers those that wait. Off a terminal it needs --yes, which is refused for
an approval that came through "poppy mcp".

For most confirmations you can also answer "always", on a terminal only. "poppy
permissions" lists what that has allowed.

It is safe to repeat. An approval in doubt is sent again as it was, which the
Company performs at most once, and one already performed is reported as performed.
Expired terms are fetched again, and your yes covers them only if they are the same.`,
		Example: "  poppy approve\n  poppy approve ID --yes --json",
		Args:    takes("[ID]"), ValidArgsFunction: a.completeApprovals(isOpen),
		RunE: func(cmd *cobra.Command, args []string) error {
			choice := approvalChoice{fits: isOpen, asksAnyway: true}
			if yes {
				choice.fits = nil
			}
			return a.withApproval(cmd.Context(), args, choice, func(user *poppy.User, p *poppy.Approval) error {
				return a.approve(cmd.Context(), user, p, yes)
			})
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "approve without being asked")
	return cmd
}

func (a *app) approve(ctx context.Context, user *poppy.User, p *poppy.Approval, yes bool) error {
	open := isOpen(p) || p.Renewable
	var result *tools.Result
	switch {
	case p.Origin == gateway.Origin && (yes || open && !a.console.Interactive()):
		return a.terminalRequired("approve", p.ID)
	case !open:
		// Unlike Approve, Settle can only report: it never makes an approval.
		done, err := user.Settle(ctx, p.ID)
		result = tools.Outcome(ctx, user, done, err, nil)
	case yes:
		if !a.console.JSON {
			a.console.Notef("%s\n\n", console.Block(p.Text()))
		}
		result = a.send(ctx, user, p, &poppy.ApproveOptions{Renew: true})
	case a.console.Interactive():
		result = a.decide(ctx, user, p)
	default:
		return withTerms(fail(codeConfirmationRequired, "there is no terminal on which to ask: add --yes to approve these terms"), p)
	}
	if result.Err != nil {
		return a.printResult(ctx, result, nil, nil)
	}
	// A conversation has no signal of success (Operations §7).
	outcome, words := operations.Performed, "Performed."
	p = newest(context.WithoutCancel(ctx), user, p)
	if p.Outcome == operations.Sent {
		outcome, words = operations.Sent, "The approval was sent. The Company's reply tells what came of it."
	}
	a.console.Printf("%s\n", console.Green(words))
	return a.printResult(ctx, result, func() poppy.Channel { return p.Channel }, object{"id": p.ID, "outcome": outcome})
}

// newest returns the last revision of p that can be read, as it stands now.
func newest(ctx context.Context, user *poppy.User, p *poppy.Approval) *poppy.Approval {
	for id := p.ID; id != ""; id = p.Next {
		next, err := user.Approval(ctx, id)
		if err != nil {
			break
		}
		p = next
		if p.Outcome != operations.NotPerformed {
			break
		}
	}
	return p
}

// terminalRequired is for what came through the gateway. A model asked for that,
// so only a person at a terminal may answer.
func (a *app) terminalRequired(args ...string) *failure {
	return fail(codeTerminalRequired, "an assistant asked for this through the MCP gateway, so a person has to answer: run `%s` on a terminal", a.suggest(args...))
}

// decide puts terms to the person at the terminal, and each revision of them, and acts on the answer.
func (a *app) decide(ctx context.Context, user *poppy.User, p *poppy.Approval) *tools.Result {
	for {
		a.console.Notef("%s\n\n", console.Block(p.Text()))
		answer, err := a.askAbout(ctx, p)
		switch {
		case err != nil:
			return &tools.Result{Err: err}
		case answer != console.Yes && p.Outcome == operations.Unknown:
			return &tools.Result{Err: &poppy.OutcomeUnknownError{Approval: p}}
		case answer == console.NoAnswer:
			f := a.approvalRequired(p)
			f.shown = ""
			return &tools.Result{Err: f}
		case answer == console.No:
			if err := user.Deny(ctx, p.ID); err != nil {
				return &tools.Result{Err: err}
			}
			return &tools.Result{Err: fail(codeNotPerformed, "denied: nothing was sent to %s", p.Company).with(object{"approval": p.ID, "reason": poppy.ReasonDenied})}
		}
		result := a.sendSigningIn(ctx, user, p, &poppy.ApproveOptions{InputType: "typed", Always: answer == console.Always, Renew: true})
		revised, ok := errors.AsType[*poppy.ApprovalRequiredError](result.Err)
		if !ok {
			return result
		}
		a.console.DiscardTyped(ctx)
		why := "Nothing was done: the terms have changed."
		if revised.Approval.OperationID == "" {
			why = "Nothing was done: your sign-in has changed."
		}
		a.console.Notef("\n%s\n", console.Yellow(why))
		p = revised.Approval
	}
}

func (a *app) askAbout(ctx context.Context, p *poppy.Approval) (console.Answer, error) {
	if p.Renewable {
		a.console.Notef("These terms have expired. A yes gets fresh ones, and covers them only if they are the same.\n")
	}
	switch {
	case p.Outcome == operations.Unknown:
		return a.console.Ask(ctx, "You approved this, and its outcome is in doubt. Send the same approval again? [y/N]")
	case p.Always == "":
		return a.console.Ask(ctx, "Approve? [y]es, [n]o, or Enter to decide later:")
	}
	a.console.Notef("With \"always\" you are not asked again about %q at %s, whatever is sent with it. `%s` lists what you have allowed.\n",
		p.Always, p.Company, a.suggest("permissions"))
	return a.console.AskOrAlways(ctx, "Approve? [y]es, [n]o, [a]lways, or Enter to decide later:")
}

// sendSigningIn sends a typed yes. If that needs the account, it offers the
// sign-in, and sends the same yes again.
func (a *app) sendSigningIn(ctx context.Context, user *poppy.User, p *poppy.Approval, yes *poppy.ApproveOptions) *tools.Result {
	for signIns := 0; ; signIns++ {
		result := a.send(ctx, user, p, yes)
		need, ok := errors.AsType[*poppy.SignInRequiredError](result.Err)
		if !ok || result.Approval == nil || signIns == maxSignIns {
			return result
		}
		if p.OperationID == "" && a.console.Interactive() {
			a.console.Notef("%s\n", gateway.StepUpNotice)
			yes.AfterStepUp = true
		}
		s, err := user.Open(ctx, need.Request.Company, nil)
		if err == nil {
			err = a.offerSignIn(ctx, s, need)
		}
		if err != nil {
			return &tools.Result{Err: &poppy.NotPerformedError{Approval: result.Approval, Err: err}}
		}
	}
}

func (a *app) send(ctx context.Context, user *poppy.User, p *poppy.Approval, yes *poppy.ApproveOptions) *tools.Result {
	defer a.console.Spin("Sending the approval")()
	done, err := user.Approve(ctx, p.ID, yes)
	return tools.Outcome(context.WithoutCancel(ctx), user, done, err, nil)
}

func (a *app) denyCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "deny [ID]",
		Short:   "Say no to the terms of an action",
		Long:    "deny records your no. Nothing is sent to the Company. The start of an ID is enough,\nand with none a terminal offers those that wait.",
		Example: "  poppy deny\n  poppy deny ID",
		Args:    takes("[ID]"), ValidArgsFunction: a.completeApprovals(isPending),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withApproval(cmd.Context(), args, approvalChoice{fits: isPending}, func(user *poppy.User, p *poppy.Approval) error {
				if err := user.Deny(cmd.Context(), p.ID); err != nil {
					return err
				}
				a.console.Printf("Denied. %s has not performed it.\n", p.Company)
				a.console.Emit(object{"id": p.ID, "outcome": operations.NotPerformed})
				return nil
			})
		},
	}
}

func (a *app) resolveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "resolve ID performed|not_performed",
		Short: "Record what became of an approval in doubt",
		Long: `An action in doubt is not approved afresh. If "poppy approve" cannot settle it, find
out some other way, as by reading the order, and record that with resolve.`,
		Example: "  poppy resolve ID not_performed",
		Args:    takes("ID", "performed|not_performed"), ValidArgsFunction: a.completeApprovals(isInDoubt),
		RunE: func(cmd *cobra.Command, args []string) error {
			outcome := operations.Outcome(strings.ReplaceAll(args[1], "-", "_"))
			if outcome != operations.Performed && outcome != operations.NotPerformed {
				return usagef("the outcome is performed or not_performed, not %q", args[1])
			}
			return a.withApproval(cmd.Context(), args, approvalChoice{fits: isInDoubt}, func(user *poppy.User, p *poppy.Approval) error {
				if p.Origin == gateway.Origin && !a.console.Interactive() {
					return a.terminalRequired("resolve", p.ID, string(outcome))
				}
				if err := user.Resolve(cmd.Context(), p.ID, outcome); err != nil {
					return err
				}
				a.console.Printf("Recorded as %s.\n", strings.ReplaceAll(string(outcome), "_", " "))
				a.console.Emit(object{"id": p.ID, "outcome": outcome})
				return nil
			})
		},
	}
}

// operationOf returns the terms as they came on the wire (Operations §3).
func operationOf(p *poppy.Approval) operations.Operation {
	return operations.Operation{ID: p.OperationID, Revision: p.Revision, Summary: p.Summary, Terms: p.Terms, ExpiresAt: p.ExpiresAt.UTC()}
}

func withTerms(f *failure, p *poppy.Approval) *failure {
	f.shown = p.Text()
	return f.with(object{"approval": p.ID, "operation": operationOf(p)})
}

func (a *app) approvalRequired(p *poppy.Approval) *failure {
	why := p.Company + " needs your approval"
	switch {
	case p.OperationID == "":
		why = p.Company + " is not sent this until you confirm it"
	case p.Previous != "":
		why = p.Company + " has changed the terms"
	}
	return withTerms(fail(codeApprovalRequired, "%s, and has done nothing yet: run `%s`, or `%s`",
		why, a.suggest("approve", p.ID), a.suggest("deny", p.ID)), p)
}

func (a *app) inDoubt(e *poppy.OutcomeUnknownError) *failure {
	p := e.Approval
	what := "it is not known whether " + p.Company + " performed " + p.Action
	if e.Earlier {
		what = "held back, as " + what + " before"
	}
	if e.Err != nil {
		what += " (" + wording(e.Err) + ")"
	}
	next := "`" + a.suggest("approve", p.ID) + "` safely sends the same approval again"
	if p.OperationID == "" {
		next = "Check with the Company, and record what you find with `" + a.suggest("resolve", p.ID, string(operations.Performed)) +
			"` or `" + a.suggest("resolve", p.ID, string(operations.NotPerformed)) + "`"
	}
	return fail(codeOutcomeUnknown, "%s. %s", what, next).with(object{"approval": p.ID})
}

func (a *app) notPerformed(e *poppy.NotPerformedError) *failure {
	p := e.Approval
	f := fail(codeNotPerformed, "%s", wording(e)).with(object{"approval": p.ID, "reason": p.Reason})
	if p.Decline != nil {
		f.details["decline"] = p.Decline
	}
	if p.Outcome == operations.Pending && e.Err != nil {
		cause := a.describe(e.Err)
		f.err = fmt.Errorf("%s has not taken the approval, which still waits: %w", p.Company, cause)
		f.details["reason"] = cause.code
	}
	return f
}
