package tools

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/store"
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
	return marked || slices.ContainsFunc(setupErrors, func(setup error) bool { return errors.Is(err, setup) })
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
	if e, ok := errors.AsType[*poppy.OutcomeUnknownError](err); ok && e.Response != nil && e.Approval.Channel == poppy.ChannelAPI {
		return failure(e.Approval.Company, e.Response)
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
	if e, ok := errors.AsType[*ucp.ProtocolError](err); ok {
		refusal, _ := errors.AsType[*CompanyError](shoppingError(e.Company, e))
		return refusal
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

// cause returns our sentence for the kind of err, or "" if it has none. It says
// nothing of whether a write was done.
func cause(err error) string {
	kind := problem.Of(err).Kind
	if kind == problem.Failed || isApplications(err) {
		return ""
	}
	return kind.Message("")
}
