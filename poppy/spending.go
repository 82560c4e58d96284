package poppy

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/wire/appcode"
)

// A Cap bounds what one User's approvals cost within any Period, at all Companies and on
// all channels together, whoever approves. The zero Cap is none. See [Config.SpendingCap].
//
// The cost is reserved before an approval is sent, kept while that is in doubt, and given
// back if it was not performed. An approval that does not fit ends with [ReasonOverCap].
// A refund makes no room.
//
// An approval that may cost money, but has no sure amount in Max's currency, ends with
// [ReasonCostUnknown]: a charge in another currency, terms that are [AmountUnclear], and a
// confirmation that names money or whose words suggest paying, ordering, booking or running
// code, unless the Company's own terms can follow it.
// Cancellations, returns, messages, carts, terms that name no money and other confirmations
// count as free. A Company without Operations can still charge for one of those.
type Cap struct {
	Max    Money
	Period time.Duration
	// Cost, if set, is asked first what an approval costs, in minor units of Max's currency.
	// It can convert a currency, or price what the application knows. If known is false, the
	// rules above decide.
	Cost func(context.Context, *Approval) (amount int64, known bool)
}

// Spending returns the User's cap, and how much of it is used, approvals in doubt included.
// Only what was approved under a cap counts.
func (u *User) Spending(ctx context.Context) (limit Cap, spent Money, err error) {
	if u.agent.spendingCap == nil {
		return Cap{}, Money{}, nil
	}
	limit, err = u.spendingCap(ctx)
	if err != nil || limit.Max.Currency == "" {
		return Cap{}, Money{}, err
	}
	ledger, err := u.ledger(ctx)
	if err != nil {
		return Cap{}, Money{}, err
	}
	amount, err := ledger.Spent(ctx, limit.stored())
	return limit, Money{Amount: amount, Currency: limit.Max.Currency}, err
}

func (u *User) spendingCap(ctx context.Context) (c Cap, err error) {
	err = appcode.Do(ctx, "Config.SpendingCap", func() (err error) {
		c, err = u.agent.spendingCap(ctx, u)
		none := c.Max == Money{} && c.Period == 0
		if err == nil && !none && (c.Max.Amount < 0 || len(c.Max.Currency) != 3 || c.Period <= 0) {
			return errors.New("a Cap needs a Max that is not negative, its ISO 4217 Currency, and a Period")
		}
		return err
	})
	c.Max.Currency = strings.ToUpper(c.Max.Currency)
	return c, err
}

func (c Cap) stored() approvals.Cap {
	return approvals.Cap{Max: c.Max.Amount, Currency: c.Max.Currency, Period: c.Period, Cost: c.cost}
}

func (c Cap) cost(ctx context.Context, e *approvals.Entry) (amount int64, known bool, err error) {
	if c.Cost != nil {
		err = appcode.Do(ctx, "Cap.Cost", func() error {
			amount, known = c.Cost(ctx, approval(e))
			return nil
		})
	}
	if known || err != nil {
		return amount, known, err
	}
	// A standing permission's check may have read what the terms cost.
	var checked int64
	if strings.EqualFold(e.Decision.Currency, c.Max.Currency) {
		checked = e.Decision.Amount
	}
	switch price, kind := approval(e).Amount(); {
	case kind == AmountRefund:
		return 0, true, nil
	case kind == AmountCharge && (price.Currency == c.Max.Currency || price.Amount == 0):
		return max(price.Amount, checked), true, nil
	case checked > 0:
		return checked, true, nil
	default:
		return 0, kind != AmountCharge && !e.MayPay(kind == AmountUnclear), nil
	}
}

// applyPolicy gives the ledger the application's veto and cap.
func (a *Agent) applyPolicy(config Config) {
	if veto := config.BeforeApprove; veto != nil {
		a.approvals.Veto = func(ctx context.Context, user string, e *approvals.Entry) error {
			return appcode.Do(ctx, "Config.BeforeApprove", func() error { return veto(ctx, a.User(user), approval(e)) })
		}
	}
	a.spendingCap = config.SpendingCap
	if a.spendingCap != nil {
		a.approvals.Cap = func(ctx context.Context, user string) (approvals.Cap, error) {
			c, err := a.User(user).spendingCap(ctx)
			return c.stored(), err
		}
	}
}
