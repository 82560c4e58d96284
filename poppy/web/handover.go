package web

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
)

var browserControl = discovery.Extension{Name: "browser-control", Version: "1"}

// A Controller is who has the browser (Browser Control §6).
type Controller string

// The values of navigator.poppy.controller.
const (
	ControllerAgent Controller = "agent"
	ControllerUser  Controller = "user"
)

// A SharedBrowser is a [Browser] that the User can borrow.
type SharedBrowser interface {
	Browser
	// SetController records who has the browser. Unless domain is "", pages on it
	// and below it, and no others, read that at once in navigator.poppy.controller.
	SetController(ctx context.Context, controller Controller, domain string) error
	// Fill sets the named controls of the current page's form with an index, as
	// typing would, and sends nothing. It leaves marked controls as they are.
	Fill(ctx context.Context, form int, values url.Values) error
}

// Extensions returns what to add to [poppy.SessionOptions.Extensions] for a
// Session that will be browsed with o. That is Browser Control if OfferControl
// is set, and otherwise nothing. Marks are honoured either way.
func (o *BrowseOptions) Extensions() []discovery.Extension {
	if o == nil || o.OfferControl == nil {
		return nil
	}
	return []discovery.Extension{browserControl}
}

// checkControl keeps a join from declaring what the Visit cannot do (Browser Control §3).
func (v *Visit) checkControl() error {
	_, shared := v.opts.Browser.(SharedBrowser)
	switch {
	case v.opts.OfferControl != nil && !shared:
		return errors.New("BrowseOptions.OfferControl needs a Browser that the User can borrow, such as package chromium's")
	case v.opts.OfferControl == nil && v.session.Declares(browserControl):
		return errors.New("the Session declares Browser Control, so its browser needs BrowseOptions.OfferControl")
	}
	return nil
}

func (v *Visit) setController(ctx context.Context, controller Controller) error {
	shared, ok := v.opts.Browser.(SharedBrowser)
	if !ok {
		return nil
	}
	var domain string
	if v.joinEndpoint() != "" && v.session.Declares(browserControl) {
		domain = v.domain()
	}
	if err := shared.SetController(ctx, controller, domain); err != nil {
		return problem.Errorf(v.domain(), "giving the %s control of the browser at %s: %w", controller, v.domain(), err)
	}
	return nil
}

// HandOver gives the User control, once any step in progress has ended. From then
// on every step fails at once with [ErrUserInControl]. No timeout ends that, only
// [Visit.HandBack]. Showing them the browser is the application's part.
func (v *Visit) HandOver(ctx context.Context) error {
	if _, shared := v.opts.Browser.(SharedBrowser); !shared {
		return errors.New("this Browser cannot be handed to the User; use package chromium's")
	}
	if err := v.enter(ctx); err != nil {
		return err
	}
	defer v.leave()
	if v.lent {
		return nil
	}
	if err := v.setController(ctx, ControllerUser); err != nil {
		return errors.Join(err, v.setController(context.WithoutCancel(ctx), ControllerAgent))
	}
	v.lent = true
	v.transport.setLent(true)
	return nil
}

// HandBack ends the User's control, and reads the page as they left it. Call it
// only when they hand the browser back or cancel, and never for a model
// (Browser Control §5).
func (v *Visit) HandBack(ctx context.Context) (*Page, error) {
	if err := v.enter(ctx); err != nil {
		return nil, err
	}
	defer v.leave()
	if err := v.setController(ctx, ControllerAgent); err != nil {
		return nil, err
	}
	v.lent = false
	// Only after the reading, which waits for what their last click sends.
	defer v.transport.setLent(false)
	return v.current(ctx)
}

// checkLink refuses to go where a marked link of the current page leads.
// The caller holds the lock.
func (v *Visit) checkLink(ctx context.Context, u *url.URL) error {
	doc, _ := v.opts.Browser.Read(ctx) // A page that cannot be read shows no link.
	if doc == nil || !strings.Contains(strings.ToLower(string(doc.Body)), markAttribute) {
		return nil
	}
	page, _ := v.read(ctx, v.hideCodes(doc))
	if page == nil {
		return nil
	}
	i := slices.IndexFunc(page.Links, func(link Link) bool {
		target, _, _ := strings.Cut(link.URL, "#")
		return link.UserStep && target == printable(u)
	})
	if i < 0 {
		return nil
	}
	return &UserStepError{URL: withoutQuery(page.URL), Step: "follow the link " + plaintext.Quote(page.Links[i].Text)}
}

// offerControl passes err on. If that is a step of the User's, it first fills in
// what the agent may of form, which can be nil, and offers them the browser.
func (v *Visit) offerControl(ctx context.Context, err error, form *filledForm) error {
	step, ok := errors.AsType[*UserStepError](err)
	if !ok || v.opts.OfferControl == nil {
		return err
	}
	if form != nil && len(form.values) > 0 {
		if failed := v.step(ctx, false, func() error { return v.prepare(ctx, form) }); failed != nil {
			return errors.Join(err, outcome.Cause(failed))
		}
	}
	if failed := v.opts.OfferControl(ctx, v, step); failed != nil {
		return errors.Join(err, fmt.Errorf("offering the User the browser: %w", failed))
	}
	step.Offered = true
	return err
}

// prepare puts the agent's values into the page, if it still has that form.
func (v *Visit) prepare(ctx context.Context, form *filledForm) error {
	page, err := v.current(ctx)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(page.Forms, func(now *Form) bool {
		return now.source.index == form.index && now.source.page.String() == form.page.String() && now.source.step != Interaction
	}) {
		return errors.New("the browser has left that form; open its page again")
	}
	values := url.Values{}
	for c := range form.values {
		values[c.name] = []string{}
	}
	for _, c := range form.controls {
		if values.Has(c.name) && c.fillable() && !c.forUser() {
			values[c.name] = append(values[c.name], form.valuesOf(c)...)
		}
	}
	return v.opts.Browser.(SharedBrowser).Fill(ctx, form.index, values)
}
