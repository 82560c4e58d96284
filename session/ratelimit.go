package session

import (
	"fmt"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
)

// A RateLimitError means that a Company answered 429, or asked earlier for a
// wait that is not over (§5.6). The request was not acted on.
type RateLimitError struct {
	// Company is the Company's domain.
	Company string
	// RetryAfter is how long to wait before sending again. It is zero when the
	// Company named no time.
	RetryAfter time.Duration
	// Description is the Company's explanation, where its channel has one.
	Description string
}

// Error names the Company and the wait.
func (e *RateLimitError) Error() string {
	text := e.Company + " is limiting requests"
	if e.Description != "" {
		text += ", saying " + plaintext.Quote(e.Description)
	}
	if e.RetryAfter <= 0 {
		return text + ": try again later"
	}
	return fmt.Sprintf("%s: try again in %v", text, (e.RetryAfter + time.Second - 1).Truncate(time.Second))
}

// As serves poppy.Explain.
func (e *RateLimitError) As(target any) bool { return problem.RateLimited.Note(target, e.Company) }
