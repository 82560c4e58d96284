package gateway

import (
	"context"
	"errors"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/shell"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/tunnel"
	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/client/mcpserver"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/poppygo/poppy-go/signin"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// StepUpNotice is in the question about a sign-in after which [poppy.ApproveOptions.AfterStepUp] is set.
const StepUpNotice = "What you have just approved needs this sign-in, and has not been done. " +
	"If you sign in, it is sent with no further question, for the account that you sign in to."

// signIn takes the person through the sign-in that r waits for.
func (c *call) signIn(ctx context.Context, r *tools.Result) step {
	switch {
	case c.mayOpen():
		return c.signInOnPage(ctx, r)
	case !c.mayAsk():
		return c.signInElsewhere(r, r.SignIn, cannotAsk)
	case len(r.SignIn.Scopes) == 0:
		return c.signInWithoutScopes(ctx, r)
	}
	return c.signInFor(ctx, r, r.SignIn.Scopes)
}

func (c *call) signInFor(ctx context.Context, r *tools.Result, scopes []string) step {
	key := r.SignIn.ID + " for " + strings.Join(scopes, " ")
	return c.visitSignIn(ctx, r, c.startBrowserTask(ctx, key, func(ctx context.Context, show func(link)) error {
		err := c.runSignIn(ctx, r.SignIn, scopes, show)
		c.logSignIn(ctx, r.SignIn, err)
		return err
	}))
}

// sendsYes reports whether the sign-in is for a confirmation that the person has just given.
func (c *call) sendsYes(r *tools.Result) bool {
	return r.Approval != nil && r.Approval.ID == c.approved && r.Approval.OperationID == ""
}

// visitSignIn has the host show the link of e, a sign-in.
func (c *call) visitSignIn(ctx context.Context, r *tools.Result, e *browserTask) step {
	onTerminal := func(lead string) step { return c.signInElsewhere(r, r.SignIn, lead) }
	page := e.open()
	switch {
	case page == nil && e.ended() && e.err == nil: // They have just finished, for another call.
		return c.afterSignIn(ctx, r)
	case page == nil:
		return onTerminal(cannotAsk)
	}
	question, sendsYes := *page, c.sendsYes(r)
	if sendsYes {
		question.message += "\n\n" + StepUpNotice
	}
	return step{question: c.visit(question, "I have signed in"), ended: e.done, then: func(ctx context.Context, answer *mcp.ElicitResult) step {
		switch {
		case acceptedVisit(answer):
			await(ctx, e.done, c.opts.BrowserWait)
		case action(answer) == declined:
			e.abandon()
		}
		switch ended := e.ended(); {
		case action(answer) == declined && e.err != nil:
			return c.refusedSignIn(ctx, r)
		case ended:
			return c.signInEnded(ctx, r, e.err, sendsYes && acceptedVisit(answer))
		case acceptedVisit(answer):
			return onTerminal("The user has the link, and has not finished yet. Only if it does not work for them: ")
		}
		return onTerminal(unanswered)
	}}
}

// signInEnded goes on from a sign-in's result. noticed says that the person was shown [StepUpNotice].
func (c *call) signInEnded(ctx context.Context, r *tools.Result, err error, noticed bool) step {
	switch {
	case err == nil && noticed:
		return c.advance(ctx, c.approve(ctx, r.Approval.ID, poppy.ApproveOptions{AfterStepUp: true}))
	case err == nil:
		return c.afterSignIn(ctx, r)
	case errors.Is(err, signin.ErrDenied), errors.Is(err, errAnsweredNo):
		return c.refusedSignIn(ctx, r)
	}
	return c.signInElsewhere(r, r.SignIn, signInFailed)
}

func (c *call) signInElsewhere(r *tools.Result, request *poppy.SignInRequest, lead string) step {
	return c.awaitingSignIn(r, lead+c.howToSignIn(request))
}

// signInIfAsked follows a sign-out, a sign-in that the Company has ended, or a refusal. The
// next move is then the person's (§5.5), so they get no link until they want one.
func (c *call) signInIfAsked(r *tools.Result, request *poppy.SignInRequest) step {
	const lead = "Only if the user wants to sign in: "
	if !c.mayAsk() && !c.mayOpen() {
		return c.signInElsewhere(r, request, lead)
	}
	return c.awaitingSignIn(r, lead+followTicket(request.ID)+" That asks them. Or else: "+c.howToSignIn(request))
}

func (c *call) awaitingSignIn(r *tools.Result, how string) step {
	notes := []string{how}
	if r.Approval != nil {
		notes = append(notes, "Once they have signed in, "+c.howToFollow(r.Approval))
	}
	return c.finish(r, notes...)
}

// runSignIn offers no Mediated Sign-In, which would take credentials through the
// host. It leaves the stored request free for a terminal to finish.
func (g *Gateway) runSignIn(ctx context.Context, request *poppy.SignInRequest, scopes []string, show func(link)) error {
	s, err := g.openToSignIn(ctx, request)
	if err != nil {
		return err
	}
	var port string
	direct := signin.Direct{Listen: tunnel.Listen(&port), Open: func(_ context.Context, url string) error {
		message := signInMessage(request, s.Company(), scopes, "")
		if g.opts.Remote {
			message += "\n\nThis runs on another computer. Unless your host forwards ports, first run this on yours, with the HOST that you log in to:\n\n" +
				literal(tunnel.Command(port)) + "\n\nOr, if the company offers it, sign in with a code on a terminal of that HOST:\n\n" +
				literal(g.opts.Suggest.SignIn(request.Company, scopes, request.Resources, "--flow", string(signin.KindDevice)))
		}
		show(link{url: url, message: message})
		return nil
	}}
	device := signin.Device{Show: func(_ context.Context, prompt signin.DevicePrompt) error {
		show(link{url: prompt.URL, message: signInMessage(request, s.Company(), prompt.Scopes, prompt.UserCode)})
		return nil
	}}
	return s.SignIn(ctx, signin.BestOf(direct, device), signin.Request{Scopes: scopes, Resources: request.Resources})
}

func (g *Gateway) logSignIn(ctx context.Context, request *poppy.SignInRequest, err error) {
	if err != nil && ctx.Err() == nil && !errors.Is(err, errAnsweredNo) {
		g.opts.Logger.WarnContext(ctx, "a sign-in did not succeed", "company", request.Company, "error", err)
	}
}

func (g *Gateway) openToSignIn(ctx context.Context, request *poppy.SignInRequest) (*poppy.Session, error) {
	return g.user.Open(ctx, request.Company, &poppy.SessionOptions{Account: request.Account, Origin: Origin})
}

func signInMessage(request *poppy.SignInRequest, company *discovery.Company, scopes []string, code string) string {
	facts := "Company: " + poppy.PlainCompany(request.CompanyName, request.Company) + "\nAccess: " + strings.Join(scopes, ", ")
	for _, scope := range scopes {
		facts += "\n- " + describeScope(company, scope)
	}
	if code != "" {
		facts += "\nCode: " + code
	}
	return "Your assistant needs you to sign in at " + request.Company + ".\n\n" + literal(facts) +
		"\n\nSign in on the company's own page, and never give the assistant a password or a code. If you did not ask for this, decline."
}

func (c *call) afterSignIn(ctx context.Context, r *tools.Result) step {
	switch {
	case r.Approval != nil && r.Approval.ID == c.approved:
		// Their yes only waited for this. If the sign-in matters to it, it comes back as new terms.
		return c.advance(ctx, c.approve(ctx, c.approved, poppy.ApproveOptions{}))
	case r.Approval != nil && r.Err != nil:
		return c.report(ctx, r.Approval.ID)
	case mcpserver.InDoubt(r.Err) != nil:
		return c.report(ctx, mcpserver.InDoubt(r.Err).ID)
	case r.Err != nil && c.attempt != nil && !errors.Is(r.Err, operations.ErrOutcomeUnknown):
		return c.advance(ctx, c.attempt(ctx))
	}
	// Something was sent, such as a message, and must not be sent again.
	rest := *r
	rest.SignIn, rest.Text = nil, r.Text+"\nThe wait is over: the user has now signed in."
	if r.Err == nil && r.Approval == nil && r.Invitation != nil && r.Invitation.Accepted {
		return c.answerInvitation(ctx, &rest, (*tools.Set).Accept) // That only reads on.
	}
	return c.advance(ctx, &rest)
}

func (c *call) refusedSignIn(ctx context.Context, r *tools.Result) step {
	_ = c.user.CancelSignIn(ctx, r.SignIn.ID) // Left alone, it expires.
	if r.Approval != nil {
		c.yeses.take(r.Approval.ID)
	}
	refusal := "The user chose not to sign in at " + r.SignIn.Company + ". Do not try again unless they ask."
	if r.Err == nil || errors.Is(r.Err, operations.ErrOutcomeUnknown) {
		return c.finish(r, "Since then: "+refusal)
	}
	return say(true, "Not done. "+refusal)
}

func (g *Gateway) howToSignIn(request *poppy.SignInRequest) string {
	_, whole := shell.ScopeFlags(request.Scopes)
	text := askToRun(g.opts.Suggest.SignIn(request.Company, request.Scopes, request.Resources))
	if !whole && len(request.Scopes) > 0 {
		text += " They choose SCOPE from those that `" + g.command("discover", request.Company) + "` lists."
	}
	return text
}
