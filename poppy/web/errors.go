package web

import (
	"fmt"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/operations"
)

// Errors to test for with [errors.Is]. Those about sign-in and approval are
// package poppy's.
var (
	// ErrNotOffered means that the Company does not list its website, asks agents
	// not to browse it, or has no browser join where one is needed.
	ErrNotOffered = problem.NotOffered.New("not offered")
	// ErrBadInput means that a form cannot be sent with an [Input]. The error says why.
	ErrBadInput = problem.InvalidArguments.New("the form cannot be sent")
	// ErrJoinFailed means that the site did not take the browser into the Session.
	ErrJoinFailed = problem.New("browser join failed", "join_failed", "The website of {company} did not let this assistant's browser in.")
	// ErrJoinPage means that a page is the one for joining a browser, whose code
	// no caller may see (§6).
	ErrJoinPage = problem.NotAllowed.New("the browser join page is not for reading")
	// ErrUnscoped means that a signed-in browser would have the account's full
	// power, and [BrowseOptions.AllowUnscoped] is not set.
	ErrUnscoped = problem.New("a signed-in browser could do all that the account can", "unscoped", "A signed-in browser could do anything in your account at {company}, which has not been allowed.")
	// ErrNoBrowser means that an action needs its Session's [Visit], and that this
	// instance has none open.
	ErrNoBrowser = problem.New("this instance has no browser open in that Session", "no_browser", "The browser that this needs is no longer open.")
	// ErrUserInControl means that the User has the browser, until [Visit.HandBack].
	ErrUserInControl = problem.New("the User has control of the browser", "user_in_control", "You have the browser. Hand it back to go on.")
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

// As serves poppy.Explain.
func (*UserStepError) As(target any) bool { return problem.UserStep.Note(target, "") }

// Is matches [operations.ErrNotPerformed].
func (*UserStepError) Is(target error) bool { return target == operations.ErrNotPerformed }
