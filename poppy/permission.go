package poppy

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/appcode"
)

// A Permission is a User's standing instruction to approve some terms without
// asking, which the Company sees as an approval by the agent (Operations §5).
// Only the User's own words can be the ground for one.
//
// The User is still asked when the check cannot tell, when a cap is reached, for
// a confirmation, and for a day after the Company has revised or declined the
// action, the User has denied it, or [User.Resolve] has found it not performed.
//
// The answer [Always] makes the one kind of permission that covers confirmations.
type Permission struct {
	// ID is set by [User.Permit].
	ID string `json:"id"`
	// Instruction is what the User said, for them to recognise in the ledger.
	Instruction string `json:"instruction"`
	// User is the name of the User whose it is, for a [Check]. [User.Permit] ignores it.
	User string `json:"-"`
	// Company is the domain, as in [Approval.Company], or [AnyCompany]. Account is the label.
	Company string `json:"company"`
	Account string `json:"account,omitempty"`
	// Action is an [Approval.Action], or a pattern as for [path.Match], such as
	// "POST https://api.shop.example/v1/orders/*/cancel", or [AnyAction].
	Action string `json:"action"`
	// Check names one of [Config.Checks], and Params is JSON for it, if it wants any.
	Check  string          `json:"check"`
	Params json.RawMessage `json:"params,omitempty"`
	// ExpiresAt is required.
	ExpiresAt time.Time `json:"expires_at"`
	// MaxCount caps the approvals, and MaxAmount their sum in minor units of
	// Currency. Zero is no cap. The caps hold across instances.
	MaxCount  int    `json:"max_count,omitempty"`
	MaxAmount int64  `json:"max_amount,omitempty"`
	Currency  string `json:"currency,omitempty"`
	// Period, if set, makes those caps hold for any stretch of that length, in place of the whole life.
	Period time.Duration `json:"period,omitempty"`

	// Always marks one that the answer [Always] made. Its Action is the [Approval.Always]
	// that was answered. It has no Check, a zero ExpiresAt, and lasts until it is revoked.
	Always bool `json:"always,omitempty"`
	// Count and Amount are what has been used, approvals in doubt included. They,
	// Always and CreatedAt are ignored by [User.Permit].
	Count     int       `json:"count"`
	Amount    int64     `json:"amount"`
	CreatedAt time.Time `json:"created_at"`
}

const (
	// AnyCompany makes a [Permission] cover every Company, under one set of caps. It needs a cap.
	AnyCompany = approvals.AnyCompany
	// AnyAction makes a [Permission] cover every action on every channel. Its Check alone then decides.
	AnyAction = approvals.AnyAction
)

// A Check tests whether a permission covers an approval's terms. It should read
// Terms, never Summary, and refuse what it does not recognise. An error, like
// the zero CheckResult, has the User asked.
type Check func(context.Context, *Approval, *Permission) (CheckResult, error)

// A CheckResult is what a [Check] has found.
type CheckResult struct {
	// Covered means that the User's instruction allows these terms.
	Covered bool
	// Amount is what the terms cost, in minor units of Currency. Under a
	// MaxAmount, Currency has to be the permission's.
	Amount   int64
	Currency string
}

// Permit stores a standing permission, and returns it with its ID.
func (u *User) Permit(ctx context.Context, p Permission) (*Permission, error) {
	if err := u.agent.needStore("a standing permission"); err != nil {
		return nil, err
	}
	domain, err := discovery.ParseDomain(p.Company)
	if p.Company == AnyCompany {
		domain = AnyCompany
	} else if err != nil {
		return nil, err
	}
	if len(p.Params) > 0 && !json.Valid(p.Params) {
		return nil, errors.New("a permission's Params is not JSON")
	}
	// A permission can be the first thing that is kept about a User.
	folder, err := u.agent.vault.Begin(ctx, u.name)
	if err != nil {
		return nil, err
	}
	ledger, err := u.ledger(vault.Bind(ctx, folder))
	if err != nil {
		return nil, err
	}
	stored := &approvals.Permission{
		Instruction: p.Instruction, Domain: domain, Account: p.Account, Action: p.Action, Check: p.Check, Params: p.Params,
		ExpiresAt: p.ExpiresAt, MaxCount: p.MaxCount, MaxAmount: p.MaxAmount, Currency: p.Currency, Period: p.Period,
	}
	if err := ledger.Permit(ctx, stored); err != nil {
		return nil, err
	}
	return permission(stored), nil
}

// Permissions yields the User's standing permissions, oldest first.
func (u *User) Permissions(ctx context.Context) iter.Seq2[*Permission, error] {
	return fromLedger(ctx, u, (*approvals.Ledger).Permissions, permission)
}

// RevokePermission ends a standing permission. An approval that rests on it and
// has not been sent is not sent.
func (u *User) RevokePermission(ctx context.Context, id string) error {
	ledger, err := u.ledger(ctx)
	if err != nil {
		return err
	}
	return ledger.Revoke(ctx, id)
}

func permission(p *approvals.Permission) *Permission {
	return &Permission{
		ID: p.ID, Instruction: p.Instruction, Company: p.Domain, Account: p.Account, Action: p.Action, Check: p.Check, Params: p.Params,
		ExpiresAt: p.ExpiresAt, MaxCount: p.MaxCount, MaxAmount: p.MaxAmount, Currency: p.Currency,
		Always: p.Channel != "", Count: p.Count, Amount: p.Amount, CreatedAt: p.CreatedAt, Period: p.Period, User: p.User,
	}
}

func storedChecks(checks map[string]Check) map[string]approvals.Check {
	stored := map[string]approvals.Check{}
	for name, check := range checks {
		if check == nil {
			continue
		}
		stored[name] = func(ctx context.Context, e *approvals.Entry, p *approvals.Permission) (approvals.Coverage, error) {
			coverage, err := appcode.Call(ctx, "the Check "+name, func() (CheckResult, error) { return check(ctx, approval(e), permission(p)) })
			return approvals.Coverage(coverage), err
		}
	}
	return stored
}
