package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"net/url"
	"os"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/state"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/textfile"
	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/poppygo/poppy-go/session"
)

// A code is the kind of a failure. Scripts rely on them: never change one, and
// list each in docs/command.md. Those not named here come from [poppy.Explain].
type code string

const (
	codeUsage       code = "usage"
	codeFailed      code = "failed"
	codeInterrupted code = "interrupted"

	codeNotInitialized     code = "not_initialized"
	codeAlreadyInitialized code = "already_initialized"
	codeStateDamaged       code = "state_damaged"
	codeStateLocked        code = "state_locked"
	codeStateUnavailable   code = "state_unavailable"
	codeUnreadableFile     code = "unreadable_file"
	codeUnwritableFile     code = "unwritable_file"
	codeUnhealthy          code = "unhealthy"
	codeViolations         code = "violations"

	codeUndetermined code = "undetermined"
	codeNotOffered   code = "not_offered"
	codeNotConnected code = "not_connected"

	codeSignInRequired     code = "sign_in_required"
	codeInvalidCredentials code = "invalid_credentials"
	codeInputEnded         code = "input_ended"

	codeApprovalRequired     code = "approval_required"
	codeNotPerformed         code = "not_performed"
	codeOutcomeUnknown       code = "outcome_unknown"
	codeConfirmationRequired code = "confirmation_required"
	codeTerminalRequired     code = "terminal_required"
	codeUnknownApproval      code = "unknown_approval"

	codeInvalidArguments    code = "invalid_arguments"
	codeUnknownConversation code = "unknown_conversation"
	codeTooLarge            code = "too_large"
	codeTimeout             code = "timeout"
	codeNetwork             code = "network"
)

// A failure is an error as the command reports it.
type failure struct {
	code code
	err  error
	// details are further members of the JSON error.
	details object
	// shown is what a person sees before the message, and body what they see after it.
	shown string
	body  json.RawMessage
}

// errReported ends a command with status 1 after a result that says why.
var errReported = &failure{code: codeFailed, err: errors.New("see the result")}

func (f *failure) Error() string { return f.err.Error() }

func (f *failure) with(details object) *failure {
	maps.Copy(f.details, details)
	return f
}

func fail(c code, format string, args ...any) *failure {
	return &failure{code: c, err: fmt.Errorf(format, args...), details: object{}}
}

func usagef(format string, args ...any) *failure { return fail(codeUsage, format, args...) }

func unreadable(path string, err error) *failure {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	return fail(codeUnreadableFile, "cannot read %s: %w", path, err)
}

// orCode gives err a code, unless it has a more exact one. Nil stays nil.
func (a *app) orCode(c code, err error) error {
	if err == nil {
		return nil
	}
	f := a.describe(err)
	if f.code == codeFailed {
		f.code = c
	}
	return f
}

func (a *app) asFailure(err error) error { return a.orCode(codeFailed, err) }

// describe gives any error its code, its details and words for a person at this command.
func (a *app) describe(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	f := a.describeWait(err)
	if f == nil {
		f = fail(codeOf(err), "%s", wording(err))
	}
	if e, ok := errors.AsType[*tools.CompanyError](err); ok {
		f.body, f.details["body"] = e.Body, e.Body
		if e.Status != 0 {
			f.details["status"] = e.Status
		}
	}
	if e, ok := errors.AsType[*session.RateLimitError](err); ok && e.RetryAfter > 0 {
		f.details["retry_after"] = math.Ceil(e.RetryAfter.Seconds())
	}
	if e, ok := errors.AsType[*discovery.InvalidError](err); ok {
		f.details["finding"] = e.Finding
	}
	return f
}

// describeWait words the errors about sign-in and approval, or returns nil.
// Doubt comes first, since it must never pass for anything else.
func (a *app) describeWait(err error) *failure {
	if e, ok := errors.AsType[*poppy.OutcomeUnknownError](err); ok {
		return a.inDoubt(e)
	}
	if errors.Is(err, operations.ErrOutcomeUnknown) {
		return fail(codeOutcomeUnknown, "%s", wording(err))
	}
	if e, ok := errors.AsType[*poppy.ApprovalRequiredError](err); ok {
		return a.approvalRequired(e.Approval)
	}
	if e, ok := errors.AsType[*poppy.NotPerformedError](err); ok {
		return a.notPerformed(e)
	}
	if e, ok := errors.AsType[*poppy.SignInRequiredError](err); ok {
		return a.signInRequired(e)
	}
	return nil
}

// renamedCodes are those of [poppy.Explain] for which the command has another.
var renamedCodes = map[string]code{
	"application_error":        codeFailed,
	"bad_domain":               codeUsage,
	"blocked":                  "not_allowed",
	"conversation_stalled":     codeTimeout,
	"direct_conversation_open": "refused",
	"not_listed":               "not_allowed",
	"still_replying":           codeTimeout,
}

func codeOf(err error) code {
	explained := poppy.Explain(err).Code
	c := cmp.Or(renamedCodes[explained], code(explained))
	switch {
	case c == codeInterrupted:
	case errors.Is(err, state.ErrNotInitialized):
		return codeNotInitialized
	case errors.Is(err, state.ErrOtherAgent):
		return codeAlreadyInitialized
	case errors.Is(err, state.ErrDamaged):
		return codeStateDamaged
	case errors.Is(err, state.ErrNoSealingKey):
		return codeStateLocked
	case errors.Is(err, textfile.ErrTooLarge):
		return codeTooLarge
	case errors.Is(err, discovery.ErrUndetermined): // even if a rate limit is the cause
		return codeUndetermined
	case c == codeFailed && isA[*url.Error](err):
		return codeNetwork
	}
	return c
}

// wording returns an error's own text, which has the details, or else its sentence for
// a person. The text about a limit names a Go field, which no one at this command can set.
func wording(err error) string {
	problem := poppy.Explain(err)
	overSize := errors.Is(err, poppy.ErrTooLarge) && !errors.Is(err, discovery.ErrInvalid)
	overTime := errors.Is(err, os.ErrDeadlineExceeded) || codeOf(err) == codeTimeout
	if overSize || overTime || problem.Code == "downgraded" || problem.Outcome == operations.Unknown {
		return problem.Message
	}
	return err.Error()
}

func isA[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func (a *app) report(f *failure) {
	message := "interrupted"
	if f.code != codeInterrupted {
		message = strings.TrimSpace(f.Error())
	}
	switch {
	case f == errReported:
	case a.console.JSON:
		a.console.Emit(object{"error": f.with(object{"code": f.code, "message": message}).details})
	default:
		if f.shown != "" {
			a.console.Notef("%s\n\n", console.Block(f.shown))
		}
		a.console.Notef("%s %s\n", console.Red("poppy:"), console.Block(strings.TrimPrefix(string(console.Indent(message)), "  ")))
		if len(f.body) > 0 && string(f.body) != "null" {
			a.console.Notef("%s\n", console.Indent(readable(f.body)))
		}
	}
}

// readable returns a JSON string's text, and any other value indented.
func readable(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) == nil {
		return text
	}
	indented, _ := json.MarshalIndent(value, "", "  ") // It has been read as JSON before.
	return string(indented)
}
