package tools

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/openapi"
	"github.com/poppygo/poppy-go/poppy/web"
)

const (
	readPageName   = ownPrefix + "read_page"
	submitFormName = ownPrefix + "submit_form"
	openPageName   = ownPrefix + "page_for_user"
)

var pageTools = []*ownTool{{
	id: "read_page", channel: poppy.ChannelWeb, hints: reads, run: with(readPage),
	description: "Read a web page of the company's website: its text, forms and links. Start at / to find opening hours, prices, contact details, or a form to book or order.",
	schema: objectSchema(`"url":{"type":"string","description":"A path such as /help, or a URL on the company's domain."},`+
		`"signed_in":{"type":"boolean","description":"Read it in the user's account. They may be asked to sign in."},`+
		`"scopes":{"type":"array","items":{"type":"string"},"description":"With signed_in: the access that the page and its forms need, if a page has named it."},`+offsetProperty, "url"),
}, {
	id: "submit_form", channel: poppy.ChannelWeb, hints: final, run: with(submitForm), complete: completeSubmission, proposesItself: true, sometimesReads: true,
	description: "Fill in and send a form that " + readPageName + " showed, as to book an appointment, order or search. The user confirms it first, unless it is a search. Returns the next page.",
	schema: objectSchema(`"form_id":{"type":"string"},`+
		`"values":{"type":"object","description":"Values by field name: text, a choice's value or label, true or false for a checkbox, a list for several, or a file's name. Other fields keep their defaults."},`+
		`"button":{"type":"string","description":"The label or number of the button to press, if there are several."}`, "form_id"),
}, {
	id: "page_for_user", channel: poppy.ChannelWeb, hints: reads, run: with(openPage),
	description: "Send the user to a web page, in their own browser, for a step that is theirs (a password, a code, paying) or for what you cannot read (a PDF, an image). You do not see it.",
	schema:      objectSchema(`"url":{"type":"string","description":"A page on the company's domain, or a link exactly as one of its pages gave it."}`, "url"),
}}

func (s *Set) pageTools() []*ownTool {
	if site := s.session.Company().Web; site != nil && site.Disabled {
		return nil
	}
	return pageTools
}

func (s *Set) tab() *web.Tab { return web.NewTab(s.session, nil) }

func readPage(ctx context.Context, s *Set, args struct {
	URL      string
	SignedIn bool `json:"signed_in"`
	Scopes   []string
	Offset   int
}) (output, error) {
	signedIn := args.SignedIn || len(args.Scopes) > 0
	var page *web.Page
	var err error
	if !signedIn {
		page, err = s.tab().Open(ctx, args.URL)
	} else if err = s.checkScopes(args.Scopes); err == nil {
		page, err = s.tab().OpenSignedIn(ctx, args.URL, args.Scopes...)
	}
	if err != nil {
		return output{}, withReadAdvice(err)
	}
	out, err := s.readResult(page, signedIn)
	out.Offset = &args.Offset
	return out, err
}

// withReadAdvice gives a way on from a link that leaves the Company, as to a booking service.
func withReadAdvice(err error) error {
	const ifLinked = " If one of the company's pages gave you this link, " + openPageName + " lets the user see it."
	_, canBeAllowed := errors.AsType[*FirstContactError](err)
	switch {
	case isApplications(err), canBeAllowed:
	case errors.Is(err, poppy.ErrNotListed):
		return advisedError{err, "Not read: that address, or one that it leads to, is not the company's." + ifLinked}
	case errors.Is(err, discovery.ErrNotAllowed):
		return advisedError{err, "Not read: it leads to another site, and this assistant may not use that company." + ifLinked}
	}
	return withPageAdvice(withRefusal(err))
}

// checkScopes spares the User a sign-in that the issuer would refuse.
func (s *Set) checkScopes(scopes []string) error {
	offered := slices.Sorted(maps.Keys(s.session.Company().Scopes))
	if len(offered) == 0 || !slices.ContainsFunc(scopes, func(scope string) bool { return !slices.Contains(offered, scope) }) {
		return nil
	}
	return &ArgumentError{Problems: []openapi.Problem{{Path: "/scopes", Message: "must be among " + strings.Join(offered, ", ")}}}
}

// readResult returns a page that was only read.
func (s *Set) readResult(page *web.Page, signedIn bool) (output, error) {
	out := webPageOutput(page)
	refused := page.Status == http.StatusUnauthorized || page.Status == http.StatusForbidden
	var next string
	switch {
	case !refused && !slices.ContainsFunc(page.Forms, func(f *web.Form) bool { return f.SignIn }):
	case !signsInOnWebsite(s.session.Company()):
		next = "You cannot be signed in on this website. If the page needs the user's account, call " + openPageName + "."
	case signedIn:
		next = "If the page names access that is missing, read it again with that in scopes. Otherwise call " + openPageName + "."
	default:
		next = "If the page needs the user's account, call " + readPageName + " with signed_in true, and with any scopes that it names."
	}
	if page.Status >= http.StatusBadRequest {
		return output{}, &CompanyError{Company: s.domain(), Status: page.Status, Body: out.Value, shown: out.Shown, advice: next}
	}
	out.Note = strings.TrimSpace(out.Note + " " + next)
	return out, nil
}

func signsInOnWebsite(c *discovery.Company) bool {
	return c.Issuer != nil && c.Web != nil && c.Web.BrowserSessionEndpoint != "" && !c.Web.Unscoped
}

func openPage(ctx context.Context, s *Set, args struct{ URL string }) (output, error) {
	link, err := s.tab().LinkForUser(ctx, args.URL)
	if errors.Is(err, poppy.ErrNotListed) && !isApplications(err) {
		err = advisedError{err, "Nothing was opened: give a page on the company's domain that does not lead off it, or a link exactly as one of its pages gave it. " +
			"A phone number or a mail address is for you to tell the user."}
	}
	if err != nil {
		return output{}, err
	}
	handoff := &Handoff{Company: s.domain(), URL: link, Page: true}
	return output{
		Value: toJSON(handoff), Shown: null, Handoff: handoff,
		Note: "The application offers the user that page in their own browser, which has none of what you filled in. " +
			"Tell them what to do there. You will not see what they do: ask them.",
	}, nil
}

func withPageAdvice(err error) error {
	_, isUsers := errors.AsType[*web.UserStepError](err)
	switch {
	case isApplications(err):
	case isUsers:
		return advisedError{err, "Nothing was sent: this step is the user's own, as a password, a code, a card, a CAPTCHA or a sign-in always is. " +
			"Do not ask them for it. Call " + openPageName + " with the page's URL."}
	case errors.Is(err, web.ErrNotOffered), errors.Is(err, web.ErrUnscoped):
		return advisedError{err, "Not done: you cannot be signed in on this website. Read the page signed out, use another of the company's tools, or call " + openPageName + "."}
	case errors.Is(err, bounded.ErrTooLarge):
		return advisedError{err, "Not done: the page or the form is too large. To let the user see it, call " + openPageName + "."}
	}
	return err
}
