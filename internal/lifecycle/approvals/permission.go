package approvals

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/session"
)

// A Permission is a User's instruction to approve without asking (Operations §5).
// It is stored.
type Permission struct {
	ID          string    `json:"id"`
	Instruction string    `json:"instruction"`
	Domain      string    `json:"domain"`
	Account     string    `json:"account,omitempty"`
	Action      string    `json:"action"`
	Check       string    `json:"check"`
	Params      []byte    `json:"params,omitempty"`
	CreatedAt   time.Time `json:"created_at"`
	ExpiresAt   time.Time `json:"expires_at"`
	MaxCount    int       `json:"max_count,omitempty"`
	MaxAmount   int64     `json:"max_amount,omitempty"`
	Currency    string    `json:"currency,omitempty"`
	// Channel is set for the answer "always", whose Action is an [Entry.Kind]. It
	// has no check, expiry or cap.
	Channel string `json:"channel,omitempty"`
	// Count and Amount include what is reserved for approvals still in doubt.
	Count  int   `json:"count"`
	Amount int64 `json:"amount"`
	// With a Period, Count and Amount are those of the Uses within it.
	Period time.Duration `json:"period,omitempty"`
	Uses   []use         `json:"uses,omitempty"`

	// User is set when it is read.
	User string `json:"-"`
}

// What a permission names to cover every Company, or every action on every channel.
const (
	AnyCompany = "*"
	AnyAction  = "**"
)

type use struct {
	At     time.Time `json:"at"`
	Amount int64     `json:"amount,omitempty"`
}

// recount applies the Period, if there is one.
func (p *Permission) recount() {
	if p.Period == 0 {
		return
	}
	p.Uses = slices.DeleteFunc(p.Uses, func(u use) bool { return time.Since(u.At) >= p.Period })
	p.Count, p.Amount = len(p.Uses), 0
	for _, u := range p.Uses {
		p.Amount += u.Amount
	}
}

// A Check tests an entry's terms against a permission.
type Check func(context.Context, *Entry, *Permission) (Coverage, error)

// Coverage is a [Check]'s answer.
type Coverage struct {
	Covered  bool
	Amount   int64
	Currency string
}

// errAskUser stops an approval whose standing permission no longer applies.
var errAskUser = errors.New("the standing permission no longer applies")

func (l *Ledger) permissionPath(id string) vault.Path { return l.folder.Kind("permission").Named(id) }

// Permit stores p, and gives it its ID.
func (l *Ledger) Permit(ctx context.Context, p *Permission) error {
	_, patternErr := path.Match(p.Action, "")
	switch {
	case strings.TrimSpace(p.Instruction) == "":
		return errors.New("a permission needs the Instruction that the User gave")
	case p.Action == "" || patternErr != nil:
		return fmt.Errorf("a permission's Action %s is not an action's name or a pattern for one", plaintext.Quote(p.Action))
	case l.Checks[p.Check] == nil:
		return fmt.Errorf("a permission's Check %s is not in Config.Checks", plaintext.Quote(p.Check))
	case !p.ExpiresAt.After(time.Now()):
		return errors.New("a permission needs an ExpiresAt in the future")
	case p.MaxCount < 0 || p.MaxAmount < 0 || p.Period < 0:
		return errors.New("a permission's caps and Period cannot be negative")
	case p.MaxCount == 0 && p.MaxAmount == 0 && (p.Period > 0 || p.Domain == AnyCompany):
		return errors.New("a permission with a Period, or for any Company, needs a MaxCount or a MaxAmount")
	case p.MaxAmount > 0 && p.Currency == "":
		return errors.New("a permission with a MaxAmount needs a Currency")
	}
	p.ID, p.CreatedAt, p.Count, p.Amount = "prm_"+session.NewID(), l.nextMoment(), 0, 0
	p.User = l.user
	if err := l.enlist(ctx, p); err != nil {
		return err
	}
	return vault.Put(ctx, l.permissionPath(p.ID), p, p.ExpiresAt)
}

// Permissions returns those that have not expired, oldest first. Its errors are
// as for [Ledger.scan].
func (l *Ledger) Permissions(ctx context.Context) ([]*Permission, error) {
	permissions, err := vault.Collect(vault.List[Permission](ctx, l.folder.Kind("permission")))
	return l.presented(permissions), err
}

// presented brings permissions up to date, and puts the oldest first.
func (l *Ledger) presented(permissions []*Permission) []*Permission {
	for _, p := range permissions {
		p.User = l.user
		p.recount()
	}
	slices.SortFunc(permissions, func(a, b *Permission) int {
		return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
	})
	return permissions
}

// Revoke deletes a permission.
func (l *Ledger) Revoke(ctx context.Context, id string) error {
	var revoked *Permission
	_, err := vault.Update(ctx, l.permissionPath(id), func(p *Permission) (*Permission, time.Time, error) {
		if p == nil {
			return nil, time.Time{}, vault.NotFound("permission", id)
		}
		revoked = p
		return nil, time.Time{}, nil
	})
	if err == nil {
		// A directory may list what is gone.
		_ = l.updateDirectory(ctx, revoked.Domain, func(d *directory) { delete(d.Expiries, id) })
	}
	return err
}

