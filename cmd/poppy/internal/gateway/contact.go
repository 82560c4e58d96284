package gateway

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/client/mcpserver"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// contactHold is how long an open question holds up the next. A host that drops
	// a question need not say so.
	contactHold = 2 * time.Minute
)

// contactQuestions lets one first-contact question be open at a time.
type contactQuestions struct {
	mu sync.Mutex
	// recent are those of the last mcpserver.UnwelcomeWindow that have no yes, oldest first.
	recent []*contactQuestion
	// refused are the domains that got a no. That is not stored, since some hosts
	// decline a question without showing it.
	refused map[string]bool
}

// A contactQuestion asks whether the model may use a domain.
type contactQuestion struct {
	domain  string
	askedAt time.Time
	// closed is closed when the question has ended, with or without an answer.
	closed chan struct{}
}

// next returns the question that is open, or else opens one about domain, which
// the caller has to ask and end. It returns nil if there have been too many.
func (qs *contactQuestions) next(domain string) (q *contactQuestion, opened bool) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.recent = slices.DeleteFunc(qs.recent, func(q *contactQuestion) bool { return time.Since(q.askedAt) > mcpserver.UnwelcomeWindow })
	for _, q := range qs.recent {
		if !isClosed(q.closed) && time.Since(q.askedAt) < contactHold {
			return q, false
		}
	}
	if len(qs.recent) >= mcpserver.MaxUnwelcome {
		return nil, false
	}
	q = &contactQuestion{domain: domain, askedAt: time.Now(), closed: make(chan struct{})}
	qs.recent = append(qs.recent, q)
	return q, true
}

// end closes q. Unless it was unwelcome, it does not count against the limit.
func (qs *contactQuestions) end(q *contactQuestion, unwelcome bool) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if !unwelcome {
		qs.recent = slices.DeleteFunc(qs.recent, func(other *contactQuestion) bool { return other == q })
	}
	close(q.closed)
}

func (qs *contactQuestions) refuse(domain string) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.refused[domain] = true
}

func (qs *contactQuestions) isRefused(domain string) bool {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	return qs.refused[domain]
}

// firstContact asks the person whether the model may use a Company, and after a
// yes makes the call again.
func (c *call) firstContact(ctx context.Context, need *tools.FirstContactError) step {
	byHost := c.mayAsk() && (c.forms || !c.opts.Remote)
	switch {
	case c.contacts.isRefused(need.Domain), !byHost && !c.mayOpen():
		return c.notAllowed(need, cannotAsk)
	case !byHost:
		return c.askContactInBrowser(ctx, need)
	}
	q, opened := c.contacts.next(need.Domain)
	switch {
	case q == nil:
		return c.notAllowed(need, "The user has been asked about too many companies lately, and is not asked again for now. ")
	case !opened:
		return c.awaitContact(ctx, need, q)
	}
	// Another call's question may have ended since this call was stopped.
	if c.contacts.isRefused(need.Domain) || c.isAllowed(ctx, need.Domain) {
		c.contacts.end(q, false)
		return c.advance(ctx, c.attempt(ctx))
	}
	if c.forms {
		return c.askContactByForm(need, q)
	}
	return c.askContactByPage(ctx, need, q)
}

// awaitContact waits for another call's question, and shares its answer if it is
// about the same domain.
func (c *call) awaitContact(ctx context.Context, need *tools.FirstContactError, q *contactQuestion) step {
	await(ctx, q.closed, c.opts.BrowserWait)
	switch {
	case c.isAllowed(ctx, need.Domain):
		return c.advance(ctx, c.attempt(ctx))
	case !isClosed(q.closed):
		return c.notAllowed(need, "The user has yet to answer an earlier question, so make the call again later. If they see no question: ")
	case q.domain == need.Domain:
		return c.notAllowed(need, unanswered)
	}
	return c.firstContact(ctx, need)
}

func (c *call) askContactByForm(need *tools.FirstContactError, q *contactQuestion) step {
	form := yesOrNo(c.contactMessage(need), approveField, "Allow "+need.Domain)
	return step{question: form, withdraw: func() { c.contacts.end(q, false) }, then: func(ctx context.Context, answer *mcp.ElicitResult) step {
		if yes, answered := readYesOrNo(answer, approveField); answered {
			c.recordContact(ctx, need.Domain, yes)
		}
		return c.afterContact(ctx, need, q)
	}}
}

