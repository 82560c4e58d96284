package main

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/spf13/cobra"
)

// chargeCheck is the name under which permissions store [coversCharge].
const chargeCheck = "charge"

// coversCharge covers terms that come to one sure amount. The permission's cap does the rest.
func coversCharge(_ context.Context, p *poppy.Approval, _ *poppy.Permission) (poppy.CheckResult, error) {
	cost, kind := p.Amount()
	return poppy.CheckResult{Covered: kind == poppy.AmountCharge, Amount: cost.Amount, Currency: cost.Currency}, nil
}

// patternCharacter matches what has a meaning in a permission's Action.
var patternCharacter = regexp.MustCompile(`[*?\[\\]`)

func (a *app) permitCommand() *cobra.Command {
	var upTo string
	var times, days uint16
	cmd := &cobra.Command{
		Use:   "permit ID --up-to AMOUNT",
		Short: "Let an action be approved for you, up to an amount",
		Long: `permit takes an approval with a price, waiting or past, as its example. Later terms for
the same action at that Company are approved without asking, also for your assistant,
until they add up to AMOUNT. Terms with no clear price still wait. It needs a terminal.`,
		Example: "  poppy permit ID --up-to 50.00 --times 3 --days 7",
		Args:    takes("ID"), ValidArgsFunction: a.completeApprovals(isPending),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case upTo == "" || days == 0 || times == 0 && cmd.Flags().Changed("times"):
				return usagef("permit needs --up-to AMOUNT, and --times and --days above zero")
			case !a.console.Interactive():
				return fail(codeTerminalRequired, "only a person at a terminal can give a standing permission")
			}
			return a.withApproval(cmd.Context(), args, approvalChoice{}, func(user *poppy.User, p *poppy.Approval) error {
				cost, kind := p.Amount()
				if kind != poppy.AmountCharge {
					return usagef("those terms have no one clear price, so no amount could limit them")
				}
				limit, err := poppy.ParseMoney(strings.TrimSuffix(strings.ToUpper(upTo), cost.Currency) + " " + cost.Currency)
				if err != nil || limit.Amount == 0 {
					return usagef("--up-to takes an amount of %s such as %s, not %q", cost.Currency, cost.Decimal(), upTo)
				}
				return a.permit(cmd.Context(), user, poppy.Permission{
					Company: p.Company, Action: patternCharacter.ReplaceAllString(p.Action, `\$0`), Check: chargeCheck,
					MaxAmount: limit.Amount, Currency: limit.Currency, MaxCount: int(times), ExpiresAt: time.Now().AddDate(0, 0, int(days)),
				})
			})
		},
	}
	cmd.Flags().StringVar(&upTo, "up-to", "", "the most that all of them may cost together: an `AMOUNT` in the terms' currency")
	cmd.Flags().Uint16Var(&times, "times", 0, "approve at most `N` of them")
	cmd.Flags().Uint16Var(&days, "days", 30, "end after `N` days")
	return cmd
}

func (a *app) permit(ctx context.Context, user *poppy.User, p poppy.Permission) error {
	p.Instruction = fmt.Sprintf("Approve %s at %s without asking, %s.", p.Action, p.Company, limitsOf(&p))
	a.console.Notef("%s\n", p.Instruction)
	switch answer, err := a.console.Ask(ctx, "Allow that? [y/N]"); {
	case err != nil:
		return err
	case answer != console.Yes:
		return fail(codeConfirmationRequired, "nothing was allowed")
	}
	stored, err := user.Permit(ctx, p)
	if err != nil {
		return err
	}
	a.console.Printf("Allowed, for later calls. To end that: `%s`\n", a.suggest("revoke", stored.ID))
	a.console.Emit(object{"id": stored.ID})
	return nil
}

func limitsOf(p *poppy.Permission) string {
	var limits []string
	if p.MaxAmount > 0 {
		limits = append(limits, "up to "+poppy.Money{Amount: p.MaxAmount, Currency: p.Currency}.String()+" in all")
	}
	if p.MaxCount > 0 {
		limits = append(limits, "at most "+count(p.MaxCount, "time"))
	}
	if p.Always {
		return "always"
	}
	return strings.Join(append(limits, "until "+shortTime(p.ExpiresAt)), ", ")
}