// decideByPermission returns the decision of a permission that covers e, with its share
// of the caps reserved. On any failure it returns nil, so the User is asked.
func (l *Ledger) decideByPermission(ctx context.Context, e *Entry) *Decision {
	if e.AskUser {
		return nil
	}
	permissions, err := l.permissionsAt(ctx, e.Session.Domain)
	for _, p := range permissions {
		decision, tryErr := l.try(ctx, e, p)
		err = errors.Join(err, tryErr)
		if decision != nil {
			return decision
		}
	}
	if err != nil {
		l.Logger.WarnContext(ctx, "standing permissions could not tell; asking the User", "company", e.Session.Domain, "error", err)
	}
	return nil
}

// names reports whether p is about e's action, whatever its terms.
func (p *Permission) names(e *Entry) bool {
	switch {
	case p.Domain != e.Session.Domain && p.Domain != AnyCompany || p.Account != e.Session.Account:
		return false
	case p.Channel != "":
		return p.Channel == e.Channel && p.Action == e.AlwaysOffered()
	}
	matches, _ := path.Match(p.Action, e.Action)
	return e.OperationID != "" && (matches || p.Action == e.Action || p.Action == AnyAction)
}

// mayCover reports whether a standing permission could approve e.
func (l *Ledger) mayCover(ctx context.Context, e *Entry) bool {
	permissions, _ := l.permissionsAt(ctx, e.Session.Domain) // One that cannot be read covers nothing.
	return !e.AskUser && slices.ContainsFunc(permissions, func(p *Permission) bool { return p.names(e) })
}

func (l *Ledger) try(ctx context.Context, e *Entry, p *Permission) (*Decision, error) {
	if !p.names(e) {
		return nil, nil
	}
	check := l.Checks[p.Check]
	if p.Channel != "" {
		check = l.checkAlways
	}
	if check == nil {
		return nil, fmt.Errorf("the check %s is not in Config.Checks", plaintext.Quote(p.Check))
	}
	coverage, err := check(ctx, e, p)
	if err != nil || !coverage.Covered || coverage.Amount < 0 || p.MaxAmount > 0 && !strings.EqualFold(coverage.Currency, p.Currency) {
		return nil, err
	}

	var reserved bool
	now := time.Now()
	err = l.adjust(ctx, p.ID, func(p *Permission) bool {
		reserved = (p.ExpiresAt.IsZero() || time.Now().Before(p.ExpiresAt)) && (p.MaxCount == 0 || p.Count < p.MaxCount) &&
			coverage.Amount <= cmp.Or(p.MaxAmount, math.MaxInt64)-p.Amount
		if reserved {
			p.Count, p.Amount = p.Count+1, p.Amount+coverage.Amount
		}
		if reserved && p.Period > 0 {
			p.Uses = append(p.Uses, use{now, coverage.Amount})
		}
		return reserved
	})
	if err != nil || !reserved {
		return nil, err
	}
	return &Decision{
		Approver: operations.ByAgent, At: now, PermissionID: p.ID, Instruction: p.Instruction, Amount: coverage.Amount, Currency: coverage.Currency,
	}, nil
}

// refund returns what decision, which may be nil, reserved. Only the one caller
// whose swap ended the reservation calls it, so after a crash a permission may
// allow less than its cap, but never more.
func (l *Ledger) refund(ctx context.Context, decision *Decision) error {
	if decision == nil || decision.PermissionID == "" {
		return nil
	}
	return l.adjust(ctx, decision.PermissionID, func(p *Permission) bool {
		p.Count, p.Amount = p.Count-1, p.Amount-decision.Amount
		if i := slices.IndexFunc(p.Uses, func(u use) bool { return u.At.Equal(decision.At) && u.Amount == decision.Amount }); i >= 0 {
			p.Uses = slices.Delete(p.Uses, i, i+1)
		}
		return true
	})
}

func (l *Ledger) adjust(ctx context.Context, id string, change func(*Permission) bool) error {
	_, err := vault.Update(ctx, l.permissionPath(id), func(p *Permission) (*Permission, time.Time, error) {
		if p != nil {
			p.recount()
		}
		if p == nil || !change(p) {
			return nil, time.Time{}, vault.ErrUnchanged
		}
		return p, p.ExpiresAt, nil
	})
	return err
}

// stillPermitted fails if decision rests on a permission that has since been
// withdrawn (Operations §5).
func (l *Ledger) stillPermitted(ctx context.Context, decision *Decision) error {
	if decision.PermissionID == "" {
		return nil
	}
	p, err := vault.Get[Permission](ctx, l.permissionPath(decision.PermissionID))
	if p == nil && err == nil {
		return errAskUser
	}
	return err
}
