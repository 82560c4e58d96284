package tools

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy/openapi"
)

// Errors to test for with [errors.Is].
var (
	// ErrNoTool means that a name is no tool's, is a skipped one's, or fits several.
	ErrNoTool = problem.UnknownTool.New("no such tool")
	// ErrClosed means that Close has been called.
	ErrClosed = problem.Application.New("the tools have been closed")
	// ErrNoFile is what [Options.OpenFile] returns for a name that it doesn't know.
	ErrNoFile = openapi.ErrNoFile
)

// An ArgumentError lists all that is wrong with a call's arguments. Nothing was sent.
type ArgumentError = openapi.ArgumentError

// An ownArgumentError is an [ArgumentError] with none of a Company's words.
type ownArgumentError struct{ *ArgumentError }

func (e ownArgumentError) Unwrap() error { return e.ArgumentError }

// badArgument takes only our own words, and a model's.
func badArgument(path, message string) error {
	return ownArgumentError{&ArgumentError{Problems: []openapi.Problem{{Path: path, Message: message}}}}
}

// A CompanyError is the Company's own answer that a call failed: an API's status
// outside 2xx, an MCP tool's error, or a UCP business error. For a write it
// matches [operations.ErrNotPerformed] or [operations.ErrOutcomeUnknown].
type CompanyError struct {
	// Company is the Company's domain.
	Company string
	// Status is the HTTP status, or zero on a channel that has none.
	Status int
	// Body is the Company's explanation, in the form of [Result.Value].
	Body json.RawMessage
	// Message is its explanation in prose, on a channel that has one beside Body.
	Message string
	// Err is the underlying error, if there is one. After an approval it is a
	// [*poppy.NotPerformedError].
	Err error

	// shown stands in for Body before a model, if it is set.
	shown  json.RawMessage
	header http.Header
	// advice tells a model what to do next, if that is not to correct the call.
	advice string
	// knownNames are the tool's arguments, if the call had another.
	knownNames []string
}

// Error names the Company, and the status or the message. It leaves out the body.
func (e *CompanyError) Error() string {
	if e.Message != "" {
		return e.Company + " answered with an error, saying " + plaintext.Quote(e.Message)
	}
	if e.Status == 0 {
		return e.Company + " answered with an error"
	}
	return fmt.Sprintf("%s answered with status %d %s", e.Company, e.Status, http.StatusText(e.Status))
}

// As serves poppy.Explain.
func (e *CompanyError) As(target any) bool { return problem.CompanyError.Note(target, e.Company) }

// Unwrap returns Err.
func (e *CompanyError) Unwrap() error { return e.Err }

// An advisedError has our own words on what a model can do about it.
type advisedError struct {
	error
	advice string
}

func (e advisedError) Unwrap() error { return e.error }

// An applicationError comes from the application's own code. What it says, such
// as a path, is not for a model.
type applicationError struct{ error }

func (e applicationError) Unwrap() error { return appcode.Mark(e.error) }

func (e *CompanyError) forModel() json.RawMessage {
	if e.shown != nil {
		return e.shown
	}
	return e.Body
}

// failure returns the error for an answer that refuses.
func failure(company string, resp *operations.Response) *CompanyError {
	return &CompanyError{Company: company, Status: resp.Status, Body: readBody(resp).Value, header: answerHeaders(resp)}
}
