// Package outcome marks an error with what it means for a write: certainly not
// performed, or unknown. An error never has both marks.
package outcome

import (
	"errors"
	"net/http"
	"regexp"

	"github.com/poppygo/poppy-go/internal/wire/problem"
)

// The marks, which errors.Is finds.
var (
	ErrNotPerformed = errors.New("not performed")
	ErrUnknown      = errors.New("outcome unknown")
)

// NotPerformed marks err as coming before any action. Its text is unchanged.
func NotPerformed(err error) error { return &marked{Cause(err), ErrNotPerformed} }

// Unknown marks err as leaving the action in doubt, whatever mark it had.
func Unknown(err error) error { return &marked{Cause(err), ErrUnknown} }

// Refuses reports whether an answer with that status shows that its request was
// not acted on. Other redirects lead to a receipt as often as to a login page.
func Refuses(status int) bool {
	return status/100 == 4 || status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect
}

// RefusesCall reports whether a JSON-RPC error with that code is one that an MCP
// server gives in place of running a request. Any other may come from the tool itself.
func RefusesCall(code int64) bool {
	switch code {
	case -32700, -32600, -32601, -32602: // unreadable, invalid, unknown method, bad parameters
	case -32020, -32021, -32022, -32042: // MCP's: headers, capabilities, version, a page to visit first
	default:
		return false
	}
	return true
}

var badArguments = regexp.MustCompile(`(?i)^(MCP error -32602: )?(invalid arguments|missing required arguments|input validation error|validating "arguments")`)

// RefusesArguments reports whether a failed tool's text is one with which an MCP SDK
// answers in place of running it. Any other failure may come after the tool has acted.
func RefusesArguments(text string) bool { return badArguments.MatchString(text) }

// Safe reports whether a request with that method has no action to be in doubt about.
func Safe(method string) bool {
	return method == "" || method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions
}

// IsNotPerformed reports whether it is certain that nothing was done.
func IsNotPerformed(err error) bool {
	return errors.Is(err, ErrNotPerformed) && !errors.Is(err, ErrUnknown)
}

// Cause returns err without its marks, and with all else that it wraps. The
// marks may speak of some other action, as when a callback of the application
// fails on a request of its own.
func Cause(err error) error {
	if m, ok := err.(*marked); ok { //nolint:errorlint // A mark further in has to be hidden, not cut out.
		return m.cause
	}
	if errors.Is(err, ErrNotPerformed) || errors.Is(err, ErrUnknown) {
		return unmarked{err}
	}
	return err
}

type unmarked struct{ error }

func (u unmarked) As(target any) bool { return errors.As(u.error, target) }
func (u unmarked) Is(target error) bool {
	return target != ErrNotPerformed && target != ErrUnknown && errors.Is(u.error, target)
}

type marked struct{ cause, mark error }

func (m *marked) Error() string {
	if errors.Is(m.mark, ErrUnknown) {
		return "the request may have been acted on, so check before repeating it: " + m.cause.Error()
	}
	return m.cause.Error()
}

func (*marked) As(target any) bool     { return problem.Failed.NoteMark(target, "") }
func (m *marked) Unwrap() error        { return m.cause }
func (m *marked) Is(target error) bool { return target == m.mark }

// Timeout lets url.Error, which does not unwrap for this, report a timeout.
func (m *marked) Timeout() bool {
	var t interface{ Timeout() bool }
	return errors.As(m.cause, &t) && t.Timeout()
}
