package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/client/mcpserver"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// maxPasswordAttempts is how often one page asks for credentials.
const maxPasswordAttempts = 3

// signInOnPage begins a sign-in on a page of ours. There the person can add the access that
// the rest of their errand needs, and give credentials that the host must not see.
func (c *call) signInOnPage(ctx context.Context, r *tools.Result) step {
	request, sendsYes := r.SignIn, c.sendsYes(r)
	if r.Approval != nil && r.Approval.ID == c.approved {
		c.yeses.keep(c.approved, false)
	}
	invitation := "Your assistant needs you to sign in at " + request.Company + ". That begins on this page, on your own computer."
	key := request.ID
	if sendsYes { // The page's notice is about these terms alone.
		key += " " + r.Approval.ID
	}
	q := browserQuestion{
		key: key, subject: "sign-in " + request.Company,
		run: c.dialog(invitation, func(ctx context.Context, d *dialog) error {
			err := c.runSignInPage(ctx, d, request, sendsYes)
			c.logSignIn(ctx, request, err)
			switch {
			case err == nil && sendsYes:
				c.yeses.keep(r.Approval.ID, true)
			case err != nil && r.Approval != nil:
				c.yeses.take(r.Approval.ID)
			}
			if err == nil {
				d.show(screen{Title: "You are signed in at " + request.Company, Lead: goBack})
			}
			return err
		}),
		answered: func(ctx context.Context, err error) step { return c.signInEnded(ctx, r, err, sendsYes) },
		waiting:  func(lead string) step { return c.signInElsewhere(r, request, lead) },
	}
	if !c.links {
		return c.askInBrowser(ctx, r, q)
	}
	return c.visitSignIn(ctx, r, c.startBrowserTask(ctx, q.key, q.run))
}

func (g *Gateway) runSignInPage(ctx context.Context, d *dialog, request *poppy.SignInRequest, sendsYes bool) error {
	s, err := g.openToSignIn(ctx, request)
	if err != nil {
		return err
	}
	scopes, err := chooseScopes(ctx, d, s, request, sendsYes)
	if err != nil {
		return err
	}
	flow := &pageFlow{dialog: d, title: "Sign in at " + request.Company, company: poppy.PlainCompany(request.CompanyName, request.Company)}
	for {
		err = s.SignIn(ctx, flow.best(), signin.Request{Scopes: scopes, Resources: request.Resources})
		if !errors.Is(err, signin.ErrInvalidGrant) || flow.attempts == 0 || flow.attempts >= maxPasswordAttempts {
			break
		}
	}
	if errors.Is(err, signin.ErrDenied) {
		return errAnsweredNo
	}
	return err
}

// chooseScopes returns what the call needs, and what the person adds. Nothing more is
// ticked for them, since a sign-in asks only for what is needed (§4.7).
func chooseScopes(ctx context.Context, d *dialog, s *poppy.Session, request *poppy.SignInRequest, sendsYes bool) ([]string, error) {
	account, err := s.Account(ctx)
	if err != nil {
		return nil, err
	}
	company := s.Company()
	least, unheld := mcpserver.ScopesToOffer(company, account.Scopes)
	needed := request.Scopes
	if len(needed) == 0 {
		needed = least
	}
	others := slices.DeleteFunc(unheld, func(scope string) bool { return slices.Contains(needed, scope) })
	if len(needed) == 0 && len(others) == 0 {
		return nil, errors.New("the Company names no scope to ask for")
	}
	question := screen{
		Title: "Sign in at " + request.Company, Lead: "Your assistant needs your account, with this access:",
		Quote:        "Company: " + poppy.PlainCompany(company.Name, company.Domain),
		Notes:        []string{"Never give the assistant a password or a code. If you did not ask for this, say no."},
		ChoicesTitle: "If your errand goes further, tick what it needs, and you will not have to sign in again",
		Buttons:      yesOrNoButtons("Sign in", "Not now"),
	}
	if len(needed) == 0 {
		question.Lead, question.ChoicesTitle = "Your assistant needs your account.", "The company does not say what access that takes. Tick only what your errand needs"
	}
	if sendsYes {
		question.Notes = append(question.Notes, StepUpNotice)
	}
	for _, scope := range needed {
		question.Quote += "\n- " + describeScope(company, scope)
	}
	for i, scope := range others {
		question.Choices = append(question.Choices, input{Name: scopeField(i), Label: describeScope(company, scope)})
	}
	scopes := slices.Clone(needed)
	for {
		form, err := d.ask(ctx, question)
		if err != nil {
			return nil, err
		}
		for i, scope := range others {
			if form.Has(scopeField(i)) {
				scopes = append(scopes, scope)
			}
		}
		if len(scopes) > 0 {
			return scopes, nil
		}
		question.Lead = "Tick at least one."
	}
}

