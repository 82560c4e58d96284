package tools

import (
	"context"
	"slices"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
)

// pending are approvals that wait for the User's answer, the oldest first.
type pending []*approvals.Entry

// pendingApprovals leaves out what cannot be read, which [poppy.User.Approvals] reports.
func pendingApprovals(ctx context.Context, user *poppy.User) (all pending) {
	for e, err := range hook.Of(user).OpenApprovals(ctx) {
		if err == nil && e.Outcome == operations.Pending {
			all = append(all, e)
		}
	}
	return all
}

func (p pending) at(domain, account string, anonymous bool) pending {
	return slices.DeleteFunc(slices.Clone(p), func(e *approvals.Entry) bool {
		return e.Session.Domain != domain || e.Session.Account != account || e.Session.Anonymous != anonymous
	})
}

// in returns the latest terms that came in a conversation, or nil.
func (p pending) in(saved conversation.Saved) *approvals.Entry {
	for _, e := range slices.Backward(p) {
		if e.Scope == approvals.ConversationScope(saved.Endpoint, saved.ID) {
			return e
		}
	}
	return nil
}
