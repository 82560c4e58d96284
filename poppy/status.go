package poppy

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
)

// A StatusError is a Company's own answer with an HTTP status outside 2xx, as the
// client of any channel reports it. The protocol's refusals, such as a needed
// sign-in or a rate limit, have errors of their own. [Session.Client] returns such
// an answer as the response that it is, and package web as a page.
type StatusError struct {
	Status int
	// Code is the Company's name for the error, on a channel that defines one.
	Code string
	// RetryAfter is how long the Company asked to be left alone, if it did.
	RetryAfter time.Duration
	// Header and Body are an API's. An MCP server's answer has only Body. It is the
	// Company's text, and nil past a size limit.
	Header http.Header
	Body   []byte
	// Err is the error that Body states, such as a JSON-RPC error, if it was read.
	Err error
}

// Error gives the status and the code. It leaves out the body, which may repeat
// what was sent.
func (e *StatusError) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("the Company answered with status %d %s", e.Status, http.StatusText(e.Status)))
	if e.Code != "" {
		text += " and the error " + plaintext.Quote(e.Code)
	}
	if e.Err != nil {
		text += ": " + plaintext.Quote(e.Err.Error())
	}
	if e.RetryAfter > 0 {
		text += fmt.Sprintf("; try again in %v", e.RetryAfter)
	}
	return text
}

// As serves poppy.Explain.
func (*StatusError) As(target any) bool { return problem.CompanyError.Note(target, "") }

// Unwrap returns Err.
func (e *StatusError) Unwrap() error { return e.Err }
