package gateway

import (
	"context"

	"github.com/poppygo/poppy-go/internal/client/mcpserver"
	"github.com/poppygo/poppy-go/poppy/tools"
)

// doubt asks the person what came of an approval that cannot be settled by sending it again.
func (c *call) doubt(ctx context.Context, r *tools.Result) step {
	a := mcpserver.InDoubt(r.Err)
	if a.Resendable && !a.NeedsResolve {
		return c.finish(r)
	}
	waiting := func(lead string) step {
		return c.finish(r, "Only the user can record whether it was done. "+lead+askToRun(c.command("approvals")))
	}
	switch {
	case c.approvedOnPage && c.approved == a.ID: // That page now asks them.
		return waiting(pageIsOpen)
	case !c.mayOpen():
		return waiting("")
	}
	return c.askInBrowser(ctx, r, browserQuestion{
		key: "doubt " + a.ID, subject: "doubt " + a.Company, waiting: waiting,
		run: func(ctx context.Context, show func(link)) error {
			return c.servePage(ctx, show, untilAnswer("", []string{"performed", "not_performed"}, c.approvalPage(a)))
		},
		answered: func(ctx context.Context, err error) step {
			if err != nil {
				return waiting(unanswered)
			}
			return c.finish(c.approvalResult(ctx, a.ID), "That is what the user has found out about the call that was in doubt. Nothing more was sent.")
		},
	})
}