func (c *call) askContactByPage(ctx context.Context, need *tools.FirstContactError, q *contactQuestion) step {
	e := c.startBrowserTask(ctx, need.Domain, c.contactPage(need))
	page := e.open()
	if page == nil {
		return c.afterContact(ctx, need, q)
	}
	return step{question: c.visit(*page, ""), ended: e.done, withdraw: func() { c.contacts.end(q, false) }, then: func(ctx context.Context, answer *mcp.ElicitResult) step {
		switch action(answer) {
		case declined:
			e.abandon()
			c.recordContact(ctx, need.Domain, false)
		case accepted: // That is consent to open the page, and no more.
			await(ctx, e.done, c.opts.BrowserWait)
		}
		return c.afterContact(ctx, need, q)
	}}
}

func (c *call) askContactInBrowser(ctx context.Context, need *tools.FirstContactError) step {
	goOn := func(ctx context.Context, lead string) step {
		if c.isAllowed(ctx, need.Domain) {
			return c.advance(ctx, c.attempt(ctx))
		}
		return c.notAllowed(need, lead)
	}
	return c.askInBrowser(ctx, &tools.Result{Err: need}, browserQuestion{
		key: need.Domain, subject: need.Domain, run: c.contactPage(need),
		answered: func(ctx context.Context, _ error) step { return goOn(ctx, unanswered) },
		waiting:  func(lead string) step { return goOn(ctx, "Make the call again once they have allowed it. "+lead) },
	})
}

// contactPage asks whether the model may use a domain, and records the answer.
func (g *Gateway) contactPage(need *tools.FirstContactError) func(context.Context, func(link)) error {
	question := screen{
		Title: "Allow " + need.Domain + "?", Lead: "Your assistant wants to use this company for the first time.",
		Notes:   []string{contactWarning + " If you did not ask for this, say no.", "A yes is remembered, until you run: " + g.command("disallow", need.Domain)},
		Buttons: yesOrNoButtons("Allow", "Deny"),
	}
	if need.Named != need.Domain {
		question.Lead += " It asked for " + need.Named + ", which redirects there."
	}
	invitation := "Your assistant wants to use " + need.Domain + " for the first time. You can allow that on this page, on your own computer."
	return g.dialog(invitation, func(ctx context.Context, d *dialog) error {
		_, err := d.ask(ctx, question)
		if err == nil || errors.Is(err, errAnsweredNo) {
			g.recordContact(ctx, need.Domain, err == nil)
		}
		if err == nil {
			d.show(screen{Title: "You have allowed " + need.Domain, Lead: goBack})
		}
		return err
	})
}

const contactWarning = "If you allow it, the assistant can send that company anything it knows, such as what it has read at other companies."

func (g *Gateway) contactMessage(need *tools.FirstContactError) string {
	text := "Your assistant wants to use a company for the first time:\n\n" + literal(need.Domain) + "\n\n"
	if need.Named != need.Domain {
		text += "It asked for this address, which redirects there:\n\n" + literal(need.Named) + "\n\n"
	}
	return text + contactWarning + " If you did not ask for this, decline. A yes is remembered, until you run:\n\n" + literal(g.command("disallow", need.Domain))
}

// recordContact is called only for the person's own answer.
func (g *Gateway) recordContact(ctx context.Context, domain string, yes bool) {
	if !yes {
		g.contacts.refuse(domain)
		return
	}
	if err := tools.AllowCompany(context.WithoutCancel(ctx), g.user, domain); err != nil {
		g.opts.Logger.ErrorContext(ctx, "the user's yes to a company was not saved", "company", domain, "error", err)
	}
}

func (c *call) afterContact(ctx context.Context, need *tools.FirstContactError, q *contactQuestion) step {
	allowed := c.isAllowed(context.WithoutCancel(ctx), need.Domain)
	c.contacts.end(q, !allowed)
	if !allowed {
		return c.notAllowed(need, unanswered)
	}
	return c.advance(ctx, c.attempt(ctx))
}

func (g *Gateway) isAllowed(ctx context.Context, domain string) bool {
	allowed, _ := tools.AllowedCompanies(ctx, g.user) // A yes that cannot be read is none.
	return slices.Contains(allowed, domain)
}

// notAllowed tells the model why the person has given no yes: lead, unless they said no.
func (c *call) notAllowed(need *tools.FirstContactError, lead string) step {
	text := "Not done: the user has not allowed you to use " + need.Domain + ", and nothing was sent there."
	if need.Named != need.Domain {
		text += " " + need.Named + " redirects to it."
	}
	if c.contacts.isRefused(need.Domain) {
		lead = "The user said no. Do not try again, or try another domain for it, unless they ask. Only if they change their mind: "
	}
	return say(true, text, lead+askToRun(c.command("allow", need.Domain)))
}
