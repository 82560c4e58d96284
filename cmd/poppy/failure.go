package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"net"
	"net/url"
	"regexp"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/state"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/textfile"
	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/poppygo/poppy-go/poppy/ucp"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// A code is the kind of a failure. Scripts rely on them: never change one, and
// list each in docs/command.md.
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

	codeNotFound           code = "not_found"
	codeInvalid            code = "invalid"
	codeUnsupportedVersion code = "unsupported_version"
	codeUndetermined       code = "undetermined"
	codeNotAllowed         code = "not_allowed"
	codeNotOffered         code = "not_offered"
	codeNotConnected       code = "not_connected"

	codeSignInRequired     code = "sign_in_required"
	codeSignInDenied       code = "sign_in_denied"
	codeSignInExpired      code = "sign_in_expired"
	codeSignInUnavailable  code = "sign_in_unavailable"
	codeInvalidCredentials code = "invalid_credentials"
	codeInvalidScope       code = "invalid_scope"
	codeAgentRefused       code = "agent_refused"
	codeIssuerError        code = "issuer_error"
	codeInputEnded         code = "input_ended"

	codeApprovalRequired     code = "approval_required"
	codeNotPerformed         code = "not_performed"
	codeOutcomeUnknown       code = "outcome_unknown"
	codeConfirmationRequired code = "confirmation_required"
	codeTerminalRequired     code = "terminal_required"
	codeUnknownApproval      code = "unknown_approval"
	codeTooLate              code = "too_late"
	codeTooManyPending       code = "too_many_pending"

	codeUnknownTool         code = "unknown_tool"
	codeInvalidArguments    code = "invalid_arguments"
	codeUnknownConversation code = "unknown_conversation"
	codeUnknownID           code = "unknown_id"
	codeConversationClosed  code = "conversation_closed"
	codeCompanyError        code = "company_error"
	codeRefused             code = "refused"
	codeRateLimited         code = "rate_limited"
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
		f = fail(codeOf(err), "%w", err)
	}
	if e, ok := errors.AsType[*tools.CompanyError](err); ok {
		if f.body, f.details["body"] = e.Body, e.Body; e.Status != 0 {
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
		if strings.Contains(err.Error(), "check before repeating it") { // The advice is given once.
			return fail(codeOutcomeUnknown, "%w", err)
		}
		return fail(codeOutcomeUnknown, "it is not known whether this was done, so check before you repeat it: %w", err)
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

// kinds gives errors their codes. The first that matches counts.
var kinds = []struct {
	matches func(error) bool
	code    code
}{
	{is(context.Canceled), codeInterrupted},
	{is(discovery.ErrBadDomain), codeUsage},
	{is(state.ErrNotInitialized), codeNotInitialized},
	{is(state.ErrOtherAgent), codeAlreadyInitialized},
	{is(state.ErrDamaged, poppy.ErrDamaged), codeStateDamaged},
	{is(state.ErrNoSealingKey, poppy.ErrWrongKey), codeStateLocked},
	{is(poppy.ErrStoreUnavailable), codeStateUnavailable},
	{is(discovery.ErrNotFound), codeNotFound},
	{is(discovery.ErrInvalid, ucp.ErrBadProfile), codeInvalid},
	{is(discovery.ErrUnsupportedVersion, ucp.ErrUnsupportedVersion), codeUnsupportedVersion},
	{is(discovery.ErrUndetermined), codeUndetermined},
	{is(discovery.ErrNotAllowed, poppy.ErrNotListed, poppy.ErrAddressRefused), codeNotAllowed},
	{is(conversation.ErrNotOffered, ucp.ErrNotOffered), codeNotOffered},
	{is(conversation.ErrClosed), codeConversationClosed},
	{is(tools.ErrNoTool), codeUnknownTool},
	{isA[*tools.ArgumentError], codeInvalidArguments},
	{isA[*session.RateLimitError], codeRateLimited},
	{isA[*tools.CompanyError], codeCompanyError},
	{isA[*ucp.Error], codeCompanyError},
	{is(signin.ErrDenied), codeSignInDenied},
	{is(signin.ErrExpired), codeSignInExpired},
	{is(signin.ErrUnavailable, signin.ErrFlowRefused), codeSignInUnavailable},
	{is(signin.ErrInvalidGrant), codeInvalidCredentials},
	{is(signin.ErrInvalidScope), codeInvalidScope},
	{is(signin.ErrAgentRefused), codeAgentRefused},
	{is(poppy.ErrNotFound), codeUnknownID},
	{is(poppy.ErrTooLate), codeTooLate},
	{is(poppy.ErrTooMany), codeTooManyPending},
	{is(poppy.ErrTooLarge, textfile.ErrTooLarge), codeTooLarge},
	{isA[*session.RefusalError], codeRefused},
	{isA[*conversation.Error], codeRefused},
	{is(operations.ErrMalformed, ucp.ErrMalformed), codeInvalid},
	{is(context.DeadlineExceeded, conversation.ErrStillWorking, conversation.ErrStalled), codeTimeout},
	{isA[*url.Error], codeNetwork},
	{isA[*net.OpError], codeNetwork},
	{isA[*signin.Error], codeIssuerError},
}

func codeOf(err error) code {
	for _, kind := range kinds {
		if kind.matches(err) {
			return kind.code
		}
	}
	return codeFailed
}

func is(targets ...error) func(error) bool {
	return func(err error) bool {
		for _, target := range targets {
			if errors.Is(err, target) {
				return true
			}
		}
		return false
	}
}

func isA[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func (a *app) report(f *failure) {
	message := withoutSettings(strings.TrimSpace(f.Error()))
	if f.code == codeInterrupted {
		message = "interrupted"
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

// The library's errors name the Go field that changes a limit: in brackets, or in a clause of advice.
const setting = `\b(?:\w*Options|Limits|Client)\.[A-Z]\w+`

var settingMention = regexp.MustCompile(` \([^()]*` + setting + `[^()]*\)|[;:] [^;:]*\b(?:raise|allow it with) [\w.]*` + setting + `[^;:]*`)

// withoutSettings drops those, since no one at this command can set one.
func withoutSettings(message string) string { return settingMention.ReplaceAllString(message, "") }

// readable returns a JSON string's text, and any other value indented.
func readable(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) == nil {
		return text
	}
	indented, _ := json.MarshalIndent(value, "", "  ") // It has been read as JSON before.
	return string(indented)
}