// describeScope is one line, with the Company's words first.
func describeScope(company *discovery.Company, scope string) string {
	words := []rune(strings.Join(strings.Fields(company.Scopes[scope].Description), " "))
	if len(words) == 0 {
		return scope
	}
	return string(words[:min(len(words), 200)]) + " (" + scope + ")"
}

// A pageFlow is the person's side of a sign-in of any kind, in a dialog.
type pageFlow struct {
	*dialog
	title, company string
	// attempts counts the credentials that were given.
	attempts int
}

func (f *pageFlow) best() signin.Flow {
	return signin.BestOf(signin.Direct{Open: f.open}, signin.Device{Show: f.showCode}, signin.Mediated{Credentials: f.credentials, Code: f.code})
}

func (f *pageFlow) open(ctx context.Context, url string) error {
	return f.showLink(ctx, screen{Title: f.title, Lead: "Finish on the company's own page.", Link: url, follow: true})
}

func (f *pageFlow) showCode(ctx context.Context, prompt signin.DevicePrompt) error {
	return f.showLink(ctx, screen{
		Title: f.title, Lead: "Finish on the company's own page. Check that it shows this code, or type it there.",
		Quote: "Company: " + f.company + "\nCode: " + prompt.UserCode, Link: prompt.URL,
	})
}

func (f *pageFlow) credentials(ctx context.Context, prompt signin.CredentialPrompt) (map[string]session.Secret, error) {
	question := screen{
		Title: f.title, Lead: "This company has no sign-in page for assistants.",
		Quote:   "Company: " + f.company + "\nAccess: " + strings.Join(prompt.Scopes, ", "),
		Notes:   []string{"What you type goes from this computer to the company. It is not kept, and your assistant does not see it."},
		Buttons: yesOrNoButtons("Sign in", "Not now"),
	}
	if f.attempts > 0 {
		question.Lead = "The company did not accept that."
	}
	for i, field := range prompt.Fields {
		question.Inputs = append(question.Inputs, input{Name: "field" + strconv.Itoa(i), Label: cmp.Or(field.Label, field.Name), Secret: field.Secret})
	}
	form, err := f.ask(ctx, question)
	if err != nil {
		return nil, err
	}
	f.attempts++
	values := map[string]session.Secret{}
	for i, field := range prompt.Fields {
		values[field.Name] = session.NewSecret(form.Get(question.Inputs[i].Name))
	}
	return values, nil
}

func (f *pageFlow) code(ctx context.Context, prompt signin.CodePrompt) (session.Secret, error) {
	question := screen{
		Title: f.title, Lead: "The company has sent you a one-time code.", Quote: strings.TrimSpace("Company: " + f.company + "\n" + prompt.SentTo),
		Inputs: []input{{Name: "code", Label: "One-time code"}}, Buttons: yesOrNoButtons("Sign in", "Not now"),
	}
	if prompt.Attempt > 1 {
		question.Lead = "That code was wrong."
	}
	form, err := f.ask(ctx, question)
	return session.NewSecret(strings.TrimSpace(form.Get("code"))), err
}
