package gateway

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/poppygo/poppy-go/internal/client/mcpserver"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/pages"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	approveField = "approve"
	alwaysField  = "always"
	// maxFormTerms is the most that a form is trusted to show. Terms are never cut:
	// longer ones go to the page or the terminal.
	maxFormTerms = 16 << 10
	// sendGrace is how long an approval that is on its way outlives its call, so
	// that a host's timeout or exit does not leave it in doubt.
	sendGrace = 5 * time.Second
)

// approval puts the terms that r waits for to the person (Operations §5).
func (c *call) approval(ctx context.Context, r *tools.Result) step {
	a := r.Approval
	follow := "Afterwards, " + c.howToFollow(a)
	waiting := func(lead string) step {
		return c.finish(r, lead+askToRun(c.command("approvals"))+" It lists what waits, and how to approve or deny it.", follow)
	}
	// A pending approval with this error had the person's yes, and could not be sent.
	if _, unsent := errors.AsType[*poppy.NotPerformedError](r.Err); unsent {
		return waiting("The user's approval could not be sent, so nothing was done. ")
	}
	if yes, holds := c.yeses.take(a.ID); holds {
		c.approved = a.ID
		return c.after(ctx, r, c.approve(ctx, a.ID, poppy.ApproveOptions{AfterStepUp: yes.afterStepUp}))
	}

	message := "Your assistant asks you to approve this at " + a.Company + ":\n\n" + literal(a.Text()) + c.aboutAlways(a)
	serve := func(ctx context.Context, show func(link)) error { return c.serveApproval(ctx, a, show) }
	afterPage := func(ctx context.Context, err error) step {
		switch {
		case err == nil:
			c.approvedOnPage = true
			return c.afterYes(ctx, r, false) // The page has sent it, or found what it needs. One approval is made.
		case errors.Is(err, errAnsweredNo):
			return c.after(ctx, r, c.approvalResult(ctx, a.ID))
		}
		return waiting(unanswered)
	}
	switch {
	case c.questions >= mcpserver.MaxQuestions:
	case c.forms && len(message) <= maxFormTerms && !tools.RepeatsSecret(ctx, c.user, a):
		return step{question: approvalForm(message, a), then: func(ctx context.Context, answer *mcp.ElicitResult) step {
			switch yes, answered := readYesOrNo(answer, approveField); {
			case yes:
				c.approvedOnPage = false
				return c.afterYes(ctx, r, a.Always != "" && answer.Content[alwaysField] == true)
			case answered:
				return c.after(ctx, r, c.deny(ctx, a.ID))
			}
			return waiting(unanswered)
		}}
	case c.links && !c.opts.Remote:
		e := c.startBrowserTask(ctx, a.ID, serve)
		page := e.open()
		if page == nil {
			break
		}
		return step{question: c.visit(*page, ""), ended: e.done, then: func(ctx context.Context, answer *mcp.ElicitResult) step {
			switch action(answer) {
			case declined:
				e.abandon()
				return c.after(ctx, r, c.deny(ctx, a.ID))
			case accepted: // That is consent to open the page, and no more.
				await(ctx, e.done, c.opts.BrowserWait)
			}
			if e.ended() {
				return afterPage(ctx, e.err)
			}
			return waiting(unanswered)
		}}
	case c.browser:
		return c.askInBrowser(ctx, r, browserQuestion{key: a.ID, subject: "approval " + a.Company, run: serve, answered: afterPage, waiting: func(lead string) step {
			// They may have answered on a terminal meanwhile.
			if now, err := c.user.Approval(ctx, a.ID); err == nil && now.Outcome != operations.Pending && now.Outcome != operations.Unknown && now.Reason != poppy.ReasonExpired {
				return c.after(ctx, r, c.approvalResult(ctx, a.ID))
			}
			return waiting(lead)
		}})
	}
	return waiting(cannotAsk)
}

