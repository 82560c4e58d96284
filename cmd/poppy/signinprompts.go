package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/tunnel"
	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// signInPrompts are the person's side of one sign-in.
type signInPrompts struct {
	*app
	company *discovery.Company
	request signin.Request
	browser bool
	// port is where a Direct Sign-In waits for the browser.
	port string
	// stop ends the spinner.
	stop func()
}

// flow returns the flow of a kind, or for "" the best that the Company offers.
func (p *signInPrompts) flow(kind signin.Kind) signin.Flow {
	switch kind {
	case signin.KindDirect:
		return signin.Direct{Open: p.open, Listen: tunnel.Listen(&p.port)}
	case signin.KindDevice:
		return signin.Device{Show: p.show}
	case signin.KindMediated:
		return signin.Mediated{Credentials: p.credentials, Code: p.code}
	}
	return signin.BestOf(p.flow(signin.KindDirect), p.flow(signin.KindDevice), p.flow(signin.KindMediated))
}

func (p *signInPrompts) wait() {
	p.stop()
	p.stop = p.console.Spin("Waiting for you to sign in")
}

func (p *signInPrompts) open(ctx context.Context, link string) error {
	p.console.Emit(object{"prompt": signin.KindDirect, "url": link, "domain": p.company.Domain, "name": p.company.Name})
	if !p.console.JSON || p.console.Interactive() {
		link = p.forBrowser(ctx, link)
		p.printLink(link)
	}
	if p.browser {
		openBrowser(link)
	}
	p.wait()
	return nil
}

func (p *signInPrompts) printLink(link string) {
	company := boldCompany(p.company.Name, p.company.Domain)
	if !overSSH() {
		p.console.Notef("To sign in at %s, open this in a browser on this computer:\n\n  %s\n\n", company, link)
		return
	}
	p.console.Notef("To sign in at %s, run this on your own computer, with the HOST that you log in to:\n\n  %s\n\nThen open this in a browser there:\n\n  %s\n\n",
		company, tunnel.Command(p.port), link)
	if _, err := signin.Rank(p.company, p.request, p.flow(signin.KindDevice)); err == nil {
		p.console.Notef("Or sign in with a code instead: `%s`\n\n", p.suggester().SignIn(p.company.Domain, p.request.Scopes, p.request.Resources, "--flow", string(signin.KindDevice)))
	}
}

func (p *signInPrompts) show(ctx context.Context, prompt signin.DevicePrompt) error {
	p.console.Emit(object{
		"prompt": signin.KindDevice, "url": prompt.URL, "user_code": prompt.UserCode,
		"domain": prompt.Company, "name": prompt.CompanyName, "expires_at": prompt.ExpiresAt.UTC(),
	})
	if !p.console.JSON || p.console.Interactive() {
		prompt.URL = p.forBrowser(ctx, prompt.URL)
		p.console.QR(prompt.URL)
		p.console.Notef("%s\n", console.Block(strings.TrimSpace(prompt.String())))
	}
	p.wait()
	return nil
}

func (p *signInPrompts) credentials(ctx context.Context, prompt signin.CredentialPrompt) (map[string]session.Secret, error) {
	p.stop()
	if p.console.Interactive() {
		p.console.Notef("Sign in at %s, granting %s. What you type is not shown.\n",
			boldCompany(prompt.CompanyName, prompt.Company), listOrNone(prompt.Scopes))
	}
	values := map[string]session.Secret{}
	for _, field := range prompt.Fields {
		value, err := p.readSecret(ctx, cmp.Or(field.Label, field.Name))
		if err != nil {
			return nil, err
		}
		values[field.Name] = session.NewSecret(value)
	}
	return values, nil
}

func (p *signInPrompts) code(ctx context.Context, prompt signin.CodePrompt) (session.Secret, error) {
	switch {
	case prompt.Attempt > 1:
		p.console.Notef("That code was wrong.\n")
	case prompt.SentTo != "":
		p.console.Notef("%s sent a one-time code: %s\n", boldCompany(prompt.CompanyName, prompt.Company), prompt.SentTo)
	default:
		p.console.Notef("%s wants a one-time code.\n", boldCompany(prompt.CompanyName, prompt.Company))
	}
	value, err := p.readSecret(ctx, "One-time code")
	if f, ok := errors.AsType[*failure](err); ok && prompt.Attempt > 1 {
		f.code, f.err = codeInvalidCredentials, fmt.Errorf("%s refused the one-time code", prompt.Company)
	}
	return session.NewSecret(strings.TrimSpace(value)), err
}

func (p *signInPrompts) readSecret(ctx context.Context, label string) (string, error) {
	value, err := p.console.ReadSecret(ctx, label+": ")
	if errors.Is(err, io.EOF) {
		return "", fail(codeInputEnded, "the input ended before %q: give a line for each field, and then one for any code", label)
	}
	return value, err
}

func boldCompany(name, domain string) console.Styled {
	return console.Bold(poppy.PlainCompany(name, domain))
}
