package poppy

import (
	"context"
	"errors"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
)

// ErrNotRenewable means that expired terms can be had afresh only by starting again.
var ErrNotRenewable = approvals.ErrNotRenewable

// Renew gets fresh terms for an approval that has expired, on any instance, for up to a
// week. changed says whether they differ from those with the ID in more than their IDs,
// revision and expiry, have become a repeat, or are for another sign-in. They wait for an
// answer of their own. For the User's late yes, [ApproveOptions.Renew] does both steps.
//
// A confirmation is renewed without sending anything. For terms from an API or MCP, the
// request is sent again with no approval, and a Company that has stopped asking about it
// performs it. So call Renew only when the User has said that they still want the action.
// That send passes [Config.BeforeApprove] and the spending cap, is a line of the ledger
// ([Approval.Renewal]), and is never repeated: a lost answer leaves a doubt. Nothing goes to a
// Company that has dropped Operations. Nor does anything where a change is known beforehand:
// fresh is then that line, which waits for an answer. If the action went through, fresh has that Outcome.
//
// It is safe to call twice, or on two instances at once: there is one renewal. Errors are
// those of [User.Approve]. One matches [ErrNotRenewable] for terms from a conversation or
// a website, a UCP completion, and any other that is not [Approval.Renewable].
func (u *User) Renew(ctx context.Context, id string) (fresh *Approval, changed bool, err error) {
	ledger, err := u.ledger(ctx)
	if err != nil {
		return nil, false, err
	}
	shown, err := ledger.Get(ctx, id)
	if err != nil {
		return nil, false, err
	}
	result, err := ledger.Renew(ctx, shown, "", u.connect)
	if err != nil {
		return nil, false, err
	}
	err = resultError(result)
	if _, waits := errors.AsType[*ApprovalRequiredError](err); err != nil && !waits {
		return nil, false, err
	}
	return approval(result.Entry), result.Entry.Differs(shown), nil
}
