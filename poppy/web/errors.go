package web

import (
	"errors"
	"fmt"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/operations"
)

// Errors to test for with [errors.Is]. Those about sign-in and approval are
// package poppy's.
var (
	// ErrNotOffered means that the Company does not list its website, asks agents
	// not to browse it, or has no browser join where one is needed.
	ErrNotOffered = errors.New("not offered")
	// ErrBadInput means that a form cannot be sent with an [Input]. The error says why.
	ErrBadInput = errors.New("the form cannot be sent")
	// ErrJoinFailed means that the site did not take the browser into the Session.
	ErrJoinFailed = errors.New("browser join failed")
	// ErrJoinPage means that a page is the one for joining a browser, whose code
	// no caller may see (§6).
	ErrJoinPage = errors.New("the browser join page is not for reading")
	// ErrUnscoped means that a signed-in browser would have the account's full
	// power, and [BrowseOptions.AllowUnscoped] is not set.
	ErrUnscoped = errors.New("a signed-in browser could do all that the account can")
	// ErrNoBrowser means that an action needs its Session's [Visit], and that this
	// instance has none open.
	ErrNoBrowser = errors.New("this instance has no browser open in that Session")
	// ErrUserInControl means that the User has the browser, until [Visit.HandBack].
	ErrUserInControl = errors.New("the User has control of the browser")
)

// A UserStepError means that a step is the User's to take, and that nothing was
// sent. It matches [operations.ErrNotPerformed].
type UserStepError struct {
	// URL is that of the page, without its query.
	URL string
	// Step is such as `press "Check in"`. What it quotes is the Company's text.
	Step string
	// Offered means that [BrowseOptions.OfferControl] has offered them the browser.
	Offered bool
}

// Error names the step and the page.
func (e *UserStepError) Error() string {
	text := fmt.Sprintf("only the User may %s at %s", e.Step, plaintext.Quote(e.URL))
	if e.Offered {
		return text + ": they have been offered the browser"
	}
	return text + ": tell them so, and leave it undone"
}

// Is matches [operations.ErrNotPerformed].
func (*UserStepError) Is(target error) bool { return target == operations.ErrNotPerformed }
