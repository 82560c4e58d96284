package poppy

import (
	"strings"

	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
)

// Errors to test for with [errors.Is], which reaches them through [net/url.Error].
var (
	// ErrNotOffered is matched by the ErrNotOffered of every channel.
	ErrNotOffered = problem.ErrNotOffered
	// ErrNotListed means that a URL is neither listed by the Company nor on its
	// domain. Nothing was sent to it.
	ErrNotListed = destination.ErrNotListed
	// ErrAddressRefused means that a host has only addresses that [Network] does
	// not allow, and ErrHostRefused that [Network.VetHost] refused it.
	ErrAddressRefused = guard.ErrAddressRefused
	ErrHostRefused    = guard.ErrHostRefused
	// ErrTooLarge means that something is over one of the [Limits] on size.
	ErrTooLarge = bounded.ErrTooLarge
	// ErrTooMany means that a User has reached [Limits.Pending].
	ErrTooMany = vault.ErrTooMany
	// ErrNotFound means that the User has nothing with an ID, or no longer.
	ErrNotFound = vault.ErrNotFound
	// ErrTooLate means that an approval is past being denied or resolved.
	ErrTooLate = problem.New("cannot be changed", "too_late", "It is too late to change that answer.")
	// ErrNoPlugin means that a channel's Plugin is not in [Config.Plugins], and is
	// needed: to send an approval that is given later, or to use UCP at all.
	ErrNoPlugin = problem.Application.New("its package's Plugin is not in Config.Plugins")
	// ErrWrongUser means that a sign-in link was opened, or finished, in a browser
	// that is not its User's.
	ErrWrongUser = problem.New("the browser is not that of the User who began this sign-in", "wrong_user", "This sign-in link is someone else's. Log in, and open your own.")
	// ErrStoreUnavailable means that the store failed, or did not answer in time.
	ErrStoreUnavailable = vault.ErrUnavailable
	// ErrWrongKey means that none of [Config.SealingKeys] opens a record. The
	// record is left as it is.
	ErrWrongKey = vault.ErrWrongKey
	// ErrDamaged means that a stored record can be read with no key. A list yields
	// it after its sound entries, and [User.Forget] erases the record.
	ErrDamaged = vault.ErrDamaged
	// ErrForgotten means that a Session, or a call, began before [User.Forget] and
	// so can store nothing. [User.Open] starts afresh.
	ErrForgotten = vault.ErrForgotten
)

// A SignInRequiredError means that a request needs access that the User has not
// given. Once they have signed in, make the request again.
type SignInRequiredError struct {
	// Request says what is needed, and names the stored sign-in.
	Request *SignInRequest
	// Disconnected means that the User signed out, or that the Company ended the
	// sign-in. [SessionOptions.OnSignIn] is then not called: sign in again only
	// if the User asks (§5.5).
	Disconnected bool
	// Reason says why, as for [EventSignInLost]. After [ReasonRefreshLost] the User may be
	// offered a new sign-in.
	Reason Reason
	// Withheld means that the User left out or declined a needed scope within the last hour.
	// OnSignIn is not called then, either.
	Withheld bool
	// Err is why no sign-in is possible, or why the one just tried failed.
	Err error
}

// Error names the Company and the scopes, and says what to do next.
func (e *SignInRequiredError) Error() string {
	text := e.Request.Company + " needs the User to sign in"
	if len(e.Request.Scopes) > 0 {
		text += " for " + plaintext.Quote(strings.Join(e.Request.Scopes, " "))
	}
	switch {
	case e.Err != nil:
		return text + ": " + e.Err.Error()
	case e.Reason == ReasonRefreshLost:
		return text + ": their sign-in was lost, so offer them a new one"
	case e.Disconnected:
		return text + ": they were signed out, so sign in again if they ask to"
	case e.Withheld:
		return text + ": they have just left that out, so ask again only if they wish"
	}
	return text + ": sign in, then make the request again"
}

// As serves poppy.Explain.
func (e *SignInRequiredError) As(target any) bool {
	return problem.SignInRequired.Note(target, e.Request.Company)
}

// Unwrap returns Err.
func (e *SignInRequiredError) Unwrap() error { return e.Err }
