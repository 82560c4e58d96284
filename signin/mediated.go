package signin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/session"
)

const (
	mediatedGrant       = "https://personalagentprotocol.org/grant/mediated-sign-in"
	defaultCodeAttempts = 5
)

// reservedFields would overwrite the request's own parameters (Mediated Sign-In §2).
var reservedFields = []string{
	"grant_type", "scope", "resource", "sign_in_id", "one_time_code",
	"client_id", "client_secret", "client_assertion", "client_assertion_type",
}

// Mediated is Mediated Sign-In, version 1: the agent sends the User's
// credentials to the Company's issuer. Use it only where [Direct] and [Device]
// are not offered, and wire its functions straight to a form or a credential
// store, never through a model.
type Mediated struct {
	// Credentials returns a value for each of the prompt's fields, by name. It is
	// called once for a sign-in: refused credentials are never tried again, and
	// this package keeps no copy.
	Credentials func(ctx context.Context, prompt CredentialPrompt) (map[string]session.Secret, error)
	// Code asks the User for the one-time code, if the Company sends one. It is
	// called again after a wrong code. Its context ends when the code expires.
	Code func(ctx context.Context, prompt CodePrompt) (session.Secret, error)
	// MaxCodeAttempts is how many codes are tried for one sign-in. The default is 5.
	MaxCodeAttempts int
}

// A CredentialPrompt asks for the User's credentials. The Company's name and
// domain must be shown with it (Mediated Sign-In §6).
type CredentialPrompt struct {
	// Issuer is the only key under which to look up stored credentials. Names,
	// labels and domains could be chosen to fish for another Company's.
	Issuer string
	// Company is the verified domain, and CompanyName what it calls itself.
	Company, CompanyName string
	// Fields are all required.
	Fields []Field
	// Scopes is the access that signing in grants. The Company shows no consent page.
	Scopes []string
}

// A Field is one credential that a Company asks for.
type Field struct {
	// Name is the key for its value.
	Name string
	// Label is the Company's text to show, as one line.
	Label string
	// Secret means that the value must not be shown as it is typed.
	Secret bool
}

// A CodePrompt asks for a one-time code. The Company's name and domain must be
// shown with it (Mediated Sign-In §6).
type CodePrompt struct {
	// Issuer is where the code goes.
	Issuer string
	// Company is the verified domain, and CompanyName what it calls itself.
	Company, CompanyName string
	// SentTo is the Company's words on where it sent the code, if it said.
	SentTo string
	// Attempt counts from 1. More than that means that the last code was wrong.
	Attempt int
	// ExpiresAt is when the code stops working.
	ExpiresAt time.Time
}

func (m Mediated) choices() []singleFlow { return []singleFlow{m} }

func (Mediated) kind() Kind { return KindMediated }

func (Mediated) offered(company *discovery.Company, scopes []string) error {
	offer, err := readOffer(company)
	if err != nil {
		return err
	}
	return within(offer.scopes, "Mediated", scopes)
}

// A mediatedOffer is the Company's entry for the extension.
type mediatedOffer struct {
	fields []Field
	scopes []string
}

func readOffer(company *discovery.Company) (mediatedOffer, error) {
	entry, ok := company.Extension(discovery.Extension{Name: "mediated-sign-in", Version: "1"})
	if !ok || !slices.Contains(company.Issuer.GrantTypes, mediatedGrant) {
		return mediatedOffer{}, errors.New("the Company doesn't offer Mediated Sign-In")
	}
	return parseOffer(entry.Fields)
}

func parseOffer(data []byte) (mediatedOffer, error) {
	var entry struct {
		Scopes []string `json:"scopes"`
		Fields []struct {
			Name   string `json:"name"`
			Label  string `json:"label"`
			Secret *bool  `json:"secret"`
		} `json:"fields"`
	}
	if strictjson.Unmarshal(data, &entry) != nil || len(entry.Fields) == 0 {
		return mediatedOffer{}, errors.New("the Company's Mediated Sign-In entry has no readable fields and scopes")
	}
	offer := mediatedOffer{scopes: entry.Scopes}
	seen := make(map[string]bool)
	for _, field := range entry.Fields {
		if name := field.Name; name == "" || name != plaintext.Line(name) || seen[name] || slices.Contains(reservedFields, strings.ToLower(name)) {
			return mediatedOffer{}, fmt.Errorf("the Company's Mediated Sign-In has the field name %s, which is reserved, repeated or unprintable", plaintext.Quote(name))
		}
		seen[field.Name] = true
		label := cmp.Or(shortLine(field.Label), shortLine(field.Name))
		// A field that doesn't say is safer hidden.
		offer.fields = append(offer.fields, Field{Name: field.Name, Label: label, Secret: field.Secret == nil || *field.Secret})
	}
	return offer, nil
}

func (m Mediated) run(ctx context.Context, c *Client, req Request) (*Grant, error) {
	grant, p, err := c.StartMediated(ctx, m, req)
	if p == nil {
		return grant, err
	}
	return c.FinishMediated(ctx, m, p)
}