// aboutAlways says what the answer "always" would allow, if a has that answer.
func (g *Gateway) aboutAlways(a *poppy.Approval) string {
	if a.Always == "" {
		return ""
	}
	return "\n\nIf you choose \"" + alwaysLabel + "\", you are not asked again about the following at " + a.Company + ", whatever is sent with it:\n\n" +
		literal(a.Always) + "\n\nTo take that back, start with `" + g.command("permissions") + "`."
}

const alwaysLabel = "Always allow this"

func approvalForm(message string, a *poppy.Approval) *mcp.ElicitParams {
	boxes := []box{{approveField, "Approve these terms at " + a.Company}}
	if a.Always != "" {
		boxes = append(boxes, box{alwaysField, alwaysLabel})
	}
	return form(message, boxes...)
}

// serveApproval is [Gateway.servePage] for terms. The ledger keeps the outcome for whoever asks.
func (g *Gateway) serveApproval(ctx context.Context, a *poppy.Approval, show func(link)) error {
	answers := []string{answerYes, answerNo}
	if a.Always != "" {
		answers = append(answers, alwaysField)
	}
	invitation := "Your assistant asks for your approval at " + a.Company + ". This page, on your own computer, shows the terms."
	if err := g.servePage(ctx, show, untilAnswer(invitation, answers, g.approvalPage(a))); err != nil {
		return err
	}
	g.yeses.keep(a.ID, false)
	return nil
}

func (g *Gateway) approvalPage(a *poppy.Approval) func(url string) (http.Handler, error) {
	return func(url string) (http.Handler, error) {
		return pages.ForApproval(g.user, a.ID, pages.Options{URL: url})
	}
}

func (c *call) afterYes(ctx context.Context, r *tools.Result, always bool) step {
	c.approved = r.Approval.ID
	return c.after(ctx, r, c.approve(ctx, c.approved, poppy.ApproveOptions{Always: always}))
}

// after goes on from the outcome of r's terms. If those came along with an answer,
// as in a conversation, the model needs that too.
func (c *call) after(ctx context.Context, r, outcome *tools.Result) step {
	if r.Err == nil {
		outcome.Text = r.Text + sinceThen + outcome.Text
	}
	if r.Invitation == nil || mcpserver.InDoubt(outcome.Err) != nil {
		return c.advance(ctx, outcome)
	}
	// An invitation, or the person's own talk with the Company, goes on once the terms are settled.
	outcome.Invitation = cmp.Or(outcome.Invitation, r.Invitation)
	if outcome.Invitation.Accepted && outcome.Approval == nil && outcome.SignIn == nil {
		return c.answerInvitation(ctx, outcome, (*tools.Set).Accept) // They have not seen the Company's reply.
	}
	return c.advance(ctx, outcome)
}

// approve is called only for the person's explicit yes to the terms with that ID. If those
// have expired meanwhile they are renewed, and it holds only if they have not changed.
func (g *Gateway) approve(ctx context.Context, id string, opts poppy.ApproveOptions) *tools.Result {
	opts.Renew = true
	sending, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	g.background.Go(func() {
		select {
		case <-sending.Done():
		case <-ctx.Done():
			select {
			case <-sending.Done():
			case <-time.After(sendGrace):
				cancel()
			}
		}
	})
	done, err := g.user.Approve(sending, id, &opts) // How the host took the answer is not known.
	return tools.Outcome(sending, g.user, done, err, nil)
}

func (g *Gateway) deny(ctx context.Context, id string) *tools.Result {
	// It is too late if they have approved on a terminal meanwhile.
	if err := g.user.Deny(context.WithoutCancel(ctx), id); err != nil && !errors.Is(err, poppy.ErrTooLate) {
		return tools.Outcome(ctx, g.user, nil, err, nil)
	}
	return g.approvalResult(ctx, id)
}

// approvalResult returns what has become of an approval, or of the terms that replaced
// it. One in doubt is sent again, which the Company performs at most once (Operations §7).
func (g *Gateway) approvalResult(ctx context.Context, id string) *tools.Result {
	done, err := g.user.Settle(ctx, id)
	return tools.Outcome(ctx, g.user, done, err, nil)
}

func (c *call) report(ctx context.Context, id string) step {
	return c.advance(ctx, c.approvalResult(ctx, id))
}
