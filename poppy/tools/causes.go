package tools

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/tasks"
	"github.com/poppygo/poppy-go/poppy/ucp"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// No error's text is shown to a model, since any may hold the application's. A
// model gets a sentence of ours for the kind of error, and the fields in which a
// Company's answer is kept.

// setupErrors are the application's to mend, though its code did not return them.
var setupErrors = []error{
	poppy.ErrStoreUnavailable, poppy.ErrWrongKey, poppy.ErrNoPlugin, poppy.ErrNoStore, poppy.ErrDamaged, poppy.ErrForgotten, store.ErrNewerFormat,
	session.ErrDelegationExpired, appcode.ErrReentered, ErrClosed,
}

func isApplications(err error) bool {
	_, marked := errors.AsType[*appcode.Error](err)
	return marked || isAny(err, setupErrors)
}

func isAny(err error, kinds []error) bool {
	for _, kind := range kinds {
		if errors.Is(err, kind) {
			return true
		}
	}
	return false
}

// ofThisCall is [errors.AsType], but passes over what the application's code
// returned, which is about some call of its own.
func ofThisCall[T interface {
	comparable
	error
}](err error) (T, bool) {
	var none T
	found, ok := errors.AsType[T](err)
	if application, marked := errors.AsType[*appcode.Error](err); ok && marked {
		if theirs, _ := errors.AsType[T](application); theirs == found {
			return none, false
		}
	}
	return found, ok
}

// companyRefusal returns the Company's answer that err holds, or nil.
func companyRefusal(err error) *CompanyError {
	if e, ok := ofThisCall[*CompanyError](err); ok && !isApplications(e.Err) {
		return e
	}
	if isApplications(err) {
		return nil
	}
	if e, ok := errors.AsType[*session.RefusalError](err); ok {
		return refusalSaying(e.Status, e.Code, e.Description)
	}
	if e, ok := errors.AsType[*signin.Error](err); ok && e.Status >= 400 {
		return refusalSaying(e.Status, e.Code, e.Description)
	}
	if e, ok := errors.AsType[*conversation.Error](err); ok {
		return refusalSaying(e.Status, e.Code, e.Description)
	}
	if e, ok := errors.AsType[*poppy.StatusError](err); ok {
		if len(e.Body) == 0 {
			return refusalSaying(e.Status, e.Code)
		}
		return failure("", &operations.Response{Status: e.Status, Header: e.Header, Body: e.Body})
	}
	if e, ok := errors.AsType[*jsonrpc.Error](err); ok {
		return refusalSaying(0, e.Message)
	}
	if e, ok := errors.AsType[*discovery.UndeterminedError](err); ok && e.Status >= 400 {
		return refusalSaying(e.Status)
	}
	return nil
}

func refusalSaying(status int, words ...string) *CompanyError {
	var body json.RawMessage
	if text := strings.TrimSpace(strings.Join(words, "\n")); text != "" {
		body = toJSON(text)
	}
	return &CompanyError{Status: status, Body: body}
}

// causes say what went wrong, and nothing of whether a write was done.
var causes = []struct {
	kinds []error
	text  string
}{
	{[]error{context.Canceled, context.DeadlineExceeded}, "The call was stopped before the company had answered."},
	{[]error{poppy.ErrTooLarge}, "The request or the company's answer is over a size limit."},
	{[]error{poppy.ErrNotListed}, "That address, or one that it leads to, is not the company's."},
	{[]error{poppy.ErrAddressRefused, poppy.ErrHostRefused, guard.ErrNotHTTPS}, "This assistant may not connect to that address."},
	{[]error{poppy.ErrNotFound}, "The user has nothing with that ID. Use one that an earlier call returned."},
	{[]error{discovery.ErrNotFound}, "That domain does not offer Poppy. It has to be exact, with or without www."},
	{
		[]error{discovery.ErrUnsupportedVersion, mcpclient.ErrUnsupportedVersion, ucp.ErrUnsupportedVersion, errors.ErrUnsupported},
		"The company's version of the protocol does not allow this.",
	},
	{
		[]error{discovery.ErrInvalid, operations.ErrMalformed, ucp.ErrMalformed, ucp.ErrBadProfile, tasks.ErrDigest, tasks.ErrUnsafe},
		"What the company sent is not valid.",
	},
	{[]error{conversation.ErrNotOffered, tasks.ErrNotOffered, tasks.ErrNoFeedback, ucp.ErrNotOffered}, "The company does not offer that."},
	{[]error{conversation.ErrClosed}, "The conversation is closed. Start a new one."},
	{[]error{conversation.ErrDirectOpen}, "The user is talking with the company directly, and the conversation waits for that to end."},
	{[]error{conversation.ErrStillWorking, conversation.ErrStalled, conversation.ErrBusy}, "The company's reply is not there yet. Read the conversation again later."},
	{[]error{tasks.ErrNoSkill}, "The company lists no skill of that name."},
	{[]error{tasks.ErrInvalidReport}, "The report is empty or too long."},
	{[]error{operations.ErrIncomplete}, "The company's answer is not available."},
}

// cause returns our sentence for the kind of err, or "" if it has none.
func cause(err error) string {
	if isApplications(err) {
		return ""
	}
	for _, c := range causes {
		if isAny(err, c.kinds) {
			return c.text
		}
	}
	if guard.SendFailed(err) {
		return "The connection to the company failed."
	}
	return ""
}