// StartMediated asks for the credentials and sends them. It returns a Grant, or,
// if the Company wants a one-time code, a Pending for [Client.FinishMediated]
// that holds no credential. Wrong credentials match [ErrInvalidGrant].
func (c *Client) StartMediated(ctx context.Context, m Mediated, req Request) (*Grant, *Pending, error) {
	p, err := c.begin(m, req)
	if err != nil {
		return nil, nil, err
	}
	form, hidden, err := c.credentials(ctx, m, p)
	if err != nil {
		return nil, nil, err
	}
	grant, err := c.mediate(ctx, p, "§3", p.asked.wireScopes(), form, hidden)
	// That refusal is no verdict on the credentials, so it counts towards no lock-out.
	if named, ok := req.fallback(c.Company, err); ok {
		if p, err = c.begin(m, named); err != nil {
			return nil, nil, err
		}
		grant, err = c.mediate(ctx, p, "§3", p.asked.wireScopes(), form, hidden)
	}
	if grant != nil || err != nil {
		return grant, nil, err
	}
	return nil, p, nil
}

// credentials returns the form of the first step, and its values that are secret.
func (c *Client) credentials(ctx context.Context, m Mediated, p *Pending) (form url.Values, hidden []string, err error) {
	if m.Credentials == nil {
		return nil, nil, c.fail(stepSignIn, nil, "Mediated.Credentials is nil: set it to a function that asks the User")
	}
	offer, err := readOffer(c.Company)
	if err != nil {
		return nil, nil, err
	}
	values, err := m.Credentials(ctx, CredentialPrompt{
		Issuer: p.issuer, CompanyName: shortLine(c.Company.Name), Company: c.Company.Domain,
		Fields: slices.Clone(offer.fields), Scopes: p.Scopes(),
	})
	if err != nil {
		return nil, nil, c.interrupted("no credentials were given", err)
	}
	// Only the listed fields are sent, whatever else a store returned.
	form = url.Values{}
	for _, field := range offer.fields {
		value := values[field.Name].Reveal()
		if value == "" {
			return nil, nil, c.fail(stepSignIn, nil, "there is no value for the field %s, so nothing was sent: Mediated.Credentials must return every field", plaintext.Quote(field.Name))
		}
		form.Set(field.Name, value)
		if field.Secret {
			hidden = append(hidden, value)
		}
	}
	return form, hidden, nil
}

// FinishMediated asks for the one-time code and sends it, again while it is
// wrong. If m.Code returns an error, or the Company is limiting requests, p is
// up to date and can be exported and finished later.
func (c *Client) FinishMediated(ctx context.Context, m Mediated, p *Pending) (*Grant, error) {
	for {
		if err := c.resume(p, KindMediated); err != nil {
			return nil, err
		}
		if p.wrongCodes >= positive(m.MaxCodeAttempts, defaultCodeAttempts) {
			return nil, c.fail(stepSignIn, ErrInvalidGrant, "the one-time code was wrong %d times: start a new sign-in", p.wrongCodes)
		}
		code, err := c.oneTimeCode(ctx, m, p)
		if err != nil {
			return nil, err
		}
		form := url.Values{"sign_in_id": {p.code.Reveal()}, "one_time_code": {code}}
		if grant, err := c.mediate(ctx, p, "§4", nil, form, []string{code, p.code.Reveal()}); grant != nil || err != nil {
			return grant, err
		}
		p.wrongCodes++
	}
}

func (c *Client) oneTimeCode(ctx context.Context, m Mediated, p *Pending) (string, error) {
	if m.Code == nil {
		return "", c.fail(stepSignIn, nil, "the Company wants a one-time code, but Mediated.Code is nil: set it to a function that asks the User")
	}
	waiting, stop := context.WithDeadline(ctx, p.expires)
	defer stop()
	typed, err := m.Code(waiting, CodePrompt{
		Issuer: p.issuer, CompanyName: shortLine(c.Company.Name), Company: c.Company.Domain,
		SentTo: p.sentTo, Attempt: p.wrongCodes + 1, ExpiresAt: p.expires,
	})
	code := strings.TrimSpace(typed.Reveal())
	switch {
	case waiting.Err() != nil:
		return "", c.stopped(ctx)
	case err != nil:
		return "", c.interrupted("no one-time code was given", err)
	case code == "":
		return "", c.fail(stepSignIn, nil, "the one-time code is empty, so nothing was sent: ask the User again")
	}
	return code, nil
}

// mediate sends one step. If the issuer wants a code, it updates p and returns
// neither a Grant nor an error.
func (c *Client) mediate(ctx context.Context, p *Pending, section string, scopes []string, form url.Values, hidden []string) (*Grant, error) {
	x := c.newCompletion(ctx, "Mediated Sign-In "+section, p)
	x.secrets.credentials = true
	x.secrets.add(hidden...)
	form.Set("grant_type", mediatedGrant)
	issued, err := x.token(scopes, form)
	a := x.last
	if err == nil || a == nil || a.text("error") != "code_required" || a.status >= 429 || a.status/100 == 3 {
		return x.grant(p, issued, err)
	}
	if id := a.text("sign_in_id"); id != "" {
		p.code = session.NewSecret(id)
	}
	if p.code.IsZero() {
		return nil, x.fail("the issuer wants a one-time code but gave no sign_in_id: report it to the Company")
	}
	// Later answers could repeat credentials that are no longer here to compare.
	if sentTo := a.text("sent_to"); p.expires.IsZero() && !x.secrets.echoedIn(sentTo) {
		p.sentTo = shortLine(sentTo)
	}
	if lifetime := a.seconds("expires_in", 0, maxCodeLifetime); lifetime > 0 || p.expires.IsZero() {
		p.expires = time.Now().Add(positive(lifetime, defaultCodeLifetime))
	}
	return nil, nil
}
