package openapi

import (
	"fmt"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
)

var (
	// ErrNotOffered means that the Company lists no OpenAPI description, or not the one named.
	ErrNotOffered = problem.NotOffered.New("no such OpenAPI description")
	// ErrNoOperation means that no operation has the name, or that it is skipped.
	ErrNoOperation = problem.UnknownTool.New("no such operation")
	// ErrNoFile is what [CallOptions.OpenFile] returns for a name that it doesn't know.
	ErrNoFile = problem.InvalidArguments.New("no such file")
)

// maxProblemsShown is how many problems the text of an [ArgumentError] spells out.
const maxProblemsShown = 20

// An ArgumentError lists all that is wrong with a call's arguments. Nothing was sent.
type ArgumentError struct {
	Problems []Problem
}

// A Problem is one fault in the arguments.
type Problem struct {
	// Path is a JSON Pointer into the arguments, such as "/body/items/0/quantity".
	// It is empty for the arguments as a whole.
	Path string
	// Message says what is wrong. It never repeats a string value.
	Message string
}

// Error lists the problems.
func (e *ArgumentError) Error() string {
	var parts []string
	for _, p := range e.Problems[:min(len(e.Problems), maxProblemsShown)] {
		if p.Path == "" {
			parts = append(parts, p.Message)
		} else {
			parts = append(parts, label(strings.TrimPrefix(p.Path, "/"))+": "+plaintext.Line(p.Message))
		}
	}
	if more := len(e.Problems) - len(parts); more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", more))
	}
	return "nothing was sent; fix the arguments: " + strings.Join(parts, "; ")
}

// As serves poppy.Explain.
func (*ArgumentError) As(target any) bool { return problem.InvalidArguments.Note(target, "") }

// A ResultError means that the Company answered with success, so a write was
// performed, but that the answer's body could not be read or decoded.
type ResultError struct {
	// Response has the status and the header, and the body if it was read.
	Response *Response
	Err      error
}

// Error says that the call succeeded, and what is wrong with its result.
func (e *ResultError) Error() string {
	return fmt.Sprintf("the call succeeded with status %d, so don't repeat a write, but its result is unreadable: %v", e.Response.Status, e.Err)
}

// As serves poppy.Explain.
func (*ResultError) As(target any) bool { return problem.NoResult.Note(target, "") }

// Unwrap returns the cause.
func (e *ResultError) Unwrap() error { return e.Err }
